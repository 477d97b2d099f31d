use super::{Verdict::*, *};

fn resolved(ip: &str) -> Resolved {
    Resolved { text: ip.into(), ips: ip.parse().into_iter().collect() }
}

fn healthy() -> Evidence {
    Evidence {
        cloud: "lab".parse().unwrap(),
        patience: Duration::from_secs(2),
        endpoint: Some(resolved("10.0.0.2")),
        round_trips: vec![Duration::from_millis(3)],
        unreachable: None,
        credential: Result::Ok(Some("ops".parse().unwrap())),
        answer: Some(Result::Ok(())),
        networks: vec!["10.0.0.0/24".parse().unwrap()],
        addresses: vec![resolved("10.0.0.5")],
    }
}

fn verdicts(evidence: &Evidence) -> Vec<Verdict> {
    evidence.checks().iter().map(|check| check.verdict).collect()
}

#[test]
fn addresses_are_judged_only_as_far_as_the_evidence_goes() {
    for (ours, endpoint, networks, verdict) in [
        ("127.0.0.1", "socket", "", Unknown),
        ("127.0.0.1", "socket", "10.1.0.0/24", Warning),
        ("127.0.0.1", "127.0.0.1", "127.0.0.0/8", Ok),
        ("127.0.0.1 ::1", "10.0.0.2", "", Warning),
        ("127.0.0.1", "unresolved.example", "", Warning),
        ("::ffff:127.0.0.1", "203.0.113.9", "", Warning),
        ("192.168.1.4", "203.0.113.9", "172.31.0.0/16", Warning),
        ("100.64.0.9", "203.0.113.9", "", Warning),
        ("fd00::5", "2001:db8::1", "", Warning),
        ("127.0.0.1 172.31.0.4", "203.0.113.9", "172.31.0.0/16", Ok),
        ("192.168.1.4 198.51.100.7", "203.0.113.9", "", Unknown),
        ("192.168.1.4", "10.0.0.2", "10.0.0.0/24", Unknown),
        ("192.168.1.4", "unresolved.example", "", Unknown),
        ("127.0.0.1 ctl.example", "203.0.113.9", "", Unknown),
    ] {
        let evidence = Evidence {
            addresses: ours.split(' ').map(resolved).collect(),
            endpoint: (endpoint != "socket").then(|| resolved(endpoint)),
            networks: networks.parse().into_iter().collect(),
            ..healthy()
        };
        assert_eq!(evidence.addresses().verdict, verdict, "{ours} to {endpoint} in {networks}");
    }
}

#[test]
fn a_round_trip_is_slow_only_if_its_best_of_several_is() {
    for (samples, verdict, measured) in [
        (&[][..], Unknown, None),
        (&[900], Unknown, None),
        (&[900, 149], Ok, Some(149)),
        (&[600, 204, 230], Warning, Some(204)),
    ] {
        let round_trips = samples.iter().copied().map(Duration::from_millis).collect();
        let check = Evidence { round_trips, ..healthy() }.round_trip();
        assert_eq!((check.verdict, check.round_trip_ms), (verdict, measured), "{samples:?}");
    }
}

#[test]
fn one_fault_fails_one_check() {
    assert_eq!(verdicts(&healthy()), [Ok; 4]);
    let refused = CloudError::new(ErrorKind::Unreachable, "refused");
    let silent = Evidence { round_trips: Vec::new(), answer: None, ..healthy() };
    assert_eq!(verdicts(&silent), [Warning, Unknown, Unknown, Ok]);
    let dead =
        Evidence { unreachable: Some(refused.clone()), answer: Some(Err(refused)), ..silent };
    assert_eq!(verdicts(&dead), [Failed, Unknown, Unknown, Ok]);
    let answer = Some(Err(CloudError::new(ErrorKind::Unauthorized, "no")));
    assert_eq!(verdicts(&Evidence { answer, ..healthy() }), [Ok, Failed, Ok, Ok]);
}

//! Between two models.

use super::*;
use crate::{
    Digest, SignedDuration, firewall,
    offers::{
        SuspendRelations,
        tests::pair::{Pair, relate, seen},
    },
    provider::Address,
};

impl World {
    fn gain_public_address(&mut self, ip: &str) {
        self.instances[0].addresses.push(Address { ip: ip.parse().unwrap(), public: true });
        self.list();
    }

    fn rules_of(&self, app: &str) -> String {
        let group = firewall::wanted(&self.model).remove(&format!("app-{app}")).unwrap_or_default();
        let rules = group.rules.iter();
        text::list(rules.map(|rule| format!("{} from {}", rule.ports, text::list(&rule.sources))))
    }
}

#[test]
fn the_other_model_gets_the_public_address_unless_there_is_a_tunnel() {
    let mut pair = Pair::new();
    assert_eq!(pair.web.addresses_of("pg/0"), "192.168.0.0 192.168.0.0/32");
    pair.db.gain_public_address("203.0.113.5");
    for (egress, expected) in [
        ("", "203.0.113.5 203.0.113.5/32"),
        ("0.0.0.0/0", "203.0.113.5 0.0.0.0/0"),
        ("10.0.0.0/8", "203.0.113.5 10.0.0.0/8"),
        ("192.168.0.0/24", "192.168.0.0 192.168.0.0/24"),
    ] {
        pair.db.set_option("egress-subnets", egress);
        pair.sync();
        assert_eq!(pair.web.addresses_of("pg/0"), expected);
        let Addresses { ingress, egress, .. } = seen(&pair.db).addresses.unwrap();
        assert_eq!(format!("{ingress} {}", text::list(egress)), expected);
    }
}

#[test]
fn the_firewall_admits_the_consumer_within_bounds_and_until_suspended() {
    let mut pair = Pair::new();
    pair.db.open_ports(0, &["80 admin", "5432 db"]);
    pair.web.open_ports(0, &["8080"]);
    pair.web.set_option("egress-subnets", "192.0.2.0/25,192.0.2.128/25,203.0.113.0/24");
    pair.sync();
    assert_eq!(pair.db.rules_of("db"), "5432/tcp from 192.0.2.0/24, 203.0.113.0/24");
    assert_eq!(pair.web.rules_of("web"), "");

    pair.db.set_option("saas-ingress-allow", "192.0.2.0/24,203.0.113.9/32");
    assert_eq!(pair.db.rules_of("db"), "5432/tcp from 192.0.2.0/24");
    let (_, why) = pair.db.model.link_state(ID).unwrap();
    assert_eq!(why, "saas-ingress-allow keeps out 203.0.113.0/24");

    pair.db.command::<SuspendRelations>(json!({"relations": [ID], "message": ""}));
    assert_eq!(pair.db.rules_of("db"), "");
}

#[test]
fn a_consumer_has_only_its_own_relation_tried_and_at_no_forbidden_address() {
    let mut pair = Pair::new();
    let timeout = SignedDuration::from_secs(1).try_into().unwrap();
    let listeners = [(0, vec!["80".parse().unwrap()])].into();
    let inquiry = Inquiry { relation: ID, listeners, timeout };
    pair.web.instances[0].addresses[0].ip = "10.7.0.7".parse().unwrap();
    pair.web.list();
    for (address, is_neighbour, tried) in [
        ("203.0.113.9", false, true),
        ("169.254.169.254", true, false),
        ("10.7.0.7", true, true),
        ("10.7.0.7", false, false),
        ("10.7.0.8", true, false),
    ] {
        pair.web.overwrite("web/0", "ingress-address", address);
        pair.sync();
        let neighbour = Some(&pair.web.model).filter(|_| is_neighbour);
        let (plan, ..) = inquiry.plan(&pair.db.model, Digest::of("token"), neighbour).unwrap();
        assert_eq!(!plan.knocks.is_empty(), tried, "{address}");
    }
    relate(&mut pair.db, &mut World::settled(1), "other");
    assert!(inquiry.plan(&pair.db.model, Digest::of("other"), None).is_err());
}

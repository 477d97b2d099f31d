use super::*;
use crate::RefusalKind;

fn spec(location: Option<&str>, least: u32, most: Option<u32>) -> Spec {
    let location = location.map(|location| location.parse().unwrap());
    Spec { kind: Kind::Filesystem, shared: false, location, minimum_mib: 100, least, most }
}

#[test]
fn a_directive_reads_in_any_order_and_prints_in_one() {
    for (given, shown) in [
        ("", ""),
        ("10G", "10240M"),
        ("3", "3"),
        (" 1.5G, rootfs ,2", "rootfs,2,1536M"),
        ("rootfs,,512MiB", "rootfs,512M"),
    ] {
        let directive: Directive = given.parse().unwrap();
        assert_eq!(directive.to_string(), shown);
        assert_eq!(shown.parse(), Ok(directive));
    }
    for bad in ["1,2", "1G,2G", "-1", "10X", "1024", "99999999999"] {
        assert_eq!(bad.parse::<Directive>().unwrap_err().kind, RefusalKind::Invalid, "{bad}");
    }
    assert_eq!("ebs,10G".parse::<Directive>().unwrap_err().kind, RefusalKind::Unsupported);
}

#[test]
fn storage_goes_where_juju_puts_it() {
    let id = "data/7".parse().unwrap();
    for (spec, expected) in [
        (spec(None, 1, Some(1)), "/var/lib/juju/storage/data/7"),
        (spec(Some("/srv//db/./"), 0, Some(1)), "/srv/db"),
        (spec(Some("/srv/db"), 1, None), "/srv/db/data/7"),
    ] {
        assert_eq!(spec.location_of(&id).to_string(), expected);
    }
    for bad in ["", "/", "/.", "/srv/../..", "..", "/a\nb"] {
        assert!(bad.parse::<Location>().is_err(), "{bad:?}");
    }
    let at = |path: &str| path.parse::<Location>().unwrap();
    assert!(at("/srv").overlaps(&at("/srv/db")) && at("/srv/db").overlaps(&at("/srv")));
    assert!(!at("/srv/db").overlaps(&at("/srv/db2")));
}

#[test]
fn a_charm_bounds_what_may_be_asked_for() {
    let name = "data".parse().unwrap();
    let block = Spec { kind: Kind::Block, ..spec(None, 0, None) };
    let shared = Spec { shared: true, ..spec(None, 1, Some(1)) };
    for (spec, count, size, fault) in [
        (spec(None, 1, Some(2)), 2, Some(100), None),
        (spec(None, 1, Some(2)), 0, None, Some("at least 1")),
        (spec(None, 1, Some(2)), 3, None, Some("at most 2")),
        (spec(None, 0, None), MAX_COUNT + 1, None, Some("at most 100")),
        (spec(None, 1, Some(2)), 1, Some(99), Some("at least 100M")),
        (block.clone(), 0, None, None),
        (block, 1, None, Some("a block device")),
        (shared, 1, None, Some("shared")),
    ] {
        match (spec.allows(&name, count, size), fault) {
            (Err(refusal), Some(fault)) => assert!(refusal.message.contains(fault), "{refusal}"),
            (outcome, fault) => assert_eq!((outcome, fault), (Ok(()), None)),
        }
    }
}

//! What `open-port` and `close-port` do to a unit's ports.

use std::collections::BTreeSet;

use super::{OpenPorts, PortRange};
use crate::{EndpointName, Refusal, UnitName};

pub struct PortChange {
    pub open: bool,
    pub range: PortRange,
    /// None listed means all, as in [`OpenPorts`].
    pub endpoints: BTreeSet<EndpointName>,
}

impl PortChange {
    /// `ports` and `bindings` are those of `unit`. Its own entry among `on_machine` is ignored.
    pub fn apply<'a>(
        self,
        ports: &mut OpenPorts,
        unit: &UnitName,
        bindings: &BTreeSet<EndpointName>,
        on_machine: impl IntoIterator<Item = (&'a UnitName, &'a OpenPorts)>,
    ) -> Result<(), Refusal> {
        let Self { open, range, endpoints } = self;
        let verb = if open { "open" } else { "close" };
        if let Some(unknown) = endpoints.difference(bindings).next() {
            return Err(Refusal::invalid(format!(
                "cannot {verb} {range}: the charm has no endpoint \"{unknown}\""
            )));
        }
        let conflict = |held: &PortRange, holder: &UnitName| {
            Refusal::conflict(format!(
                "cannot {verb} {range}: port range conflicts with {held} (unit \"{holder}\")"
            ))
        };
        if let Some(held) = ports.keys().find(|held| **held != range && held.overlaps(&range)) {
            return Err(conflict(held, unit));
        }
        for (other, theirs) in on_machine.into_iter().filter(|(name, _)| open && *name != unit) {
            if let Some(held) = theirs.keys().find(|held| held.overlaps(&range)) {
                return Err(conflict(held, other));
            }
        }
        let after = match (open, ports.remove(&range)) {
            (true, None) => Some(endpoints),
            (true, Some(before)) if before.is_empty() || endpoints.is_empty() => Some([].into()),
            (true, Some(before)) => Some(&before | &endpoints),
            (false, Some(before)) if !endpoints.is_empty() => {
                let before = if before.is_empty() { bindings } else { &before };
                Some(before - &endpoints).filter(|left| !left.is_empty())
            }
            (false, _) => None,
        };
        ports.extend(after.map(|endpoints| (range, endpoints)));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(list: &str) -> BTreeSet<EndpointName> {
        list.split_whitespace().map(|name| name.parse().unwrap()).collect()
    }

    /// As `app/0`, beside a `db/0` that has port 5432 open.
    fn change(ports: &mut OpenPorts, open: bool, range: &str, list: &str) -> Result<(), Refusal> {
        let [unit, other] = ["app/0", "db/0"].map(|name| name.parse::<UnitName>().unwrap());
        let theirs = OpenPorts::from([(PortRange::tcp(5432), BTreeSet::new())]);
        let change = PortChange { open, range: range.parse().unwrap(), endpoints: names(list) };
        change.apply(ports, &unit, &names("admin web"), [(&other, &theirs)])
    }

    #[test]
    fn a_port_is_open_until_it_is_closed_for_every_endpoint() {
        let mut ports = OpenPorts::new();
        for (open, list, expected) in [
            (true, "web", Some("web")),
            (true, "admin", Some("admin web")),
            (true, "", Some("")),
            (true, "web", Some("")),
            (false, "web", Some("admin")),
            (false, "admin", None),
            (true, "web", Some("web")),
            (false, "", None),
        ] {
            change(&mut ports, open, "80", list).unwrap();
            assert_eq!(ports.get(&PortRange::tcp(80)).cloned(), expected.map(names));
        }
    }

    #[test]
    fn a_refused_change_leaves_the_ports_as_they_were() {
        let before = OpenPorts::from([(PortRange::tcp(80), BTreeSet::new())]);
        let mut ports = before.clone();
        for (open, range, list, why) in [
            (true, "70-90", "", "80/tcp (unit \"app/0\")"),
            (false, "70-90", "", "80/tcp (unit \"app/0\")"),
            (true, "5432", "", "5432/tcp (unit \"db/0\")"),
            (false, "80", "other", "no endpoint \"other\""),
        ] {
            let refusal = change(&mut ports, open, range, list).unwrap_err();
            assert!(refusal.message.ends_with(why), "{refusal}");
        }
        change(&mut ports, false, "5432", "").unwrap();
        assert_eq!(ports, before);
    }
}

//! The keys of each part of a bundle, and what becomes of others.

use std::collections::BTreeMap;

use coven_model::{AppName, Base, Refusal, text};

use super::Reader;
use crate::yaml::Node;

pub struct Keys {
    known: &'static [&'static str],
    /// Older names, which work as the newer do.
    legacy: &'static [(&'static str, &'static str)],
    /// What people write for a known key, though it is not spelled like it.
    mistaken: &'static [(&'static str, &'static str)],
    /// Notes for people and for other tools.
    ignored: &'static [&'static str],
    /// Whether a key that resembles no known one is only warned about.
    open: bool,
}

const NONE: Keys = Keys { known: &[], legacy: &[], mistaken: &[], ignored: &[], open: false };

pub const TOP: Keys = Keys {
    known: &[
        "applications",
        "machines",
        "relations",
        "saas",
        "default-base",
        "series",
        "bundle",
        "type",
    ],
    legacy: &[("services", "applications")],
    mistaken: &[
        ("base", "default-base"),
        ("default-series", "series"),
        ("integrations", "relations"),
    ],
    ignored: &["description", "docs", "issues", "name", "source", "tags", "variables", "website"],
    open: true,
};

pub const APPLICATION: Keys = Keys {
    known: &[
        "charm",
        "channel",
        "revision",
        "base",
        "series",
        "num_units",
        "to",
        "options",
        "constraints",
        "storage",
        "bindings",
        "resources",
        "expose",
        "exposed-endpoints",
        "trust",
        "annotations",
        "offers",
        "devices",
        "plan",
    ],
    mistaken: &[
        ("config", "options"),
        ("placement", "to"),
        ("scale", "num_units"),
        ("units", "num_units"),
    ],
    ignored: &["comment", "description"],
    ..NONE
};

pub const MACHINE: Keys = Keys {
    known: &["base", "series", "constraints", "annotations"],
    ignored: &["comment"],
    ..NONE
};
pub const EXPOSURE: Keys = Keys { known: &["expose-to-cidrs", "expose-to-spaces"], ..NONE };
pub const OFFER: Keys = Keys { known: &["endpoints", "acl"], ..NONE };
pub const SAAS: Keys = Keys { known: &["url"], ..NONE };

fn renamed(pairs: &[(&str, &'static str)], key: &str) -> Option<&'static str> {
    pairs.iter().find(|(from, _)| *from == key).map(|(_, to)| *to)
}

impl Keys {
    fn find(&self, key: &str) -> Option<&'static str> {
        self.known.iter().copied().find(|known| *known == key).or_else(|| renamed(self.legacy, key))
    }

    /// At the top, a value with an anchor is parked there for its aliases.
    fn ignores(&self, key: &str, node: &Node) -> bool {
        self.ignored.contains(&key) || key.starts_with("x-") || self.open && node.is_anchored()
    }

    fn guess(&self, key: &str) -> Option<&'static str> {
        let typed = text::shorten(key.trim(), 80).to_lowercase();
        let names = self.known.iter().chain(self.legacy.iter().map(|(old, _)| old)).copied();
        renamed(self.mistaken, &typed).or_else(|| text::closest(&typed, names))
    }
}

impl Reader<'_> {
    /// A map's entries under their proper keys. A mistyped key is a fault, but counts as what was
    /// meant, so that its absence causes no more of them.
    pub(super) fn fields<'n>(
        &mut self,
        node: &Node<'n>,
        keys: &Keys,
    ) -> Option<Vec<(&'static str, Node<'n>)>> {
        let (mut fields, mut guessed) = (Vec::<(_, Node)>::new(), Vec::new());
        for (key, node) in self.entries(node)? {
            let unknown = Refusal::invalid("unknown key");
            if let Some(known) = keys.find(key) {
                match fields.iter().find(|(earlier, _)| *earlier == known) {
                    Some((_, earlier)) => self.fault(&node, said_twice(earlier)),
                    None => fields.push((known, node)),
                }
            } else if keys.ignores(key, &node) {
                continue;
            } else if let Some(meant) = keys.guess(key) {
                self.fault(&node, unknown.hint(format!("did you mean {meant:?}?")));
                guessed.extend(keys.find(meant).map(|meant| (meant, node)));
            } else if keys.open && !self.is_unindented(key, &node) {
                self.out.warnings.push(format!("{}: unknown key, ignored", node.place()));
            } else if keys.open {
                self.fault(&node, unknown.hint("indent it, if it belongs under \"applications\""));
                self.out.bundle.incomplete = true;
            } else {
                self.fault(&node, unknown.hint(format!("use any of {}", text::list(keys.known))));
            }
        }
        for (meant, node) in guessed {
            if fields.iter().all(|(key, _)| *key != meant) {
                fields.push((meant, node));
            }
        }
        self.check_one_base(&fields);
        Some(fields)
    }

    /// Whether a key at the top is an application, or a part of one.
    fn is_unindented(&self, key: &str, node: &Node) -> bool {
        APPLICATION.known.contains(&key)
            || key
                .parse::<AppName>()
                .is_ok_and(|name| self.out.bundle.applications.contains_key(&name))
            || node.map().is_ok_and(|map| map.get("charm").is_some())
    }

    fn check_one_base(&mut self, fields: &[(&str, Node)]) {
        let given = |wanted: &[&str]| fields.iter().find(|(key, _)| wanted.contains(key));
        if let (Some((_, series)), Some((_, base))) =
            (given(&["series"]), given(&["base", "default-base"]))
            && let Some(named) = series.text().ok().and_then(Base::from_series)
            && base.parse().is_ok_and(|base: Base| base != named)
        {
            let line = base.place().line;
            let refusal = Refusal::invalid(format!("this is not the base on line {line}"));
            self.fault(series, refusal.hint("remove one of them"));
        }
    }

    /// Merges a map by key. An empty one clears it, and an entry with no value is removed.
    pub(super) fn merge<K: Ord, V>(
        &mut self,
        node: &Node,
        merged: &mut BTreeMap<K, V>,
        mut read: impl FnMut(&mut Self, &str, &Node) -> Option<(K, Option<V>)>,
    ) {
        let Some(entries) = self.entries(node) else { return };
        if entries.is_empty() {
            merged.clear();
        }
        for (key, node) in entries {
            match read(self, key, &node) {
                Some((key, Some(value))) => drop(merged.insert(key, value)),
                Some((key, None)) => drop(merged.remove(&key)),
                None => {}
            }
        }
    }
}

fn said_twice(earlier: &Node) -> Refusal {
    let place = earlier.place();
    Refusal::invalid(format!("this means the same as {:?} on line {}", place.key, place.line))
        .hint("put everything under one of them")
}

//! Bundles and their overlays. Reading goes on past a fault, so that all of them can be shown.

mod application;
mod files;
mod keys;
#[cfg(test)]
mod tests;

use coven_model::{
    AppName, Base, Refusal,
    bundle::{Bundle, CharmRef, Faults, Machine, MachineKey, Place, Placed},
    commands::EndpointRef,
    state::Data,
};

pub use self::files::{FILE_NAME, MAX_INCLUDED, Source, from_store, is_archive};
use crate::yaml::{Document, Node};

#[derive(Default)]
pub struct Reading {
    /// As much as could be read.
    pub bundle: Bundle,
    pub faults: Faults,
    pub warnings: Vec<String>,
}

/// Reads a bundle and then its overlays. Only a file that is not YAML is refused outright.
pub fn read(bundle: &Source, overlays: &[Source]) -> Result<Reading, Refusal> {
    let mut reading = Reading::default();
    let (mut included, mut first) = (0, None);
    for source in std::iter::once(bundle).chain(overlays) {
        let documents = Document::parse_all(&source.name, &source.bytes)?;
        if documents.is_empty() && first.is_none() {
            return Err(Refusal::invalid(format!("{}: the bundle is empty", source.name))
                .hint("list what to deploy under \"applications\""));
        }
        if documents.is_empty() {
            reading.warnings.push(format!("{}: the overlay is empty", source.name));
        }
        for document in &documents {
            let is_overlay = first.is_some();
            first.get_or_insert_with(|| document.root().place());
            Reader { out: &mut reading, source, is_overlay, included: &mut included }
                .document(&document.root());
        }
    }
    reading.check_whole(&first.unwrap_or_default());
    Ok(reading)
}

impl Reading {
    fn check_whole(&mut self, place: &Place) {
        let Self { bundle, faults, warnings } = self;
        for app in bundle.applications.values() {
            let places = [
                app.channel.as_ref().map(|it| &it.place),
                app.revision.as_ref().map(|it| &it.place),
            ];
            if app.charm.as_ref().is_some_and(|charm| !matches!(charm.value, CharmRef::Store(_))) {
                let ignored = |place| format!("{place}: ignored, since the charm is a local one");
                warnings.extend(places.into_iter().flatten().map(ignored));
            }
        }
        if bundle.applications.is_empty() && bundle.saas.is_empty() && faults.is_empty() {
            let refusal = Refusal::invalid("the bundle has no applications");
            faults.add(place, refusal.hint("list what to deploy under \"applications\""));
        }
        if faults.check(place, bundle.check_size()).is_none() {
            *bundle = Bundle { incomplete: true, ..Bundle::default() };
        }
        let bare =
            bundle.applications.iter().filter(|(_, it)| it.charm.is_none() && !it.incomplete);
        for (name, app) in bare {
            let refusal = Refusal::invalid("\"charm\" is missing");
            let refusal = refusal.hint("give a name on Charmhub, or a path such as ./db");
            // An overlay that misspells an application makes a new one.
            let whole = bundle.applications.iter().filter(|(_, other)| other.charm.is_some());
            let names = whole.map(|(other, _)| other.as_str());
            faults.add(&app.place, refusal.suggest(name.as_str(), names));
        }
    }
}

/// Merges one document into what has been read so far.
struct Reader<'a> {
    out: &'a mut Reading,
    source: &'a Source,
    is_overlay: bool,
    /// How many bytes the includes of all documents have come to.
    included: &'a mut usize,
}

impl Reader<'_> {
    fn take<T>(&mut self, node: &Node, outcome: Result<T, Refusal>) -> Option<T> {
        outcome.map_err(|refusal| self.out.faults.keep(node.place(), refusal)).ok()
    }

    fn fault(&mut self, node: &Node, refusal: Refusal) {
        self.out.faults.add(&node.place(), refusal);
    }

    /// None for a null, which in an overlay takes back what was said before, and for a fault.
    fn optional<'n, T>(
        &mut self,
        node: &Node<'n>,
        read: impl FnOnce(&Node<'n>) -> Result<T, Refusal>,
    ) -> Option<Placed<T>> {
        if node.is_null() {
            return None;
        }
        self.take(node, read(node)).map(|value| node.place().holding(value))
    }

    fn entries<'n>(&mut self, node: &Node<'n>) -> Option<Vec<(&'n str, Node<'n>)>> {
        self.take(node, node.map()).map(|map| map.into_iter().collect())
    }

    fn document(&mut self, root: &Node) {
        let fields = self.fields(root, &keys::TOP);
        self.out.bundle.incomplete |= fields.is_none();
        let mut relations = None;
        for (key, node) in fields.unwrap_or_default() {
            match key {
                "applications" => self.applications(&node),
                "machines" => self.machines(&node),
                "relations" => relations = Some(node),
                "saas" => self.saas(&node),
                "default-base" | "series" => {
                    self.out.bundle.default_base = self.base(key, &node).map(|base| base.value);
                }
                "bundle" | "type" if node.text().map(str::trim) == Ok("kubernetes") => {
                    let refusal = Refusal::unsupported("this is a bundle for Kubernetes");
                    self.fault(&node, refusal.hint("coven runs machine charms only"));
                }
                _ => {}
            }
        }
        // Last, since removing an application removes the relations that it has by then.
        relations.iter().for_each(|node| self.relations(node));
    }

    fn base(&mut self, key: &str, node: &Node) -> Option<Placed<Base>> {
        self.optional(node, |node| match key {
            "series" => node.text().and_then(|name| {
                Base::from_series(name.trim()).ok_or_else(|| {
                    let refusal = node.refuse("coven does not know this series");
                    let hint = "use an Ubuntu code name such as jammy, or a base in its place";
                    refusal.hint(hint).suggest(name, Base::series_names())
                })
            }),
            _ => node.parse(),
        })
    }

    fn name(&mut self, key: &str, node: &Node) -> Option<AppName> {
        let name = self.take(node, node.parse_key(key.trim()));
        self.out.bundle.incomplete |= name.is_none();
        name
    }

    fn applications(&mut self, node: &Node) {
        let entries = self.entries(node);
        self.out.bundle.incomplete |= entries.is_none();
        for (key, node) in entries.unwrap_or_default() {
            let name = self.name(key, &node);
            let old = name.as_ref().and_then(|name| self.out.bundle.applications.remove(name));
            if node.is_null() && self.is_overlay {
                name.iter().for_each(|name| self.remove(name, old.is_some(), &node));
                continue;
            }
            let app = self.application(old, &node);
            self.out.bundle.applications.extend(name.map(|name| (name, app)));
        }
    }

    fn remove(&mut self, name: &AppName, was_there: bool, node: &Node) {
        self.out.bundle.relations.retain(|ends| ends.value.iter().all(|end| end.app != *name));
        if !was_there {
            let place = node.place();
            self.out.warnings.push(format!("{place}: the bundle has no \"{name}\" to remove"));
        }
    }

    fn saas(&mut self, node: &Node) {
        for (key, node) in self.entries(node).unwrap_or_default() {
            let Some(name) = self.name(key, &node) else { continue };
            let old = self.out.bundle.saas.remove(&name);
            if node.is_null() && self.is_overlay {
                self.remove(&name, old.is_some(), &node);
                continue;
            }
            let url = self.fields(&node, &keys::SAAS).map(|fields| match fields.first() {
                Some((_, url)) => url.text().and_then(|text| url.parse_key(text.trim())),
                None => Err(node.refuse("\"url\" is missing").hint("give the URL of an offer")),
            });
            let url = url.and_then(|url| self.take(&node, url));
            self.out.bundle.incomplete |= url.is_none();
            self.out.bundle.saas.extend(url.map(|url| (name, node.place().holding(url))));
        }
    }

    /// An overlay's machines replace all that came before.
    fn machines(&mut self, node: &Node) {
        self.out.bundle.machines.clear();
        let entries = self.entries(node);
        self.out.bundle.incomplete |= entries.is_none();
        for (key, node) in entries.unwrap_or_default() {
            let mut machine = Machine { place: node.place(), ..Machine::default() };
            for (key, node) in self.fields(&node, &keys::MACHINE).unwrap_or_default() {
                match key {
                    "constraints" => machine.constraints = self.optional(&node, Node::parse),
                    "annotations" => self.annotations(&node, &mut machine.annotations),
                    "base" | "series" => {
                        machine.base = self.base(key, &node).map(|base| base.value)
                    }
                    _ => {}
                }
            }
            match self.take(&node, node.parse_key::<MachineKey>(key.trim())) {
                Some(key) => drop(self.out.bundle.machines.insert(key, machine)),
                None => self.out.bundle.incomplete = true,
            }
        }
    }

    fn annotations(&mut self, node: &Node, annotations: &mut Data) {
        self.merge(node, annotations, |reader, key, node| {
            let text = reader.optional_text(node).map(|text| text.value);
            Some((key.to_owned(), text.filter(|text| !text.is_empty())))
        });
    }

    fn relations(&mut self, node: &Node) {
        for node in self.take(node, node.list()).unwrap_or_default() {
            let Ok([a, b]) = <[Node; 2]>::try_from(node.list().unwrap_or_default()) else {
                let refusal = Refusal::invalid("a relation is a list of two ends");
                self.fault(&node, refusal.hint("write it like [web:db, db]"));
                continue;
            };
            if let [Some(a), Some(b)] =
                [a, b].map(|end| self.take(&end, end.parse::<EndpointRef>()))
            {
                self.out.bundle.relations.push(node.place().holding([a, b]));
            }
        }
    }
}

//! One application of a bundle.

use coven_model::{
    Refusal,
    bundle::{Application, CharmRef, DIGEST_MARK, Offer, Placed, Sources, Supply, Target},
    charm::CharmUrl,
    resource::Wanted,
    spaces::Space,
    text,
};
use ipnet::IpNet;

use super::{Reader, keys};
use crate::yaml::Node;

impl Reader<'_> {
    /// `old` is what earlier documents said of it.
    pub(super) fn application(&mut self, old: Option<Application>, node: &Node) -> Application {
        let mut app =
            old.unwrap_or_else(|| Application { place: node.place(), ..Default::default() });
        let fields = self.fields(node, &keys::APPLICATION);
        app.incomplete |= fields.is_none();
        for (key, node) in &fields.unwrap_or_default() {
            match *key {
                "charm" => {
                    let source = self.source;
                    app.charm = self.optional(node, |node| {
                        charm(node.text()?.trim(), source).map_err(|refusal| node.locate(refusal))
                    });
                    app.incomplete |= app.charm.is_none() && !node.is_null();
                }
                "channel" if node.text() == Ok("") => app.channel = None,
                "channel" => app.channel = self.optional(node, Node::parse),
                // Juju's exports say -1 for none.
                "revision" if node.integer::<i8>() == Ok(-1) => app.revision = None,
                "revision" => app.revision = self.optional(node, count),
                "base" | "series" => app.base = self.base(key, node),
                "num_units" => {
                    app.units = self.optional(node, count);
                    app.incomplete |= app.units.is_none() && !node.is_null();
                }
                "to" => {
                    let to = self.targets(node);
                    app.incomplete |= to.is_none();
                    app.to = to.unwrap_or_default();
                }
                "options" => self.options(node, &mut app),
                "constraints" => app.constraints = self.optional(node, Node::parse),
                "storage" => self.merge(node, &mut app.storage, |reader, key, node| {
                    let directive = reader.optional(node, Node::parse);
                    Some((reader.take(node, node.parse_key(key))?, directive))
                }),
                "bindings" => self.merge(node, &mut app.bindings, |reader, key, node| {
                    let space = reader.optional(node, Node::parse::<Space>);
                    let endpoint = Some(key).filter(|key| !key.is_empty())?;
                    Some((reader.take(node, node.parse_key(endpoint))?, space.map(|it| it.place)))
                }),
                "resources" => self.merge(node, &mut app.resources, |reader, key, node| {
                    let source = reader.source;
                    let supply = reader.optional(node, |node| {
                        supply(node.text()?.trim(), source).map_err(|refusal| node.locate(refusal))
                    });
                    Some((reader.take(node, node.parse_key(key))?, supply))
                }),
                "expose" => {
                    app.expose = self.optional(node, Node::boolean).is_some_and(|it| it.value)
                }
                "exposed-endpoints" => self.exposed_endpoints(node, &mut app),
                "trust" => {
                    let trust = self.optional(node, Node::boolean);
                    app.trust = trust.filter(|trust| trust.value).map(|trust| trust.place);
                }
                "annotations" => self.annotations(node, &mut app.annotations),
                "offers" => {
                    let earlier = app.offers.clone();
                    self.merge(node, &mut app.offers, |reader, key, node| {
                        let name = reader.take(node, node.parse_key(key.trim()))?;
                        let old = earlier.get(&name).map(|it| it.value.clone()).unwrap_or_default();
                        Some((name, (!node.is_null()).then(|| reader.offer(old, node))))
                    });
                }
                _ if node.map().is_ok_and(|map| map.iter().next().is_none()) => {}
                _ => {
                    let refusal = Refusal::unsupported(format!("coven does not have {key:?}"));
                    self.fault(node, refusal.hint("remove it"));
                }
            }
        }
        app
    }

    /// Old bundles give a lone placement without a list. None if any is at fault.
    fn targets(&mut self, node: &Node) -> Option<Vec<Placed<Target>>> {
        let items = node.list().unwrap_or_else(|_| vec![node.clone()]);
        let read = |item: &Node| {
            let target = match item.is_map() {
                true => Err(item.refuse("expected a placement").hint("leave no space in lxd:0")),
                false => item.parse(),
            };
            self.take(item, target).map(|target| item.place().holding(target))
        };
        let targets: Vec<_> = items.iter().map(read).collect();
        targets.into_iter().collect()
    }

    fn options(&mut self, node: &Node, app: &mut Application) {
        for (key, node) in node.map().into_iter().flatten() {
            if node.is_null() && !app.options.contains_key(key) {
                app.unset.insert(key.to_owned(), node.place());
            }
        }
        self.merge(node, &mut app.options, |reader, key, node| {
            Some((key.to_owned(), reader.optional_text(node)))
        });
    }

    fn exposed_endpoints(&mut self, node: &Node, app: &mut Application) {
        if node.map().is_ok_and(|map| map.iter().next().is_none()) {
            app.all_exposed_to = None;
        }
        self.merge(node, &mut app.exposed_endpoints, |reader, key, node| {
            let sources = (!node.is_null()).then(|| reader.sources(node));
            if key.is_empty() {
                app.all_exposed_to = sources;
                return None;
            }
            let sources = sources.map(|sources| node.place().holding(sources));
            Some((reader.take(node, node.parse_key(key))?, sources))
        });
    }

    fn sources(&mut self, node: &Node) -> Sources {
        let mut sources = Sources::default();
        for (key, node) in self.fields(node, &keys::EXPOSURE).unwrap_or_default() {
            for item in self.take(&node, node.list()).unwrap_or_default() {
                if key == "expose-to-spaces" {
                    sources.expose_to_spaces.extend(self.take(&item, item.parse::<Space>()));
                    continue;
                }
                let network = item.text().ok().and_then(|given| given.trim().parse::<IpNet>().ok());
                let invalid = || item.refuse("expected a network").hint("write it like 10.0.0.0/8");
                sources.expose_to_cidrs.extend(self.take(&item, network.ok_or_else(invalid)));
            }
        }
        sources
    }

    fn offer(&mut self, mut offer: Offer, node: &Node) -> Placed<Offer> {
        for (key, node) in self.fields(node, &keys::OFFER).unwrap_or_default() {
            match key {
                "endpoints" => {
                    offer.endpoints = self.take(&node, node.deserialize()).unwrap_or_default()
                }
                _ => offer.acl = self.take(&node, node.deserialize()).unwrap_or_default(),
            }
        }
        node.place().holding(offer)
    }
}

/// In decimal, whatever YAML makes of a leading zero.
fn count(node: &Node) -> Result<u32, Refusal> {
    let digits = node.text().ok().and_then(|given| given.trim().parse().ok());
    digits.ok_or_else(|| node.refuse("expected a whole number, 0 or more"))
}

fn charm(given: &str, source: &super::Source) -> Result<CharmRef, Refusal> {
    if given.starts_with(['.', '/']) {
        return source.find(given).map(CharmRef::Path);
    }
    let Some(local) = given.strip_prefix("local:") else {
        return given.parse().map(CharmRef::Store).map_err(|refusal| match source.find(given) {
            Ok(_) => {
                refusal.hint(format!("for the local one, write ./{}", text::shorten(given, 200)))
            }
            Err(_) => refusal,
        });
    };
    source.allow_held()?;
    match local.split_once('@').and_then(|(_, digest)| digest.strip_prefix(DIGEST_MARK)) {
        Some(digest) => digest.parse().map(CharmRef::Archive),
        None => {
            // Juju's older exports have a series before the name.
            let name = local.rsplit('/').next().unwrap_or(local);
            let url = format!("local:{name}").parse::<CharmUrl>();
            url.map(CharmRef::InModel)
                .map_err(|refusal| refusal.hint("give the charm's path, such as ./db"))
        }
    }
}

fn supply(given: &str, source: &super::Source) -> Result<Supply, Refusal> {
    if let Ok(revision) = given.parse() {
        return Ok(Supply::Ready(Wanted::Revision(revision)));
    }
    match given.strip_prefix(DIGEST_MARK) {
        Some(digest) => {
            source.allow_held().and(digest.parse()).map(Wanted::Upload).map(Supply::Ready)
        }
        None => source.find_file(given).map(Supply::File),
    }
}

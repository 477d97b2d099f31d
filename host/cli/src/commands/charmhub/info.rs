use std::collections::{BTreeMap, BTreeSet};

use clap::Args;
use coven_charmhub::{Entry, Released, Revision};
use coven_formats::yaml::{self, Document, Node};
use coven_model::{
    Arch, Base, Refusal,
    charmhub::{Channel, Kind, RISKS, StoreQuery},
    text,
};
use indicatif::DecimalBytes;
use serde::Serialize;

use super::{BaseView, architectures, bases};
use crate::{
    error::Result,
    store::StoreFlag,
    ui::{Listing, Table},
};

/// Describe a charm or a bundle on Charmhub, and what is in its channels
#[derive(Args)]
#[command(after_help = "Examples:
  coven info postgresql
  coven info postgresql --channel 14/stable --config")]
pub struct Info {
    /// Its name
    name: StoreQuery,
    /// Describe the revision in this channel, and list only that channel
    #[arg(long)]
    channel: Option<Channel>,
    /// List only the revisions for this base, such as ubuntu@24.04
    #[arg(long)]
    base: Option<Base>,
    /// List only the revisions for this architecture
    #[arg(long)]
    arch: Option<Arch>,
    /// Show its options too, as JSON and YAML always do
    #[arg(long)]
    config: bool,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    store: StoreFlag,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct View<'a> {
    r#type: Kind,
    id: &'a str,
    name: &'a str,
    description: &'a str,
    publisher: &'a str,
    summary: &'a str,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    supports: BTreeSet<BaseView>,
    store_url: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tags: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    charm: Option<CharmView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bundle: Option<BundleView<'a>>,
    /// By track, then by risk.
    channels: BTreeMap<&'a str, BTreeMap<&'a str, Vec<ReleaseView<'a>>>>,
    /// In the store's order.
    tracks: Vec<&'a str>,
}

#[derive(Default, Serialize)]
struct CharmView {
    #[serde(skip_serializing_if = "Option::is_none")]
    config: Option<serde_json::Value>,
    /// Each endpoint's interface, under `provides` or `requires`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    relations: BTreeMap<&'static str, BTreeMap<String, String>>,
    subordinate: bool,
}

#[derive(Serialize)]
struct BundleView<'a> {
    charms: Vec<Member<'a>>,
}

#[derive(Serialize)]
struct Member<'a> {
    name: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct ReleaseView<'a> {
    track: &'a str,
    risk: &'a str,
    version: &'a str,
    revision: u32,
    released_at: &'a str,
    size: u64,
    architectures: BTreeSet<&'a str>,
    bases: BTreeSet<BaseView>,
}

/// What comes before the table of channels.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Heading<'a> {
    name: &'a str,
    r#type: Kind,
    publisher: &'a str,
    summary: &'a str,
    description: &'a str,
    store_url: &'a str,
    id: &'a str,
    #[serde(skip_serializing_if = "String::is_empty")]
    supports: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    tags: String,
    #[serde(flatten)]
    charm: Option<&'a CharmView>,
    #[serde(skip_serializing_if = "String::is_empty")]
    charms: String,
}

impl Info {
    pub async fn run(self) -> Result {
        let channel = self.channel.as_ref().map(Channel::to_string);
        let entry = self.store.open().await?.info(&self.name.name, channel).await?;
        let mut view = self.view(&entry);
        if let Some(charm) = &mut view.charm {
            let is_table = self.listing.format == crate::ui::Format::Tabular;
            charm.config.take_if(|_| is_table && !self.config);
        }
        let heading = yaml::to_string(&heading(&view))?;
        self.listing.show(&view, || format!("{}\n{}", text::printable(&heading), table(&view)))
    }

    fn view<'a>(&self, entry: &'a Entry) -> View<'a> {
        let (about, default) = (&entry.about, &entry.default_release.revision);
        let members = about.contains_charms.iter().map(|charm| Member { name: &charm.name });
        let mut view = View {
            r#type: entry.kind,
            id: &entry.id,
            name: &entry.name,
            description: about.description.trim(),
            publisher: &about.publisher.display_name,
            summary: about.summary.trim(),
            supports: bases(default),
            store_url: &about.store_url,
            tags: about.categories.iter().map(|category| category.name.as_str()).collect(),
            // Whatever its publisher wrote, the rest is worth showing.
            charm: (entry.kind == Kind::Charm).then(|| charm(default).unwrap_or_default()),
            bundle: (entry.kind == Kind::Bundle).then(|| BundleView { charms: members.collect() }),
            channels: BTreeMap::new(),
            tracks: Vec::new(),
        };
        for released in entry.channel_map.iter().filter(|released| self.wants(released)) {
            let (slot, revision) = (&released.channel, &released.revision);
            let (track, risk) = (slot.track.as_str(), slot.risk.as_str());
            if !view.tracks.contains(&track) {
                view.tracks.push(track);
            }
            let listed = view.channels.entry(track).or_default().entry(risk).or_default();
            if listed.iter().all(|other| other.revision != revision.revision) {
                listed.push(ReleaseView {
                    track,
                    risk,
                    version: &revision.version,
                    revision: revision.revision,
                    released_at: &slot.released_at,
                    size: revision.download.size,
                    architectures: architectures(revision),
                    bases: bases(revision),
                });
            }
        }
        view
    }

    fn wants(&self, Released { channel: slot, revision }: &Released) -> bool {
        let base = self.base.as_ref().or(self.name.base.as_ref());
        let arch = self.arch.or(self.name.arch);
        let fits = |platform: &coven_charmhub::Platform| {
            arch.is_none_or(|arch| platform.runs_on(arch))
                && base.is_none_or(|base| platform.base().is_none_or(|own| own == *base))
        };
        let in_channel = |channel: &Channel| {
            channel.risk() == slot.risk && channel.track().is_none_or(|track| track == slot.track)
        };
        self.channel.as_ref().is_none_or(in_channel)
            && self.name.revision.is_none_or(|number| number == revision.revision)
            && (revision.platforms().next().is_none() || revision.platforms().any(fits))
    }
}

fn charm(revision: &Revision) -> Result<CharmView, Refusal> {
    let metadata = Document::parse("metadata.yaml", revision.metadata_yaml.as_bytes())?;
    let metadata = metadata.root().map()?;
    let mut relations = BTreeMap::<_, BTreeMap<_, _>>::new();
    for role in ["provides", "requires"] {
        for (name, node) in metadata.entries(role)? {
            let interface = match node.is_map() {
                true => node.map()?.require("interface")?.text()?,
                false => node.text()?,
            };
            relations.entry(role).or_default().insert(name.to_owned(), interface.to_owned());
        }
    }
    Ok(CharmView {
        config: yaml::from_bytes("config.yaml", revision.config_yaml.as_bytes()).ok().flatten(),
        relations,
        subordinate: metadata.get("subordinate").map_or(Ok(false), Node::boolean)?,
    })
}

fn heading<'a>(view: &'a View<'a>) -> Heading<'a> {
    let members = view.bundle.iter().flat_map(|bundle| &bundle.charms);
    Heading {
        name: view.name,
        r#type: view.r#type,
        publisher: view.publisher,
        summary: view.summary,
        description: view.description,
        store_url: view.store_url,
        id: view.id,
        supports: text::list(&view.supports),
        tags: text::list(&view.tags),
        charm: view.charm.as_ref(),
        charms: text::list(members.map(|member| member.name)),
    }
}

fn table(view: &View<'_>) -> Table {
    let headings = ["Channel", "Version", "Released", ">Rev", ">Size", "Arch", "Bases"];
    let mut table = Table::new(&headings);
    let tracks = view.tracks.iter().filter_map(|track| view.channels.get(track));
    for release in tracks.flat_map(|risks| RISKS.iter().filter_map(|it| risks.get(it))).flatten() {
        table.row([
            format!("{}/{}", release.track, release.risk).into(),
            release.version.into(),
            release.released_at.split('T').next().unwrap_or_default().into(),
            release.revision.into(),
            DecimalBytes(release.size).into(),
            text::list(&release.architectures).into(),
            text::list(&release.bases).into(),
        ]);
    }
    table
}

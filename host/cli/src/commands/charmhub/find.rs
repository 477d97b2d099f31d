use std::collections::BTreeSet;

use clap::Args;
use coven_charmhub::{Entry, Search};
use coven_model::{
    charmhub::{Channel, Kind},
    text,
};
use serde::Serialize;

use super::{BaseView, architectures, bases};
use crate::{
    error::Result,
    store::StoreFlag,
    ui::{self, Listing, Table},
};

const SUMMARY_WIDTH: usize = 70;

/// Search Charmhub for charms and bundles
#[derive(Args)]
#[command(after_help = "Examples:\n  coven find postgresql\n  coven find --type bundle openstack")]
pub struct Find {
    /// What to look for
    words: Vec<String>,
    /// Only those in this category
    #[arg(long)]
    category: Option<String>,
    /// Only those that are released in this channel
    #[arg(long)]
    channel: Option<Channel>,
    /// Only those of this publisher
    #[arg(long)]
    publisher: Option<String>,
    /// Only charms, or only bundles
    #[arg(long = "type", value_name = "TYPE", value_parser = ["charm", "bundle"])]
    kind: Option<String>,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    store: StoreFlag,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Row<'a> {
    r#type: Kind,
    id: &'a str,
    name: &'a str,
    publisher: &'a str,
    summary: &'a str,
    version: &'a str,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    architectures: BTreeSet<&'a str>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    supports: BTreeSet<BaseView>,
    store_url: &'a str,
}

impl Find {
    pub async fn run(self) -> Result {
        let Self { words, category, channel, publisher, kind, listing, store } = self;
        let (words, channel) = (words.join(" "), channel.map(|channel| channel.to_string()));
        let search = Search { words, category, channel, kind, publisher };
        let found = store.open().await?.find(search).await?;
        let rows: Vec<_> = found.iter().map(row).collect();
        listing.show(&rows, || {
            if rows.is_empty() {
                ui::note("No charm or bundle matches");
                return String::new();
            }
            let mut table = Table::new(&["Name", "Bundle", "Version", "Publisher", "Summary"]);
            for row in &rows {
                table.row([
                    row.name.into(),
                    if row.r#type == Kind::Bundle { "Y" } else { "-" }.into(),
                    row.version.into(),
                    row.publisher.into(),
                    text::shorten(row.summary.trim(), SUMMARY_WIDTH).into(),
                ]);
            }
            table.to_string()
        })
    }
}

fn row(entry: &Entry) -> Row<'_> {
    let revision = &entry.default_release.revision;
    Row {
        r#type: entry.kind,
        id: &entry.id,
        name: &entry.name,
        publisher: &entry.about.publisher.display_name,
        summary: &entry.about.summary,
        version: &revision.version,
        architectures: architectures(revision),
        supports: bases(revision),
        store_url: &entry.about.store_url,
    }
}

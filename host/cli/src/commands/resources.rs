use clap::Args;
use coven_api::calls::{AttachResources, ListResources, ResourceList};
use coven_model::{
    AppName, Digest, Refusal, ResourceName, UnitName,
    resource::{Resource, ResourceKind},
};
use indicatif::HumanBytes;
use serde::Serialize;

use crate::{
    charms,
    error::Result,
    resources,
    session::ModelFlag,
    ui::{self, Listing, Table},
};

/// Give an application a resource, from a file or from the store
///
/// If its content is new, each unit runs upgrade-charm and config-changed.
#[derive(Args)]
#[command(after_help = "Examples:
  coven attach-resource web site=./site.tar.gz
  coven attach-resource db plugins=7")]
pub struct AttachResource {
    /// The application whose charm declares the resource
    application: AppName,
    /// A resource's file, or its revision in the store
    #[arg(required = true, value_name = "NAME=PATH|REVISION")]
    resources: Vec<String>,
    #[command(flatten)]
    model: ModelFlag,
}

impl AttachResource {
    pub async fn run(self) -> Result {
        let (application, sources) = (self.application, resources::parse(&self.resources)?);
        let model = self.model.open().await?;
        // A slip in a name should show before a long upload, and not after it.
        let list = model.call(&ListResources { application: application.clone() }).await?;
        let owner = format!("application \"{application}\"");
        for name in sources.keys() {
            coven_model::resource::find_file(&list.declared, name, &owner)?;
        }
        let resources = resources::upload(&model.controller, sources).await?;
        let request = AttachResources { application, resources };
        if !charms::fetching(&model, &request).await?.upgrades {
            ui::note(format!("The {owner} has the same content already, so no hook will run"));
        }
        Ok(())
    }
}

/// List the resources of an application, or those that a unit has fetched
#[derive(Args)]
#[command(
    alias = "list-resources",
    after_help = "Examples:
  coven resources web
  coven resources web --details
  coven resources web/0"
)]
pub struct Resources {
    /// An application, or one of its units
    #[arg(value_name = "APPLICATION|UNIT")]
    target: String,
    /// Set what each unit has beside what it should have
    #[arg(long)]
    details: bool,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    model: ModelFlag,
}

/// With Juju's keys.
#[derive(Serialize)]
struct Entry<'a> {
    resourceid: String,
    #[serde(rename = "applicationId")]
    application: &'a AppName,
    name: &'a ResourceName,
    #[serde(rename = "type")]
    kind: ResourceKind,
    path: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    description: &'a str,
    /// A number, the start of an upload's digest, or `-`.
    revision: String,
    fingerprint: Option<Digest>,
    size: u64,
    origin: &'static str,
    /// Whether there is any content.
    used: bool,
}

#[derive(Serialize)]
struct Detail<'a> {
    #[serde(rename = "unitID")]
    name: &'a UnitName,
    unit: Entry<'a>,
    expected: Entry<'a>,
}

#[derive(Serialize)]
struct Wrapped<'a, T> {
    resources: &'a [T],
}

impl Resources {
    pub async fn run(self) -> Result {
        let (application, unit) = match self.target.contains('/') {
            true => self.target.parse().map(|unit: UnitName| (unit.app.clone(), Some(unit)))?,
            false => (self.target.parse()?, None),
        };
        let model = self.model.open().await?;
        let mut list = model.call(&ListResources { application: application.clone() }).await?;
        if let Some(unit) = &unit {
            list.units.retain(|name, _| name == unit);
            if list.units.is_empty() {
                return Err(Refusal::not_found(format!("unit \"{unit}\"")).into());
            }
        }
        let entries = |content| entries(&application, &list, content);
        if self.details {
            let details = list.units.iter().flat_map(|(name, held)| {
                let pairs = entries(held).into_iter().zip(entries(&list.supplied));
                pairs.map(move |(unit, expected)| Detail { name, unit, expected })
            });
            let details: Vec<_> = details.collect();
            return self.show(&details, unit.is_some(), detailed(&details));
        }
        let held = unit.as_ref().and_then(|unit| list.units.get(unit));
        let entries = entries(held.unwrap_or(&list.supplied));
        self.show(&entries, unit.is_some(), plain(&entries))
    }

    /// As in Juju, a unit's are a bare list.
    fn show<T: Serialize>(&self, rows: &[T], of_unit: bool, table: Table) -> Result {
        let tabular = || match rows.is_empty() {
            true => {
                ui::note("No resources to display.");
                String::new()
            }
            false => table.to_string(),
        };
        match of_unit {
            true => self.listing.show(&rows, tabular),
            false => self.listing.show(&Wrapped { resources: rows }, tabular),
        }
    }
}

fn entries<'a>(
    application: &'a AppName,
    list: &'a ResourceList,
    content: &coven_model::resource::Resources,
) -> Vec<Entry<'a>> {
    let entries = list.declared.iter().map(|(name, spec)| {
        let content = content.get(name);
        let (origin, revision) = match content {
            Some(Resource { revision: Some(number), .. }) => ("store", number.to_string()),
            Some(Resource { blob, .. }) => ("upload", blob.to_string().chars().take(12).collect()),
            None => ("-", "-".into()),
        };
        Entry {
            resourceid: format!("{application}/{name}"),
            application,
            name,
            kind: spec.kind,
            path: &spec.filename,
            description: &spec.description,
            revision,
            fingerprint: content.map(|content| content.blob),
            size: content.map_or(0, |content| content.size),
            origin,
            used: content.is_some(),
        }
    });
    entries.collect()
}

fn plain(entries: &[Entry]) -> Table {
    let mut table = Table::new(&["Resource", "Supplied by", "Revision", ">Size"]);
    for Entry { name, origin, revision, size, used, .. } in entries {
        let size = if *used { HumanBytes(*size).to_string() } else { "-".into() };
        table.row([name.into(), origin.into(), revision.into(), size.into()]);
    }
    table
}

fn detailed(details: &[Detail]) -> Table {
    let mut table = Table::new(&["Unit", "Resource", "Revision", "Expected"]);
    for Detail { name, unit, expected } in details {
        let [held, wanted] = [&unit.revision, &expected.revision];
        table.row([name.into(), unit.name.into(), held.into(), wanted.into()]);
    }
    table
}

use std::collections::BTreeMap;

use clap::Args;
use coven_api::calls::CloudSummary;
use coven_model::{CloudName, ModelName, cloud::Region, text};
use serde::{Serialize, Serializer};

use crate::{
    clouds::{Place, Target},
    error::Result,
    ui::{self, Document, Format, Listing, Table},
};

const NO_CONTROLLER: &str = "There are no controllers running. You can bootstrap a new controller \
                             using one of these clouds:";

/// A cloud as `clouds.yaml` has it, with what else is known of it.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Described<'a, Definition> {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a CloudName>,
    defined: String,
    #[serde(flatten)]
    definition: Definition,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    advertised_addresses: &'a [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    models: &'a [ModelName],
}

fn describe<'a>(place: &Place, of: &'a CloudSummary, named: bool) -> impl Serialize + use<'a> {
    Described {
        name: named.then_some(&of.name),
        defined: if of.built_in {
            format!("by a plugin of {place}")
        } else {
            format!("on {place}")
        },
        definition: coven_formats::clouds::entry(&of.cloud),
        advertised_addresses: &of.advertised,
        models: &of.models,
    }
}

/// List the clouds of a controller, or those that this client can bootstrap on
#[derive(Args)]
#[command(
    visible_alias = "list-clouds",
    after_help = "Examples:
  coven clouds
  coven clouds --local"
)]
pub struct Clouds {
    /// On a controller, also list the clouds that its plugins know and nobody has used
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    output: Listing,
    #[command(flatten)]
    target: Target,
}

impl Clouds {
    pub async fn run(self) -> Result {
        let (mut found, mut tables) = (Vec::new(), Vec::new());
        for place in self.target.places()? {
            let shows_all = self.all || matches!(place, Place::Client);
            let (shown, unused): (Vec<_>, Vec<_>) =
                place.clouds().await?.into_iter().partition(|cloud| shows_all || !cloud.built_in);
            let heading = match self.target.falls_back()? {
                true => NO_CONTROLLER.into(),
                false => format!("Clouds on {place}:"),
            };
            let mut text = format!("{heading}\n{}", table(&shown));
            if !unused.is_empty() {
                let names = text::list(unused.iter().map(|cloud| &cloud.name));
                text += &format!("\nThese need no `add-cloud`: {names}\n");
            }
            tables.push(text);
            found.push((place, shown));
        }
        // Of two clouds with one name, the controller's is shown.
        let described = found.iter().rev().flat_map(|(place, clouds)| {
            clouds.iter().map(move |cloud| (&cloud.name, describe(place, cloud, false)))
        });
        self.output.show(&described.collect::<BTreeMap<_, _>>(), || tables.join("\n"))
    }
}

fn table(clouds: &[CloudSummary]) -> Table {
    let mut table = Table::new(&["Cloud", "Regions", "Default", "Type", "Description"]);
    for CloudSummary { name, cloud, default_region, .. } in clouds {
        table.row([
            name.into(),
            cloud.regions.len().into(),
            default_region.as_deref().unwrap_or_default().into(),
            (&cloud.kind).into(),
            (&cloud.description).into(),
        ]);
    }
    table
}

/// Show the definition of a cloud
#[derive(Args)]
#[command(after_help = "Examples:
  coven show-cloud lab
  coven show-cloud aws --local")]
pub struct ShowCloud {
    /// The cloud
    name: CloudName,
    #[command(flatten)]
    output: Document,
    #[command(flatten)]
    target: Target,
}

impl ShowCloud {
    pub async fn run(self) -> Result {
        let mut found = Vec::new();
        for place in self.target.places()? {
            found.push((place.cloud(&self.name).await?, place));
        }
        let described: Vec<_> = found.iter().map(|(it, place)| describe(place, it, true)).collect();
        match &described[..] {
            [only] => self.output.show(only),
            both => self.output.show(&both),
        }
    }
}

/// List the regions of a cloud
#[derive(Args)]
#[command(
    visible_alias = "list-regions",
    after_help = "Examples:
  coven regions aws"
)]
pub struct Regions {
    /// The cloud
    name: CloudName,
    #[command(flatten)]
    output: Listing,
    #[command(flatten)]
    target: Target,
}

/// Each region with its endpoint, in the cloud's own order.
struct Endpoints(Vec<(String, Option<String>)>);

impl Serialize for Endpoints {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let entry = |url| BTreeMap::from_iter(Option::as_ref(url).map(|url| ("endpoint", url)));
        to.collect_map(self.0.iter().map(|(name, url)| (name, entry(url))))
    }
}

impl Regions {
    pub async fn run(self) -> Result {
        let (mut all, mut text) = (Endpoints(Vec::new()), String::new());
        for place in self.target.places()? {
            let cloud = place.cloud(&self.name).await?.cloud;
            let heading = match cloud.regions.is_empty() {
                true => format!("Cloud \"{}\" on {place} has no regions", self.name),
                false => format!("Regions of cloud \"{}\" on {place}:", self.name),
            };
            match self.output.format {
                Format::Tabular => text += &format!("{heading}\n"),
                _ => ui::note(heading),
            }
            for region @ Region { name, .. } in &cloud.regions {
                text += &format!("{}\n", text::printable(name));
                if all.0.iter().all(|(listed, _)| listed != name) {
                    all.0.push((name.clone(), cloud.endpoints_in(Some(region)).api));
                }
            }
        }
        self.output.show(&all, || text)
    }
}

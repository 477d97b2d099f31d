use std::collections::BTreeMap;

use clap::Args;
use coven_api::calls::{CredentialSummary, ListCredentials};
use coven_model::{CloudName, CredentialName, ModelName, Secret, text};
use serde::Serialize;

use super::add_credential::missing;
use crate::{
    clouds::{Place, Target},
    error::{Error, Result},
    ui::{Document, Format, Listing, Table},
};

fn key(place: &Place) -> &'static str {
    match place {
        Place::Controller(_) => "controller-credentials",
        Place::Client => "client-credentials",
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "kebab-case")]
struct OfCloud {
    #[serde(skip_serializing_if = "Option::is_none")]
    default_credential: Option<CredentialName>,
    cloud_credentials: BTreeMap<CredentialName, Described>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Described {
    auth_type: String,
    details: BTreeMap<String, Secret>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    models: Vec<ModelName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rejected: Option<String>,
}

impl From<CredentialSummary> for Described {
    fn from(it: CredentialSummary) -> Self {
        let CredentialSummary { auth_type, attributes, models, rejection, .. } = it;
        Self { auth_type, details: attributes, models, rejected: rejection }
    }
}

/// List your credentials
///
/// With neither --controller nor --local, it lists the current controller's, and any on this client.
#[derive(Args)]
#[command(
    visible_alias = "list-credentials",
    after_help = "Examples:
  coven credentials
  coven credentials aws --local --format yaml"
)]
pub struct Credentials {
    /// Only those for this cloud
    cloud: Option<CloudName>,
    /// Include their secrets, in YAML or JSON
    #[arg(long)]
    show_secrets: bool,
    #[command(flatten)]
    output: Listing,
    #[command(flatten)]
    target: Target,
}

impl Credentials {
    pub async fn run(self) -> Result {
        if self.show_secrets && self.output.format == Format::Tabular {
            return Err(Error::usage("a table shows no secrets", "add --format yaml"));
        }
        let wanted = ListCredentials { cloud: self.cloud, name: None, secrets: self.show_secrets };
        let (mut document, mut tables) = (BTreeMap::new(), Vec::new());
        let mut places = self.target.places()?;
        let with_client = self.target.is_unspoken()
            && !self.target.falls_back()?
            && !Place::Client.credentials(&wanted).await?.is_empty();
        places.extend(with_client.then_some(Place::Client));
        for place in places {
            let found = place.credentials(&wanted).await?;
            if let Some(cloud) = wanted.cloud.as_ref().filter(|_| found.is_empty() && !with_client)
            {
                place.cloud(cloud).await?;
            }
            tables.push(table(&place, &found));
            let mut clouds = BTreeMap::<_, OfCloud>::new();
            for credential in found {
                let of_cloud = clouds.entry(credential.cloud.clone()).or_default();
                if credential.is_default {
                    of_cloud.default_credential = Some(credential.name.clone());
                }
                of_cloud.cloud_credentials.insert(credential.name.clone(), credential.into());
            }
            document.insert(key(&place), clouds);
        }
        self.output.show(&document, || tables.join("\n"))
    }
}

fn table(place: &Place, found: &[CredentialSummary]) -> String {
    if found.is_empty() {
        let add = format!("coven add-credential{} CLOUD", place.flag());
        return format!("There are no credentials on {place}. Add one with `{add}`\n");
    }
    let mut table = Table::new(&["Cloud", "Credential", "Auth type", "Models", "Message"]);
    for it in found {
        let rejected = it.rejection.as_ref().map(|why| format!("rejected: {why}"));
        table.row([
            (&it.cloud).into(),
            format!("{}{}", it.name, if it.is_default { "*" } else { "" }).into(),
            (&it.auth_type).into(),
            text::list(&it.models).into(),
            rejected.unwrap_or_default().into(),
        ]);
    }
    format!("Credentials on {place}:\n{table}")
}

/// Show a credential, without its secrets unless you ask
#[derive(Args)]
#[command(
    visible_alias = "show-credentials",
    after_help = "Examples:
  coven show-credential aws ops
  coven show-credential aws ops --show-secrets"
)]
pub struct ShowCredential {
    /// The cloud [default: all]
    cloud: Option<CloudName>,
    /// The credential [default: all]
    name: Option<CredentialName>,
    /// Include its secrets
    #[arg(long)]
    show_secrets: bool,
    #[command(flatten)]
    output: Document,
    #[command(flatten)]
    target: Target,
}

impl ShowCredential {
    pub async fn run(self) -> Result {
        let wanted =
            ListCredentials { cloud: self.cloud, name: self.name, secrets: self.show_secrets };
        let mut document = BTreeMap::new();
        for place in self.target.places()? {
            let mut clouds = BTreeMap::<_, BTreeMap<_, Described>>::new();
            for found in place.credentials(&wanted).await? {
                let of_cloud = clouds.entry(found.cloud.clone()).or_default();
                of_cloud.insert(found.name.clone(), found.into());
            }
            match (&wanted.cloud, &wanted.name) {
                _ if !clouds.is_empty() => {}
                (Some(cloud), Some(name)) => return Err(missing(&place, cloud, name).into()),
                (Some(cloud), None) => drop(place.cloud(cloud).await?),
                (None, _) => {}
            }
            document.insert(key(&place), clouds);
        }
        self.output.show(&document)
    }
}

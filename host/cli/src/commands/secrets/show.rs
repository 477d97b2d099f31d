use std::collections::BTreeMap;

use clap::Args;
use coven_api::calls::{self, ListSecrets, RevealSecret, SecretDetails};
use coven_model::{
    Digest, ModelUuid, Refusal, Timestamp,
    secrets::{Grant, Party, RevisionInfo, Rotation},
};
use serde::Serialize;

use crate::{
    error::Result,
    session::ModelFlag,
    ui::{self, Document, Format, Listing, Table},
};

/// A secret, as Juju prints it.
#[derive(Serialize)]
struct Entry {
    revision: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    checksum: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rotation: Option<Rotation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rotates: Option<Timestamp>,
    owner: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<String>,
    #[serde(rename = "auto-prune", skip_serializing_if = "std::ops::Not::not")]
    auto_prune: bool,
    created: Timestamp,
    updated: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<Revealed>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    revisions: Vec<Revision>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    access: Vec<Access>,
}

/// Juju nests the content in JSON, and not in YAML.
#[derive(Serialize)]
#[serde(untagged)]
enum Revealed {
    Json {
        #[serde(rename = "Data")]
        data: BTreeMap<String, String>,
    },
    Yaml(BTreeMap<String, String>),
}

#[derive(Serialize)]
struct Revision {
    revision: u32,
    backend: &'static str,
    created: Timestamp,
    updated: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires: Option<Timestamp>,
}

#[derive(Serialize)]
struct Access {
    target: String,
    scope: String,
    role: &'static str,
}

impl Entry {
    /// `listed` says which revisions to give.
    fn new(details: &SecretDetails, model: ModelUuid, listed: impl Fn(u32) -> bool) -> Self {
        let secret = &details.metadata;
        let revision = |(&revision, info): (&u32, &RevisionInfo)| {
            let RevisionInfo { created, updated, expires } = *info;
            let backend = "internal";
            listed(revision).then_some(Revision { revision, backend, created, updated, expires })
        };
        let access = |grant: &Grant| {
            let scope = match grant.relation.and_then(|id| details.relations.get(&id)) {
                Some(relation) => {
                    format!("relation-{relation}").replace(':', ".").replace(' ', "#")
                }
                None => format!("model-{model}"),
            };
            Access { target: grant.to.tag(), scope, role: "view" }
        };
        let (name, label) = match secret.owner {
            Party::Model => (secret.label.clone(), None),
            _ => (None, secret.label.clone()),
        };
        Self {
            revision: secret.latest(),
            checksum: None,
            expires: secret.expires(),
            rotation: secret.rotation,
            rotates: secret.rotates,
            owner: secret.owner.to_string(),
            description: secret.description.clone(),
            name,
            label,
            auto_prune: secret.auto_prune,
            created: secret.created,
            updated: secret.updated,
            content: None,
            revisions: secret.revisions.iter().filter_map(revision).collect(),
            access: secret.grants.iter().map(access).collect(),
        }
    }
}

/// List a model's secrets, without their content
#[derive(Args)]
#[command(alias = "list-secrets", after_help = "Example:\n  coven secrets --owner db")]
pub struct Secrets {
    /// Only those of this application or unit, or of "<model>"
    #[arg(long)]
    owner: Option<String>,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    model: ModelFlag,
}

impl Secrets {
    pub async fn run(self) -> Result {
        let model = self.model.open().await?;
        let mut secrets = model.call(&ListSecrets {}).await?;
        if let Some(wanted) = self.owner.as_deref().map(str::trim) {
            let is_wanted = |owner: &Party| owner.to_string() == wanted || owner.tag() == wanted;
            secrets.retain(|secret| is_wanted(&secret.metadata.owner));
        }
        if secrets.is_empty() && self.listing.format == Format::Tabular {
            ui::note("No secrets to display.");
            return self.listing.write("");
        }
        secrets.sort_by_key(|secret| (secret.metadata.owner.clone(), secret.metadata.created));
        let entry = |secret: &SecretDetails| {
            (secret.uri.id.to_string(), Entry::new(secret, model.summary.uuid, |_| false))
        };
        let entries: BTreeMap<_, _> = secrets.iter().map(entry).collect();
        self.listing.show(&entries, || table(&secrets))
    }
}

fn table(secrets: &[SecretDetails]) -> String {
    let mut table = Table::new(&["ID", "Name", "Owner", "Rotation", ">Revision", "Last updated"]);
    for SecretDetails { uri, metadata, .. } in secrets {
        table.row([
            uri.id.into(),
            metadata.label.as_deref().unwrap_or("-").into(),
            (&metadata.owner).into(),
            metadata.rotation.unwrap_or(Rotation::Never).into(),
            metadata.latest().into(),
            metadata.updated.into(),
        ]);
    }
    table.to_string()
}

/// Show a secret and, if asked, its content
#[derive(Args)]
#[command(after_help = "Example:\n  coven show-secret db-login --reveal")]
pub struct ShowSecret {
    /// Its name or URI
    secret: String,
    /// Print the content
    #[arg(long)]
    reveal: bool,
    /// Show this revision, not the latest
    #[arg(short, long, value_name = "N")]
    revision: Option<u32>,
    /// List every revision
    #[arg(long, conflicts_with = "revision")]
    revisions: bool,
    #[command(flatten)]
    document: Document,
    #[command(flatten)]
    model: ModelFlag,
}

impl ShowSecret {
    pub async fn run(self) -> Result {
        let model = self.model.open().await?;
        let secret = model.call(&calls::ShowSecret { secret: self.secret }).await?;
        let (uri, revision) = (secret.uri, self.revision.unwrap_or(secret.metadata.latest()));
        if !secret.metadata.revisions.contains_key(&revision) {
            let refusal = Refusal::not_found(format!("revision {revision} of secret \"{uri}\""));
            return Err(refusal.hint("--revisions lists those that it has").into());
        }
        let listed = |number| self.revisions || self.revision == Some(number);
        let mut entry = Entry::new(&secret, model.summary.uuid, listed);
        if self.reveal {
            let content = model.call(&RevealSecret { uri, revision }).await?;
            entry.checksum = Some(content.checksum());
            entry.content = Some(match self.document.format {
                Format::Json => Revealed::Json { data: content.expose() },
                _ => Revealed::Yaml(content.expose()),
            });
        }
        self.document.show(&BTreeMap::from([(uri.id.to_string(), entry)]))
    }
}

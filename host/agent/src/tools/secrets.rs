//! The `secret-*` tools.

use coven_model::{
    AppName, Timestamp, UnitName,
    agent::{Answer, Request},
    secrets::{
        Content, Fields, Found, Grant, Metadata, Party, Read, Rotation, SecretId, SecretUri,
        SecretsView, Sharing, Which,
    },
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Context,
    call::{Error, RelationArg, Reply},
    context::unexpected,
};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum SecretCall {
    Add { for_unit: bool, fields: Fields, content: Content },
    Set { uri: SecretUri, fields: Fields, content: Option<Content> },
    Get { name: Name, which: Which, key: Option<String> },
    InfoGet(Name),
    Ids,
    Grant { uri: SecretUri, relation: RelationArg, unit: Option<UnitName> },
    Revoke { uri: SecretUri, relation: RelationArg, app: Option<AppName>, unit: Option<UnitName> },
    Remove { uri: SecretUri, revision: Option<u32> },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Name {
    /// With the label to give it, if any.
    Uri(SecretUri, Option<String>),
    Label(String),
}

impl Context<'_> {
    pub(super) async fn secret(&mut self, call: SecretCall) -> Reply {
        let term = self.term().await;
        // A read pins and labels at once, so the view from when the hook began will not do.
        let shown = self.machine.link.view(0).await;
        let view = &shown.view.units.get(self.unit).unwrap_or(self.view).secrets;
        let model = shown.view.model.uuid;
        let here = |uri: SecretUri| uri.seen_from(model);
        match call {
            SecretCall::Add { for_unit, fields, content } => {
                let uri = SecretUri::local(SecretId::from_random(fastrand::u128(..)));
                let owner = match for_unit {
                    true => Party::Unit(self.unit.clone()),
                    false => Party::Application(self.unit.app.clone()),
                };
                self.secrets.add(view, term, (uri, owner), fields, content)?;
                return Ok(json!(uri.leaving(model)));
            }
            SecretCall::Get { name, which, key } => {
                let (uri, label) = self.named_secret(view, name)?;
                let content = match self.secrets.read(view, term, Read { uri, label, which })? {
                    Found::Here(content) => content,
                    Found::AtController(read) => self.fetch_secret(read).await?,
                };
                return pick(&content, key);
            }
            SecretCall::InfoGet(name) => {
                let (uri, _) = self.named_secret(view, name)?;
                let metadata = self.secrets.metadata(view, term, uri, Timestamp::now())?;
                return Ok(json!({uri.id.to_string(): Info::of(&metadata)}));
            }
            SecretCall::Ids => {
                let managed = self.secrets.managed(view, term);
                return Ok(managed.iter().map(|uri| uri.id.to_string()).collect());
            }
            SecretCall::Set { uri, fields, content } => {
                self.secrets.set(view, term, here(uri), fields, content)?;
            }
            SecretCall::Grant { uri, relation, unit } => {
                let grant = self.over_relation(relation, None, unit)?;
                self.secrets.share(view, term, here(uri), Sharing::Grant(grant))?;
            }
            SecretCall::Revoke { uri, relation, app, unit } => {
                let grant = match (relation, app, unit) {
                    (None, _, Some(unit)) => Grant { to: Party::Unit(unit), relation: None },
                    (None, Some(app), None) => {
                        Grant { to: Party::Application(app), relation: None }
                    }
                    (relation, app, unit) => self.over_relation(relation, app, unit)?,
                };
                self.secrets.share(view, term, here(uri), Sharing::Revoke(grant))?;
            }
            SecretCall::Remove { uri, revision } => {
                self.secrets.remove(view, term, here(uri), revision)?;
            }
        }
        Ok(Value::Null)
    }

    /// The secret, and the label to give it.
    fn named_secret(
        &self,
        view: &SecretsView,
        name: Name,
    ) -> Result<(SecretUri, Option<String>), Error> {
        Ok(match name {
            Name::Uri(uri, label) => (uri.seen_from(self.shown.view.model.uuid), label),
            Name::Label(label) => (self.secrets.labelled(view, &label)?, None),
        })
    }

    async fn fetch_secret(&self, read: Read) -> Result<Content, Error> {
        let request = Request::ReadSecret { unit: self.unit.clone(), read };
        match self.machine.link.request(request).await? {
            Answer::Secret(content) => Ok(content),
            _ => Err(unexpected()),
        }
    }

    /// A grant to the far side of a relation, or to one of its units.
    fn over_relation(
        &self,
        relation: RelationArg,
        app: Option<AppName>,
        unit: Option<UnitName>,
    ) -> Result<Grant, Error> {
        let (id, known) = self.relation(relation)?;
        let whole = || Party::Application(app.unwrap_or_else(|| known.remote_app.clone()));
        let to = unit.map_or_else(whole, Party::Unit);
        if to.app() != Some(&known.remote_app) {
            return Err(Error::Failed(format!("\"{to}\" is not on the far side of relation {id}")));
        }
        Ok(Grant { to, relation: Some(id) })
    }
}

/// All of the content, or one key's value.
fn pick(content: &Content, key: Option<String>) -> Reply {
    let Some(key) = key else { return Ok(json!(content.expose())) };
    let value = match key.strip_suffix("#base64") {
        Some(key) => content.expose_base64(key).map(String::from),
        None => content.expose().remove(&key),
    };
    value.map(Value::String).ok_or_else(|| Error::Failed(format!("the secret has no key {key:?}")))
}

#[derive(Serialize)]
struct Info<'a> {
    revision: u32,
    label: &'a str,
    owner: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rotation: Option<Rotation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expiry: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rotates: Option<Timestamp>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    access: Vec<Value>,
}

impl<'a> Info<'a> {
    fn of(secret: &'a Metadata) -> Self {
        let access = |Grant { to, relation }: &Grant| {
            let scope = relation.map(|id| format!("relation-{id}"));
            json!({"target": to.tag(), "scope": scope, "role": "view"})
        };
        Self {
            revision: secret.latest(),
            label: secret.label.as_deref().unwrap_or_default(),
            owner: if matches!(secret.owner, Party::Unit(_)) { "unit" } else { "application" },
            description: secret.description.as_deref(),
            rotation: secret.rotation,
            expiry: secret.expires(),
            rotates: secret.rotates,
            access: secret.grants.iter().map(access).collect(),
        }
    }
}

//! The secrets that a model's users own.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Command, Context};
use crate::{
    AppName, Model, Refusal,
    secrets::{Content, Fields, Grant, Party, SecretId, SecretUri, Sharing},
    text,
};

impl Model {
    /// Finds a secret by its URI or its id or, if it is a user's, by its name.
    pub fn find_secret(&self, given: &str) -> Result<SecretUri, Refusal> {
        let names = || {
            let secrets = self.secrets_of(Party::Model);
            secrets.filter_map(|(uri, secret)| Some((uri, secret.label.as_deref()?)))
        };
        // A name of 20 letters may read as an id too.
        let uri = given.parse().ok().map(|uri: SecretUri| uri.seen_from(self.info.uuid));
        let named = || names().find(|(_, name)| *name == given.trim()).map(|(uri, _)| uri);
        uri.filter(|uri| uri.source.is_none() && self.secrets.contains(uri))
            .or_else(named)
            .ok_or_else(|| {
                let shown = text::shorten(given, 80);
                Refusal::not_found(format!("secret {shown:?}"))
                    .hint("`coven secrets` lists the model's secrets")
                    .suggest(&shown, names().map(|(_, name)| name))
            })
    }

    fn users_secret(&self, given: &str) -> Result<SecretUri, Refusal> {
        let uri = self.find_secret(given)?;
        match &self.secret(uri)?.owner {
            Party::Model => Ok(uri),
            owner => Err(Refusal::forbidden(format!("{uri} belongs to \"{owner}\""))
                .hint("only its charm may change, share or remove it")),
        }
    }
}

fn name(given: &str) -> Result<String, Refusal> {
    match given.trim() {
        // It may be a pair that was meant as content, so it is not repeated.
        name if name.is_empty() || name.starts_with("secret:") || name.contains('=') => {
            Err(Refusal::invalid("the secret's name is not valid").hint(
                "give a name before the content, with no \"=\" in it and no \"secret:\" first",
            ))
        }
        name => Ok(name.into()),
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddSecret {
    pub name: String,
    pub description: Option<String>,
    pub content: Content,
}

impl AddSecret {
    pub fn apply(
        self,
        id: SecretId,
        model: &mut Model,
        context: Context<'_>,
    ) -> Result<SecretUri, Refusal> {
        model.require_alive()?;
        let (uri, label) = (SecretUri::local(id), Some(name(&self.name)?));
        let fields = Fields { label, description: self.description, ..Fields::default() };
        model.create_secret(uri, Party::Model, context.now)?;
        model.update_secret(uri, &fields, Some(self.content), context.now)?;
        model.check_secret_label(uri).map(|()| uri)
    }
}

/// What is none stays as it is.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct UpdateSecret {
    /// A name or a URI.
    pub secret: String,
    pub name: Option<String>,
    pub description: Option<String>,
    pub auto_prune: Option<bool>,
    pub content: Option<Content>,
}

impl Command for UpdateSecret {
    type Reply = ();

    fn apply(self, model: &mut Model, context: Context<'_>) -> Result<(), Refusal> {
        let uri = model.users_secret(&self.secret)?;
        let fields = Fields {
            label: self.name.as_deref().map(name).transpose()?,
            description: self.description,
            auto_prune: self.auto_prune,
            ..Fields::default()
        };
        model.update_secret(uri, &fields, self.content, context.now)?;
        model.check_secret_label(uri)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveSecret {
    pub secret: String,
    /// With none, all of it.
    pub revision: Option<u32>,
}

impl Command for RemoveSecret {
    type Reply = ();

    fn apply(self, model: &mut Model, _: Context<'_>) -> Result<(), Refusal> {
        let uri = model.users_secret(&self.secret)?;
        match self.revision {
            Some(revision) => {
                model.secret_content(uri, revision)?;
                model.remove_secret_revision(uri, revision);
            }
            None => model.remove_secret(uri),
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GrantSecret {
    pub secret: String,
    pub applications: Vec<AppName>,
}

impl Command for GrantSecret {
    type Reply = ();

    fn apply(self, model: &mut Model, _: Context<'_>) -> Result<(), Refusal> {
        let uri = model.users_secret(&self.secret)?;
        for app in self.applications {
            model.live_application(&app)?;
            let grant = Grant { to: Party::Application(app), relation: None };
            model.share_secret(uri, &Sharing::Grant(grant));
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RevokeSecret {
    pub secret: String,
    pub applications: Vec<AppName>,
}

impl Command for RevokeSecret {
    type Reply = ();

    fn apply(self, model: &mut Model, _: Context<'_>) -> Result<(), Refusal> {
        let uri = model.users_secret(&self.secret)?;
        for app in self.applications {
            model.application(&app)?;
            let grant = Grant { to: Party::Application(app), relation: None };
            model.share_secret(uri, &Sharing::Revoke(grant));
        }
        Ok(())
    }
}

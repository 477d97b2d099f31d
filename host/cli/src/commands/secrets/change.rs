use clap::Args;
use coven_api::calls;
use coven_model::{AppName, Refusal, secrets::Content};

use crate::{
    error::{Error, Result},
    session::ModelFlag,
    ui,
};

#[derive(Args)]
#[command(about = None, long_about = None)]
struct Given {
    /// The content. Also KEY#base64=VALUE, and KEY#file=PATH for a file's bytes
    #[arg(value_name = "KEY=VALUE")]
    pairs: Vec<String>,
    /// A YAML or JSON file of keys and values, or - for standard input
    #[arg(long)]
    file: Option<String>,
    /// What the secret is for
    #[arg(long, value_name = "TEXT")]
    info: Option<String>,
}

impl Given {
    fn content(&self) -> Result<Option<Content>, Refusal> {
        coven_formats::secrets::content(self.file.as_deref(), &self.pairs)
    }
}

/// Add a secret, and print its URI
#[derive(Args)]
#[command(after_help = "Examples:\n  coven add-secret db-login --file login.yaml\n  \
    coven add-secret tls cert#file=cert.pem key#file=key.pem")]
pub struct AddSecret {
    /// A name that no other secret of the model has
    name: String,
    #[command(flatten)]
    given: Given,
    #[command(flatten)]
    model: ModelFlag,
}

impl AddSecret {
    pub async fn run(self) -> Result {
        let content = self.given.content()?.ok_or_else(|| {
            Error::usage("the secret has no content", "give KEY=VALUE after its name, or --file")
        })?;
        let request = calls::AddSecret { name: self.name, description: self.given.info, content };
        ui::print(self.model.open().await?.call(&request).await?)
    }
}

/// Change a secret. New content replaces all of the old, as a new revision
#[derive(Args)]
#[command(after_help = "Example:\n  coven update-secret db-login --file login.yaml --auto-prune")]
pub struct UpdateSecret {
    /// Its name or URI
    secret: String,
    #[command(flatten)]
    given: Given,
    /// A new name
    #[arg(long)]
    name: Option<String>,
    /// From now on, remove old revisions that no unit reads
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true,
        default_missing_value = "true")]
    auto_prune: Option<bool>,
    #[command(flatten)]
    model: ModelFlag,
}

impl UpdateSecret {
    pub async fn run(self) -> Result {
        let Self { secret, given, name, auto_prune, model } = self;
        let (content, description) = (given.content()?, given.info);
        if content.is_none() && description.is_none() && name.is_none() && auto_prune.is_none() {
            let hint = "give KEY=VALUE, --file, --info, --name or --auto-prune";
            return Err(Error::usage("there is nothing to change", hint));
        }
        let request = calls::UpdateSecret { secret, name, description, auto_prune, content };
        model.open().await?.call(&request).await
    }
}

/// Remove a secret, or one of its revisions
#[derive(Args)]
#[command(after_help = "Example:\n  coven remove-secret db-login --revision 1")]
pub struct RemoveSecret {
    /// Its name or URI
    secret: String,
    /// Remove only this revision
    #[arg(long, value_name = "N")]
    revision: Option<u32>,
    #[command(flatten)]
    model: ModelFlag,
}

impl RemoveSecret {
    pub async fn run(self) -> Result {
        let request = calls::RemoveSecret { secret: self.secret, revision: self.revision };
        self.model.open().await?.call(&request).await
    }
}

#[derive(Args)]
#[command(about = None, long_about = None)]
struct Readers {
    /// The secret's name or URI
    secret: String,
    /// The applications
    #[arg(required = true, value_name = "APP[,APP...]", value_delimiter = ',',
        value_parser = |name: &str| name.trim().parse::<AppName>())]
    applications: Vec<AppName>,
}

/// Let applications read a secret
#[derive(Args)]
#[command(after_help = "Example:\n  coven grant-secret db-login web,worker")]
pub struct GrantSecret {
    #[command(flatten)]
    readers: Readers,
    #[command(flatten)]
    model: ModelFlag,
}

impl GrantSecret {
    pub async fn run(self) -> Result {
        let Readers { secret, applications } = self.readers;
        self.model.open().await?.call(&calls::GrantSecret { secret, applications }).await
    }
}

/// Stop applications from reading a secret
#[derive(Args)]
#[command(after_help = "Example:\n  coven revoke-secret db-login worker")]
pub struct RevokeSecret {
    #[command(flatten)]
    readers: Readers,
    #[command(flatten)]
    model: ModelFlag,
}

impl RevokeSecret {
    pub async fn run(self) -> Result {
        let Readers { secret, applications } = self.readers;
        self.model.open().await?.call(&calls::RevokeSecret { secret, applications }).await
    }
}

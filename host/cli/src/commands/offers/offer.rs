use std::{collections::BTreeSet, str::FromStr};

use clap::Args;
use coven_api::calls;
use coven_model::{
    AppName, EndpointName, OfferName, Refusal, RelationId,
    offers::{Access, OfferUrl},
    text,
};

use super::either;
use crate::{
    error::Result,
    session::{Controller, ControllerFlag, Model, ModelFlag, ModelRef, variable},
    ui::{self, prompt::Confirm},
};

/// The model that an argument names, or else the current one.
async fn open(named: Option<ModelRef>, flag: &ControllerFlag) -> Result<Model> {
    let current = || variable::<ModelRef>("MODEL").map(|it| it.map(|(_, model)| model));
    let mut wanted = match named {
        None if flag.controller.is_none() => current()?.unwrap_or_default(),
        named => named.unwrap_or_default(),
    };
    wanted.controller = either(wanted.controller.as_ref(), flag)?;
    Model::open(Some(&wanted)).await
}

/// Splits `[MODEL.]REST`.
fn in_model(text: &str) -> Result<(Option<ModelRef>, &str), Refusal> {
    match text.rsplit_once('.') {
        Some((model, rest)) => Ok((Some(model.parse()?), rest)),
        None => Ok((None, text)),
    }
}

#[derive(Clone)]
struct Offered {
    model: Option<ModelRef>,
    application: AppName,
    endpoints: BTreeSet<EndpointName>,
}

impl FromStr for Offered {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let (model, rest) = in_model(text)?;
        let (application, endpoints) = rest.split_once(':').ok_or_else(|| {
            Refusal::invalid("it names no endpoint").hint("write APP:ENDPOINT, such as pg:db")
        })?;
        let endpoints = endpoints
            .split(',')
            .map(|it| it.trim().parse())
            .collect::<Result<BTreeSet<EndpointName>, Refusal>>();
        Ok(Self { model, application: application.parse()?, endpoints: endpoints? })
    }
}

/// Offer an application's endpoints to other models
#[derive(Args)]
#[command(
    after_help = "Examples:\n  coven offer pg:db\n  coven offer data.pg:db,metrics shared-pg"
)]
pub struct Offer {
    /// The endpoints, in the current model unless one is named
    #[arg(value_name = "[MODEL.]APP:ENDPOINT,...")]
    offered: Offered,
    /// The name of the offer [default: the application's]
    name: Option<OfferName>,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl Offer {
    pub async fn run(self) -> Result {
        let Offered { model, application, endpoints } = self.offered;
        let name = self.name.map_or_else(|| application.as_str().parse(), Ok)?;
        let said = format!("Application \"{application}\" endpoints [{}]", text::list(&endpoints));
        let request = calls::AddOffer { name, application, endpoints };
        let url = open(model, &self.controller).await?.call(&request).await?;
        ui::note(format!("{said} available at \"{url}\""));
        Ok(())
    }
}

/// An offer's URL, or its name in the current model.
#[derive(Clone)]
pub(super) enum Named {
    Url(OfferUrl),
    Here(OfferName),
}

impl FromStr for Named {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        match text.contains(['.', ':', '/']) {
            true => text.parse().map(Self::Url),
            false => text.parse().map(Self::Here),
        }
    }
}

impl Named {
    pub(super) async fn find(self, flag: &ControllerFlag) -> Result<(Controller, OfferUrl)> {
        match self {
            Self::Url(url) => {
                Ok((Controller::open(either(url.controller.as_ref(), flag)?.as_ref())?, url))
            }
            Self::Here(offer) => {
                let Model { controller, summary } = open(None, flag).await?;
                let (owner, model) = (Some(summary.owner), summary.name);
                Ok((controller, OfferUrl { controller: None, owner, model, offer }))
            }
        }
    }
}

/// Remove offers
#[derive(Args)]
#[command(after_help = "Examples:\n  coven remove-offer pg\n  coven remove-offer data.pg --force")]
pub struct RemoveOffer {
    /// Their URLs, or their names in the current model
    #[arg(required = true, value_name = "OFFER")]
    offers: Vec<Named>,
    /// Break the relations that consumers have with them
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    confirm: Confirm,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl RemoveOffer {
    /// Each is looked at before any is removed, since they may be on several controllers.
    pub async fn run(self) -> Result {
        let (mut found, mut broken) = (Vec::new(), 0);
        for named in self.offers {
            let (controller, url) = named.find(&self.controller).await?;
            let offer = controller.call(&calls::ShowOffer { url }).await?;
            broken += offer.connections.len();
            let may_be_refused =
                offer.access < Access::Admin || !(self.force || offer.connections.is_empty());
            found.push((may_be_refused, controller, offer.url));
        }
        if self.force && broken > 0 {
            let relations = ui::count(broken, "relation");
            self.confirm.at_terminal(&format!("this breaks {relations} with other models"))?;
        }
        found.sort_by_cached_key(|(first, on, url)| (!first, on.account.uuid, url.to_string()));
        found.dedup_by_key(|(_, on, url)| (on.account.uuid, url.clone()));
        for (_, controller, url) in found {
            controller.call(&calls::RemoveOffer { url, force: self.force }).await?;
        }
        Ok(())
    }
}

#[derive(Args)]
#[command(about = None, long_about = None)]
struct Relations {
    /// Their numbers, which `coven offers` lists
    #[arg(required = true, value_name = "RELATION")]
    numbers: Vec<u32>,
    #[command(flatten)]
    model: ModelFlag,
}

impl Relations {
    fn ids(&self) -> Vec<RelationId> {
        self.numbers.iter().copied().map(RelationId).collect()
    }
}

/// Break relations with an offer's consumers, until they are resumed
#[derive(Args)]
#[command(after_help = "Example:\n  coven suspend-relation 3 --message 'over quota'")]
pub struct SuspendRelation {
    #[command(flatten)]
    relations: Relations,
    /// The reason, which the consumer sees
    #[arg(long)]
    message: Option<String>,
}

impl SuspendRelation {
    pub async fn run(self) -> Result {
        let (relations, message) = (self.relations.ids(), self.message.unwrap_or_default());
        let request = calls::SuspendRelations { relations, message };
        self.relations.model.open().await?.call(&request).await
    }
}

/// Resume relations that were suspended
#[derive(Args)]
#[command(after_help = "Example:\n  coven resume-relation 3")]
pub struct ResumeRelation {
    #[command(flatten)]
    relations: Relations,
}

impl ResumeRelation {
    pub async fn run(self) -> Result {
        let request = calls::ResumeRelations { relations: self.relations.ids() };
        self.relations.model.open().await?.call(&request).await
    }
}

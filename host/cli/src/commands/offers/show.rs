use std::{collections::BTreeMap, str::FromStr};

use clap::Args;
use coven_api::calls::{self, ListOffers};
use coven_model::{
    AppName, ControllerName, EndpointName, ModelUuid, OfferName, Refusal, RelationId, Timestamp,
    UserName,
    charm::CharmUrl,
    offers::{Access, Connection, LinkState, OfferDetails, OfferUrl},
    text,
};
use serde::Serialize;

use super::{either, offer::Named};
use crate::{
    error::Result,
    session::{Controller, ControllerFlag, ModelFlag, ModelId, ModelRef},
    status::offers::{Endpoints, endpoints, role},
    ui::{Listing, Table},
};

#[derive(Serialize)]
struct User {
    access: Access,
}

fn users(offer: &OfferDetails) -> BTreeMap<&UserName, User> {
    offer.users.iter().map(|(name, &access)| (name, User { access })).collect()
}

/// What `find-offers` and `show-offer` print of one.
#[derive(Serialize)]
struct Found<'a> {
    description: &'a str,
    access: Access,
    endpoints: Endpoints<'a>,
    users: BTreeMap<&'a UserName, User>,
}

fn by_url<'a>(at: &ControllerName, offers: &'a [OfferDetails]) -> BTreeMap<String, Found<'a>> {
    let found = offers.iter().map(|offer| {
        let OfferDetails { url, description, access, .. } = offer;
        let (endpoints, users) = (endpoints(&offer.endpoints), users(offer));
        (format!("{at}:{url}"), Found { description, access: *access, endpoints, users })
    });
    found.collect()
}

fn has_interface(offer: &OfferDetails, wanted: Option<&String>) -> bool {
    wanted.is_none_or(|wanted| offer.endpoints.values().any(|it| it.interface == *wanted))
}

/// Show an offer, with its endpoints and its users
#[derive(Args)]
#[command(after_help = "Example:\n  coven show-offer lab:admin/data.pg")]
pub struct ShowOffer {
    /// Its URL, or its name in the current model
    offer: Named,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl ShowOffer {
    pub async fn run(self) -> Result {
        let (controller, url) = self.offer.find(&self.controller).await?;
        let offers = [controller.call(&calls::ShowOffer { url }).await?];
        self.listing.show(&by_url(&controller.name, &offers), || {
            let [offer] = &offers;
            let mut table = Table::new(&[
                "Store",
                "URL",
                "Access",
                "Description",
                "Endpoint",
                "Interface",
                "Role",
            ]);
            let (store, url) = (controller.name.to_string(), offer.url.to_string());
            let mut first = [store, url, offer.access.to_string(), offer.description.clone()];
            for (name, spec) in &offer.endpoints {
                let rest = [name.to_string(), spec.interface.clone(), role(spec.role).into()];
                table.row(std::mem::take(&mut first).into_iter().chain(rest).map(Into::into));
            }
            table.to_string()
        })
    }
}

/// As much of a URL as is known: `[CONTROLLER:][[OWNER/]MODEL[.OFFER]]`.
#[derive(Clone, Default)]
struct Place {
    model: ModelRef,
    offer: Option<OfferName>,
}

impl FromStr for Place {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let Ok(OfferUrl { controller, owner, model, offer }) = text.parse() else {
            return Ok(Self { model: text.parse()?, offer: None });
        };
        let model = ModelRef { controller, model: Some(ModelId::Name(owner, model)) };
        Ok(Self { model, offer: Some(offer) })
    }
}

impl Place {
    fn holds(&self, offer: &OfferDetails) -> bool {
        let url = &offer.url;
        let in_model = self.model.model.as_ref().is_none_or(|model| match model {
            ModelId::Name(owner, name) => {
                *name == url.model && (owner.is_none() || *owner == url.owner)
            }
            ModelId::Uuid(uuid) => *uuid == offer.model,
        });
        in_model && self.offer.as_ref().is_none_or(|name| *name == url.offer)
    }
}

/// List the offers that you may see on a controller
#[derive(Args)]
#[command(
    after_help = "Examples:\n  coven find-offers\n  coven find-offers lab: --interface pgsql"
)]
pub struct FindOffers {
    /// Only those here: CONTROLLER:, a model, or one offer's URL
    #[arg(value_name = "URL")]
    place: Option<Place>,
    /// The same, as a flag
    #[arg(long, conflicts_with = "place")]
    url: Option<Place>,
    /// Only those with this interface
    #[arg(long)]
    interface: Option<String>,
    /// Only those with this in their name
    #[arg(long, value_name = "TEXT")]
    offer: Option<String>,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl FindOffers {
    pub async fn run(self) -> Result {
        let place = self.place.or(self.url).unwrap_or_default();
        let named = either(place.model.controller.as_ref(), &self.controller)?;
        let controller = Controller::open(named.as_ref())?;
        let mut offers = controller.call(&ListOffers {}).await?;
        offers.retain(|offer| {
            place.holds(offer)
                && has_interface(offer, self.interface.as_ref())
                && self.offer.as_ref().is_none_or(|part| offer.url.offer.as_str().contains(part))
        });
        offers.sort_by_cached_key(|offer| offer.url.to_string());
        self.listing.show(&by_url(&controller.name, &offers), || {
            let mut table = Table::new(&["Store", "URL", "Access", "Interfaces"]);
            for offer in &offers {
                let all =
                    offer.endpoints.iter().map(|(name, it)| format!("{}:{name}", it.interface));
                let (store, url) = (&controller.name, &offer.url);
                table.row([store.into(), url.into(), offer.access.into(), text::list(all).into()]);
            }
            table.to_string()
        })
    }
}

/// List a model's offers, and the relations that consumers have with them
#[derive(Args)]
#[command(
    visible_alias = "list-offers",
    after_help = "Examples:\n  coven offers\n  coven offers -m data --active-only"
)]
pub struct Offers {
    /// Only those with one of these in their name
    #[arg(value_name = "TEXT")]
    names: Vec<String>,
    /// Only those of this application
    #[arg(long)]
    application: Option<AppName>,
    /// Only those with this interface
    #[arg(long)]
    interface: Option<String>,
    /// Only those that this user has a relation with
    #[arg(long, value_name = "USER")]
    connected_user: Option<UserName>,
    /// Only those that this user is listed as able to consume
    #[arg(long, value_name = "USER")]
    allowed_consumer: Option<UserName>,
    /// Only those with a relation that has joined
    #[arg(long)]
    active_only: bool,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    model: ModelFlag,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Listed<'a> {
    application: &'a AppName,
    store: &'a ControllerName,
    charm: &'a CharmUrl,
    offer_url: &'a OfferUrl,
    endpoints: Endpoints<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    connections: Vec<Connected<'a>>,
    users: BTreeMap<&'a UserName, User>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Connected<'a> {
    source_model_uuid: ModelUuid,
    username: &'a UserName,
    relation_id: RelationId,
    endpoint: &'a EndpointName,
    remote_application: &'a AppName,
    status: State<'a>,
}

#[derive(Serialize)]
struct State<'a> {
    current: LinkState,
    #[serde(skip_serializing_if = "str::is_empty")]
    message: &'a str,
    since: Timestamp,
}

fn connected(it: &Connection) -> Connected<'_> {
    Connected {
        source_model_uuid: it.model,
        username: &it.user,
        relation_id: it.relation,
        endpoint: &it.endpoint,
        remote_application: &it.consumer,
        status: State { current: it.state, message: &it.message, since: it.since },
    }
}

impl Offers {
    fn wants(&self, offer: &OfferDetails) -> bool {
        let (name, connections) = (offer.url.offer.as_str(), &offer.connections);
        let may_consume = |user: &UserName| offer.users.get(user) >= Some(&Access::Consume);
        (self.names.is_empty() || self.names.iter().any(|part| name.contains(part)))
            && self.application.as_ref().is_none_or(|app| *app == offer.application)
            && has_interface(offer, self.interface.as_ref())
            && self.connected_user.iter().all(|user| connections.iter().any(|it| it.user == *user))
            && self.allowed_consumer.iter().all(may_consume)
            && (!self.active_only || connections.iter().any(|it| it.state == LinkState::Joined))
    }

    pub async fn run(self) -> Result {
        let model = self.model.open().await?;
        let mut offers = model.controller.call(&ListOffers {}).await?;
        offers.retain(|offer| offer.model == model.summary.uuid && self.wants(offer));
        let listed = offers.iter().map(|offer| {
            let listed = Listed {
                application: &offer.application,
                store: &model.controller.name,
                charm: &offer.charm,
                offer_url: &offer.url,
                endpoints: endpoints(&offer.endpoints),
                connections: offer.connections.iter().map(connected).collect(),
                users: users(offer),
            };
            (&offer.url.offer, listed)
        });
        self.listing.show(&listed.collect::<BTreeMap<_, _>>(), || table(&offers))
    }
}

fn table(offers: &[OfferDetails]) -> String {
    let mut table = Table::new(&[
        "Offer",
        "User",
        "Relation id",
        "Status",
        "Endpoint",
        "Interface",
        "Role",
        "Consumer",
    ]);
    for offer in offers {
        let name = &offer.url.offer;
        if offer.connections.is_empty() {
            table.row([name.into(), "-".into()]);
        }
        for it in &offer.connections {
            let spec = offer.endpoints.get(&it.endpoint);
            table.row([
                name.into(),
                (&it.user).into(),
                it.relation.into(),
                it.state.into(),
                (&it.endpoint).into(),
                spec.map_or("", |spec| &spec.interface).into(),
                spec.map_or("", |spec| role(spec.role)).into(),
                (&it.consumer).into(),
            ]);
        }
    }
    table.to_string()
}

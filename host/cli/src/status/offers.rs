//! The offers that a model makes and consumes, in status.

use std::collections::BTreeMap;

use coven_model::{
    AppName, EndpointName, OfferName,
    charm::{CharmUrl, Role},
    offers::{self, OfferUrl},
    state::Life,
    status::Status,
    text,
};
use serde::Serialize;

use super::{
    Clock,
    document::{self, State, unless_alive},
    tables::{state, table, with_life},
};

pub type Endpoints<'a> = BTreeMap<&'a EndpointName, Endpoint<'a>>;

#[derive(Serialize)]
pub struct Endpoint<'a> {
    interface: &'a str,
    role: Role,
}

pub fn endpoints(all: &offers::Endpoints) -> Endpoints<'_> {
    all.iter()
        .map(|(name, it)| (name, Endpoint { interface: &it.interface, role: it.role }))
        .collect()
}

pub fn role(role: Role) -> &'static str {
    match role {
        Role::Provider => "provider",
        Role::Requirer => "requirer",
        Role::Peer => "peer",
    }
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Document<'a> {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    application_endpoints: BTreeMap<&'a AppName, Saas<'a>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    offers: BTreeMap<&'a OfferName, Offer<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Saas<'a> {
    url: &'a OfferUrl,
    endpoints: Endpoints<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    life: Option<Life>,
    application_status: State,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    relations: BTreeMap<&'a EndpointName, Vec<&'a AppName>>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Offer<'a> {
    application: &'a AppName,
    charm: &'a CharmUrl,
    total_connected_count: usize,
    active_connected_count: usize,
    endpoints: Endpoints<'a>,
}

pub fn document(status: &Status, clock: Clock) -> Document<'_> {
    let saas = status.saas.iter().map(|(name, saas)| {
        let mut relations = BTreeMap::<_, Vec<_>>::new();
        for relation in status.integrations.iter().map(|integration| &integration.relation) {
            if let Some(end) = relation.end(name) {
                relations.entry(&end.endpoint).or_default().push(&relation.far_end(name).app);
            }
        }
        let saas = Saas {
            url: &saas.url,
            endpoints: endpoints(&saas.endpoints),
            life: unless_alive(saas.life),
            application_status: document::state(&saas.status, clock),
            relations,
        };
        (name, saas)
    });
    let offers = status.offers.iter().map(|(name, offer)| {
        let offer = Offer {
            application: &offer.application,
            charm: &offer.charm,
            total_connected_count: offer.connected,
            active_connected_count: offer.active,
            endpoints: endpoints(&offer.endpoints),
        };
        (name, offer)
    });
    Document { application_endpoints: saas.collect(), offers: offers.collect() }
}

pub fn saas_table(status: &Status) -> Option<String> {
    let rows = status.saas.iter().map(|(name, saas)| {
        [
            name.into(),
            state(saas.status.current),
            saas.url.controller.as_ref().map_or("local", |name| name.as_str()).into(),
            saas.url.without_controller().into(),
            with_life(&saas.status.message, saas.life).into(),
        ]
    });
    table(["SAAS", "Status", "Store", "URL", "Message"], rows)
}

pub fn offer_table(status: &Status) -> Option<String> {
    let rows = status.offers.iter().map(|(name, offer)| {
        let specs = || offer.endpoints.values();
        [
            name.into(),
            (&offer.application).into(),
            (&offer.charm.name).into(),
            offer.charm.revision.into(),
            format!("{}/{}", offer.active, offer.connected).into(),
            text::list(offer.endpoints.keys()).into(),
            text::list(specs().map(|spec| &spec.interface)).into(),
            text::list(specs().map(|spec| role(spec.role))).into(),
        ]
    });
    let headings =
        ["Offer", "Application", "Charm", ">Rev", "Connected", "Endpoint", "Interface", "Role"];
    table(headings, rows)
}

//! Calls about offers: from users, and from the controllers that consume them.

use std::sync::Arc;

use axum::{
    Json,
    body::Body,
    extract::{Path, State},
    http::{HeaderMap, Method},
};
use coven_api::calls::*;
use coven_model::{
    Refusal, Secret, Timestamp,
    bundle::Faults,
    commands::Command,
    offers::{Access, Exchange, OfferDetails, OfferUrl, Saas, Ticket, tidy},
    state::Relation,
};

use super::routes::{Caller, Failure, ModelCaller, Need, Routes, Shape, bearer, parse, read};
use crate::{
    controller::Controller,
    live_model::LiveModel,
    offers::{FarCall, Line, Visit},
    random,
};

pub fn routes(routes: Routes) -> Routes {
    far_call::<Exchange>(routes)
        .need(Need::Login)
        .call(list)
        .call(show)
        .call(take)
        .call(change_access)
        .call(remove)
        .need(Need::Write)
        .model_call(consume)
        .model_call(integrate)
        .command::<RemoveSaas>()
        .need(Need::Admin)
        .command::<AddOffer>()
        .command::<SuspendRelations>()
        .model_call(resume)
}

pub(super) fn far_call<C: FarCall>(routes: Routes) -> Routes {
    let path = format!("/v1/models/{{model}}/{}", C::NAME);
    let shape = Shape::between_controllers::<C, C::Reply>();
    routes.need(Need::Nothing).raw(Method::POST, &path, shape, visit::<C>)
}

async fn visit<C: FarCall>(
    State(controller): State<Arc<Controller>>,
    Path(model): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<C::Reply>, Failure> {
    let visit = Visit::admit(&controller, model.parse()?, &bearer(&headers)?)?;
    let call: C = parse(&read(body).await?)?;
    Ok(Json(call.answer(visit).await?))
}

/// The model of an offer to which the caller has this access.
fn find(caller: &Caller, url: &OfferUrl, needed: Access) -> Result<Arc<LiveModel>, Refusal> {
    let registry = caller.controller.registry.read();
    let owner = url.owner.as_ref().unwrap_or(&caller.user);
    let mut claims = registry.models.iter();
    let Some((uuid, _)) = claims.find(|(_, it)| it.owner == *owner && it.name == url.model) else {
        return Err(OfferUrl { owner: Some(owner.clone()), ..url.without_controller() }.missing());
    };
    let live = caller.controller.model(*uuid)?;
    registry.require_offer_access(&live.state.read(), &url.offer, &caller.user, needed)?;
    Ok(live)
}

async fn list(caller: Caller, _: ListOffers) -> Result<Vec<OfferDetails>, Refusal> {
    let (registry, models) = (caller.controller.registry.read(), caller.controller.states().await?);
    let offers = models.iter().map(|it| it.describe_offers(&registry, &caller.user));
    Ok(offers.flatten().collect())
}

async fn show(caller: Caller, ShowOffer { url }: ShowOffer) -> Result<OfferDetails, Refusal> {
    let model = find(&caller, &url, Access::Read)?.state.read();
    let offers = model.describe_offers(&caller.controller.registry.read(), &caller.user);
    offers.into_iter().find(|it| it.url.offer == url.offer).ok_or_else(|| url.missing())
}

/// It keeps no receipt, which would hold the token. A retry leaves a pass that nobody has.
async fn take(caller: Caller, call: TakeOffer) -> Result<Ticket, Refusal> {
    let live = find(&caller, &call.url, Access::Consume)?;
    let (registry, user, offer) = (caller.controller.registry.read(), caller.user, call.url.offer);
    if call.preview {
        return live.state.read().ticket(&registry, &offer, &user, Secret::new(""));
    }
    let token = random::token()?;
    let issued = live.state.change(move |model| {
        let ticket = model.ticket(&registry, &offer, &user, token)?;
        model.issue_pass(&ticket, &user, Timestamp::now()).map(|()| ticket)
    });
    issued.await
}

async fn change_access(caller: Caller, call: ChangeOfferAccess) -> Result<(), Refusal> {
    let ChangeOfferAccess { url, user, level, revoke } = call;
    let (live, registry) = (find(&caller, &url, Access::Admin)?, caller.controller.registry.read());
    let changed = live.state.once(caller.id, move |model, now| {
        if revoke {
            return model.revoke_offer(&registry, &url.offer, (&user, level), now);
        }
        registry.require_user(&user)?;
        model.grant_offer(&url.offer, &user, level).map(drop)
    });
    changed.await
}

async fn remove(caller: Caller, RemoveOffer { url, force }: RemoveOffer) -> Result<(), Refusal> {
    let live = find(&caller, &url, Access::Admin)?;
    live.state.once(caller.id, move |model, _| model.remove_offer(&url.offer, force)).await
}

async fn resume(request: ModelCaller, call: ResumeRelations) -> Result<(), Refusal> {
    let registry = request.caller.controller.registry.read();
    request.change(move |model, context| call.apply(model, &registry, context.now)).await
}

/// The client has reached the offer, but it is this controller that has to.
async fn reach(request: &ModelCaller, ticket: &Ticket) -> Result<(), Refusal> {
    let line = Line::new(&request.caller.controller, ticket.model, &ticket.home, &ticket.token)?;
    line.call(Exchange::Ask { known: None }).await.map(drop).map_err(|refusal| {
        let (url, why) = (&ticket.url, tidy(&refusal.message));
        Refusal::unavailable(format!("this controller cannot use offer \"{url}\": {why}"))
            .hint("the consuming controller must be able to connect to the offering one's API port")
    })
}

async fn consume(request: ModelCaller, call: Consume) -> Result<Saas, Refusal> {
    reach(&request, &call.ticket).await?;
    request.change(|model, context| call.apply(model, context)).await
}

async fn integrate(request: ModelCaller, call: IntegrateOffer) -> Result<Relation, Refusal> {
    reach(&request, &call.ticket).await?;
    request.change(|model, context| call.apply(model, context)).await
}

pub async fn reach_bundle(request: &ModelCaller, call: &DeployBundle, faults: &mut Faults) {
    for (name, url) in &call.bundle.saas {
        if let Some(ticket) = call.tickets.get(name) {
            faults.check(&url.place, reach(request, ticket).await);
        }
    }
}

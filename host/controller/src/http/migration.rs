//! Calls that move a model: a user's, and those that a source makes with its ticket.

use std::sync::Arc;

use axum::{
    Json,
    body::Body,
    extract::{FromRequestParts, Path},
    http::{Method, StatusCode, request::Parts},
};
use coven_api::{Call, MAX_BLOB, calls::*, client::Client};
use coven_model::{Digest, Refusal, Secret, Timestamp, migration::Stage, registry::Claim};

use super::routes::{Caller, Failure, Need, Routes, Shape, bearer};
use crate::{
    controller::Controller,
    migration::target::{self, Source},
    random,
};

pub fn routes(routes: Routes) -> Routes {
    let routes = routes.call(expect).call(migrate).call(abort).need(Need::Login).call(list);
    let routes = routes.need(Need::Nothing);
    let routes = ticketed(routes, target::check);
    let routes = ticketed(routes, target::missing);
    let routes = ticketed(routes, target::import);
    let routes = ticketed(routes, target::activate);
    let routes = ticketed(routes, target::show);
    let routes = ticketed(routes, target::discard);
    let shape = Shape::upload("Stores a blob of a model that is arriving");
    routes.raw(Method::PUT, &format!("{ARRIVAL_BLOBS}/{{digest}}"), shape, upload)
}

/// Not made once only, since a receipt would keep the ticket. One that is never used does no harm.
async fn expect(caller: Caller, call: ExpectModel) -> Result<Secret, Refusal> {
    let (ExpectModel { model, source, mapping, .. }, ticket) = (call, random::token()?);
    let expected = caller.controller.registry.change(move |registry| {
        registry.expect_model(&ticket, model, source, mapping);
        Ok(ticket)
    });
    expected.await
}

async fn migrate(caller: Caller, call: Migrate) -> Result<(), Refusal> {
    let Migrate { model, target, ticket, dry_run } = call;
    caller.controller.model(model)?;
    Client::new(&(&target).into(), &ticket)?;
    let (id, now) = (caller.id, Timestamp::now());
    caller.change(move |it| it.begin_migration(id, model, (target, ticket), dry_run, now)).await
}

async fn abort(caller: Caller, AbortMigration { model }: AbortMigration) -> Result<(), Refusal> {
    let held = caller.controller.registry.read().held_inactive(model);
    if let Some(ticket) = held {
        return caller.controller.discard(ticket).await;
    }
    caller
        .change(move |registry| match registry.migrations.get_mut(&model) {
            Some(migration) => migration.abort(Timestamp::now()),
            None => Err(Refusal::conflict("the model is not being migrated")),
        })
        .await
}

async fn list(caller: Caller, _: ListMigrations) -> Result<Migrations, Refusal> {
    let (registry, user) = (caller.controller.registry.read(), &caller.user);
    let may_know = |claim: &Claim| {
        registry.is_superuser(user) || claim.owner == *user || claim.grants.contains_key(user)
    };
    let mut outgoing = Vec::from_iter(registry.migrations.iter());
    outgoing.retain(|(model, it)| may_know(registry.models.get(model).unwrap_or(&it.claim)));
    outgoing.sort_by_key(|(_, it)| std::cmp::Reverse(it.since));
    let outgoing = outgoing.into_iter().map(|(&model, it)| Outgoing {
        model,
        name: it.claim.name.clone(),
        owner: it.claim.owner.clone(),
        target: it.target.clone(),
        dry_run: it.dry_run,
        phase: it.phase,
        progress: it.progress(),
        failure: it.failure.clone(),
        after: registry.must_precede(model, &it.welcome),
    });
    let held = registry.arrivals.values().filter(|it| it.stage == Stage::Imported);
    let incoming = held.filter_map(|it| {
        let Claim { name, owner, .. } =
            registry.models.get(&it.model).filter(|claim| may_know(claim))?.clone();
        Some(Incoming { model: it.model, name, owner, source: it.source.clone() })
    });
    Ok(Migrations { outgoing: outgoing.collect(), incoming: incoming.collect() })
}

impl FromRequestParts<Arc<Controller>> for Source {
    type Rejection = Failure;

    async fn from_request_parts(
        parts: &mut Parts,
        controller: &Arc<Controller>,
    ) -> Result<Self, Failure> {
        let ticket = Digest::of(bearer(&parts.headers)?.expose());
        controller.registry.read().arrival(ticket)?;
        Ok(Self { controller: controller.clone(), ticket })
    }
}

/// A handler runs to its end even if the source hangs up.
fn ticketed<C: Call, F>(routes: Routes, handler: fn(Source, C) -> F) -> Routes
where
    F: Future<Output = Result<C::Reply, Refusal>> + Send + 'static,
{
    let route = move |source: Source, body: Body| async move {
        let json = axum::body::to_bytes(body, MAX_MODEL).await.ok();
        // The parser's own message is left out, since it may quote a secret.
        let call =
            json.and_then(|json| serde_json::from_slice::<C>(&json).ok()).ok_or_else(|| {
                Refusal::invalid(format!("{} is malformed, cut short or too large", C::NAME))
            })?;
        let reply = tokio::spawn(handler(source, call)).await;
        let reply = reply.map_err(|why| Refusal::unavailable(format!("it failed: {why}")))??;
        Ok::<_, Failure>(Json(reply))
    };
    routes.raw(Method::POST, &C::path(), Shape::between_controllers::<C, C::Reply>(), route)
}

async fn upload(
    source: Source,
    Path(digest): Path<String>,
    body: Body,
) -> Result<StatusCode, Failure> {
    source.controller.registry.read().expected(source.ticket)?;
    let stored =
        source.controller.blobs.put(body.into_data_stream(), MAX_BLOB, Some(digest.parse()?));
    stored.await.map_err(Refusal::from)?;
    Ok(StatusCode::NO_CONTENT)
}

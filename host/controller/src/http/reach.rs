//! Trying the connections of a relation.

use coven_api::calls::{CheckRelation, RelationCheck};
use coven_model::{
    Model, Refusal, RelationId,
    offers::tidy,
    reach::{Asker, Direction, Inquiry, Listeners, Patience, Testimony},
    state::RelationEnd,
};
use futures_util::future::join_all;

use super::{
    offers::far_call,
    routes::{ModelCaller, Need, Routes},
};
use crate::{live_model::LiveModel, offers::Line, reach};

pub fn routes(routes: Routes) -> Routes {
    far_call::<Inquiry>(routes).need(Need::Write).model_call(check_relation)
}

async fn check_relation(
    request: ModelCaller,
    call: CheckRelation,
) -> Result<RelationCheck, Refusal> {
    let model = request.live.state.read();
    let (id, ways) = model.ways_to_check(&call.ends, call.from.as_ref())?;
    let testimony = inquire(&request, &model, id, &call).await?;
    let check = Check { live: &request.live, model: &model, id, timeout: call.timeout, testimony };
    let each: Vec<_> = ways.into_iter().map(|ends| check.direction(ends)).collect();
    let [a, b] = &call.ends;
    Ok(RelationCheck { relation: format!("{a} {b}"), directions: join_all(each).await })
}

struct Check<'a> {
    live: &'a LiveModel,
    model: &'a Model,
    id: RelationId,
    timeout: Patience,
    /// From the offering model, if the relation has one.
    testimony: Option<Testimony>,
}

impl Check<'_> {
    async fn direction(&self, [from, to]: [&RelationEnd; 2]) -> Direction {
        let Self { model, id, .. } = *self;
        let (mut direction, kept_out) = match &self.testimony {
            None => (self.try_from_here([from, to], &model.listeners(to)).await, None),
            Some(far) if model.remotes.contains(&to.app) => {
                (self.try_from_here([from, to], &far.listeners).await, far.kept_out.clone())
            }
            Some(far) => (far.direction.clone().adopt(from, to), model.ingress_refusal(id)),
        };
        direction.explain(model, id, kept_out.as_deref());
        direction
    }

    async fn try_from_here(&self, ends: [&RelationEnd; 2], listeners: &Listeners) -> Direction {
        let plan = self.model.plan_trials(self.id, ends, listeners, &Asker::Operator);
        reach::carry_out(self.live, plan, self.timeout).await
    }
}

/// Has the offering model do its part, if the relation has one.
async fn inquire(
    request: &ModelCaller,
    model: &Model,
    id: RelationId,
    call: &CheckRelation,
) -> Result<Option<Testimony>, Refusal> {
    let Some((remote, (near, _))) = model.remote_of(id).zip(model.ends(id)) else {
        return Ok(None);
    };
    let Some(offer) = remote.consumed() else { return Ok(None) };
    let is_outbound_only = call.from.as_ref() == Some(&near.app);
    let listeners = if is_outbound_only { [].into() } else { model.listeners(near) };
    let line = Line::new(&request.caller.controller, remote.model, &offer.home, &offer.token)?;
    let reply = line.call(Inquiry { relation: id, listeners, timeout: call.timeout }).await;
    // Its refusal is not passed on as it is, or the client would take it for this controller's.
    reply.map(Some).map_err(|refusal| {
        let message = format!("cannot ask offer \"{}\": {}", offer.url, tidy(&refusal.message));
        Refusal { hint: refusal.hint.as_deref().map(tidy), ..Refusal::unavailable(message) }
    })
}

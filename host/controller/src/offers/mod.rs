//! Keeps a model in step with the offers that it consumes, and its own consumers within their access.

mod line;
mod serve;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use coven_model::{
    AppName, Digest, Model, Refusal, RefusalKind, Timestamp,
    observed::Outage,
    offers::{Consumed, Exchange, Home, Publication, tidy},
};
pub use line::Line;
pub use serve::{FarCall, Visit};
use tokio::time::sleep;

use crate::{controller::Controller, live_model::LiveModel};

/// Lets changes gather between exchanges, and keeps an offer that answers at once from spinning us.
const PAUSE: Duration = Duration::from_millis(30);

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(8);

fn key_of(consumed: &Consumed) -> Digest {
    Digest::of(consumed.token.expose())
}

pub async fn run(controller: Arc<Controller>, live: Arc<LiveModel>) {
    controller.active().await;
    let (mut state, mut users) = (live.state.watch(), controller.registry.watch());
    let mut followed = BTreeSet::new();
    loop {
        let (model, registry) =
            (state.borrow_and_update().clone(), users.borrow_and_update().clone());
        let present = model.saas().map(|(name, _, consumed)| (name.clone(), key_of(consumed)));
        let present: BTreeSet<_> = present.collect();
        for (name, key) in present.difference(&followed).cloned() {
            let (controller, model) = (controller.clone(), live.clone());
            live.spawn(Follower { controller, live: model, name, key, line: None }.run());
        }
        followed = present;
        if !model.unentitled(&registry).is_empty() || !model.outdated_homes(&registry).is_empty() {
            let users = users.clone();
            let catch_up = move |model: &mut Model| {
                let registry = users.borrow().clone();
                model.suspend_unentitled(&registry, Timestamp::now());
                model.update_homes(&registry);
            };
            if live.state.record(catch_up).await.is_err() {
                sleep(FIRST_RETRY).await;
                continue;
            }
        }
        tokio::select! {
            Ok(()) = state.changed() => {}
            Ok(()) = users.changed() => {}
            else => return,
        }
    }
}

/// Has one exchange at a time with one offer, so replies are applied in order. All that it goes
/// by is in the model's records.
struct Follower {
    controller: Arc<Controller>,
    live: Arc<LiveModel>,
    name: AppName,
    /// Tells this offer from a later one of the same name.
    key: Digest,
    line: Option<(Home, Line)>,
}

fn consumed<'a>(model: &'a Model, name: &AppName, key: Digest) -> Option<&'a Consumed> {
    model.remotes.get(name)?.consumed().filter(|consumed| key_of(consumed) == key)
}

impl Follower {
    async fn run(mut self) {
        let (mut state, key) = (self.live.state.watch(), self.key);
        let mut outage: Option<Outage> = None;
        loop {
            let model = state.borrow_and_update().clone();
            let Some(due) = self.due(&model) else { break };
            // After a failure, an answer at once shows that it has passed.
            let request = match due {
                Exchange::Ask { .. } if outage.is_some() => Exchange::Ask { known: None },
                other => other,
            };
            let is_asking = matches!(request, Exchange::Ask { .. });
            let outcome = match self.line(&model) {
                Ok(line) => {
                    let has_news =
                        |model: &Arc<Model>| !matches!(self.due(model), Some(Exchange::Ask { .. }));
                    let news = async { drop(state.wait_for(has_news).await) };
                    let is_leaving = request == Exchange::Leave;
                    let reply = tokio::select! {
                        reply = line.call(request) => reply,
                        () = news, if is_asking => continue,
                    };
                    self.take(reply, is_leaving).await
                }
                Err(refusal) => Err(refusal),
            };
            outage = outcome.err().map(|error| self.failed(error, outage.as_ref()));
            self.live.note(|observed| match &outage {
                Some(outage) => drop(observed.outages.insert(key, outage.clone())),
                None => drop(observed.outages.remove(&key)),
            });
            match &outage {
                Some(outage) => crate::sleep_until(Some(outage.retry_at)).await,
                None => sleep(PAUSE).await,
            }
        }
        self.live.note(|observed| drop(observed.outages.remove(&key)));
        // A forced removal waits for nobody, but the offer may yet be there to hear of it.
        if let Some((_, line)) = self.line {
            tokio::spawn(async move { drop(line.call(Exchange::Leave).await) });
        }
    }

    fn due(&self, model: &Model) -> Option<Exchange> {
        consumed(model, &self.name, self.key).and_then(|_| model.next_exchange(&self.name))
    }

    fn line(&mut self, model: &Model) -> Result<Line, Refusal> {
        let found = consumed(model, &self.name, self.key).zip(model.remotes.get(&self.name));
        let (Consumed { home, token, .. }, remote) =
            found.ok_or_else(|| Refusal::not_found("SAAS"))?;
        let line = match self.line.take() {
            Some((was, line)) if was == *home => line,
            _ => Line::new(&self.controller, remote.model, home, token)?,
        };
        self.line = Some((home.clone(), line.clone()));
        Ok(line)
    }

    async fn take(
        &mut self,
        reply: Result<Option<Publication>, Refusal>,
        is_leaving: bool,
    ) -> Result<(), Refusal> {
        let is_over = match &reply {
            Ok(_) => is_leaving,
            Err(refusal) => refusal.kind == RefusalKind::Unauthenticated && refusal.moved.is_none(),
        };
        if is_over {
            self.line = None;
        }
        // A redirect counts as a failure, so that a loop of them slows down and is reported.
        let redirect = reply.as_ref().err().filter(|refusal| refusal.moved.is_some()).cloned();
        let (name, key) = (self.name.clone(), self.key);
        let hear = move |model: &mut Model| match reply {
            _ if consumed(model, &name, key).is_none() => Ok(()),
            _ if is_over => {
                model.lose_offer(&name, Timestamp::now());
                Ok(())
            }
            Ok(Some(publication)) => model.hear_offer(&name, publication, Timestamp::now()),
            Ok(None) => Ok(()),
            Err(Refusal { moved: Some(home), .. }) => model.follow_offer(&name, *home),
            Err(refusal) => Err(refusal),
        };
        self.live.state.change(hear).await?;
        redirect.map_or(Ok(()), Err)
    }

    fn failed(&self, error: Refusal, before: Option<&Outage>) -> Outage {
        let error = Refusal {
            message: tidy(&error.message),
            hint: error.hint.as_deref().map(tidy),
            ..error
        };
        let now = Timestamp::now();
        let (count, since) = before.map_or((0, now), |outage| (outage.count, outage.since));
        if count == 0 {
            tracing::warn!("model {}: SAAS {}: {error}", self.live.uuid, self.name);
        }
        let pause = (FIRST_RETRY * (1 << count.min(8))).min(LONGEST_RETRY);
        let pause = pause.mul_f64(1.0 - fastrand::f64() / 4.0);
        let retry_at = now.checked_add(pause).unwrap_or(now);
        Outage { error, count: count.saturating_add(1), since, retry_at }
    }
}

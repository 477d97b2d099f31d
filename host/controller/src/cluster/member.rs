//! Keeps this node's lease, and while it has one, its share of the models.

use std::{convert::Infallible, sync::Arc, time::Duration};

use coven_model::{ModelUuid, Refusal, cluster::Roll};
use coven_store::{
    Error, Owner,
    etcd::{Census, LEASE, Lease, Version, is_fenced},
};
use futures_util::{StreamExt, future::join_all, stream};
use tokio::time::{Instant, sleep, timeout_at};

use super::{Cluster, Standing};
use crate::controller::Controller;

const RENEW_EVERY: Duration = Duration::from_secs(1);

const ROUND: Duration = Duration::from_millis(300);

/// How many models are loaded at once.
const LOADS: usize = 8;

/// Ends when this node has been removed. A controller that is alone waits here for ever.
pub async fn take_part(controller: Arc<Controller>) -> Result<(), Refusal> {
    let Some(cluster) = controller.home.cluster() else { return std::future::pending().await };
    let member = Member { controller: &controller, cluster };
    cluster.retired.run_until_cancelled(member.run()).await;
    tracing::info!("node {} has been removed, and stops", cluster.me());
    member.let_go_of_all().await;
    controller.dir.forget_membership()
}

struct Member<'a> {
    controller: &'a Arc<Controller>,
    cluster: &'a Cluster,
}

impl Member<'_> {
    async fn run(&self) -> Infallible {
        let (cluster, mut said) = (self.cluster, None);
        loop {
            let why = match self.join().await {
                Err(why) => why,
                Ok((lease, began)) => {
                    tracing::info!("node {} has joined its cluster", cluster.me());
                    cluster.standing.send_replace(Standing::Member(lease));
                    said = None;
                    tokio::select! {
                        error = self.keep(lease, began) => error.into(),
                        error = self.work(lease) => error.into(),
                    }
                }
            };
            if said.replace(why.hint.clone()).as_ref() != Some(&why.hint) {
                tracing::error!("node {} is out of its cluster: {why}", cluster.me());
            }
            cluster.note_loss(why);
            self.let_go_of_all().await;
            sleep(ROUND).await;
        }
    }

    /// Gives a lease, and a time from before it began.
    async fn join(&self) -> Result<(Lease, Instant), Refusal> {
        let cluster = self.cluster;
        // What this node remembers must not be served out of an etcd that has lost it.
        cluster.shared.check_format().await?;
        self.follow_registry(cluster.shared.census().await?.registry).await?;
        if self.controller.registry.read().node(cluster.me())?.addresses.is_empty() {
            return Err(Refusal::unavailable(
                "the other nodes have not been told where this one is",
            ));
        }
        let began = Instant::now();
        Ok((cluster.shared.join().await?, began))
    }

    /// Ends this node if the registry no longer has it.
    async fn follow_registry(&self, version: Version) -> Result<(), Refusal> {
        self.cluster.catch_up(self.controller, version).await?;
        let own = self.controller.registry.read().node(self.cluster.me()).map(drop);
        own.inspect_err(|_| self.cluster.retired.cancel())
    }

    /// etcd counts a lease from when it hears of it, so by this node's clock it ends no later.
    async fn keep(&self, lease: Lease, mut renewed: Instant) -> Error {
        let mut trouble = Error::NoQuorum("no member has renewed this node's lease".into());
        loop {
            let renewal = async {
                tokio::time::sleep_until(renewed + RENEW_EVERY).await;
                (Instant::now(), self.cluster.shared.renew(lease).await)
            };
            let end = renewed + if is_fenced() { LEASE } else { LEASE * 1000 };
            match timeout_at(end, renewal).await {
                Ok((sent, Ok(()))) => renewed = sent,
                Ok((_, Err(error @ Error::NoQuorum(_)))) => trouble = error,
                Ok((_, Err(error))) => return error,
                Err(_) => return trouble,
            }
        }
    }

    /// The second pass is for a model that was being added during the first.
    async fn let_go_of_all(&self) {
        let controller = self.controller;
        let pass = async || {
            let models = controller.models();
            join_all(models.iter().map(|live| controller.let_go_of(live.uuid))).await
        };
        controller.primary.send_replace(false);
        pass().await;
        let _adding = controller.adding.lock().await;
        pass().await;
    }

    /// Ends if this node's own key has gone, which its lease alone would not show.
    async fn work(&self, lease: Lease) -> Error {
        let mut said = None;
        loop {
            let trouble = match self.round(lease).await {
                Ok(false) => return Error::Deposed,
                outcome => outcome.err().map(|why| why.message),
            };
            if let Some(why) = trouble.as_ref().filter(|_| trouble != said) {
                tracing::warn!("{why}");
            }
            said = trouble;
            sleep(ROUND).await;
        }
    }

    /// Says whether this node is still on the roll.
    async fn round(&self, lease: Lease) -> Result<bool, Refusal> {
        let (controller, cluster, me) = (self.controller, self.cluster, self.cluster.me());
        // Taken first, so that no model is added between the census and what is done about it.
        let adding = controller.adding.try_lock();
        let Census { roll, registry, registry_holder } = cluster.shared.census().await?;
        if !roll.up.contains_key(&me) {
            return Ok(false);
        }
        self.follow_registry(registry).await?;
        let is_primary = roll.primary() == Some(me);
        controller.primary.send_if_modified(|was| std::mem::replace(was, is_primary) != is_primary);
        // One that was paused may have sent the cloud old rules, just before it came back.
        if cluster.roll.send_replace(roll.clone()).up.values().max() < roll.up.values().max() {
            for live in controller.models() {
                live.applied_groups.lock().clear();
                live.observed.send_modify(|_| {});
            }
        }
        if registry_holder == Some(me) {
            // In case giving it back failed. This borrows it anew, and gives it back.
            controller.registry.record(|_| {}).await?;
        }
        if let Ok(_adding) = adding {
            self.share_out(lease, &roll).await?;
        }
        Ok(true)
    }

    async fn share_out(&self, lease: Lease, roll: &Roll) -> Result<(), Refusal> {
        let (controller, me) = (self.controller, self.cluster.me());
        let registry = controller.registry.read();
        let size = |uuid| controller.model(uuid).map_or(0, |live| live.links.count());
        let mut moves = roll.moves(me, &registry, size);
        let is_mine = |uuid: &ModelUuid| roll.holders.get(uuid) == Some(&me);
        moves
            .give_up
            .extend(controller.models().iter().map(|it| it.uuid).filter(|it| !is_mine(it)));
        // Held, and not run: a claim, a release or a load has failed on its way.
        for uuid in roll.holders.keys().filter(|it| is_mine(it)) {
            match controller.model(*uuid) {
                Ok(_) => {}
                Err(why) if why.elsewhere.is_some() => moves.take.push(*uuid),
                Err(_) => moves.give_up.push(*uuid),
            }
        }
        moves.take.retain(|uuid| !moves.give_up.contains(uuid));
        for uuid in moves.give_up {
            controller.let_go_of(uuid).await;
            self.cluster.shared.release(lease, Owner::Model(uuid)).await?;
        }
        let take = |uuid| self.take(uuid);
        let loads = stream::iter(moves.take).map(take).buffer_unordered(LOADS);
        loads.collect::<Vec<_>>().await.into_iter().collect()
    }

    async fn take(&self, uuid: ModelUuid) -> Result<(), Refusal> {
        let loaded = self.controller.load_model(uuid).await;
        loaded.map_err(|why| why.at(format_args!("cannot take up model {uuid}")))?;
        tracing::info!("node {} has taken up model {uuid}", self.cluster.me());
        Ok(())
    }
}

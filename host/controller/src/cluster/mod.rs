//! This node's place in a cluster: its lease, and its ways to the other nodes.

mod enable;
mod member;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use coven_api::client::{Client, Endpoint};
use coven_model::{
    Model, Refusal,
    cluster::{Membership, NodeId, Roll, Seat},
    registry::Registry,
};
use coven_store::{
    Bucket, Lock, Owner,
    etcd::{LEASE, Lease, Shared, Tenure, Version},
};
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout, timeout_at},
};
use tokio_util::sync::CancellationToken;

pub use self::{enable::enable, member::take_part};
use crate::{controller::Controller, owner};

/// How long another node may show no sign of life.
const PEER_PATIENCE: Duration = Duration::from_secs(2);

/// How long after losing its lease a node keeps requests waiting for the next.
const REJOIN: Duration = Duration::from_secs(2);

#[derive(Clone)]
enum Standing {
    Member(Lease),
    Out { since: Instant, why: Refusal },
}

pub struct Cluster {
    pub membership: Membership,
    pub shared: Arc<Shared>,
    pub bucket: Bucket,
    /// As last read, which is under a second ago while this node is a member.
    pub roll: watch::Sender<Roll>,
    /// Ends this node for good.
    pub retired: CancellationToken,
    standing: watch::Sender<Standing>,
    /// Of this node's copy of the registry.
    registry: Mutex<Version>,
    peers: Mutex<BTreeMap<Vec<String>, Client>>,
    _lock: Lock,
}

impl Cluster {
    pub fn new(membership: Membership, lock: Lock) -> Result<Arc<Self>, Refusal> {
        membership.etcd.check()?;
        let why = Refusal::unavailable("this node of the controller is starting");
        Ok(Arc::new(Self {
            shared: Shared::new(&membership)?,
            bucket: Bucket::new(&membership)?,
            membership,
            roll: watch::Sender::default(),
            retired: CancellationToken::new(),
            standing: watch::Sender::new(Standing::Out { since: Instant::now(), why }),
            registry: Mutex::default(),
            peers: Mutex::default(),
            _lock: lock,
        }))
    }

    pub fn me(&self) -> NodeId {
        self.membership.node
    }

    pub fn lease(&self) -> Result<Lease, Refusal> {
        match &*self.standing.borrow() {
            Standing::Member(lease) => Ok(*lease),
            Standing::Out { why, .. } => Err(why.clone().elsewhere(Seat::Any)),
        }
    }

    fn note_loss(&self, why: Refusal) {
        self.standing.send_modify(|standing| {
            let since = match standing {
                Standing::Member(_) => Instant::now(),
                Standing::Out { since, .. } => *since,
            };
            *standing = Standing::Out { since, why };
        });
    }

    /// Frees all that this node holds, if etcd answers soon.
    pub async fn leave(&self) {
        if let Ok(lease) = self.lease() {
            self.note_loss(Refusal::unavailable("this node of the controller is stopping"));
            let _ = timeout(PEER_PATIENCE, self.shared.leave(lease)).await;
        }
    }

    pub fn is_behind(&self, version: Version) -> bool {
        *self.registry.lock() < version
    }

    pub fn note_registry(&self, version: Version) {
        *self.registry.lock() = version;
    }

    /// Another node has it for a few milliseconds or, if it died with it, for its lease.
    pub async fn borrow_registry(&self) -> Result<Tenure, Refusal> {
        let deadline = Instant::now() + LEASE * 2;
        while Instant::now() < deadline {
            if let Some(tenure) = self.shared.claim(self.lease()?, Owner::Registry).await? {
                return Ok(tenure);
            }
            sleep(Duration::from_millis(fastrand::u64(5..40))).await;
        }
        Err(Refusal::unavailable("another node is busy with the controller's records")
            .hint("try again"))
    }

    /// If this fails, the next round of [`take_part`] tries again.
    pub async fn give_back_registry(&self, tenure: &Tenure) {
        if let Some(version) = tenure.version().await {
            self.note_registry(version);
        }
        let _ = tenure.release().await;
    }

    /// Every record, as it was at one instant. It fails if those of any model are missing.
    pub async fn at_one_moment(&self) -> Result<(Arc<Registry>, Vec<Arc<Model>>), Refusal> {
        let (moment, mut models) = (Some(self.shared.now().await?), Vec::new());
        let (stored, _) = self.shared.read(Owner::Registry, moment).await?;
        let registry: Registry = owner::decode(stored).await?;
        for &uuid in registry.models.keys() {
            let (stored, _) = self.shared.read(Owner::Model(uuid), moment).await?;
            models.push(Arc::new(owner::decode(stored).await?));
        }
        Ok((Arc::new(registry), models))
    }

    /// The other nodes that are up, but for any that has just been removed.
    pub fn peers(&self, registry: &Registry) -> Vec<NodeId> {
        let is_peer = |id: &NodeId| *id != self.me() && registry.nodes.contains(id);
        self.roll.borrow().up.keys().copied().filter(is_peer).collect()
    }

    /// Its calls carry the nodes' own token.
    pub fn peer(&self, registry: &Registry, id: NodeId) -> Result<Client, Refusal> {
        let (addresses, mut peers) = (registry.node(id)?.addresses.clone(), self.peers.lock());
        if let Some(client) = peers.get(&addresses) {
            return Ok(client.clone());
        }
        let ca_certificate = self.membership.ca_certificate.clone();
        let endpoint = Endpoint { addresses: addresses.clone(), ca_certificate };
        let client = Client::new(&endpoint, &self.membership.node_token)?;
        Ok(peers.entry(addresses).or_insert(client.with_patience(PEER_PATIENCE)).clone())
    }

    pub async fn holder(&self, seat: Seat) -> Result<Option<NodeId>, Refusal> {
        Ok(match seat {
            Seat::Any => Some(self.me()),
            Seat::Primary => self.shared.census().await?.roll.primary(),
            Seat::Model(uuid) => self.shared.holder(Owner::Model(uuid)).await?,
        })
    }

    /// Goes before every answer. Afterwards, the registry and the models that this node runs hold
    /// all that any node had acknowledged when it began.
    pub async fn confirm(&self, controller: &Controller) -> Result<(), Refusal> {
        let standing = self.standing.borrow().clone();
        if let Standing::Out { since, .. } = standing {
            let mut later = self.standing.subscribe();
            let rejoined = later.wait_for(|it| matches!(it, Standing::Member(_)));
            let _ = timeout_at(since + REJOIN, async { drop(rejoined.await) }).await;
        }
        self.catch_up(controller, self.shared.confirm(self.lease()?).await?).await
    }

    /// Brings this node's copy of the registry to at least a version.
    async fn catch_up(&self, controller: &Controller, version: Version) -> Result<(), Refusal> {
        if self.is_behind(version) {
            controller.registry.catch_up(version).await?;
        }
        Ok(())
    }
}

/// Runs a task afresh whenever this node becomes the primary, and drops it when it ceases to be.
pub async fn while_primary<F: Future>(
    controller: Arc<Controller>,
    task: impl Fn(Arc<Controller>) -> F,
) {
    let mut primary = controller.primary.subscribe();
    while primary.wait_for(|is| *is).await.is_ok() {
        let deposed = async { drop(primary.wait_for(|is| !is).await) };
        tokio::select! {
            _ = task(controller.clone()) => return,
            () = deposed => {}
        }
    }
}

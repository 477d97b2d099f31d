//! Records that several nodes share, in etcd.
//!
//! Under `/coven/CLUSTER/`:
//!
//! | Key | Holds |
//! |---|---|
//! | `format` | The format version |
//! | `nodes/NODE` | Nothing. It lasts as long as that node's lease |
//! | `holders/OWNER` | The node that may commit for an owner, under its lease |
//! | `data/OWNER/…` | The owner's [journal](journal) |

mod client;
mod journal;
mod tenure;
pub mod wire;

use std::{sync::Arc, time::Duration};

pub use client::Client;
use client::QUICK;
use coven_model::cluster::{Membership, NodeId, Roll};
pub use journal::{Moment, Version};
pub use tenure::Tenure;
use wire::{Done, Granted, Number, Pair, Range, Txn, delete, get, leased_by, modified_at, put};

use crate::{Error, FORMAT, Owner, seal::Key};

/// How long a node keeps what it holds after it last renewed its lease.
pub const LEASE: Duration = Duration::from_secs(5);

/// Lets a test show what fencing prevents. A release build is always fenced.
pub fn is_fenced() -> bool {
    !cfg!(debug_assertions) || std::env::var_os("COVEN_UNFENCED").is_none()
}

pub struct Shared {
    client: Client,
    root: String,
    key: Key,
    node: NodeId,
}

/// One node's time in the cluster. All that it holds goes with this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease(i64);

pub struct Census {
    pub roll: Roll,
    pub registry: Version,
    pub registry_holder: Option<NodeId>,
}

fn slug(owner: Owner) -> String {
    match owner {
        Owner::Registry => "registry".into(),
        Owner::Model(uuid) => uuid.to_string(),
    }
}

fn last_word(pair: &Pair) -> &str {
    pair.key.rsplit('/').next().unwrap_or_default()
}

fn holder_in(pair: &Pair) -> Option<NodeId> {
    str::from_utf8(&pair.value).ok()?.parse().ok().map(NodeId)
}

impl Shared {
    /// Connects on first use.
    pub fn new(membership: &Membership) -> Result<Arc<Self>, Error> {
        Ok(Arc::new(Self {
            client: Client::new(&membership.etcd)?,
            root: format!("/coven/{}", membership.cluster),
            key: Key::from_text(membership.data_key.expose()),
            node: membership.node,
        }))
    }

    fn at(&self, name: &str) -> String {
        format!("{}/{name}", self.root)
    }

    fn own_key(&self) -> String {
        self.at(&format!("nodes/{}", self.node))
    }

    fn holder_key(&self, owner: Owner) -> String {
        self.at(&format!("holders/{}", slug(owner)))
    }

    /// The last step in filling a new cluster.
    pub async fn mark_format(&self) -> Result<(), Error> {
        let format = put(self.at("format"), FORMAT.to_string().into(), 0);
        self.client.write(Vec::new(), vec![format]).await.map(drop)
    }

    pub async fn check_format(&self) -> Result<(), Error> {
        let done = self.client.read(vec![get(Range::one(self.at("format")))]).await?;
        let found = done.found(0).first().ok_or_else(|| Error::NoCluster(self.root.clone()))?;
        match String::from_utf8_lossy(&found.value).parse() {
            Ok(FORMAT) => Ok(()),
            Ok(found) if found > FORMAT => {
                Err(Error::NewerFormat { dir: self.place(), found, supported: FORMAT })
            }
            _ => Err(Error::damaged(&self.place(), "it does not hold a format version")),
        }
    }

    /// For messages.
    fn place(&self) -> std::path::PathBuf {
        format!("etcd's {}", self.root).into()
    }

    /// Deletes every key of the cluster.
    pub async fn wipe(&self) -> Result<(), Error> {
        self.client.write(Vec::new(), vec![delete(Range::under(&self.root))]).await.map(drop)
    }

    /// Ends any earlier lease of this node, so that what it held is free at once.
    pub async fn join(&self) -> Result<Lease, Error> {
        let earlier = self.client.read(vec![get(Range::one(self.own_key()))]).await?;
        if let Some(pair) = earlier.found(0).first() {
            self.leave(Lease(pair.lease)).await?;
        }
        let seconds = Number { value: LEASE.as_secs().cast_signed() };
        let Granted { id, .. } = self.client.call(wire::GRANT, seconds, QUICK).await?;
        let (absent, present) =
            (modified_at(self.own_key(), 0), put(self.own_key(), Vec::new(), id));
        self.client.write(vec![absent], vec![present]).await.map(|_| Lease(id))
    }

    pub async fn renew(&self, lease: Lease) -> Result<(), Error> {
        let id = Number { value: lease.0 };
        let renewed: Granted = self.client.call(wire::KEEP_ALIVE, id, QUICK * 2 / 3).await?;
        if renewed.seconds > 0 { Ok(()) } else { Err(Error::Deposed) }
    }

    pub async fn leave(&self, lease: Lease) -> Result<(), Error> {
        match self.client.call(wire::REVOKE, Number { value: lease.0 }, QUICK).await {
            Ok(()) | Err(Error::Deposed) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Has a quorum confirm that the lease still stands, and gives the registry's version.
    pub async fn confirm(&self, lease: Lease) -> Result<Version, Error> {
        if !is_fenced() {
            return Ok(Version::default());
        }
        let gets = vec![get(Range::one(self.own_key())), get(self.head_of(Owner::Registry))];
        let done = self.client.read(gets).await?;
        match done.found(0).first().is_some_and(|pair| pair.lease == lease.0) {
            true => self.version_in(done.found(1)),
            false => Err(Error::Deposed),
        }
    }

    pub async fn census(&self) -> Result<Census, Error> {
        let [nodes, holders] = ["nodes", "holders"].map(|name| get(Range::under(&self.at(name))));
        let done =
            self.client.read(vec![nodes, holders, get(self.head_of(Owner::Registry))]).await?;
        let node = |pair: &Pair| Some((NodeId(last_word(pair).parse().ok()?), pair.created));
        let model = |pair: &Pair| Some((last_word(pair).parse().ok()?, holder_in(pair)?));
        let registry = done.found(1).iter().find(|it| it.key == self.holder_key(Owner::Registry));
        Ok(Census {
            roll: Roll {
                up: done.found(0).iter().filter_map(node).collect(),
                holders: done.found(1).iter().filter_map(model).collect(),
            },
            registry: self.version_in(done.found(2))?,
            registry_holder: registry.and_then(holder_in),
        })
    }

    pub async fn holder(&self, owner: Owner) -> Result<Option<NodeId>, Error> {
        let done = self.client.read(vec![get(Range::one(self.holder_key(owner)))]).await?;
        Ok(done.found(0).first().and_then(holder_in))
    }

    fn hold(&self, lease: Lease, owner: Owner) -> wire::Operation {
        put(self.holder_key(owner), self.node.to_string().into(), lease.0)
    }

    /// Makes this node the one that may commit for an owner. None if another is.
    pub async fn claim(
        self: &Arc<Self>,
        lease: Lease,
        owner: Owner,
    ) -> Result<Option<Tenure>, Error> {
        let key = self.holder_key(owner);
        let txn = Txn {
            guards: vec![modified_at(key.clone(), 0)],
            then: vec![self.hold(lease, owner)],
            otherwise: vec![get(Range::one(key))],
        };
        let done: Done = self.client.call(wire::TXN, txn, QUICK).await?;
        match done.succeeded || done.found(0).iter().any(|pair| pair.lease == lease.0) {
            true => Tenure::begin(self.clone(), lease, owner).await.map(Some),
            false => Ok(None),
        }
    }

    /// Does nothing unless the owner is held under this lease.
    pub async fn release(&self, lease: Lease, owner: Owner) -> Result<(), Error> {
        let key = self.holder_key(owner);
        let done = self.client.read(vec![get(Range::one(key.clone()))]).await?;
        let Some(held) = done.found(0).iter().find(|it| it.lease == lease.0) else { return Ok(()) };
        let unchanged = modified_at(key.clone(), held.modified);
        match self.client.write(vec![unchanged], vec![delete(Range::one(key))]).await {
            Ok(_) | Err(Error::Deposed) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Deletes all of an owner's records, and ends any node's hold on it.
    pub async fn erase(&self, lease: Lease, owner: Owner) -> Result<(), Error> {
        let head = self.head_of(owner);
        let seen = self.client.read(vec![get(head.clone())]).await?;
        let modified = seen.found(0).first().map_or(0, |pair| pair.modified);
        let guards = vec![leased_by(self.own_key(), lease.0), modified_at(head.key, modified)];
        let all = [Range::under(&self.data_of(owner)), Range::one(self.holder_key(owner))];
        self.client.write(guards, all.map(delete).into()).await.map(drop)
    }
}

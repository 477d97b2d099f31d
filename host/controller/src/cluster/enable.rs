//! Moving a live controller's state to etcd and S3.
//!
//! It copies the blobs, freezes the store, copies the records, marks the directory as moved, and
//! restarts. The mark is one durable step. Before it, the copy's key is in that directory alone and
//! nothing reads it there, so the copy is nobody's store. After it, the old store never opens again.

use std::{collections::BTreeMap, sync::Arc};

use coven_api::calls::EnableHa;
use coven_model::{
    Refusal, Timestamp,
    cluster::{Membership, NodeId},
    records::{Change, Stored},
    registry::Registry,
};
use coven_store::{
    Bucket, Frozen, Owner, Shelf, Store,
    etcd::{LEASE, Lease, Shared},
};
use tokio::time::sleep;

use crate::{controller::Controller, halt_at, home::Home, owner, programs::FAREWELL, random};

pub async fn enable(controller: Arc<Controller>, call: EnableHa) -> Result<(), Refusal> {
    call.etcd.check()?;
    call.blobs.place()?;
    let store = match &controller.home {
        Home::Alone(store) => store,
        Home::Cluster(cluster) => return require_same(&cluster.membership, &call),
    };
    // It is never given back if this succeeds: a second request waits for the restart.
    static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let turn = TURN.lock().await;
    if let Ok(Some(abandoned)) = controller.dir.read_membership() {
        discard(&abandoned).await;
    }
    let membership = draft(&controller, call)?;
    controller.dir.save_membership(&membership)?;
    let frozen = match copy(&controller, store, &membership).await {
        Ok(frozen) => frozen,
        Err(why) => {
            controller.blobs.share(None);
            discard(&membership).await;
            controller.dir.forget_membership()?;
            return Err(Refusal { elsewhere: None, ..why }.at("the controller stays as it was"));
        }
    };
    halt_at("ha-copied").await;
    // Even if this fails the mark may be there, and the next start goes by what it finds.
    let marked = controller.dir.mark_moved();
    halt_at("ha-marked").await;
    tokio::spawn(async move {
        let _held = (turn, frozen);
        sleep(FAREWELL).await;
        tracing::info!("restarting, to serve from etcd");
        tracing::error!("cannot restart: {}", controller.programs.start_over());
        std::process::exit(1);
    });
    marked
}

fn require_same(present: &Membership, call: &EnableHa) -> Result<(), Refusal> {
    match present.etcd == call.etcd && present.blobs == call.blobs {
        true => Ok(()),
        false => Err(Refusal::conflict("the controller is in etcd already, with other settings")
            .hint(
                "to add nodes give only -n; to change a setting, edit state/cluster.json on each node",
            )),
    }
}

fn draft(
    controller: &Controller,
    EnableHa { etcd, blobs }: EnableHa,
) -> Result<Membership, Refusal> {
    let info = &controller.registry.read().info;
    Ok(Membership {
        cluster: uuid::Uuid::new_v4(),
        node: NodeId::default(),
        etcd,
        blobs,
        data_key: random::token()?,
        node_token: random::token()?,
        ca_certificate: info.ca_certificate.clone(),
        ca_key: info.ca_key.clone(),
    })
}

/// What cannot be reached keeps a copy that nothing reads.
async fn discard(attempt: &Membership) {
    if let (Ok(shared), Ok(bucket)) = (Shared::new(attempt), Bucket::new(attempt))
        && shared.wipe().await.is_ok()
    {
        let _ = bucket.wipe().await;
    }
}

async fn copy(controller: &Controller, store: &Store, to: &Membership) -> Result<Frozen, Refusal> {
    let shared = Shared::new(to)?;
    // Before anything large is sent, this shows that etcd takes a write.
    shared.leave(shared.join().await?).await?;
    // A blob that arrives from now on goes to both places.
    controller.blobs.share(Some(Bucket::new(to)?));
    for blob in controller.blobs.list().await? {
        controller.blobs.keep(blob).await?;
    }
    halt_at("ha-blobs").await;
    let (owners, frozen) = store.freeze().await?;
    halt_at("ha-frozen").await;
    let lease = shared.join().await?;
    let renewing = async {
        loop {
            sleep(LEASE / 5).await;
            // If the lease runs out, the next write says so.
            let _ = shared.renew(lease).await;
        }
    };
    tokio::select! {
        outcome = copy_records(&shared, lease, owners) => outcome?,
        () = renewing => {}
    }
    shared.mark_format().await?;
    shared.leave(lease).await?;
    Ok(frozen)
}

async fn copy_records(
    shared: &Arc<Shared>,
    lease: Lease,
    owners: BTreeMap<Owner, Stored>,
) -> Result<(), Refusal> {
    for (key, stored) in owners {
        let taken = || Refusal::conflict(format!("another node holds {key} in etcd"));
        let shelf = Shelf::Shared(shared.claim(lease, key).await?.ok_or_else(taken)?);
        if key == Owner::Registry {
            let mut registry: Registry = owner::decode(stored).await?;
            registry.found_cluster(Timestamp::now());
            owner::create(&shelf, registry).await?;
        } else {
            let changes = stored.into_iter().map(|(key, value)| Change { key, value: Some(value) });
            shelf.commit(changes.collect()).await?;
        }
    }
    Ok(())
}

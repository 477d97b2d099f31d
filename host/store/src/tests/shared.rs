//! The promises of a [`Shelf`], on redb and on etcd, and what only a cluster promises.
//!
//! `tests/clouds/test_ha.py` starts etcd and S3, and runs those that need them.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use coven_model::{
    Digest,
    cluster::{Membership, NodeId},
    records::{Change, Stored},
};
use futures_util::stream;
use tempfile::TempDir;

use super::{delete, model, set};
use crate::{
    Blobs, Bucket, Error, Owner, Shelf, Store,
    etcd::{Lease, Shared},
};

/// The first node of a cluster that no other test has.
fn membership() -> Membership {
    let servers = std::env::var("COVEN_TEST_SERVERS").unwrap();
    let mut all: serde_json::Value = serde_json::from_str(&servers).unwrap();
    for field in ["data-key", "node-token", "ca-certificate", "ca-key"] {
        all[field] = field.into();
    }
    (all["cluster"], all["node"]) = (uuid::Uuid::new_v4().to_string().into(), 0.into());
    serde_json::from_value(all).unwrap()
}

#[derive(Clone)]
enum Home {
    Redb(Store, #[expect(dead_code)] Arc<TempDir>),
    Etcd(Arc<Shared>, Lease),
}

impl Home {
    fn redb() -> Self {
        let dir = TempDir::new().unwrap();
        Self::Redb(Store::open(&dir).unwrap(), dir.into())
    }

    async fn etcd(membership: &Membership) -> Self {
        let (shared, lease) = join(membership).await;
        Self::Etcd(shared, lease)
    }

    async fn shelf(&self, owner: Owner) -> Shelf {
        match self {
            Self::Redb(store, _) => Shelf::Local(store.clone(), owner),
            Self::Etcd(shared, lease) => claim(shared, *lease, owner).await.unwrap(),
        }
    }

    async fn erase(&self, owner: Owner) {
        match self {
            Self::Redb(store, _) => store.erase(owner).await.unwrap(),
            Self::Etcd(shared, lease) => shared.erase(*lease, owner).await.unwrap(),
        }
    }
}

/// Its lease is renewed until it is ended.
async fn join(membership: &Membership) -> (Arc<Shared>, Lease) {
    let shared = Shared::new(membership).unwrap();
    let (lease, renewing) = (shared.join().await.unwrap(), shared.clone());
    tokio::spawn(async move {
        while renewing.renew(lease).await != Err(Error::Deposed) {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    });
    (shared, lease)
}

async fn claim(shared: &Arc<Shared>, lease: Lease, owner: Owner) -> Option<Shelf> {
    shared.claim(lease, owner).await.unwrap().map(Shelf::Shared)
}

fn stored(pairs: &[(&str, &str)]) -> Stored {
    pairs.iter().map(|(key, value)| (key.to_string(), value.as_bytes().into())).collect()
}

async fn owners_are_apart_and_one_can_be_erased(home: Home) {
    let (first, second) = (home.shelf(model(1)).await, home.shelf(model(2)).await);
    assert_eq!(first.load().await.unwrap(), Stored::new());
    first.commit(vec![set("a", "1"), set("b", ""), set("c", "3"), delete("c")]).await.unwrap();
    second.commit(vec![set("a", "2"), delete("never there")]).await.unwrap();
    assert_eq!(first.load().await.unwrap(), stored(&[("a", "1"), ("b", "")]));
    home.erase(model(1)).await;
    let first = home.shelf(model(1)).await;
    first.commit(vec![set("d", "4")]).await.unwrap();
    assert_eq!(first.load().await.unwrap(), stored(&[("d", "4")]));
    assert_eq!(second.load().await.unwrap(), stored(&[("a", "2")]));
}

/// Far past etcd's 128 operations and 1.5 MiB.
async fn a_large_commit_is_whole(home: Home) {
    let shelf = home.shelf(Owner::Registry).await;
    let mut changes: Vec<_> = (0..2000).map(|number| set(&format!("row/{number}"), "x")).collect();
    changes.push(set("huge", vec![7; 4 << 20]));
    shelf.commit(changes.clone()).await.unwrap();
    let expected: Stored = changes.into_iter().map(|it| (it.key, it.value.unwrap())).collect();
    assert!(shelf.load().await.unwrap() == expected);
}

/// On etcd it writes enough for several snapshots, which are taken while it goes on.
async fn random_commits_match_a_map(home: Home) {
    let (mut rng, mut expected) = (fastrand::Rng::with_seed(7), Stored::new());
    let mut shelf = home.shelf(model(1)).await;
    for round in 0..150 {
        let change = |_| {
            let key = format!("row/{}", rng.u8(..40));
            Change { key, value: (rng.u8(..4) > 0).then(|| vec![rng.u8(..); rng.usize(..20_000)]) }
        };
        let changes: Vec<_> = (0..4).map(change).collect();
        for Change { key, value } in changes.clone() {
            expected.remove(&key);
            expected.extend(value.map(|value| (key, value)));
        }
        shelf.commit(changes).await.unwrap();
        if round % 25 == 24 {
            shelf = home.shelf(model(1)).await;
            assert!(shelf.load().await.unwrap() == expected, "round {round}");
        }
    }
}

macro_rules! on_both {
    ($($promise:ident),*) => {$(
        mod $promise {
            use super::{Home, membership};

            #[tokio::test]
            async fn on_redb() {
                super::$promise(Home::redb()).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs etcd: `make test-clouds` runs it"]
            async fn on_etcd() {
                super::$promise(Home::etcd(&membership()).await).await;
            }
        }
    )*};
}

on_both!(
    owners_are_apart_and_one_can_be_erased,
    a_large_commit_is_whole,
    random_commits_match_a_map
);

#[tokio::test]
#[ignore = "needs etcd: `make test-clouds` runs it"]
async fn a_node_that_has_lost_its_lease_commits_nothing() {
    let first = membership();
    let ((old, old_lease), (new, new_lease)) =
        (join(&first).await, join(&Membership { node: NodeId(1), ..first }).await);
    let deposed = claim(&old, old_lease, model(1)).await.unwrap();
    deposed.commit(vec![set("word", "first")]).await.unwrap();
    assert!(claim(&new, new_lease, model(1)).await.is_none());

    new.leave(old_lease).await.unwrap();
    assert_eq!(old.confirm(old_lease).await, Err(Error::Deposed));
    assert_eq!(deposed.commit(vec![set("word", "late")]).await, Err(Error::Deposed));
    let heir = claim(&new, new_lease, model(1)).await.unwrap();
    assert_eq!(deposed.load().await, Err(Error::Deposed));
    assert_eq!(old.erase(old_lease, model(1)).await, Err(Error::Deposed));
    assert_eq!(heir.load().await.unwrap(), stored(&[("word", "first")]));
}

#[tokio::test]
#[ignore = "needs etcd: `make test-clouds` runs it"]
async fn a_commit_from_before_a_load_cannot_land_after_it() {
    let home = Home::etcd(&membership()).await;
    let (late, reloaded) = (home.shelf(model(1)).await, home.shelf(model(1)).await);
    assert_eq!(late.commit(vec![set("word", "late")]).await, Err(Error::Deposed));
    assert_eq!(reloaded.load().await.unwrap(), Stored::new());
}

#[tokio::test]
#[ignore = "needs etcd: `make test-clouds` runs it"]
async fn a_moment_stays_as_it_was_and_another_key_reads_nothing() {
    let own = membership();
    let (shared, lease) = join(&own).await;
    let shelf = claim(&shared, lease, model(1)).await.unwrap();
    shelf.commit(vec![set("word", "first")]).await.unwrap();
    let moment = shared.now().await.unwrap();
    shelf.commit(vec![set("word", "second")]).await.unwrap();
    assert_eq!(shared.read(model(1), Some(moment)).await.unwrap().0, stored(&[("word", "first")]));
    let stranger = Shared::new(&Membership { data_key: own.node_token.clone(), ..own }).unwrap();
    assert!(matches!(stranger.read(model(1), None).await, Err(Error::Damaged { .. })));
    assert!(matches!(shared.check_format().await, Err(Error::NoCluster(_))));
}

#[tokio::test]
#[ignore = "needs S3: `make test-clouds` runs it"]
async fn a_blob_that_one_node_stores_is_there_for_another_until_it_is_collected() {
    let (dirs, bucket) =
        ([(); 3].map(|()| TempDir::new().unwrap()), Bucket::new(&membership()).unwrap());
    let [one, other, third] = dirs.each_ref().map(|dir| Blobs::open(dir).unwrap());
    [&one, &other, &third].iter().for_each(|blobs| blobs.share(Some(bucket.clone())));
    let put = async |bytes: Vec<u8>| {
        one.put(stream::iter([Ok::<_, Error>(bytes)]), u64::MAX, None).await.unwrap().0
    };
    let (small, in_parts) = (put(vec![1]).await, put(vec![2; 9 << 20]).await);
    assert_eq!(other.read(in_parts).await.unwrap().1, 9 << 20);
    assert_eq!(other.keep(Digest::of("unknown")).await, Ok(false));

    assert_eq!(bucket.collect(&BTreeSet::new(), Duration::from_hours(1)).await, Ok(0));
    assert_eq!(bucket.collect(&[small].into(), Duration::ZERO).await, Ok(1));
    assert_eq!((third.fetch(small).await, third.fetch(in_parts).await), (Ok(true), Ok(false)));
    // A node that still has it puts it back before a record names it.
    assert_eq!((other.keep(in_parts).await, third.fetch(in_parts).await), (Ok(true), Ok(true)));
}

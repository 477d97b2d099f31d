//! Breaks the disk at every write of a workload, and holds the store against plain maps.

use std::collections::BTreeMap;

use coven_model::records::{Change, Stored};
use futures_util::future::join_all;

use super::{delete, disk::Disk, model, set};
use crate::{Error, Owner, Store};

type Contents = BTreeMap<Owner, Stored>;

/// No changes stands for erasing the owner.
fn workload() -> Vec<(Owner, Vec<Change>)> {
    vec![
        (Owner::Registry, vec![set("revision", "1"), set("cloud", "dev")]),
        (model(1), vec![set("revision", "1"), set("unit", [1; 5000]), set("machine", "0")]),
        (model(1), vec![set("revision", "2"), delete("unit"), set("large", [2; 40_000])]),
        (model(1), vec![]),
        (Owner::Registry, vec![set("revision", "2"), delete("cloud")]),
    ]
}

/// What the store should hold after the first `count` edits.
fn expected(count: usize) -> Contents {
    let mut contents = Contents::from([Owner::Registry, model(1)].map(|o| (o, Stored::new())));
    for (owner, changes) in workload().into_iter().take(count) {
        let stored = contents.entry(owner).or_default();
        if changes.is_empty() {
            stored.clear();
        }
        for Change { key, value } in changes {
            match value {
                Some(value) => stored.insert(key, value),
                None => stored.remove(&key),
            };
        }
    }
    contents
}

async fn contents(store: &Store) -> Contents {
    let mut contents = Contents::new();
    for owner in [Owner::Registry, model(1)] {
        contents.insert(owner, store.load(owner).await.unwrap());
    }
    contents
}

/// Runs the workload from edit `first`, and returns how far it was acknowledged.
async fn run(store: &Store, first: usize) -> usize {
    for (done, (owner, changes)) in workload().into_iter().enumerate().skip(first) {
        let outcome = match changes.is_empty() {
            true => store.erase(owner).await,
            false => store.commit(owner, changes).await,
        };
        if let Err(error) = outcome {
            assert_eq!(error, Error::Full("disk".into()));
            return done;
        }
    }
    workload().len()
}

/// The edit that failed may have been made, but only whole.
fn is_whole(contents: &Contents, acknowledged: usize) -> bool {
    *contents == expected(acknowledged) || *contents == expected(acknowledged + 1)
}

/// An open store whose disk fills up after `steps` more.
fn filling_after(steps: usize) -> (Disk, Store) {
    let disk = Disk::default();
    let store = disk.store().unwrap();
    let mut state = disk.state();
    state.full_at = Some(state.steps + steps);
    drop(state);
    (disk, store)
}

/// Cuts the power at each step in turn, and returns the first at which something is lost.
async fn first_loss(ignores_sync: bool) -> Option<usize> {
    for steps in 0.. {
        let (disk, store) = filling_after(steps);
        disk.state().ignores_sync = ignores_sync;
        let acknowledged = run(&store, 0).await;
        let mut random = fastrand::Rng::with_seed(steps as u64);
        for survivor in [disk.after_power_cut(|| false), disk.after_power_cut(|| random.bool())] {
            if !is_whole(&contents(&survivor.store().unwrap()).await, acknowledged) {
                return Some(steps);
            }
            if ignores_sync {
                // Without syncs to order them, stray writes can leave a file that does not open.
                break;
            }
        }
        if acknowledged == workload().len() {
            assert!(steps > 4 * acknowledged, "the disk saw only {steps} steps");
            break;
        }
    }
    None
}

#[tokio::test]
async fn a_power_cut_at_any_write_loses_nothing_acknowledged() {
    assert_eq!(first_loss(false).await, None);
}

#[tokio::test]
async fn the_power_cut_check_fails_with_the_sync_taken_out() {
    assert!(first_loss(true).await.is_some());
}

#[tokio::test]
async fn after_a_full_disk_at_any_write_it_loads_what_is_durable_and_carries_on() {
    for steps in 0.. {
        let (disk, store) = filling_after(steps);
        let acknowledged = run(&store, 0).await;
        if acknowledged == workload().len() {
            break;
        }
        assert!(store.commit(model(2), vec![set("a", "b")]).await.is_err(), "step {steps}");

        disk.state().full_at = None;
        let loaded = contents(&store).await;
        assert!(is_whole(&loaded, acknowledged), "step {steps}");
        let durable = contents(&disk.after_power_cut(|| false).store().unwrap()).await;
        assert!(loaded == durable, "step {steps}");

        assert_eq!(run(&store, acknowledged).await, workload().len(), "step {steps}");
        assert!(contents(&store).await == expected(workload().len()), "step {steps}");
    }
}

#[tokio::test]
async fn a_commit_never_lands_on_top_of_one_that_failed() {
    let (disk, store) = filling_after(0);
    assert!(store.commit(model(1), vec![set("first", "")]).await.is_err());
    disk.state().full_at = None;

    let second = store.commit(model(1), vec![set("second", "")]).await;
    assert_eq!(second, Err(Error::Full("disk".into())));
    store.commit(model(2), vec![set("another owner's", "")]).await.unwrap();

    assert_eq!(store.load(model(1)).await.unwrap(), Stored::new());
    store.commit(model(1), vec![set("third", "")]).await.unwrap();
}

#[tokio::test]
async fn commits_that_wait_together_share_a_sync_and_keep_their_order() {
    let disk = Disk::default();
    let store = disk.store().unwrap();
    // While the disk is held, the writer can take at most one group before all are queued.
    let (before, commits) = {
        let held = disk.state();
        let commit = |n: u8| store.commit(model(1), vec![set("last", [n])]);
        (held.syncs, (0..=200).map(commit).collect::<Vec<_>>())
    };
    assert!(join_all(commits.into_iter().rev()).await.iter().all(Result::is_ok));
    assert_eq!(store.load(model(1)).await.unwrap()["last"], [200]);
    let syncs = disk.state().syncs - before;
    assert!((2..=6).contains(&syncs), "{syncs} syncs");
}

//! The store in a real directory.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use coven_model::records::Stored;
use tempfile::TempDir;

use super::{model, set};
use crate::{
    Error, Owner, Store,
    directory::{DATABASE_FILE, FORMAT_FILE, KEY_FILE},
};

const PASSWORD: &[u8] = b"correct horse battery staple";

fn closed_store() -> TempDir {
    let dir = TempDir::new().unwrap();
    // Never polled: a commit is queued by the call, and finished when the store is dropped.
    drop(Store::open(&dir).unwrap().commit(Owner::Registry, vec![set("password", PASSWORD)]));
    dir
}

fn stored() -> Stored {
    [("password".into(), PASSWORD.into())].into()
}

fn files(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

#[tokio::test]
async fn records_outlast_the_store_and_are_private() {
    let dir = closed_store();
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(dir.path()), 0o700);
    for (path, bytes) in files(dir.path()) {
        assert_eq!(mode(&path), 0o600);
        assert!(!bytes.windows(PASSWORD.len()).any(|window| window == PASSWORD));
    }
    let store = Store::open(&dir).unwrap();
    assert_eq!(store.load(Owner::Registry).await.unwrap(), stored());
    assert_eq!(store.load(model(1)).await.unwrap(), Stored::new());
}

#[test]
fn a_second_controller_is_refused_until_the_first_has_gone() {
    let parent = TempDir::new().unwrap();
    let dir = parent.path().join("made/on/demand");
    let first = Store::open(&dir).unwrap().clone();
    assert_eq!(Store::open(&dir).err(), Some(Error::Locked(dir.clone())));
    drop(first);
    assert!(Store::open(&dir).is_ok());
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let dir = closed_store();
    fs::write(dir.path().join(FORMAT_FILE), "2\n").unwrap();
    let before = files(dir.path());
    assert!(matches!(Store::open(&dir), Err(Error::NewerFormat { found: 2, .. })));
    assert!(files(dir.path()) == before);
}

#[tokio::test]
async fn a_missing_or_wrong_key_is_named_and_nothing_is_lost() {
    let dir = closed_store();
    let path = dir.path().join(KEY_FILE);
    let key = fs::read(&path).unwrap();
    fs::remove_file(&path).unwrap();
    assert_eq!(Store::open(&dir).err(), Some(Error::MissingKey(path.clone())));
    for wrong in [&[0; 32][..], b"short"] {
        fs::write(&path, wrong).unwrap();
        assert_eq!(Store::open(&dir).err(), Some(Error::WrongKey(path.clone())));
    }
    fs::write(&path, key).unwrap();
    assert_eq!(Store::open(&dir).unwrap().load(Owner::Registry).await.unwrap(), stored());
}

#[test]
fn a_database_that_is_cut_short_replaced_or_gone_is_not_taken_for_a_new_one() {
    let dir = closed_store();
    let path = dir.path().join(DATABASE_FILE);
    let good = fs::read(&path).unwrap();
    for bad in [&[][..], &good[..100], &good[..good.len() / 2], &[b'x'; 9000]] {
        fs::write(&path, bad).unwrap();
        let error = Store::open(&dir).err();
        assert!(matches!(error, Some(Error::Damaged { .. })), "{} bytes: {error:?}", bad.len());
    }
    fs::remove_file(&path).unwrap();
    assert!(matches!(Store::open(&dir), Err(Error::Damaged { .. })));
}

#[tokio::test]
async fn a_damaged_page_is_an_error_or_harmless() {
    let dir = closed_store();
    let path = dir.path().join(DATABASE_FILE);
    let good = fs::read(&path).unwrap();
    let mut refused = 0;
    for (page, _) in good.chunks(4096).enumerate().filter(|(_, page)| **page != [0; 4096]) {
        let mut bad = good.clone();
        bad[page * 4096..][2..60].fill(0xa5);
        fs::write(&path, bad).unwrap();
        match Store::open(&dir) {
            Ok(store) => assert_eq!(store.load(Owner::Registry).await.unwrap(), stored()),
            Err(Error::Damaged { .. }) => refused += 1,
            Err(other) => panic!("page {page}: {other}"),
        }
    }
    assert!(refused >= 3, "only {refused} pages mattered");
}

#[tokio::test]
async fn a_frozen_store_holds_commits_back_and_a_moved_one_never_opens() {
    let dir = closed_store();
    let store = Store::open(&dir).unwrap();
    let (owners, frozen) = store.freeze().await.unwrap();
    assert_eq!(owners, [(Owner::Registry, stored())].into());
    let mut commit = Box::pin(store.commit(model(1), vec![set("a", "1")]));
    assert!(futures_util::FutureExt::now_or_never(&mut commit).is_none());
    drop(frozen);
    commit.await.unwrap();
    drop(store);
    crate::mark_moved(dir.path()).unwrap();
    assert_eq!(Store::open(&dir).err(), Some(Error::Moved(dir.path().into())));
}

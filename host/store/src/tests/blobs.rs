use std::{
    fs,
    path::Path,
    time::{Duration, SystemTime},
};

use coven_model::Digest;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use tempfile::TempDir;
use tokio::io::AsyncReadExt;

use crate::{Blobs, Error};

fn hello() -> impl Stream<Item = Result<&'static str, &'static str>> {
    stream::iter([Ok("hel"), Ok(""), Ok("lo")])
}

fn arriving(dir: &Path) -> usize {
    fs::read_dir(dir.join("incoming")).unwrap().count()
}

#[tokio::test]
async fn a_blob_is_found_by_its_digest_until_it_is_removed() {
    let dir = TempDir::new().unwrap();
    let blobs = Blobs::open(&dir).unwrap();
    let digest = Digest::of("hello");
    for expected in [None, Some(digest)] {
        let blobs = blobs.clone();
        let put = tokio::spawn(async move { blobs.put(hello(), 5, expected).await });
        assert_eq!(put.await.unwrap(), Ok((digest, 5)));
    }
    assert!(blobs.contains(digest));
    assert_eq!(blobs.list().await.unwrap(), [digest]);

    let (mut file, size) = blobs.read(digest).await.unwrap();
    fs::remove_file(blobs.path(digest)).unwrap();
    let mut text = String::new();
    file.read_to_string(&mut text).await.unwrap();
    assert_eq!((text.as_str(), size), ("hello", 5));
    assert_eq!(blobs.read(digest).await.err(), Some(Error::NoBlob(digest)));
}

#[tokio::test]
async fn a_transfer_that_fails_or_is_dropped_leaves_nothing() {
    let dir = TempDir::new().unwrap();
    let blobs = Blobs::open(&dir).unwrap();
    let endless = stream::repeat(Ok::<_, &str>("data"));
    assert_eq!(blobs.put(endless, 99, None).await, Err(Error::TooLarge(99)));

    let (expected, found) = (Digest::of("other"), Digest::of("hello"));
    let wrong = blobs.put(hello(), 99, Some(expected)).await;
    assert_eq!(wrong, Err(Error::WrongDigest { expected, found }));

    let broken = blobs.put(hello().chain(stream::iter([Err("reset")])), 99, None).await;
    assert_eq!(broken, Err(Error::Interrupted("reset".into())));

    assert_eq!(blobs.put(hello().chain(stream::pending()), 99, None).now_or_never(), None);
    assert_eq!((blobs.list().await.unwrap(), arriving(dir.path())), (vec![], 0));
}

#[tokio::test]
async fn what_a_crash_left_is_cleaned_up() {
    let dir = TempDir::new().unwrap();
    let (digest, _) = Blobs::open(&dir).unwrap().put(hello(), 5, None).await.unwrap();
    fs::write(dir.path().join("incoming/half"), "hel").unwrap();
    assert!(Blobs::open(&dir).unwrap().contains(digest));
    assert_eq!(arriving(dir.path()), 0);
}

#[tokio::test]
async fn a_blob_goes_only_after_a_whole_grace_without_use() {
    let (dir, grace) = (TempDir::new().unwrap(), Duration::from_hours(1));
    let blobs = Blobs::open(&dir).unwrap();
    let texts = ["named", "renewed", "sent again", "unused"];
    let put = |text| blobs.put(stream::iter([Ok::<&str, &str>(text)]), 99, None);
    for text in texts {
        let file = fs::File::open(blobs.path(put(text).await.unwrap().0)).unwrap();
        file.set_modified(SystemTime::now() - 2 * grace).unwrap();
    }
    assert!(blobs.renew(Digest::of("renewed")));
    put("sent again").await.unwrap();

    assert_eq!(blobs.collect(&[Digest::of("named")].into(), grace), Ok(1));
    // The grace of one that is named no longer has only now begun.
    assert_eq!(blobs.collect(&[].into(), grace), Ok(0));
    assert_eq!(texts.map(|text| blobs.renew(Digest::of(text))), [true, true, true, false]);
}

#[tokio::test]
async fn a_blob_stays_for_as_long_as_it_is_pinned() {
    let dir = TempDir::new().unwrap();
    let blobs = Blobs::open(&dir).unwrap();
    let (digest, _) = blobs.put(hello(), 5, None).await.unwrap();
    let file = fs::File::open(blobs.path(digest)).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let pin = blobs.pin([digest].into());
    assert_eq!(blobs.collect(&[].into(), Duration::ZERO), Ok(0));
    drop(pin);
    assert_eq!(blobs.collect(&[].into(), Duration::ZERO), Ok(1));
}

//! Which files load, and what is kept of them.

use std::{fs, os::unix::fs::MetadataExt};

use super::{
    hostile::{CONTRACT, SOURCE, build, manifest},
    *,
};
use crate::{MAX_SIZE, inspect};

#[test]
fn inspecting_shows_what_a_plugin_is() {
    let bytes = hostile::component("");
    let found = inspect(&bytes).unwrap();
    assert_eq!(found.digest, coven_model::Digest::of(&bytes));
    assert_eq!(found.manifest.name, "hostile");
    assert!(found.imports.contains(&"wasi:cli/environment@0.2.0".into()));
    assert_eq!(found.exports, ["coven:provider/compute@0.1.0", "coven:provider/enrolment@0.1.0"]);
}

#[test]
fn a_file_that_is_no_plugin_is_refused_with_the_reason() {
    let cache = TempDir::new().unwrap();
    let sandbox = Sandbox::new(cache.path(), Vec::new()).unwrap();
    let good = hostile::component("");
    let bare = |body: &str| {
        wat::parse_str(format!(
            "(component (@custom \"coven-manifest\" {:?}) {body})",
            manifest("")
        ))
    };
    for (bytes, reason) in [
        (Vec::new(), "not a WebAssembly component"),
        (good[..good.len() / 2].into(), "damaged"),
        (vec![0; MAX_SIZE + 1], "over 64 MiB"),
        (wat::parse_str("(module)").unwrap(), "a core module"),
        (build(SOURCE, CONTRACT, "0.1.0", None), "no manifest"),
        (build(SOURCE, CONTRACT, "0.2.0", Some(&manifest(""))), "built for version 0.2.0"),
        (hostile::component("colour = 1"), "manifest, line 4"),
        (bare("").unwrap(), "does not export coven:provider/compute"),
        (bare("(@custom \"coven-manifest\" \"\")").unwrap(), "more than one manifest"),
        (bare("(import \"wasi:http/types@0.2.0\" (instance))").unwrap(), "does not offer"),
    ] {
        let refusal = inspect(&bytes).unwrap_err();
        assert!(refusal.message.contains(reason), "{reason}: {refusal}");
        assert_eq!(sandbox.load(bytes, Grants::default()).unwrap_err(), refusal);
    }
}

#[tokio::test]
async fn altered_code_and_wrong_types_do_not_compile() {
    let cache = TempDir::new().unwrap();
    let sandbox = Sandbox::new(cache.path(), Vec::new()).unwrap();
    let mut altered = hostile::component("");
    // The loop in `$spin` now branches to a label that it lacks.
    let spin = memchr::memmem::find(&altered, &[0x03, 0x40, 0x0c, 0x00, 0x0b]).unwrap();
    altered[spin + 3] = 9;
    assert!(inspect(&altered).unwrap_err().message.contains("damaged"));
    let contract = CONTRACT.replace("available: bool", "available: u8");
    let mistyped = build(SOURCE, &contract, "0.1.0", Some(&manifest("")));

    for (bytes, reason) in [(altered, "unknown label"), (mistyped, "`zones` does not fit")] {
        let refusal = sandbox.load(bytes, Grants::default()).unwrap().compile().await.unwrap_err();
        assert!(refusal.message.starts_with("plugin \"hostile\" does not load: "), "{refusal}");
        assert!(refusal.message.contains(reason), "{refusal}");
    }
}

#[tokio::test]
async fn compiled_code_is_reused_only_if_this_host_made_it() {
    let (rig, other_host) = (Rig::new(""), Rig::new(""));
    let file = |rig: &Rig, extension: &str| {
        let mut files = fs::read_dir(rig.cache.path()).unwrap().map(|it| it.unwrap().path());
        files.find(|path| path.extension().is_some_and(|it| it == extension))
    };
    assert_eq!(file(&rig, "code"), None, "loading compiles nothing");
    rig.plugin.compile().await.unwrap();
    other_host.plugin.compile().await.unwrap();
    let (code, tag) = (file(&rig, "code").unwrap(), file(&rig, "tag").unwrap());

    let recompiles = async || {
        // While the old file is open, a new one cannot get its number.
        let before = fs::File::open(&code).unwrap();
        let sandbox = Sandbox::new(rig.cache.path(), Vec::new()).unwrap();
        sandbox.load(hostile::component(""), Grants::default()).unwrap().compile().await.unwrap();
        before.metadata().unwrap().ino() != fs::metadata(&code).unwrap().ino()
    };
    assert!(!recompiles().await);
    fs::rename(file(&other_host, "code").unwrap(), &code).unwrap();
    fs::rename(file(&other_host, "tag").unwrap(), &tag).unwrap();
    assert!(recompiles().await);

    let mut altered = fs::read(&code).unwrap();
    altered[5000] ^= 1;
    fs::remove_file(&code).unwrap();
    fs::write(&code, altered).unwrap();
    assert!(recompiles().await);
}

#[tokio::test]
async fn an_ability_that_is_not_exported_is_unsupported() {
    let rig = Rig::new("");
    let provider = rig.provider(&rig.offline(), Act::Fetch, &[]);
    assert!(provider.has_enrolment() && !provider.has_firewall());
    assert_fails(provider.set_ingress("g", &[], &[]).await, ErrorKind::Unsupported, "set-ingress");
    // Spawning also proves that a call can move between threads.
    tokio::spawn(async move { provider.check().await }).await.unwrap().unwrap();
}

#[tokio::test]
async fn a_plugin_runs_even_if_its_code_cannot_be_kept() {
    let rig = Rig::new("");
    fs::remove_dir(rig.cache.path()).unwrap();
    assert_eq!(rig.act(&rig.offline(), Act::CountCalls, "").await.unwrap(), "1");
}

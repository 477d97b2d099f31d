use std::{
    fs::{self, File, Permissions},
    io::Write,
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
    time::SystemTime,
};

use coven_model::{
    Arch,
    charm::{Endpoint, Role, Scope},
    config::Value,
};
use tempfile::{NamedTempFile, TempDir};
use zip::{ZipWriter, write::SimpleFileOptions};

use super::*;

const METADATA: (&str, &str) = ("metadata.yaml", "name: db\n");

/// Entries are names and contents. Contents like `-> target` make a link.
fn archive(entries: &[(&str, &str)]) -> NamedTempFile {
    let mut zip = ZipWriter::new(NamedTempFile::new().unwrap());
    let options = SimpleFileOptions::default();
    for (name, contents) in entries {
        if let Some(target) = contents.strip_prefix("-> ") {
            zip.add_symlink(name, target, options).unwrap();
        } else {
            zip.start_file(name, options).unwrap();
            zip.write_all(contents.as_bytes()).unwrap();
        }
    }
    zip.finish().unwrap()
}

fn directory(entries: &[(&str, &str)]) -> TempDir {
    let dir = TempDir::new().unwrap();
    for (name, contents) in entries {
        let path = dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match contents.strip_prefix("-> ") {
            Some(target) => symlink(target, path).unwrap(),
            None => fs::write(path, contents).unwrap(),
        }
    }
    dir
}

fn with_metadata(rest: &str) -> Result<Charm, Refusal> {
    read(archive(&[("metadata.yaml", &format!("name: db\n{rest}"))]).path())
}

fn packed(dir: &TempDir) -> Result<NamedTempFile, Refusal> {
    let out = NamedTempFile::new().unwrap();
    pack(dir.path(), out.path()).map(|()| out)
}

#[test]
fn a_charm_is_read_from_its_three_files() {
    let metadata = "name: db\nsummary: old\nsummary: A database\nmaintainers: [x]\nseries: [focal]
provides: {db: pgsql}
requires: {logs: {interface: syslog, limit: 1, scope: container, optional: true}}
peers:
extra-bindings: {public: }
storage: {data: {type: filesystem}, wal: {type: block, multiple: {range: 0+}}}
resources: {dump: {type: file}}";
    let manifest = "bases:
- {name: ubuntu, channel: 24.10, architectures: [amd64, i386]}
- {name: ubuntu, channel: 22.04/stable, architectures: [arm64]}
- {name: ubuntu, channel: '24.10'}";
    let config = "options:
  version: {default: 1.10}
  empty: {type: string, default: ''}
  unset: {type: string, default: }
  blank: {type: int, default: ''}
  mode: {type: int, default: 0644}
  ratio: {type: float, default: 1}
  debug: {type: boolean, default: False}";
    let files = [("./metadata.yaml", metadata), ("manifest.yaml", manifest), ("src/c", config)];
    let charm =
        read(archive(&[&files[..], &[("config.yaml", "-> src/c")]].concat()).path()).unwrap();

    assert_eq!((charm.name.as_str(), &*charm.summary), ("db", "A database"));
    let logs = Endpoint {
        role: Role::Requirer,
        interface: "syslog".into(),
        scope: Scope::Container,
        limit: Some(1),
    };
    assert_eq!(charm.endpoints[&"logs".parse().unwrap()], logs);
    assert_eq!(coven_model::text::list(charm.bindings()), "db, juju-info, logs, public");
    assert_eq!(coven_model::text::list(&charm.bases), "ubuntu@24.10, ubuntu@22.04");
    assert_eq!(charm.architectures, [Arch::Amd64, Arch::Arm64].into());
    let counts = charm.storage.values().map(|spec| (spec.least, spec.most));
    assert_eq!(Vec::from_iter(counts), [(1, Some(1)), (0, None)]);
    assert_eq!(charm.resources[&"dump".parse().unwrap()].filename, "dump");
    assert_eq!(charm.unmet_assumption, None);
    for (option, default) in [
        ("version", Some(Value::String("1.10".into()))),
        ("empty", Some(Value::String(String::new()))),
        ("unset", None),
        ("blank", None),
        ("mode", Some(Value::Int(0o644))),
        ("ratio", Some(Value::Float(1.0))),
        ("debug", Some(Value::Boolean(false))),
    ] {
        assert_eq!(charm.options[option].default, default, "{option}");
    }
}

#[test]
fn bad_metadata_is_refused_with_its_place() {
    for (rest, message) in [
        ("provides: {a: x}\npeers: {a: x}", "line 3: peers.a: another endpoint has this name"),
        ("requires: {juju-info: juju-info}", "line 2: requires.juju-info: this name is reserved"),
        ("requires: {a: {limit: 1}}", "line 2: requires.a: \"interface\" is missing"),
        ("peers: {a: {interface: x, scope: z}}", "line 2: peers.a.scope: unknown value"),
        ("subordinate: true", "line 2: subordinate: a subordinate needs an endpoint"),
        ("storage: {a: {multiple: {range: 3-1}}}", "line 2: storage.a.multiple.range: this is not"),
        (
            "storage: {a: {type: filesystem, location: /a/../b}}",
            "line 2: storage.a.location: \"/a/",
        ),
        (
            "storage: {a: {type: filesystem, location: /var/lib/coven}}",
            "line 2: storage.a.location",
        ),
        ("storage: {a: {type: block, minimum-size: big}}", "line 2: storage.a.minimum-size: \"big"),
        ("resources: {../a: {type: file}}", "line 2: resources.../a: \"../a\" is not a valid"),
        ("resources: {a: {filename: ../b}}", "line 2: resources.a.filename: this is not the name"),
        ("resources: {a: {type: snap}}", "line 2: resources.a.type: unknown value"),
        ("assumes: [juju > 3]", "line 2: assumes[0]: this is not a range of versions"),
    ] {
        let refusal = with_metadata(rest).unwrap_err();
        assert!(refusal.message.starts_with(&format!("metadata.yaml: {message}")), "{refusal}");
    }
    let attaches = "subordinate: true\nrequires: {juju-info: {interface: a, scope: container}}";
    assert!(with_metadata(attaches).unwrap().subordinate);

    let config = ("config.yaml", "options:\n  port:\n    type: int\n    default: eighty");
    let refusal = read(archive(&[METADATA, config]).path()).unwrap_err();
    assert_eq!(
        refusal.message,
        "config.yaml: line 4: options.port.default: expected a whole number"
    );
}

#[test]
fn what_coven_cannot_run_is_named() {
    for (rest, reason) in [
        ("assumes: [juju, juju >= 3.1, juju<4]\nmin-juju-version: 2.9.0", None),
        ("assumes: [{any-of: [k8s-api, {all-of: [juju >= 2.9.44, juju < 3.10]}]}]", None),
        ("series: [precise, jammy]", None),
        ("assumes: [juju >= 4.0-beta1]", Some("acts as Juju 3.6")),
        ("assumes: [{any-of: [juju < 3, juju >= 3.7]}]", Some("\"juju < 3\"")),
        ("min-juju-version: 4.0.0", Some("\"juju >= 4.0.0\"")),
        ("assumes: [{all-of: [juju, magic]}]", Some("\"magic\"")),
        ("assumes: [k8s-api]", Some("Kubernetes")),
        ("containers: {web: {resource: image}}", Some("Kubernetes")),
        ("series: [kubernetes]", Some("Kubernetes")),
        ("series: [win10]", Some("none of its series")),
    ] {
        let unmet = with_metadata(rest).unwrap().unmet_assumption;
        assert_eq!(unmet.is_some(), reason.is_some(), "{rest}");
        assert!(unmet.unwrap_or_default().contains(reason.unwrap_or_default()), "{rest}");
    }
}

#[test]
fn a_directory_survives_packing_but_for_what_is_ignored() {
    let dir = directory(&[
        METADATA,
        (".jujuignore", "\u{feff}*.log\r\n!keep.log\r\n/tests/\r\n"),
        ("a.log", ""),
        ("keep.log", ""),
        ("tests/a", ""),
        (".git/HEAD", ""),
        ("build/out", "-> /etc"),
        ("revision", "7"),
        ("lib/build/tool", "#!/bin/sh"),
        ("hooks/install", "#!/bin/sh"),
        ("hooks/common.sh", ""),
        ("hooks/start", "-> ../lib/build/tool"),
    ]);
    let tool = dir.path().join("lib/build/tool");
    fs::set_permissions(&tool, Permissions::from_mode(0o700)).unwrap();
    let first = packed(&dir).unwrap();
    File::open(&tool).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    fs::set_permissions(&tool, Permissions::from_mode(0o775)).unwrap();
    assert_eq!(fs::read(&first).unwrap(), fs::read(packed(&dir).unwrap()).unwrap());

    let out = TempDir::new().unwrap();
    let kept = [
        "hooks/common.sh",
        "hooks/install",
        "hooks/start",
        "keep.log",
        "lib/build/tool",
        "metadata.yaml",
    ];
    assert_eq!(unpack(first.path(), out.path()).unwrap(), kept.map(PathBuf::from));
    let runs =
        |name| fs::metadata(out.path().join(name)).unwrap().permissions().mode() & 0o100 != 0;
    assert_eq!(kept.map(runs), [false, true, true, false, true, false]);
    assert!(out.path().join("hooks/start").is_symlink());
    assert_eq!(fs::read_to_string(out.path().join("hooks/start")).unwrap(), "#!/bin/sh");
}

#[test]
fn every_kind_of_hook_is_made_executable() {
    for name in ["dispatch", "hooks/db-relation-joined", "hooks/pre-series-upgrade"] {
        let out = TempDir::new().unwrap();
        unpack(archive(&[METADATA, (name, "#!/bin/sh")]).path(), out.path()).unwrap();
        let mode = fs::metadata(out.path().join(name)).unwrap().permissions().mode();
        assert_ne!(mode & 0o100, 0, "{name}");
    }
}

#[test]
fn a_directory_that_is_not_a_charm_says_what_to_do() {
    let source = ("charmcraft.yaml", "name: db");
    for entries in [&[source][..], &[source, METADATA, ("src/charm.py", "")]] {
        assert!(packed(&directory(entries)).unwrap_err().hint.unwrap().contains("charmcraft pack"));
    }
    assert!(packed(&directory(&[])).unwrap_err().message.ends_with("it has no metadata.yaml"));
    let refusal = packed(&directory(&[METADATA, ("lib", "-> ../lib")])).unwrap_err();
    assert_eq!(refusal.message, "\"lib\" in the charm is a link that leads outside it");
}

#[test]
fn an_archive_that_leaves_its_root_is_refused_before_anything_is_written() {
    for (entries, reason) in [
        (&[("../evil", "")][..], "leads outside"),
        (&[("a/../../evil", "")], "leads outside"),
        (&[("/evil", "")], "leads outside"),
        (&[("link", "-> /etc")], "leads outside"),
        (&[("a/link", "-> ../..")], "leads outside"),
        (&[("here", "-> ."), ("up", "-> here/..")], "leads outside"),
        (&[("a", "-> b"), ("b", "-> a")], "in a circle"),
        (&[("link", "-> a"), ("link/file", "")], "both a directory and not one"),
        (&[("./metadata.yaml", "name: other")], "there twice"),
    ] {
        let charm = archive(&[&[METADATA], entries].concat());
        let out = TempDir::new().unwrap();
        let refusal = unpack(charm.path(), out.path()).unwrap_err();
        assert!(refusal.message.contains(reason), "{entries:?}: {refusal}");
        assert_eq!(read(charm.path()), Err(refusal));
        assert_eq!(fs::read_dir(&out).unwrap().count(), 0);
    }
}

#[test]
fn a_zip_bomb_is_refused_whether_or_not_it_owns_up() {
    let zeros = "0".repeat(100_000);
    let charm = archive(&[METADATA, ("zeros", &zeros)]);
    let honest = fs::read(&charm).unwrap();
    for (declared, reason) in [(1_u32 << 30, "100 times its size"), (10, "not a sound zip")] {
        let mut bytes = honest.clone();
        for at in 0..bytes.len() {
            if bytes[at..].starts_with(&100_000_u32.to_le_bytes()) {
                bytes[at..][..4].copy_from_slice(&declared.to_le_bytes());
            }
        }
        fs::write(&charm, bytes).unwrap();
        let out = TempDir::new().unwrap();
        for refusal in [read(charm.path()).err(), unpack(charm.path(), out.path()).err()] {
            assert!(refusal.unwrap().message.contains(reason), "{declared}");
        }
        assert!(fs::read(out.path().join("zeros")).unwrap_or_default().len() <= 10);
    }
}

#[test]
fn a_damaged_archive_is_never_misread() {
    let charm = archive(&[METADATA, ("hooks/install", "#!/bin/sh\n")]);
    let (sound, expected) = (fs::read(&charm).unwrap(), read(charm.path()).unwrap());
    let mut refused = 0;
    for at in 0..sound.len() {
        let mut bytes = sound.clone();
        bytes[at] ^= 0xff;
        charm.reopen().unwrap().write_all(&bytes).unwrap();
        match read(charm.path()) {
            Ok(found) => assert_eq!(found, expected, "byte {at}"),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 40, "only {refused} bytes mattered");
}

#[test]
fn unpacking_over_an_older_charm_keeps_its_own_files_and_follows_no_link() {
    let outside = directory(&[("file", "untouched")]);
    let to_dir = format!("-> {}", outside.path().display());
    let to_file = format!("{to_dir}/file");
    let dir =
        directory(&[("lib", &to_dir), ("metadata.yaml", &to_file), ("a/b", ""), ("own", "1")]);
    unpack(archive(&[METADATA, ("lib/file", "new"), ("a", "file")]).path(), dir.path()).unwrap();

    let text = |dir: &TempDir, name| fs::read_to_string(dir.path().join(name)).unwrap();
    assert_eq!(["lib/file", "a", "own"].map(|name| text(&dir, name)), ["new", "file", "1"]);
    assert_eq!(text(&outside, "file"), "untouched");
}

#[test]
fn pruning_takes_only_what_the_new_charm_lacks_and_follows_no_link() {
    let outside = directory(&[("file", "untouched"), ("deep/file", "untouched")]);
    let link = format!("-> {}", outside.path().display());
    let shipped = ["both", "gone", "pkg/a.py", "data/seed", "lib/file", "lib/deep/file", "lost"];
    let old = archive(&shipped.map(|name| (name, "")));
    let dir = directory(&[
        ("both", ""),
        ("gone", ""),
        ("pkg/a.py", ""),
        ("pkg/__pycache__/a.pyc", ""),
        ("data/seed", ""),
        ("data/own", ""),
        ("lib", &link),
        (".unit-state.db", ""),
    ]);
    let [old, new] = [old, archive(&[("both", "")])].map(|charm| paths(charm.path()).unwrap());
    for _ in 0..2 {
        prune(dir.path(), &old, &new).unwrap();
        let is_there = |name: &str| dir.path().join(name).symlink_metadata().is_ok();
        assert_eq!([".unit-state.db", "both", "data/own"].map(is_there), [true; 3]);
        assert_eq!(["gone", "pkg", "data/seed", "lib"].map(is_there), [false; 4]);
    }
    assert!(["file", "deep/file"].iter().all(|name| outside.path().join(name).exists()));
}

#[test]
fn a_charm_is_held_to_its_limits_of_entries_and_size() {
    use super::layout::{Kind, Layout};
    let file = |size| Kind::File { size, mode: 0o644 };
    let (mut many, mut large) = (Layout::default(), Layout::default());
    for number in 0..MAX_ENTRIES {
        many.add(&number.to_string(), file(0)).unwrap();
    }
    large.add("large", file(MAX_UNPACKED)).unwrap();
    for mut layout in [many, large] {
        let refusal = layout.add("more", file(1)).unwrap_err();
        assert_eq!(refusal.message, "the charm has more than 200000 entries or 4 GiB");
    }
}

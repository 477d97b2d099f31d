//! Bundles from their text to a model, and back.

mod applying;
mod reading;

use std::{collections::BTreeMap, fs, path::Path};

use coven_model::{
    Digest, Model, Timestamp,
    bundle::{DeployBundle, DiffBundle, ExportBundle, Fetched, Outcome},
    charmhub::{CharmSource, ResolvedCharm},
    commands::{Command, Context},
    manifest::Manifest,
};
use serde::de::DeserializeOwned;
use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::{charm, yaml};

const CHARMS: [(&str, &str); 3] = [
    ("db", "provides: {db: sql}\npeers: {ring: ring}\nseries: [noble, jammy]"),
    ("web", "requires: {db: sql}\nstorage: {data: {type: filesystem}}"),
    ("logs", "subordinate: true\nrequires: {host: {interface: juju-info, scope: container}}"),
];
const OPTIONS: &str = "options: {title: {type: string, default: hi}, port: {type: int}}";

/// A directory with those charms, and a model.
struct Site {
    dir: TempDir,
    model: Model,
    charms: BTreeMap<Digest, ResolvedCharm>,
    manifest: Manifest,
    /// The flags for the next deployment.
    flags: DeployBundle,
}

fn empty_model() -> Model {
    let uuid = "0e6f1b9c-3f0a-4c5e-9d57-2b1f5a7c8e90";
    let config = coven_model::model_config::ModelConfig::default();
    let info = json!({
        "uuid": uuid, "controller": uuid, "name": "m", "owner": "admin", "cloud": "c",
        "life": "alive", "created": "2026-01-01T00:00:00Z", "config": config, "constraints": "",
        "ssh-keys": [],
    });
    Model::new(serde_json::from_value(info).unwrap())
}

/// Each with its hint, and without the directory.
fn messages(faults: Faults, dir: &Path) -> Vec<String> {
    let shown = |refusal: Refusal| format!("{refusal} | {}", refusal.hint.as_deref().unwrap_or(""));
    let inside = format!("{}/", dir.display());
    faults.into_refusals().into_iter().map(|it| shown(it).replace(&inside, "")).collect()
}

impl Site {
    fn new() -> Self {
        let manifest = "name='c'\nversion='1.0.0'\ncloud-type='c'\nconstraints=['mem']\n\
                        [[auth]]\ntype='empty'";
        let site = Self {
            dir: TempDir::new().unwrap(),
            model: empty_model(),
            charms: BTreeMap::new(),
            manifest: Manifest::from_toml(manifest).unwrap(),
            flags: DeployBundle::default(),
        };
        for (name, metadata) in CHARMS {
            site.write(&format!("{name}/metadata.yaml"), &format!("name: {name}\n{metadata}"));
            site.write(&format!("{name}/config.yaml"), OPTIONS);
        }
        site
    }

    fn write(&self, name: &str, text: &str) -> std::path::PathBuf {
        let path = self.dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    fn read(&self, text: &str) -> Reading {
        read(&Source::local(&self.write("b.yaml", text)).unwrap(), &[]).unwrap()
    }

    /// Does what the client does with the paths of charms.
    fn load(&mut self, text: &str) -> Reading {
        let mut reading = self.read(text);
        for named in reading.bundle.applications.values_mut().flat_map(|app| &mut app.charm) {
            let CharmRef::Path(path) = &named.value else { continue };
            let packed = self.dir.path().join("packed.charm");
            charm::pack(path, &packed).unwrap();
            let digest = Digest::of(fs::read(&packed).unwrap());
            self.charms.insert(digest, ResolvedCharm::local(charm::read(&packed).unwrap(), digest));
            named.value = CharmRef::Archive(digest);
        }
        reading
    }

    /// The changes, or the faults.
    fn deploy(&mut self, text: &str) -> Result<Vec<String>, Vec<String>> {
        let Reading { bundle, faults, .. } = self.load(text);
        let request = DeployBundle { bundle, ..std::mem::take(&mut self.flags) };
        let mut fetched = Fetched { faults, ..Fetched::default() };
        for (name, source) in request.charm_sources(&self.model, &mut fetched.faults) {
            if let CharmSource::Archive(digest) = source.value {
                fetched.charms.insert(name, self.charms[&digest].clone());
            }
        }
        let before = self.model.clone();
        let context = Context { now: Timestamp::UNIX_EPOCH, manifest: &self.manifest };
        match request.apply(&fetched, &mut self.model, context).unwrap() {
            Outcome::Changes(changes) => {
                assert_eq!(changes.is_empty(), self.model == before, "{changes:?}");
                Ok(changes.iter().map(ToString::to_string).collect())
            }
            Outcome::Faults(faults) => {
                assert!(self.model == before);
                Err(messages(faults, self.dir.path()))
            }
        }
    }

    fn command<C: Command + DeserializeOwned>(&mut self, fields: serde_json::Value) {
        let context = Context { now: Timestamp::UNIX_EPOCH, manifest: &self.manifest };
        let command: C = serde_json::from_value(fields).unwrap();
        command.apply(&mut self.model, context).unwrap();
    }

    fn diff(&mut self, text: &str) -> serde_json::Value {
        let Reading { bundle, faults, .. } = self.load(text);
        assert!(faults.is_empty(), "{faults:?}");
        let call = DiffBundle { bundle, annotations: true, ..DiffBundle::default() };
        json!(call.answer(&self.model).unwrap())["diff"].take()
    }

    fn export(&self) -> String {
        let export = ExportBundle::default().answer(&self.model).unwrap();
        let overlay = export.overlay.map(|overlay| yaml::to_string(&overlay).unwrap());
        format!("{}---\n{}", yaml::to_string(&export.bundle).unwrap(), overlay.unwrap_or_default())
    }

    /// Such as `db/0@1 web/0@1/lxd/0`.
    fn units(&self) -> String {
        let units = self.model.units.iter().map(|(name, unit)| format!("{name}@{}", unit.machine));
        units.collect::<Vec<_>>().join(" ")
    }
}

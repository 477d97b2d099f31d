//! A bundle, from its text to a model and back.

use coven_formats::{
    bundle::{Reading, Source, read},
    yaml,
};
use coven_model::{
    Digest, Model, Timestamp,
    bundle::{DeployBundle, DiffBundle, ExportBundle, Fetched, Outcome},
    charm::Charm,
    charmhub::ResolvedCharm,
    commands::Context,
    manifest::Manifest,
    model_config::ModelConfig,
};
use serde_json::json;

/// More take long to place, and prove nothing more.
const MAX_UNITS: u32 = 20;

fn empty_model() -> Model {
    let uuid = "0e6f1b9c-3f0a-4c5e-9d57-2b1f5a7c8e90";
    let info = json!({
        "uuid": uuid, "controller": uuid, "name": "m", "owner": "admin", "cloud": "c",
        "life": "alive", "created": Timestamp::UNIX_EPOCH, "config": ModelConfig::default(),
        "constraints": "", "ssh-keys": [],
    });
    Model::new(serde_json::from_value(info).unwrap())
}

/// It stands for every charm.
fn charm() -> ResolvedCharm {
    let endpoint = |role| json!({"role": role, "interface": "sql", "scope": "global"});
    let charm = json!({
        "name": "any", "summary": "", "subordinate": false, "extra-bindings": [], "bases": [],
        "architectures": [], "storage": {}, "resources": {},
        "endpoints": {"db": endpoint("provider"), "backend": endpoint("requirer")},
        "options": {"title": {"type": "string"}, "port": {"type": "int"}, "ratio": {"type": "float"}},
    });
    ResolvedCharm::local(serde_json::from_value::<Charm>(charm).unwrap(), Digest::of("any"))
}

/// Whether it could be deployed.
pub fn deploys(text: &str) -> bool {
    let Ok(Reading { bundle, faults, .. }) = read(&Source::published("b".into(), text.into()), &[])
    else {
        return false;
    };
    let (bundle, mut model) = (crate::survives_json(&bundle), empty_model());
    if bundle
        .applications
        .values()
        .any(|app| app.units.as_ref().is_some_and(|n| n.value > MAX_UNITS))
    {
        return false;
    }
    let request = DeployBundle { bundle: bundle.clone(), trust: true, ..DeployBundle::default() };
    let mut fetched = Fetched { faults, ..Fetched::default() };
    let sources = request.charm_sources(&model, &mut fetched.faults);
    fetched.charms.extend(sources.into_keys().map(|name| (name, charm())));
    let manifest = Manifest::from_toml(include_str!("../seeds/manifest/dev.toml")).unwrap();
    let context = Context { now: Timestamp::UNIX_EPOCH, manifest: &manifest };
    if !matches!(request.apply(&fetched, &mut model, context), Ok(Outcome::Changes(_))) {
        assert!(model == empty_model(), "a bundle with a fault has changed the model");
        return false;
    }
    DiffBundle { bundle, annotations: true, ..DiffBundle::default() }.answer(&model).unwrap();
    if let Ok(export) = ExportBundle::default().answer(&model) {
        let exported = yaml::to_string(&export.bundle).unwrap();
        read(&Source::published("exported".into(), exported), &[]).unwrap();
    }
    true
}

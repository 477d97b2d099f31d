//! What must hold of each parser, whatever it is given. A check panics if it does not.
//!
//! `make fuzz` runs these under libFuzzer, and `cargo test` on seeded changes to `seeds/`. An input
//! that once failed stays there.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod bundle;
#[cfg(test)]
mod tests;

use std::{
    fmt::{Debug, Display},
    str::FromStr,
};

use coven_formats::{clouds, credentials, yaml};
use coven_model::{
    Base, MachineId, Refusal, UnitName,
    boot::BootReport,
    charm::CharmUrl,
    charmhub::Channel,
    commands::{EndpointRef, UnitRef},
    constraints::Constraints,
    manifest::{Manifest, Permissions},
    offers::OfferUrl,
    placement::Placement,
    ports::PortRange,
    secrets::SecretUri,
    state::SshHost,
    storage::{Directive, StorageId},
    text::printable,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

/// Each has a directory of that name in `seeds/`.
pub fn parser(name: &str) -> fn(&str) {
    match name {
        "boot-log" => boot_log,
        "bundle" => |text| _ = bundle::deploys(text),
        "constraints" => |text| text.lines().for_each(constraints),
        "hook-tools" => |text| text.split("\n\n").for_each(hook_tool),
        "manifest" => manifest,
        "names" => |text| text.lines().for_each(names),
        "placement" => |text| text.lines().for_each(placement),
        "yaml" => documents,
        _ => panic!("there is no parser {name:?}"),
    }
}

/// What is accepted travels and is stored as its text, so that must read back as the same.
fn reads_back<T>(text: &str) -> Option<T>
where
    T: FromStr<Err = Refusal> + Display + Debug + PartialEq,
{
    let value: T = text.parse().ok()?;
    assert_eq!(value.to_string().parse::<T>().as_ref(), Ok(&value), "{text:?}");
    Some(value)
}

fn survives_json<T: Serialize + DeserializeOwned>(value: &T) -> T {
    let json = serde_json::to_string(value).unwrap();
    let again = serde_json::from_str(&json).unwrap_or_else(|why| panic!("{why}: {json}"));
    assert_eq!(serde_json::to_string(&again).unwrap(), json);
    again
}

fn constraints(text: &str) {
    let Some(given) = reads_back::<Constraints>(text) else { return };
    for inherited in ["", "mem=1G cores=2 zones=a", "instance-type=m1 arch=arm64"] {
        let merged = given.over(&inherited.parse().unwrap());
        let mut own = given.iter().filter(|(_, value)| !value.to_string().is_empty());
        assert!(own.all(|own| merged.iter().any(|it| it == own)), "{text:?} over {inherited:?}");
        let _ = (merged.hardware(), merged.zones(), merged.others());
    }
}

fn placement(text: &str) {
    reads_back::<Placement>(text);
    reads_back::<coven_model::bundle::Target>(text);
}

fn names(text: &str) {
    macro_rules! each {
        ($($kind:ty),*) => { $(reads_back::<$kind>(text);)* };
    }
    each!(Base, Channel, CharmUrl, Directive, EndpointRef, MachineId, OfferUrl, PortRange);
    each!(SecretUri, SshHost, StorageId, UnitName, UnitRef);
}

fn manifest(text: &str) {
    let Ok(manifest) = Manifest::from_toml(text) else { return };
    // An operator consents to these as they are shown, after the manifest has crossed the API.
    let permissions = Permissions::of(&manifest);
    assert_eq!(Permissions::of(&survives_json(&manifest)), permissions);
    for shown in permissions.iter().map(ToString::to_string) {
        assert_eq!(printable(&shown), shown);
    }
    assert!(manifest.auth_types().all(|name| manifest.auth_type(name).is_ok()));
    manifest.clouds().values().for_each(|cloud| drop(survives_json(cloud)));
}

/// A tool's name, and then one argument on each line.
fn hook_tool(text: &str) {
    // That would open files, or wait for standard input.
    if text.contains("file") {
        return;
    }
    let mut words = text.split('\n').map(String::from);
    let (name, words) = (words.next().unwrap_or_default(), Vec::from_iter(words));
    match coven_agent::check_tool_arguments(&name, words) {
        Ok(sent) => assert!(serde_json::from_slice::<Value>(&sent).is_ok(), "{text:?}"),
        Err(why) => assert!(!why.is_empty()),
    }
}

fn boot_log(text: &str) {
    let report = BootReport::parse(text);
    assert_eq!(BootReport::parse(&text.replace('\n', "\r\n")), report);
    // A console may show every line twice.
    let twice = BootReport::parse(&format!("{text}\n{text}"));
    assert_eq!((&twice.addresses, twice.stage), (&report.addresses, report.stage));
    assert!(report.addresses.len() <= 32);
    for kept in report.addresses.keys().chain(&report.trouble) {
        assert!(kept.len() <= 300 && printable(kept) == *kept, "{kept:?}");
    }
}

/// Whatever coven writes, it reads back as the same.
fn documents(text: &str) {
    let read = |text: &str| yaml::from_bytes::<Value>("file", text.as_bytes());
    for value in read(text).into_iter().chain([Value::from(text)]) {
        let written = yaml::to_string(&value).unwrap();
        assert_eq!(read(&written), Ok(value), "{written}");
    }
    if let Ok(found) = clouds::read("file", text.as_bytes()) {
        assert_eq!(clouds::read("file", clouds::write(&found).unwrap().as_bytes()), Ok(found));
    }
    if let Ok(found) = credentials::read("file", text.as_bytes()) {
        let written = credentials::write(&found).unwrap();
        assert_eq!(credentials::read("file", written.as_bytes()), Ok(found));
    }
}

//! Creating an instance, then starting it.
//!
//! A name is unique in its project, so however many creates land, there is one instance.

use std::collections::BTreeMap;

use coven_sdk::{Base, Error, ErrorKind, Result, Spec, Started, json, serde_json};
use serde::{Deserialize, Serialize};

use crate::Lxd;
use crate::api::{self, Device, Operation, Outcome};
use crate::instance::{self, Record};

const IMAGE_SERVER: &str = "https://cloud-images.ubuntu.com/releases";

/// How many creates may end unseen and leave nothing before that counts as a refusal.
const MAX_TRIES: u8 = 3;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    Creating {
        operation: String,
        tries: u8,
    },
    /// Stored before the instance first runs, so that one which has run is never made again.
    Created,
    Starting {
        operation: String,
    },
}

/// What the machine's charms ask for in their `lxd-profile.yaml`.
#[derive(Default, Deserialize)]
struct CharmProfile {
    config: BTreeMap<String, String>,
    devices: BTreeMap<String, Device>,
}

impl CharmProfile {
    fn of(spec: &Spec) -> Result<Self> {
        let read = spec.extra.get("coven.lxd-profile").map(serde_json::from_str).transpose();
        let malformed = |_| Error::invalid("the charms' LXD profile is malformed");
        Ok(read.map_err(malformed)?.unwrap_or_default())
    }
}

#[derive(Serialize)]
struct NewInstance<'a> {
    name: &'a str,
    #[serde(rename = "type")]
    kind: &'a str,
    profiles: Vec<&'a str>,
    source: Source<'a>,
    config: BTreeMap<String, String>,
    devices: BTreeMap<String, Device>,
    #[serde(skip_serializing_if = "Option::is_none")]
    instance_type: Option<&'a str>,
}

#[derive(Serialize)]
struct Source<'a> {
    #[serde(rename = "type")]
    kind: &'static str,
    #[serde(flatten)]
    image: Image<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Image<'a> {
    Remote { mode: &'static str, protocol: &'static str, server: &'a str, alias: String },
    Alias { alias: &'a str },
    Fingerprint { fingerprint: &'a str },
}

impl Lxd {
    pub fn advance(&self, spec: &Spec, step: Option<Step>) -> Result<Started> {
        let name = &instance::name_for(spec, &self.target.model_uuid);
        match step {
            None if self.exists(spec, name)? => created(),
            None => self.create(spec, name, 1),
            Some(Step::Creating { operation, tries }) => {
                self.await_creation(spec, name, operation, tries)
            }
            Some(Step::Created) => self.boot(spec, name),
            Some(Step::Starting { operation }) => match self.await_boot(name, operation)? {
                Some(started) => Ok(started),
                None => self.boot(spec, name),
            },
        }
    }

    fn own(&self, spec: &Spec, name: &str) -> Result<Option<Record>> {
        match api::find::<Record>(self.instance("GET", name))? {
            Some(record) if record.key_in(&self.target.model_uuid) != Some(&spec.key) => {
                Err(Error::invalid(format!("LXD has an instance {name} that coven did not make")))
            }
            found => Ok(found),
        }
    }

    fn exists(&self, spec: &Spec, name: &str) -> Result<bool> {
        Ok(self.own(spec, name)?.is_some())
    }

    fn create(&self, spec: &Spec, name: &str, tries: u8) -> Result<Started> {
        let member = spec.placement.as_ref().or(spec.zone.as_ref());
        let request = self.in_project("POST", "instances").query_if("target", member);
        match api::read::<Operation>(request.json(&self.describe(spec, name)?)) {
            Ok(operation) => self.await_creation(spec, name, operation.id, tries),
            // The member was never asked, so another may be.
            Err(error) if error.message.contains("Missing event connection") => {
                Err(error.with_kind(ErrorKind::NoCapacity).with_hint("see `lxc cluster list`"))
            }
            Err(error) => self.unless_beaten(spec, name, error),
        }
    }

    fn await_creation(&self, spec: &Spec, name: &str, id: String, tries: u8) -> Result<Started> {
        match self.outcome(&id)? {
            Outcome::Running(download) => {
                let doing = download.map(|progress| format!("fetching the image: {progress}"));
                let step = Step::Creating { operation: id, tries };
                Started::working(doing.as_deref().unwrap_or("creating the instance"), &step)
            }
            Outcome::Succeeded => created(),
            Outcome::Failed(error) => self.unless_beaten(spec, name, error),
            Outcome::Forgotten if self.exists(spec, name)? => created(),
            Outcome::Forgotten if tries < MAX_TRIES => self.create(spec, name, tries + 1),
            Outcome::Forgotten => Err(Error::invalid(format!(
                "LXD failed {MAX_TRIES} times to create {name}, and has forgotten why"
            ))
            .with_hint("watch `lxc monitor --type operation` during `coven retry-provisioning`")),
        }
    }

    /// A create also fails when an earlier one, whose reply was lost, has made the instance: for
    /// its name, or for the quota that it took.
    fn unless_beaten(&self, spec: &Spec, name: &str, error: Error) -> Result<Started> {
        let taken = error.message.contains("already exists");
        if (taken || error.kind == ErrorKind::Quota) && self.exists(spec, name)? {
            return created();
        }
        Err(if taken { error.with_kind(ErrorKind::Transient) } else { error })
    }

    fn boot(&self, spec: &Spec, name: &str) -> Result<Started> {
        let record = self.own(spec, name)?.ok_or_else(|| {
            Error::invalid(format!("instance {name} was created, but has since been deleted"))
                .with_hint("make another with `coven retry-provisioning`")
        })?;
        if !record.is_stopped() {
            return Ok(Started::Done(record.name));
        }
        let request = self.instance("PUT", name).path("state").json(&json!({"action": "start"}));
        match self.await_boot(name, api::read::<Operation>(request)?.id)? {
            Some(started) => Ok(started),
            None => created(),
        }
    }

    /// `None` when only the instance itself can say whether it started.
    fn await_boot(&self, name: &str, operation: String) -> Result<Option<Started>> {
        match self.outcome(&operation)? {
            Outcome::Running(_) => {
                Started::working("starting the instance", &Step::Starting { operation }).map(Some)
            }
            Outcome::Succeeded => Ok(Some(Started::Done(name.to_owned()))),
            Outcome::Forgotten => Ok(None),
            Outcome::Failed(error) if error.kind == ErrorKind::Transient => Ok(None),
            Outcome::Failed(error) if error.message.contains("already running") => Ok(None),
            Outcome::Failed(error) => Err(error),
        }
    }

    fn describe<'a>(&'a self, spec: &'a Spec, name: &'a str) -> Result<NewInstance<'a>> {
        let kind = spec.constraints.get("virt-type").unwrap_or("container");
        if !["container", "virtual-machine"].contains(&kind) {
            return Err(Error::invalid(format!("LXD has no virt-type {kind:?}"))
                .with_hint("use `container` or `virtual-machine`"));
        }
        let user_data = String::from_utf8(spec.user_data.clone())
            .map_err(|_| Error::invalid("LXD takes only text as user-data"))?;
        let marks = self.target.marks(&spec.key);
        // A profile is written for containers, and LXD refuses most of its keys in a virtual machine.
        let CharmProfile { mut config, mut devices } =
            if kind == "container" { CharmProfile::of(spec)? } else { CharmProfile::default() };
        devices.extend(self.root_disk(spec)?);
        config
            .extend(marks.iter().map(|&(mark, value)| (instance::config_key(mark), value.into())));
        config.insert("cloud-init.user-data".into(), user_data);
        // To LXD a limit of 0 is not "no minimum".
        if let Some(cores @ 1..) = spec.at_least.cores {
            config.insert("limits.cpu".into(), cores.to_string());
        }
        if let Some(memory @ 1..) = spec.at_least.memory_mib {
            config.insert("limits.memory".into(), format!("{memory}MiB"));
        }
        Ok(NewInstance {
            name,
            kind,
            profiles: self.profiles(),
            source: Source { kind: "image", image: self.image(spec)? },
            config,
            devices,
            instance_type: spec.constraints.get("instance-type"),
        })
    }

    fn image<'a>(&'a self, spec: &'a Spec) -> Result<Image<'a>> {
        if let Some(id) = spec.constraints.get("image-id") {
            let is_fingerprint = id.len() >= 12 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
            return Ok(match is_fingerprint {
                true => Image::Fingerprint { fingerprint: id },
                false => Image::Alias { alias: id },
            });
        }
        let Base { os: "ubuntu", version, .. } = Base::parse(&spec.base)? else {
            return Err(Error::invalid(format!("coven knows no LXD image for {}", spec.base))
                .with_hint("name an image that LXD already has with the constraint `image-id`"));
        };
        let arch = spec.at_least.arch.map(|arch| format!("/{}", arch.name()));
        Ok(Image::Remote {
            mode: "pull",
            protocol: "simplestreams",
            server: self.target.config.get("lxd-image-server").unwrap_or(IMAGE_SERVER),
            alias: format!("{version}{}", arch.unwrap_or_default()),
        })
    }

    /// An instance's device replaces its profile's whole, so this starts from a copy of that.
    fn root_disk(&self, spec: &Spec) -> Result<Option<(String, Device)>> {
        let size = spec.at_least.root_disk_mib.filter(|size| *size > 0);
        let pool = spec.constraints.get("root-disk-source");
        if size.is_none() && pool.is_none() {
            return Ok(None);
        }
        let inherited = self.profile_devices()?.into_iter().find(|(_, it)| instance::is_root(it));
        let (name, mut disk) = inherited.unwrap_or_else(|| ("root".into(), Device::new()));
        disk.extend([("type".into(), "disk".into()), ("path".into(), "/".into())]);
        disk.extend(size.map(|size| ("size".into(), format!("{size}MiB"))));
        disk.extend(pool.map(|pool| ("pool".into(), pool.into())));
        Ok(Some((name, disk)))
    }
}

fn created() -> Result<Started> {
    Started::working("starting the instance", &Step::Created)
}

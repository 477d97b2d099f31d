//! All that decides what a run asks of a plugin.

use std::{collections::BTreeMap, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use coven_model::{
    AttemptKey, Base, CloudName, ControllerUuid, CredentialName, MachineId, ModelUuid, Secret,
    cloud::{Cloud, Credential},
    config::Settings,
    provider::{Hardware, Spec},
};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Setup {
    pub cloud_name: CloudName,
    pub cloud: Cloud,
    pub region: Option<String>,
    pub credential_name: Option<CredentialName>,
    pub credential: Credential,
    pub config: Settings,
    pub base: Base,
    pub at_least: Hardware,
    /// The other constraints, by their CLI names.
    pub constraints: BTreeMap<String, String>,
    /// The zones that instances may start in. None listed means any.
    pub zones: Vec<String>,
    /// How long to wait for any one thing.
    pub timeout: Duration,
    pub cast: Cast,
}

/// The controllers and models that a run makes up, so that it touches nothing that was there.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Cast {
    pub(crate) own: Marks,
    pub(crate) stranger: Marks,
    seed: Uuid,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Marks {
    pub controller: ControllerUuid,
    pub model: ModelUuid,
}

impl Cast {
    pub fn random() -> Self {
        let marks = || Marks {
            controller: ControllerUuid(Uuid::new_v4()),
            model: ModelUuid(Uuid::new_v4()),
        };
        Self { own: marks(), stranger: marks(), seed: Uuid::new_v4() }
    }

    /// What the cloud's operator can find a run's instances by.
    pub fn models(&self) -> [ModelUuid; 2] {
        [self.own.model, self.stranger.model]
    }

    pub(crate) fn key(&self, number: u32) -> AttemptKey {
        AttemptKey::from_random(self.seed.as_u64_pair().1.wrapping_add(number.into()))
    }

    /// For a cloud that insists on one. It is random bytes, so nobody has its private half.
    fn ssh_key(&self) -> String {
        let header: &[u8] = b"\0\0\0\x0bssh-ed25519\0\0\0\x20";
        let half: &[u8] = self.seed.as_bytes();
        format!("ssh-ed25519 {}", BASE64_STANDARD.encode([header, half, half].concat()))
    }
}

impl Setup {
    pub(crate) fn spec(&self, model: ModelUuid, number: u32) -> Spec {
        let key = self.cast.key(number);
        Spec {
            hostname: Spec::hostname(model, MachineId::new(number), &key),
            extra: Default::default(),
            key,
            base: self.base.clone(),
            at_least: self.at_least,
            constraints: self.constraints.clone(),
            zone: None,
            placement: None,
            groups: Vec::new(),
            ssh_keys: vec![self.cast.ssh_key()],
            user_data: Secret::new("#cloud-config\n{\"runcmd\": [\"echo coven plugin test\"]}\n"),
        }
    }
}

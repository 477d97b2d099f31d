//! What a charm asks of the container that it runs in.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Refusal, charm::Charm, text};

/// The most that a charm's profile may hold, in bytes.
pub const MAX_PROFILE: usize = 64 << 10;

const ALLOWED_DEVICES: [&str; 4] = ["gpu", "unix-block", "unix-char", "usb"];
const RESERVED_KEYS: [&str; 3] = ["boot", "limits", "migration"];

/// The content of `lxd-profile.yaml`, in the form that LXD takes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LxdProfile {
    pub config: BTreeMap<String, String>,
    pub devices: BTreeMap<String, BTreeMap<String, String>>,
}

impl LxdProfile {
    pub fn is_empty(&self) -> bool {
        self.config.is_empty() && self.devices.is_empty()
    }

    /// The bytes in its keys and values.
    pub fn size(&self) -> usize {
        let pairs = self.config.iter().chain(self.devices.values().flatten());
        let names: usize = self.devices.keys().map(String::len).sum();
        names + pairs.map(|(key, value)| key.len() + value.len()).sum::<usize>()
    }

    /// As with LXD's own profiles, the later key or device replaces the earlier.
    pub(super) fn merge(&mut self, later: &Self) {
        self.config.extend(later.config.clone());
        self.devices.extend(later.devices.clone());
    }

    pub(super) fn includes(&self, other: &Self) -> bool {
        other.config.iter().all(|(key, value)| self.config.get(key) == Some(value))
            && other.devices.iter().all(|(name, device)| self.devices.get(name) == Some(device))
    }

    fn overreach(&self) -> Option<String> {
        let reserved = |key: &&String| RESERVED_KEYS.iter().any(|start| key.starts_with(start));
        let key = self.config.keys().find(reserved).map(|key| format!("sets {key:?}"));
        key.or_else(|| {
            let mut kinds = self.devices.values().filter_map(|device| device.get("type"));
            let kind = kinds.find(|kind| !ALLOWED_DEVICES.contains(&kind.as_str()))?;
            Some(format!("has a device of type {kind:?}"))
        })
    }
}

impl Charm {
    /// Holds the charm's `lxd-profile.yaml` to what Juju allows, unless `force` is given.
    pub fn check_lxd_profile(&self, force: bool) -> Result<(), Refusal> {
        let Some(deed) = self.lxd_profile.overreach().filter(|_| !force) else { return Ok(()) };
        let message = format!("the lxd-profile.yaml of charm \"{}\" {deed}", self.name);
        Err(Refusal::invalid(message).hint(format!(
            "a charm may set no key under {}, and add only devices of type {}; if you trust it \
             with the host, add --force",
            text::list(RESERVED_KEYS),
            text::list(ALLOWED_DEVICES)
        )))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_profile_is_held_to_jujus_list() {
        for (profile, allowed) in [
            (json!({"config": {"security.nesting": "true", "linux.kernel_modules": "ip"}}), true),
            (json!({"devices": {"kvm": {"type": "unix-char"}, "any": {}}}), true),
            (json!({"config": {"boot.autostart": "false"}}), false),
            (json!({"config": {"limits.memory": "1GB"}}), false),
            (json!({"config": {"migration.stateful": "true"}}), false),
            (json!({"devices": {"host": {"type": "disk", "source": "/"}}}), false),
        ] {
            let read: LxdProfile = serde_json::from_value(profile.clone()).unwrap();
            assert_eq!(read.overreach().is_none(), allowed, "{profile}");
        }
    }
}

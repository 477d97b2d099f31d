//! A machine's first boot: what it is given to run, and what it says back.

mod report;
#[cfg(test)]
mod rig;
#[cfg(test)]
mod tests;
mod user_data;

use std::{collections::BTreeMap, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::report::{BootReport, Stage, Verdict};
use crate::{Arch, Digest, MachineId, ModelUuid, Refusal, RefusalKind, Secret};

/// The name in the controller's certificate, whichever address it is reached at.
pub const SERVER_NAME: &str = "coven-controller";

/// Where the controller serves agents. What `uname -m` prints follows.
pub const AGENT_ROUTE: &str = "/v1/boot/agent/";

/// The [`Enrolment`] in JSON, relative to the machine's root: `$COVEN_ROOT`, or else `/`.
pub const ENROLMENT_PATH: &str = "var/lib/coven/enrolment.json";

/// More addresses to try, one to a line, for a machine that was stranded when a relay was added.
pub const RELAYS_PATH: &str = "var/lib/coven/relays";

/// The text of `coven-agent.service`.
pub const SYSTEMD_UNIT: &str = include_str!("boot/coven-agent.service");

/// All that an agent needs to join its controller.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Enrolment {
    /// Each is `host:port`, with an IPv6 address in brackets.
    pub addresses: Vec<String>,
    /// In PEM.
    pub ca_certificate: String,
    pub model: ModelUuid,
    pub machine: MachineId,
    pub token: Secret,
}

impl Enrolment {
    /// What follows `Bearer ` in the machine's `Authorization` header. [`Bearer`] reads it.
    pub fn bearer(&self) -> Secret {
        Secret::new(format!("{}.{}.{}", self.model, self.machine, self.token.expose()))
    }
}

/// Who a machine that has not yet joined claims to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bearer {
    pub model: ModelUuid,
    pub machine: MachineId,
    pub token: Secret,
}

impl FromStr for Bearer {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let parsed = || {
            let (model, rest) = text.split_once('.')?;
            let (machine, token) = rest.split_once('.')?;
            let token = Secret::new(token);
            Some(Self { model: model.parse().ok()?, machine: machine.parse().ok()?, token })
        };
        parsed().ok_or_else(|| {
            Refusal::new(RefusalKind::Unauthenticated, "the machine's token is malformed")
        })
    }
}

/// What a site without the internet gives its machines instead.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Site {
    /// The URL of a mirror of the distribution's archive.
    pub apt_mirror: Option<String>,
    /// The URL of a Snap Store Proxy.
    pub snap_proxy: Option<String>,
    /// In PEM, for the machine to trust.
    pub ca_certificates: Vec<String>,
}

/// An Ed25519 key for a machine's SSH server, as `ssh-keygen` writes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HostKey {
    pub private: Secret,
    pub public: String,
}

/// What one machine runs to become part of its model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FirstBoot {
    pub enrolment: Enrolment,
    pub agents: BTreeMap<Arch, Digest>,
    pub ssh_keys: Vec<String>,
    /// With none, the machine makes its own.
    pub host_key: Option<HostKey>,
    /// Shell text for a cloud that serves no console. It runs once for each distinct line that
    /// the script writes, with the whole line in `$1`, for at most 10 s.
    pub report: Option<String>,
    pub site: Site,
}

impl FirstBoot {
    /// A POSIX shell script that installs and starts the agent. It may be run from a file or from
    /// standard input, and holds the token. SSH keys and the site are left to [`Self::user_data`].
    ///
    /// It returns once the agent has started, or else after `$COVEN_BOOT_PATIENCE` seconds (60 by
    /// default), when it goes on trying in the background, unless `$COVEN_BOOT_GIVE_UP` is set.
    pub fn script(&self) -> String {
        let Enrolment { addresses, ca_certificate, machine, .. } = &self.enrolment;
        let digests = self.agents.iter().map(|(arch, sum)| format!("{}={sum}", arch.kernel_name()));
        let variables = [
            ("enrolment", serde_json::json!(self.enrolment).to_string()),
            ("ca_certificate", ca_certificate.clone()),
            ("machine", machine.slug()),
            ("bearer", self.enrolment.bearer().expose().into()),
            ("url", format!("https://{SERVER_NAME}{AGENT_ROUTE}")),
            ("digests", digests.collect::<Vec<_>>().join(" ")),
            ("report", self.report.clone().unwrap_or_default()),
            ("unit", SYSTEMD_UNIT.into()),
            ("keeper", compact(include_str!("boot/keep-agent.sh"))),
        ];
        let mut script = String::from("#!/bin/sh\n");
        for (name, value) in variables {
            // Unsetting it first keeps a secret out of the environment, should the name be there.
            script += &format!("unset {name}; {name}={}\n", crate::text::shell_word(&value));
        }
        let addresses: Vec<_> =
            addresses.iter().map(|address| crate::text::shell_word(address)).collect();
        script += &format!("set -- {}\n", addresses.join(" "));
        script + &compact(include_str!("boot/first-boot.sh"))
    }
}

/// Drops a script's comments and indentation, since clouds limit the size of user-data.
fn compact(script: &str) -> String {
    let code = script.lines().map(str::trim).filter(|l| !l.is_empty() && !l.starts_with('#'));
    code.flat_map(|line| [line, "\n"]).collect()
}

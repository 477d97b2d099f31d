//! Which agent a model's machines run, and the rules for changing a program.

use std::collections::BTreeMap;

use schemars::JsonSchema;
pub use semver::Version;
use serde::{Deserialize, Serialize};

use crate::{Arch, Digest, MachineId, Model, Refusal, Timestamp, registry::Registry, text};

/// The most bytes of an agent's own words that are kept.
const MAX_WORDS: usize = 1000;

/// The blob of the agent for each architecture.
pub type Agents = BTreeMap<Arch, Digest>;

/// The agents of a model that no longer simply has the controller's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub agents: Agents,
    /// What they are, if running agents are to become them. With none, only new machines get them.
    pub version: Option<Version>,
}

/// What one machine's agent is to become.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wanted {
    pub version: Version,
    pub digest: Digest,
}

/// What an agent says of itself, once it has been shown a [`Wanted`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub running: Digest,
    /// The agent that it could not become, and why.
    pub failure: Option<(Digest, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reported {
    pub report: Report,
    pub since: Timestamp,
}

/// Enough of a digest to tell two builds of one version apart.
pub fn build(digest: Digest) -> String {
    format!("{digest:.8}")
}

/// `what` reads like "the controller".
pub fn check_step(what: &str, from: &Version, to: &Version, force: bool) -> Result<(), Refusal> {
    if force || to.cmp_precedence(from).is_ge() {
        return Ok(());
    }
    Err(Refusal::conflict(format!("{what} runs {from}, so {to} would be a downgrade"))
        .hint("to go back all the same, add --force"))
}

impl Arch {
    /// How much of a file [`Self::of_program`] needs.
    pub const HEADER: u64 = 20;

    /// What a 64-bit Linux program was built for, by its ELF header.
    pub fn of_program(header: &[u8]) -> Option<Self> {
        match header.get(..Self::HEADER as usize)? {
            [0x7f, b'E', b'L', b'F', 2, 1, .., 62, 0] => Some(Self::Amd64),
            [0x7f, b'E', b'L', b'F', 2, 1, .., 183, 0] => Some(Self::Arm64),
            [0x7f, b'E', b'L', b'F', 2, 1, .., 21, 0] => Some(Self::Ppc64el),
            [0x7f, b'E', b'L', b'F', 2, 1, .., 243, 0] => Some(Self::Riscv64),
            [0x7f, b'E', b'L', b'F', 2, 2, .., 0, 22] => Some(Self::S390x),
            _ => None,
        }
    }
}

/// Has every agent of a model replace itself.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct UpgradeModel {
    /// Each agent checks that its new program says so too.
    pub version: Version,
    pub agents: Agents,
    pub force: bool,
    pub dry_run: bool,
}

impl UpgradeModel {
    /// Gives how many agents have yet to.
    pub fn apply(self, model: &mut Model, controller: &Version) -> Result<usize, Refusal> {
        let Self { version, agents, force, dry_run } = self;
        model.require_alive()?;
        if version.cmp_precedence(controller).is_gt() {
            let message =
                format!("the controller runs {controller}, which is older than {version}");
            return Err(Refusal::conflict(message).hint("run `coven upgrade-controller` first"));
        }
        for (id, machine) in model.machines.iter() {
            let Some(facts) = machine.facts() else {
                // Its first-boot script accepts only the agent that it was made for.
                if machine.join_token().is_some() && !force {
                    return Err(Refusal::conflict(format!("machine {id} is still starting")).hint(
                        "wait for it, or add --force and then `coven retry-provisioning` it",
                    ));
                }
                continue;
            };
            if let Some(arch) = facts.hardware.arch.filter(|arch| !agents.contains_key(arch)) {
                let message = format!("machine {id} needs an agent for {arch}");
                return Err(Refusal::invalid(message).hint("give one with --agent"));
            }
            if let Ok(running) = facts.agent_version.parse() {
                check_step(&format!("machine {id}"), &running, &version, force)?;
            }
        }
        let mut upgraded = model.clone();
        *upgraded.agent_target = Some(Target { agents, version: Some(version) });
        let due = upgraded.machines.keys().filter(|id| upgraded.awaits_agent(**id)).count();
        if !dry_run {
            *model = upgraded;
        }
        Ok(due)
    }
}

impl Registry {
    /// What a new machine of a model is given.
    pub fn agents_for(&self, model: &Model) -> Agents {
        let own = model.agent_target.iter().flat_map(|target| &target.agents);
        self.agents.iter().chain(own).map(|(arch, digest)| (*arch, *digest)).collect()
    }
}

impl Model {
    /// Keeps a model on the agents that it has been getting, before the controller's change.
    pub fn keep_agents(&mut self, agents: Agents) {
        self.agent_target.get_or_insert(Target { agents, version: None });
    }

    pub(crate) fn agent_blobs(&self) -> impl Iterator<Item = Digest> + use<'_> {
        self.agent_target.iter().flat_map(|target| target.agents.values().copied())
    }

    pub(crate) fn wanted_agent(&self, id: MachineId) -> Option<Wanted> {
        let target = self.agent_target.as_ref()?;
        let arch = self.machines.get(&id)?.facts()?.hardware.arch?;
        Some(Wanted { version: target.version.clone()?, digest: *target.agents.get(&arch)? })
    }

    /// Whether a machine's agent has yet to become the model's.
    pub(crate) fn awaits_agent(&self, id: MachineId) -> bool {
        let running = self.agent_reports.get(&id).map(|said| said.report.running);
        self.wanted_agent(id).is_some_and(|wanted| running != Some(wanted.digest))
    }

    pub(crate) fn hear_agent(&mut self, from: MachineId, mut report: Report, now: Timestamp) {
        if let Some((_, why)) = &mut report.failure {
            *why = text::excerpt(why, MAX_WORDS);
        }
        let is_news = self.agent_reports.get(&from).is_none_or(|old| old.report != report);
        if is_news && self.machines.contains(&from) {
            self.agent_reports.insert(from, Reported { report, since: now });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::status::tests::world::World;

    #[test]
    fn a_model_takes_only_agents_that_fit_its_machines_and_its_controller() {
        let zero = MachineId::new(0);
        let mut world = World::settled(1);
        let agent = world.model.machine_mut(zero).unwrap().agent.as_mut().unwrap();
        agent.facts.hardware.arch = Some(Arch::Arm64);
        for (version, arch, force, expected) in [
            ("0.2.0", Arch::Arm64, false, Ok(1)),
            ("0.1.0", Arch::Arm64, false, Ok(1)),
            ("0.0.9", Arch::Arm64, true, Ok(1)),
            ("0.0.9", Arch::Arm64, false, Err("would be a downgrade")),
            ("0.3.0", Arch::Arm64, true, Err("the controller runs 0.2.0")),
            ("0.2.0", Arch::Amd64, true, Err("needs an agent for arm64")),
        ] {
            let (mut model, digest) = (world.model.clone(), Digest::of(version));
            let (version, agents) = (version.parse().unwrap(), [(arch, digest)].into());
            let upgrade = UpgradeModel { version, agents, force, dry_run: false };
            let outcome = upgrade.apply(&mut model, &Version::new(0, 2, 0));
            match expected {
                Ok(due) => assert_eq!(outcome, Ok(due)),
                Err(words) => assert!(outcome.unwrap_err().message.contains(words), "{words}"),
            }
            assert_eq!(model.may_download(zero, digest), expected.is_ok());
            assert_eq!(model.blobs().contains(&digest), expected.is_ok());
        }
    }
}

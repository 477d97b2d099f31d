//! Describes each machine, unit and application.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    AppStatus, CloudState, Condition, Inputs, Integration, MachineState, MachineStatus,
    ModelStatus, Status, UnitState, UnitStatus,
    finding::{Cause, Finding},
    words::span,
};
use crate::{
    AppName, MachineId, RelationId, Timestamp, UnitName,
    boot::Stage,
    provider::{Hardware, InstanceState},
    state::{
        Activity, Application, Entity, Life, Machine, Origin, Relation, Side, Unit, Workload,
        WorkloadState,
    },
};

/// What holds up each machine that has a problem.
type HoldUps<'a> = BTreeMap<MachineId, &'a Finding>;

/// The whole model, as yet without its problems and what is unsettled.
pub fn status(inputs: &Inputs, findings: &[Finding]) -> Status {
    let (model, info) = (inputs.model, &inputs.model.info);
    let mut hold_ups = HoldUps::new();
    for finding in findings {
        if let Some(Entity::Machine(id)) = finding.entity {
            hold_ups.entry(id).or_insert(finding);
        }
    }
    let machine = |(id, machine): (&MachineId, _)| {
        (*id, inputs.machine(*id, machine, hold_ups.get(id).copied()))
    };
    let application =
        |(name, app): (&AppName, _)| (name.clone(), inputs.application(name, app, &hold_ups));
    Status {
        now: inputs.now,
        model: ModelStatus {
            name: info.name.clone(),
            controller: inputs.registry.info.name.clone(),
            cloud: info.cloud.clone(),
            cloud_type: inputs.cloud_type.clone(),
            region: info.region.clone(),
            life: info.life,
            created: info.created,
            migration: crate::migration::note(inputs).map(|(note, _)| note),
        },
        machines: model.machines.iter().map(machine).collect(),
        applications: model.applications.iter().map(application).collect(),
        saas: inputs.saas_rows(),
        offers: inputs.offer_rows(),
        integrations: model.relations.iter().map(|(id, r)| inputs.integration(*id, r)).collect(),
        storage: model.storage_status(),
        problems: Vec::new(),
        unsettled: Vec::new(),
    }
}

fn condition(workload: &Workload) -> Condition<WorkloadState> {
    Condition::new(workload.state, &workload.message, workload.since)
}

impl Inputs<'_> {
    fn machine(
        &self,
        id: MachineId,
        machine: &Machine,
        hold_up: Option<&Finding>,
    ) -> MachineStatus {
        let (instance, facts) = (machine.instance.as_ref(), machine.facts());
        let (cloud, cloud_word) = self.cloud_condition(id, machine);
        let message = self.machine_message(id, machine, hold_up);
        let agent = match (&machine.agent, self.down_since(id)) {
            (Some(_), Some(since)) => Condition::new(MachineState::Down, message, since),
            (Some(joined), None) => {
                let since = self.observed.agents.get(&id).map_or(joined.at, |seen| seen.since);
                Condition::new(MachineState::Started, message, since)
            }
            (None, _) if cloud.current == CloudState::ProvisioningError => {
                Condition::new(MachineState::Down, message, cloud.since)
            }
            (None, _) => Condition::new(MachineState::Pending, message, machine.created),
        };
        let instance_id = match &machine.origin {
            Origin::Manual { host, .. } => Some(format!("manual:{}", host.host)),
            Origin::Cloud => {
                let started = machine.started_instance();
                instance.map(|instance| &instance.id).or(started).map(ToString::to_string)
            }
        };
        let listed = instance.iter().flat_map(|instance| &instance.addresses).map(|a| a.ip);
        let mut seen = BTreeSet::new();
        let addresses = machine.public_address().into_iter().chain(machine.private_address());
        let sold = instance.map(|instance| instance.hardware).unwrap_or_default();
        let measured = facts.map(|facts| facts.hardware).unwrap_or_default();
        MachineStatus {
            life: machine.life,
            agent,
            cloud,
            cloud_word,
            instance_id,
            display_name: instance.and_then(|instance| instance.name.clone()),
            hostname: facts.map(|facts| facts.hostname.clone()),
            agent_version: facts.map(|facts| facts.agent_version.clone()),
            agent_build: (self.model.agent_reports.get(&id))
                .map(|said| crate::upgrade::build(said.report.running)),
            addresses: addresses.chain(listed).filter(|ip| seen.insert(*ip)).collect(),
            interfaces: facts.map(|facts| facts.interfaces.clone()).unwrap_or_default(),
            base: machine.base.clone(),
            zone: self.model.zone_of(id).map(String::from),
            constraints: machine.constraints.clone(),
            hardware: Hardware {
                arch: sold.arch.or(measured.arch),
                cores: sold.cores.or(measured.cores),
                memory_mib: sold.memory_mib.or(measured.memory_mib),
                root_disk_mib: sold.root_disk_mib.or(measured.root_disk_mib),
            },
        }
    }

    /// When the cloud last said something new about a machine.
    pub(super) fn cloud_since(&self, id: MachineId, machine: &Machine) -> Timestamp {
        let last = self.model.history_of(&Entity::Machine(id)).rfind(|e| e.side == Side::Cloud);
        last.map(|event| event.at).or(machine.running_since).unwrap_or(machine.created)
    }

    /// The cloud's side of a machine, and the cloud's own word for it.
    fn cloud_condition(
        &self,
        id: MachineId,
        machine: &Machine,
    ) -> (Condition<CloudState>, Option<String>) {
        let since = self.cloud_since(id, machine);
        let unlisted = |state, message: &str| (Condition::new(state, message, since), None);
        if machine.origin != Origin::Cloud {
            return unlisted(CloudState::Running, "Manually provisioned machine");
        }
        if let Some(since) = self.gone_since(machine) {
            let (state, message) = match machine.life {
                Life::Dying if machine.units.is_empty() => (CloudState::Terminating, ""),
                _ => (CloudState::ProvisioningError, "the cloud no longer lists its instance"),
            };
            return (Condition::new(state, message, since), Some("gone".into()));
        }
        let setback = machine.setback.as_ref().filter(|_| machine.agent.is_none());
        let is_starting = machine.attempt.as_ref().is_some_and(|attempt| attempt.started.is_none());
        match (&machine.instance, setback, &machine.attempt) {
            (_, Some(setback), _) if setback.retry_at.is_none() => {
                let state = CloudState::ProvisioningError;
                let word = machine.instance.as_ref().map(|instance| instance.status.clone());
                (Condition::new(state, &setback.error.message, since), word)
            }
            (Some(instance), ..) => {
                let state = match instance.state {
                    InstanceState::Pending => CloudState::Allocating,
                    InstanceState::Running => CloudState::Running,
                    InstanceState::Stopped => CloudState::Stopped,
                    InstanceState::Failed if is_starting => CloudState::Allocating,
                    InstanceState::Failed => CloudState::ProvisioningError,
                    InstanceState::Terminating => CloudState::Terminating,
                    InstanceState::Unknown => CloudState::Unknown,
                };
                let message = match &instance.detail {
                    Some(detail) => format!("{}: {detail}", instance.status),
                    None => instance.status.clone(),
                };
                (Condition::new(state, message, since), Some(instance.status.clone()))
            }
            (None, Some(setback), _) => unlisted(CloudState::Allocating, &setback.error.message),
            (None, None, Some(attempt)) => unlisted(CloudState::Allocating, &attempt.message),
            (None, None, None) => unlisted(CloudState::Pending, ""),
        }
    }

    /// What a machine is waiting for, and for how long.
    fn machine_message(&self, id: MachineId, machine: &Machine, found: Option<&Finding>) -> String {
        let age = |since| span(self.age(since));
        if found.is_none_or(|found| matches!(found.cause, Cause::OnHost(_)))
            && let Some(message) = self.container_message(id, machine)
        {
            return message;
        }
        if let Some(Finding { cause, since, retry, .. }) = found {
            let brief = cause.brief();
            return match (cause, retry) {
                (Cause::Cloud { .. }, Some(retry)) if retry.next.is_some() => {
                    format!("waiting for {}: {brief} ({})", age(*since), retry.describe(self.now))
                }
                (Cause::Cloud { .. }, _) if let Some(setback) = &machine.setback => {
                    setback.error.message.clone()
                }
                (Cause::SlowToStart, _) => format!("still starting after {}", age(*since)),
                (
                    Cause::CutOff(_)
                    | Cause::SlowToFetch
                    | Cause::AgentNotFetched
                    | Cause::AgentNotStarted
                    | Cause::NoContact
                    | Cause::AgentLost,
                    _,
                ) => format!("no contact for {}: {brief}", age(*since)),
                _ => brief.into(),
            };
        }
        if machine.life == Life::Dying {
            return "being removed".into();
        }
        if machine.agent.is_some() {
            return match self.down_since(id) {
                Some(since) => format!("no contact for {}", age(since)),
                None if let Some(base) = &machine.next_base => format!("being upgraded to {base}"),
                None if self.observed.is_connected(id) => String::new(),
                None => "waiting for its agent to connect".into(),
            };
        }
        if machine.origin != Origin::Cloud {
            return format!("waiting {} for its agent", age(machine.created));
        }
        if let Some(since) = machine.running_since {
            let stage = match self.boot_log(machine).and_then(|log| log.report.stage) {
                None => "",
                Some(Stage::Began) => ": fetching its agent",
                Some(Stage::AgentFetched) => ": starting its agent",
                Some(Stage::AgentStarted) => ": its agent is connecting",
            };
            return format!("booting for {}{stage}", age(since));
        }
        let step = match (&machine.setback, &machine.attempt) {
            (Some(setback), _) => {
                let retry = super::Retry { failures: setback.count, next: setback.retry_at };
                format!(": {} ({})", setback.error, retry.describe(self.now))
            }
            (None, Some(attempt)) if attempt.started.is_none() && !attempt.message.is_empty() => {
                format!(": {}", attempt.message)
            }
            _ => String::new(),
        };
        let began = machine.attempt.as_ref().map_or(machine.created, |attempt| attempt.began);
        let since = machine.setback.as_ref().map_or(began, |setback| setback.since.min(began));
        format!("starting for {}{step}", age(since))
    }

    fn application(&self, name: &AppName, app: &Application, hold_ups: &HoldUps) -> AppStatus {
        let row = |(name, unit): (&UnitName, &Unit)| {
            let hold_up = hold_ups.get(&unit.machine).copied();
            (name.clone(), self.unit(unit, app.leader.as_ref() == Some(name), hold_up))
        };
        let units: BTreeMap<_, _> = self.model.units_of(name).map(row).collect();
        let is_up = |unit: &&UnitStatus| {
            !matches!(unit.agent.current, UnitState::Allocating | UnitState::Lost)
        };
        let has_live_unit = units.values().filter(is_up).any(|unit| unit.life == Life::Alive);
        // Reversed, so that the first of the worst is taken.
        let worst = units.values().rev().map(|unit| &unit.workload).max_by_key(|set| set.current);
        let status = match (&app.status, worst) {
            (Some(set), _) if has_live_unit => condition(set),
            (_, Some(worst)) if has_live_unit || worst.current != WorkloadState::Active => {
                worst.clone()
            }
            (_, Some(worst)) => Condition::new(WorkloadState::Unknown, "no live unit", worst.since),
            (_, None) => Condition::new(WorkloadState::Unknown, "", app.created),
        };
        let leader = app.leader.as_ref().and_then(|leader| self.model.units.get(leader));
        let candidates = leader.into_iter().chain(self.model.units_of(name).map(|(_, unit)| unit));
        let version = candidates.map(|unit| &unit.workload_version).find(|text| !text.is_empty());
        let bindings = self.model.charm_of(name).map(|charm| charm.bindings()).unwrap_or_default();
        AppStatus {
            life: app.life,
            status,
            charm: app.charm.clone(),
            channel: app.origin.as_ref().map(|origin| origin.channel.clone()),
            base: app.base.clone(),
            exposed: app.exposure.is_exposed(),
            exposure: app.exposure.clone(),
            version: version.cloned().unwrap_or_default(),
            bindings: bindings.into_iter().collect(),
            subordinate: self.model.is_subordinate(name),
            subordinate_to: self.model.principals_of(name).cloned().collect(),
            units_up: units.values().filter(is_up).count(),
            units_wanted: units.len(),
            units,
        }
    }

    fn unit(&self, unit: &Unit, leader: bool, hold_up: Option<&Finding>) -> UnitStatus {
        let (id, since) = (unit.machine, unit.activity_since);
        let trouble = hold_up.map(|finding| format!(": {}", finding.cause.brief()));
        let trouble = trouble.unwrap_or_default();
        let lost = self.down_since(id).filter(|since| match unit.activity {
            Activity::Allocating => false,
            Activity::Rebooting => self.is_overdue(*since),
            _ => true,
        });
        let agent = match (lost, &unit.activity) {
            (Some(since), _) => {
                Condition::new(UnitState::Lost, "its agent is not connected", since)
            }
            (None, Activity::Allocating) => Condition::new(UnitState::Allocating, "", since),
            (None, Activity::Idle) => Condition::new(UnitState::Idle, "", since),
            (None, Activity::Rebooting) => {
                Condition::new(UnitState::Rebooting, "rebooting its machine", since)
            }
            (None, Activity::Stalled(why)) => Condition::new(UnitState::Failed, why, since),
            (None, Activity::Acting(action)) => {
                Condition::new(UnitState::Executing, format!("running action {action}"), since)
            }
            (None, Activity::Executing { hook, remote }) => {
                let remote = remote.as_ref().map(|unit| format!(" for {unit}")).unwrap_or_default();
                Condition::new(UnitState::Executing, format!("running {hook} hook{remote}"), since)
            }
        };
        let workload = match (unit.unresolved_failure(), lost, &unit.workload) {
            (Some(failure), ..) => {
                let message = format!("hook failed: \"{}\"", failure.hook);
                Condition::new(WorkloadState::Error, message, failure.since)
            }
            (None, Some(since), _) => {
                let message = match hold_up {
                    Some(finding) if finding.cause != Cause::AgentLost => {
                        format!("agent lost on machine {id}{trouble}")
                    }
                    _ => format!("agent lost on machine {id}"),
                };
                Condition::new(WorkloadState::Unknown, message, since)
            }
            (None, None, Some(set)) => condition(set),
            (None, None, None) => {
                let message = match self.observed.is_connected(id) {
                    true => "agent initialising".into(),
                    false => format!("waiting for machine {id}{trouble}"),
                };
                Condition::new(WorkloadState::Waiting, message, unit.created)
            }
        };
        UnitStatus {
            life: unit.life,
            workload,
            agent,
            hook: match &unit.activity {
                Activity::Executing { hook, .. } | Activity::Acting(hook) if lost.is_none() => {
                    Some(hook.clone())
                }
                _ => None,
            },
            leader,
            principal: unit.principal.clone(),
            upgrading_from: unit.upgrading_from.clone(),
            machine: id,
            address: self.model.machines.get(&id).and_then(Machine::public_address),
            ports: unit.ports.keys().copied().collect(),
        }
    }

    fn integration(&self, id: RelationId, relation: &Relation) -> Integration {
        if let Some((state, why)) = self.model.link_state(id) {
            let message = match state {
                crate::offers::LinkState::Joined => String::new(),
                _ if why.is_empty() => state.to_string(),
                _ => format!("{state}: {why}"),
            };
            return Integration { relation: relation.clone(), message };
        }
        let has_joined = |app| self.model.members_of(id, app).any(|(_, member)| member.in_scope);
        let message = match relation.life {
            Life::Dying => "broken",
            Life::Alive if has_joined(&relation.provider.app) => "",
            Life::Alive if has_joined(&relation.requirer.app) => "",
            Life::Alive => "joining",
        };
        Integration { relation: relation.clone(), message: message.into() }
    }
}

//! Groups like findings, and puts each group in words: cause, evidence and next step.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Inputs, Problem, Retry,
    finding::{Cause, Finding, Removal, is_loopback, nearest_miss},
    words::{self, sentence, span},
};
use crate::{MachineId, boot::Verdict, provider::ErrorKind, state::Entity, text};

/// How many differing accounts of one problem are shown.
const ACCOUNTS: usize = 3;

/// The machines that are connected, by the address that they dialled.
type Siblings<'a> = BTreeMap<&'a str, Vec<MachineId>>;

pub fn problems<'a>(inputs: &Inputs, findings: impl Iterator<Item = &'a Finding>) -> Vec<Problem> {
    let mut groups = BTreeMap::<&Cause, Vec<&Finding>>::new();
    for finding in findings {
        groups.entry(&finding.cause).or_default().push(finding);
    }
    let mut siblings = Siblings::new();
    for (id, contact) in &inputs.observed.agents {
        if contact.connected && inputs.model.machines.contains(id) {
            siblings.entry(&contact.via).or_default().push(*id);
        }
    }
    let explain = |(cause, findings): (&Cause, Vec<&Finding>)| {
        let entities = findings.iter().filter_map(|finding| finding.entity.clone()).collect();
        Group { inputs, siblings: &siblings, cause, findings, entities }.problem()
    };
    groups.into_iter().map(explain).collect()
}

struct Group<'a> {
    inputs: &'a Inputs<'a>,
    siblings: &'a Siblings<'a>,
    cause: &'a Cause,
    findings: Vec<&'a Finding>,
    entities: Vec<Entity>,
}

impl Group<'_> {
    fn problem(self) -> Problem {
        let now = self.inputs.now;
        let retry = self.findings.iter().filter_map(|finding| finding.retry).reduce(Retry::merge);
        let mut evidence = self.accounts();
        evidence.extend(self.context());
        let hints: BTreeSet<_> = self.findings.iter().flat_map(|finding| &finding.hint).collect();
        evidence.extend(
            hints.into_iter().take(ACCOUNTS).map(|hint| sentence(format_args!("Hint: {hint}"))),
        );
        evidence.extend(retry.map(|retry| format!("It {}.", retry.describe(now))));
        Problem {
            code: self.cause.code(),
            cause: self.cause(),
            evidence,
            next: self.next(),
            since: self.findings.iter().map(|finding| finding.since).min().unwrap_or(now),
            retry,
            fatal: self.cause.is_fatal(),
            entities: self.entities,
        }
    }

    fn pick<'w>(&self, one: &'w str, several: &'w str) -> &'w str {
        if self.entities.len() > 1 { several } else { one }
    }

    /// How long it has held for all of them.
    fn age(&self) -> String {
        let latest = self.findings.iter().map(|finding| finding.since).max();
        span(self.inputs.age(latest.unwrap_or(self.inputs.now)))
    }

    /// The entities as a command's arguments, or the first of very many.
    fn arguments(&self) -> String {
        self.entities.iter().take(12).map(Entity::to_string).collect::<Vec<_>>().join(" ")
    }

    fn first(&self) -> String {
        self.entities.first().map(Entity::to_string).unwrap_or_default()
    }

    /// The evidence of each finding, once where it is the same.
    fn accounts(&self) -> Vec<String> {
        let mut places = BTreeMap::new();
        let mut accounts = Vec::<(&[String], Vec<Entity>)>::new();
        for finding in &self.findings {
            let place = *places.entry(&finding.evidence).or_insert(accounts.len());
            if place == accounts.len() {
                accounts.push((&finding.evidence, Vec::new()));
            }
            accounts[place].1.extend(finding.entity.clone());
        }
        let mut lines = Vec::new();
        for (evidence, entities) in accounts.iter().take(ACCOUNTS) {
            let start = lines.len();
            lines.extend_from_slice(evidence);
            if let Some(line) = lines.get_mut(start)
                && !entities.is_empty()
                && entities.len() < self.entities.len()
            {
                *line = format!("({}) {line}", words::subject(entities));
            }
        }
        if accounts.len() > ACCOUNTS {
            lines.push("`coven why NAME` has the evidence on each of the others.".into());
        }
        lines
    }

    /// What the rest of the model adds to the evidence.
    fn context(&self) -> Option<String> {
        let reach = |address: &str, name: &str| {
            let machines = self.siblings.get(address)?;
            let verb = if machines.len() == 1 { "reaches" } else { "reach" };
            Some(format!(" {} {verb} {name}.", words::counted("Machine", machines)))
        };
        let others = || -> String {
            let addresses = self.siblings.keys().take(ACCOUNTS);
            match self.siblings.is_empty() {
                true => " No machine of this model is connected.".into(),
                false => addresses.filter_map(|address| reach(address, address)).collect(),
            }
        };
        match self.cause {
            Cause::CutOff(verdicts) => {
                let said = verdicts.iter().map(|(address, verdict)| format!("{address} {verdict}"));
                let same = verdicts.keys().next().filter(|_| verdicts.len() == 1);
                Some(format!(
                    "{} reported at boot: {}.{}",
                    self.pick("It", "They"),
                    text::list(said),
                    same.and_then(|address| reach(address, "it")).unwrap_or_else(others)
                ))
            }
            Cause::NoContact | Cause::AgentLost => Some(others().trim_start().into()),
            _ => None,
        }
    }

    /// Such as "deployed 12m ago", in the cloud's own word where that reads well.
    fn started(&self) -> String {
        let machine = match self.entities.first() {
            Some(Entity::Machine(id)) => self.inputs.model.machines.get(id),
            _ => None,
        };
        let instance = machine.and_then(|machine| machine.instance.as_ref());
        match instance.map(|instance| instance.status.to_lowercase()) {
            Some(word) if word == "deployed" => format!("{word} {} ago", self.age()),
            _ => format!("started {} ago", self.age()),
        }
    }

    fn cause(&self) -> String {
        let (age, started) = (self.age(), self.started());
        let agent_has = self.pick("its agent has", "their agents have");
        let instance = self.pick("its instance", "their instances");
        match self.cause {
            Cause::Cloud { kind, .. } => self.cloud_cause(*kind),
            Cause::DeploymentFailed => format!("the cloud reports that {instance} failed."),
            Cause::InstanceGone => format!("the cloud no longer has {instance}."),
            Cause::Unlisted => {
                format!("the cloud does not list {instance}, though {agent_has} stayed connected.")
            }
            Cause::InstanceStopped => format!("the cloud has had {instance} stopped for {age}."),
            Cause::SlowToStart => format!("the cloud is still starting {instance} after {age}."),
            Cause::CutOff(_) | Cause::NoContact => {
                format!("{started}, but {agent_has} never connected.")
            }
            Cause::SlowToFetch => format!("{started}, and first boot is still fetching the agent."),
            Cause::AgentNotFetched => format!("{started}, but first boot cannot fetch the agent."),
            Cause::AgentNotStarted => {
                format!("{started} and fetched the agent, but the agent has not started.")
            }
            Cause::AgentLost => format!("{agent_has} been out of contact for {age}."),
            Cause::OnHost(trouble) => trouble.cause().into(),
            Cause::Offer(trouble) => trouble.cause(),
            Cause::Upkeep(upkeep) => upkeep.cause().into(),
            Cause::Duplicates => {
                "the cloud made more than one instance, and they cannot be told apart.".into()
            }
            Cause::UnknownInstances => {
                "instances bear this model's mark, but it has no record of them.".into()
            }
            Cause::HookFailed { hook, .. } => format!("the {hook} hook failed."),
            Cause::HookSlow { hook, .. } => format!("the {hook} hook has been running for {age}."),
            Cause::UnitStalled => format!("{agent_has} been unable to go on for {age}."),
            Cause::StorageFailed => "a directory for storage cannot be made or deleted.".into(),
            Cause::RemovalBlocked(Removal::Unit) => {
                format!(
                    "cannot be removed until {} last hooks have run.",
                    self.pick("its", "their")
                )
            }
            Cause::RemovalBlocked(Removal::Relation(relation)) => {
                format!("yet to leave relation \"{relation}\", which blocks its removal.")
            }
            Cause::RemovalBlocked(Removal::Agent) => {
                format!("cannot be removed until {agent_has} come back to uninstall.")
            }
            Cause::RemovalBlocked(Removal::Instance) => {
                format!("cannot be removed until the cloud deletes {instance}.")
            }
        }
    }

    fn credential(&self) -> Option<&str> {
        let claim = self.inputs.registry.models.get(&self.inputs.model.info.uuid)?;
        claim.credential.as_ref().map(|id| id.name.as_str())
    }

    fn cloud_cause(&self, kind: ErrorKind) -> String {
        let cloud = format!("cloud \"{}\"", self.inputs.model.info.cloud);
        match kind {
            ErrorKind::Unauthorized => {
                let name = self.credential().map(|name| format!("credential \"{name}\""));
                let name = name.as_deref().unwrap_or("the controller");
                format!("{cloud} rejects {name}. Provisioning is paused until it is accepted.")
            }
            ErrorKind::NoCapacity => format!("{cloud} has no capacity that fits."),
            ErrorKind::Quota => format!("a quota on {cloud} is used up."),
            ErrorKind::Unreachable => format!("the controller cannot reach {cloud}."),
            ErrorKind::Transient => format!("{cloud} has been failing for {}.", self.age()),
            ErrorKind::Stopped => format!(
                "the {} plugin is stopped. Machines run on, but none is started or removed.",
                self.inputs.cloud_type
            ),
            ErrorKind::Faulty => format!("the {} plugin is failing.", self.inputs.cloud_type),
            ErrorKind::Invalid => format!("{cloud} cannot do what is asked."),
            ErrorKind::Denied => format!("a request to {cloud} is not permitted."),
            ErrorKind::Unsupported => format!("{cloud} does not support what is asked."),
        }
    }

    fn next(&self) -> String {
        let (all, first) = (self.arguments(), self.first());
        let replace = format!("`coven remove-machine --force {all}`");
        let agent_log = "`journalctl -u coven-agent`";
        let it = self.pick("it", "them");
        match self.cause {
            Cause::Cloud { kind, gave_up } => {
                let advice = self.cloud_advice(*kind);
                match gave_up {
                    true => format!(
                        "{advice} Then run `coven retry-provisioning {all}`; for another base, \
                         placement or constraints, run {replace} and add {it} anew, with any units."
                    ),
                    false => advice,
                }
            }
            Cause::DeploymentFailed | Cause::InstanceGone if !self.any_joined() => format!(
                "look for the reason on the cloud, then run `coven retry-provisioning {all}`."
            ),
            Cause::DeploymentFailed => format!("repair {it} on the cloud, or run {replace}."),
            Cause::InstanceGone => format!("run {replace}, and add any lost units again."),
            Cause::Unlisted => {
                format!(
                    "check that the credential can see {it}, and that coven's marks are on {it}."
                )
            }
            Cause::InstanceStopped => format!("start {it} on the cloud, or run {replace}."),
            Cause::SlowToStart => format!("look at {it} on the cloud, or give up with {replace}."),
            Cause::CutOff(verdicts) => match nearest_miss(verdicts) {
                Some((address, Verdict::Clock)) => self.network_advice(address, Verdict::Clock),
                Some((address, verdict)) => {
                    self.relay_advice().unwrap_or_else(|| self.network_advice(address, verdict))
                }
                None => format!("run `coven why {first}`."),
            },
            Cause::SlowToFetch => {
                "raise `agent-timeout` if the link to the controller is slow.".into()
            }
            Cause::AgentNotFetched => {
                "mend that on the machine or in its image. First boot keeps trying.".into()
            }
            Cause::AgentNotStarted => {
                format!("check that the image can run the agent, and read {agent_log} there.")
            }
            Cause::NoContact => {
                let addresses = self.inputs.registry.addresses_for(&self.inputs.model.info.cloud);
                let is_hopeless =
                    self.siblings.is_empty() && addresses.iter().all(|it| is_loopback(it));
                let advertise =
                    " No other computer can: give it an address with `coven advertise`.";
                format!(
                    "check that the machine can reach {}, and read /var/log/cloud-init-output.log \
                     and {agent_log} there.{}",
                    addresses.join(" or "),
                    if is_hopeless { advertise } else { "" }
                )
            }
            Cause::AgentLost => {
                format!("check the network and {agent_log} there, or give up with {replace}.")
            }
            Cause::OnHost(trouble) => trouble.next(&all),
            Cause::Offer(trouble) => trouble.next(&all),
            Cause::Upkeep(upkeep) => upkeep.next().into(),
            Cause::Duplicates => {
                "delete on the cloud those that the agent is not on. coven leaves them alone."
                    .into()
            }
            Cause::UnknownInstances => {
                "delete them on the cloud if they are not needed. coven leaves them alone.".into()
            }
            Cause::HookFailed { .. } => format!(
                "read `coven debug-log --replay --include {first}`, fix the cause, and run \
                 `coven resolved {all}`."
            ),
            Cause::HookSlow { .. } => format!(
                "read `coven debug-log --replay --include {first}`, or raise `hook-timeout`."
            ),
            Cause::UnitStalled => "mend that on the machine. The agent keeps trying.".into(),
            Cause::StorageFailed => "mend that on the machine, or give up with \
                 `coven remove-storage --force --no-destroy ID`. The agent keeps trying."
                .into(),
            Cause::RemovalBlocked(Removal::Unit) => {
                format!("mend that, or skip the hooks with `coven remove-unit --force {all}`.")
            }
            Cause::RemovalBlocked(Removal::Relation(relation)) if relation.contains(' ') => {
                format!(
                    "mend that, or skip the hooks with `coven remove-relation --force {relation}`."
                )
            }
            Cause::RemovalBlocked(Removal::Relation(_)) => {
                format!("mend that, or run `coven remove-unit --force {all}`.")
            }
            Cause::RemovalBlocked(Removal::Agent) => format!("bring {it} back, or run {replace}."),
            Cause::RemovalBlocked(Removal::Instance) => {
                "mend that on the cloud. coven keeps trying.".into()
            }
        }
    }

    fn any_joined(&self) -> bool {
        let machines = &self.inputs.model.machines;
        self.entities.iter().any(|entity| {
            matches!(entity, Entity::Machine(id) if machines.get(id).is_some_and(|m| m.agent.is_some()))
        })
    }

    fn cloud_advice(&self, kind: ErrorKind) -> String {
        let cloud = &self.inputs.model.info.cloud;
        let asks = match self.entities.is_empty() {
            true => String::new(),
            false => format!(" `coven why {}` shows what it asks for.", self.first()),
        };
        match kind {
            ErrorKind::Unauthorized => match self.credential() {
                Some(name) => {
                    format!("run `coven update-credential {cloud} {name}` with one that works.")
                }
                None => "give the controller access to the cloud.".into(),
            },
            ErrorKind::NoCapacity => format!("free some capacity, or ask for less.{asks}"),
            ErrorKind::Quota => "raise the quota, or remove what is not needed.".into(),
            ErrorKind::Unreachable => {
                format!("check the endpoint in `coven show-cloud {cloud}`, and the way to it.")
            }
            ErrorKind::Transient => "check the cloud's health. coven keeps trying.".into(),
            ErrorKind::Stopped => "see `coven plugins`, and add one that may run.".into(),
            ErrorKind::Faulty => {
                "read `coven debug-log --replay`, and tell the plugin's author.".into()
            }
            ErrorKind::Denied => {
                "allow the request, on the cloud or in the plugin's manifest.".into()
            }
            ErrorKind::Invalid | ErrorKind::Unsupported => {
                format!("check the constraints, base, placement and model config.{asks}")
            }
        }
    }

    /// What to do in place of all other advice on the network, if the cloud has a relay.
    fn relay_advice(&self) -> Option<String> {
        let Inputs { model, registry, .. } = self.inputs;
        let relay = registry.relays.get(&model.info.cloud)?;
        let (address, it) = (relay.addresses.first()?, self.pick("it", "them"));
        let was_started_earlier = |entity: &Entity| {
            let Entity::Machine(id) = entity else { return false };
            let attempt = model.machines.get(id).and_then(|machine| machine.attempt.as_ref());
            attempt.is_some_and(|attempt| attempt.began < relay.since)
        };
        Some(match self.entities.iter().all(was_started_earlier) {
            true => format!(
                "the cloud's relay came later. Start {it} afresh with `coven retry-provisioning {}`.",
                self.arguments()
            ),
            false => {
                format!("check `coven relays`, and the way from {it} to the relay at {address}.")
            }
        })
    }

    fn network_advice(&self, address: &str, verdict: Verdict) -> String {
        let (host, port) = address.rsplit_once(':').unwrap_or((address, ""));
        let it = self.pick("it", "them");
        let relay = "or run `coven add-relay`.";
        match verdict {
            Verdict::Clock => {
                "set the machine's clock (check NTP), or the controller's if that is wrong.".into()
            }
            Verdict::Rejected(_) => format!(
                "check that {address} is this controller, and that no proxy answers for it."
            ),
            _ if is_loopback(address) && !self.siblings.contains_key(address) => format!(
                "only the controller's own machine reaches {host}. Advertise another address and \
                 replace {it}, {relay}"
            ),
            Verdict::NoRoute => format!("give {it} a route to {host}, {relay}"),
            Verdict::Refused => {
                format!("check that {address} leads to the controller, past any firewall, {relay}")
            }
            Verdict::TimedOut | Verdict::Reached => {
                format!("allow TCP {port} from {it} to {host}, {relay}")
            }
            Verdict::Dns => format!("make {host} resolve on the cloud's network, {relay}"),
            Verdict::Tls => format!(
                "something other than this controller answers at {address}. Let TLS pass through \
                 untouched, {relay}"
            ),
            Verdict::CutOff => {
                format!("look for a proxy, firewall or wrong MTU on the way to {host}, {relay}")
            }
        }
    }
}

//! A probe is a model of one machine, which the controller removes at its verdict or its deadline.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Check, SLOW, Subject, Verdict, millis};
use crate::{
    MachineId, ModelUuid, Refusal, SignedDuration, Timestamp,
    config::Settings,
    registry::Registry,
    status::{Code, Inputs, Problem, ShowStatus},
    text,
};

pub const MACHINE: MachineId = MachineId::new(0);

/// How long a verdict is kept for a client that has yet to read it.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(24);

/// It is stored with its model's claim, so no crash can leave the model without its deadline.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    pub deadline: Timestamp,
    pub outcome: Option<Check>,
}

impl Probe {
    pub fn new(timeout: SignedDuration, now: Timestamp) -> Result<Self, Refusal> {
        let allowed = SignedDuration::from_secs(1)..=SignedDuration::from_hours(2);
        let deadline = now.checked_add(timeout).ok().filter(|_| allowed.contains(&timeout));
        let deadline =
            deadline.ok_or_else(|| Refusal::invalid("a probe may last from 1s to 2h"))?;
        Ok(Self { deadline, outcome: None })
    }
}

/// Has the cloud and the boot log read often enough to explain a failure before the deadline.
pub fn config(inherited: &Settings, timeout: SignedDuration) -> Settings {
    let at_most = |key: &str, seconds| {
        let given = inherited.get(key).and_then(|text| text::duration(text).ok());
        let limit = SignedDuration::from_secs((timeout.as_secs() / 4).clamp(1, seconds));
        (key.to_owned(), format!("{}ms", given.map_or(limit, |it| it.min(limit)).as_millis()))
    };
    [at_most("agent-timeout", 60), at_most("cloud-poll-interval", 15)].into()
}

impl Registry {
    pub fn add_probe(&mut self, model: ModelUuid, probe: Probe, now: Timestamp) {
        let models = &self.models;
        let is_recent = |probe: &Probe| now.duration_since(probe.deadline) < KEPT_FOR;
        self.probes.retain(|uuid, probe| models.contains(uuid) || is_recent(probe));
        self.probes.insert(model, probe);
    }
}

/// The verdict, once there is one. At the deadline there always is.
pub fn verdict(inputs: &Inputs, deadline: Timestamp) -> Option<Check> {
    let (observed, is_over) = (inputs.observed, inputs.now >= deadline);
    let round_trip = observed.round_trips.get(&MACHINE).copied();
    if let Some(contact) = observed.agents.get(&MACHINE)
        && (round_trip.is_some() || is_over)
    {
        return Some(reached(&contact.via, round_trip));
    }
    let problems = ShowStatus::default().answer(inputs).map(|it| it.problems).unwrap_or_default();
    let judged = problems.iter().find_map(|problem| Some((judge(problem.code)?, problem)));
    let silent = (Verdict::Unknown, "no instance called back in time");
    match (judged, problems.first()) {
        (Some((verdict, problem)), _) => Some(explained(verdict, problem)),
        _ if !is_over => None,
        (None, Some(problem)) => Some(explained(silent, problem)),
        (None, None) => Some(
            Check::new(Subject::Probe, silent.0, silent.1)
                .next("give it longer with --timeout".to_owned()),
        ),
    }
}

fn reached(via: &str, round_trip: Option<Duration>) -> Check {
    let detail = format!("reachable: an instance called back through {via}");
    let Some(round_trip) = round_trip else {
        return Check::new(Subject::Probe, Verdict::Ok, detail);
    };
    let verdict = if round_trip < SLOW { Verdict::Ok } else { Verdict::Warning };
    let detail = format!("{detail}, with a round trip of {}", millis(round_trip));
    Check::new(Subject::Probe, verdict, detail).timed(round_trip)
}

/// What a problem proves, unless waiting might still end it.
fn judge(code: Code) -> Option<(Verdict, &'static str)> {
    match code {
        Code::NoRoute
        | Code::ConnectionRefused
        | Code::ConnectionTimedOut
        | Code::ConnectionCutOff
        | Code::DnsFailed
        | Code::TlsFailed
        | Code::ClockSkew => {
            Some((Verdict::Failed, "unreachable: the instance cannot reach the controller"))
        }
        Code::BadCredential
        | Code::CloudUnreachable
        | Code::CloudRefused
        | Code::PluginFault
        | Code::PluginStopped
        | Code::NoCapacity
        | Code::Quota
        | Code::DeploymentFailed
        | Code::InstanceGone
        | Code::InstanceStopped => Some((Verdict::Unknown, "the cloud did not run an instance")),
        _ => None,
    }
}

fn explained((verdict, detail): (Verdict, &str), problem: &Problem) -> Check {
    let cause = format!("{}: {}", problem.subject(), problem.cause);
    let evidence = [cause].into_iter().chain(problem.evidence.iter().cloned()).collect();
    // Advice about the machine itself is of no use, since it is being removed.
    let next = Some(problem.next.clone()).filter(|next| {
        !["retry-provisioning", "remove-machine", "coven why"].iter().any(|it| next.contains(it))
    });
    Check { evidence, ..Check::new(Subject::Probe, verdict, detail) }.next(next)
}

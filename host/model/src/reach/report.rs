//! What `check-relation` found, and what to do about it.

use std::{collections::BTreeSet, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::MAX_TRIALS;
use crate::{
    AppName, Model, RelationId, UnitName, offers::tidy, ports::PortRange, state::RelationEnd, text,
};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "ConnectionOutcome")]
pub enum Outcome {
    Open,
    /// The machine answered that nothing listens.
    Refused,
    TimedOut,
    NoRoute,
    /// It should have been tried, and was not.
    Unknown,
    /// It cannot, or may not, be tried.
    Skipped,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Open => "open",
            Self::Refused => "refused",
            Self::TimedOut => "timed out",
            Self::NoRoute => "no route",
            Self::Unknown => "unknown",
            Self::Skipped => "skipped",
        })
    }
}

/// One connection. Of a range of ports, the first is tried.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Trial {
    pub from: UnitName,
    pub to: UnitName,
    /// As the relation's data gives it.
    pub address: String,
    pub ports: PortRange,
    pub outcome: Outcome,
    /// Why it was not made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Direction {
    pub from: AppName,
    pub to: AppName,
    pub trials: Vec<Trial>,
    /// How many more there would have been, without the limit.
    pub left_out: usize,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub outcome: Outcome,
    pub summary: String,
    pub next: String,
}

impl Direction {
    pub(super) fn new(from: &RelationEnd, to: &RelationEnd) -> Self {
        let (from, to) = (from.app.clone(), to.app.clone());
        Self { from, to, trials: Vec::new(), left_out: 0, findings: Vec::new() }
    }

    /// Takes another model's word for a direction, and puts it under this model's names.
    pub fn adopt(mut self, from: &RelationEnd, to: &RelationEnd) -> Self {
        self.trials.truncate(MAX_TRIALS);
        for trial in &mut self.trials {
            trial.from.app.clone_from(&from.app);
            trial.to.app.clone_from(&to.app);
            trial.address = tidy(&trial.address);
            trial.reason = trial.reason.as_deref().map(tidy);
        }
        Self { trials: self.trials, left_out: self.left_out, ..Self::new(from, to) }
    }

    /// Gives a finding for each way in which trials failed. `kept_out` is the
    /// [`Model::ingress_refusal`] of the side that they were aimed at.
    pub fn explain(&mut self, model: &Model, id: RelationId, kept_out: Option<&str>) {
        let Self { from, to, trials, .. } = &*self;
        let outcomes: BTreeSet<_> = trials.iter().map(|trial| trial.outcome).collect();
        let finding = |outcome: Outcome| {
            let these = || trials.iter().filter(move |trial| trial.outcome == outcome);
            let first = these().next()?;
            let ports = text::list(these().map(|trial| trial.ports).collect::<BTreeSet<_>>());
            let ports = text::shorten(&ports, 100);
            let (summary, next) = match outcome {
                Outcome::Open | Outcome::Skipped => return None,
                Outcome::Refused => (
                    format!("nothing listens for {from} at {to} on {ports}"),
                    format!(
                        "see that the workload of {} runs, that it listens on an address that {} \
                         leads to, and that no firewall rejects the connection",
                        first.to, first.address
                    ),
                ),
                Outcome::TimedOut => (
                    format!("a firewall blocks {from} -> {to} on {ports}"),
                    unblocking(model, id, first, kept_out),
                ),
                Outcome::NoRoute => (
                    format!("no route leads {from} -> {to} on {ports}"),
                    format!(
                        "see that {} is up at {}, and that no firewall rejects the connection; \
                         between networks it needs a public address or a tunnel",
                        first.to, first.address
                    ),
                ),
                Outcome::Unknown => (
                    format!("{from} -> {to} could not be tried on {ports}"),
                    format!(
                        "see to the machine of {}, with `coven status` in its model",
                        first.from
                    ),
                ),
            };
            Some(Finding { outcome, summary, next })
        };
        self.findings = outcomes.into_iter().filter_map(finding).collect();
    }
}

fn unblocking(model: &Model, id: RelationId, trial: &Trial, kept_out: Option<&str>) -> String {
    let (from, to) = (&trial.from.app, &trial.to.app);
    let Some(crossing) = model.crossing(id) else {
        return format!(
            "let it through on the machine of {}, and on whatever lies between it and {}",
            trial.to, trial.from
        );
    };
    if let Some(why) = kept_out {
        return format!(
            "in {to}'s model, {}: widen that option, or narrow {from}'s egress-subnets",
            tidy(why)
        );
    }
    let sources = model.egress_of(id, from).iter().map(ToString::to_string).collect::<Vec<_>>();
    let sources = text::shorten(&sources.join(","), 200).into_owned();
    match *to == crossing.near.app && !crossing.opens_near() {
        true => format!(
            "the relation opens nothing this way. If {from} has to connect to {to}, run \
             `coven expose {to} --to-cidrs {sources}`, and look for other firewalls on the way"
        ),
        false => format!(
            "let {sources} through the firewalls on the way. If {from}'s traffic leaves by another \
             address, give that to `coven model-config egress-subnets=CIDR` in its model, or to \
             `coven integrate --via`"
        ),
    }
}

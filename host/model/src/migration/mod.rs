//! Moving a model from one controller, the source, to another, the target.
//!
//! The source keeps a [`Migration`], does the work of its phase, and gives the outcome to
//! [`Migration::hear`]. The target keeps an [`Arrival`], and only answers. All work is safe to
//! repeat, so either may restart at any time.
//!
//! At most one of them runs the model. The source stops on entering [`Phase::Importing`], and the
//! target starts only when a source in [`Phase::Activating`] tells it to. The commit between the
//! two is the decision.

mod arrival;
mod departure;
mod handover;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub use self::{
    arrival::{Arrival, Mapping, Stage, Welcome},
    departure::Papers,
    handover::{Remnant, machines, note},
};
use crate::{
    MachineId, Refusal, RequestId, Secret, SignedDuration, Timestamp, Whereabouts, registry::Claim,
};

/// How long the source waits for a silent target, when it is free to give up.
pub const PATIENCE: SignedDuration = SignedDuration::from_mins(2);

crate::wire::named! {
    /// In order. Before the decision, any phase may lead to `Withdrawing` instead of the next.
    Phase {
        Checking = "checking",
        Proving = "proving",
        Copying = "copying",
        Importing = "importing",
        Activating = "activating",
        Redirecting = "redirecting",
        Done = "done",
        Withdrawing = "withdrawing",
        Withdrawn = "withdrawn",
    }
}

impl Phase {
    pub fn is_over(self) -> bool {
        matches!(self, Self::Done | Self::Withdrawn)
    }

    /// Whether the source holds the model, but must neither change it nor act for it.
    pub fn is_frozen(self) -> bool {
        matches!(self, Self::Importing | Self::Activating)
    }

    /// Whether the target is known to run the model.
    pub fn has_left(self) -> bool {
        matches!(self, Self::Redirecting | Self::Done)
    }

    fn is_undecided(self) -> bool {
        matches!(self, Self::Checking | Self::Proving | Self::Copying | Self::Importing)
    }

    pub fn doing(self) -> &'static str {
        match self {
            Self::Checking => "checking the target",
            Self::Proving => "having every agent try the target",
            Self::Copying => "copying charms and resources",
            Self::Importing => "importing the frozen model",
            Self::Activating => "activating the model",
            Self::Redirecting => "moving agents and re-marking instances",
            Self::Withdrawing => "clearing up at the target",
            Self::Done | Self::Withdrawn => "over",
        }
    }
}

/// The source's record of a model's latest migration. It outlives a model that has left.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Migration {
    pub id: RequestId,
    /// As it was when the migration began.
    pub claim: Claim,
    pub target: Whereabouts,
    /// What the target knows the source by. It is good for this migration alone.
    pub ticket: Secret,
    pub dry_run: bool,
    pub phase: Phase,
    pub since: Timestamp,
    pub welcome: Welcome,
    /// The machines whose agents have reached the target.
    pub proven: BTreeSet<MachineId>,
    pub waiting: Option<String>,
    /// Why it was withdrawn. Only a dry run is withdrawn without one.
    pub failure: Option<Refusal>,
}

/// What came of one try at a phase's work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    Welcomed(Welcome),
    Proven(BTreeSet<MachineId>),
    /// It may or may not have been done, and is worth trying again.
    Waiting(String),
    Refused(Refusal),
    /// The target has durably given up its copy, which it never ran.
    Discarded,
}

impl Migration {
    /// `waited` is how long every try has ended in [`Outcome::Waiting`].
    pub fn hear(&mut self, outcome: Outcome, waited: SignedDuration, now: Timestamp) {
        use Phase::*;
        let next = match (self.phase, outcome) {
            (Done | Withdrawn, _) => return,
            (Checking, Outcome::Welcomed(welcome)) => {
                self.welcome = welcome;
                Proving
            }
            (Proving, Outcome::Proven(proven)) => {
                self.proven = proven;
                if self.dry_run { Withdrawing } else { Copying }
            }
            (Copying, Outcome::Done) => Importing,
            (Importing, Outcome::Done) => Activating,
            (Activating, Outcome::Done) => Redirecting,
            (Redirecting, Outcome::Done) => Done,
            (Activating, Outcome::Discarded) => {
                return self.fail(Refusal::conflict("it was aborted at the target"), now);
            }
            // What the target keeps is never run, since nobody will tell it to.
            (Withdrawing, Outcome::Waiting(_)) if waited >= PATIENCE => Withdrawn,
            (Withdrawing, Outcome::Done | Outcome::Refused(_)) => Withdrawn,
            (phase, Outcome::Refused(why)) if phase.is_undecided() => return self.fail(why, now),
            (phase, Outcome::Waiting(why)) if phase.is_undecided() && waited >= PATIENCE => {
                let hint = "the source must be able to reach the target";
                return self.fail(Refusal::unavailable(why).hint(hint), now);
            }
            (_, Outcome::Waiting(why) | Outcome::Refused(Refusal { message: why, .. })) => {
                return self.waiting = Some(why);
            }
            _ => return,
        };
        self.enter(next, now);
    }

    pub fn abort(&mut self, now: Timestamp) -> Result<(), Refusal> {
        match self.phase {
            phase if phase.is_undecided() => self.fail(Refusal::conflict("it was aborted"), now),
            Phase::Withdrawing => self.enter(Phase::Withdrawn, now),
            Phase::Withdrawn => return Err(Refusal::conflict("the migration has ended")),
            _ => {
                let (model, target) = (&self.claim.name, &self.target.name);
                let message = format!("model \"{model}\" now belongs to controller \"{target}\"");
                return Err(Refusal::conflict(message).hint("let it finish, and migrate it back"));
            }
        }
        Ok(())
    }

    fn fail(&mut self, why: Refusal, now: Timestamp) {
        self.failure = Some(why);
        self.enter(Phase::Withdrawing, now);
    }

    fn enter(&mut self, phase: Phase, now: Timestamp) {
        (self.phase, self.since, self.waiting) = (phase, now, None);
        if !phase.is_undecided() {
            self.proven.clear();
        }
    }

    /// What it is doing and waiting for, on one line.
    pub fn progress(&self) -> String {
        let waiting = self.waiting.as_ref().map(|why| format!(": {}", one_line(why)));
        format!("{}{}", self.phase.doing(), waiting.unwrap_or_default())
    }

    /// What a change to the frozen model is told.
    pub fn frozen(&self) -> Refusal {
        let (model, target) = (&self.claim.name, &self.target.name);
        Refusal::unavailable(format!("model \"{model}\" is moving to controller \"{target}\""))
            .hint("try again when `coven migrate` has finished")
    }

    /// What a call about the model is told, once it has left.
    pub fn moved(&self) -> Refusal {
        self.moved_to(self.target.clone())
    }

    /// Like [`Self::moved`], with the addresses that are for machines.
    pub fn redirect(&self) -> Refusal {
        let addresses = self.welcome.addresses.clone();
        self.moved_to(Whereabouts { addresses, ..self.target.clone() })
    }

    fn moved_to(&self, target: Whereabouts) -> Refusal {
        let (model, name) = (&self.claim.name, &target.name);
        let message = format!("model \"{model}\" has moved to controller \"{name}\"");
        Refusal { moved: Some(Box::new(target)), ..Refusal::conflict(message) }
    }
}

fn one_line(text: &str) -> String {
    crate::text::shorten(&text.split_whitespace().collect::<Vec<_>>().join(" "), 400).into()
}

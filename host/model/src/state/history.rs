//! The recent statuses of each machine, unit and application.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Model;
use crate::{
    AppName, MachineId, Refusal, Timestamp, UnitName,
    wire::{self, as_text},
};

/// How many events are kept for each entity.
const KEPT: u64 = 50;

/// Written `0`, `db/0` or `db`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Entity {
    Machine(MachineId),
    Application(AppName),
    Unit(UnitName),
}

impl FromStr for Entity {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        if text.starts_with(|c: char| c.is_ascii_digit()) {
            text.parse().map(Self::Machine)
        } else if text.contains('/') {
            text.parse().map(Self::Unit)
        } else {
            text.parse().map(Self::Application)
        }
    }
}

impl fmt::Display for Entity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Machine(id) => id.fmt(f),
            Self::Application(name) => name.fmt(f),
            Self::Unit(name) => name.fmt(f),
        }
    }
}

as_text!(Entity, "db/0");

/// Whose status an event is about, by Juju's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "EventSide")]
pub enum Side {
    #[serde(rename = "workload")]
    Workload,
    #[serde(rename = "application")]
    Application,
    #[serde(rename = "juju-unit")]
    UnitAgent,
    #[serde(rename = "juju-machine")]
    MachineAgent,
    #[serde(rename = "machine")]
    Cloud,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    #[schemars(with = "wire::Time")]
    pub at: Timestamp,
    pub side: Side,
    pub status: String,
    pub message: String,
}

impl Event {
    pub fn new(at: Timestamp, side: Side, status: impl ToString, message: impl ToString) -> Self {
        Self { at, side, status: status.to_string(), message: message.to_string() }
    }
}

impl Model {
    /// Oldest first.
    pub fn history_of(&self, entity: &Entity) -> impl DoubleEndedIterator<Item = &Event> + use<'_> {
        self.numbered_history(entity).map(|(_, event)| event)
    }

    fn numbered_history(
        &self,
        entity: &Entity,
    ) -> impl DoubleEndedIterator<Item = (u64, &Event)> + use<'_> {
        let events = self.history.range((entity.clone(), 0)..=(entity.clone(), u64::MAX));
        events.map(|((_, number), event)| (*number, event))
    }

    pub(crate) fn record(&mut self, entity: Entity, event: Event) {
        let number = self.numbered_history(&entity).next_back().map_or(0, |(last, _)| last + 1);
        if let Some(oldest) = number.checked_sub(KEPT) {
            self.history.remove(&(entity.clone(), oldest));
        }
        self.history.insert((entity, number), event);
    }

    pub(crate) fn forget_history(&mut self, entity: &Entity) {
        let numbers: Vec<u64> = self.numbered_history(entity).map(|(number, _)| number).collect();
        for number in numbers {
            self.history.remove(&(entity.clone(), number));
        }
    }
}

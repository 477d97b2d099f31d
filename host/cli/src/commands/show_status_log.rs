use clap::{Args, ValueEnum};
use coven_api::calls::StatusLog;
use coven_model::{
    Refusal, SignedDuration, Timestamp,
    state::{Entity, Side},
};
use jiff::civil::Date;
use serde::Serialize;

use crate::{
    error::{Error, Result},
    session::ModelFlag,
    status::{Clock, tables},
    ui::Listing,
};

const DEFAULT_COUNT: usize = 20;

/// Show the recent statuses of a machine, unit or application
///
/// The last 50 of each are kept.
#[derive(Args)]
#[command(
    after_help = "Examples:\n  coven show-status-log db/0\n  coven show-status-log db/0 --type workload -n 5\n  coven show-status-log 3"
)]
pub struct ShowStatusLog {
    /// A machine, unit or application
    #[arg(value_name = "NAME")]
    entity: Entity,
    /// Whose statuses to show [default: all]
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<Kind>,
    /// Show the last so many [default: 20]
    #[arg(short = 'n', value_name = "COUNT", group = "extent")]
    count: Option<usize>,
    /// Show those of the last so many days
    #[arg(long, group = "extent")]
    days: Option<u16>,
    /// Show those from this day on
    #[arg(long, value_name = "YYYY-MM-DD", group = "extent")]
    from_date: Option<Date>,
    #[command(flatten)]
    model: ModelFlag,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    clock: Clock,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// A unit's workload and agent
    Unit,
    /// A unit's workload
    Workload,
    /// A unit's agent
    JujuUnit,
    /// A machine, as its cloud reports it
    Machine,
    /// A machine's agent
    JujuMachine,
    /// An application, as its leader sets it
    Application,
}

impl Kind {
    /// None if the entity has no statuses of this kind.
    fn sides(self, entity: &Entity) -> Option<&'static [Side]> {
        Some(match (self, entity) {
            (Self::Unit, Entity::Unit(_)) => &[Side::Workload, Side::UnitAgent],
            (Self::Workload, Entity::Unit(_)) => &[Side::Workload],
            (Self::JujuUnit, Entity::Unit(_)) => &[Side::UnitAgent],
            (Self::Machine, Entity::Machine(_)) => &[Side::Cloud],
            (Self::JujuMachine, Entity::Machine(_)) => &[Side::MachineAgent],
            (Self::Application, Entity::Application(_)) => &[Side::Application],
            _ => return None,
        })
    }
}

#[derive(Serialize)]
struct Entry<'a> {
    status: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    message: &'a str,
    since: Timestamp,
    r#type: Side,
}

impl ShowStatusLog {
    pub async fn run(self) -> Result {
        let mismatch = || {
            let message = format!("\"{}\" has no statuses of that type", self.entity);
            Error::usage(message, "leave out --type to see all that it has")
        };
        let sides = self.kind.map(|kind| kind.sides(&self.entity).ok_or_else(mismatch));
        let (sides, from) = (sides.transpose()?, self.earliest()?);
        let call = StatusLog { entity: self.entity };
        let mut events = self.model.open().await?.call(&call).await?;
        events.retain(|event| {
            sides.is_none_or(|sides| sides.contains(&event.side))
                && from.is_none_or(|from| from <= event.at)
        });
        if from.is_none() {
            events.drain(..events.len().saturating_sub(self.count.unwrap_or(DEFAULT_COUNT)));
        }
        let entries = events.iter().map(|event| Entry {
            status: &event.status,
            message: &event.message,
            since: event.at,
            r#type: event.side,
        });
        let table = || tables::history(&events, self.clock).unwrap_or_default();
        self.listing.show(&entries.collect::<Vec<_>>(), table)
    }

    fn earliest(&self) -> Result<Option<Timestamp>, Refusal> {
        let from = match (self.days, self.from_date) {
            (Some(days), _) => {
                Timestamp::now().checked_sub(SignedDuration::from_hours(24 * i64::from(days)))
            }
            (_, Some(date)) => date.to_zoned_datetime(self.clock.zone()).map(|day| day.timestamp()),
            _ => return Ok(None),
        };
        from.map(Some).map_err(|error| Refusal::invalid(format!("no such day: {error}")))
    }
}

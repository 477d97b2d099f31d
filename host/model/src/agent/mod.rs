//! What passes between the controller and a machine's agent: state one way, requests the other.

mod audience;
mod join;
mod request;
mod rosters;
mod serve;
mod task;
mod update;
mod view;

pub use audience::Audience;
pub use request::{Answer, Goal, GoalState, Request, Update, Writes};
pub use rosters::RosterChange;
pub use task::{TaskEvent, TaskView};
pub use view::{MachineView, ModelView, RelationView, Surroundings, UnitView, view};

/// The most that one relation bag, a unit's own data or a leader's settings may hold, in bytes.
pub const MAX_DATA: usize = 4 << 20;

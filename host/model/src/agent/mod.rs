//! What passes between the controller and a machine's agent: state one way, requests the other.

mod join;
mod request;
mod serve;
mod task;
mod update;
mod view;

pub use request::{Answer, Goal, GoalState, Request, Update, Writes};
pub use task::{TaskEvent, TaskView};
pub use view::{MachineView, ModelView, RelationView, Surroundings, UnitView, view};

/// The most that one relation bag, a unit's own data or a leader's settings may hold, in bytes.
pub const MAX_DATA: usize = 4 << 20;

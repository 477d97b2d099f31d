//! Calls that ask how a model is doing.

pub use coven_model::status::{ShowStatus, StatusLog, Why};
use coven_model::{
    state::Event,
    status::{Explanation, Status},
};

super::calls! { ModelCall:
    "status" ShowStatus => Status;
    "show-reasons" Why => Explanation;
    "status-log" StatusLog => Vec<Event>;
}

//! Calls that ask how a model is doing.

use std::collections::BTreeMap;

pub use coven_model::status::{ShowStatus, ShowUnits, StatusLog, Why};
use coven_model::{
    UnitName,
    state::Event,
    status::{Explanation, Status, UnitDetails},
};

super::calls! { ModelCall:
    "status" ShowStatus => Status;
    "show-units" ShowUnits => BTreeMap<UnitName, UnitDetails>;
    "show-reasons" Why => Explanation;
    "status-log" StatusLog => Vec<Event>;
}

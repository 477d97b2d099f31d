//! The commands of relations between models.

mod consume;
mod offer;
mod show;

pub use consume::{Consume, RemoveSaas};
use coven_model::ControllerName;
pub use offer::{Offer, RemoveOffer, ResumeRelation, SuspendRelation};
pub use show::{FindOffers, Offers, ShowOffer};

use crate::{
    error::{Error, Result},
    session::ControllerFlag,
};

/// The controller that an argument names, or else the flag.
fn either(named: Option<&ControllerName>, flag: &ControllerFlag) -> Result<Option<ControllerName>> {
    match (named, &flag.controller) {
        (Some(named), Some(other)) if named != other => Err(Error::usage(
            format!("both \"{named}\" and \"{other}\" are given as the controller"),
            "leave out --controller",
        )),
        (named, other) => Ok(named.or(other.as_ref()).cloned()),
    }
}

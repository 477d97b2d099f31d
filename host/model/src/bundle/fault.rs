//! Where in its files a bundle says something, and all that is wrong with it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Refusal;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Place {
    pub file: String,
    pub line: usize,
    /// Such as `applications.db.to[1]`. Empty for a whole document.
    pub key: String,
}

impl Place {
    pub fn holding<T>(self, value: T) -> Placed<T> {
        Placed { value, place: self }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: line {}", self.file, self.line)?;
        if self.key.is_empty() { Ok(()) } else { write!(f, ": {}", self.key) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Placed<T> {
    pub value: T,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
struct Fault {
    file: String,
    line: usize,
    refusal: Refusal,
}

/// Collects refusals, so that one run shows them all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Faults(Vec<Fault>);

impl Faults {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes a refusal whose message names its place already.
    pub fn keep(&mut self, place: Place, refusal: Refusal) {
        self.0.push(Fault { file: place.file, line: place.line, refusal });
    }

    pub fn add(&mut self, place: &Place, refusal: Refusal) {
        self.keep(place.clone(), refusal.at(place));
    }

    pub fn check<T>(&mut self, place: &Place, outcome: Result<T, Refusal>) -> Option<T> {
        outcome.map_err(|refusal| self.add(place, refusal)).ok()
    }

    pub fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    /// By file and line, each once.
    pub fn into_refusals(mut self) -> Vec<Refusal> {
        self.0.sort_by(|a, b| {
            (&a.file, a.line, &a.refusal.message).cmp(&(&b.file, b.line, &b.refusal.message))
        });
        self.0.dedup();
        self.0.into_iter().map(|fault| fault.refusal).collect()
    }
}

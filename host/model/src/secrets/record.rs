//! All that is kept about a secret, but for its content.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
};

use jiff::{Span, civil::DateTime, tz::TimeZone};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AppName, Refusal, RelationId, SignedDuration, Timestamp, UnitName, text,
    wire::{self, named},
};

const MAX_LABEL: usize = 1024;
const MAX_DESCRIPTION: usize = 4096;

/// Who owns a secret, or is given it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Party {
    /// The model's users. It sorts first.
    Model,
    Application(AppName),
    Unit(UnitName),
}

impl Party {
    pub fn app(&self) -> Option<&AppName> {
        match self {
            Self::Model => None,
            Self::Application(app) => Some(app),
            Self::Unit(unit) => Some(&unit.app),
        }
    }

    pub fn includes(&self, unit: &UnitName) -> bool {
        match self {
            Self::Model => false,
            Self::Application(app) => *app == unit.app,
            Self::Unit(own) => own == unit,
        }
    }

    /// Such as `application-db` or `unit-db-0`.
    pub fn tag(&self) -> String {
        match self {
            Self::Model => "model".into(),
            Self::Application(app) => format!("application-{app}"),
            Self::Unit(unit) => unit.tag(),
        }
    }
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Model => f.write_str("<model>"),
            Self::Application(app) => app.fmt(f),
            Self::Unit(unit) => unit.fmt(f),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Metadata {
    pub owner: Party,
    /// The owner's label, which for a user's secret is its name.
    pub label: Option<String>,
    pub description: Option<String>,
    pub rotation: Option<Rotation>,
    /// When `secret-rotate` is due.
    #[schemars(with = "Option<wire::Time>")]
    pub rotates: Option<Timestamp>,
    /// Whether old revisions go as soon as they have no reader.
    pub auto_prune: bool,
    #[schemars(with = "wire::Time")]
    pub created: Timestamp,
    #[schemars(with = "wire::Time")]
    pub updated: Timestamp,
    /// Never empty once it is stored: a secret goes with its last revision.
    pub revisions: BTreeMap<u32, RevisionInfo>,
    /// How many revisions it has ever had, so that no number is used twice.
    pub issued: u32,
    pub grants: BTreeSet<Grant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RevisionInfo {
    #[schemars(with = "wire::Time")]
    pub created: Timestamp,
    #[schemars(with = "wire::Time")]
    pub updated: Timestamp,
    #[schemars(with = "Option<wire::Time>")]
    pub expires: Option<Timestamp>,
}

impl Metadata {
    pub(super) fn new(owner: Party, now: Timestamp) -> Self {
        Self {
            owner,
            label: None,
            description: None,
            rotation: None,
            rotates: None,
            auto_prune: false,
            created: now,
            updated: now,
            revisions: BTreeMap::new(),
            issued: 0,
            grants: BTreeSet::new(),
        }
    }

    pub fn latest(&self) -> u32 {
        self.revisions.keys().next_back().copied().unwrap_or_default()
    }

    /// When the latest revision expires.
    pub fn expires(&self) -> Option<Timestamp> {
        self.revisions.values().next_back()?.expires
    }

    pub(super) fn add_revision(&mut self, now: Timestamp) -> u32 {
        self.issued += 1;
        let info = RevisionInfo { created: now, updated: now, expires: None };
        self.revisions.insert(self.issued, info);
        self.issued
    }

    /// Sets the fields that are given. Empty text unsets one.
    pub(super) fn set(&mut self, fields: &Fields, now: Timestamp) {
        let texts =
            [(&mut self.label, &fields.label), (&mut self.description, &fields.description)];
        for (field, given) in texts {
            if let Some(text) = given {
                *field = Some(text.clone()).filter(|text| !text.is_empty());
            }
        }
        self.rotation = fields.rotation.or(self.rotation);
        self.auto_prune = fields.auto_prune.unwrap_or(self.auto_prune);
        if let Some(latest) = self.revisions.values_mut().next_back()
            && fields.expires.is_some_and(|time| latest.expires != Some(time))
        {
            (latest.expires, latest.updated) = (fields.expires, now);
        }
    }
}

/// Changes to a secret's metadata. What is none stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Fields {
    pub label: Option<String>,
    pub description: Option<String>,
    /// For the latest revision.
    pub expires: Option<Timestamp>,
    pub rotation: Option<Rotation>,
    pub auto_prune: Option<bool>,
}

impl Fields {
    pub(super) fn check(&self) -> Result<(), Refusal> {
        if self.description.as_ref().is_some_and(|text| text.len() > MAX_DESCRIPTION) {
            let message = format!("the description is over {MAX_DESCRIPTION} bytes long");
            return Err(Refusal::invalid(message));
        }
        self.label.as_deref().map_or(Ok(()), check_label)
    }

    pub(super) fn or(self, earlier: Self) -> Self {
        Self {
            label: self.label.or(earlier.label),
            description: self.description.or(earlier.description),
            expires: self.expires.or(earlier.expires),
            rotation: self.rotation.or(earlier.rotation),
            auto_prune: self.auto_prune.or(earlier.auto_prune),
        }
    }
}

/// A label goes into a hook's environment.
pub(super) fn check_label(label: &str) -> Result<(), Refusal> {
    if label.len() > MAX_LABEL || label.contains(char::is_control) {
        return Err(Refusal::invalid(format!(
            "a secret's label or name takes up to {MAX_LABEL} bytes, and no control characters"
        )));
    }
    Ok(())
}

/// Leave to read a secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Grant {
    pub to: Party,
    /// What a charm's grant lasts as long as.
    pub relation: Option<RelationId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sharing {
    Grant(Grant),
    /// With no relation, it revokes the party's grants over every relation.
    Revoke(Grant),
}

impl Sharing {
    pub(super) fn apply(&self, grants: &mut BTreeSet<Grant>) {
        match self {
            Self::Grant(grant) => drop(grants.insert(grant.clone())),
            Self::Revoke(Grant { to, relation }) => grants.retain(|held| {
                held.to != *to || (relation.is_some() && held.relation != *relation)
            }),
        }
    }
}

/// The revision that a unit reads, and what it calls the secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pin {
    pub revision: u32,
    pub label: Option<String>,
}

named! {
    Rotation {
        Never = "never",
        Hourly = "hourly",
        Daily = "daily",
        Weekly = "weekly",
        Monthly = "monthly",
        Quarterly = "quarterly",
        Yearly = "yearly",
    }
}

impl Rotation {
    pub(super) fn next(self, now: Timestamp) -> Option<Timestamp> {
        let period = match self {
            Self::Never => return None,
            Self::Hourly => Span::new().hours(1),
            Self::Daily => Span::new().days(1),
            Self::Weekly => Span::new().weeks(1),
            Self::Monthly => Span::new().months(1),
            Self::Quarterly => Span::new().months(3),
            Self::Yearly => Span::new().years(1),
        };
        Some(now.to_zoned_datetime(TimeZone::UTC).checked_add(period).ok()?.timestamp())
    }
}

impl FromStr for Rotation {
    type Err = Refusal;

    fn from_str(word: &str) -> Result<Self, Refusal> {
        Self::ALL.iter().copied().find(|policy| policy.as_str() == word).ok_or_else(|| {
            let all = text::list(Self::ALL);
            Refusal::invalid(format!("rotate policy {word:?} not valid: use one of {all}"))
        })
    }
}

/// Reads a time, which is in UTC unless it says otherwise, or a duration from `now`.
pub fn expiry(text: &str, now: Timestamp) -> Result<Timestamp, Refusal> {
    let in_utc =
        || Some(text.parse::<DateTime>().ok()?.to_zoned_datetime(TimeZone::UTC).ok()?.timestamp());
    let from_now = || {
        let wait = text.parse().ok().filter(|wait: &SignedDuration| !wait.is_negative())?;
        now.checked_add(wait).ok()
    };
    text.parse().ok().or_else(in_utc).or_else(from_now).map(whole_seconds).ok_or_else(|| {
        Refusal::invalid(format!(
            "expire time or duration {text:?} not valid: write it like 2030-01-31T12:00:00Z or 24h"
        ))
    })
}

/// Clients parse a secret's times, and not all of them take a fraction.
pub(super) fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

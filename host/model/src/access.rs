//! The levels of access that a user can hold, and that a request can need.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Refusal, Secret, text};

/// A ladder, on which each level includes those below it.
pub trait Level: Copy + Ord + fmt::Display + 'static {
    /// From the least.
    const ALL: &'static [Self];

    /// What is left when this level is revoked.
    fn below(self) -> Option<Self> {
        Self::ALL.iter().copied().rfind(|level| *level < self)
    }
}

macro_rules! levels {
    ($name:ident, $of:literal: $($level:ident $word:literal),*) => {
        #[doc = concat!("What a user may do with ", $of, ".")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        pub enum $name {
            $(#[serde(rename = $word)] $level,)*
        }

        impl Level for $name {
            const ALL: &'static [Self] = &[$(Self::$level),*];
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$level => $word,)*
                })
            }
        }

        impl FromStr for $name {
            type Err = Refusal;

            fn from_str(word: &str) -> Result<Self, Refusal> {
                match word {
                    $($word => Ok(Self::$level),)*
                    _ => Err(Refusal::invalid(format!("{word:?} is no level of access to {}", $of))
                        .hint(format!("the levels are {}", text::list(Self::ALL)))),
                }
            }
        }
    };
}

levels!(ControllerAccess, "a controller": Login "login", Superuser "superuser");
levels!(ModelAccess, "a model": Read "read", Write "write", Admin "admin");
levels!(OfferAccess, "an offer": Read "read", Consume "consume", Admin "admin");
levels!(CloudAccess, "a cloud": AddModel "add-model", Admin "admin");

/// What a route asks of its caller. A superuser has all that a user can have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Need {
    /// Anyone gets in. The handler checks whatever else the request carries, such as a password.
    Nothing,
    /// A machine's key or join token.
    Machine,
    /// Any user. The handler checks their access to what the request names.
    Login,
    /// Read access to the model in the path.
    Read,
    /// Write access to the model in the path.
    Write,
    /// Admin access to the model in the path.
    Admin,
    #[default]
    Superuser,
}

pub fn check_password(password: &Secret) -> Result<(), Refusal> {
    match password.expose().chars().count() {
        8..=1024 => Ok(()),
        _ => Err(Refusal::invalid("a password has from 8 to 1024 characters")),
    }
}

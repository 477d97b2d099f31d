//! Where the operator wants a unit or a machine.

use std::{fmt, str::FromStr};

use crate::{MachineId, Refusal, ids::as_text};

const MAX_TEXT: usize = 256;

/// One item of `--to`, or the argument of `add-machine`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Placement {
    Machine(MachineId),
    /// A new machine in this zone.
    Zone(String),
    /// A new machine, wherever the cloud's plugin takes this to mean.
    Cloud(String),
}

impl FromStr for Placement {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let text = text.trim();
        if text.is_empty() || text.len() > MAX_TEXT || text.contains(char::is_control) {
            let shown = crate::text::shorten(text, 40);
            return Err(Refusal::invalid(format!("{shown:?} is not a valid placement"))
                .hint("give a machine's number, zone=NAME, or a host that the cloud knows"));
        }
        if text.split([':', '/']).any(|part| ["lxd", "lxc", "kvm"].contains(&part)) {
            return Err(Refusal::unsupported(format!(
                "cannot place on {text:?}: coven does not have containers on machines yet"
            ))
            .hint("place it on a machine itself"));
        }
        match text.strip_prefix("zone=") {
            Some("") => Err(Refusal::invalid("the placement \"zone=\" names no zone")),
            Some(zone) => Ok(Self::Zone(zone.into())),
            None if text.bytes().all(|b| b.is_ascii_digit()) => text.parse().map(Self::Machine),
            None => Ok(Self::Cloud(text.into())),
        }
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Machine(id) => id.fmt(f),
            Self::Zone(zone) => write!(f, "zone={zone}"),
            Self::Cloud(text) => f.write_str(text),
        }
    }
}

as_text!(Placement);

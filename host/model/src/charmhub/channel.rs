//! Where in the store a charm is released.

use std::{fmt, str::FromStr};

use crate::{Refusal, wire::as_text};

/// From the safest to the riskiest.
pub const RISKS: [&str; 4] = ["stable", "candidate", "beta", "edge"];

/// Written `[track/]risk[/branch]`. A track alone means its `stable`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Channel {
    /// None for the charm's default track, which need not be `latest`.
    track: Option<String>,
    /// An index into [`RISKS`].
    risk: usize,
    branch: Option<String>,
}

impl Channel {
    pub fn track(&self) -> Option<&str> {
        self.track.as_deref()
    }

    pub fn risk(&self) -> &'static str {
        RISKS[self.risk]
    }

    /// The same channel, in `track` if it names none.
    pub fn or_track(&self, track: &str) -> Self {
        Self { track: Some(self.track().unwrap_or(track).into()), ..self.clone() }
    }

    /// Whether following this channel can give what is released in `other`: an empty channel
    /// passes on what the safer ones of its track hold.
    pub fn receives(&self, other: &Self) -> bool {
        self.track.as_ref().is_none_or(|track| other.track().unwrap_or("latest") == track)
            && match other.branch {
                Some(_) => (self.risk, &self.branch) == (other.risk, &other.branch),
                None => other.risk <= self.risk,
            }
    }
}

impl Default for Channel {
    /// `stable`, in the default track.
    fn default() -> Self {
        Self { track: None, risk: 0, branch: None }
    }
}

impl FromStr for Channel {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let plain = |part: &&str| {
            (1..=128).contains(&part.len())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+".contains(c))
        };
        let risk = |part: &str| RISKS.iter().position(|risk| *risk == part);
        let parts: Vec<_> = text.trim().split('/').collect();
        let (track, risk, branch) = match parts[..] {
            _ if !parts.iter().all(plain) => (None, None, None),
            [only] if risk(only).is_some() => (None, risk(only), None),
            [track] => (Some(track), Some(0), None),
            [first, branch] if risk(first).is_some() => (None, risk(first), Some(branch)),
            [track, second] => (Some(track), risk(second), None),
            [track, second, branch] => (Some(track), risk(second), Some(branch)),
            _ => (None, None, None),
        };
        let risk = risk.ok_or_else(|| {
            Refusal::invalid(format!("{text:?} is not a valid channel"))
                .hint("write [TRACK/]RISK[/BRANCH], where RISK is stable, candidate, beta or edge")
        })?;
        Ok(Self { track: track.map(String::from), risk, branch: branch.map(String::from) })
    }
}

impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [self.track(), Some(self.risk()), self.branch.as_deref()];
        f.pad(&parts.into_iter().flatten().collect::<Vec<_>>().join("/"))
    }
}

as_text!(Channel, "14/stable");

#[cfg(test)]
mod tests {
    use super::*;

    fn channel(text: &str) -> Channel {
        text.parse().unwrap()
    }

    #[test]
    fn a_channel_may_leave_out_its_track_or_its_risk() {
        for (text, full) in [
            ("edge", "edge"),
            ("14", "14/stable"),
            ("2024.1/beta", "2024.1/beta"),
            ("edge/pr-7", "edge/pr-7"),
            (" latest/edge/pr-7 ", "latest/edge/pr-7"),
        ] {
            assert_eq!(channel(text).to_string(), full);
        }
        for bad in ["", "/", "14/", "14/stabel", "a/b/c", "a/edge/b/c", "a b", "a?b"] {
            assert!(bad.parse::<Channel>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_channel_receives_from_the_safer_ones_of_its_track() {
        for (followed, released, receives) in [
            ("edge", "14/stable", true),
            ("14/edge", "14/beta", true),
            ("14/stable", "14/edge", false),
            ("15/edge", "14/stable", false),
            ("14/edge", "14/edge/fix", false),
            ("14/edge/fix", "14/edge/fix", true),
            ("14/edge/fix", "14/edge", true),
        ] {
            assert_eq!(channel(followed).receives(&channel(released)), receives, "{followed}");
        }
    }
}

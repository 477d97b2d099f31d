//! Reads what the first-boot script said back out of a machine's console.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::text;

const MARK: &str = "coven-boot: ";

/// A console is others' text, and what is kept of it is bounded.
const MAX_ADDRESSES: usize = 32;
const MAX_TEXT: usize = 260;

/// What came of trying one of the controller's addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Reached,
    NoRoute,
    Refused,
    TimedOut,
    Dns,
    /// What answered is not this controller, or does not speak TLS.
    Tls,
    /// By the machine's clock, the controller's certificate is not valid now.
    Clock,
    /// The controller answered with this HTTP status.
    Rejected(u16),
    /// The connection was made, and then lost.
    CutOff,
}

impl Verdict {
    /// Other output may follow on the same line.
    fn at_start_of(text: &str) -> Option<Self> {
        use Verdict::*;
        if let Some(status) = text.strip_prefix("rejected with status ") {
            return status.get(..3)?.parse().ok().map(Rejected);
        }
        [Reached, NoRoute, Refused, TimedOut, Dns, Tls, Clock, CutOff]
            .into_iter()
            .find(|verdict| text.starts_with(&verdict.to_string()))
    }
}

/// The script's own words, which follow an address.
impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Reached => "reached",
            Self::NoRoute => "no route",
            Self::Refused => "refused",
            Self::TimedOut => "timed out",
            Self::Dns => "DNS lookup failed",
            Self::Tls => "TLS failed",
            Self::Clock => "clock is wrong",
            Self::CutOff => "cut off",
            Self::Rejected(status) => return write!(f, "rejected with status {status}"),
        })
    }
}

/// How far first boot got, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// The script is running.
    Began,
    AgentFetched,
    AgentStarted,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct BootReport {
    /// The latest verdict on each address that was tried.
    pub addresses: BTreeMap<String, Verdict>,
    /// The furthest reached. None when the log has no line of the script's.
    pub stage: Option<Stage>,
    /// Why the next stage was not reached, where the cause is on the machine itself, such as
    /// `agent not fetched: curl is not installed`. Safe to print.
    pub trouble: Option<String>,
}

impl BootReport {
    /// Reads a log whose oldest line is first, and skips all that is not the script's.
    pub fn parse(log: &str) -> Self {
        let mut report = Self::default();
        for said in log.split(['\n', '\r']).flat_map(|line| line.split(MARK).skip(1)) {
            if let Some(stage) = report.take_in(said.trim()) {
                report.stage = report.stage.max(Some(stage));
            }
        }
        report
    }

    /// Whether the agent is yet to be fetched, and every address tried so far has failed.
    pub fn is_cut_off(&self) -> bool {
        self.stage < Some(Stage::AgentFetched)
            && !self.addresses.is_empty()
            && self.addresses.values().all(|verdict| *verdict != Verdict::Reached)
    }

    pub fn is_failing(&self) -> bool {
        self.is_cut_off() || self.trouble.is_some()
    }

    /// Returns the stage that the line is proof of.
    fn take_in(&mut self, said: &str) -> Option<Stage> {
        if said.starts_with("began") {
            return Some(Stage::Began);
        }
        for (done, failed, before, after) in [
            ("agent fetched", "agent not fetched: ", Stage::Began, Stage::AgentFetched),
            ("agent started", "agent not started: ", Stage::AgentFetched, Stage::AgentStarted),
        ] {
            // A line may come twice, and late, since it is written to more than one console.
            let news = self.stage < Some(after);
            if said.starts_with(done) {
                self.trouble.take_if(|_| news);
                return Some(after);
            }
            if said.starts_with(failed) && news {
                self.trouble = Some(text::excerpt(said, MAX_TEXT));
                return Some(before);
            }
        }
        let (address, rest) = said.split_once(' ').filter(|(address, _)| is_address(address))?;
        let verdict = Verdict::at_start_of(rest)?;
        if self.addresses.len() < MAX_ADDRESSES || self.addresses.contains_key(address) {
            self.addresses.insert(address.into(), verdict);
        }
        Some(Stage::Began)
    }
}

fn is_address(text: &str) -> bool {
    text.len() <= MAX_TEXT
        && text.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:[]%".contains(c))
        && text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn verdicts_are_found_among_noise_and_the_latest_wins() {
        let report = BootReport::parse(concat!(
            "[    4.1] cloud-init[612]: coven-boot: began\r\n",
            "line=\"coven-boot: $1\"\n",
            "login: \x1b[0mcoven-boot: 10.0.8.5:17070 refused\r\n",
            "coven-boot: [fd00::1]:17070 no route[   9.2] eth0: link up\n",
            "'coven' coven-boot: ctl.example:443 rejected with status 403\n",
            "coven-boot: 10.0.8.coven-boot: 10.0.8.5:17070 timed out\n",
            "coven-boot: 10.0.8.6:17070 rejected with status é\n",
            "coven-boot: 10.0.8.7:17070 tim",
        ));
        let expected = [
            ("10.0.8.5:17070".into(), Verdict::TimedOut),
            ("[fd00::1]:17070".into(), Verdict::NoRoute),
            ("ctl.example:443".into(), Verdict::Rejected(403)),
        ];
        assert_eq!(report.addresses, expected.into());
        assert_eq!((report.stage, report.trouble), (Some(Stage::Began), None));
    }

    #[test]
    fn trouble_lasts_until_the_next_stage() {
        let mut log = String::from("coven-boot: agent not started: no\x1b[2J\n");
        log += "coven-boot: agent fetched\n";
        let report = BootReport::parse(&log);
        assert_eq!(report.stage, Some(Stage::AgentFetched));
        assert_eq!(report.trouble.unwrap(), "agent not started: no\\u{1b}[2J");

        log += "coven-boot: agent started\ncoven-boot: began\n";
        let report = BootReport::parse(&log);
        assert_eq!((report.stage, report.trouble), (Some(Stage::AgentStarted), None));
    }

    #[test]
    fn a_log_without_the_script_says_nothing() {
        assert_eq!(BootReport::parse("Ubuntu 24.04\ncoven-boot: \n"), BootReport::default());
    }

    #[test]
    fn a_flood_of_addresses_is_bounded() {
        let log: String = (0..999).map(|port| format!("coven-boot: a:{port} refused\n")).collect();
        assert_eq!(BootReport::parse(&log).addresses.len(), MAX_ADDRESSES);
    }
}

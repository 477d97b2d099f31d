//! The agents' side of the API.
//!
//! An agent makes a key and a self-signed certificate, saves them, and presents them in TLS. It
//! sends `GET` [`CONNECT_PATH`] with `Upgrade:` [`PROTOCOL`] and its [`coven_model::boot::Bearer`].
//! The first certificate to come with the machine's join token becomes the machine's; after that,
//! only the certificate counts. Then each side sends frames: a 32-bit big-endian length, and JSON.

use std::{
    net::SocketAddr,
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use coven_model::{
    Refusal, Secret,
    agent::{Answer, MachineView, Request, RosterChange, Surroundings},
    log, reach,
    state::Facts,
};
use serde::{Deserialize, Serialize};

pub const CONNECT_PATH: &str = "/v1/agent/connect";

pub const PROTOCOL: &str = "coven-agent/1";

/// The largest frame, in bytes.
pub const MAX_FRAME: usize = 256 << 20;

/// How long an agent waits on a controller that shows no sign of life. After a restart, it may be
/// one of thousands.
pub const PATIENCE: Duration = Duration::from_secs(15);

/// The most that [`backoff`] gives.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// How long an agent waits after some failures in a row.
pub fn backoff(failures: u32) -> Duration {
    let longest = (Duration::from_millis(100) * (1 << failures.min(8))).min(LONGEST_PAUSE);
    longest.mul_f64(0.5 + fastrand::f64() / 2.0)
}

/// A third of the lease, or as little as a sixth where that leaves under 10 s to spare.
pub fn ping_interval(lease: Duration) -> Duration {
    on_the_second((lease / 2).saturating_sub(Duration::from_secs(10)).clamp(lease / 6, lease / 3))
}

/// Lengthens a long wait to end on a whole second of the clock. Thousands of idle agents then wake
/// their controller once a second together, which costs it far less than each by itself.
pub fn on_the_second(wait: Duration) -> Duration {
    let end = UNIX_EPOCH.elapsed().unwrap_or_default().saturating_add(wait);
    let rest = Duration::from_secs(1) - Duration::from_nanos(end.subsec_nanos().into());
    if wait < Duration::from_secs(5) { wait } else { wait.saturating_add(rest) }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FromAgent {
    /// The first frame. `via` is the address that the agent dialled.
    Hello {
        facts: Facts,
        via: String,
    },
    /// Requests are carried out in the order in which they were sent.
    Request {
        id: u64,
        request: Request,
    },
    /// No unit has a hook left to run, other than one that failed, for the view of this serial.
    /// It is sent again for each later view of which that is true.
    Idle {
        serial: u64,
    },
    Log(Vec<log::Line>),
    /// Sent every [`ping_interval`]. After half a lease of silence, either side hangs up.
    Ping(u64),
    /// Answers [`ToAgent::Errand`], or says why nothing came of it.
    Ran {
        id: u64,
        result: Result<Outcome, String>,
    },
    /// Answers [`ToAgent::Echo`].
    Echo,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ToAgent {
    /// Sent after `Hello`, and whenever it changes. Serials count from 1 on each connection.
    View {
        serial: u64,
        view: Arc<MachineView>,
        rosters: Vec<RosterChange>,
        surroundings: Surroundings,
    },
    /// Comes after a view that shows the request's effect. A refusal of kind `Unavailable` is
    /// the controller's own trouble, such as a full disk: send the request again later.
    Reply {
        id: u64,
        result: Result<Answer, Refusal>,
    },
    /// Several may be outstanding.
    Errand {
        id: u64,
        errand: Errand,
    },
    Pong(u64),
    /// Times the round trip. One is outstanding at a time.
    Echo,
}

/// Something for an agent to do at once. It is not sent again on another connection.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Errand {
    /// Put this to the machine's LXD.
    Carry(CarriedRequest),
    /// Try a TCP connection to each of these.
    Knock { at: Vec<SocketAddr>, patience: reach::Patience },
    /// Make a TLS connection to the controller that the model may move to.
    TryController(crate::client::Endpoint),
}

/// What came of an [`Errand`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Carried(CarriedReply),
    /// For each address in turn, how it went or why it was not tried.
    Knocked(Vec<Result<reach::Outcome, String>>),
    Reached,
}

/// An HTTP request whose body, if it has one, is JSON. It names no destination: an agent has one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CarriedRequest {
    pub method: String,
    /// With its query.
    pub path: String,
    /// It may hold a join token.
    pub body: Secret,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CarriedReply {
    pub status: u16,
    pub body: Secret,
}

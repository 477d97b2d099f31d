//! A run's exchanges with its cloud, as they are saved.

use base64::{Engine, prelude::BASE64_STANDARD};
use coven_model::{Digest, Refusal, provider::CloudError, text};
use coven_sandbox::{Exchange, Response};
use serde::{Deserialize, Serialize};

use crate::{Setup, secrets::Redactor};

/// Raised with any change to the file's shape, or to the calls that the rules make.
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Recording {
    format: u32,
    pub setup: Setup,
    /// The exchanges of each call to the plugin.
    pub(crate) calls: Vec<Vec<Entry>>,
}

impl Recording {
    pub const MAX_SIZE: usize = 256 << 20;

    pub(crate) fn new(setup: Setup, calls: Vec<Vec<Entry>>) -> Self {
        Self { format: FORMAT, setup, calls }
    }

    pub fn from_json(bytes: &[u8]) -> Result<Self, Refusal> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }

        let refuse = |why: String| Refusal::invalid(why).hint("make one with --record");
        let unreadable = |error: serde_json::Error| refuse(format!("not a recording: {error}"));
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let Header { format } = serde_json::from_slice(bytes).map_err(unreadable)?;
        if format != FORMAT {
            return Err(refuse(format!("it is in format {format}, and this coven reads {FORMAT}")));
        }
        serde_json::from_slice(bytes).map_err(unreadable)
    }

    pub fn to_json(&self) -> Result<Vec<u8>, Refusal> {
        serde_json::to_vec_pretty(self)
            .map_err(|error| Refusal::unavailable(format!("cannot encode the recording: {error}")))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub request: Asked,
    answer: Answer,
}

/// A request less its headers, where a plugin that signs for itself would put its signature.
#[derive(Clone, Serialize, Deserialize)]
pub struct Asked {
    /// The method and the URL.
    line: String,
    body: Body,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Answer {
    Reply { status: u16, headers: Vec<(String, String)>, body: Body },
    Error(CloudError),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
enum Body {
    Text(String),
    Binary { base64: String },
}

impl Body {
    fn new(bytes: &[u8], redactor: &Redactor) -> Self {
        match String::from_utf8(redactor.bytes(bytes)) {
            Ok(text) => Self::Text(text),
            Err(error) => Self::Binary { base64: BASE64_STANDARD.encode(error.as_bytes()) },
        }
    }

    fn bytes(&self) -> Vec<u8> {
        match self {
            Self::Text(text) => text.clone().into_bytes(),
            Self::Binary { base64 } => BASE64_STANDARD.decode(base64).unwrap_or_default(),
        }
    }
}

impl Asked {
    pub fn new(exchange: Exchange<'_>, redactor: &Redactor) -> Self {
        let body: &[u8] = match exchange {
            Exchange::Send(request) => &request.body,
            Exchange::LoginReply => &[],
        };
        Self { line: redactor.text(&exchange.to_string()), body: Body::new(body, redactor) }
    }

    /// The same for two requests that ask the same. It ignores plain numbers in the query, which
    /// often come from the clock: a deadline, say.
    pub fn gist(&self) -> Digest {
        let (place, query) = self.line.split_once('?').unwrap_or((self.line.as_str(), ""));
        let parameters = query.split('&').map(|pair| match pair.split_once('=') {
            Some((name, value)) if value.parse::<u64>().is_ok() => name,
            _ => pair,
        });
        let mut gist = format!("{place}?{}\n", Vec::from_iter(parameters).join("&")).into_bytes();
        gist.extend(self.body.bytes());
        Digest::of(gist)
    }

    /// Where the bodies part, if only they differ.
    pub fn difference_from(&self, recorded: &Self) -> Option<String> {
        let (now, then) = (self.body.bytes(), recorded.body.bytes());
        let from = now.iter().zip(&then).take_while(|(a, b)| a == b).count().saturating_sub(20);
        let [now, then] =
            [now, then].map(|it| text::excerpt(&String::from_utf8_lossy(&it[from..]), 80));
        (self.line == recorded.line).then(|| format!("; it has `{then}` where this has `{now}`"))
    }

    /// Short, and safe to print.
    pub fn summary(&self) -> String {
        let whole = format!("{} {}", self.line, String::from_utf8_lossy(&self.body.bytes()));
        text::printable(&text::shorten(whole.trim_end(), 200)).into_owned()
    }
}

impl Entry {
    pub fn new(request: Asked, answer: &Result<Response, CloudError>, redactor: &Redactor) -> Self {
        let answer = match answer {
            Ok(Response { status, headers, body }) => Answer::Reply {
                status: *status,
                headers: headers.iter().map(|(k, v)| (k.clone(), redactor.text(v))).collect(),
                body: Body::new(body, redactor),
            },
            Err(error) => Answer::Error(CloudError {
                message: redactor.text(&error.message),
                ..error.clone()
            }),
        };
        Self { request, answer }
    }

    pub fn into_answer(self) -> Result<Response, CloudError> {
        match self.answer {
            Answer::Reply { status, headers, body } => {
                Ok(Response { status, headers, body: body.bytes() })
            }
            Answer::Error(error) => Err(error),
        }
    }
}

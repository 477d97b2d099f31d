//! What a task leaves behind.

use base64::{Engine, prelude::BASE64_STANDARD};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{TaskState, Values, action::check_values};
use crate::Refusal;

/// The most that is kept of a task's standard output, of its standard error, and of its results.
pub const MAX_OUTPUT: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Completed,
    Failed,
    Aborted,
}

impl From<Ending> for TaskState {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Completed => Self::Completed,
            Ending::Failed => Self::Failed,
            Ending::Aborted => Self::Aborted,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "TaskOutcome")]
pub struct Outcome {
    pub message: String,
    /// None unless a process was seen to end.
    pub return_code: Option<u8>,
    /// Whether a process ran, and its buffered writes were not committed.
    pub writes_dropped: bool,
    /// From `action-set`.
    pub results: Values,
    pub stdout: Output,
    pub stderr: Output,
}

impl Outcome {
    pub fn saying(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    /// Gives its size, if that is within the limits.
    pub(super) fn measure(&self) -> Result<usize, Refusal> {
        let (out, err) = (self.stdout.text.len(), self.stderr.text.len());
        if out.max(err) > MAX_OUTPUT.div_ceil(3) * 4 {
            return Err(Refusal::invalid(format!("its output is over {} MiB", MAX_OUTPUT >> 20)));
        }
        Ok(check_results(&self.results)? + out + err + self.message.len())
    }
}

/// Gives the size of an action's results, if that is within the limits.
pub fn check_results(results: &Values) -> Result<usize, Refusal> {
    check_values(results, "results", MAX_OUTPUT)
}

/// What a process wrote to one stream.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Output {
    pub text: String,
    /// Whether `text` is base64, because the bytes were not UTF-8.
    pub base64: bool,
    /// Whether more followed, past [`MAX_OUTPUT`].
    pub cut: bool,
}

impl Output {
    pub fn new(mut bytes: Vec<u8>, cut: bool) -> Self {
        // A cut may fall within a character.
        if let Err(error) = str::from_utf8(&bytes)
            && cut
            && error.error_len().is_none()
        {
            bytes.truncate(error.valid_up_to());
        }
        match String::from_utf8(bytes) {
            Ok(text) => Self { text, base64: false, cut },
            Err(error) => {
                Self { text: BASE64_STANDARD.encode(error.as_bytes()), base64: true, cut }
            }
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let decoded = self.base64.then(|| BASE64_STANDARD.decode(&self.text).ok()).flatten();
        decoded.unwrap_or_else(|| self.text.clone().into_bytes())
    }
}

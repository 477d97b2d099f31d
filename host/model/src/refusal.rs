//! Why a request was turned down, and what to do about it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ControllerName, ControllerUuid, cluster::Seat};

/// The class of a refusal, for programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RefusalKind {
    /// The request is wrong in itself.
    Invalid,
    NotFound,
    /// The request clashes with the present state.
    Conflict,
    /// The caller is not known.
    Unauthenticated,
    /// The caller may not do this.
    Forbidden,
    Unsupported,
    /// Something that the request needs, such as the disk or a cloud, failed.
    Unavailable,
}

impl RefusalKind {
    pub const ALL: [Self; 7] = [
        Self::Invalid,
        Self::NotFound,
        Self::Conflict,
        Self::Unauthenticated,
        Self::Forbidden,
        Self::Unsupported,
        Self::Unavailable,
    ];
}

/// An error for a person. A refused request has changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error, JsonSchema)]
#[error("{message}")]
pub struct Refusal {
    pub kind: RefusalKind,
    pub message: String,
    /// What to do next.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// The controller to ask instead, about a model that has moved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved: Option<Box<Whereabouts>>,
    /// Within a cluster, the node to pass the request on to. No client sees this.
    #[serde(skip)]
    pub elsewhere: Option<Seat>,
}

/// Where another controller is, and how to recognise it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Whereabouts {
    pub name: ControllerName,
    pub uuid: ControllerUuid,
    /// Each is `host:port`.
    pub addresses: Vec<String>,
    /// In PEM.
    pub ca_certificate: String,
}

impl Refusal {
    pub fn new(kind: RefusalKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None, moved: None, elsewhere: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(RefusalKind::Invalid, message)
    }

    /// `what` reads like `unit "db/0"`.
    pub fn not_found(what: impl std::fmt::Display) -> Self {
        Self::new(RefusalKind::NotFound, format!("{what} not found"))
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(RefusalKind::Conflict, message)
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(RefusalKind::Forbidden, message)
    }

    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(RefusalKind::Unsupported, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(RefusalKind::Unavailable, message)
    }

    pub fn elsewhere(self, seat: Seat) -> Self {
        Self { elsewhere: Some(seat), ..self }
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Replaces the hint with the known name that is closest to a mistyped one, if any is close.
    pub fn suggest<S: AsRef<str>>(self, typed: &str, known: impl IntoIterator<Item = S>) -> Self {
        match crate::text::closest(typed, known) {
            Some(name) => self.hint(format!("did you mean {:?}?", name.as_ref())),
            None => self,
        }
    }

    /// Says where the fault is, as in `bundle.yaml: line 3`.
    pub fn at(mut self, place: impl std::fmt::Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }
}

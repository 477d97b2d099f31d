//! The hooks, and their names.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{EndpointName, RelationId, UnitName, secrets::SecretHook};

/// Displays as its name, such as `db-relation-joined`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hook {
    Install,
    LeaderElected,
    LeaderSettingsChanged,
    ConfigChanged,
    Start,
    UpgradeCharm,
    UpdateStatus,
    PreSeriesUpgrade(crate::Base),
    PostSeriesUpgrade,
    Stop,
    Remove,
    Secret(SecretHook),
    /// `storage-attached`, or else `storage-detaching`.
    Storage {
        id: crate::storage::StorageId,
        attached: bool,
    },
    Relation {
        id: RelationId,
        endpoint: EndpointName,
        event: RelationEvent,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RelationEvent {
    Created,
    Joined(UnitName),
    Changed(UnitName),
    /// The remote application's bag changed.
    AppChanged,
    Departed(UnitName),
    Broken,
}

impl Hook {
    /// The remote unit that it is about.
    pub fn remote_unit(&self) -> Option<&UnitName> {
        use RelationEvent::{Changed, Departed, Joined};
        match self {
            Self::Relation { event: Joined(unit) | Changed(unit) | Departed(unit), .. } => {
                Some(unit)
            }
            _ => None,
        }
    }

    /// The relation that it is about.
    pub fn relation(&self) -> Option<RelationId> {
        match self {
            Self::Relation { id, .. } => Some(*id),
            _ => None,
        }
    }
}

impl fmt::Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Install => "install",
            Self::LeaderElected => "leader-elected",
            Self::LeaderSettingsChanged => "leader-settings-changed",
            Self::ConfigChanged => "config-changed",
            Self::Start => "start",
            Self::UpgradeCharm => "upgrade-charm",
            Self::UpdateStatus => "update-status",
            Self::PreSeriesUpgrade(_) => "pre-series-upgrade",
            Self::PostSeriesUpgrade => "post-series-upgrade",
            Self::Stop => "stop",
            Self::Remove => "remove",
            Self::Secret(hook) => hook.name(),
            Self::Storage { id, attached } => {
                let event = if *attached { "attached" } else { "detaching" };
                return write!(f, "{}-storage-{event}", id.name);
            }
            Self::Relation { endpoint, event, .. } => {
                let event = match event {
                    RelationEvent::Created => "created",
                    RelationEvent::Joined(_) => "joined",
                    RelationEvent::Changed(_) | RelationEvent::AppChanged => "changed",
                    RelationEvent::Departed(_) => "departed",
                    RelationEvent::Broken => "broken",
                };
                return write!(f, "{endpoint}-relation-{event}");
            }
        })
    }
}

//! The lines of a model's log, and which of them to keep or show.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Refusal, Timestamp,
    wire::{self, as_text},
};

/// The longest message that is kept, in bytes.
pub const MAX_MESSAGE: usize = 16 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    #[default]
    Trace,
    Debug,
    Info,
    Warning,
    Error,
    Critical,
}

impl FromStr for Level {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        match text.to_ascii_uppercase().as_str() {
            "TRACE" => Ok(Self::Trace),
            "DEBUG" => Ok(Self::Debug),
            "INFO" => Ok(Self::Info),
            "WARN" | "WARNING" => Ok(Self::Warning),
            "ERROR" => Ok(Self::Error),
            "CRITICAL" => Ok(Self::Critical),
            _ => Err(Refusal::invalid(format!("{text:?} is not a log level"))
                .hint("use TRACE, DEBUG, INFO, WARNING, ERROR or CRITICAL")),
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_ascii_uppercase())
    }
}

as_text!(Level as LogLevel, "INFO");

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Line {
    #[schemars(with = "wire::Time")]
    pub at: Timestamp,
    /// Such as `unit-db-0`, `machine-1` or `controller-0`.
    pub entity: String,
    pub level: Level,
    /// Such as `unit.db/0.juju-log`.
    pub module: String,
    pub message: String,
}

/// Whether a module is `parent`, or lies below it.
fn within(module: &str, parent: &str) -> bool {
    module.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// The least level to keep for each module, written `<root>=INFO;unit=DEBUG`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Levels(Vec<(String, Level)>);

impl Levels {
    pub fn keeps(&self, module: &str, level: Level) -> bool {
        let rules = self.0.iter().filter(|(parent, _)| parent.is_empty() || within(module, parent));
        level >= rules.max_by_key(|(parent, _)| parent.len()).map_or(Level::Info, |rule| rule.1)
    }
}

impl FromStr for Levels {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let rules = text.split([';', ',']).map(str::trim).filter(|rule| !rule.is_empty());
        let rules = rules.map(|rule| {
            let (module, level) = rule.split_once('=').unwrap_or(("", rule));
            Ok((module.trim().replace("<root>", ""), level.trim().parse()?))
        });
        rules.collect::<Result<_, _>>().map(Self)
    }
}

/// Which lines `debug-log` shows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
pub struct Filter {
    pub level: Level,
    /// Machines, units or applications, by name or by tag. A final `*` matches any ending.
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    pub include_modules: Vec<String>,
    pub exclude_modules: Vec<String>,
}

impl Filter {
    pub fn matches(&self, line: &Line) -> bool {
        let entity = |pattern: &String| names(pattern, &line.entity);
        let module = |parent: &String| within(&line.module, parent);
        line.level >= self.level
            && (self.include.is_empty() || self.include.iter().any(entity))
            && !self.exclude.iter().any(entity)
            && (self.include_modules.is_empty() || self.include_modules.iter().any(module))
            && !self.exclude_modules.iter().any(module)
    }
}

fn names(pattern: &str, tag: &str) -> bool {
    let pattern = pattern.replace('/', "-");
    let name = tag.split_once('-').map_or(tag, |(_kind, name)| name);
    let app = name.rsplit_once('-').map_or(name, |(app, _number)| app);
    match pattern.strip_suffix('*') {
        Some(start) => tag.starts_with(start) || name.starts_with(start),
        None if tag.starts_with("controller-") => pattern == tag,
        None => [tag, name, app].contains(&pattern.as_str()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_closest_rule_decides() {
        let levels: Levels = "<root>=WARNING; unit=DEBUG;unit.a/0=ERROR".parse().unwrap();
        assert!(!levels.keeps("coven.agent", Level::Info));
        assert!(!levels.keeps("units", Level::Info));
        assert!(levels.keeps("unit.b/0.install", Level::Debug));
        assert!(!levels.keeps("unit.a/0.install", Level::Warning));
    }

    #[test]
    fn an_entity_is_named_in_any_of_jujus_ways() {
        for pattern in ["my-db", "my-db/1", "unit-my-db-1", "unit-my-*", "my-db/*"] {
            assert!(names(pattern, "unit-my-db-1"), "{pattern}");
        }
        for pattern in ["my", "1", "my-db/10", "machine-1"] {
            assert!(!names(pattern, "unit-my-db-1"), "{pattern}");
        }
        assert!(names("0", "machine-0") && !names("0", "controller-0"));
    }
}

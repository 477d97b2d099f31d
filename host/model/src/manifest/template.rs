//! Text with a credential's attributes in it.

use std::{fmt, str::FromStr};

use crate::{Refusal, wire::as_text};

/// Such as `Bearer {token}`. A slot may have alternatives, of which the first with a value is
/// used: `{project-domain|domain|'Default'}`. Values are put in once, and never read as templates.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template {
    source: String,
    /// Plain text is a slot with one choice.
    slots: Vec<Vec<Choice>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Choice {
    Text(String),
    Name(String),
}

impl Template {
    /// The attributes, and the `@` values, that it mentions.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.slots.iter().flatten().filter_map(|choice| match choice {
            Choice::Name(name) => Some(name.as_str()),
            Choice::Text(_) => None,
        })
    }

    /// The text, or nothing if a slot has no value.
    pub fn fill<V: AsRef<str>>(&self, value: impl Fn(&str) -> Option<V>) -> Option<String> {
        let pick = |choice: &Choice| match choice {
            Choice::Text(text) => Some(text.clone()),
            Choice::Name(name) => value(name).map(|value| value.as_ref().to_owned()),
        };
        self.slots.iter().map(|choices| choices.iter().find_map(pick)).collect()
    }
}

impl FromStr for Template {
    type Err = Refusal;

    fn from_str(source: &str) -> Result<Self, Refusal> {
        let choice = |text: &str| match text.strip_prefix('\'').and_then(|t| t.strip_suffix('\'')) {
            Some(quoted) => Choice::Text(quoted.into()),
            None => Choice::Name(text.into()),
        };
        let mut slots = Vec::new();
        let mut rest = source;
        while let Some((text, opened)) = rest.split_once('{') {
            let (slot, after) = opened.split_once('}').ok_or_else(|| {
                Refusal::invalid(format!("template {source:?} has an unclosed brace"))
            })?;
            slots.push(vec![Choice::Text(text.into())]);
            slots.push(slot.split('|').map(str::trim).map(choice).collect());
            rest = after;
        }
        slots.push(vec![Choice::Text(rest.into())]);
        Ok(Self { source: source.into(), slots })
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

as_text!(Template, "Bearer {token}");

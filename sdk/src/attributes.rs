use std::fmt::Display;
use std::str::FromStr;

use crate::{Error, Result};

/// Named text values: config, constraints, or the public part of a credential.
///
/// An empty value counts as unset, since that is how a user clears a config key.
///
/// ```
/// let pairs = [("tags", "ssd, gpu"), ("public-ip", "true"), ("network", "")];
/// let config = coven_sdk::Attributes::from(pairs);
/// assert_eq!(config.list("tags").collect::<Vec<_>>(), ["ssd", "gpu"]);
/// assert_eq!(config.parse("public-ip"), Ok(Some(true)));
/// assert_eq!(config.get("network"), None);
/// assert_eq!(config.iter().count(), 2);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attributes(pub(crate) Vec<(String, String)>);

impl Attributes {
    /// The value of `name`, if it is set.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    /// Each name that is set, with its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let pairs = self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        pairs.filter(|(_, value)| !value.is_empty())
    }

    /// The value of `name`, or an error that names it.
    pub fn require(&self, name: &str) -> Result<&str> {
        self.get(name).ok_or_else(|| Error::invalid(format!("`{name}` is not set")))
    }

    /// The value of `name` as a number, a `bool` or the like, if it is set.
    pub fn parse<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        let parse = |value: &str| {
            value
                .trim()
                .parse()
                .map_err(|error| Error::invalid(format!("`{name}` cannot be {value:?}: {error}")))
        };
        self.get(name).map(parse).transpose()
    }

    /// The items of a comma-separated value.
    pub fn list<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.get(name).unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty())
    }

    /// Sets `name`, replacing any earlier value.
    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.0.retain(|(key, _)| key != name);
        self.0.push((name.to_owned(), value.into()));
    }
}

impl<const N: usize> From<[(&str, &str); N]> for Attributes {
    fn from(pairs: [(&str, &str); N]) -> Self {
        pairs.into_iter().collect()
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Attributes {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

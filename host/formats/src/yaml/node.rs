//! Walks a document, and knows the file, line and key of every value.

use std::{fmt::Display, str::FromStr};

use coven_model::{Refusal, bundle::Place, config, text};

use super::{
    scalar,
    tree::{Tree, Value},
};

/// A value and its place. Its refusals do not repeat the value, which may be a secret.
#[derive(Clone)]
pub struct Node<'a> {
    file: &'a str,
    path: String,
    line: usize,
    pub(super) tree: &'a Tree,
}

impl<'a> Node<'a> {
    pub(super) fn root(file: &'a str, tree: &'a Tree) -> Self {
        Self { file, path: String::new(), line: tree.line, tree }
    }

    /// Puts this value's place in front of a refusal.
    pub fn locate(&self, refusal: Refusal) -> Refusal {
        refusal.at(self.place())
    }

    pub fn place(&self) -> Place {
        Place { file: self.file.into(), line: self.line, key: self.path.clone() }
    }

    pub fn refuse(&self, what: impl Display) -> Refusal {
        self.locate(Refusal::invalid(what.to_string()))
    }

    fn expected(&self, wanted: &str) -> Refusal {
        let found = match self.tree.value {
            Value::List(_) => ", not a list",
            Value::Map(_) => ", not a map",
            Value::Scalar { .. } if self.is_null() => ", but there is no value",
            Value::Scalar { .. } => "",
        };
        self.refuse(format_args!("expected {wanted}{found}"))
    }

    pub fn is_null(&self) -> bool {
        self.tree.is_null()
    }

    pub fn is_map(&self) -> bool {
        matches!(self.tree.value, Value::Map(_))
    }

    /// Whether it has an anchor, or is an alias of one.
    pub fn is_anchored(&self) -> bool {
        self.tree.anchored
    }

    pub fn is_list(&self) -> bool {
        matches!(self.tree.value, Value::List(_))
    }

    /// Any scalar but a null, as it was written.
    pub fn text(&self) -> Result<&'a str, Refusal> {
        self.scalar().ok_or_else(|| self.expected("text").hint("put quotes around the value"))
    }

    fn scalar(&self) -> Option<&'a str> {
        match &self.tree.value {
            Value::Scalar { text, .. } if !self.is_null() => Some(text),
            _ => None,
        }
    }

    fn typed<T>(&self, wanted: &str, read: impl Fn(&str) -> Option<T>) -> Result<T, Refusal> {
        self.scalar().and_then(|text| read(text.trim())).ok_or_else(|| self.expected(wanted))
    }

    pub fn boolean(&self) -> Result<bool, Refusal> {
        self.typed("true or false", config::boolean)
    }

    pub fn integer<T: TryFrom<i128>>(&self) -> Result<T, Refusal> {
        let number = self.typed("a whole number", scalar::integer)?;
        number.try_into().map_err(|_| self.refuse("the number is out of range"))
    }

    pub fn float(&self) -> Result<f64, Refusal> {
        self.typed("a number", |text| {
            scalar::float(text).or_else(|| scalar::integer(text).map(|whole| whole as f64))
        })
    }

    /// Reads a name or the like, without the spaces around it.
    pub fn parse<T: FromStr<Err = Refusal>>(&self) -> Result<T, Refusal> {
        self.text()?.trim().parse().map_err(|refusal| self.locate(refusal))
    }

    /// Reads the key that this value is under.
    pub fn parse_key<T: FromStr<Err = Refusal>>(&self, key: &str) -> Result<T, Refusal> {
        key.parse().map_err(|refusal| self.locate(refusal))
    }

    /// A null is an empty list.
    pub fn list(&self) -> Result<Vec<Node<'a>>, Refusal> {
        match &self.tree.value {
            Value::List(items) => Ok((items.iter().enumerate())
                .map(|(index, item)| self.child(format!("{}[{index}]", self.path), item.line, item))
                .collect()),
            _ if self.is_null() => Ok(Vec::new()),
            _ => Err(self.expected("a list").hint("write it like [a, b]")),
        }
    }

    /// A null is an empty map.
    pub fn map(&self) -> Result<Map<'a>, Refusal> {
        let entries = match &self.tree.value {
            Value::Map(entries) => &entries[..],
            _ if self.is_null() => &[],
            _ => return Err(self.expected("a map").hint("write each entry like \"key: value\"")),
        };
        let dot = if self.path.is_empty() { "" } else { "." };
        let entries = entries.iter().map(|entry| {
            let key = text::shorten(&entry.key, 80);
            let path = format!("{}{dot}{}", self.path, key.escape_debug());
            (entry.key.as_str(), self.child(path, entry.line, &entry.value))
        });
        Ok(Map { node: self.clone(), entries: entries.collect() })
    }

    /// Another value in the same place, such as this one's key.
    pub(super) fn with_tree(&self, tree: &'a Tree) -> Self {
        self.child(self.path.clone(), self.line, tree)
    }

    fn child(&self, path: String, line: usize, tree: &'a Tree) -> Self {
        Self { file: self.file, path, line, tree }
    }
}

/// A map's entries, in the order of the file.
pub struct Map<'a> {
    node: Node<'a>,
    entries: Vec<(&'a str, Node<'a>)>,
}

impl<'a> Map<'a> {
    /// The key's value, unless that is null.
    pub fn get(&self, key: &str) -> Option<&Node<'a>> {
        self.iter().find(|(name, node)| *name == key && !node.is_null()).map(|(_, node)| node)
    }

    pub fn require(&self, key: &str) -> Result<&Node<'a>, Refusal> {
        self.get(key).ok_or_else(|| {
            let refusal = self.node.refuse(format_args!("{key:?} is missing"));
            refusal.hint(format!("add \"{key}:\" with a value"))
        })
    }

    /// The key's text, if it has a value.
    pub fn text(&self, key: &str) -> Result<Option<&'a str>, Refusal> {
        self.get(key).map(Node::text).transpose()
    }

    /// The items under a key, if it has any.
    pub fn list(&self, key: &str) -> Result<Vec<Node<'a>>, Refusal> {
        self.get(key).map_or(Ok(Vec::new()), Node::list)
    }

    /// The entries under a key, if it has any.
    pub fn entries(&self, key: &str) -> Result<Vec<(&'a str, Node<'a>)>, Refusal> {
        self.get(key).map_or(Ok(Vec::new()), |node| Ok(node.map()?.entries))
    }

    /// The map under `key`, which must then be alone, or this map if it has no such key.
    pub(crate) fn unwrap_if_under(self, key: &str) -> Result<Self, Refusal> {
        match self.entries.iter().find(|(name, _)| *name == key) {
            Some((_, inner)) => self.allow_only(&[key]).and_then(|()| inner.map()),
            None => Ok(self),
        }
    }

    /// Refuses any other key.
    pub fn allow_only(&self, known: &[&str]) -> Result<(), Refusal> {
        match self.iter().find(|(key, _)| !known.contains(key)) {
            Some((key, node)) => Err(node.locate(unknown("key", key, known))),
            None => Ok(()),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'a str, &Node<'a>)> {
        self.entries.iter().map(|(key, node)| (*key, node))
    }
}

impl<'a> IntoIterator for Map<'a> {
    type Item = (&'a str, Node<'a>);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.entries.into_iter()
    }
}

pub(super) fn unknown(what: &str, typed: &str, known: &[&str]) -> Refusal {
    Refusal::invalid(format!("unknown {what}"))
        .hint(format!("use one of {}", text::list(known)))
        .suggest(&text::shorten(typed, 80), known)
}

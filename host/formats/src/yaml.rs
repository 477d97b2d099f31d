//! The one YAML reader and writer.
//!
//! A scalar keeps its text until something asks for a type, so `1.10` and `no` are safe in a
//! string. Use [`from_bytes`] for a serde type, and [`Document`] to walk a file by hand.

mod de;
mod node;
mod scalar;
#[cfg(test)]
mod tests;
mod tree;
mod write;

use std::sync::Arc;

use coven_model::Refusal;
use serde::de::DeserializeOwned;

use self::tree::{Strictness, Tree};
pub use self::{
    node::{Map, Node},
    tree::{MAX_DEPTH, MAX_EXPANDED},
    write::to_string,
};

/// Reads a file of one document.
pub fn from_bytes<T: DeserializeOwned>(file: &str, bytes: &[u8]) -> Result<T, Refusal> {
    Document::parse(file, bytes)?.root().deserialize()
}

/// One document, with its aliases and merge keys resolved.
pub struct Document {
    file: String,
    root: Arc<Tree>,
}

impl Document {
    /// Reads a file of one document. An empty file is a null.
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Self, Refusal> {
        Self::only(file, bytes, Strictness::Strict)
    }

    /// Reads each document of a file, but for empty ones.
    pub fn parse_all(file: &str, bytes: &[u8]) -> Result<Vec<Self>, Refusal> {
        let roots = tree::parse(file, bytes, Strictness::Strict)?;
        Ok(roots.into_iter().map(|root| Self { file: file.into(), root }).collect())
    }

    /// For files that the user cannot mend: of a repeated key, the last counts, as in Juju.
    pub(crate) fn parse_published(file: &str, bytes: &[u8]) -> Result<Self, Refusal> {
        Self::only(file, bytes, Strictness::Lenient)
    }

    fn only(file: &str, bytes: &[u8], strictness: Strictness) -> Result<Self, Refusal> {
        let mut roots = tree::parse(file, bytes, strictness)?.into_iter();
        let root = roots.next().unwrap_or_else(|| Arc::new(Tree::null(1)));
        match roots.next() {
            None => Ok(Self { file: file.into(), root }),
            Some(second) => Err(tree::fault(file, second.line, "a second document begins here")
                .hint("this file takes one document: remove the \"---\" between them")),
        }
    }

    pub fn root(&self) -> Node<'_> {
        Node::root(&self.file, &self.root)
    }
}

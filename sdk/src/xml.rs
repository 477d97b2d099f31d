//! Finds things in an XML reply by path, ignoring namespaces.
//!
//! ```
//! use coven_sdk::Response;
//! use coven_sdk::xml::Element;
//!
//! let body = "<r><set><item><id>a</id></item><item><id>b</id></item></set></r>";
//! let reply = Response::new(200, body);
//! let document = reply.xml()?;
//! let items = document.root_element().all("set/item");
//! let ids: Vec<_> = items.filter_map(|item| item.text_at("id")).collect();
//! assert_eq!(ids, ["a", "b"]);
//! # Ok::<(), coven_sdk::Error>(())
//! ```

pub use roxmltree::{Document, Node};

use crate::{Error, Result};

/// Looks beneath an element. A path is element names joined by `/`.
pub trait Element<'a>: Sized {
    /// The first element at `path`.
    fn at(self, path: &str) -> Option<Self>;

    /// Every element with the last name in `path`, inside the first element at the rest of it.
    fn all(self, path: &str) -> impl Iterator<Item = Self>;

    /// The text of the first element at `path`, unless it is empty.
    fn text_at(self, path: &str) -> Option<&'a str>;

    /// The same, or an error that names the path.
    fn require(self, path: &str) -> Result<&'a str> {
        self.text_at(path)
            .ok_or_else(|| Error::transient(format!("the cloud's reply has no `{path}`")))
    }
}

impl<'a> Element<'a> for Node<'a, '_> {
    fn at(self, path: &str) -> Option<Self> {
        path.split('/').try_fold(self, |node, name| {
            node.children().find(|child| child.tag_name().name() == name)
        })
    }

    fn all(self, path: &str) -> impl Iterator<Item = Self> {
        let (parent, name) =
            path.rsplit_once('/').map_or((Some(self), path), |(rest, name)| (self.at(rest), name));
        parent
            .into_iter()
            .flat_map(|parent| parent.children())
            .filter(move |child| child.tag_name().name() == name)
    }

    fn text_at(self, path: &str) -> Option<&'a str> {
        self.at(path)?.text().map(str::trim).filter(|text| !text.is_empty())
    }
}

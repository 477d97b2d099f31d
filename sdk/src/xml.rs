//! Finds things in an XML reply by path, ignoring namespaces.
//!
//! ```
//! use coven_sdk::Response;
//!
//! let body = "<r><set><item><id>a</id></item><item><id>b</id></item></set></r>";
//! let reply = Response::new(200, body);
//! let document = reply.xml()?;
//! let items = document.root_element().all("set/item");
//! let ids: Vec<_> = items.filter_map(|item| item.text_at("id")).collect();
//! assert_eq!(ids, ["a", "b"]);
//! # Ok::<(), coven_sdk::Error>(())
//! ```

use crate::{Error, Result};

/// A parsed reply, from [`Response::xml`](crate::Response::xml).
#[derive(Debug)]
pub struct Document<'a>(pub(crate) roxmltree::Document<'a>);

impl Document<'_> {
    /// The outermost element.
    pub fn root_element(&self) -> Element<'_> {
        Element(self.0.root_element())
    }
}

/// An element of a [`Document`]. A path beneath it is element names joined by `/`.
#[derive(Clone, Copy, Debug)]
pub struct Element<'a>(roxmltree::Node<'a, 'a>);

impl<'a> Element<'a> {
    /// Its name, less any prefix.
    pub fn name(self) -> &'a str {
        self.0.tag_name().name()
    }

    /// Its text, trimmed, unless that is empty.
    pub fn text(self) -> Option<&'a str> {
        self.0.text().map(str::trim).filter(|text| !text.is_empty())
    }

    /// The value of one of its attributes.
    pub fn attribute(self, name: &str) -> Option<&'a str> {
        self.0.attributes().find(|it| it.name() == name).map(|it| it.value())
    }

    /// The elements directly inside it.
    pub fn children(self) -> impl Iterator<Item = Element<'a>> {
        self.0.children().filter(|node| node.is_element()).map(Element)
    }

    /// Itself, then the elements inside it at any depth.
    pub fn descendants(self) -> impl Iterator<Item = Element<'a>> {
        self.0.descendants().filter(|node| node.is_element()).map(Element)
    }

    /// The first element at `path`.
    pub fn at(self, path: &str) -> Option<Self> {
        path.split('/')
            .try_fold(self, |parent, name| parent.children().find(|child| child.name() == name))
    }

    /// Every element with the last name in `path`, inside the first element at the rest of it.
    pub fn all(self, path: &str) -> impl Iterator<Item = Element<'a>> {
        let (parent, name) =
            path.rsplit_once('/').map_or((Some(self), path), |(rest, name)| (self.at(rest), name));
        parent.into_iter().flat_map(Self::children).filter(move |child| child.name() == name)
    }

    /// The text of the first element at `path`, unless it is empty.
    pub fn text_at(self, path: &str) -> Option<&'a str> {
        self.at(path)?.text()
    }

    /// The same, or an error that names the path.
    pub fn require(self, path: &str) -> Result<&'a str> {
        self.text_at(path)
            .ok_or_else(|| Error::transient(format!("the cloud's reply has no `{path}`")))
    }
}

//! Builds trees from the parser's events, within limits.

use std::{
    collections::{HashMap, HashSet, hash_map},
    fmt::Display,
    sync::Arc,
};

use coven_model::{Refusal, text};
use granit_parser::{Event, Parser, ScalarStyle, Tag};

use crate::encoding;

/// How deep lists and maps may nest.
pub const MAX_DEPTH: usize = 64;

/// The most that a file may amount to with its aliases written out, in bytes.
pub const MAX_EXPANDED: usize = 32 << 20;

/// What each value counts for beside its text.
const OVERHEAD: usize = 64;

pub struct Tree {
    pub line: usize,
    pub value: Value,
    pub anchored: bool,
    weight: usize,
    depth: usize,
}

pub enum Value {
    /// Only a plain scalar, which has no quotes, can be anything but a string.
    Scalar {
        text: String,
        plain: bool,
    },
    List(Vec<Arc<Tree>>),
    Map(Vec<Entry>),
}

#[derive(Clone)]
pub struct Entry {
    pub key: String,
    pub line: usize,
    pub value: Arc<Tree>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Strictness {
    /// Refuses what is probably a slip, such as a repeated key.
    Strict,
    Lenient,
}

impl Tree {
    pub fn null(line: usize) -> Self {
        Self::scalar(line, String::new(), true)
    }

    pub fn scalar(line: usize, text: String, plain: bool) -> Self {
        let weight = OVERHEAD + text.len();
        Self { line, weight, depth: 0, anchored: false, value: Value::Scalar { text, plain } }
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.value, Value::Scalar { text, plain: true } if super::scalar::is_null(text))
    }
}

pub fn fault(file: &str, line: usize, what: impl Display) -> Refusal {
    Refusal::invalid(format!("{file}: line {line}: {what}"))
}

/// A list or map whose end has not come yet. A map's items are its keys and values in turn.
struct Open {
    line: usize,
    anchor: usize,
    items: Vec<Arc<Tree>>,
}

/// Text that is copied from a web page often has this where YAML needs a colon and a space.
const COLON_NO_BREAK: &str = ":\u{a0}";

/// Names that mistake, if it is on this line or on the one before, where the parser may blame it.
fn pasted_space(file: &str, source: &str, near: usize) -> Option<Refusal> {
    let mut lines = (1..=near).zip(source.lines()).skip(near.saturating_sub(2));
    let (line, _) = lines.find(|(_, text)| {
        text.find(':').is_some_and(|colon| text[colon..].starts_with(COLON_NO_BREAK))
    })?;
    Some(fault(file, line, "the colon is followed by a no-break space").hint("type a plain space"))
}

/// Names a fence that was copied from a Markdown page along with the text.
fn pasted_fence(file: &str, source: &str, near: usize) -> Option<Refusal> {
    let text = source.lines().nth(near.checked_sub(1)?)?;
    let refusal =
        fault(file, near, "this is a Markdown fence").hint("remove the lines of backticks");
    text.starts_with("```").then_some(refusal)
}

/// Returns the root of each document that is not empty.
pub fn parse(file: &str, bytes: &[u8], strictness: Strictness) -> Result<Vec<Arc<Tree>>, Refusal> {
    let source = encoding::decode(file, bytes)?;
    let (mut roots, mut open, mut anchors) = (Vec::new(), Vec::<Open>::new(), HashMap::new());
    let mut expanded = 0;
    for event in Parser::new_from_str(&source) {
        let (event, span) = event.map_err(|error| {
            let line = error.marker().line();
            pasted_space(file, &source, line)
                .or_else(|| pasted_fence(file, &source, line))
                .unwrap_or_else(|| {
                    fault(file, line, text::printable(&error.info())).hint(
                        "indent with spaces, and put quotes around a value with special characters",
                    )
                })
        })?;
        let line = span.start.line();
        let refuse = |what: String| fault(file, line, what);
        let too_deep = || refuse(format!("lists and maps nest more than {MAX_DEPTH} deep"));
        let (tree, anchor) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let bare = matches!(style, ScalarStyle::Plain { .. });
                let plain = may_have_type(tag.as_deref(), bare).map_err(refuse)?;
                if bare && strictness == Strictness::Strict && value.contains(COLON_NO_BREAK) {
                    pasted_space(file, &source, line).map_or(Ok(()), Err)?;
                }
                // The parser spells a missing value "~".
                let implicit = matches!(style, ScalarStyle::Plain { implicit: true, .. });
                let value = if implicit { String::new() } else { value.into() };
                // Far more likely than a name for nothing is a password that begins with "&".
                if anchor_id != 0 && plain && value.is_empty() && strictness == Strictness::Strict {
                    return Err(refuse("this anchor has no value".into())
                        .hint("put quotes around a value that begins with \"&\""));
                }
                let tree = Tree { anchored: anchor_id != 0, ..Tree::scalar(line, value, plain) };
                expanded += tree.weight;
                (Arc::new(tree), anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let tree: &Arc<Tree> = anchors
                    .get(&anchor_id)
                    .ok_or_else(|| refuse("an alias is inside the value that it names".into()))?;
                expanded += tree.weight;
                (tree.clone(), 0)
            }
            Event::SequenceStart { anchor_id, tag, .. }
            | Event::MappingStart { anchor_id, tag, .. } => {
                may_have_type(tag.as_deref(), true).map_err(refuse)?;
                if open.len() == MAX_DEPTH {
                    return Err(too_deep());
                }
                open.push(Open { line, anchor: anchor_id, items: Vec::new() });
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(Open { line, anchor, items }) = open.pop() else { continue };
                let weight = OVERHEAD + items.iter().map(|item| item.weight).sum::<usize>();
                let depth = 1 + items.iter().map(|item| item.depth).max().unwrap_or(0);
                let value = match event {
                    Event::SequenceEnd { .. } => Value::List(items),
                    _ => Value::Map(entries(file, &items, strictness)?),
                };
                expanded += OVERHEAD;
                (Arc::new(Tree { line, value, anchored: anchor != 0, weight, depth }), anchor)
            }
            _ => continue,
        };
        if open.len() + tree.depth > MAX_DEPTH {
            return Err(too_deep());
        }
        if expanded > MAX_EXPANDED {
            let limit = MAX_EXPANDED >> 20;
            return Err(refuse(format!("with its aliases written out, this is over {limit} MiB")));
        }
        if anchor != 0 {
            anchors.insert(anchor, tree.clone());
        }
        match open.last_mut() {
            Some(parent) => parent.items.push(tree),
            None if tree.is_null() => {}
            None => roots.push(tree),
        }
    }
    Ok(roots)
}

/// Whether a scalar may be other than a string. A tag that would change its meaning is refused.
fn may_have_type(tag: Option<&Tag>, bare: bool) -> Result<bool, String> {
    let Some(tag) = tag else { return Ok(bare) };
    match tag.core_suffix() {
        Some("str") => Ok(false),
        Some("int" | "float" | "bool" | "null" | "seq" | "map") => Ok(true),
        _ if tag.original() == "!!merge" => Ok(true),
        // The tag is not repeated, since it may be a password that begins with "!".
        _ => Err("tags are not supported; put quotes around a value that begins with \"!\"".into()),
    }
}

/// A map's own keys come first and win. Of the maps merged in with `<<`, the earliest wins.
fn entries(file: &str, items: &[Arc<Tree>], strictness: Strictness) -> Result<Vec<Entry>, Refusal> {
    let (mut entries, mut merged) = (Vec::<Entry>::new(), Vec::new());
    let mut places = HashMap::new();
    for [key, value] in items.as_chunks().0 {
        let line = key.line;
        let Value::Scalar { text: name, plain } = &key.value else {
            return Err(fault(file, line, "a key must be text, not a list or a map")
                .hint("put quotes around a value that begins with \"{\""));
        };
        if *plain && name == "<<" {
            let sources = match &value.value {
                Value::List(sources) => sources,
                _ => std::slice::from_ref(value),
            };
            for source in sources {
                let Value::Map(source) = &source.value else {
                    return Err(fault(file, line, "\"<<\" takes a map, or a list of maps"));
                };
                merged.extend(source);
            }
            continue;
        }
        let entry = Entry { key: name.clone(), line, value: value.clone() };
        match places.entry(name.as_str()) {
            hash_map::Entry::Vacant(place) => {
                place.insert(entries.len());
                entries.push(entry);
            }
            hash_map::Entry::Occupied(place) if strictness == Strictness::Lenient => {
                entries[*place.get()] = entry;
            }
            hash_map::Entry::Occupied(place) => {
                let (name, first) = (text::shorten(name, 80), entries[*place.get()].line);
                return Err(fault(file, line, format!("{name:?} is also given on line {first}"))
                    .hint("remove one of them"));
            }
        }
    }
    let mut taken: HashSet<_> = places.into_keys().collect();
    entries.extend(merged.into_iter().filter(|entry| taken.insert(&entry.key)).cloned());
    Ok(entries)
}

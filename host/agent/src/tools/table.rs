//! What a tool is, and the list of every family's tools.

use super::{
    args::{Args, Flag},
    call::{Call, Error},
};

pub struct Tool {
    pub name: &'static str,
    pub operands: &'static str,
    pub purpose: &'static str,
    pub flags: &'static [Flag],
    pub call: fn(&mut Args) -> Result<Call, Error>,
}

pub const fn switch(names: &'static [&'static str]) -> Flag {
    Flag { names, value: None }
}

pub const fn valued(names: &'static [&'static str], value: &'static str) -> Flag {
    Flag { names, value: Some(value) }
}

pub const FORMAT: Flag = valued(&["format"], "smart|json|yaml");
pub const OUTPUT: Flag = valued(&["output", "o"], "FILE");
pub const RELATION: Flag = valued(&["relation", "r"], "ID");
pub const FILE: Flag = valued(&["file"], "FILE|-");

const FAMILIES: &[&[Tool]] = &[
    super::actions::TOOLS,
    super::basics::TOOLS,
    super::machine::TOOLS,
    super::network::TOOLS,
    super::relations::TOOLS,
    super::secret_table::TOOLS,
    super::storage::TOOLS,
    super::resources::TOOLS,
];

pub fn all() -> impl Iterator<Item = &'static Tool> {
    FAMILIES.iter().copied().flatten()
}

pub fn names() -> impl Iterator<Item = &'static str> {
    all().map(|tool| tool.name)
}

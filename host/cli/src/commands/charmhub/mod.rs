//! Commands that ask Charmhub directly.

mod download;
mod find;
mod info;

use std::collections::BTreeSet;

pub use download::{CharmResources, Download};
pub use find::Find;
pub use info::Info;
use serde::Serialize;

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
struct BaseView {
    name: String,
    channel: String,
}

impl std::fmt::Display for BaseView {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}@{}", self.name, self.channel)
    }
}

fn bases(revision: &coven_charmhub::Revision) -> BTreeSet<BaseView> {
    let bases = revision.platforms().filter_map(coven_charmhub::Platform::base);
    bases.map(|it| BaseView { name: it.name().into(), channel: it.channel().into() }).collect()
}

fn architectures(revision: &coven_charmhub::Revision) -> BTreeSet<&str> {
    revision.platforms().map(|platform| platform.architecture.as_str()).collect()
}

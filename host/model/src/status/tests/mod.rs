mod containers;
mod problems;
mod report;
pub(crate) mod world;

//! Prints a model's status: as tables for people, and in Juju's shape for programs.

mod clock;
pub mod document;
pub mod offers;
pub mod problems;
pub mod storage;
pub mod tables;

use clap::Args;
pub use clock::Clock;

use crate::{
    error::{Error, Result},
    ui::{Format, Listing},
};

/// The flags of a command whose tables have colour.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Colour {
    /// Colour the tables even when they do not go to a terminal
    #[arg(long, conflicts_with = "no_color")]
    color: bool,
    /// Use no colour
    #[arg(long)]
    no_color: bool,
}

impl Colour {
    pub fn apply(&self, listing: &mut Listing) -> Result {
        if self.color && listing.format != Format::Tabular {
            return Err(Error::usage("only tables have colour", "leave out --color or --format"));
        }
        if self.color || self.no_color {
            console::set_colors_enabled(self.color);
        }
        listing.always_coloured = self.color;
        Ok(())
    }
}

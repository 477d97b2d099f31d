use clap::Args;
use coven_model::{Arch, JUJU_VERSION};
use serde::Serialize;

use crate::{
    error::Result,
    ui::{Format, Listing},
};

/// Print the version of Juju that coven follows, in the form that Juju's tools read
#[derive(Args)]
#[command(after_help = "Examples:\n  coven version\n  coven version --all")]
pub struct Version {
    /// Print coven's own version too
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    output: Listing,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Versions<'a> {
    version: &'a str,
    coven_version: &'a str,
}

impl Version {
    pub async fn run(mut self) -> Result {
        let version = format!("{JUJU_VERSION}-genericlinux-{}", Arch::NATIVE);
        if !self.all {
            return self.output.show(&version, || format!("{version}\n"));
        }
        if self.output.format == Format::Tabular {
            self.output.format = Format::Yaml;
        }
        let versions = Versions { version: &version, coven_version: env!("CARGO_PKG_VERSION") };
        self.output.show(&versions, String::new)
    }
}

//! The man page of one command.

use std::io;

use clap::Command;
use clap_mangen::{
    Man,
    roff::{Roff, roman},
};

use super::{full_name, shown};

pub fn page(command: &Command) -> io::Result<Vec<u8>> {
    let name = full_name(command).replace(' ', "-");
    let man = Man::new(command.clone().display_name(&name)).title(name.to_uppercase());
    let (man, mut page) = (man.source(concat!("coven ", env!("CARGO_PKG_VERSION"))), Vec::new());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_description_section(&mut page)?;
    man.render_options_section(&mut page)?;
    if shown(command).next().is_some() {
        man.render_subcommands_section(&mut page)?;
    }
    // clap_mangen would run these lines together.
    let mut examples = Roff::new();
    examples.control("SH", ["EXAMPLES"]).control("nf", []);
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    for line in text.lines().filter(|line| !matches!(*line, "Example:" | "Examples:")) {
        examples.text([roman(line)]);
    }
    examples.control("fi", []).to_writer(&mut page)?;
    Ok(page)
}

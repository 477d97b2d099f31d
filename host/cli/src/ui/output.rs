//! The `--format` and `--output` flags.

use std::{
    fs::File,
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use clap::{
    Args, ValueEnum,
    builder::{PossibleValuesParser, TypedValueParser},
};
use coven_model::Refusal;
use serde::Serialize;

use crate::error::{Result, cannot};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Tabular,
    Yaml,
    Json,
}

/// The flags of a command that prints a table unless told otherwise.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Listing {
    /// How to print the result
    #[arg(long, default_value = "tabular")]
    pub format: Format,
    /// Write the result to this file
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Whether even a file gets colour.
    #[arg(skip)]
    pub always_coloured: bool,
}

impl Listing {
    /// `tabular` must give text that is printable already, as a [`super::Table`] does.
    pub fn show(&self, data: &impl Serialize, tabular: impl FnOnce() -> String) -> Result {
        match self.format {
            Format::Tabular if self.output.is_some() && !self.always_coloured => {
                self.write(&console::strip_ansi_codes(&tabular()))
            }
            Format::Tabular => self.write(&tabular()),
            format => self.write(&serialize(format, data)?),
        }
    }

    /// Writes text as it is.
    pub fn write(&self, text: &str) -> Result {
        write(self.output.as_ref(), text)
    }
}

/// The flags of a command that prints YAML unless told otherwise.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Document {
    /// How to print the result
    #[arg(long, default_value = "yaml", value_parser = PossibleValuesParser::new(["yaml", "json"])
        .map(|name| if name == "json" { Format::Json } else { Format::Yaml }))]
    pub format: Format,
    /// Write the result to this file
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

impl Document {
    pub fn show(&self, data: &impl Serialize) -> Result {
        self.write(&serialize(self.format, data)?)
    }

    /// Writes text as it is.
    pub fn write(&self, text: &str) -> Result {
        write(self.output.as_ref(), text)
    }
}

fn serialize(format: Format, data: &impl Serialize) -> Result<String, Refusal> {
    match format {
        Format::Json => json(data),
        _ => coven_formats::yaml::to_string(data),
    }
}

/// One line of JSON.
pub fn json(data: &impl Serialize) -> Result<String, Refusal> {
    let json = serde_json::to_string(data)
        .map_err(|error| Refusal::invalid(format!("cannot write JSON: {error}")))?;
    // JSON lets some control characters through, and a terminal would obey them.
    let mut safe = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                safe.push_str(&format!("\\u{:04x}", u32::from(c)));
            }
            _ => safe.push(c),
        }
    }
    Ok(safe + "\n")
}

fn write(file: Option<&PathBuf>, text: &str) -> Result {
    match file {
        Some(file) => write_private(file, text),
        None => super::print_raw(text),
    }
}

/// A new file is for its owner alone, since config, secrets and credentials may be in it.
pub fn create_private(file: &Path) -> std::io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(file)
}

pub fn write_private(file: &Path, text: &str) -> Result {
    let written = create_private(file).and_then(|mut opened| opened.write_all(text.as_bytes()));
    Ok(written.map_err(cannot("write", file.display()))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_gets_colour_only_when_asked() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let red = "\x1b[31mdown\x1b[0m\n";
        for (always_coloured, expected) in [(false, "down\n"), (true, red)] {
            let output = Some(file.path().to_owned());
            let listing = Listing { format: Format::Tabular, output, always_coloured };
            listing.show(&(), || red.to_owned()).unwrap();
            assert_eq!(std::fs::read_to_string(file.path()).unwrap(), expected);
        }
    }
}

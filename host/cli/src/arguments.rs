//! Reads the kinds of argument that several commands take.

use std::{io::Read, path::Path, time::Duration};

use clap::Args;
use coven_formats::{MAX_TEXT_FILE, read_file, settings::Changes};
use coven_model::{
    Base, CloudName, Refusal, config::Settings, constraints::Constraints, storage::Fate, text,
};

use crate::error::{Error, Result, cannot};

pub fn duration(text: &str) -> Result<Duration, Refusal> {
    text::duration(text).map(|span| span.unsigned_abs())
}

pub fn series(name: &str) -> Result<Base, Refusal> {
    Base::from_series(name).ok_or_else(|| {
        Refusal::invalid(format!("coven does not know the series {name:?}"))
            .hint("give a base in its place, as in --base ubuntu@24.04")
            .suggest(name, Base::series_names())
    })
}

/// Joins constraints that were given in several arguments.
pub fn constraints(parts: &[String]) -> Result<Constraints> {
    parts.join(" ").parse().map_err(Error::Usage)
}

/// Written `CLOUD` or `CLOUD/REGION`.
#[derive(Clone, Debug)]
pub struct CloudRegion {
    pub cloud: CloudName,
    pub region: Option<String>,
}

impl std::str::FromStr for CloudRegion {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let (cloud, region) = text.split_once('/').map_or((text, None), |(c, r)| (c, Some(r)));
        Ok(Self { cloud: cloud.parse()?, region: region.map(Into::into) })
    }
}

impl std::fmt::Display for CloudRegion {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.cloud.fmt(f)?;
        self.region.iter().try_for_each(|region| write!(f, "/{region}"))
    }
}

/// Reads a text file, or stdin for `-`, and gives the name to call it by.
pub fn file_or_stdin(path: &str) -> Result<(&str, Vec<u8>), Refusal> {
    if path != "-" {
        return Ok((path, read_file(Path::new(path))?));
    }
    let mut bytes = Vec::new();
    let mut limited = std::io::stdin().take(MAX_TEXT_FILE as u64 + 1);
    limited.read_to_end(&mut bytes).map_err(cannot("read", "standard input"))?;
    Ok(("standard input", bytes))
}

fn options_file(path: &str, application: Option<&str>) -> Result<Changes, Refusal> {
    let (name, bytes) = file_or_stdin(path)?;
    let changes = coven_formats::settings::read(name, &bytes, application)?;
    if changes.is_empty() {
        crate::ui::warn(format!("there are no options in {name}"));
    }
    Ok(changes)
}

/// Reads `KEY=VALUE` or `KEY=@FILE`.
fn assignment(key: &str, value: &str) -> Result<(String, Option<String>), Refusal> {
    let key = key.trim();
    if key.is_empty() {
        return Err(Refusal::invalid("an option has no name").hint("write it as KEY=VALUE"));
    }
    let Some(path) = value.strip_prefix('@') else { return Ok((key.into(), Some(value.into()))) };
    let place = format!("option {key:?}");
    let bytes = read_file(Path::new(path)).map_err(|refusal| {
        refusal.at(&place).hint("@ names a file; a value that starts with @ goes in a YAML file")
    })?;
    let text = String::from_utf8(bytes).map_err(|_| {
        Refusal::invalid(format!("{path} is not UTF-8 text"))
            .at(&place)
            .hint("save it as UTF-8, or encode it with base64 if the charm expects that")
    })?;
    Ok((key.into(), Some(text.trim_start_matches('\u{feff}').into())))
}

/// Reads the values of `--config`: assignments and YAML files, of which the last wins.
pub fn settings(items: &[String], application: Option<&str>) -> Result<Settings, Refusal> {
    let mut changes = Changes::new();
    for item in items {
        match item.split_once('=') {
            Some((key, value)) => changes.extend([assignment(key, value)?]),
            None if item != "-" && !Path::new(item).exists() => {
                let refusal = Refusal::invalid(format!("{item:?} is neither KEY=VALUE nor a file"));
                return Err(refusal.hint("give one option, or the path of a YAML file of options"));
            }
            None => changes.extend(options_file(item, application)?),
        }
    }
    Ok(changes.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
}

/// The arguments of a command that shows or changes options.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Options {
    /// One option to print, or options to set. KEY=@FILE reads the value from a file
    #[arg(value_name = "KEY[=VALUE]")]
    items: Vec<String>,
    /// Set the options in this YAML file, or in stdin for -
    #[arg(long)]
    file: Option<String>,
    /// Put these options back to their defaults
    #[arg(long, value_name = "KEY,...", value_delimiter = ',')]
    reset: Vec<String>,
}

pub enum OptionsRequest {
    ShowAll,
    Show(String),
    Change { set: Settings, reset: Vec<String> },
}

impl Options {
    pub fn read(mut self, application: Option<&str>) -> Result<OptionsRequest> {
        if self.file.is_none() && self.reset.is_empty() {
            match &self.items[..] {
                [] => return Ok(OptionsRequest::ShowAll),
                [key] if !key.contains('=') => return Ok(OptionsRequest::Show(key.clone())),
                _ => {}
            }
        }
        let from_file = self.file.map(|path| options_file(&path, application));
        let mut changes = from_file.transpose()?.unwrap_or_default();
        for (place, item) in (1..).zip(&self.items) {
            // The item is not repeated, since it may be half of a password.
            let (key, value) = item.split_once('=').ok_or_else(|| {
                Error::usage(
                    format!("option {place} of {} is not written as KEY=VALUE", self.items.len()),
                    "quote a value that has spaces; to print an option, name it alone",
                )
            })?;
            changes.extend([assignment(key, value)?]);
        }
        let mut set = Settings::new();
        for (key, value) in changes {
            match value {
                Some(value) => drop(set.insert(key, value)),
                None => self.reset.push(key),
            }
        }
        Ok(OptionsRequest::Change { set, reset: self.reset })
    }
}

/// For a command that either shows or changes, when it changes.
pub fn refuse_output(asked: bool) -> Result {
    match asked {
        true => Err(Error::usage("a change has no result for --output", "leave it out")),
        false => Ok(()),
    }
}

/// The flags of a command that removes something with units in it.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Force {
    /// Run no more hooks, and wait for no agent
    #[arg(long)]
    pub force: bool,
    /// Implied by --force, which never waits
    #[arg(long, requires = "force")]
    no_wait: bool,
}

/// What becomes of the storage of units that are removed.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct StorageFate {
    /// Delete their storage too. Otherwise it stays for as long as its machine does
    #[arg(long)]
    destroy_storage: bool,
    /// Forget their storage, and leave its files on machines that live on
    #[arg(long, conflicts_with = "destroy_storage")]
    release_storage: bool,
}

impl StorageFate {
    pub fn chosen(&self) -> Fate {
        match (self.destroy_storage, self.release_storage) {
            (true, _) => Fate::Destroy,
            (_, true) => Fate::Release,
            _ => Fate::Keep,
        }
    }
}

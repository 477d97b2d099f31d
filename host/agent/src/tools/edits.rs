//! Reads the `KEY=VALUE` arguments and the `--file` of the tools that change data.

use std::{collections::BTreeMap, fs::File, io::Read};

use coven_model::{agent::MAX_DATA, state::Edits, text::shorten};

use super::{args::Args, call::Error};

/// The `--file`, if any, with the `KEY=VALUE` arguments laid over it.
pub fn edits(args: &mut Args) -> Result<Edits, Error> {
    let pair = |word: String| match word.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
        _ => Err(Error::Usage(format!("expected \"key=value\", got {:?}", shorten(&word, 80)))),
    };
    let pairs = args.rest().into_iter().map(pair).collect::<Result<Vec<_>, _>>()?;
    let mut edits =
        args.value("file").map(|path| read_edits(&path)).transpose()?.unwrap_or_default();
    edits.extend(pairs);
    Ok(edits)
}

fn read_edits(path: &str) -> Result<Edits, Error> {
    // Escapes make a file longer than the data in it.
    const MAX_FILE: usize = 4 * MAX_DATA;
    let unreadable = |error| Error::Failed(format!("cannot read {path}: {error}"));
    let source: Box<dyn Read> = match path {
        "-" => Box::new(std::io::stdin()),
        _ => Box::new(File::open(path).map_err(unreadable)?),
    };
    let mut bytes = Vec::new();
    source.take(MAX_FILE as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() > MAX_FILE {
        return Err(Error::Failed(format!("{path} is over {} MiB", MAX_FILE >> 20)));
    }
    // JSON writes some characters as pairs of escapes that YAML does not allow.
    let map: Option<BTreeMap<String, Option<String>>> = serde_json::from_slice(&bytes)
        .or_else(|_| coven_formats::yaml::from_bytes(path, &bytes))?;
    Ok(map.into_iter().flatten().map(|(key, value)| (key, value.unwrap_or_default())).collect())
}

//! A secret's content, as commands and hook tools are given it. No error here quotes a value.

use std::{collections::BTreeMap, fs::File, io::Read, path::PathBuf};

use coven_model::{Refusal, secrets::Content};

use crate::yaml::Document;

/// Escapes make a file longer than the content in it.
const MAX_FILE: usize = 8 * Content::MAX;

/// Reads a YAML or JSON `file`, where `-` is standard input, and lays `pairs` over it. A pair is
/// `KEY=VALUE`, `KEY#base64=VALUE` or `KEY#file=PATH`, and a file's keys take the same endings.
/// Gives none if there is neither a file nor a pair.
pub fn content(file: Option<&str>, pairs: &[String]) -> Result<Option<Content>, Refusal> {
    if file.is_none() && pairs.is_empty() {
        return Ok(None);
    }
    let mut content = Content::default();
    if let Some(path) = file {
        insert_all(&mut content, path)?;
    }
    for (index, pair) in pairs.iter().enumerate() {
        let (key, value) = pair.split_once('=').ok_or_else(|| {
            Refusal::invalid(format!("item {} of the content is not KEY=VALUE", index + 1))
        })?;
        insert(&mut content, key, value)?;
    }
    content.check().map(|()| Some(content))
}

fn insert_all(content: &mut Content, path: &str) -> Result<(), Refusal> {
    let bytes = read(path)?;
    // JSON writes some characters as pairs of escapes that YAML does not allow.
    if let Ok(map) = serde_json::from_slice::<BTreeMap<String, String>>(&bytes) {
        let mut entries = map.iter();
        return entries.try_for_each(|(k, v)| insert(content, k, v).map_err(|e| e.at(path)));
    }
    let document = Document::parse(path, &bytes)?;
    for (key, node) in document.root().map()?.iter() {
        insert(content, key, node.text()?).map_err(|refusal| node.locate(refusal))?;
    }
    Ok(())
}

fn insert(content: &mut Content, key: &str, value: &str) -> Result<(), Refusal> {
    match key.split_once('#') {
        Some((key, "base64")) => content.insert_base64(key, value),
        Some((key, "file")) => content.insert(key, &read(value)?),
        _ => content.insert(key, value.as_bytes()),
    }
}

fn read(path: &str) -> Result<Vec<u8>, Refusal> {
    let unreadable = |error| Refusal::invalid(format!("cannot read {path}: {error}"));
    // A shell leaves the `~` in `KEY#file=~/path` alone.
    let at_home = path.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    let source: Box<dyn Read> = match path {
        "-" => Box::new(std::io::stdin()),
        _ => Box::new(File::open(at_home.unwrap_or(PathBuf::from(path))).map_err(unreadable)?),
    };
    let mut bytes = Vec::new();
    source.take(MAX_FILE as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    match bytes.len() {
        ..=MAX_FILE => Ok(bytes),
        _ => Err(Refusal::invalid(format!("{path} is too large: a secret holds 1 MiB in base64"))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn from(text: &str, pairs: &[&str]) -> Result<serde_json::Value, Refusal> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let pairs: Vec<_> = pairs.iter().map(ToString::to_string).collect();
        Ok(json!(content(file.path().to_str(), &pairs)?.unwrap().expose()))
    }

    #[test]
    fn values_keep_their_text_and_pairs_win() {
        let text = "\u{feff}pin: 007\r\nflag: no\r\nkey#base64: aG\r\n  k=\r\nuser: a\r\n";
        let expected = json!({"pin": "007", "flag": "no", "key": "hi", "user": "b=c"});
        assert_eq!(from(text, &["user=b=c"]).unwrap(), expected);
        assert_eq!(from(r#"{"face": "\ud83d\ude00"}"#, &[]).unwrap(), json!({"face": "😀"}));
    }

    #[test]
    fn no_error_quotes_a_value() {
        for (text, pair, why) in [
            ("", "hunter2", "item 1 of the content is not KEY=VALUE"),
            ("", "key#base64=hunter2!", "is not base64"),
            ("", "Key=hunter2", "key \"Key\" not valid"),
            ("hunter2", "key=x", "expected a map"),
            ("key: [hunter2]", "key=x", "expected text"),
        ] {
            let message = from(text, &[pair]).unwrap_err().message;
            assert!(message.contains(why) && !message.contains("hunter2"), "{message}");
        }
    }
}

//! Writes block YAML that readers of YAML 1.1 and 1.2 take alike.

use std::fmt;

use coven_model::Refusal;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::scalar;

/// A longer key must be marked with `?`.
const MAX_SIMPLE_KEY: usize = 1000;

/// Writes what JSON would, with keys in the same order, and a line break at the end.
pub fn to_string<T: Serialize + ?Sized>(value: &T) -> Result<String, Refusal> {
    let mut out = String::new();
    serde_json::value::to_raw_value(value)
        .and_then(|json| write(&mut out, &json, 0, Place::Top))
        .map_err(|error| Refusal::invalid(format!("cannot write YAML: {error}")))?;
    Ok(out)
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Top,
    AfterKey,
    AfterDash,
}

/// Writes a value and ends its line. Its further lines are indented by `indent`.
fn write(out: &mut String, json: &RawValue, indent: usize, place: Place) -> serde_json::Result<()> {
    let json = json.get();
    let begin_item = |out: &mut String, index: usize, indent: usize| match (index, place) {
        (0, Place::AfterDash) => out.push(' '),
        (0, Place::AfterKey) => *out += &format!("\n{:indent$}", ""),
        _ => *out += &" ".repeat(indent),
    };
    let space = if place == Place::Top { "" } else { " " };
    if json.starts_with('{') {
        let Entries(entries) = serde_json::from_str(json)?;
        if entries.is_empty() {
            *out += &format!("{space}{{}}\n");
        }
        for (index, (key, value)) in entries.into_iter().enumerate() {
            begin_item(out, index, indent);
            match one_line(&key) {
                key if key.len() > MAX_SIMPLE_KEY => *out += &format!("? {key}\n{:indent$}:", ""),
                key => *out += &format!("{key}:"),
            }
            write(out, value, indent + 2, Place::AfterKey)?;
        }
    } else if json.starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(json)?;
        if items.is_empty() {
            *out += &format!("{space}[]\n");
        }
        // As in Juju's output, the dashes of a list line up with its key.
        let indent = if place == Place::AfterKey { indent - 2 } else { indent };
        for (index, item) in items.into_iter().enumerate() {
            begin_item(out, index, indent);
            out.push('-');
            write(out, item, indent + 2, Place::AfterDash)?;
        }
    } else if json.starts_with('"') {
        let text: String = serde_json::from_str(json)?;
        let block = block(&text, indent.max(2));
        *out += &format!("{space}{}\n", block.unwrap_or_else(|| one_line(&text)));
    } else {
        *out += &format!("{space}{}\n", literal(json));
    }
    Ok(())
}

/// YAML 1.1 takes an exponent only with a sign, and after a fraction.
fn literal(json: &str) -> String {
    match json.split_once(['e', 'E']).filter(|_| scalar::float(json).is_some()) {
        Some((digits, exponent)) => {
            let fraction = if digits.contains('.') { "" } else { ".0" };
            let sign = if exponent.starts_with(['+', '-']) { "" } else { "+" };
            format!("{digits}{fraction}e{sign}{exponent}")
        }
        None => json.into(),
    }
}

/// Characters that YAML forbids or takes for line breaks, and those that fool a terminal.
fn needs_escape(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        || matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// Lines of text as they are, if nothing in them would be lost.
fn block(text: &str, indent: usize) -> Option<String> {
    let (body, header) = text.strip_suffix('\n').map_or((text, "|-"), |body| (body, "|"));
    let fits = text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !body.ends_with('\n')
        && body.split('\n').all(|line| !line.contains(needs_escape) && !line.ends_with(' '));
    let lines = body.split('\n').map(|line| match line {
        "" => "\n".into(),
        _ => format!("\n{:indent$}{line}", ""),
    });
    fits.then(|| header.to_owned() + &lines.collect::<String>())
}

fn one_line(text: &str) -> String {
    if is_safe_bare(text) {
        return text.into();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\t' | '\r' => quoted.extend(c.escape_default()),
            _ if needs_escape(c) => quoted += &format!("\\u{:04X}", u32::from(c)),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

fn is_safe_bare(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphanumeric() || c == '/')
        && !text.ends_with(|c: char| c.is_whitespace() || c == ':')
        && !text.contains(needs_escape)
        && !text.contains(": ")
        // The reader takes a colon before this for a slip.
        && !text.contains('\u{a0}')
        && !text.contains(" #")
        && !scalar::is_null(text)
        && scalar::boolean(text).is_none()
        && !matches!(text, "y" | "Y" | "n" | "N")
        && !may_be_number_or_time(text)
}

/// Errs toward yes, but not for an IPv4 address, a version or a UUID.
fn may_be_number_or_time(text: &str) -> bool {
    let numeric = |c: char| c.is_ascii_digit() || "_.:eE+-".contains(c);
    match text.as_bytes() {
        [b'0', b'x' | b'X' | b'o' | b'O' | b'b' | b'B', ..] => true,
        [b'0'..=b'9', _, _, _, b'-', ..] => true,
        [b'0'..=b'9', ..] => {
            text.chars().all(numeric)
                && text.matches('.').count() < 2
                && text.matches('-').count() < 2
        }
        _ => false,
    }
}

/// An object's entries in their order, which `serde_json::Value` does not keep.
struct Entries<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Entries<'de> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Entries(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Entries<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

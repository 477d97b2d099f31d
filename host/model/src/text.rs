//! Small helpers for text that people read and write.

use std::{borrow::Cow, error::Error, fmt::Display, io};

use jiff::SignedDuration;

use crate::Refusal;

/// The longest text that is taken for a mistyped name, in bytes.
const MAX_TYPED: usize = 256;

/// Makes others' text safe for a terminal, by spelling out control characters other than line
/// breaks and tabs, and those that reorder text.
pub fn printable(text: &str) -> Cow<'_, str> {
    let unsafe_char = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(unsafe_char) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if unsafe_char(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe.into()
}

/// Never stops early, so that the compiler can test many bytes at once.
#[inline]
pub fn all_bytes(text: &str, test: impl Fn(u8) -> bool) -> bool {
    text.bytes().fold(true, |all, byte| all & test(byte))
}

/// Cuts text to at most `limit` bytes, and marks the cut.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}...", &text[..text.floor_char_boundary(limit.saturating_sub(3))]).into()
}

/// Others' text, made [`printable`] and cut to `limit` bytes.
pub fn excerpt(text: &str, limit: usize) -> String {
    shorten(&printable(text), limit).into_owned()
}

/// The innermost of a chain of errors, which is the one worth showing.
pub fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    // The `source` of an I/O error skips the error that it wraps.
    let wrapped = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
    wrapped.map(|inner| inner as &dyn Error).or_else(|| error.source()).map_or(error, root_cause)
}

/// Joins items with commas.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The known name that is closest to a mistyped one, if any is close.
pub fn closest<S: AsRef<str>>(typed: &str, known: impl IntoIterator<Item = S>) -> Option<S> {
    // A comparison takes memory by the product of the two lengths, and both come from outside.
    if typed.len() > MAX_TYPED {
        return None;
    }
    let length = typed.chars().count();
    let tolerance = (length / 3).max(1);
    known
        .into_iter()
        .filter(|name| name.as_ref().chars().count().abs_diff(length) <= tolerance)
        .map(|name| (strsim::damerau_levenshtein(typed, name.as_ref()), name))
        .filter(|(distance, _)| *distance <= tolerance)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name)
}

/// Makes any text one word of shell.
pub fn shell_word(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Reads a duration such as `90s`, `5m`, `1h30m` or `0.5s`.
pub fn duration(text: &str) -> Result<SignedDuration, Refusal> {
    if text == "0" {
        return Ok(SignedDuration::ZERO);
    }
    let year = SignedDuration::from_hours(24 * 366);
    text.parse().ok().filter(|span| (SignedDuration::ZERO..=year).contains(span)).ok_or_else(|| {
        Refusal::invalid(format!("{text:?} is not a duration of up to a year"))
            .hint("write it like 30s, 5m or 1h30m")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_cannot_reach_a_terminal() {
        assert_eq!(printable("a\x1b[2J\r\u{202e}é\n"), "a\\u{1b}[2J\\r\\u{202e}é\n");
    }

    #[test]
    fn a_cut_falls_between_characters() {
        assert_eq!(shorten("ééééé", 6), "é...");
    }

    #[test]
    fn only_a_close_name_is_suggested_however_long_the_others_are() {
        let long = "a".repeat(1 << 20);
        assert_eq!(closest("prot", [long.as_str(), "host", "port"]), Some("port"));
        assert_eq!(closest(&long, [&long]), None);
        assert_eq!(closest("数据库", ["db"]), None);
    }

    #[test]
    fn durations_read_as_juju_writes_them() {
        assert_eq!(duration("1h30m").unwrap().as_mins(), 90);
        assert_eq!(duration("0.001s").unwrap().as_millis(), 1);
        for bad in ["", "5", "-1s", "soon", "99999h"] {
            assert!(duration(bad).is_err(), "{bad}");
        }
    }
}

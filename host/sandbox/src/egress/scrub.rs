//! Keeps secrets out of what a plugin reads, and secrets and escapes out of what it writes.

use std::borrow::Cow;

use coven_model::text;
use memchr::memmem::Finder;
use parking_lot::RwLock;

pub const REDACTED: &str = "[redacted]";

/// A shorter secret may well be a word that replies hold for other reasons, such as the name of a
/// project, and blanking that would corrupt them.
const MIN_SECRET: usize = 16;

/// Enough for the login tokens that calls in flight may still be using.
const MAX_TOKEN_FORMS: usize = 8;

#[derive(Default)]
pub struct Scrubber {
    secrets: RwLock<Vec<Finder<'static>>>,
    tokens: RwLock<Vec<Finder<'static>>>,
}

/// A secret as it stands, in a JSON string, and in a URL or form.
pub fn spellings(secret: &str) -> Vec<String> {
    let json = serde_json::Value::from(secret).to_string();
    let mut all = vec![
        secret.to_owned(),
        json[1..json.len() - 1].to_owned(),
        form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
        super::sign::escape(secret),
    ];
    all.sort();
    all.dedup();
    all
}

fn finders(secret: &str) -> impl Iterator<Item = Finder<'static>> {
    let secret = secret.trim();
    let forms = if secret.len() < MIN_SECRET { Vec::new() } else { spellings(secret) };
    forms.into_iter().map(|form| Finder::new(&form).into_owned())
}

impl Scrubber {
    pub fn add(&self, secret: &str) {
        self.secrets.write().extend(finders(secret));
    }

    /// For a secret that later ones replace.
    pub fn add_token(&self, token: &str) {
        let mut tokens = self.tokens.write();
        tokens.extend(finders(token));
        let excess = tokens.len().saturating_sub(MAX_TOKEN_FORMS);
        tokens.drain(..excess);
    }

    /// Copies nothing unless there is a secret to remove.
    pub fn bytes(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        for secret in self.secrets.read().iter().chain(self.tokens.read().iter()) {
            let (mut clean, mut from) = (Vec::new(), 0);
            for at in secret.find_iter(&bytes) {
                clean.extend_from_slice(&bytes[from..at]);
                clean.extend_from_slice(REDACTED.as_bytes());
                from = at + secret.needle().len();
            }
            if from > 0 {
                clean.extend_from_slice(&bytes[from..]);
                bytes = clean;
            }
        }
        bytes
    }

    /// At most `limit` bytes, safe to print, and with no secret.
    pub fn text(&self, text: String, limit: usize) -> String {
        tidy(self.string(text), limit)
    }

    /// The same, on one line.
    pub fn line(&self, text: String, limit: usize) -> String {
        Self::plain_line(self.string(text), limit)
    }

    /// Does not look for secrets, and copies nothing if the text is plain already.
    pub fn plain_line(text: String, limit: usize) -> String {
        if text.len() <= limit && text::all_bytes(&text, |byte| matches!(byte, b' '..=b'~')) {
            return text;
        }
        tidy(text.trim_end().replace('\n', "\\n").replace('\t', " "), limit)
    }

    fn string(&self, text: String) -> String {
        // One whole string replaces another, so the result is still UTF-8.
        String::from_utf8(self.bytes(text.into())).unwrap_or_default()
    }
}

fn tidy(text: String, limit: usize) -> String {
    let changed = |text: Cow<str>| match text {
        Cow::Owned(changed) => Some(changed),
        Cow::Borrowed(_) => None,
    };
    // The first cut bounds the work, and the second what the escapes have added.
    let text = changed(text::shorten(&text, limit)).unwrap_or(text);
    let text = changed(text::printable(&text)).unwrap_or(text);
    changed(text::shorten(&text, limit)).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_removed_however_it_was_escaped() {
        let scrubber = Scrubber::default();
        scrubber.add("pass \"word\"/0123456789");
        let echoed =
            r#"pass "word"/0123456789, pass \"word\"/0123456789, pass+%22word%22%2F0123456789"#;
        assert_eq!(scrubber.text(echoed.into(), 100), "[redacted], [redacted], [redacted]");
    }

    #[test]
    fn a_password_that_is_a_common_word_corrupts_no_reply() {
        let scrubber = Scrubber::default();
        scrubber.add("admin");
        assert_eq!(scrubber.bytes(b"{\"project\":\"admin\"}".into()), b"{\"project\":\"admin\"}");
    }
}

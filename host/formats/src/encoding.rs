//! Text files as editors save them.

use std::{fs::File, io::Read, path::Path};

use coven_model::Refusal;

/// The size of the largest text file that is read, in bytes.
pub const MAX_TEXT_FILE: usize = 8 << 20;

/// Reads a file for one of this crate's readers, and stops once it is too large for them.
pub fn read_file(path: &Path) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_TEXT_FILE as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| Refusal::invalid(format!("cannot read {}: {error}", path.display())))?;
    check_size(bytes.len() as u64).map_err(|refusal| refusal.at(path.display()))?;
    Ok(bytes)
}

pub(crate) fn check_size(size: u64) -> Result<(), Refusal> {
    match size > MAX_TEXT_FILE as u64 {
        true => Err(Refusal::invalid(format!("the file is over {} MiB", MAX_TEXT_FILE >> 20))),
        false => Ok(()),
    }
}

/// Decodes UTF-8 or UTF-16, drops a byte order mark, and ends every line with `\n`.
pub(crate) fn decode(file: &str, bytes: &[u8]) -> Result<String, Refusal> {
    check_size(bytes.len() as u64).map_err(|refusal| refusal.at(file))?;
    let decoded = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes),
        _ => str::from_utf8(bytes)
            .map(String::from)
            .map_err(|error| String::from_utf8_lossy(&bytes[..error.valid_up_to()]).into()),
    };
    let not_text = |before: &str| {
        let line = before.matches('\n').count() + 1;
        Refusal::invalid(format!("{file}: line {line}: this is not UTF-8 or UTF-16 text"))
            .hint("save the file as UTF-8")
    };
    let text = decoded.map_err(|before| not_text(&before))?;
    if let Some((before, _)) = text.split_once('\0') {
        return Err(not_text(before));
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// The error is the text before the fault.
fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::new();
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        match decoded {
            Ok(c) => text.push(c),
            Err(_) => return Err(text),
        }
    }
    if odd.is_empty() { Ok(text) } else { Err(text) }
}

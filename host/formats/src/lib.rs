//! The files that people write: bytes in, checked types out.
//!
//! A reader takes the file's name only to say where a fault is: `file: line 3: key.path: what`.

pub mod bundle;
pub mod charm;
pub mod clouds;
pub mod credentials;
mod encoding;
pub mod profiles;
pub mod secrets;
pub mod settings;
pub mod yaml;

pub use encoding::{MAX_TEXT_FILE, read_file};

//! A plugin's log.

use crate::Provider;

/// For one call.
const MAX_LINES: u32 = 200;
const MAX_LINE: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Debug,
    Info,
    Warn,
}

#[derive(Default)]
pub struct Log {
    lines: u32,
}

impl Log {
    pub fn write(&mut self, provider: &Provider, level: Level, message: String) {
        self.lines = self.lines.saturating_add(1);
        if self.lines <= MAX_LINES {
            // One line each, so that a plugin cannot forge the entries of others.
            let line = provider.connection().scrubber().line(message, MAX_LINE);
            provider.log(level, &line);
        } else if self.lines == MAX_LINES + 1 {
            let plugin = provider.connection().plugin();
            let notice = format!("{plugin} logged over {MAX_LINES} lines in a call: dropping more");
            provider.log(Level::Warn, &notice);
        }
    }
}

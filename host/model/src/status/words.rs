//! Phrases that status uses in more than one place.

use std::fmt::Display;

use crate::{SignedDuration, state::Entity, text};

/// How many names a sentence lists before it counts the rest.
const LISTED: usize = 12;

/// A length of time, as exactly as a person cares to know it: `45s`, `12m`, `3h12m`, `9d`.
pub fn span(length: SignedDuration) -> String {
    let seconds = length.as_secs().max(0);
    let (minutes, hours) = (seconds / 60, seconds / 3600);
    match seconds {
        ..60 => format!("{seconds}s"),
        60..3600 => format!("{minutes}m"),
        _ if hours >= 48 => format!("{}d", hours / 24),
        _ if minutes % 60 == 0 => format!("{hours}h"),
        _ => format!("{hours}h{}m", minutes % 60),
    }
}

/// Lists the first few items, and counts the rest.
pub fn some<T: Display>(items: &[T]) -> String {
    match items.split_at_checked(LISTED) {
        Some((first, rest)) if rest.len() > 1 => {
            format!("{} and {} more", text::list(first), rest.len())
        }
        _ => text::list(items),
    }
}

/// Such as `machine 1` or `machines 1, 3`.
pub fn counted<T: Display>(noun: &str, items: &[T]) -> String {
    format!("{noun}{} {}", if items.len() == 1 { "" } else { "s" }, some(items))
}

/// Names entities of one kind or, given none, the model.
pub fn subject(entities: &[Entity]) -> String {
    match entities.first() {
        None => "model".into(),
        Some(Entity::Machine(_)) => counted("machine", entities),
        Some(Entity::Application(_)) => counted("application", entities),
        Some(Entity::Unit(_)) => counted("unit", entities),
    }
}

/// Ends others' text with one full stop.
pub fn sentence(text: impl Display) -> String {
    format!("{}.", text.to_string().trim_end().trim_end_matches('.'))
}

//! What a plugin remembers between calls.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

const MAX_ENTRIES: usize = 1024;
/// Of all keys and values.
const MAX_BYTES: usize = 4 << 20;

/// When it is full, what would expire first is forgotten.
#[derive(Default)]
pub struct Recall {
    entries: BTreeMap<String, (Instant, Vec<u8>)>,
    bytes: usize,
}

impl Recall {
    pub fn get(&self, key: &str, now: Instant) -> Option<Vec<u8>> {
        self.entries.get(key).filter(|(until, _)| now < *until).map(|(_, value)| value.clone())
    }

    pub fn put(&mut self, key: String, value: Vec<u8>, ttl_seconds: u32, now: Instant) {
        self.forget(&key);
        let size = key.len() + value.len();
        if size > MAX_BYTES || ttl_seconds == 0 {
            return;
        }
        while self.bytes + size > MAX_BYTES || self.entries.len() >= MAX_ENTRIES {
            let first = self.entries.iter().min_by_key(|(_, (until, _))| *until);
            let Some(first) = first.map(|(key, _)| key.clone()) else { break };
            self.forget(&first);
        }
        self.bytes += size;
        self.entries.insert(key, (now + Duration::from_secs(ttl_seconds.into()), value));
    }

    fn forget(&mut self, key: &str) {
        if let Some((_, value)) = self.entries.remove(key) {
            self.bytes -= key.len() + value.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_expire_and_the_store_stays_bounded() {
        let (mut recall, now) = (Recall::default(), Instant::now());
        recall.put("short".into(), vec![1; MAX_BYTES / 2], 10, now);
        recall.put("long".into(), vec![2], 20, now);
        assert!(recall.get("short", now).is_some());
        assert_eq!(recall.get("short", now + Duration::from_secs(10)), None);

        recall.put("big".into(), vec![3; MAX_BYTES / 2], 30, now);
        recall.put("too big".into(), vec![4; MAX_BYTES], 30, now);
        assert_eq!(recall.entries.keys().collect::<Vec<_>>(), ["big", "long"]);
        (0..2 * MAX_ENTRIES).for_each(|n| recall.put(n.to_string(), Vec::new(), 1, now));
        assert_eq!(recall.entries.len(), MAX_ENTRIES);
    }
}

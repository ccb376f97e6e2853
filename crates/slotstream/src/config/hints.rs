//! Settings with which Redis trades memory for speed, and which change no reply.
//!
//! They mean nothing here, where each value picks its own form. Files and deployment scripts set
//! them all the same, so they are kept for CONFIG GET, and the log says that they have no effect.

use std::collections::BTreeMap;

/// Each with Redis's default.
const HINTS: &[(&str, &str)] = &[
    ("hash-max-listpack-entries", "512"),
    ("hash-max-listpack-value", "64"),
    ("hll-sparse-max-bytes", "3000"),
    ("lazyfree-lazy-eviction", "no"),
    ("lazyfree-lazy-expire", "no"),
    ("lazyfree-lazy-server-del", "no"),
    ("lazyfree-lazy-user-del", "no"),
    ("lazyfree-lazy-user-flush", "no"),
    ("list-compress-depth", "0"),
    ("list-max-listpack-size", "-2"),
    ("sanitize-dump-payload", "yes"),
    ("set-max-intset-entries", "512"),
    ("set-max-listpack-entries", "128"),
    ("set-max-listpack-value", "64"),
    ("stream-node-max-bytes", "4096"),
    ("stream-node-max-entries", "100"),
    ("zset-max-listpack-entries", "128"),
    ("zset-max-listpack-value", "64"),
];

/// The hints that have been given a value.
#[derive(Clone, Default, PartialEq)]
pub struct Hints(BTreeMap<&'static str, String>);

impl Hints {
    /// Older files say "ziplist" for "listpack".
    pub fn named(name: &str) -> Option<&'static str> {
        let name = name.to_ascii_lowercase().replace("ziplist", "listpack");
        HINTS.iter().map(|hint| hint.0).find(|&known| known == name)
    }

    pub fn set(&mut self, name: &'static str, value: &str) {
        self.0.insert(name, value.into());
    }

    /// Each hint's names, with its value.
    pub fn all(&self) -> impl Iterator<Item = (String, String)> {
        HINTS.iter().flat_map(|&(name, default)| {
            let value = self.0.get(name).map_or(default, String::as_str);
            let has_older = name.contains("listpack") && !name.starts_with("set");
            let older = has_older.then(|| name.replace("listpack", "ziplist"));
            older.into_iter().chain([name.into()]).map(move |name| (name, value.into()))
        })
    }

    /// Names those that differ from `before`.
    pub fn warn_of_changes(&self, before: &Self) {
        let changed = self.0.iter().filter(|&(name, value)| before.0.get(name) != Some(value));
        let names: Vec<_> = changed.map(|(name, _)| *name).collect();
        if !names.is_empty() {
            tracing::warn!("these settings have no effect here: {}", names.join(", "));
        }
    }
}

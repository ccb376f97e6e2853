//! How persistence is doing, for INFO.

use std::time::Duration;

use commands::Snapshot;
use keyspace::Millis;

#[derive(Clone, Default)]
pub struct Status {
    pub is_saving: bool,
    pub is_compacting: bool,
    /// When the latest snapshot was finished, or else when the data was loaded.
    pub saved_at: Millis,
    pub changes_since_save: u64,
    pub saves: u64,
    pub compactions: u64,
    pub last_snapshot_took: Option<Duration>,
    pub last_snapshot_failed: bool,
    pub is_disk_full: bool,
    pub snapshot_bytes: u64,
    /// The records written since the snapshot.
    pub journal_bytes: u64,
    pub commits: u64,
    pub loaded_keys: usize,
    /// The journal has been switched on, and may not cover the data yet.
    pub(crate) awaits_journal: bool,
    pub(crate) saved_changes: u64,
}

impl Status {
    pub(crate) fn flag(&mut self, purpose: Snapshot) -> &mut bool {
        match purpose {
            Snapshot::Save => &mut self.is_saving,
            Snapshot::Compaction => &mut self.is_compacting,
        }
    }
}

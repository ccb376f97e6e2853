//! What the settings ask of persistence.

/// When the journal is synced. A reply always waits until its records are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fsync {
    Always,
    EverySecond,
    Never,
}

/// Take a snapshot when both this much time and this many changes have passed since the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SavePoint {
    pub seconds: u64,
    pub changes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    pub has_journal: bool,
    pub fsync: Fsync,
    pub schedule: Vec<SavePoint>,
    /// Compact when the journal has grown to this share of the snapshot. 0 for never.
    pub compaction_percent: u64,
    /// Never compact less than this.
    pub compaction_min_bytes: u64,
}

impl Policy {
    /// What a crash can lose, in one line.
    pub fn risk(&self) -> &'static str {
        match (self.has_journal, self.fsync, self.schedule.is_empty()) {
            (true, Fsync::Always, _) => {
                "a crash loses no acknowledged write (appendonly yes, appendfsync always)"
            }
            (true, Fsync::EverySecond, _) => {
                "a crash of the machine can lose about a second of writes (appendfsync everysec)"
            }
            (true, Fsync::Never, _) => {
                "a crash of the machine can lose the writes that the kernel still holds (appendfsync no)"
            }
            (false, _, false) => {
                "a crash loses every write since the last snapshot (appendonly no)"
            }
            (false, _, true) => {
                "a crash or a stop loses every write that no SAVE has stored (appendonly no, save \"\")"
            }
        }
    }
}

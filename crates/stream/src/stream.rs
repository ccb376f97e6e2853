//! A stream: its entries, its consumer groups and its settings.

#[derive(Clone, Default)]
pub struct Stream {}

impl Stream {
    /// Roughly how many things freeing the stream would take.
    pub fn item_count(&self) -> u64 {
        0
    }

    /// The Unix time in milliseconds after which the stream has something to tidy up.
    pub fn upkeep_due(&self) -> Option<i64> {
        None
    }
}

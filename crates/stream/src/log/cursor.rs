//! A reader's memory of where it stopped.

use std::cell::Cell;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use super::text::Inflated;
use crate::EntryId;

/// Threads take identities in batches, so that they seldom touch the shared counter.
const BATCH_IDENTITIES: u64 = 1 << 16;

/// Names one block, or one layout of one tail, uniquely within the process. Zero names nothing.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Identity(pub u64);

impl Identity {
    pub fn fresh() -> Self {
        static NEXT_BATCH: AtomicU64 = AtomicU64::new(BATCH_IDENTITIES);
        thread_local!(static NEXT: Cell<u64> = const { Cell::new(0) });
        let mut next = NEXT.get();
        if next.is_multiple_of(BATCH_IDENTITIES) {
            next = NEXT_BATCH.fetch_add(BATCH_IDENTITIES, Ordering::Relaxed);
        }
        NEXT.set(next + 1);
        Self(next)
    }
}

/// An entry and its position: a row of a block, or a byte offset in a tail.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub id: EntryId,
    pub at: usize,
}

/// A hint that makes consecutive reads cheap. It never changes what a read returns, whatever has
/// happened to the log meanwhile, and even if it comes from another log.
#[derive(Clone, Default)]
pub struct Cursor {
    pub(super) within: Identity,
    pub(super) place: Place,
    /// The text of the block being read, which other streams can't evict from here.
    pub(super) text: Option<Inflated>,
}

impl Cursor {
    /// A place in `within` that is not past `start`.
    #[inline]
    pub(super) fn hint(&self, within: Identity, start: EntryId) -> Option<Place> {
        (self.within == within && self.place.id <= start).then_some(self.place)
    }
}

impl fmt::Debug for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("Cursor").field(&self.place.id).finish()
    }
}

//! The keys of a database that need attention at a set time, soonest first.

use collections::{KeyHash, SortedMap};

use crate::{Millis, Slot};

/// Later times, past the year 10,000, are filed under this one.
const LATEST: Millis = (1 << 48) - 1;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Chore {
    Expire = 0,
    /// Work that a value asks for, such as dropping old idempotency tokens.
    Upkeep = 1,
}

/// A timer names its key by hash, so it takes 16 bytes however long the key is.
#[derive(Clone, Copy)]
pub(crate) struct Timer {
    pub(crate) due: Millis,
    pub(crate) chore: Chore,
    pub(crate) slot: Slot,
    pub(crate) hash: KeyHash,
}

impl Timer {
    /// `due` 48 bits, `chore` 2, `slot` 14, then the hash.
    fn pack(self) -> (u64, u64) {
        let due = self.due.clamp(0, LATEST) as u64;
        (due << 16 | (self.chore as u64) << 14 | self.slot.index() as u64, self.hash.0)
    }

    fn unpack((high, hash): (u64, u64)) -> Self {
        Self {
            due: (high >> 16) as Millis,
            chore: if high >> 14 & 1 == 0 { Chore::Expire } else { Chore::Upkeep },
            slot: Slot::new(high & 0x3fff).expect("14 bits"),
            hash: KeyHash(hash),
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Timers {
    queue: SortedMap<(u64, u64), ()>,
    pub(crate) expiring_keys: usize,
    pub(crate) deadline_sum: i128,
}

impl Timers {
    pub(crate) fn add(&mut self, timer: Timer) {
        self.queue.insert(timer.pack(), ());
        if timer.chore == Chore::Expire {
            self.expiring_keys += 1;
            self.deadline_sum += i128::from(timer.due);
        }
    }

    pub(crate) fn remove(&mut self, timer: Timer) {
        self.queue.remove(&timer.pack());
        if timer.chore == Chore::Expire {
            self.expiring_keys -= 1;
            self.deadline_sum -= i128::from(timer.due);
        }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub(crate) fn first(&self) -> Option<Timer> {
        self.queue.first().map(|(packed, ())| Timer::unpack(*packed))
    }
}

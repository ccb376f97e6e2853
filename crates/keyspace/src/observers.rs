//! Those who follow a shard's keys without waiting for them: transactions that guard a key with
//! WATCH, and the audience of keyspace events and cache invalidations.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use collections::KeyHash;
use hashbrown::HashTable;

use crate::{Classes, Event};

/// Broken guards are left where they are until their table has grown by at least this much.
const MIN_SWEEP_GUARDS: usize = 64;

/// Breaks when one of its keys changes. Its owner breaks it too, to let go of them.
#[derive(Default)]
pub struct Guard(AtomicBool);

impl Guard {
    pub fn is_broken(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }

    pub fn shatter(&self) {
        self.0.store(true, Ordering::Release);
    }
}

/// What the node's clients want to hear of. All shards share one.
#[derive(Default)]
pub struct Audience {
    classes: AtomicU32,
    serial: AtomicU64,
}

impl Audience {
    #[inline]
    pub fn classes(&self) -> Classes {
        Classes(self.classes.load(Ordering::Acquire))
    }

    pub fn set_classes(&self, classes: Classes) {
        self.classes.store(classes.0, Ordering::Release);
    }
}

/// Something that the audience wants to hear of.
pub struct Notice {
    /// Orders the notices of shards that were held together.
    pub serial: u64,
    pub db: usize,
    /// `None` stands for all keys.
    pub key: Option<Box<[u8]>>,
    pub event: Option<&'static Event>,
    /// Whether copies of the value are now out of date.
    pub is_change: bool,
}

struct Guarded {
    db: usize,
    key: Box<[u8]>,
    hash: KeyHash,
    /// By address, so that watching a key again adds nothing.
    guards: BTreeMap<usize, Arc<Guard>>,
}

#[derive(Default)]
pub struct Observers {
    pub audience: Arc<Audience>,
    pub notices: Vec<Notice>,
    guarded: HashTable<Guarded>,
    /// How many more guards may be placed before the broken ones are swept out.
    until_sweep: usize,
}

impl Observers {
    #[inline]
    pub(crate) fn are_present(&self) -> bool {
        !self.guarded.is_empty() || self.audience.classes() != Classes::default()
    }

    pub(crate) fn guard(&mut self, db: usize, key: &[u8], hash: KeyHash, guard: &Arc<Guard>) {
        if self.until_sweep == 0 {
            self.sweep();
        }
        self.until_sweep -= 1;
        let is_same = |other: &Guarded| other.db == db && *other.key == *key;
        let new = || Guarded { db, key: key.into(), hash, guards: BTreeMap::new() };
        let entry = self.guarded.entry(hash.0, is_same, |other| other.hash.0);
        entry
            .or_insert_with(new)
            .into_mut()
            .guards
            .insert(Arc::as_ptr(guard).addr(), guard.clone());
    }

    fn sweep(&mut self) {
        self.until_sweep = MIN_SWEEP_GUARDS;
        self.guarded.retain(|guarded| {
            guarded.guards.retain(|_, guard| !guard.is_broken());
            self.until_sweep += guarded.guards.len();
            !guarded.guards.is_empty()
        });
        self.guarded.shrink_to(2 * self.until_sweep, |guarded| guarded.hash.0);
    }

    /// Breaks a changed key's guards, and notes whatever the audience wants of this.
    pub(crate) fn tell(
        &mut self,
        db: usize,
        key: &[u8],
        hash: KeyHash,
        event: &'static Event,
        is_change: bool,
    ) {
        let is_same = |other: &Guarded| other.db == db && *other.key == *key;
        if is_change && let Ok(entry) = self.guarded.find_entry(hash.0, is_same) {
            entry.remove().0.guards.values().for_each(|guard| guard.shatter());
        }
        self.note(db, Some(key), event, is_change);
    }

    /// As [`tell`](Self::tell), when the keys of a database that `is_changed` picks have all changed.
    pub(crate) fn tell_all(&mut self, db: usize, is_changed: impl Fn(&[u8], KeyHash) -> bool) {
        let changed =
            self.guarded.extract_if(|other| other.db == db && is_changed(&other.key, other.hash));
        changed.flat_map(|guarded| guarded.guards.into_values()).for_each(|guard| guard.shatter());
    }

    pub(crate) fn note(
        &mut self,
        db: usize,
        key: Option<&[u8]>,
        event: &'static Event,
        is_change: bool,
    ) {
        let classes = self.audience.classes();
        let event = Some(event).filter(|event| classes.meets(event.class));
        let is_change = is_change && classes.meets(Classes::CHANGES);
        if event.is_some() || is_change {
            let serial = self.audience.serial.fetch_add(1, Ordering::Relaxed);
            self.notices.push(Notice { serial, db, key: key.map(Box::from), event, is_change });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guards_take_room_only_once_and_only_while_they_hold() {
        let (mut observers, held) =
            (Observers::default(), [(); 2].map(|()| Arc::<Guard>::default()));
        for round in 0..10_000 {
            let (passing, key) = (Arc::<Guard>::default(), round.to_string());
            observers.guard(0, b"same", KeyHash::of(b"same"), &held[round % 2]);
            observers.guard(0, key.as_bytes(), KeyHash::of(key.as_bytes()), &passing);
            passing.shatter();
        }
        let kept: usize = observers.guarded.iter().map(|guarded| guarded.guards.len()).sum();
        assert!(kept <= 2 * MIN_SWEEP_GUARDS);
        observers.tell(0, b"same", KeyHash::of(b"same"), Event::SILENT, true);
        assert!(held.iter().all(|guard| guard.is_broken()));
    }
}

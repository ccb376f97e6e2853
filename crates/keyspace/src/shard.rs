//! All the keys of one shard.

use std::collections::BTreeMap;
use std::sync::Arc;

use collections::{Record, Stored};
use smallvec::SmallVec;

use crate::database::Database;
use crate::image::Sharing;
use crate::timers::{Chore, Timer};
use crate::value::Object;
use crate::watchlist::Watchlist;
use crate::{
    Address, DATABASE_COUNT, Effect, Entry, Millis, Observers, Recorder, Slot, StreamEffect,
    WatchId,
};

/// Something too large to free while a shard is held.
pub type Garbage = Box<dyn Send>;

/// The source of each library of functions, by name. Every shard has all of them.
pub type Libraries = Arc<BTreeMap<Box<[u8]>, Arc<[u8]>>>;

#[derive(Clone, Copy, Default)]
pub struct Counters {
    pub hits: u64,
    pub misses: u64,
    pub expired_keys: u64,
}

/// How many keys a database holds, and when they expire.
#[derive(Clone, Copy, Default)]
pub struct Census {
    pub keys: usize,
    pub expiring_keys: usize,
    pub deadline_sum: i128,
}

pub struct Keyspace {
    pub(crate) shard: usize,
    pub(crate) shard_count: usize,
    pub(crate) databases: [Database; DATABASE_COUNT],
    /// The sum of the databases' `bytes`.
    pub(crate) data_bytes: usize,
    pub(crate) watchlist: Watchlist,
    pub(crate) garbage: Vec<Garbage>,
    /// No timer is due before this. It may be early, since removing a timer leaves it alone.
    pub(crate) next_chore: Millis,
    pub(crate) rng: fastrand::Rng,
    pub(crate) sharing: Option<Sharing>,
    pub(crate) libraries: Libraries,
    /// Where a collection that lives in its record is edited.
    pub(crate) scratch: Vec<u8>,
    /// Whether the node is part of a cluster, where a command stays within a slot of database 0.
    pub is_clustered: bool,
    pub observers: Observers,
    pub recorder: Recorder,
    pub counters: Counters,
}

impl Keyspace {
    pub fn new(shard: usize, shard_count: usize, seed: u64) -> Self {
        Self {
            shard,
            shard_count,
            databases: Default::default(),
            data_bytes: 0,
            watchlist: Watchlist::default(),
            garbage: Vec::new(),
            next_chore: Millis::MAX,
            rng: fastrand::Rng::with_seed(seed),
            sharing: None,
            libraries: Libraries::default(),
            scratch: Vec::new(),
            is_clustered: false,
            observers: Observers::default(),
            recorder: Recorder::default(),
            counters: Counters::default(),
        }
    }

    pub fn shard(&self) -> usize {
        self.shard
    }

    pub fn key_count(&self) -> usize {
        self.databases.iter().map(Database::len).sum()
    }

    /// Roughly how large all keys and values are.
    #[inline]
    pub fn data_bytes(&self) -> usize {
        self.data_bytes
    }

    /// Takes over the keys of a keyspace that was loaded for this shard.
    pub fn adopt(&mut self, loaded: Self) {
        assert_eq!((self.shard, self.shard_count), (loaded.shard, loaded.shard_count));
        (self.databases, self.data_bytes) = (loaded.databases, loaded.data_bytes);
        (self.next_chore, self.libraries) = (loaded.next_chore, loaded.libraries);
    }

    /// Loads the keys that the next commands will open into the cache. One after another, each
    /// would wait for several misses; a level at a time, the misses of all of them overlap.
    #[inline]
    pub fn warm(&self, keys: impl Iterator<Item = (usize, Address)>) {
        let (mut tables, mut previous) = (SmallVec::<[_; 16]>::new(), None);
        for (db, Address { slot, hash }) in keys {
            if previous.replace(hash) != Some(hash)
                && let Some(table) = self.databases[db].table(slot)
            {
                table.warm(hash);
                tables.push((table, hash));
            }
        }
        let mut objects = SmallVec::<[_; 16]>::new();
        for value in tables.iter().filter_map(|(table, hash)| table.guess(*hash)) {
            if let Stored::Object(object) = value {
                object.prefetch();
                objects.push(object);
            }
        }
        objects.iter().for_each(|object| object.warm());
    }

    /// Starts to report changes of a key through [`next_changed`](Self::next_changed).
    pub fn watch(&mut self, db: usize, key: &[u8]) -> WatchId {
        self.watchlist.watch(db, key)
    }

    /// For as long as the result lives, the key counts as one whose deletion ends a wait.
    pub fn depend_on(&self, id: WatchId) -> Arc<()> {
        self.watchlist.depend_on(id)
    }

    /// How many keys are waited for, and how many of those are depended on.
    pub fn awaited_keys(&self) -> [usize; 2] {
        self.watchlist.counts()
    }

    pub fn unwatch(&mut self, id: WatchId) {
        self.watchlist.unwatch(id);
    }

    /// Reports a watched key as if it had changed.
    pub fn signal(&mut self, id: WatchId) {
        self.watchlist.signal_id(id);
    }

    #[inline]
    pub fn has_changes(&self) -> bool {
        self.watchlist.has_changes()
    }

    #[inline]
    pub fn has_notices(&self) -> bool {
        !self.observers.notices.is_empty()
    }

    pub fn next_changed(&mut self) -> Option<WatchId> {
        self.watchlist.next_changed()
    }

    #[inline]
    pub fn take_garbage(&mut self) -> Option<Garbage> {
        self.garbage.pop()
    }

    /// The first time at which [`run_chores`](Self::run_chores) may find work.
    #[inline]
    pub fn next_chore(&self) -> Millis {
        self.next_chore.saturating_add(1)
    }

    pub fn put_off_chores(&mut self, until: Millis) {
        self.next_chore = until;
    }

    /// Deletes expired keys and fields and tends values, about `budget` of them at most.
    pub fn run_chores(&mut self, now: Millis, mut budget: usize) {
        self.next_chore = Millis::MAX;
        for db in 0..DATABASE_COUNT {
            while let Some(timer) = self.databases[db].timers.first() {
                if timer.due >= now || budget == 0 {
                    self.next_chore = self.next_chore.min(timer.due);
                    break;
                }
                budget = budget.saturating_sub(self.run_chore(db, timer, now));
            }
        }
    }

    /// Returns how much of the budget it has used.
    fn run_chore(&mut self, db: usize, timer: Timer, now: Millis) -> usize {
        let is_due = |record: &Record<Object>| {
            let due = match (timer.chore, &record.value) {
                (Chore::Expire, _) => record.deadline,
                (Chore::Upkeep, Stored::Object(object)) => object.upkeep_due(),
                (Chore::Upkeep, _) => None,
            };
            due.is_some_and(|due| due < now)
        };
        let table = self.databases[db].table(timer.slot).expect("a timer has a key");
        let key = table.at(table.find_by(timer.hash, is_due).expect("a timer has a key")).key;
        let key = SmallVec::<[u8; 64]>::from(key);
        let mut entry = Entry::open(self, db, &key, Address { slot: timer.slot, hash: timer.hash });
        entry.expire(now, true);
        if let Ok(Some(stream)) = entry.stream() {
            entry.apply(Effect::Stream(StreamEffect::upkeep(stream, now)));
        }
        entry.expire_some_fields(now).max(1)
    }

    pub(crate) fn flush(&mut self, db: usize) {
        if self.databases[db].len() > 0 {
            self.tell_of_all(db, db);
            self.data_bytes -= self.databases[db].bytes;
            self.garbage.push(Box::new(std::mem::take(&mut self.databases[db])));
        }
    }

    pub(crate) fn swap(&mut self, a: usize, b: usize) {
        self.tell_of_all(a, b);
        self.tell_of_all(b, a);
        self.databases.swap(a, b);
    }

    /// Reports that those keys of `db` change which exist there or in `other`.
    fn tell_of_all(&mut self, db: usize, other: usize) {
        let databases = [&self.databases[db], &self.databases[other]];
        self.observers.tell_all(db, |key, hash| {
            databases.iter().any(|database| database.find(Slot::of(key), key, hash).is_some())
        });
        self.watchlist.signal_database(db);
    }

    pub fn libraries(&self) -> &Libraries {
        &self.libraries
    }

    pub(crate) fn set_library(&mut self, name: &[u8], source: Option<&[u8]>) {
        let libraries = Arc::make_mut(&mut self.libraries);
        match source {
            Some(source) => libraries.insert(name.into(), source.into()),
            None => libraries.remove(name),
        };
    }
}

//! The keys that blocked clients wait on, and which of them have changed.

use std::collections::VecDeque;
use std::sync::Arc;

use collections::KeyHash;
use hashbrown::HashTable;
use slab::Slab;

/// A small number that names a watched key until it is unwatched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WatchId(pub usize);

struct Watched {
    db: usize,
    key: Box<[u8]>,
    hash: KeyHash,
    changed: bool,
    /// Each waiter whose wait ends if the key goes has a clone.
    dependants: Arc<()>,
}

#[derive(Default)]
pub(crate) struct Watchlist {
    keys: Slab<Watched>,
    index: HashTable<usize>,
    changed: VecDeque<usize>,
}

impl Watchlist {
    pub(crate) fn watch(&mut self, db: usize, key: &[u8]) -> WatchId {
        let hash = KeyHash::of(key);
        WatchId(self.find(db, key, hash).unwrap_or_else(|| {
            let id = self.keys.insert(Watched {
                db,
                key: key.into(),
                hash,
                changed: false,
                dependants: Arc::default(),
            });
            self.index.insert_unique(hash.0, id, |&id| self.keys[id].hash.0);
            id
        }))
    }

    pub(crate) fn unwatch(&mut self, WatchId(id): WatchId) {
        let hash = self.keys.remove(id).hash;
        self.index.find_entry(hash.0, |&other| other == id).expect("a watched key").remove();
    }

    pub(crate) fn depend_on(&self, WatchId(id): WatchId) -> Arc<()> {
        self.keys[id].dependants.clone()
    }

    pub(crate) fn counts(&self) -> [usize; 2] {
        let needed =
            self.keys.iter().filter(|(_, watched)| Arc::strong_count(&watched.dependants) > 1);
        [self.keys.len(), needed.count()]
    }

    fn find(&self, db: usize, key: &[u8], hash: KeyHash) -> Option<usize> {
        let same = |&id: &usize| self.keys[id].db == db && *self.keys[id].key == *key;
        self.index.find(hash.0, same).copied()
    }

    #[inline]
    pub(crate) fn signal(&mut self, db: usize, key: &[u8], hash: KeyHash) {
        if !self.keys.is_empty()
            && let Some(id) = self.find(db, key, hash)
        {
            self.signal_id(WatchId(id));
        }
    }

    pub(crate) fn signal_id(&mut self, WatchId(id): WatchId) {
        if !std::mem::replace(&mut self.keys[id].changed, true) {
            self.changed.push_back(id);
        }
    }

    pub(crate) fn signal_database(&mut self, db: usize) {
        let ids: Vec<_> = self.keys.iter().filter(|(_, w)| w.db == db).map(|(id, _)| id).collect();
        ids.into_iter().for_each(|id| self.signal_id(WatchId(id)));
    }

    #[inline]
    pub(crate) fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    pub(crate) fn next_changed(&mut self) -> Option<WatchId> {
        // An id in the queue may since have been unwatched, or even reused.
        while let Some(id) = self.changed.pop_front() {
            if self.keys.get_mut(id).is_some_and(|watched| std::mem::take(&mut watched.changed)) {
                return Some(WatchId(id));
            }
        }
        None
    }
}

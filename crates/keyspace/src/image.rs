//! The keys of all shards at one moment, and how they become records while writes go on.
//!
//! An image shares its segments with the shards. A shard that writes to one gets a copy, and
//! reports the old one as displaced. Those are saved first, which frees them.

use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};

use collections::{KeyHash, Record, Stored, Table};
use crossbeam_channel::{Receiver, Sender};

use crate::database::Database;
use crate::record::{self, Change, for_each_piece};
use crate::value::Object;
use crate::{DATABASE_COUNT, Effect, Found, Keyspace, Libraries, Millis, Slot};

/// Records are handed on in chunks of about this size.
const CHUNK_BYTES: usize = 128 << 10;

struct Displaced {
    db: usize,
    slot: Slot,
    hash: KeyHash,
    bytes: usize,
}

/// How much memory an image alone keeps alive, because shards have changed their copies.
#[derive(Default)]
pub struct Pressure(AtomicIsize);

/// So far below zero that reports which come too late change nothing.
const NO_IMAGE: isize = isize::MIN / 2;

impl Pressure {
    #[inline]
    pub fn bytes(&self) -> usize {
        self.0.load(Ordering::Relaxed).max(0) as usize
    }
}

/// A shard's line to the image that shares its segments.
pub(crate) struct Sharing {
    displaced: Sender<Displaced>,
    pressure: Arc<Pressure>,
}

impl Sharing {
    pub(crate) fn has_ended(&self) -> bool {
        self.pressure.0.load(Ordering::Relaxed) < 0
    }

    pub(crate) fn report(&self, db: usize, slot: Slot, hash: KeyHash, bytes: usize) {
        self.pressure.0.fetch_add(bytes as isize, Ordering::Relaxed);
        drop(self.displaced.send(Displaced { db, slot, hash, bytes }));
    }
}

pub struct Image {
    /// By shard, then by number.
    databases: Vec<[Database; DATABASE_COUNT]>,
    pub libraries: Libraries,
    displaced: Receiver<Displaced>,
    pressure: Arc<Pressure>,
}

impl Image {
    /// Takes all the shards of a node, in order, and copies no keys. With a `pressure`, the shards
    /// report what they displace; only one such image may exist at a time.
    pub fn of(shards: &mut [Box<Keyspace>], pressure: Option<&Arc<Pressure>>) -> Self {
        let (sender, displaced) = crossbeam_channel::unbounded();
        if let Some(pressure) = pressure {
            pressure.0.store(0, Ordering::Relaxed);
            for keyspace in shards.iter_mut() {
                keyspace.sharing =
                    Some(Sharing { displaced: sender.clone(), pressure: pressure.clone() });
            }
        }
        let share =
            |keyspace: &Keyspace| keyspace.databases.each_ref().map(Database::without_timers);
        let databases = shards.iter().map(|keyspace| share(keyspace)).collect();
        let libraries = shards[0].libraries.clone();
        Self { databases, libraries, displaced, pressure: pressure.cloned().unwrap_or_default() }
    }

    pub fn key_count(&self) -> usize {
        self.databases.iter().flatten().map(Database::len).sum()
    }

    /// Visits each key with its database and deadline, a database at a time.
    pub fn for_each<'a>(&'a self, mut visit: impl FnMut(usize, Found<'a>, Option<Millis>)) {
        for db in 0..DATABASE_COUNT {
            for table in self.databases.iter().flat_map(|shard| shard[db].tables()) {
                table.for_each(&mut |Record { key, value, deadline }| {
                    visit(db, Found { key, value: value.into() }, deadline);
                });
            }
        }
    }

    /// Turns the image into records, and frees it along the way. `sink` gets them a chunk at a time.
    pub fn save<E>(self, sink: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        let mut saver =
            Saver { image: self, chunk: Vec::new(), large: Vec::new(), sink, outcome: Ok(()) };
        for (name, source) in saver.image.libraries.clone().iter() {
            saver.write(0, name, Slot::default(), &Change::Library(Some(source)));
        }
        for db in 0..DATABASE_COUNT {
            for slot in Slot::default().onwards() {
                while let Some(segment) = saver.image.take(db, slot, None) {
                    saver.save_segment(db, slot, &segment);
                    saver.save_displaced();
                    saver.outcome = Ok(saver.outcome?);
                }
            }
        }
        while let Some(LargeValue { db, key, object, deadline }) = saver.large.pop() {
            let slot = Slot::of(&key);
            for_each_piece(Stored::Object(&object).into(), deadline, |effect| {
                saver.write(db, &key, slot, &Change::Effect(&effect));
                saver.save_displaced();
            });
            saver.outcome = Ok(saver.outcome?);
        }
        saver.flush();
        saver.outcome
    }

    fn take(&mut self, db: usize, slot: Slot, hash: Option<KeyHash>) -> Option<Table<Object>> {
        let shard = slot.shard(self.databases.len());
        self.databases[shard][db].take_segment(slot, hash)
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        self.pressure.0.store(NO_IMAGE, Ordering::Relaxed);
    }
}

struct LargeValue {
    db: usize,
    key: Box<[u8]>,
    object: Object,
    deadline: Option<Millis>,
}

struct Saver<F, E> {
    image: Image,
    chunk: Vec<u8>,
    /// Values that wait until last, so that displaced segments needn't wait for them. A write
    /// copies little of one, whereas it copies or replaces all of a string.
    large: Vec<LargeValue>,
    sink: F,
    outcome: Result<(), E>,
}

impl<F: FnMut(&[u8]) -> Result<(), E>, E> Saver<F, E> {
    fn save_displaced(&mut self) {
        while let Ok(Displaced { db, slot, hash, bytes }) = self.image.displaced.try_recv() {
            if let Some(segment) = self.image.take(db, slot, Some(hash)) {
                self.save_segment(db, slot, &segment);
            }
            self.image.pressure.0.fetch_sub(bytes as isize, Ordering::Relaxed);
        }
    }

    fn save_segment(&mut self, db: usize, slot: Slot, segment: &Table<Object>) {
        segment.for_each(&mut |Record { key, value, deadline }| match value {
            Stored::Object(object)
                if !matches!(object, Object::String(_)) && object.is_costly_to_free() =>
            {
                self.large.push(LargeValue {
                    db,
                    key: key.into(),
                    object: object.clone(),
                    deadline,
                });
            }
            Stored::Inline(value) => {
                let change = Change::Effect(&Effect::Set { value, deadline });
                record::write_inline(&mut self.chunk, db, key, slot, &change);
            }
            _ => for_each_piece(value.into(), deadline, |effect| {
                self.write(db, key, slot, &Change::Effect(&effect));
            }),
        });
        self.flush_if_full();
    }

    #[inline]
    fn write(&mut self, db: usize, key: &[u8], slot: Slot, change: &Change) {
        record::write(&mut self.chunk, db, key, slot, change);
        self.flush_if_full();
    }

    fn flush_if_full(&mut self) {
        if self.chunk.len() >= CHUNK_BYTES {
            self.flush();
        }
    }

    fn flush(&mut self) {
        if self.outcome.is_ok() && !self.chunk.is_empty() {
            self.outcome = (self.sink)(&self.chunk);
        }
        self.chunk.clear();
    }
}

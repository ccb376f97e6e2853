//! What a command sees: one database, on the shards that are held for it, at one time.

use collections::Record;

use crate::database::Database;
use crate::record::Change;
use crate::value::Object;
use crate::{
    Address, Census, DATABASE_COUNT, Effect, Entry, Event, Group, Image, Keyspace, Libraries,
    Millis, Slot, Value, event,
};

/// Expired keys that one search for a random key may delete before it settles for one.
const RANDOM_KEY_TRIES: usize = 100;

/// A key met on a walk.
pub struct Found<'a> {
    pub key: &'a [u8],
    pub value: Value<'a>,
}

pub struct Db<'a> {
    /// In shard order. Touching a key of any other shard is a bug in routing.
    held: &'a mut [Box<Keyspace>],
    index: usize,
    now: Millis,
    may_delete: bool,
    /// Whether a script is calling.
    pub is_scripted: bool,
    routed: Option<(&'a [u8], Address)>,
}

impl<'a> Db<'a> {
    #[inline]
    pub fn new(held: &'a mut [Box<Keyspace>], index: usize, now: Millis) -> Self {
        Self { held, index, now, may_delete: true, is_scripted: false, routed: None }
    }

    /// Passes on an address that routing has already worked out.
    #[inline]
    pub fn knowing(self, key: &'a [u8], address: Address) -> Self {
        Self { routed: Some((key, address)), ..self }
    }

    /// Hides expired keys instead of deleting them. It is for commands that only read, while
    /// there is no room to record anything.
    pub fn without_deleting(self) -> Self {
        Self { may_delete: false, ..self }
    }

    /// Whether there is no room to record anything.
    pub fn is_read_only(&self) -> bool {
        !self.may_delete
    }

    pub fn is_clustered(&self) -> bool {
        self.held[0].is_clustered
    }

    /// The number of the database.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The same shards and time, with another database.
    pub fn select(&mut self, index: usize) -> Db<'_> {
        Db {
            held: self.held,
            index,
            now: self.now,
            may_delete: self.may_delete,
            is_scripted: self.is_scripted,
            routed: self.routed,
        }
    }

    /// Whether the keys of a slot may be opened.
    pub fn holds(&self, slot: Slot) -> bool {
        self.held.iter().any(|keyspace| keyspace.shard == slot.shard(keyspace.shard_count))
    }

    /// The lowest of the held shards.
    pub fn first_shard(&self) -> usize {
        self.held[0].shard
    }

    /// The command's stamp. It stands still while the command runs.
    #[inline]
    pub fn now(&self) -> Millis {
        self.now
    }

    #[inline(always)]
    pub fn entry<'e>(&'e mut self, key: &'e [u8]) -> Entry<'e> {
        let address = match self.routed {
            Some((routed, address)) if std::ptr::eq(routed, key) => address,
            _ => Address::of_unrouted(key),
        };
        let position = self.position(address.slot);
        let mut entry = Entry::open(&mut self.held[position], self.index, key, address);
        entry.expire(self.now, self.may_delete);
        entry
    }

    /// Opens a key, and returns whether its time is up although it couldn't be deleted.
    pub fn hides(&mut self, key: &[u8]) -> bool {
        let is_missing = !self.entry(key).exists();
        is_missing && Db { now: Millis::MIN, ..self.select(self.index) }.entry(key).exists()
    }

    /// As [`entry`](Self::entry), and counts a keyspace hit or miss.
    #[inline(always)]
    pub fn read<'e>(&'e mut self, key: &'e [u8]) -> Entry<'e> {
        self.entry(key).counted()
    }

    /// Moves an existing key's value and deadline onto another key.
    pub fn rename(&mut self, from: &[u8], to: &[u8]) {
        let (value, deadline) = self.entry(from).copy().expect("only an existing key is renamed");
        let replaced = self.entry(to).put(&value, deadline);
        self.entry(from).take();
        self.entry(to).report_arrival(event!(GENERIC "rename_to"), replaced);
        self.record_transfer(from, to, &Change::Rename(to));
    }

    /// Gives a key of database `db` the value and deadline of an existing key. They share it until
    /// one is written.
    pub fn copy(&mut self, from: &[u8], db: usize, to: &[u8]) {
        self.copy_as(from, db, to, event!(GENERIC "copy_to"));
    }

    /// Moves an existing key to a database that lacks it.
    pub fn relocate(&mut self, key: &[u8], db: usize) {
        self.copy_as(key, db, key, Event::SILENT);
        self.entry(key).named(event!(GENERIC "move_from")).apply(Effect::Delete);
        self.select(db).entry(key).notify(event!(GENERIC "move_to"));
    }

    fn copy_as(&mut self, from: &[u8], db: usize, to: &[u8], event: &'static Event) {
        let (value, deadline) = self.entry(from).copy().expect("only an existing key is copied");
        let mut target = self.select(db);
        let mut entry = target.entry(to);
        let replaced = entry.put(&value, deadline);
        entry.report_arrival(event, replaced);
        self.record_transfer(from, to, &Change::Copy(to, db));
    }

    fn record_transfer(&mut self, from: &[u8], to: &[u8], change: &Change) {
        let shards = [from, to].map(|key| self.position(Slot::of(key)));
        self.record_across(&shards, self.index, from, change);
    }

    pub fn flush(&mut self) {
        self.flush_databases(self.index..self.index + 1);
    }

    pub fn flush_all(&mut self) {
        self.flush_databases(0..DATABASE_COUNT);
    }

    fn flush_databases(&mut self, databases: std::ops::Range<usize>) {
        self.look_at_all();
        for db in databases {
            if self.census(db).keys > 0 {
                self.change_all(db, b"", &Change::Flush, |keyspace| keyspace.flush(db));
            }
        }
        self.held[0].observers.note(self.index, None, Event::SILENT, true);
    }

    /// Exchanges the keys of two databases.
    pub fn swap(&mut self, a: usize, b: usize) {
        self.change_all(a, b"", &Change::Swap(b), |keyspace| keyspace.swap(a, b));
        self.held[0].observers.note(a, None, Event::SILENT, true);
    }

    pub fn libraries(&self) -> &Libraries {
        self.held[0].recorder.look_at_node();
        &self.held[0].libraries
    }

    /// Stores a library of functions, or deletes it. The command must hold every shard.
    pub fn set_library(&mut self, name: &[u8], source: Option<&[u8]>) {
        self.held[0].set_library(name, source);
        let libraries = self.held[0].libraries.clone();
        let share = |keyspace: &mut Keyspace| keyspace.libraries = libraries.clone();
        self.change_all(0, name, &Change::Library(source), share);
    }

    fn change_all(
        &mut self,
        db: usize,
        key: &[u8],
        change: &Change,
        apply: impl Fn(&mut Keyspace),
    ) {
        self.record_across(&Vec::from_iter(0..self.held.len()), db, key, change);
        for keyspace in self.held.iter_mut() {
            apply(keyspace);
            keyspace.recorder.mark(None);
        }
    }

    /// Records a change once, after all that these held shards have recorded and before the rest.
    fn record_across(&mut self, shards: &[usize], db: usize, key: &[u8], change: &Change) {
        let phase = shards.iter().map(|&shard| self.held[shard].recorder.phase()).fold(0, u64::max);
        let first = &mut self.held[shards[0]].recorder;
        first.set_phase(phase + 1);
        first.write(db, key, Slot::of(key), change);
        shards.iter().for_each(|&shard| self.held[shard].recorder.set_phase(phase + 2));
    }

    /// The latest group whose changes the command has made or seen so far.
    pub fn rests_on(&self) -> Group {
        self.held.iter().map(|keyspace| keyspace.recorder.rests_on()).fold(0, Group::max)
    }

    /// The group that the command is stamped with, which will now be committed even if it stays
    /// empty, or 0 without a journal. It covers whatever the command goes on to change.
    pub fn rest_on_present(&mut self) -> Group {
        self.held[0].recorder.rest_on_present()
    }

    fn look_at_all(&self) {
        self.held.iter().for_each(|keyspace| keyspace.recorder.look_at_all());
    }

    /// All keys of all databases as they are now. The command must hold every shard.
    pub fn image(&mut self) -> Image {
        self.look_at_all();
        Image::of(self.held, None)
    }

    /// The number of keys, with those that have expired and not yet been deleted.
    pub fn key_count(&self) -> usize {
        self.look_at_all();
        self.census(self.index).keys
    }

    /// For monitoring: it counts uncommitted keys too, and doesn't make the reply wait for them.
    pub fn census(&self, db: usize) -> Census {
        let databases = self.held.iter().map(|keyspace| &keyspace.databases[db]);
        databases.fold(Census::default(), |sum, database| Census {
            keys: sum.keys + database.len(),
            expiring_keys: sum.expiring_keys + database.timers.expiring_keys,
            deadline_sum: sum.deadline_sum + database.timers.deadline_sum,
        })
    }

    pub fn keyspaces(&mut self) -> impl Iterator<Item = &mut Keyspace> {
        self.held.iter_mut().map(|keyspace| &mut **keyspace)
    }

    pub fn count_in_slot(&self, slot: Slot) -> usize {
        self.database(slot).table(slot).map_or(0, |table| table.len())
    }

    /// Visits about `budget` live keys of one slot, from a position within it. Returns the
    /// position to go on from, or `None` at the slot's end.
    pub fn scan_slot<'s>(
        &'s self,
        slot: Slot,
        from: u32,
        budget: &mut usize,
        visit: &mut impl FnMut(Found<'s>),
    ) -> Option<u32> {
        self.database(slot).table(slot)?.scan(from, budget, &mut |record: Record<'s, Object>| {
            if record.deadline.is_none_or(|deadline| deadline >= self.now) {
                visit(Found { key: record.key, value: record.value.into() });
            }
        })
    }

    /// Visits about `budget` live keys, and returns the next cursor, or 0 at the end. A cursor is
    /// a slot and a position in it: 46 bits, which clients can hold in a double.
    pub fn scan<'s>(
        &'s self,
        cursor: u64,
        mut budget: usize,
        mut visit: impl FnMut(Found<'s>),
    ) -> u64 {
        let mut from = cursor as u32;
        for slot in Slot::new(cursor >> 32).into_iter().flat_map(Slot::onwards) {
            if let Some(position) = self.scan_slot(slot, from, &mut budget, &mut visit) {
                return (slot.index() as u64) << 32 | u64::from(position);
            }
            from = 0;
        }
        0
    }

    /// A generator for one command's random choices.
    pub fn rng(&mut self) -> fastrand::Rng {
        self.held[0].rng.fork()
    }

    pub fn random_key(&mut self) -> Option<Vec<u8>> {
        let mut key = Vec::new();
        for _ in 0..RANDOM_KEY_TRIES {
            let count = Some(self.key_count()).filter(|&count| count > 0)?;
            let mut index = self.held[0].rng.usize(..count);
            for database in self.held.iter().map(|keyspace| &keyspace.databases[self.index]) {
                if index < database.len() {
                    key = database.nth_key(index).expect("counted").to_vec();
                    break;
                }
                index -= database.len();
            }
            if self.entry(&key).exists() {
                break;
            }
        }
        Some(key)
    }

    #[inline]
    fn position(&self, slot: Slot) -> usize {
        match &*self.held {
            [only] => {
                debug_assert_eq!(only.shard, slot.shard(only.shard_count));
                0
            }
            held => {
                let shard = slot.shard(held[0].shard_count);
                held.binary_search_by_key(&shard, |keyspace| keyspace.shard).expect("a held shard")
            }
        }
    }

    fn database(&self, slot: Slot) -> &Database {
        let keyspace = &self.held[self.position(slot)];
        keyspace.recorder.look_at(slot);
        &keyspace.databases[self.index]
    }
}

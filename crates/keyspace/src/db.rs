//! What a command sees: one database, on the shards that are held for it, at one time.

use collections::Record;

use crate::database::Database;
use crate::record::Change;
use crate::value::Object;
use crate::{Address, Census, DATABASE_COUNT, Entry, Group, Image, Keyspace, Millis, Slot, Value};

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
    routed: Option<(&'a [u8], Address)>,
}

impl<'a> Db<'a> {
    #[inline]
    pub fn new(held: &'a mut [Box<Keyspace>], index: usize, now: Millis) -> Self {
        Self { held, index, now, may_delete: true, routed: None }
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

    /// As [`entry`](Self::entry), and counts a keyspace hit or miss.
    #[inline(always)]
    pub fn read<'e>(&'e mut self, key: &'e [u8]) -> Entry<'e> {
        self.entry(key).counted()
    }

    /// Moves an existing key's value and deadline onto another key.
    pub fn rename(&mut self, from: &[u8], to: &[u8]) {
        let (value, deadline) = self.entry(from).take().expect("only an existing key is renamed");
        self.entry(to).put(&value, deadline);
        let slots = [from, to].map(Slot::of);
        let shards = slots.map(|slot| self.position(slot));
        self.record_across(&shards, self.index, from, &Change::Rename(to));
        for (slot, shard) in slots.into_iter().zip(shards) {
            self.held[shard].recorder.mark(Some(slot));
        }
    }

    pub fn flush(&mut self) {
        self.flush_database(self.index);
    }

    pub fn flush_all(&mut self) {
        (0..DATABASE_COUNT).for_each(|db| self.flush_database(db));
    }

    fn flush_database(&mut self, db: usize) {
        self.look_at_all();
        if self.census(db).keys > 0 {
            self.record_across(&Vec::from_iter(0..self.held.len()), db, b"", &Change::Flush);
            for keyspace in self.held.iter_mut() {
                keyspace.flush(db);
                keyspace.recorder.mark(None);
            }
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

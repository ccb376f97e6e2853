//! Any number of elements, in a hash table, with their deadlines in a sorted map beside it.

use collections::{Blob, KeyHash, MAX_INLINE_BYTES, Record, SortedMap, Stored, Summary, Table};

use super::{Expiry, Field};
use crate::Item;

/// The latest deadline that a field can have, in Unix milliseconds.
pub const LATEST_DEADLINE: i64 = (1 << 48) - 1;
/// Roughly what the table spends on a record beyond its text.
const RECORD_OVERHEAD_BYTES: usize = 8;
const TIMER_BYTES: usize = 24;

/// A deadline of 48 bits, the hash of the field's name, and 16 bits that tell equal ones apart.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Timer(u128);

impl Timer {
    fn new(deadline: i64, hash: KeyHash, twin: u16) -> Self {
        Self((deadline as u128) << 80 | u128::from(hash.0) << 16 | u128::from(twin))
    }

    fn deadline(self) -> i64 {
        (self.0 >> 80) as i64
    }

    fn hash(self) -> KeyHash {
        KeyHash((self.0 >> 16) as u64)
    }
}

#[derive(Clone, Copy)]
struct Count(usize);

impl Summary<Timer, ()> for Count {
    const EMPTY: Self = Self(0);

    fn of(_: &Timer, (): &()) -> Self {
        Self(1)
    }

    fn then(self, next: Self) -> Self {
        Self(self.0 + next.0)
    }
}

#[derive(Clone, Default)]
pub(super) struct Indexed {
    table: Table<Blob>,
    timers: SortedMap<Timer, (), Count>,
    text_bytes: usize,
}

#[inline(always)]
fn text<'a>(value: Stored<'a, &'a Blob>) -> &'a [u8] {
    match value {
        Stored::Inline(text) | Stored::Tagged(_, text) => text,
        Stored::Object(text) => text,
    }
}

#[inline(always)]
fn field(Record { key, value, deadline }: Record<'_, Blob>) -> Field<'_> {
    Field { name: Item::Text(key), value: Item::Text(text(value)), deadline }
}

#[inline]
fn store(value: &[u8]) -> Stored<'_, Blob> {
    if value.len() <= MAX_INLINE_BYTES {
        Stored::Inline(value)
    } else {
        Stored::Object(Blob::new(value))
    }
}

impl Indexed {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.table.len()
    }

    #[inline]
    pub(super) fn bytes(&self) -> usize {
        self.text_bytes + self.len() * RECORD_OVERHEAD_BYTES + self.timers.len() * TIMER_BYTES
    }

    #[inline]
    pub(super) fn get(&self, name: &[u8]) -> Option<Field<'_>> {
        Some(field(self.table.at(self.table.find(name, KeyHash::of(name))?)))
    }

    pub(super) fn nth(&self, index: usize) -> Option<Field<'_>> {
        self.table.nth(index).map(field)
    }

    pub(super) fn iter_from(&self, index: usize) -> impl Iterator<Item = Field<'_>> {
        self.table.iter_from(index).map(field)
    }

    pub(super) fn scan<'a>(
        &'a self,
        from: u32,
        mut count: usize,
        mut visit: impl FnMut(Field<'a>),
    ) -> Option<u32> {
        self.table.scan(from, &mut count, &mut |record| visit(field(record)))
    }

    /// Adds or replaces an element, and returns whether it is new. A set's member has no value.
    #[inline]
    pub(super) fn put(&mut self, name: &[u8], value: Option<&[u8]>, expiry: Expiry) -> bool {
        let hash = KeyHash::of(name);
        let Some(mut place) = self.table.find(name, hash) else {
            let (value, deadline) = (value.unwrap_or_default(), expiry.after(None));
            self.table.insert(name, hash, store(value), deadline);
            self.text_bytes += name.len() + value.len();
            self.move_timer(hash, None, deadline);
            return true;
        };
        if let Some(value) = value {
            let old = self.table.at(place);
            let (old_deadline, deadline) = (old.deadline, expiry.after(old.deadline));
            self.text_bytes = self.text_bytes + value.len() - text(old.value).len();
            self.table.replace(&mut place, name, store(value), deadline);
            self.move_timer(hash, old_deadline, deadline);
        }
        false
    }

    pub(super) fn set_deadline(&mut self, name: &[u8], deadline: Option<i64>) -> bool {
        let hash = KeyHash::of(name);
        let Some(mut place) = self.table.find(name, hash) else { return false };
        let (old, mut copy) = (self.table.at(place), [0; MAX_INLINE_BYTES]);
        let old_deadline = old.deadline;
        let value = match old.value {
            Stored::Object(long) => Stored::Object(long.clone()),
            Stored::Inline(short) | Stored::Tagged(_, short) => {
                copy[..short.len()].copy_from_slice(short);
                Stored::Inline(&copy[..short.len()])
            }
        };
        self.table.replace(&mut place, name, value, deadline);
        self.move_timer(hash, old_deadline, deadline);
        true
    }

    pub(super) fn remove(&mut self, name: &[u8]) -> bool {
        let hash = KeyHash::of(name);
        let Some(place) = self.table.find(name, hash) else { return false };
        let Record { value, deadline, .. } = self.table.at(place);
        self.text_bytes -= name.len() + text(value).len();
        self.table.remove(place);
        self.move_timer(hash, deadline, None);
        true
    }

    #[inline]
    fn move_timer(&mut self, hash: KeyHash, from: Option<i64>, to: Option<i64>) {
        if from == to {
            return;
        }
        if let Some(deadline) = from {
            let last_twin = self.timers.floor(&Timer::new(deadline, hash, u16::MAX));
            let timer = *last_twin.expect("each deadline has a timer").0;
            self.timers.remove(&timer);
        }
        if let Some(deadline) = to {
            let mut twins = (0..=u16::MAX).map(|twin| Timer::new(deadline, hash, twin));
            twins.find(|&timer| self.timers.insert(timer, ()).is_none());
        }
    }

    #[inline]
    pub(super) fn earliest_deadline(&self) -> Option<i64> {
        if self.timers.is_empty() { None } else { Some(self.timers.first()?.0.deadline()) }
    }

    pub(super) fn deadline_count(&self) -> usize {
        self.timers.len()
    }

    pub(super) fn expired_len(&self, now: i64) -> usize {
        self.timers.summary_before(&Timer::new(now.clamp(0, LATEST_DEADLINE), KeyHash(0), 0)).0
    }

    /// The names of the expired fields. One with a twin may stand in for it until it is removed.
    pub(super) fn expired(&self, now: i64) -> impl Iterator<Item = Item<'_>> {
        let due = self.timers.iter().take_while(move |(timer, ())| timer.deadline() < now);
        due.map(|(timer, ())| {
            let place = self.table.find_by(timer.hash(), |record| {
                record.deadline == Some(timer.deadline()) && KeyHash::of(record.key) == timer.hash()
            });
            Item::Text(self.table.at(place.expect("each timer has a field")).key)
        })
    }
}

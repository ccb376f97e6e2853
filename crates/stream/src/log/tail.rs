//! The open end of a log: its newest entries, row by row in one buffer.
//!
//! ```text
//! buffer:  | names | row | row | ...
//! names:   the field names of the entry that opened the tail, as stored words
//! row:     | head | ms step? | seq? | body |
//! head:    varint: body bytes << 4, plus the flags below
//! body:    the values alone, or with OWN_NAMES a word count and then all words
//! ```
//!
//! An ID is stored relative to the row before. A typical sensor reading takes six to eight bytes.

use std::ops::ControlFlow;

use super::block::{Block, MAX_BLOCK_ENTRIES};
use super::cursor::{Cursor, Identity, Place};
use super::entry::Entry;
use super::varint;
use super::word::{RowWords, Stored, is_same};
use crate::EntryId;

const DELETED: u8 = 1;
const OWN_NAMES: u8 = 2;
/// The milliseconds moved on. The sequence number is then zero by default, and otherwise the next.
const HAS_MS_STEP: u8 = 4;
const HAS_SEQ: u8 = 8;
const FLAG_BITS: u32 = 4;

/// Larger blocks compress better, but make tails, clones and single reads dearer.
const MAX_TAIL_BYTES: usize = 16 << 10;
/// Bounds the work of sealing, which visits the shared names once for each row.
const MAX_REPEATED_NAMES_BYTES: usize = 48 << 10;
/// A head, an ID and a word count.
const MAX_ROW_OVERHEAD_BYTES: usize = 3 + 2 * varint::MAX_BYTES + 3;
/// A tail that empties keeps a buffer up to this size, since a queue refills it at once.
const RETAINED_BYTES: usize = 512;
/// Neighbouring blocks differ a little in size.
const BLOCK_BYTES_PER_MARGIN_BYTE: usize = 40;
const INTACT: &str = "the tail reads only what it wrote";

#[derive(Default)]
pub struct Tail {
    bytes: Vec<u8>,
    /// Changes whenever rows move.
    identity: Identity,
    /// The first live row. Those before it are trimmed.
    front: Place,
    /// The last row, live or not.
    back: Place,
    /// Rows from `front` on.
    rows: u16,
    live: u16,
    /// By how many rows the next block should stay short of the most that it could hold.
    spare_rows: u8,
    /// Whether any row has had names of its own.
    has_own_names: bool,
    name_count: u16,
    names_bytes: u32,
}

#[derive(Clone, Copy)]
struct Row<'a> {
    place: Place,
    flags: u8,
    body: &'a [u8],
    /// The rows that follow.
    rest: &'a [u8],
}

impl<'a> Row<'a> {
    /// Decodes the row at the start of `input`, which comes after the ID `previous`.
    #[inline(always)]
    fn take(mut input: &'a [u8], at: usize, previous: EntryId) -> Option<Self> {
        let head = varint::take(&mut input)?;
        let flags = head as u8;
        let mut id = EntryId::new(previous.ms, previous.seq.wrapping_add(1));
        if flags & HAS_MS_STEP != 0 {
            id = EntryId::new(id.ms.wrapping_add(varint::take(&mut input)?), 0);
        }
        if flags & HAS_SEQ != 0 {
            id.seq = varint::take(&mut input)?;
        }
        let (body, rest) = input.split_at_checked((head >> FLAG_BITS) as usize)?;
        Some(Self { place: Place { id, at }, flags, body, rest })
    }

    #[inline]
    fn is_live(&self) -> bool {
        self.flags & DELETED == 0
    }
}

impl Tail {
    #[inline]
    pub fn len(&self) -> usize {
        self.live.into()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.live == 0
    }

    #[inline]
    pub fn first_id(&self) -> Option<EntryId> {
        (!self.is_empty()).then_some(self.front.id)
    }

    pub fn allocated_bytes(&self) -> usize {
        self.bytes.capacity()
    }

    /// Starts to load the two ends of the buffer, which an append reads and writes, into the cache.
    #[inline]
    pub fn warm(&self) {
        [self.bytes.first(), self.bytes.last()]
            .into_iter()
            .flatten()
            .for_each(collections::prefetch);
    }

    #[inline]
    fn names(&self) -> &[u8] {
        &self.bytes[..self.names_bytes as usize]
    }

    #[inline(always)]
    fn row(&self, place: Place) -> Row<'_> {
        Row { place, ..Row::take(&self.bytes[place.at..], place.at, place.id).expect(INTACT) }
    }

    #[inline(always)]
    fn row_after<'a>(&'a self, row: &Row<'a>) -> Option<Row<'a>> {
        Row::take(row.rest, self.bytes.len() - row.rest.len(), row.place.id)
    }

    fn live_rows(&self) -> impl Iterator<Item = Row<'_>> {
        let first = (!self.is_empty()).then(|| self.row(self.front));
        std::iter::successors(first, |row| self.row_after(row)).filter(Row::is_live)
    }

    /// The first row, live or not, whose ID is at least `id`. `from` must not be past that row.
    #[inline(always)]
    fn seek(&self, id: EntryId, from: Place) -> Option<Row<'_>> {
        let mut row = self.row(if id >= self.back.id { self.back } else { from });
        while row.place.id < id {
            row = self.row_after(&row)?;
        }
        Some(row)
    }

    #[inline(always)]
    fn words<'a>(&'a self, row: &Row<'a>) -> RowWords<'a> {
        let mut words = row.body;
        if row.flags & OWN_NAMES == 0 {
            return RowWords { len: usize::from(self.name_count) * 2, names: self.names(), words };
        }
        RowWords { len: varint::take_usize(&mut words).expect(INTACT), names: &[], words }
    }

    /// Prepares for an entry whose words take `bytes` as stored text. Returns false if the tail
    /// should be sealed instead.
    #[inline]
    pub fn make_room(&mut self, bytes: usize) -> bool {
        let needed = bytes + MAX_ROW_OVERHEAD_BYTES;
        (needed <= self.bytes.capacity() - self.bytes.len() && !self.is_full(needed))
            || self.reclaim_or_grow(needed)
    }

    #[inline]
    fn is_full(&self, needed: usize) -> bool {
        usize::from(self.rows) + usize::from(self.spare_rows) >= MAX_BLOCK_ENTRIES
            || self.bytes.len() + needed > MAX_TAIL_BYTES
            || usize::from(self.rows) * self.names_bytes as usize > MAX_REPEATED_NAMES_BYTES
    }

    fn reclaim_or_grow(&mut self, needed: usize) -> bool {
        if self.live * 2 < self.rows {
            self.rewrite();
        } else if self.trimmed_bytes() * 4 > self.bytes.len() {
            self.drop_trimmed_rows();
        }
        if self.is_full(needed) {
            return false;
        }
        let wanted = self.bytes.len() + needed;
        if wanted > self.bytes.capacity() {
            let capacity = wanted.next_multiple_of(size_class_step(wanted));
            self.bytes.reserve_exact(capacity - self.bytes.len());
        }
        true
    }

    fn trimmed_bytes(&self) -> usize {
        self.front.at - self.names_bytes as usize
    }

    fn drop_trimmed_rows(&mut self) {
        let trimmed = self.trimmed_bytes();
        self.bytes.drain(self.front.at - trimmed..self.front.at);
        self.front.at -= trimmed;
        self.back.at -= trimmed;
        self.identity = Identity::fresh();
    }

    /// Drops all rows that are not live.
    fn rewrite(&mut self) {
        let mut fresh = Self::default();
        for row in self.live_rows() {
            fresh.push(row.place.id, Entry::in_tail(row.place.id, self.words(&row)).words());
        }
        *self = fresh;
    }

    /// Makes sure that no deleted row has an ID of `id` or more.
    #[inline]
    pub fn vacate(&mut self, id: EntryId) {
        if id <= self.back.id {
            self.rewrite();
        }
    }

    pub fn push(&mut self, id: EntryId, words: impl ExactSizeIterator<Item: AsRef<[u8]>> + Clone) {
        let mut flags = 0;
        if self.is_empty() {
            self.open(id, words.clone());
        } else if !self.has_names_of(words.clone()) {
            flags |= OWN_NAMES;
            self.has_own_names = true;
        }

        let (at, previous, out) = (self.bytes.len(), self.back.id, &mut self.bytes);
        out.push(0);
        let mut default_seq = previous.seq.wrapping_add(1);
        if id.ms != previous.ms {
            (flags, default_seq) = (flags | HAS_MS_STEP, 0);
            varint::put(out, id.ms - previous.ms);
        }
        if id.seq != default_seq {
            flags |= HAS_SEQ;
            varint::put(out, id.seq);
        }

        let (body_at, mut words) = (out.len(), words);
        if flags & OWN_NAMES != 0 {
            varint::put(out, words.len() as u64);
        }
        while let (Some(name), Some(value)) = (words.next(), words.next()) {
            if flags & OWN_NAMES != 0 {
                Stored::Text(name.as_ref()).put(out);
            }
            Stored::compact(value.as_ref()).put(out);
        }
        let head = ((out.len() - body_at) as u64) << FLAG_BITS | u64::from(flags);
        varint::replace_byte(out, at, head);

        self.back = Place { id, at };
        self.rows += 1;
        self.live += 1;
    }

    fn open(&mut self, id: EntryId, words: impl ExactSizeIterator<Item: AsRef<[u8]>>) {
        self.name_count = (words.len() / 2).try_into().expect("large entries bypass the tail");
        words.step_by(2).for_each(|name| Stored::Text(name.as_ref()).put(&mut self.bytes));
        self.names_bytes = self.bytes.len() as u32;
        self.has_own_names = false;
        self.front = Place { id, at: self.bytes.len() };
        self.back = self.front;
        self.identity = Identity::fresh();
    }

    #[inline]
    fn has_names_of(&self, mut words: impl Iterator<Item: AsRef<[u8]>>) -> bool {
        let mut names = self.names();
        while let (Some(name), Some(_)) = (words.next(), words.next()) {
            match Stored::take(&mut names) {
                Some(Stored::Text(known)) if is_same(known, name.as_ref()) => {}
                _ => return false,
            }
        }
        names.is_empty()
    }

    /// The tail must not be empty.
    pub fn delete(&mut self, id: EntryId) -> bool {
        if id == self.front.id {
            self.trim_front(1);
            return true;
        }
        match self.seek(id, self.front) {
            Some(row @ Row { place, .. }) if place.id == id && row.is_live() => {
                self.bytes[place.at] |= DELETED;
                self.live -= 1;
                true
            }
            _ => false,
        }
    }

    pub fn trim_front(&mut self, count: usize) {
        if count >= self.len() {
            return self.clear(RETAINED_BYTES);
        }
        let (mut row, mut rows, mut left) = (self.row(self.front), self.rows, count);
        while left > 0 {
            row = self.row_after(&row).expect(INTACT);
            rows -= 1;
            left -= usize::from(row.is_live());
        }
        (self.front, self.rows, self.live) = (row.place, rows, self.live - count as u16);
        // Small trims leave the space to the appends that go with them.
        if count > self.len() {
            self.drop_trimmed_rows();
            self.bytes.shrink_to(RETAINED_BYTES);
        }
    }

    /// Keeps the buffer unless it is larger than `retained_bytes`.
    fn clear(&mut self, retained_bytes: usize) {
        let mut bytes = std::mem::take(self).bytes;
        if bytes.capacity() <= retained_bytes {
            bytes.clear();
            self.bytes = bytes;
        }
    }

    pub fn count_before(&self, id: EntryId) -> usize {
        self.live_rows().take_while(|row| row.place.id < id).count()
    }

    pub fn id_at(&self, rank: usize) -> Option<EntryId> {
        self.live_rows().nth(rank).map(|row| row.place.id)
    }

    /// The tail must not be empty.
    #[inline]
    pub fn walk<R>(
        &self,
        start: EntryId,
        end: EntryId,
        cursor: &mut Cursor,
        visit: &mut impl FnMut(&Entry) -> ControlFlow<R>,
    ) -> ControlFlow<R> {
        let hint = cursor.hint(self.identity, start).filter(|place| place.at >= self.front.at);
        let mut next = self.seek(start, hint.unwrap_or(self.front));
        cursor.text = None;
        while let Some(row) = next.filter(|row| row.place.id <= end) {
            if row.is_live() {
                (cursor.within, cursor.place) = (self.identity, row.place);
                visit(&Entry::in_tail(row.place.id, self.words(&row)))?;
            }
            next = self.row_after(&row);
        }
        ControlFlow::Continue(())
    }

    /// The tail must not be empty.
    pub fn walk_back<R>(
        &self,
        start: EntryId,
        end: EntryId,
        visit: &mut impl FnMut(&Entry) -> ControlFlow<R>,
    ) -> ControlFlow<R> {
        let is_wanted = |row: &Row| row.is_live() && (start..=end).contains(&row.place.id);
        let mut visit = |row: Row| visit(&Entry::in_tail(row.place.id, self.words(&row)));
        // Rows can only be found from the front, but most readers want just the newest.
        Some(self.row(self.back)).filter(is_wanted).into_iter().try_for_each(&mut visit)?;
        let mut places = Vec::with_capacity(self.len());
        let older = self.live_rows().take_while(|row| row.place.at < self.back.at);
        places.extend(older.filter(is_wanted).map(|row| row.place));
        places.into_iter().rev().try_for_each(|place| visit(self.row(place)))
    }

    /// Moves the entries into a block. A long log keeps its buffer: growing it again and again
    /// would strew more memory about the allocator than it saves.
    pub fn seal(&mut self, is_log_long: bool) -> Option<Block> {
        let block = self.to_block()?;
        let spare_rows = spare_rows(self.len(), block.as_bytes().len());
        self.clear(if is_log_long { MAX_TAIL_BYTES } else { 0 });
        self.spare_rows = spare_rows;
        Some(block)
    }

    /// The live entries as a block, if there are any.
    pub fn to_block(&self) -> Option<Block> {
        let entries = self.live_rows().map(|row| (row.place.id, self.words(&row)));
        (!self.is_empty()).then(|| Block::of_entries(self.len(), !self.has_own_names, entries))
    }
}

/// Allocators round a request up to one of four sizes in each doubling, this far apart.
fn size_class_step(bytes: usize) -> usize {
    (bytes.next_power_of_two() / 8).max(16)
}

/// How many rows a block like the last one should leave out to end just below a size class rather
/// than just above one, which would waste up to a fifth of its allocation.
fn spare_rows(last_rows: usize, last_bytes: usize) -> u8 {
    let full_bytes = last_bytes * MAX_BLOCK_ENTRIES / last_rows;
    let padded_bytes = full_bytes + full_bytes / BLOCK_BYTES_PER_MARGIN_BYTE;
    let excess_bytes = padded_bytes % size_class_step(padded_bytes);
    (excess_bytes * MAX_BLOCK_ENTRIES).div_ceil(padded_bytes) as u8
}

impl Clone for Tail {
    /// The copies may grow apart, so a cursor into one must not be taken for the other.
    fn clone(&self) -> Self {
        Self { bytes: self.bytes.clone(), identity: Identity::fresh(), ..*self }
    }
}

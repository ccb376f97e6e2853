//! The sealed part of a log: an index of blocks, with the deletions beside them.

use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::ControlFlow;

use collections::{SortedMap, Summary};
use triomphe::Arc;

use super::block::{Block, Reader};
use super::cursor::{Cursor, Place};
use super::entry::Entry;
use super::marks::Marks;
use super::tail::Tail;
use crate::EntryId;

/// A block is rewritten once only one row in this many is live. Deleting a whole block row by row
/// thus re-encodes about a seventh of it.
const SPARSE_ROWS_PER_ENTRY: usize = 8;
/// A block's place in the index and its reference count.
const BLOCK_OVERHEAD_BYTES: usize = 72;

#[derive(Clone)]
struct Slot {
    block: Block,
    deleted: Option<Arc<Marks>>,
    /// Copied here so that summing a node of the index follows no pointers.
    live: u16,
    bytes: u32,
}

impl Slot {
    fn new(block: Block, deleted: Marks) -> Self {
        Self {
            live: (block.ids().len() - deleted.count()) as u16,
            bytes: (block.as_bytes().len() + BLOCK_OVERHEAD_BYTES).try_into().unwrap_or(u32::MAX),
            deleted: (deleted != Marks::NONE).then(|| Arc::new(deleted)),
            block,
        }
    }

    #[inline]
    fn deleted(&self) -> &Marks {
        self.deleted.as_deref().unwrap_or(&Marks::NONE)
    }

    #[inline]
    fn id_at(&self, rank: usize) -> EntryId {
        self.block.ids().get(self.deleted.as_ref().map_or(rank, |marks| marks.live_row(rank)))
    }

    fn delete(&mut self, id: EntryId) -> bool {
        let ids = self.block.ids();
        let row = ids.rows_before(id);
        if row == ids.len() || ids.get(row) != id || self.deleted().contains(row) {
            return false;
        }
        Arc::make_mut(self.deleted.get_or_insert_with(|| Arc::new(Marks::NONE))).insert(row);
        self.live -= 1;
        if self.live > 0 && usize::from(self.live) * SPARSE_ROWS_PER_ENTRY <= ids.len() {
            self.rewrite();
        }
        true
    }

    /// Replaces the block with one of its live rows.
    fn rewrite(&mut self) {
        let (reader, mut rows) = (Reader::new(&self.block, None), Tail::default());
        for row in self.deleted().live_rows(0..reader.ids.len()) {
            let entry = Entry::in_block(reader.ids.get(row), &reader, row);
            rows.push(entry.id(), entry.words());
        }
        *self =
            Self::new(rows.to_block().expect("a block in the index has live rows"), Marks::NONE);
    }
}

#[derive(Clone, Copy, Default)]
struct Totals {
    live: usize,
    bytes: usize,
}

impl Summary<EntryId, Slot> for Totals {
    const EMPTY: Self = Self { live: 0, bytes: 0 };

    #[inline]
    fn of(_: &EntryId, slot: &Slot) -> Self {
        Self { live: slot.live.into(), bytes: slot.bytes as usize }
    }

    #[inline]
    fn then(self, next: Self) -> Self {
        Self { live: self.live + next.live, bytes: self.bytes + next.bytes }
    }
}

#[derive(Clone, Default)]
pub struct Sealed {
    /// A block's key is at most its first ID, and above all IDs of the block before.
    index: SortedMap<EntryId, Slot, Totals>,
    totals: Totals,
    /// The oldest entry, which is always in the first block.
    first_id: EntryId,
    /// Rows before `first_id` that the index still counts as live. Trimming within the first block
    /// changes only these two fields.
    trimmed: usize,
}

impl Sealed {
    #[inline]
    pub fn len(&self) -> usize {
        self.totals.live - self.trimmed
    }

    #[inline]
    pub fn first_id(&self) -> Option<EntryId> {
        (!self.index.is_empty()).then_some(self.first_id)
    }

    pub fn block_count(&self) -> usize {
        self.index.len()
    }

    #[inline]
    pub fn allocated_bytes(&self) -> usize {
        self.totals.bytes
    }

    pub fn push(&mut self, block: Block, deleted: Marks) {
        let slot = Slot::new(block, deleted);
        if self.index.is_empty() {
            self.first_id = slot.id_at(0);
        }
        let key = slot.block.ids().get(0);
        self.totals = self.totals.then(Totals::of(&key, &slot));
        self.index.insert(key, slot);
    }

    /// Makes sure that no deleted row has an ID of `id` or more.
    pub fn vacate(&mut self, id: EntryId) {
        let Some((_, last)) = self.index.last().filter(|(_, last)| last.deleted.is_some()) else {
            return;
        };
        let ids = last.block.ids();
        if id <= ids.get(ids.len() - 1) {
            self.index.update_floor(&EntryId::MAX, |_, last| last.rewrite());
            self.totals = self.index.summary();
        }
    }

    /// `id` must not be the first ID, so that the first block stays.
    pub fn delete(&mut self, id: EntryId) -> bool {
        if id < self.first_id {
            return false;
        }
        let deleted = self.index.update_floor(&id, |key, slot| (slot.delete(id), slot.live, *key));
        let Some((true, live, key)) = deleted else { return false };
        if live == 0 {
            self.index.remove(&key);
        }
        self.totals = self.index.summary();
        true
    }

    /// `count` must be at most the length.
    pub fn trim_front(&mut self, count: usize) {
        if count == self.len() {
            *self = Self::default();
            return;
        }
        let (key, slot, rank) = self.locate(count);
        let is_in_first_block = rank == self.trimmed + count;
        (self.first_id, self.trimmed) = (slot.id_at(rank), rank);
        if !is_in_first_block {
            self.index.remove_before(&key);
            self.totals = self.index.summary();
        }
    }

    /// The block that holds the entry of this rank, and the rank among that block's unmarked rows.
    #[inline]
    fn locate(&self, rank: usize) -> (EntryId, &Slot, usize) {
        let rank = rank + self.trimmed;
        let found = self.index.search::<EntryId>(Unbounded, |totals| totals.live > rank);
        let (key, slot, passed) = found.expect("the rank is below the length");
        (*key, slot, rank - passed.live)
    }

    pub fn id_at(&self, rank: usize) -> EntryId {
        let (_, slot, rank) = self.locate(rank);
        slot.id_at(rank)
    }

    pub fn count_before(&self, id: EntryId) -> usize {
        let Some((key, slot)) = self.index.floor(&id).filter(|_| id > self.first_id) else {
            return 0;
        };
        let rows = slot.block.ids().rows_before(id);
        self.index.summary_before(key).live + rows
            - slot.deleted().count_before(rows)
            - self.trimmed
    }

    pub fn walk<R>(
        &self,
        start: EntryId,
        end: EntryId,
        cursor: &mut Cursor,
        visit: &mut impl FnMut(&Entry) -> ControlFlow<R>,
    ) -> ControlFlow<R> {
        let start = start.max(self.first_id);
        let mut next = self.index.floor(&start);
        while let Some((key, slot)) = next.filter(|(key, _)| **key <= end) {
            let reader = Reader::new(&slot.block, cursor.text.take());
            let ids = &reader.ids;
            let first_row = match cursor.hint(reader.identity, start) {
                Some(near) => ids.rows_before_near(start, near),
                None if start <= *key => 0,
                None => ids.rows_before(start),
            };
            let rows = slot.deleted().live_rows(first_row..ids.len());
            let mut places =
                rows.map(|at| Place { id: ids.get(at), at }).take_while(|place| place.id <= end);
            let flow = places.try_for_each(|place| {
                (cursor.within, cursor.place) = (reader.identity, place);
                visit(&Entry::in_block(place.id, &reader, place.at))
            });
            drop(places);
            cursor.text = reader.into_inflated();
            flow?;
            next = self.index.iter_from(Excluded(key)).next();
        }
        ControlFlow::Continue(())
    }

    pub fn walk_back<R>(
        &self,
        start: EntryId,
        end: EntryId,
        visit: &mut impl FnMut(&Entry) -> ControlFlow<R>,
    ) -> ControlFlow<R> {
        let start = start.max(self.first_id);
        for (_, slot) in self.index.iter_back_from(Included(&end)) {
            let reader = Reader::new(&slot.block, None);
            let rows = end.next().map_or(reader.ids.len(), |after| reader.ids.rows_before(after));
            for row in slot.deleted().live_rows(0..rows).rev() {
                let id = reader.ids.get(row);
                if id < start {
                    return ControlFlow::Continue(());
                }
                visit(&Entry::in_block(id, &reader, row))?;
            }
        }
        ControlFlow::Continue(())
    }

    /// Each block with its deleted rows, trimmed ones included.
    pub fn blocks(&self) -> impl Iterator<Item = (Block, Marks)> {
        self.index.iter().map(|(key, slot)| {
            let mut deleted = *slot.deleted();
            if *key < self.first_id {
                (0..slot.block.ids().rows_before(self.first_id))
                    .for_each(|row| deleted.insert(row));
            }
            (slot.block.clone(), deleted)
        })
    }
}

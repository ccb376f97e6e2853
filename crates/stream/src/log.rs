//! The entries of one stream: sealed blocks, then an open tail.

mod block;
mod column;
mod cursor;
mod decimal;
mod entry;
mod marks;
mod packed;
mod sealed;
mod tail;
#[cfg(test)]
mod tests;
mod text;
pub mod varint;
mod word;

use std::ops::{ControlFlow, RangeInclusive};

pub use block::{Block, CorruptBlock};
pub use cursor::Cursor;
pub use entry::{Entry, Words};
pub use marks::Marks;
pub use word::Word;

use crate::EntryId;
use sealed::Sealed;
use tail::Tail;

/// An entry beyond this size is copied once, into a block of its own, and never compressed.
const LARGE_ENTRY_BYTES: usize = 64 << 10;
/// Beside this many blocks, a tail's unused room is a modest share of the log.
const LONG_LOG_BLOCKS: usize = 2;

/// Entries in order of their IDs. Deleted entries are invisible to every method.
///
/// A clone shares the sealed blocks and copies only the tail, which is a few kilobytes.
#[derive(Clone, Default)]
pub struct Log {
    /// Meaningless while the log is empty.
    last_id: EntryId,
    tail: Tail,
    sealed: Sealed,
}

impl Log {
    pub fn new() -> Self {
        Self::default()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.sealed.len() + self.tail.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.tail.is_empty() && self.sealed.len() == 0
    }

    #[inline]
    pub fn first_id(&self) -> Option<EntryId> {
        self.sealed.first_id().or(self.tail.first_id())
    }

    #[inline]
    pub fn last_id(&self) -> Option<EntryId> {
        (!self.is_empty()).then_some(self.last_id)
    }

    /// Sealed blocks, and the tail if it holds entries.
    pub fn block_count(&self) -> usize {
        self.sealed.block_count() + usize::from(!self.tail.is_empty())
    }

    /// Heap memory, shared or not, in constant time.
    #[inline]
    pub fn allocated_bytes(&self) -> usize {
        self.sealed.allocated_bytes() + self.tail.allocated_bytes()
    }

    #[inline]
    pub(crate) fn warm(&self) {
        self.tail.warm();
    }

    /// Adds an entry of alternating fields and values. `id` must be above [`Self::last_id`].
    pub fn append<'a>(
        &mut self,
        id: EntryId,
        words: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
    ) {
        assert!(Some(id) > self.last_id(), "entry IDs must ascend");
        assert!(words.len().is_multiple_of(2), "every field needs a value");
        // XSETID lets a stream reuse the IDs of deleted entries, which may still be stored.
        if self.tail.is_empty() {
            self.sealed.vacate(id);
        } else {
            self.tail.vacate(id);
        }
        self.last_id = id;

        let bytes = words.clone().map(|word| word::stored_text_bytes(word.len())).sum();
        if !self.tail.make_room(bytes) {
            self.seal();
            if bytes > LARGE_ENTRY_BYTES {
                return self.sealed.push(Block::of_large_entry(id, words, bytes), Marks::NONE);
            }
            if !self.tail.make_room(bytes) {
                self.tail.push(id, words);
                return self.seal();
            }
        }
        self.tail.push(id, words);
    }

    fn seal(&mut self) {
        if let Some(block) = self.tail.seal(self.sealed.block_count() >= LONG_LOG_BLOCKS) {
            self.sealed.push(block, Marks::NONE);
        }
    }

    #[inline]
    fn belongs_to_tail(&self, id: EntryId) -> bool {
        self.tail.first_id().is_some_and(|first| first <= id)
    }

    pub fn contains(&self, id: EntryId) -> bool {
        self.get(id, |_| ()).is_some()
    }

    /// Looks at one entry.
    pub fn get<R>(&self, id: EntryId, look: impl FnOnce(&Entry) -> R) -> Option<R> {
        let mut look = Some(look);
        self.walk(id..=id, &mut Cursor::default(), |entry| {
            ControlFlow::Break(look.take().map(|look| look(entry)))
        })?
    }

    /// Returns whether the entry existed.
    pub fn delete(&mut self, id: EntryId) -> bool {
        if self.first_id() == Some(id) {
            self.trim_front(1);
            return true;
        }
        let existed =
            if self.belongs_to_tail(id) { self.tail.delete(id) } else { self.sealed.delete(id) };
        if existed && id == self.last_id {
            self.last_id = self.id_at(self.len() - 1).expect("the first entry remains");
        }
        existed
    }

    /// Deletes the oldest `count` entries, or all if there are fewer.
    pub fn trim_front(&mut self, count: usize) {
        let sealed = count.min(self.sealed.len());
        if sealed > 0 {
            self.sealed.trim_front(sealed);
        }
        if count > sealed {
            self.tail.trim_front(count - sealed);
        }
    }

    /// How many entries have an ID below `id`.
    pub fn count_before(&self, id: EntryId) -> usize {
        if id > self.last_id {
            self.len()
        } else if self.belongs_to_tail(id) {
            self.sealed.len() + self.tail.count_before(id)
        } else {
            self.sealed.count_before(id)
        }
    }

    /// How many entries have an ID above `id`.
    pub fn count_after(&self, id: EntryId) -> usize {
        id.next().map_or(0, |next| self.len() - self.count_before(next))
    }

    /// The ID of the entry that has `rank` entries before it.
    pub fn id_at(&self, rank: usize) -> Option<EntryId> {
        match rank.checked_sub(self.sealed.len()) {
            Some(rank) => self.tail.id_at(rank),
            None => Some(self.sealed.id_at(rank)),
        }
    }

    /// Visits the entries in `range`, oldest first, until `visit` breaks with a result. A visitor
    /// that looks only at IDs decodes no values.
    ///
    /// `cursor` is left at the last entry visited, and speeds up a walk from there or just after.
    #[inline]
    pub fn walk<R>(
        &self,
        range: RangeInclusive<EntryId>,
        cursor: &mut Cursor,
        mut visit: impl FnMut(&Entry) -> ControlFlow<R>,
    ) -> Option<R> {
        let (start, end) = (*range.start(), self.last_id.min(*range.end()));
        if start > end {
            return None;
        }
        if !self.belongs_to_tail(start)
            && let ControlFlow::Break(result) = self.sealed.walk(start, end, cursor, &mut visit)
        {
            return Some(result);
        }
        if !self.belongs_to_tail(end) {
            return None;
        }
        self.tail.walk(start, end, cursor, &mut visit).break_value()
    }

    /// Like [`Self::walk`], newest first.
    pub fn walk_back<R>(
        &self,
        range: RangeInclusive<EntryId>,
        mut visit: impl FnMut(&Entry) -> ControlFlow<R>,
    ) -> Option<R> {
        let (start, end) = range.into_inner();
        if self.belongs_to_tail(end)
            && let ControlFlow::Break(result) = self.tail.walk_back(start, end, &mut visit)
        {
            return Some(result);
        }
        self.sealed.walk_back(start, end, &mut visit).break_value()
    }

    /// The whole log for a snapshot: each block with its deleted rows. The tail comes last, as a
    /// block made for the occasion.
    pub fn blocks(&self) -> impl Iterator<Item = (Block, Marks)> {
        let tail = std::iter::once_with(|| self.tail.to_block()).flatten();
        self.sealed.blocks().chain(tail.map(|block| (block, Marks::NONE)))
    }

    /// Whether an item of [`Self::blocks`] can follow the log's end. If so, how many entries it
    /// has, and the last one's ID.
    pub fn check_block(
        &self,
        block: &Block,
        deleted: &Marks,
    ) -> Result<(usize, EntryId), CorruptBlock> {
        let ids = block.ids();
        let last_row = deleted.live_rows(0..ids.len()).next_back().ok_or(CorruptBlock)?;
        if Some(ids.get(0)) <= self.last_id() || deleted.count() != deleted.count_before(ids.len())
        {
            return Err(CorruptBlock);
        }
        Ok((ids.len() - deleted.count(), ids.get(last_row)))
    }

    /// Adds one item of [`Self::blocks`] to the end.
    pub fn append_block(&mut self, block: Block, deleted: Marks) -> Result<(), CorruptBlock> {
        let (_, last_id) = self.check_block(&block, &deleted)?;
        self.seal();
        self.sealed.vacate(block.ids().get(0));
        self.sealed.push(block, deleted);
        self.last_id = last_id;
        Ok(())
    }
}

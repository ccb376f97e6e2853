//! A bounded run of a long list's items, in a buffer that may have room at either end.

use triomphe::Arc;

use super::{End, Run};
use crate::Item;
use crate::collection::snug_size;

/// A segment with this many items fills the room that it has, but gets no more.
pub(super) const FULL_ITEMS: usize = 256;
/// Only a segment of one item is larger.
pub(super) const MAX_BYTES: usize = (16 << 10) - COUNTER_BYTES;
const COUNTER_BYTES: usize = size_of::<usize>();

#[derive(Clone)]
pub(super) struct Segment {
    buffer: Arc<[u8]>,
    start: u32,
    end: u32,
    count: u32,
}

impl Segment {
    /// Has room for at least `capacity` bytes, with what is spare at `open`.
    pub(super) fn of(run: Run, capacity: usize, open: End) -> Self {
        let capacity = match capacity {
            ..=MAX_BYTES => snug_size(capacity + COUNTER_BYTES) - COUNTER_BYTES,
            _ => capacity,
        };
        let buffer = Arc::from_header_and_iter((), std::iter::repeat_n(0, capacity)).into();
        let start = if open == End::Front { capacity - run.bytes.len() } else { 0 };
        let end = start + run.bytes.len();
        let mut segment =
            Self { buffer, start: start as u32, end: end as u32, count: run.count as u32 };
        segment.buffer_mut()[start..end].copy_from_slice(run.bytes);
        segment
    }

    #[inline]
    pub(super) fn run(&self) -> Run<'_> {
        Run { count: self.len(), bytes: &self.buffer[self.start as usize..self.end as usize] }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.count as usize
    }

    pub(super) fn capacity(&self) -> usize {
        self.buffer.len()
    }

    /// A write looks at the buffer's counter, which lies before its first byte.
    #[inline]
    pub(super) fn warm(&self, end: End) {
        let outermost = if end == End::Front { self.start } else { self.end - 1 };
        [0, outermost as usize].into_iter().for_each(|at| collections::prefetch(&self.buffer[at]));
    }

    /// Adds an item of `bytes`, unless the segment is full.
    #[inline]
    pub(super) fn push(&mut self, end: End, item: Item, bytes: usize) -> bool {
        let room = if end == End::Front { self.start } else { self.capacity() as u32 - self.end };
        if ((room as usize) < bytes || self.len() >= 2 * FULL_ITEMS) && !self.make_room(end, bytes)
        {
            return false;
        }
        let at = if end == End::Front { self.start as usize - bytes } else { self.end as usize };
        item.pack_into(&mut self.buffer_mut()[at..at + bytes]);
        (self.start, self.end) = (self.start.min(at as u32), self.end.max((at + bytes) as u32));
        self.count += 1;
        true
    }

    fn make_room(&mut self, end: End, bytes: usize) -> bool {
        let needed = self.run().bytes.len() + bytes;
        let may_grow = self.len() < FULL_ITEMS && needed <= MAX_BYTES;
        if may_grow {
            // Some room to spare keeps a queue that stays in one segment from moving at each push.
            let roomy = (needed + needed / 8).min(MAX_BYTES);
            *self = Self::of(self.run(), roomy, end);
        }
        may_grow
    }

    /// Lets go of `count` items at one end, which take `bytes`.
    #[inline]
    pub(super) fn discard(&mut self, end: End, count: usize, bytes: usize) {
        self.count -= count as u32;
        match end {
            End::Front => self.start += bytes as u32,
            End::Back => self.end -= bytes as u32,
        }
    }

    #[inline]
    fn buffer_mut(&mut self) -> &mut [u8] {
        if !self.buffer.is_unique() {
            self.buffer = Arc::from(&*self.buffer);
        }
        Arc::get_mut(&mut self.buffer).expect("just made unique")
    }
}

//! Some packed items, one after another.

use std::ops::Range;

use super::End;
use crate::Item;

#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    pub(super) count: usize,
    pub(super) bytes: &'a [u8],
}

impl<'a> Run<'a> {
    /// All but the first `count` items.
    #[inline]
    pub(super) fn skip(self, count: usize) -> Self {
        let step = |at, _| at + Item::skip(&self.bytes[at..]);
        let at = if count == self.count { self.bytes.len() } else { (0..count).fold(0, step) };
        Self { count: self.count - count, bytes: &self.bytes[at..] }
    }

    /// Where the items in `range` lie among the bytes.
    #[inline]
    pub(super) fn span(self, range: Range<usize>) -> Range<usize> {
        let from = self.skip(range.start);
        let offset = |rest: Self| self.bytes.len() - rest.bytes.len();
        offset(from)..offset(from.skip(range.len()))
    }

    #[inline]
    pub(super) fn items(mut self) -> impl Iterator<Item = Item<'a>> {
        (0..self.count).map(move |_| Item::unpack(&mut self.bytes))
    }

    /// Each item's bytes.
    #[inline]
    pub(super) fn packed_items(mut self) -> impl Iterator<Item = &'a [u8]> {
        (0..self.count).map(move |_| self.bytes.split_off(..Item::skip(self.bytes)).expect("whole"))
    }

    /// The bytes without up to `limit` of the items that are packed as `needle`, and how many those
    /// were. `None` if there are none.
    pub(super) fn without(self, needle: &[u8], end: End, limit: usize) -> Option<(Vec<u8>, usize)> {
        let found = self.packed_items().filter(|&item| item == needle).count();
        let removed = Some(found.min(limit)).filter(|&removed| removed > 0)?;
        let spared = if end == End::Front { 0 } else { found - removed };
        let (mut kept, mut seen) = (Vec::with_capacity(self.bytes.len()), 0);
        for item in self.packed_items() {
            seen += usize::from(item == needle);
            if item != needle || seen <= spared || seen > spared + removed {
                kept.extend_from_slice(item);
            }
        }
        Some((kept, removed))
    }
}

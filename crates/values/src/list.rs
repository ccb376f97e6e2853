//! A list. A [long](long) one has segments, and a short one is packed:
//!
//! ```text
//! items u8 | bytes of the last item u8, or 0 if they are more | item …
//! ```

mod long;
mod run;
mod segment;
#[cfg(test)]
mod tests;

use std::ops::Range;

use crate::{Collection, Item, View};
use long::Long;
use run::Run;

const HEAD_BYTES: usize = 2;
/// Items can only be walked forwards, so this bounds the cost of reaching the last one.
const MAX_PACKED_ITEMS: usize = 128;
const MAX_PACKED_BYTES: usize = 8 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Front,
    Back,
}

#[derive(Clone)]
pub struct List(Form);

#[derive(Clone)]
enum Form {
    Packed(Vec<u8>),
    Long(Box<Long>),
}

#[derive(Clone, Copy)]
pub struct ListView<'a>(Viewed<'a>);

#[derive(Clone, Copy)]
enum Viewed<'a> {
    Packed(&'a [u8]),
    Long(&'a Long),
}

impl Default for List {
    fn default() -> Self {
        Self::from_packed(Vec::new())
    }
}

impl List {
    #[inline]
    pub fn push(&mut self, end: End, item: Item) {
        match (&mut self.0, end) {
            (Form::Long(long), _) => long.push(end, item),
            (_, End::Front) => self.splice(0..0, item),
            (Form::Packed(bytes), End::Back) => {
                let len = packed_run(bytes).count;
                self.splice(len..len, item);
            }
        }
    }

    /// Puts `item` in place of the items in `range`, which are none or one.
    pub fn splice(&mut self, range: Range<usize>, item: Item) {
        match &mut self.0 {
            Form::Long(long) => long.splice(range, item),
            Form::Packed(bytes) => {
                let run = packed_run(bytes);
                if run.count < MAX_PACKED_ITEMS
                    && bytes.len() + item.packed_len() <= MAX_PACKED_BYTES
                {
                    return splice_packed(bytes, range, Some(item));
                }
                let mut long = Box::new(Long::of(run));
                long.splice(range, item);
                self.0 = Form::Long(long);
            }
        }
    }

    /// Removes `count` items, which the list has, from one end.
    #[inline]
    pub fn discard(&mut self, end: End, count: usize) {
        match &mut self.0 {
            Form::Long(long) => long.discard(end, count),
            Form::Packed(bytes) => {
                let first = if end == End::Front { 0 } else { packed_run(bytes).count - count };
                splice_packed(bytes, first..first + count, None);
            }
        }
    }

    /// Removes up to `limit` items that equal `item`, those nearest to `end` first, and counts them.
    pub fn remove_equal(&mut self, item: Item, end: End, limit: usize) -> usize {
        let mut needle = smallvec::SmallVec::<[u8; 64]>::from_elem(0, item.packed_len());
        item.pack_into(&mut needle);
        match &mut self.0 {
            Form::Long(long) => long.remove_equal(&needle, end, limit),
            Form::Packed(bytes) => {
                let Some((kept, removed)) = packed_run(bytes).without(&needle, end, limit) else {
                    return 0;
                };
                let count = packed_run(bytes).count - removed;
                bytes.truncate(HEAD_BYTES);
                bytes.copy_from_slice(&[count as u8, 0]);
                bytes.extend(kept);
                removed
            }
        }
    }
}

#[inline]
fn packed_run(bytes: &[u8]) -> Run<'_> {
    let (&[count, _], bytes) = bytes.split_first_chunk().unwrap_or((&[0; HEAD_BYTES], &[]));
    Run { count: count.into(), bytes }
}

/// The items from `index` on. The last one needs no walk.
#[inline]
fn packed_from(bytes: &[u8], index: usize) -> Run<'_> {
    match *bytes {
        [count, last @ 1..=u8::MAX, ..] if index + 1 == count.into() => {
            Run { count: 1, bytes: &bytes[bytes.len() - usize::from(last)..] }
        }
        _ => packed_run(bytes).skip(index),
    }
}

#[inline]
fn splice_packed(bytes: &mut Vec<u8>, range: Range<usize>, item: Option<Item>) {
    if bytes.is_empty() {
        bytes.extend([0; HEAD_BYTES]);
    }
    let (old_count, old_end, added) =
        (usize::from(bytes[0]), bytes.len(), item.map_or(0, Item::packed_len));
    // If the last items go, the walk passes the one that takes their place.
    let uncovers = range.end == old_count && item.is_none() && range.start > 0;
    let before = packed_from(bytes, range.start - usize::from(uncovers));
    let from = before.skip(uncovers.into());
    let (start, end) = (old_end - from.bytes.len(), old_end - from.skip(range.len()).bytes.len());
    if range.end == old_count {
        bytes[1] = (added + before.bytes.len() - from.bytes.len()).try_into().unwrap_or(0);
    }
    bytes[0] = (old_count - range.len() + usize::from(item.is_some())) as u8;
    let room = crate::collection::splice(bytes, start, end - start, added);
    item.into_iter().for_each(|item| item.pack_into(room));
}

impl<'a> ListView<'a> {
    /// What Redis calls the nearest of its own forms.
    pub fn encoding(self) -> &'static str {
        if let Viewed::Packed(_) = self.0 { "listpack" } else { "quicklist" }
    }

    /// The item at an index that the list has.
    #[inline]
    pub fn at(self, index: usize) -> Item<'a> {
        let mut bytes = match self.0 {
            Viewed::Packed(bytes) => packed_from(bytes, index).bytes,
            Viewed::Long(long) => long.bytes_at(index),
        };
        Item::unpack(&mut bytes)
    }

    /// The items from an index on, which is at most the length.
    #[inline]
    pub fn iter_from(self, index: usize) -> impl Iterator<Item = Item<'a>> {
        let (packed, long) = self.parts();
        let long = long.into_iter().flat_map(move |long| long.runs_from(index));
        packed.map(|run| run.skip(index)).into_iter().chain(long).flat_map(Run::items)
    }

    /// All items, last first.
    pub fn iter_back(self) -> impl Iterator<Item = Item<'a>> {
        let (packed, long) = self.parts();
        let runs = packed.into_iter().chain(long.into_iter().flat_map(|long| long.runs().rev()));
        runs.flat_map(|run| run.items().collect::<Vec<_>>().into_iter().rev())
    }

    #[inline]
    fn parts(self) -> (Option<Run<'a>>, Option<&'a Long>) {
        match self.0 {
            Viewed::Packed(bytes) => (Some(packed_run(bytes)), None),
            Viewed::Long(long) => (None, Some(long)),
        }
    }
}

impl View for ListView<'_> {
    #[inline]
    fn len(self) -> usize {
        match self.0 {
            Viewed::Packed(bytes) => packed_run(bytes).count,
            Viewed::Long(long) => long.len(),
        }
    }

    #[inline]
    fn bytes(self) -> usize {
        match self.0 {
            Viewed::Packed(bytes) => bytes.len(),
            Viewed::Long(long) => long.item_bytes(),
        }
    }

    #[inline]
    fn warm(self) {
        match self.0 {
            Viewed::Packed(bytes) => bytes.first().into_iter().for_each(collections::prefetch),
            Viewed::Long(long) => long.warm(),
        }
    }
}

impl Collection for List {
    type View<'a> = ListView<'a>;

    #[inline]
    fn view(&self) -> ListView<'_> {
        ListView(match &self.0 {
            Form::Packed(bytes) => Viewed::Packed(bytes),
            Form::Long(long) => Viewed::Long(long),
        })
    }

    #[inline]
    fn packed(&self) -> Option<&[u8]> {
        if let Form::Packed(bytes) = &self.0 { Some(bytes) } else { None }
    }

    #[inline]
    fn view_packed(bytes: &[u8]) -> ListView<'_> {
        ListView(Viewed::Packed(bytes))
    }

    #[inline]
    fn from_packed(bytes: Vec<u8>) -> Self {
        Self(Form::Packed(bytes))
    }

    #[inline]
    fn into_packed(self) -> Option<Vec<u8>> {
        if let Form::Packed(bytes) = self.0 { Some(bytes) } else { None }
    }

    fn from_view(view: ListView) -> Self {
        Self(match view.0 {
            Viewed::Packed(bytes) => Form::Packed(bytes.to_vec()),
            Viewed::Long(long) => Form::Long(Box::new(long.clone())),
        })
    }
}

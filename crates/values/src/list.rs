//! A list. A short one is a count byte and its packed items; a [long](long) one has segments.

mod long;
mod run;
mod segment;
#[cfg(test)]
mod tests;

use std::ops::Range;

use crate::{Collection, Item, View, reserve_snugly};
use long::Long;
use run::Run;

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
                bytes[0] -= removed as u8;
                bytes.truncate(1);
                bytes.extend(kept);
                removed
            }
        }
    }
}

#[inline]
fn packed_run(bytes: &[u8]) -> Run<'_> {
    let (&count, bytes) = bytes.split_first().unwrap_or((&0, &[]));
    Run { count: count.into(), bytes }
}

#[inline]
fn splice_packed(bytes: &mut Vec<u8>, range: Range<usize>, item: Option<Item>) {
    let (run, added) = (packed_run(bytes), item.map_or(0, Item::packed_len));
    let count = run.count - range.len() + usize::from(item.is_some());
    let (span, old_end) = (run.span(range), run.bytes.len() + 1);
    let (start, new_end) = (span.start + 1, old_end - span.len() + added);
    reserve_snugly(bytes, new_end.saturating_sub(bytes.len()));
    bytes.resize(old_end.max(new_end), 0);
    bytes.copy_within(span.end + 1..old_end, start + added);
    bytes.truncate(new_end);
    bytes[0] = count as u8;
    if let Some(item) = item {
        item.pack_into(&mut bytes[start..start + added]);
    }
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
            Viewed::Packed(bytes) => packed_run(bytes).skip(index).bytes,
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

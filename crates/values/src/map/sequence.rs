//! Elements as packed items, in the order of their arrival.
//!
//! ```text
//! items per element u8 | elements u16 | earliest deadline i64, with three items | element …
//! ```
//!
//! An element is a name, then in a hash a value, and then a deadline once any field has had one.
//! A deadline of 0 means none.

use smallvec::{SmallVec, smallvec};

use super::{Expiry, Field, HEAD_BYTES, NO_VALUE, packed_len, set_packed_len, splice};
use crate::Item;

/// Text up to this long always fits, as in Redis.
const SHORT_TEXT_BYTES: usize = 64;
/// Longer text fits while the whole sequence stays within this.
const MAX_BYTES_WITH_LONG_TEXT: usize = 4 << 10;
/// The items of an element with a deadline.
const TIMED: usize = 3;
const TIMED_HEAD_BYTES: usize = HEAD_BYTES + size_of::<i64>();

/// The most elements. Up to these numbers Redis keeps their order.
pub(super) const fn max_len(has_values: bool) -> usize {
    if has_values { 512 } else { 128 }
}

#[inline]
pub(super) fn earliest_deadline(bytes: &[u8]) -> Option<i64> {
    let (&[form, ..], rest) = bytes.split_first_chunk::<HEAD_BYTES>()?;
    let earliest = rest.first_chunk().filter(|_| usize::from(form) == TIMED)?;
    Some(i64::from_le_bytes(*earliest)).filter(|&deadline| deadline != 0)
}

#[derive(Clone, Copy)]
pub(super) struct Sequence<'a> {
    items: usize,
    elements: &'a [u8],
}

impl<'a> Sequence<'a> {
    #[inline]
    pub(super) fn read(bytes: &'a [u8]) -> Self {
        let items = bytes.first().map_or(0, |&items| items.into());
        let start = if items == TIMED { TIMED_HEAD_BYTES } else { HEAD_BYTES };
        Self { items, elements: bytes.get(start..).unwrap_or_default() }
    }

    /// The elements from the one with this name on.
    #[inline]
    fn seek(self, name: Item) -> Option<Self> {
        let mut wanted: SmallVec<[u8; 2 * SHORT_TEXT_BYTES]> = match name.packed_len() {
            len if len > self.elements.len() => return None,
            len => smallvec![0; len],
        };
        name.pack_into(&mut wanted);
        let elements = match self.items {
            1 => seek::<1>(self.elements, &wanted),
            2 => seek::<2>(self.elements, &wanted),
            _ => seek::<TIMED>(self.elements, &wanted),
        };
        Some(Self { elements: elements?, ..self })
    }

    #[inline(always)]
    fn take(&mut self) -> Field<'a> {
        let name = Item::unpack(&mut self.elements);
        let value = if self.items > 1 { Item::unpack(&mut self.elements) } else { NO_VALUE };
        let deadline = match (self.items == TIMED).then(|| Item::unpack(&mut self.elements)) {
            Some(Item::Integer(deadline @ 1..)) => Some(deadline),
            _ => None,
        };
        Field { name, value, deadline }
    }

    #[inline]
    pub(super) fn get(self, name: Item) -> Option<Field<'a>> {
        Some(self.seek(name)?.take())
    }

    pub(super) fn iter(self) -> impl Iterator<Item = Field<'a>> {
        self.iter_from(0)
    }

    #[inline]
    pub(super) fn iter_from(mut self, index: usize) -> impl Iterator<Item = Field<'a>> {
        for _ in 0..index * self.items {
            if self.elements.is_empty() {
                break;
            }
            self.elements = &self.elements[Item::skip(self.elements)..];
        }
        std::iter::from_fn(move || (!self.elements.is_empty()).then(|| self.take()))
    }
}

#[inline]
fn seek<'a, const ITEMS: usize>(mut elements: &'a [u8], wanted: &[u8]) -> Option<&'a [u8]> {
    let (first, last) = (wanted[0], wanted.len() - 1);
    while elements.len() > last {
        // Names tend to share their start, and to differ at their end.
        let ends_match = (elements[0] == first) & (elements[last] == wanted[last]);
        if ends_match && elements.starts_with(wanted) {
            return Some(elements);
        }
        for _ in 0..ITEMS {
            elements = &elements[Item::skip(elements)..];
        }
    }
    None
}

/// Where an element lies, and its deadline.
#[derive(Clone, Copy)]
struct Span {
    at: usize,
    len: usize,
    deadline: Option<i64>,
}

#[inline]
fn locate(bytes: &[u8], name: Item) -> Option<Span> {
    let mut rest = Sequence::read(bytes).seek(name)?;
    let at = bytes.len() - rest.elements.len();
    let deadline = rest.take().deadline;
    Some(Span { at, len: bytes.len() - rest.elements.len() - at, deadline })
}

/// Puts a field in the place of `len` bytes.
#[inline]
fn replace(bytes: &mut Vec<u8>, at: usize, len: usize, field: Field) {
    let items = [field.name, field.value, Item::Integer(field.deadline.unwrap_or(0))];
    let items = &items[..bytes[0].into()];
    let mut room = splice(bytes, at, len, items.iter().map(|item| item.packed_len()).sum());
    for item in items {
        item.pack_into(room.split_off_mut(..item.packed_len()).expect("measured"));
    }
}

/// Makes `bytes` a sequence of fields that have no deadlines.
#[inline]
pub(super) fn write<'a, const HAS_VALUES: bool>(
    bytes: &mut Vec<u8>,
    fields: impl Iterator<Item = Field<'a>>,
) {
    bytes.clear();
    bytes.extend([1 + u8::from(HAS_VALUES), 0, 0]);
    append(bytes, fields);
}

fn append<'a>(bytes: &mut Vec<u8>, fields: impl Iterator<Item = Field<'a>>) {
    for field in fields {
        let (end, len) = (bytes.len(), packed_len(bytes));
        replace(bytes, end, 0, field);
        set_packed_len(bytes, len + 1);
    }
}

#[cold]
fn make_timed(bytes: &mut Vec<u8>) {
    let mut timed = vec![0; TIMED_HEAD_BYTES];
    timed[0] = TIMED as u8;
    append(&mut timed, Sequence::read(bytes).iter());
    *bytes = timed;
}

/// Adds or replaces an element, and returns whether it is new. `None` if it doesn't fit.
#[inline]
pub(super) fn put<const HAS_VALUES: bool>(
    bytes: &mut Vec<u8>,
    name: Item,
    value: Item,
    expiry: Expiry,
) -> Option<bool> {
    if matches!(expiry, Expiry::At(_)) && usize::from(bytes[0]) != TIMED {
        make_timed(bytes);
    }
    let (found, len) = (locate(bytes, name), packed_len(bytes));
    if found.is_some() && !HAS_VALUES {
        return Some(false);
    }
    let old = found.unwrap_or(Span { at: bytes.len(), len: 0, deadline: None });
    let is_long = |item| matches!(item, Item::Text(text) if text.len() > SHORT_TEXT_BYTES);
    let new_bytes = || bytes.len() - old.len + name.packed_len() + value.packed_len();
    if (found.is_none() && len == max_len(HAS_VALUES))
        || ((is_long(name) || is_long(value)) && new_bytes() > MAX_BYTES_WITH_LONG_TEXT)
    {
        return None;
    }
    let deadline = expiry.after(old.deadline);
    replace(bytes, old.at, old.len, Field { name, value, deadline });
    set_packed_len(bytes, len + usize::from(found.is_none()));
    move_deadline(bytes, old.deadline, deadline);
    Some(found.is_none())
}

pub(super) fn remove(bytes: &mut Vec<u8>, name: Item) -> bool {
    let (Some(old), len) = (locate(bytes, name), packed_len(bytes)) else { return false };
    splice(bytes, old.at, old.len, 0);
    set_packed_len(bytes, len - 1);
    move_deadline(bytes, old.deadline, None);
    true
}

/// Brings the earliest deadline up to date after one field's has changed.
#[inline]
fn move_deadline(bytes: &mut [u8], from: Option<i64>, to: Option<i64>) {
    if from == to {
        return;
    }
    let earliest = match earliest_deadline(bytes) {
        Some(earliest) if Some(earliest) == from => {
            let mut least = None;
            for deadline in Sequence::read(bytes).iter().filter_map(|field| field.deadline) {
                least = Some(deadline.min(least.unwrap_or(deadline)));
                // Fields often share a deadline, and then the search can end early.
                if deadline == earliest && to.is_none_or(|to| to > earliest) {
                    break;
                }
            }
            least
        }
        earliest => earliest.into_iter().chain(to).min(),
    };
    bytes[HEAD_BYTES..TIMED_HEAD_BYTES].copy_from_slice(&earliest.unwrap_or(0).to_le_bytes());
}

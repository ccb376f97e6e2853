//! What hashes and sets share: distinct names, which in a hash have values and deadlines.
//!
//! | Form | Holds | Order |
//! |---|---|---|
//! | [rows] | up to 2,048 elements that are all integers | ascending |
//! | [sequence] | a few short elements | of arrival |
//! | [indexed] | anything | none |
//!
//! Clients can see that a small Redis hash keeps the order of arrival, so one is made of rows only
//! while its names arrive in ascending order, or once it is too large for a sequence.

mod indexed;
mod rows;
mod sequence;
#[cfg(test)]
mod tests;

use indexed::Indexed;
use rows::Rows;
use sequence::Sequence;

use crate::collection::splice;
use crate::{Collection, Item, Pool, View};

pub use indexed::LATEST_DEADLINE;

/// The first byte of packed bytes: rows if it has this bit, and otherwise a sequence.
const ROWS: u8 = 0x80;
/// That byte, and the number of elements.
const HEAD_BYTES: usize = 3;
/// Buffers smaller than this aren't worth shrinking.
const MIN_SHRINK_BYTES: usize = 1 << 10;
/// A scan step reads a whole segment of the table, so it returns at least this many elements.
const MIN_SCAN_ELEMENTS: usize = 32;

/// The value of every member of a set.
const NO_VALUE: Item = Item::Integer(0);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Field<'a> {
    pub name: Item<'a>,
    pub value: Item<'a>,
    /// The Unix time in milliseconds after which it has expired.
    pub deadline: Option<i64>,
}

impl Field<'_> {
    #[inline]
    pub fn has_expired(&self, now: i64) -> bool {
        self.deadline.is_some_and(|deadline| deadline < now)
    }
}

/// What a write does to a field's deadline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expiry {
    Never,
    Keep,
    /// From 1 to [`LATEST_DEADLINE`].
    At(i64),
}

impl Expiry {
    #[inline]
    fn after(self, old: Option<i64>) -> Option<i64> {
        match self {
            Self::Never => None,
            Self::Keep => old,
            Self::At(deadline) => Some(deadline),
        }
    }
}

#[derive(Clone)]
pub struct Map<const HAS_VALUES: bool>(Storage);

#[derive(Clone)]
enum Storage {
    Packed(Vec<u8>),
    Indexed(Box<Indexed>),
}

#[derive(Clone, Copy)]
pub struct MapView<'a, const HAS_VALUES: bool>(Borrowed<'a>);

#[derive(Clone, Copy)]
enum Borrowed<'a> {
    Packed(&'a [u8]),
    Indexed(&'a Indexed),
}

enum Form<'a, const HAS_VALUES: bool> {
    Rows(Rows<'a, HAS_VALUES>),
    Sequence(Sequence<'a>),
    Indexed(&'a Indexed),
}

#[inline]
fn packed_len(bytes: &[u8]) -> usize {
    if let [_, low, high, ..] = *bytes { u16::from_le_bytes([low, high]).into() } else { 0 }
}

#[inline]
fn set_packed_len(bytes: &mut [u8], len: usize) {
    bytes[1..HEAD_BYTES].copy_from_slice(&(len as u16).to_le_bytes());
}

#[inline]
fn are_rows(bytes: &[u8]) -> bool {
    bytes.first().is_some_and(|form| form & ROWS != 0)
}

impl<const HAS_VALUES: bool> Map<HAS_VALUES> {
    /// Adds or replaces an element, and returns whether it is new.
    #[inline]
    pub(crate) fn put(&mut self, name: &[u8], value: &[u8], expiry: Expiry) -> bool {
        if let Storage::Packed(bytes) = &mut self.0 {
            let item = if HAS_VALUES { Item::of(value) } else { NO_VALUE };
            if let Some(is_new) = Self::put_packed(bytes, Item::of(name), item, expiry) {
                return is_new;
            }
            self.0 = Storage::Indexed(Box::new(self.view().to_indexed()));
        }
        let Storage::Indexed(indexed) = &mut self.0 else { unreachable!() };
        indexed.put(name, HAS_VALUES.then_some(value), expiry)
    }

    /// `None` if no packed form can take the element.
    fn put_packed(bytes: &mut Vec<u8>, name: Item, value: Item, expiry: Expiry) -> Option<bool> {
        let numbers = match (name, value, expiry) {
            (Item::Integer(name), Item::Integer(value), Expiry::Never | Expiry::Keep) => {
                Some((name, value))
            }
            _ => None,
        };
        if bytes.is_empty() || are_rows(bytes) {
            let is_new = numbers.and_then(|row| Rows::<HAS_VALUES>::put(bytes, row));
            if is_new.is_some() || packed_len(bytes) > sequence::max_len(HAS_VALUES) {
                return is_new;
            }
            Self::rows_to_sequence(bytes);
        }
        sequence::put::<HAS_VALUES>(bytes, name, value, expiry).or_else(|| {
            let row = numbers?;
            let fields = Sequence::read(bytes).iter();
            let rows = fields.map(|field| match field {
                Field { name: Item::Integer(n), value: Item::Integer(v), deadline: None } => {
                    Some((n, v))
                }
                _ => None,
            });
            let mut rows = rows.collect::<Option<Vec<_>>>()?;
            rows.sort_unstable();
            *bytes = Rows::<HAS_VALUES>::unordered(&rows);
            Rows::<HAS_VALUES>::put(bytes, row)
        })
    }

    fn rows_to_sequence(bytes: &mut Vec<u8>) {
        let rows =
            if bytes.is_empty() { Default::default() } else { Rows::<HAS_VALUES>::all(bytes) };
        sequence::write::<HAS_VALUES>(bytes, rows.into_iter().map(rows::field));
    }

    /// Returns whether the element was there.
    pub fn remove(&mut self, name: &[u8]) -> bool {
        let bytes = match &mut self.0 {
            Storage::Indexed(indexed) => return indexed.remove(name),
            Storage::Packed(bytes) => bytes,
        };
        let was_there = match (are_rows(bytes), Item::of(name)) {
            (true, Item::Integer(name)) => Rows::<HAS_VALUES>::remove(bytes, name),
            (true, Item::Text(_)) => false,
            (false, name) => sequence::remove(bytes, name),
        };
        if packed_len(bytes) == 0 {
            bytes.clear();
        } else if bytes.capacity() > MIN_SHRINK_BYTES.max(2 * bytes.len()) {
            // Allocators don't move a block for `shrink_to_fit`.
            *bytes = bytes.clone();
        }
        was_there
    }
}

impl Map<true> {
    /// Sets or clears a field's deadline, and returns whether the field exists.
    pub fn set_deadline(&mut self, name: &[u8], deadline: Option<i64>) -> bool {
        if let Storage::Indexed(indexed) = &mut self.0 {
            return indexed.set_deadline(name, deadline);
        }
        let Some(field) = self.view().get(name) else { return false };
        let value =
            smallvec::SmallVec::<[u8; 64]>::from(field.value.text(&mut itoa::Buffer::new()));
        !self.put(name, &value, deadline.map_or(Expiry::Never, Expiry::At))
    }
}

impl<const HAS_VALUES: bool> Default for Map<HAS_VALUES> {
    fn default() -> Self {
        Self::from_packed(Vec::new())
    }
}

impl<const HAS_VALUES: bool> Collection for Map<HAS_VALUES> {
    type View<'a> = MapView<'a, HAS_VALUES>;

    #[inline]
    fn view(&self) -> Self::View<'_> {
        MapView(match &self.0 {
            Storage::Packed(bytes) => Borrowed::Packed(bytes),
            Storage::Indexed(indexed) => Borrowed::Indexed(indexed),
        })
    }

    #[inline]
    fn packed(&self) -> Option<&[u8]> {
        match &self.0 {
            Storage::Packed(bytes) if self.upkeep_due().is_none() => Some(bytes),
            _ => None,
        }
    }

    #[inline]
    fn view_packed(bytes: &[u8]) -> Self::View<'_> {
        MapView(Borrowed::Packed(bytes))
    }

    #[inline]
    fn from_packed(bytes: Vec<u8>) -> Self {
        Self(Storage::Packed(bytes))
    }

    #[inline]
    fn into_packed(self) -> Option<Vec<u8>> {
        if let Storage::Packed(bytes) = self.0 { Some(bytes) } else { None }
    }

    fn from_view(view: Self::View<'_>) -> Self {
        Self(match view.0 {
            Borrowed::Packed(bytes) => Storage::Packed(bytes.to_vec()),
            Borrowed::Indexed(indexed) => Storage::Indexed(Box::new(indexed.clone())),
        })
    }

    #[inline]
    fn upkeep_due(&self) -> Option<i64> {
        self.view().earliest_deadline()
    }
}

impl<const HAS_VALUES: bool> Default for MapView<'_, HAS_VALUES> {
    fn default() -> Self {
        Self(Borrowed::Packed(&[]))
    }
}

impl<const HAS_VALUES: bool> View for MapView<'_, HAS_VALUES> {
    #[inline]
    fn len(self) -> usize {
        match self.0 {
            Borrowed::Packed(bytes) => packed_len(bytes),
            Borrowed::Indexed(indexed) => indexed.len(),
        }
    }

    #[inline]
    fn bytes(self) -> usize {
        match self.0 {
            Borrowed::Packed(bytes) => bytes.len(),
            Borrowed::Indexed(indexed) => indexed.bytes(),
        }
    }

    #[inline]
    fn warm(self) {
        if let Borrowed::Packed(bytes) = self.0 {
            bytes.iter().step_by(64).take(4).for_each(collections::prefetch);
        }
    }
}

impl<'a, const HAS_VALUES: bool> MapView<'a, HAS_VALUES> {
    #[inline(always)]
    fn form(self) -> Form<'a, HAS_VALUES> {
        match self.0 {
            Borrowed::Packed(bytes) if are_rows(bytes) => Form::Rows(Rows::read(bytes)),
            Borrowed::Packed(bytes) => Form::Sequence(Sequence::read(bytes)),
            Borrowed::Indexed(indexed) => Form::Indexed(indexed),
        }
    }

    /// Finds an element, even if it has expired.
    #[inline]
    pub fn get(self, name: &[u8]) -> Option<Field<'a>> {
        self.find(Item::Text(name))
    }

    /// As [`get`](Self::get), for a name that came from any collection.
    #[inline]
    pub fn find(self, name: Item) -> Option<Field<'a>> {
        match self.form() {
            Form::Rows(rows) => match name.canonical() {
                Item::Integer(name) => rows.get(name).map(rows::field),
                Item::Text(_) => None,
            },
            Form::Sequence(sequence) => sequence.get(name.canonical()),
            Form::Indexed(indexed) => indexed.get(name.text(&mut itoa::Buffer::new())),
        }
    }

    /// All elements, with those that have expired.
    pub fn fields(self) -> impl Iterator<Item = Field<'a>> {
        self.fields_from(0)
    }

    pub fn fields_from(self, index: usize) -> impl Iterator<Item = Field<'a>> {
        match self.form() {
            Form::Rows(rows) => Fields::Rows(rows.iter_from(index).map(rows::field)),
            Form::Sequence(sequence) => Fields::Sequence(sequence.iter_from(index)),
            Form::Indexed(indexed) => Fields::Indexed(indexed.iter_from(index)),
        }
    }

    /// Visits about `count` elements, and returns the next cursor, or 0 at the end. An element that
    /// is present throughout a scan is visited, since a packed form gives all of them at once.
    pub fn scan(self, cursor: u64, count: usize, visit: impl FnMut(Field<'a>)) -> u64 {
        let Borrowed::Indexed(indexed) = self.0 else {
            self.fields().for_each(visit);
            return 0;
        };
        let scan = |from| indexed.scan(from, count.max(MIN_SCAN_ELEMENTS), visit);
        u32::try_from(cursor).ok().and_then(scan).map_or(0, u64::from)
    }

    #[inline]
    pub fn earliest_deadline(self) -> Option<i64> {
        match self.0 {
            _ if !HAS_VALUES => None,
            Borrowed::Packed(bytes) => sequence::earliest_deadline(bytes),
            Borrowed::Indexed(indexed) => indexed.earliest_deadline(),
        }
    }

    /// What Redis calls the form that is most like this one.
    pub fn encoding(self) -> &'static str {
        match self.form() {
            Form::Rows(_) if !HAS_VALUES => "intset",
            Form::Sequence(_) if self.earliest_deadline().is_some() => "listpackex",
            Form::Rows(_) | Form::Sequence(_) => "listpack",
            Form::Indexed(_) => "hashtable",
        }
    }

    #[cold]
    fn to_indexed(self) -> Indexed {
        let (mut indexed, mut digits) = (Indexed::default(), [itoa::Buffer::new(); 2]);
        for Field { name, value, deadline } in self.fields() {
            let [name_digits, value_digits] = &mut digits;
            let value = HAS_VALUES.then(|| value.text(value_digits));
            indexed.put(name.text(name_digits), value, deadline.map_or(Expiry::Never, Expiry::At));
        }
        indexed
    }
}

impl<'a> MapView<'a, true> {
    #[inline]
    pub fn has_expired_fields(self, now: i64) -> bool {
        self.earliest_deadline().is_some_and(|deadline| deadline < now)
    }

    /// The number of fields that have expired by `now`, in logarithmic time.
    pub fn expired_len(self, now: i64) -> usize {
        match self.0 {
            _ if !self.has_expired_fields(now) => 0,
            Borrowed::Packed(_) => self.fields().filter(|field| field.has_expired(now)).count(),
            Borrowed::Indexed(indexed) => indexed.expired_len(now),
        }
    }

    pub fn deadline_count(self) -> usize {
        match self.0 {
            _ if self.earliest_deadline().is_none() => 0,
            Borrowed::Packed(_) => self.fields().filter(|field| field.deadline.is_some()).count(),
            Borrowed::Indexed(indexed) => indexed.deadline_count(),
        }
    }

    /// The names of up to `limit` fields that have expired by `now`.
    pub fn expired(self, now: i64, limit: usize) -> Vec<Item<'a>> {
        let Borrowed::Indexed(indexed) = self.0 else {
            let expired = self.fields().filter(|field| field.has_expired(now));
            return expired.take(limit).map(|field| field.name).collect();
        };
        indexed.expired(now).take(limit).collect()
    }
}

impl<const HAS_VALUES: bool> Pool for Map<HAS_VALUES> {
    type Element<'a> = Field<'a>;

    fn is_quick_to_pick(view: Self::View<'_>) -> bool {
        !matches!(view.form(), Form::Sequence(_))
    }

    fn pick<'a>(view: Self::View<'a>, index: usize) -> Field<'a> {
        let field = match view.form() {
            Form::Indexed(indexed) => indexed.nth(index),
            Form::Rows(rows) => rows.iter_from(index).next().map(rows::field),
            Form::Sequence(sequence) => sequence.iter_from(index).next(),
        };
        field.expect("an index below the length")
    }

    fn walk<'a>(view: Self::View<'a>, from: usize) -> impl Iterator<Item = Field<'a>> {
        view.fields_from(from)
    }
}

enum Fields<R, S, I> {
    Rows(R),
    Sequence(S),
    Indexed(I),
}

impl<R: Iterator, S: Iterator<Item = R::Item>, I: Iterator<Item = R::Item>> Iterator
    for Fields<R, S, I>
{
    type Item = R::Item;

    #[inline(always)]
    fn next(&mut self) -> Option<R::Item> {
        match self {
            Self::Rows(rows) => rows.next(),
            Self::Sequence(sequence) => sequence.next(),
            Self::Indexed(indexed) => indexed.next(),
        }
    }
}

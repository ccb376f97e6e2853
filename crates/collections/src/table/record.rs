//! One key and its value, as packed in a segment.
//!
//! ```text
//! flags u8 | key length u8 | value length u8 | key | value | deadline i64, if flagged
//! ```
//!
//! A long key or an object doesn't fit. It is spilled to a list beside the bytes, and its field
//! holds the u16 index into that list.

use crate::Blob;

/// The longest key or value that is packed into its record.
pub const MAX_INLINE_BYTES: usize = u8::MAX as usize;

const HEAD_BYTES: usize = 3;
const INDEX_BYTES: usize = size_of::<u16>();
const DEADLINE_BYTES: usize = size_of::<i64>();

const DEAD: u8 = 1;
const KEY_SPILLED: u8 = 2;
const VALUE_SPILLED: u8 = 4;
const HAS_DEADLINE: u8 = 8;
/// The flags above this bit hold a value's tag.
const TAG_SHIFT: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stored<'a, V> {
    /// At most [`MAX_INLINE_BYTES`].
    Inline(&'a [u8]),
    /// As `Inline`, with a tag from 1 to 15 that says what the bytes are.
    Tagged(u8, &'a [u8]),
    Object(V),
}

impl<'a, V: Clone> Stored<'a, &V> {
    pub fn cloned(self) -> Stored<'a, V> {
        match self {
            Self::Inline(bytes) => Stored::Inline(bytes),
            Self::Tagged(tag, bytes) => Stored::Tagged(tag, bytes),
            Self::Object(object) => Stored::Object(object.clone()),
        }
    }
}

impl<V> Stored<'_, V> {
    #[inline]
    pub fn as_ref(&self) -> Stored<'_, &V> {
        match self {
            Self::Inline(bytes) => Stored::Inline(bytes),
            Self::Tagged(tag, bytes) => Stored::Tagged(*tag, bytes),
            Self::Object(object) => Stored::Object(object),
        }
    }
}

pub struct Record<'a, V> {
    pub key: &'a [u8],
    pub value: Stored<'a, &'a V>,
    pub deadline: Option<i64>,
}

#[derive(Clone, Default)]
pub(super) enum Spill<V> {
    #[default]
    Vacant,
    Key(Blob),
    Object(V),
}

pub(super) type Spills<V> = smallvec::SmallVec<[Spill<V>; 1]>;

/// A record's first three bytes, which give the place of everything else.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Head {
    flags: u8,
    key_len: u8,
    value_len: u8,
}

impl Head {
    #[inline]
    pub(super) fn read(record: &[u8]) -> Self {
        let [flags, key_len, value_len] = *record.first_chunk().expect("a record has a head");
        Self { flags, key_len, value_len }
    }

    #[inline]
    fn for_key(key: &[u8]) -> Self {
        let (flags, key_len) = match u8::try_from(key.len()) {
            Ok(len) => (0, len),
            Err(_) => (KEY_SPILLED, INDEX_BYTES as u8),
        };
        Self { flags, key_len, value_len: 0 }
    }

    /// The head of the same key with another value and deadline.
    #[inline]
    fn with<V>(self, value: &Stored<V>, deadline: Option<i64>) -> Self {
        let short = |bytes: &[u8]| u8::try_from(bytes.len()).expect("a short value");
        let (form, value_len) = match value {
            Stored::Inline(bytes) => (0, short(bytes)),
            Stored::Tagged(tag, bytes) => (tag << TAG_SHIFT, short(bytes)),
            Stored::Object(_) => (VALUE_SPILLED, INDEX_BYTES as u8),
        };
        let flags = self.flags & KEY_SPILLED | form | deadline.map_or(0, |_| HAS_DEADLINE);
        Self { flags, value_len, ..self }
    }

    #[inline]
    fn has(self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    pub(super) fn is_dead(self) -> bool {
        self.has(DEAD)
    }

    #[inline]
    fn value_at(self) -> usize {
        HEAD_BYTES + usize::from(self.key_len)
    }

    #[inline]
    fn deadline_at(self) -> usize {
        self.value_at() + usize::from(self.value_len)
    }

    #[inline]
    pub(super) fn record_len(self) -> usize {
        self.deadline_at() + if self.has(HAS_DEADLINE) { DEADLINE_BYTES } else { 0 }
    }

    /// Where the record keeps indexes into the spill list.
    fn spill_fields(self) -> impl Iterator<Item = usize> {
        let key = self.has(KEY_SPILLED).then_some(HEAD_BYTES);
        key.into_iter().chain(self.has(VALUE_SPILLED).then_some(self.value_at()))
    }
}

#[inline]
pub(super) fn encoded_len<V>(key: &[u8], value: &Stored<V>, deadline: Option<i64>) -> usize {
    Head::for_key(key).with(value, deadline).record_len()
}

#[inline]
fn spill_index(field: &[u8]) -> usize {
    usize::from(u16::from_le_bytes([field[0], field[1]]))
}

fn spill<V>(field: &mut [u8], spills: &mut Spills<V>, item: Spill<V>) {
    field[..INDEX_BYTES].copy_from_slice(&(spills.len() as u16).to_le_bytes());
    spills.push(item);
}

/// Reads only the value, which spares the checks that the key and deadline would need.
#[inline(always)]
pub(super) fn value<'a, V>(record: &'a [u8], spills: &'a Spills<V>) -> Stored<'a, &'a V> {
    let head = Head::read(record);
    let field = &record[head.value_at()..head.deadline_at()];
    match head.has(VALUE_SPILLED).then(|| &spills[spill_index(field)]) {
        Some(Spill::Object(object)) => Stored::Object(object),
        _ => match head.flags >> TAG_SHIFT {
            0 => Stored::Inline(field),
            tag => Stored::Tagged(tag, field),
        },
    }
}

#[inline(always)]
pub(super) fn key<'a, V>(record: &'a [u8], spills: &'a Spills<V>) -> &'a [u8] {
    let head = Head::read(record);
    let field = &record[HEAD_BYTES..head.value_at()];
    match head.has(KEY_SPILLED).then(|| &spills[spill_index(field)]) {
        Some(Spill::Key(long)) => long,
        _ => field,
    }
}

#[inline(always)]
pub(super) fn decode<'a, V>(record: &'a [u8], spills: &'a Spills<V>) -> Record<'a, V> {
    let head = Head::read(record);
    let deadline = head.has(HAS_DEADLINE).then(|| {
        i64::from_le_bytes(*record[head.deadline_at()..].first_chunk().expect("a deadline"))
    });
    Record { key: key(record, spills), value: value(record, spills), deadline }
}

/// Writes a record at the start of `room`, and returns its length.
pub(super) fn encode<V>(
    room: &mut [u8],
    spills: &mut Spills<V>,
    key: &[u8],
    value: Stored<V>,
    deadline: Option<i64>,
) -> usize {
    let head = Head::for_key(key).with(&value, deadline);
    room[..HEAD_BYTES].copy_from_slice(&[head.flags, head.key_len, head.value_len]);
    if head.has(KEY_SPILLED) {
        spill(&mut room[HEAD_BYTES..], spills, Spill::Key(Blob::new(key)));
    } else {
        room[HEAD_BYTES..head.value_at()].copy_from_slice(key);
    }
    if let Stored::Object(_) = value {
        spill(&mut room[head.value_at()..], spills, Spill::Vacant);
    }
    fill(head, room, spills, value, deadline);
    head.record_len()
}

/// Gives a record the head for another inline value, if that fits `room`. Returns its new length.
#[inline]
pub(super) fn reshape<V>(
    room: &mut [u8],
    value: &Stored<V>,
    deadline: Option<i64>,
) -> Option<usize> {
    let (old, new) = (Head::read(room), Head::read(room).with(value, deadline));
    let fits = !old.has(VALUE_SPILLED) && !new.has(VALUE_SPILLED) && new.record_len() <= room.len();
    fits.then(|| {
        room[..HEAD_BYTES].copy_from_slice(&[new.flags, new.key_len, new.value_len]);
        new.record_len()
    })
}

/// Changes a record in place and returns its old object, or hands back a value of another shape.
#[inline]
pub(super) fn overwrite<'v, V>(
    record: &mut [u8],
    spills: &mut Spills<V>,
    value: Stored<'v, V>,
    deadline: Option<i64>,
) -> Result<Option<V>, Stored<'v, V>> {
    let head = Head::read(record);
    if head.with(&value, deadline) != head {
        return Err(value);
    }
    Ok(fill(head, record, spills, value, deadline))
}

#[inline(always)]
pub(super) fn inline_mut<'a, V>(
    record: &'a mut [u8],
    like: &Stored<V>,
    deadline: Option<i64>,
) -> Option<&'a mut [u8]> {
    let head = Head::read(record);
    let is_alike = head.with(like, deadline) == head
        && deadline.is_none_or(|at| record[head.deadline_at()..].starts_with(&at.to_le_bytes()));
    (is_alike && !head.has(VALUE_SPILLED)).then(|| &mut record[head.value_at()..head.deadline_at()])
}

#[inline]
fn fill<V>(
    head: Head,
    record: &mut [u8],
    spills: &mut Spills<V>,
    value: Stored<V>,
    deadline: Option<i64>,
) -> Option<V> {
    if let Some(deadline) = deadline {
        record[head.deadline_at()..][..DEADLINE_BYTES].copy_from_slice(&deadline.to_le_bytes());
    }
    let field = &mut record[head.value_at()..head.deadline_at()];
    match value {
        Stored::Inline(bytes) | Stored::Tagged(_, bytes) => {
            field.copy_from_slice(bytes);
            None
        }
        Stored::Object(new) => {
            std::mem::replace(&mut spills[spill_index(field)], Spill::Object(new)).into_object()
        }
    }
}

#[inline(always)]
pub(super) fn object_mut<'a, V>(record: &[u8], spills: &'a mut Spills<V>) -> Option<&'a mut V> {
    let head = Head::read(record);
    match head.has(VALUE_SPILLED).then(|| &mut spills[spill_index(&record[head.value_at()..])])? {
        Spill::Object(object) => Some(object),
        _ => None,
    }
}

/// Marks a record dead, and returns its object.
pub(super) fn kill<V>(record: &mut [u8], spills: &mut Spills<V>) -> Option<V> {
    record[0] |= DEAD;
    let mut object = None;
    for field in Head::read(record).spill_fields() {
        object = std::mem::take(&mut spills[spill_index(&record[field..])]).into_object();
    }
    object
}

/// Moves what a copied record has spilled from its old segment's list to its new one's.
#[inline]
pub(super) fn move_spills<V>(record: &mut [u8], from: &mut Spills<V>, to: &mut Spills<V>) {
    for field in Head::read(record).spill_fields() {
        let item = std::mem::take(&mut from[spill_index(&record[field..])]);
        spill(&mut record[field..], to, item);
    }
}

impl<V> Spill<V> {
    fn into_object(self) -> Option<V> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }
}

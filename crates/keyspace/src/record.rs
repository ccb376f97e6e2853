//! Effects as bytes. Journals and snapshots are both sequences of these records.
//!
//! ```text
//! length u32 | slot u16 | database u8 | key | form u8 | the form's fields
//! ```
//!
//! The length counts what follows it. The slot lets each replaying thread skip the others' records
//! without decoding them.

mod field;
mod forms;
mod pieces;

use std::fmt;

pub use field::Scratch;
use field::{Field, Input};
pub use forms::FORMS;
pub(crate) use forms::{Change, ReadChange};
pub(crate) use pieces::for_each_piece;
pub use pieces::{decode_hash, decode_stream, encode_hash, encode_stream};

use crate::{DATABASE_COUNT, Slot};

const LENGTH_BYTES: usize = size_of::<u32>();

/// Bytes that are no record, or a record that doesn't fit the key that it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadRecord;

/// Which shards a record concerns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Slot(Slot),
    /// A value moves or is copied from one key to another.
    Transfer {
        from: Slot,
        to: Slot,
    },
    AllSlots,
}

/// One record, not yet decoded.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub scope: Scope,
    db: usize,
    body: &'a [u8],
}

/// The slot field's two spare bits mark the records that concern more than one slot.
const TRANSFER_BIT: u16 = 1 << 14;
const ALL_SLOTS_BIT: u16 = 1 << 15;

#[inline(never)]
pub(crate) fn write(out: &mut Vec<u8>, db: usize, key: &[u8], slot: Slot, change: &Change) {
    write_inline(out, db, key, slot, change);
}

/// For a hot loop that writes one form, for which this then compiles to a few stores.
#[inline(always)]
pub(crate) fn write_inline(out: &mut Vec<u8>, db: usize, key: &[u8], slot: Slot, change: &Change) {
    let start = out.len();
    let [low, high] = match change {
        Change::Rename(_) | Change::Copy(..) => slot.index() as u16 | TRANSFER_BIT,
        Change::Flush | Change::Swap(_) | Change::Library(_) => ALL_SLOTS_BIT,
        Change::Effect(_) => slot.index() as u16,
    }
    .to_le_bytes();
    out.extend_from_slice(&[0, 0, 0, 0, low, high, db as u8]);
    key.put(out);
    change.put(out);
    let length = u32::try_from(out.len() - start - LENGTH_BYTES).expect("effects are bounded");
    out[start..start + LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
}

/// The records in `bytes`. After an error there are no more.
pub fn split(mut bytes: &[u8]) -> impl Iterator<Item = Result<Record<'_>, BadRecord>> {
    std::iter::from_fn(move || {
        let all = Some(std::mem::take(&mut bytes)).filter(|all| !all.is_empty())?;
        let (record, rest) = match Record::first(all) {
            Some(found) => found,
            None => return Some(Err(BadRecord)),
        };
        bytes = rest;
        Some(Ok(record))
    })
}

impl<'a> Record<'a> {
    #[inline]
    fn first(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (length, bytes) = bytes.split_first_chunk::<LENGTH_BYTES>()?;
        let (record, rest) = bytes.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        let (&[low, high, db], body) = record.split_first_chunk()?;
        let db = Some(usize::from(db)).filter(|&db| db < DATABASE_COUNT)?;
        let scope = match u16::from_le_bytes([low, high]) {
            ALL_SLOTS_BIT => Scope::AllSlots,
            number if number & TRANSFER_BIT == 0 => Scope::Slot(Slot::new(number)?),
            number => match decode(body, &mut Scratch::default())? {
                (_, Change::Rename(to) | Change::Copy(to, _)) => {
                    Scope::Transfer { from: Slot::new(number ^ TRANSFER_BIT)?, to: Slot::of(to) }
                }
                _ => return None,
            },
        };
        Some((Self { scope, db, body }, rest))
    }

    pub fn db(&self) -> usize {
        self.db
    }

    /// The key and what happens to it, checked against the record's scope.
    #[inline]
    pub(crate) fn decode<'s>(
        &self,
        scratch: &'s mut Scratch,
    ) -> Result<(&'s [u8], ReadChange<'s>), BadRecord>
    where
        'a: 's,
    {
        let (key, change) = decode(self.body, scratch).ok_or(BadRecord)?;
        let agrees = match (self.scope, &change) {
            (Scope::Slot(slot), Change::Effect(_))
            | (Scope::Transfer { from: slot, .. }, Change::Rename(_)) => slot == Slot::of(key),
            (Scope::Transfer { from, .. }, &Change::Copy(_, db)) => {
                from == Slot::of(key) && db < DATABASE_COUNT
            }
            (Scope::AllSlots, &Change::Swap(db)) => db < DATABASE_COUNT,
            (Scope::AllSlots, Change::Flush | Change::Library(_)) => true,
            _ => false,
        };
        if agrees { Ok((key, change)) } else { Err(BadRecord) }
    }

    /// The record as a command that a person can read, without its database.
    pub fn describe<'s>(
        &self,
        scratch: &'s mut Scratch,
    ) -> Result<impl fmt::Display + use<'s>, BadRecord>
    where
        'a: 's,
    {
        let (key, change) = self.decode(scratch)?;
        Ok(fmt::from_fn(move |f| change.show(key, f)))
    }
}

#[inline]
fn decode<'s>(body: &'s [u8], scratch: &'s mut Scratch) -> Option<(&'s [u8], ReadChange<'s>)> {
    let mut input = Input::new(body, scratch);
    let decoded = (Field::take(&mut input)?, ReadChange::take(&mut input)?);
    (input.remaining() == 0).then_some(decoded)
}

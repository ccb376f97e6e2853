//! How each kind of field is written, read back and shown.
//!
//! Numbers are varints: seven bits a byte, lowest first. Byte strings and lists start with their
//! length, an optional field with 0 or 1, and a struct is its fields in order.

use std::fmt::{self, Formatter};

use resp::{Words, WordsBuf};
use stream::log::{Block, Marks};
use stream::{
    Claim, Consumer, Counters, Cursor, Delivery, EntryId, Owner, Pending, Position, References,
    Threshold, Token, TokenWindow, Trim, Visit, varint,
};

use crate::{AddRule, Scores};

/// Holds the one list that a decoded effect may borrow. Reusing it spares an allocation.
#[derive(Default)]
pub struct Scratch {
    words: WordsBuf,
    ids: Vec<EntryId>,
    claims: Vec<Claim>,
    pending: Vec<Pending>,
    scores: Vec<f64>,
}

pub(super) struct Input<'a> {
    bytes: &'a [u8],
    scratch: Option<&'a mut Scratch>,
}

impl<'a> Input<'a> {
    pub(super) fn new(bytes: &'a [u8], scratch: &'a mut Scratch) -> Self {
        Self { bytes, scratch: Some(scratch) }
    }

    pub(super) fn remaining(&self) -> usize {
        self.bytes.len()
    }
}

pub(super) trait Field<'a>: Sized {
    fn put(&self, out: &mut Vec<u8>);

    fn take(input: &mut Input<'a>) -> Option<Self>;

    /// Writes a space and the value.
    fn show(&self, f: &mut Formatter) -> fmt::Result;

    /// As `show`, after a keyword. An absent value shows neither.
    fn show_as(&self, keyword: &str, f: &mut Formatter) -> fmt::Result {
        if !keyword.is_empty() {
            write!(f, " {keyword}")?;
        }
        self.show(f)
    }
}

/// Times are never negative, so every number fits a varint.
macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Field<'_> for $type {
            #[inline]
            fn put(&self, out: &mut Vec<u8>) {
                varint::put(out, u64::try_from(*self).expect("not negative"));
            }

            #[inline]
            fn take(input: &mut Input) -> Option<Self> {
                varint::take(&mut input.bytes)?.try_into().ok()
            }

            fn show(&self, f: &mut Formatter) -> fmt::Result {
                write!(f, " {self}")
            }
        }
    )*};
}
numbers!(u8, u32, u64, usize, i64);

impl Field<'_> for bool {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }

    #[inline]
    fn take(input: &mut Input) -> Option<Self> {
        u8::take(input)?.try_into().ok()
    }

    fn show(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(if *self { " yes" } else { " no" })
    }
}

impl<'a> Field<'a> for &'a [u8] {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        self.len().put(out);
        out.extend_from_slice(self);
    }

    #[inline]
    fn take(input: &mut Input<'a>) -> Option<Self> {
        let length = usize::take(input)?;
        input.bytes.split_off(..length)
    }

    fn show(&self, f: &mut Formatter) -> fmt::Result {
        let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"'\\".contains(byte);
        let quote = if !self.is_empty() && self.iter().all(is_plain) { "" } else { "\"" };
        write!(f, " {quote}{}{quote}", self.escape_ascii())
    }
}

impl<'a, T: Field<'a>> Field<'a> for Option<T> {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        self.iter().for_each(|value| value.put(out));
    }

    #[inline]
    fn take(input: &mut Input<'a>) -> Option<Self> {
        if bool::take(input)? { T::take(input).map(Some) } else { Some(None) }
    }

    fn show(&self, f: &mut Formatter) -> fmt::Result {
        self.show_as("", f)
    }

    fn show_as(&self, keyword: &str, f: &mut Formatter) -> fmt::Result {
        self.iter().try_for_each(|value| value.show_as(keyword, f))
    }
}

impl<'a> Field<'a> for Words<'a> {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        self.len().put(out);
        self.iter().for_each(|word| word.put(out));
    }

    #[inline]
    fn take(input: &mut Input<'a>) -> Option<Self> {
        let words = &mut input.scratch.take()?.words;
        words.clear();
        for _ in 0..usize::take(input)? {
            words.push(Field::take(input)?);
        }
        Some(words.words())
    }

    fn show(&self, f: &mut Formatter) -> fmt::Result {
        self.iter().try_for_each(|word| word.show(f))
    }
}

/// A list grows only as its items are read, so a false length allocates nothing.
macro_rules! lists {
    ($($item:ty => $scratch:ident),*) => {$(
        impl<'a> Field<'a> for &'a [$item] {
            #[inline]
            fn put(&self, out: &mut Vec<u8>) {
                self.len().put(out);
                self.iter().for_each(|item| item.put(out));
            }

            fn take(input: &mut Input<'a>) -> Option<Self> {
                let list = &mut input.scratch.take()?.$scratch;
                list.clear();
                for _ in 0..usize::take(input)? {
                    list.push(Field::take(input)?);
                }
                Some(list)
            }

            fn show(&self, f: &mut Formatter) -> fmt::Result {
                self.iter().try_for_each(|item| item.show(f))
            }
        }
    )*};
}
lists!(EntryId => ids, Claim => claims, Pending => pending);

/// Each field is followed by the keyword that it is shown with.
macro_rules! structs {
    ($($name:ident$(<$a:lifetime>)? { $($field:ident $keyword:literal),* $(; $hint:ident: $blank:expr)? })*) => {$(
        impl<'a> Field<'a> for $name$(<$a>)? {
            #[inline]
            fn put(&self, out: &mut Vec<u8>) {
                $(self.$field.put(out);)*
            }

            #[inline]
            fn take(input: &mut Input<'a>) -> Option<Self> {
                Some(Self { $($field: Field::take(input)?,)* $($hint: $blank)? })
            }

            fn show(&self, f: &mut Formatter) -> fmt::Result {
                $(self.$field.show_as($keyword, f)?;)*
                Ok(())
            }
        }
    )*};
}
structs! {
    Claim { id "", deliveries "DELIVERIES" }
    Consumer { owner "NUMBER", seen_at "SEEN", active_at "ACTIVE" }
    Counters { last_id "", entries_added "ENTRIESADDED", max_deleted_id "MAXDELETEDID" }
    Delivery { count "COUNT", last "THROUGH", needs_ack "PENDING"; cursor: Cursor::default() }
    Pending { id "", owner "OWNER", delivered_at "TIME", deliveries "DELIVERIES", turn "TURN" }
    Position { last_delivered "", entries_read "ENTRIESREAD" }
    Token<'a> { producer "", key "" }
    TokenWindow { seconds "IDMP-DURATION", tokens "IDMP-MAXSIZE" }
    Visit<'a> { consumer "", at "TIME" }
}

impl Field<'_> for EntryId {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        self.ms.put(out);
        self.seq.put(out);
    }

    #[inline]
    fn take(input: &mut Input) -> Option<Self> {
        Some(Self::new(u64::take(input)?, u64::take(input)?))
    }

    fn show(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, " {self}")
    }
}

/// A flag that is set for the back.
impl Field<'_> for values::End {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        (*self == Self::Back).put(out);
    }

    fn take(input: &mut Input) -> Option<Self> {
        bool::take(input).map(|is_back| if is_back { Self::Back } else { Self::Front })
    }

    fn show(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(if *self == Self::Back { " RIGHT" } else { " LEFT" })
    }
}

/// Its bytes in reverse, as a number. That puts a round score's zeros where they take no room.
impl Field<'_> for f64 {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        self.to_bits().swap_bytes().put(out);
    }

    #[inline]
    fn take(input: &mut Input) -> Option<Self> {
        u64::take(input).map(|reversed| Self::from_bits(reversed.swap_bytes()))
    }

    fn show(&self, f: &mut Formatter) -> fmt::Result {
        resp::DoubleBuffer::new().format(*self).show(f)
    }
}

impl Field<'_> for AddRule {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
    }

    fn take(input: &mut Input) -> Option<Self> {
        u8::take(input).map(Self)
    }

    fn show(&self, f: &mut Formatter) -> fmt::Result {
        let mut parts = Self::KEYWORDS.iter().filter(|(_, part)| self.and(*part) == *self);
        parts.try_for_each(|(keyword, _)| write!(f, " {keyword}"))
    }
}

impl<'a> Field<'a> for Scores<'a> {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        self.scores.len().put(out);
        for (score, member) in self.iter() {
            score.put(out);
            member.put(out);
        }
    }

    fn take(input: &mut Input<'a>) -> Option<Self> {
        let Scratch { scores, words, .. } = input.scratch.take()?;
        scores.clear();
        words.clear();
        for _ in 0..usize::take(input)? {
            scores.push(Field::take(input)?);
            words.push(Field::take(input)?);
        }
        Some(Self { scores, words: words.words(), group_len: 1 })
    }

    fn show(&self, f: &mut Formatter) -> fmt::Result {
        self.iter().try_for_each(|(score, member)| score.show(f).and_then(|()| member.show(f)))
    }
}

impl Field<'_> for Owner {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
    }

    fn take(input: &mut Input) -> Option<Self> {
        u64::take(input).map(Self)
    }

    fn show(&self, f: &mut Formatter) -> fmt::Result {
        self.0.show(f)
    }
}

const REFERENCES: [(References, &str); 3] =
    [(References::Keep, ""), (References::Delete, " DELREF"), (References::Respect, " ACKED")];

/// Whether the threshold is an ID, the threshold, an optional limit, and a place in `REFERENCES`.
impl Field<'_> for Trim {
    fn put(&self, out: &mut Vec<u8>) {
        matches!(self.threshold, Threshold::MinId(_)).put(out);
        match self.threshold {
            Threshold::MaxLen(length) => length.put(out),
            Threshold::MinId(id) => id.put(out),
        }
        limit(self).put(out);
        references_index(self).put(out);
    }

    fn take(input: &mut Input) -> Option<Self> {
        let threshold = match bool::take(input)? {
            false => Threshold::MaxLen(Field::take(input)?),
            true => Threshold::MinId(Field::take(input)?),
        };
        let limit = <Option<usize> as Field>::take(input)?.unwrap_or(usize::MAX);
        Some(Self { threshold, limit, references: REFERENCES.get(usize::take(input)?)?.0 })
    }

    fn show(&self, f: &mut Formatter) -> fmt::Result {
        match self.threshold {
            Threshold::MaxLen(length) => length.show_as("MAXLEN", f)?,
            Threshold::MinId(id) => id.show_as("MINID", f)?,
        }
        limit(self).show_as("LIMIT", f)?;
        f.write_str(REFERENCES[references_index(self)].1)
    }
}

fn limit(trim: &Trim) -> Option<usize> {
    Some(trim.limit).filter(|&limit| limit < usize::MAX)
}

fn references_index(trim: &Trim) -> usize {
    REFERENCES.iter().position(|(mode, _)| *mode == trim.references).expect("all are listed")
}

impl Field<'_> for Block {
    fn put(&self, out: &mut Vec<u8>) {
        self.as_bytes().put(out);
    }

    fn take(input: &mut Input) -> Option<Self> {
        Self::from_bytes(<&[u8]>::take(input)?.into()).ok()
    }

    fn show(&self, f: &mut Formatter) -> fmt::Result {
        self.as_bytes().len().show_as("BYTES", f)
    }
}

impl Field<'_> for Marks {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.iter().for_each(|bits| bits.put(out));
    }

    fn take(input: &mut Input) -> Option<Self> {
        let mut marks = Self::NONE;
        marks.0.iter_mut().try_for_each(|bits| u64::take(input).map(|taken| *bits = taken))?;
        Some(marks)
    }

    fn show(&self, f: &mut Formatter) -> fmt::Result {
        self.0.iter().map(|bits| bits.count_ones()).sum::<u32>().show_as("DELETED", f)
    }
}

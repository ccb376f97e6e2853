//! A field or a value, and how it is stored outside a column.
//!
//! ```text
//! text:    | varint: length << 1 | bytes |
//! number:  | varint: decimal << 1, plus 1 |
//! ```

use std::ops::Deref;

use super::decimal::{Decimal, PRINT_BYTES};
use super::varint;

#[derive(Clone, Copy)]
pub enum Stored<'a> {
    Text(&'a [u8]),
    Number(Decimal),
}

impl<'a> Stored<'a> {
    /// The result takes no more room than [`stored_text_bytes`].
    #[inline]
    pub fn compact(text: &'a [u8]) -> Self {
        Decimal::parse(text).map_or(Self::Text(text), Self::Number)
    }

    #[inline(always)]
    pub fn put(self, out: &mut Vec<u8>) {
        match self {
            Self::Text(text) => {
                varint::put(out, (text.len() as u64) << 1);
                out.extend_from_slice(text);
            }
            Self::Number(number) => varint::put(out, number.0 << 1 | 1),
        }
    }

    #[inline(always)]
    pub fn take(input: &mut &'a [u8]) -> Option<Self> {
        let head = varint::take(input)?;
        if head & 1 == 1 {
            return Some(Self::Number(Decimal(head >> 1)));
        }
        input.split_off(..usize::try_from(head >> 1).ok()?).map(Self::Text)
    }
}

#[inline]
pub fn stored_text_bytes(len: usize) -> usize {
    varint::encoded_bytes((len as u64) << 1) + len
}

/// Words that are stored one after another, with the field names perhaps kept elsewhere.
#[derive(Clone, Copy, Default)]
pub struct RowWords<'a> {
    /// Even at first, so the next word is a field whenever it is even.
    pub len: usize,
    /// Empty if the names are among `words`.
    pub names: &'a [u8],
    pub words: &'a [u8],
}

impl<'a> Iterator for RowWords<'a> {
    type Item = Stored<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Stored<'a>> {
        self.len = self.len.checked_sub(1)?;
        if self.len % 2 == 1 && !self.names.is_empty() {
            Stored::take(&mut self.names)
        } else {
            Stored::take(&mut self.words)
        }
    }
}

/// A field or a value, which dereferences to its bytes.
#[derive(Clone, Copy)]
pub struct Word<'a>(Spelling<'a>);

#[derive(Clone, Copy)]
enum Spelling<'a> {
    Borrowed(&'a [u8]),
    Printed([u8; PRINT_BYTES], usize),
}

impl<'a> From<Stored<'a>> for Word<'a> {
    #[inline]
    fn from(stored: Stored<'a>) -> Self {
        Self(match stored {
            Stored::Text(text) => Spelling::Borrowed(text),
            Stored::Number(number) => {
                let mut text = [0; PRINT_BYTES];
                let len = number.print(&mut text);
                Spelling::Printed(text, len)
            }
        })
    }
}

impl Deref for Word<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Spelling::Borrowed(text) => text,
            Spelling::Printed(text, len) => &text[..*len],
        }
    }
}

impl AsRef<[u8]> for Word<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

/// Compares without a call to `memcmp`, which costs more than a typical field name does.
#[inline(always)]
pub fn is_same(left: &[u8], right: &[u8]) -> bool {
    match left.len() {
        len if len != right.len() => false,
        _ if std::ptr::eq(left, right) => true,
        len @ 1..4 => [0, len / 2, len - 1].into_iter().all(|at| left[at] == right[at]),
        len @ 4..=8 => left[..4] == right[..4] && left[len - 4..] == right[len - 4..len],
        _ => left == right,
    }
}

//! Listpacks: Redis's packed lists of strings and integers.
//!
//! ```text
//! size u32 | count u16 | (element, its size for walking backwards)... | 0xFF
//!
//! integer:  0xxxxxxx  |  110xxxxx xxxxxxxx  |  0xF1 to 0xF4, then 2, 3, 4 or 8 bytes
//! string:   10nnnnnn  |  1110nnnn nnnnnnnn  |  0xF0, u32;  then the bytes
//! ```

use resp::parse_integer;

use crate::error::{Problem, Result, require};

pub(crate) const MAX_BYTES: usize = 1 << 30;
const HEADER_BYTES: usize = 6;
const END: u8 = 0xff;
const WIDE_INTEGERS: [(u8, usize); 4] = [(0xf1, 2), (0xf2, 3), (0xf3, 4), (0xf4, 8)];
const MALFORMED: &str = "a listpack is malformed";

#[derive(Clone, Copy)]
pub(crate) enum Element<'a> {
    Text(&'a [u8]),
    Integer(i64),
}

/// How many bytes the size behind an element takes, at seven bits in each.
#[inline]
fn trailer_bytes(size: usize) -> usize {
    (size.ilog2() / 7 + 1) as usize
}

/// Whether Redis up to 8.6 gives this size a leading zero, although it fits without.
#[inline]
fn is_padded(size: usize) -> bool {
    matches!(size, 0x3fff | 0x1f_ffff | 0xfff_ffff)
}

pub(crate) fn sign_extend(value: i64, bits: usize) -> i64 {
    value << (64 - bits) >> (64 - bits)
}

pub(crate) struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Result<Self> {
        let size = (bytes.len() as u32).to_le_bytes();
        require(bytes.starts_with(&size), MALFORMED)?;
        let elements = bytes.get(HEADER_BYTES..).and_then(|rest| rest.strip_suffix(&[END]));
        elements.map(Self).ok_or(Problem::Damaged(MALFORMED))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(crate) fn element(&mut self) -> Result<Element<'a>> {
        match self.try_element() {
            Some(element) => Ok(element),
            None => Err(Problem::Damaged(MALFORMED)),
        }
    }

    #[inline]
    pub(crate) fn integer(&mut self) -> Result<i64> {
        match self.try_element() {
            Some(Element::Integer(value)) => Ok(value),
            _ => Err(Problem::Damaged(MALFORMED)),
        }
    }

    #[inline(always)]
    fn try_element(&mut self) -> Option<Element<'a>> {
        let before = self.0.len();
        let mut take = |count: usize| self.0.split_off(..count);
        let element = match take(1)?[0] {
            first @ ..0x80 => Element::Integer(first.into()),
            first @ 0x80..0xc0 => Element::Text(take(usize::from(first & 0x3f))?),
            first @ 0xc0..0xe0 => {
                Element::Integer(sign_extend(i16::from_be_bytes([first, take(1)?[0]]).into(), 13))
            }
            first @ 0xe0..0xf0 => {
                let len = u16::from_be_bytes([first & 0x0f, take(1)?[0]]);
                Element::Text(take(len.into())?)
            }
            0xf0 => {
                let len = u32::from_le_bytes(take(4)?.try_into().ok()?);
                Element::Text(take(len as usize)?)
            }
            first => {
                let &(_, width) = WIDE_INTEGERS.get(usize::from(first - 0xf1))?;
                let value = take(width)?.iter().rfold(0, |sum, &byte| sum << 8 | i64::from(byte));
                Element::Integer(sign_extend(value, 8 * width))
            }
        };
        let size = before - self.0.len();
        let padding = is_padded(size) && self.0.first() == Some(&0);
        self.0.split_off(..trailer_bytes(size) + usize::from(padding))?;
        Some(element)
    }
}

#[derive(Default)]
pub(crate) struct Writer {
    bytes: Vec<u8>,
    count: usize,
}

impl Writer {
    pub(crate) fn restart(&mut self) {
        self.bytes.clear();
        self.bytes.resize(HEADER_BYTES, 0);
        self.count = 0;
    }

    #[inline]
    pub(crate) fn integer(&mut self, value: i64) {
        match value {
            0..0x80 => self.push(&[value as u8], &[]),
            -0x1000..0x1000 => self.push(&(value as u16 & 0x1fff | 0xc000).to_be_bytes(), &[]),
            _ => {
                let fits = |&(_, width): &(u8, usize)| sign_extend(value, 8 * width) == value;
                let (first, width) = WIDE_INTEGERS.into_iter().find(fits).expect("eight bytes do");
                self.push(&[first], &value.to_le_bytes()[..width]);
            }
        }
    }

    #[inline]
    pub(crate) fn word(&mut self, word: &[u8]) {
        if let Some(value) = parse_integer(word) {
            return self.integer(value);
        }
        match word.len() {
            len @ ..0x40 => self.push(&[0x80 | len as u8], word),
            len @ ..0x1000 => self.push(&(0xe000 | len as u16).to_be_bytes(), word),
            len => self.push(&((len as u64) << 8 | 0xf0).to_le_bytes()[..5], word),
        }
    }

    #[inline(always)]
    fn push(&mut self, head: &[u8], body: &[u8]) {
        let size = head.len() + body.len();
        self.bytes.extend_from_slice(head);
        self.bytes.extend_from_slice(body);
        let top = trailer_bytes(size) - 1;
        self.bytes.push((size >> (7 * top)) as u8);
        self.bytes.extend((0..top).rev().map(|digit| (size >> (7 * digit)) as u8 | 0x80));
        self.count += 1;
    }

    pub(crate) fn finish(&mut self) -> &[u8] {
        self.bytes.push(END);
        let size = u32::try_from(self.bytes.len()).expect("entries are bounded");
        // The highest count stands for an unknown one.
        let count = u16::try_from(self.count).unwrap_or(u16::MAX);
        self.bytes[..4].copy_from_slice(&size.to_le_bytes());
        self.bytes[4..HEADER_BYTES].copy_from_slice(&count.to_le_bytes());
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_read_with_or_without_its_leading_zero() {
        let text = [b'x'; 16_378];
        for trailer in [&[0x7f, 0xff][..], &[0, 0xff, 0xff]] {
            let elements = [&[0xf0, 0xfa, 0x3f, 0, 0], &text[..], trailer, &[7, 1]].concat();
            let mut reader = Reader(&elements);
            assert!(matches!(reader.element(), Ok(Element::Text(found)) if found == text));
            assert_eq!((reader.integer().unwrap(), reader.is_empty()), (7, true));
        }
    }
}

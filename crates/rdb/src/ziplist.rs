//! Ziplists, which Redis wrote in place of listpacks before version 7.
//!
//! ```text
//! size u32 | offset of the last u32 | count u16 | (size of the one before, element)... | 0xFF
//!
//! string:   00nnnnnn  |  01nnnnnn nnnnnnnn  |  0x80, u32 (big-endian);  then the bytes
//! integer:  0xFE, 0xC0, 0xF0, 0xD0 or 0xE0, then 1, 2, 3, 4 or 8 bytes  |  0xF1 to 0xFD for 0 to 12
//! ```

use values::Item;

use crate::error::{Problem, Result, require};
use crate::listpack::{self, Element, sign_extend};

const HEADER_BYTES: usize = 10;
const END: u8 = 0xff;
/// The size of the element before follows in four bytes.
const LONG_SIZE: u8 = 0xfe;
const MALFORMED: &str = "a ziplist is malformed";

/// The two ways in which Redis packs a small collection.
#[derive(Clone, Copy)]
pub(crate) enum Packing {
    Ziplist,
    Listpack,
}

impl Packing {
    /// Text that spells an integer comes as that integer.
    pub(crate) fn for_each<'a>(
        self,
        bytes: &'a [u8],
        mut visit: impl FnMut(Item<'a>) -> Result,
    ) -> Result {
        if let Self::Listpack = self {
            let mut reader = listpack::Reader::new(bytes)?;
            while !reader.is_empty() {
                visit(match reader.element()? {
                    Element::Text(text) => Item::of(text),
                    Element::Integer(number) => Item::Integer(number),
                })?;
            }
            return Ok(());
        }
        require(bytes.starts_with(&(bytes.len() as u32).to_le_bytes()), MALFORMED)?;
        let elements = bytes.get(HEADER_BYTES..).and_then(|rest| rest.strip_suffix(&[END]));
        let mut rest = elements.ok_or(Problem::Damaged(MALFORMED))?;
        while !rest.is_empty() {
            visit(element(&mut rest).ok_or(Problem::Damaged(MALFORMED))?)?;
        }
        Ok(())
    }
}

fn element<'a>(rest: &mut &'a [u8]) -> Option<Item<'a>> {
    let mut take = |count: usize| rest.split_off(..count);
    if take(1)?[0] == LONG_SIZE {
        take(4)?;
    }
    let first = take(1)?[0];
    let width = match first {
        ..=0x80 => {
            let length = match first {
                ..0x40 => first.into(),
                0x40..0x80 => u16::from_be_bytes([first & 0x3f, take(1)?[0]]).into(),
                _ => u32::from_be_bytes(take(4)?.try_into().ok()?) as usize,
            };
            return take(length).map(Item::of);
        }
        0xf1..=0xfd => return Some(Item::Integer((first - 0xf1).into())),
        0xfe => 1,
        0xc0 => 2,
        0xf0 => 3,
        0xd0 => 4,
        0xe0 => 8,
        _ => return None,
    };
    let value = take(width)?.iter().rfold(0, |sum, &byte| sum << 8 | i64::from(byte));
    Some(Item::Integer(sign_extend(value, 8 * width)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_encoding_is_read_and_no_prefix_is() {
        let long = [b'x'; 300];
        let elements: [(&[u8], &[u8], Item); 9] = [
            (b"\0\x02", b"hi", Item::Text(b"hi")),
            (b"\x04\x41\x2c", &long, Item::Text(&long)),
            (b"\xfe\x2f\x01\0\0\x80\0\0\0\x02", b"42", Item::Integer(42)),
            (b"\x0c\xfd", b"", Item::Integer(12)),
            (b"\x02\xfe", b"\xff", Item::Integer(-1)),
            (b"\x03\xc0", b"\0\x80", Item::Integer(i16::MIN.into())),
            (b"\x04\xf0", b"\0\0\x80", Item::Integer(-(1 << 23))),
            (b"\x05\xd0", &i32::MAX.to_le_bytes(), Item::Integer(i32::MAX.into())),
            (b"\x06\xe0", &i64::MIN.to_le_bytes(), Item::Integer(i64::MIN)),
        ];
        for (head, body, item) in elements {
            let bytes = [head, body].concat();
            assert_eq!(element(&mut &bytes[..]), Some(item));
            assert!((0..bytes.len()).all(|len| element(&mut &bytes[..len]).is_none()));
        }
    }
}

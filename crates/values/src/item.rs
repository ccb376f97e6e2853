//! One element of a packed collection. Text that spells an integer is stored as that integer.
//!
//! | First byte | Then | Holds |
//! |---|---|---|
//! | 0 to 125 | that many bytes | text |
//! | 126, 127 | a length of 2 or 4 bytes, the bytes | text |
//! | 128 to 191 | 1 byte | 14 bits |
//! | 192 to 207 | 2 bytes | 20 bits |
//! | 208 to 247 | | 0 to 39 |
//! | 248 to 255 | 1 to 8 bytes | a signed integer |
//!
//! Each item has one encoding, so equal items are equal bytes.

use resp::{Reply, parse_integer};

const TEXT_16: u8 = 126;
const TEXT_32: u8 = 127;
const BITS_14: u8 = 128;
const BITS_20: u8 = 192;
const TINY: u8 = 208;
const SIGNED: u8 = 248;
const TINY_COUNT: i64 = (SIGNED - TINY) as i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Item<'a> {
    /// Bytes that [`Item::of`] doesn't take for an integer, if the item is to be compared or packed.
    Text(&'a [u8]),
    Integer(i64),
}

impl<'a> Item<'a> {
    #[inline]
    pub fn of(text: &'a [u8]) -> Self {
        parse_integer(text).map_or(Self::Text(text), Self::Integer)
    }

    /// The same text, in the one form in which it can be compared or packed.
    #[inline]
    pub fn canonical(self) -> Self {
        if let Self::Text(text) = self { Self::of(text) } else { self }
    }

    /// The text that it was made of.
    #[inline]
    pub fn text<'b>(self, digits: &'b mut itoa::Buffer) -> &'b [u8]
    where
        'a: 'b,
    {
        match self {
            Self::Text(text) => text,
            Self::Integer(number) => digits.format(number).as_bytes(),
        }
    }

    pub fn to_vec(self) -> Vec<u8> {
        self.text(&mut itoa::Buffer::new()).to_vec()
    }

    #[inline]
    pub fn reply(self, reply: &mut Reply) {
        reply.bulk(self.text(&mut itoa::Buffer::new()));
    }

    #[inline]
    pub fn packed_len(self) -> usize {
        let (_, head_len, text) = self.parts();
        head_len + text.len()
    }

    #[inline]
    pub fn pack(self, out: &mut Vec<u8>) {
        let (head, head_len, text) = self.parts();
        out.extend_from_slice(&head.to_le_bytes()[..head_len]);
        out.extend_from_slice(text);
    }

    /// Fills `room`, which is [`packed_len`](Self::packed_len) long.
    #[inline]
    pub fn pack_into(self, room: &mut [u8]) {
        let (head, head_len, text) = self.parts();
        room[..head_len].copy_from_slice(&head.to_le_bytes()[..head_len]);
        room[head_len..].copy_from_slice(text);
    }

    /// The head's bytes, lowest first, how many of them count, and the text that follows.
    #[inline(always)]
    fn parts(self) -> (u128, usize, &'a [u8]) {
        let head = |first: u8, rest: u64| u128::from(first) | u128::from(rest) << 8;
        match self {
            Self::Text(text) => match text.len() {
                len @ ..126 => (len as u128, 1, text),
                len @ ..0x1_0000 => (head(TEXT_16, len as u64), 3, text),
                len => (head(TEXT_32, len as u64), 5, text),
            },
            Self::Integer(number) => {
                let (first, len) = match number {
                    0..TINY_COUNT => (TINY + number as u8, 0),
                    TINY_COUNT..0x4000 => (BITS_14 + (number >> 8) as u8, 1),
                    0x4000..0x10_0000 => (BITS_20 + (number >> 16) as u8, 2),
                    _ => {
                        let len = (64 - (number ^ (number >> 63)).leading_zeros()) / 8 + 1;
                        (SIGNED + (len as u8 - 1), len as usize)
                    }
                };
                (head(first, number as u64), 1 + len, &[])
            }
        }
    }

    /// The length of the packed item with which `packed` starts.
    #[inline(always)]
    pub fn skip(packed: &[u8]) -> usize {
        match packed[0] {
            len @ ..TEXT_16 => 1 + usize::from(len),
            TEXT_16 => 3 + usize::from(u16::from_le_bytes([packed[1], packed[2]])),
            TEXT_32 => {
                5 + u32::from_le_bytes([packed[1], packed[2], packed[3], packed[4]]) as usize
            }
            BITS_14..BITS_20 => 2,
            BITS_20..TINY => 3,
            TINY..SIGNED => 1,
            first => 2 + usize::from(first - SIGNED),
        }
    }

    /// Takes the packed item with which `packed` starts.
    #[inline(always)]
    pub fn unpack(packed: &mut &'a [u8]) -> Self {
        let item;
        (item, *packed) = packed.split_at(Self::skip(packed));
        let low = || item[1..].iter().rfold(0, |high, &byte| high << 8 | i64::from(byte));
        match item[0] {
            ..TEXT_16 => Self::Text(&item[1..]),
            TEXT_16 => Self::Text(&item[3..]),
            TEXT_32 => Self::Text(&item[5..]),
            first @ BITS_14..BITS_20 => Self::Integer(i64::from(first - BITS_14) << 8 | low()),
            first @ BITS_20..TINY => Self::Integer(i64::from(first - BITS_20) << 16 | low()),
            first @ TINY..SIGNED => Self::Integer((first - TINY).into()),
            first => {
                let unused_bits = 8 * (u8::MAX - first);
                Self::Integer(low() << unused_bits >> unused_bits)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_come_back_as_their_text() {
        let powers = (0..64).map(|bit| 1i64 << bit);
        let numbers =
            powers.flat_map(|n| [n, n.wrapping_sub(1), n.wrapping_neg(), !n]).chain(-2..50);
        let mut texts: Vec<_> = numbers.map(|n| n.to_string().into_bytes()).collect();
        texts.extend([0, 1, 125, 126, 65_535, 65_536].map(|len| vec![b'x'; len]));
        texts.extend(["01", "-0", "+1", "9223372036854775808"].map(Vec::from));
        let mut packed = Vec::new();
        texts.iter().for_each(|text| Item::of(text).pack(&mut packed));
        let mut rest = packed.as_slice();
        for text in &texts {
            assert_eq!(Item::skip(rest), Item::of(text).packed_len());
            assert_eq!(Item::unpack(&mut rest).to_vec(), *text);
        }
        assert!(rest.is_empty());
    }
}

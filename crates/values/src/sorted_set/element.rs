//! A member with its score, and their packed form.
//!
//! ```text
//! head u8 | the rest of the score | member
//! ```
//!
//! The head's top bit says that the member is an integer, in as few bytes as it needs. The run
//! knows each element's size, so a member needs no length. The head's other bits:
//!
//! | Head | Then | Score |
//! |---|---|---|
//! | 0 to 79 | | that integer |
//! | 80 to 95 | 1 byte | an integer of 12 bits |
//! | 96 to 119 | 0 to 7 bytes | a signed number of ones, hundredths or millionths |
//! | 120 | 8 bytes | any double |

use std::cmp::Ordering;

use collections::KeyHash;

use crate::Item;

const BITS_12: u8 = 80;
const SCALED: u8 = 96;
const DOUBLE: u8 = 120;
const INTEGER_MEMBER: u8 = 128;
const SCALES: [f64; 3] = [1.0, 1e2, 1e6];
/// Seven bytes hold any smaller number, and so does a double.
const MAX_SCALED: f64 = (1u64 << 53) as f64;
/// A head, a double and an integer.
const MAX_NUMBERS_BYTES: usize = 1 + 8 + 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Element<'a> {
    pub member: Item<'a>,
    pub score: f64,
}

impl<'a> Element<'a> {
    /// The order of a sorted set.
    #[inline]
    pub fn order(&self, other: &Element) -> Ordering {
        let by_score = self.score.partial_cmp(&other.score).expect("no score is NaN");
        by_score.then_with(|| self.compare_member(other.member.text(&mut itoa::Buffer::new())))
    }

    #[inline(always)]
    pub(super) fn is_before(self, score: f64, member: &[u8]) -> bool {
        if self.score == score { self.compare_member(member).is_lt() } else { self.score < score }
    }

    #[inline(always)]
    pub(super) fn is_at_most(self, score: f64, member: &[u8]) -> bool {
        if self.score == score { self.compare_member(member).is_le() } else { self.score < score }
    }

    #[inline]
    fn compare_member(self, other: &[u8]) -> Ordering {
        self.member.text(&mut itoa::Buffer::new()).cmp(other)
    }

    #[inline]
    pub(super) fn hash(self) -> MemberHash {
        MemberHash::of(self.member.text(&mut itoa::Buffer::new()))
    }

    /// Reads the element that takes the first `size` of `bytes`. What follows it lets numbers be
    /// loaded as whole words.
    #[inline(always)]
    pub(super) fn decode(bytes: &'a [u8], size: usize) -> Self {
        let (score, score_len) = match bytes[0] & !INTEGER_MEMBER {
            head @ ..BITS_12 => (f64::from(head), 1),
            head @ BITS_12..SCALED => (u16::from_be_bytes([head - BITS_12, bytes[1]]).into(), 2),
            head @ SCALED..DOUBLE => {
                let (scale, len) = (usize::from(head - SCALED) / 8, usize::from(head - SCALED) % 8);
                let units = read_signed(&bytes[1..], len) as f64;
                (if scale == 0 { units } else { units / SCALES[scale] }, 1 + len)
            }
            _ => (f64::from_bits(read_signed(&bytes[1..], 8) as u64), 9),
        };
        let member = match bytes[0] & INTEGER_MEMBER {
            0 => Item::Text(&bytes[score_len..size]),
            _ => Item::Integer(read_signed(&bytes[score_len..], size - score_len)),
        };
        Self { member, score }
    }
}

#[inline(always)]
fn read_signed(bytes: &[u8], len: usize) -> i64 {
    let word = match bytes.first_chunk() {
        Some(word) => i64::from_le_bytes(*word),
        None => bytes.iter().rfold(0, |high, &byte| high << 8 | i64::from(byte)),
    };
    let unused_bits = 64 - 8 * len;
    word << unused_bits >> unused_bits
}

#[inline]
fn signed_len(number: i64) -> usize {
    (64 - (number ^ (number >> 63)).leading_zeros() as usize) / 8 + 1
}

/// The head, the bytes that follow it, and how many of those count.
#[inline]
fn encode_score(score: f64) -> (u8, i64, usize) {
    for (index, scale) in SCALES.into_iter().enumerate() {
        let units = (score * scale + if index == 0 { 0.0 } else { 0.5f64.copysign(score) }) as i64;
        let read_back = if index == 0 { units as f64 } else { units as f64 / scale };
        if read_back == score && (units as f64).abs() < MAX_SCALED {
            return match (index, units) {
                (0, 0..80) => (units as u8, 0, 0),
                (0, 80..0x1000) => (BITS_12 + (units >> 8) as u8, units, 1),
                _ => (SCALED + (8 * index + signed_len(units)) as u8, units, signed_len(units)),
            };
        }
    }
    assert!(!score.is_nan(), "no score is NaN");
    (DOUBLE, score.to_bits() as i64, 8)
}

#[derive(Clone, Copy)]
pub(super) struct MemberHash {
    /// The member's place in the index, and so in a scan.
    pub(super) position: u32,
}

impl MemberHash {
    #[inline]
    pub(super) fn of(member: &[u8]) -> Self {
        // Tests keep few bits, so that members collide.
        let mask = if cfg!(test) { 0xfffc_0003 } else { u32::MAX };
        Self { position: (KeyHash::of(member).0 >> 32) as u32 & mask }
    }

    /// Picks the member out within its run. An index entry is enough to know it.
    #[inline]
    pub(super) fn tag(self) -> u8 {
        self.position as u8
    }
}

/// An element that is ready to go into a run.
pub(super) struct Encoded<'a> {
    pub(super) score: f64,
    pub(super) hash: MemberHash,
    numbers: [u8; MAX_NUMBERS_BYTES],
    numbers_len: usize,
    text: &'a [u8],
}

impl<'a> Encoded<'a> {
    #[inline]
    pub(super) fn new(Element { member, score }: Element<'a>, hash: MemberHash) -> Self {
        let (head, rest, rest_len) = encode_score(score);
        let mut numbers = [head; MAX_NUMBERS_BYTES];
        numbers[1..9].copy_from_slice(&rest.to_le_bytes());
        let (numbers_len, text) = match member {
            Item::Text(text) => (1 + rest_len, text),
            Item::Integer(number) => {
                numbers[0] |= INTEGER_MEMBER;
                numbers[1 + rest_len..][..8].copy_from_slice(&number.to_le_bytes());
                (1 + rest_len + signed_len(number), &[][..])
            }
        };
        Self { score, hash, numbers, numbers_len, text }
    }

    #[inline]
    pub(super) fn size(&self) -> usize {
        self.numbers_len + self.text.len()
    }

    /// Fills `room`, which is [`size`](Self::size) long.
    #[inline]
    pub(super) fn write(&self, room: &mut [u8]) {
        let (numbers, text) = room.split_at_mut(self.numbers_len);
        numbers.copy_from_slice(&self.numbers[..self.numbers_len]);
        text.copy_from_slice(self.text);
    }
}

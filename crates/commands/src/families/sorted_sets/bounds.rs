//! The three ways to name a stretch of a sorted set. Each comes down to a range of ranks.

use std::ops::Range;

use values::{SortedSetView, View};

use crate::args::integer;
use crate::gradual::index_range;
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum By {
    Rank,
    Score,
    Member,
}

#[derive(Clone, Copy)]
pub(super) enum Bounds<'a> {
    Ranks(i64, i64),
    Cuts(Cut<'a>, Cut<'a>),
}

/// A place between elements.
#[derive(Clone, Copy)]
pub(super) enum Cut<'a> {
    Start,
    End,
    Score { score: f64, is_after: bool },
    Member { member: &'a [u8], is_after: bool },
}

impl<'a> Cut<'a> {
    #[inline]
    fn of_score(word: &[u8], is_upper: bool) -> Option<Self> {
        let open = word.strip_prefix(b"(");
        let score = resp::parse_double_leniently(open.unwrap_or(word))?;
        Some(match (score, open.is_some() != is_upper) {
            (f64::NEG_INFINITY, false) => Self::Start,
            (f64::INFINITY, true) => Self::End,
            (score, is_after) => Self::Score { score, is_after },
        })
    }

    fn of_member(word: &'a [u8], is_upper: bool) -> Option<Self> {
        match word {
            // Redis reads these two as C strings.
            [b'-'] | [b'-', 0, ..] => Some(Self::Start),
            [b'+'] | [b'+', 0, ..] => Some(Self::End),
            [b'[', member @ ..] => Some(Self::Member { member, is_after: is_upper }),
            [b'(', member @ ..] => Some(Self::Member { member, is_after: !is_upper }),
            _ => None,
        }
    }

    #[inline]
    fn rank(self, set: SortedSetView) -> usize {
        match self {
            Self::Start => 0,
            Self::End => set.len(),
            Self::Score { score, is_after } => {
                set.count_scores(|other| if is_after { other <= score } else { other < score })
            }
            Self::Member { member, is_after } => {
                set.count_members(|other| if is_after { other <= member } else { other < member })
            }
        }
    }
}

impl<'a> Bounds<'a> {
    #[inline]
    pub(super) fn parse(by: By, low: &'a [u8], high: &'a [u8]) -> Result<Self> {
        let (cuts, error) = match by {
            By::Rank => return Ok(Self::Ranks(integer(low)?, integer(high)?)),
            By::Score => (
                Cut::of_score(low, false).zip(Cut::of_score(high, true)),
                "ERR min or max is not a float",
            ),
            By::Member => (
                Cut::of_member(low, false).zip(Cut::of_member(high, true)),
                "ERR min or max not valid string range item",
            ),
        };
        cuts.map(|(low, high)| Self::Cuts(low, high)).ok_or(Error::new(error))
    }

    #[inline]
    pub(super) fn ranks(self, set: SortedSetView) -> Range<usize> {
        match self {
            Self::Ranks(first, last) => index_range(first, last, set.len()),
            Self::Cuts(low, high) => {
                let start = low.rank(set);
                start..high.rank(set).max(start)
            }
        }
    }
}

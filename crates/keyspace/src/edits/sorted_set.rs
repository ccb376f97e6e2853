//! The changes that a command can make to a sorted set.

use resp::{Words, WordsBuf};
use values::{SortedSet, SortedSetView, View};

use super::{Edit, PIECE_BYTES};
use crate::value::COSTLY_ITEMS;
use crate::{Effect, Event, event};

#[derive(Clone, Copy, Debug)]
pub enum SortedSetEffect<'a> {
    /// Gives members their scores one by one, where the rule allows it.
    Add(AddRule, Scores<'a>),
    /// Counts those that were there.
    Remove(Words<'a>),
    RemoveRanks {
        first: usize,
        count: usize,
    },
}

/// Which scores ZADD takes, and which of them it counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AddRule(pub(crate) u8);

impl AddRule {
    const ONLY_NEW: u8 = 1;
    const ONLY_OLD: u8 = 2;
    const ONLY_HIGHER: u8 = 4;
    const ONLY_LOWER: u8 = 8;
    const COUNTS_CHANGES: u8 = 16;

    pub const KEYWORDS: [(&str, Self); 5] = [
        ("NX", Self(Self::ONLY_NEW)),
        ("XX", Self(Self::ONLY_OLD)),
        ("CH", Self(Self::COUNTS_CHANGES)),
        ("GT", Self(Self::ONLY_HIGHER)),
        ("LT", Self(Self::ONLY_LOWER)),
    ];
    /// Those that compare no scores.
    pub const UNORDERED_KEYWORDS: &[(&str, Self)] = Self::KEYWORDS.split_at(3).0;

    #[inline]
    pub fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline]
    fn has(self, flag: u8) -> bool {
        self.0 & flag != 0
    }

    #[inline]
    pub fn is_for_new_and_old(self) -> bool {
        self.has(Self::ONLY_NEW) && self.has(Self::ONLY_OLD)
    }

    /// Whether it says in several ways what becomes of a member that is already there.
    #[inline]
    pub fn has_rival_updates(self) -> bool {
        (self.0 & (Self::ONLY_NEW | Self::ONLY_HIGHER | Self::ONLY_LOWER)).count_ones() > 1
    }

    #[inline]
    pub fn allows(self, old: Option<f64>, new: f64) -> bool {
        let Some(old) = old else { return !self.has(Self::ONLY_OLD) };
        !(self.has(Self::ONLY_NEW)
            || self.has(Self::ONLY_HIGHER) && new <= old
            || self.has(Self::ONLY_LOWER) && new >= old)
    }
}

/// Members with scores. The words are in one group for each score, which ends with the member, so
/// a request's own words serve as they are.
#[derive(Clone, Copy, Debug)]
pub struct Scores<'a> {
    pub scores: &'a [f64],
    pub words: Words<'a>,
    pub group_len: usize,
}

impl<'a> Scores<'a> {
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = (f64, &'a [u8])> {
        let member = move |index| self.words.at((index + 1) * self.group_len - 1);
        self.scores.iter().enumerate().map(move |(index, &score)| (score, member(index)))
    }
}

impl<'a> Edit<'a> for SortedSetEffect<'a> {
    type Target = SortedSet;

    #[inline]
    fn apply(self, set: &mut SortedSet) -> Option<usize> {
        let removed = match self {
            Self::Add(rule, scores) => {
                let (mut added, mut changed) = (0, 0);
                for (score, member) in scores.iter() {
                    let old = set.update(member, |old| rule.allows(old, score).then_some(score));
                    if rule.allows(old, score) && old != Some(score) {
                        changed += 1;
                        added += usize::from(old.is_none());
                    }
                }
                let count = if rule.has(AddRule::COUNTS_CHANGES) { changed } else { added };
                return (changed > 0).then_some(count);
            }
            Self::Remove(members) => members.iter().filter_map(|member| set.remove(member)).count(),
            Self::RemoveRanks { first, count } => {
                set.remove_ranks(first..first + count);
                count
            }
        };
        (removed > 0).then_some(removed)
    }

    fn fits(self, set: SortedSetView) -> bool {
        match self {
            Self::Add(rule, Scores { scores, .. }) => {
                rule.0 < 2 * AddRule::COUNTS_CHANGES && !scores.iter().any(|score| score.is_nan())
            }
            Self::Remove(_) => true,
            Self::RemoveRanks { first, count } => first.saturating_add(count) <= set.len(),
        }
    }

    fn event(self) -> &'static Event {
        match self {
            Self::Add(..) => event!(SORTED_SET "zadd"),
            Self::Remove(_) => event!(SORTED_SET "zrem"),
            Self::RemoveRanks { .. } => event!(SORTED_SET "zremrangebyrank"),
        }
    }

    #[inline]
    fn frees_much(self) -> bool {
        matches!(self, Self::RemoveRanks { count: COSTLY_ITEMS.., .. })
    }

    fn pieces(set: SortedSetView, emit: &mut dyn FnMut(Effect)) {
        let (mut scores, mut members, mut elements) = (Vec::new(), WordsBuf::default(), set.iter());
        while let Some(element) = elements.next() {
            scores.push(element.score);
            members.push(element.member.text(&mut itoa::Buffer::new()));
            if members.byte_len() + size_of_val(&scores[..]) >= PIECE_BYTES || elements.len() == 0 {
                let piece = Scores { scores: &scores, words: members.words(), group_len: 1 };
                emit(SortedSetEffect::Add(AddRule::default(), piece).into());
                scores.clear();
                members.clear();
            }
        }
    }
}

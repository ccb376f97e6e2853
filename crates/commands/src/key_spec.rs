//! Where a command's keys are among its words.

use resp::Words;

use crate::args::is;

#[derive(Clone, Copy)]
pub struct KeySpec {
    pub find: Find,
    /// What the command does with these keys, in COMMAND's words, such as `"RW access delete"`.
    pub access: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Find {
    /// The word at this position.
    At(usize),
    /// Every `step`-th word from `first` on.
    Rest { first: usize, step: usize },
    /// Every argument but the last.
    AllButLast,
    /// As many as the word at `count_at` says, right after it.
    Counted { count_at: usize, step: usize },
    /// The word after the last `keyword`, if there is one from `earliest` on. Each of the keywords
    /// that it is `among` is followed by a key, which may itself look like one.
    AfterKeyword { keyword: &'static str, earliest: usize, among: &'static [&'static str] },
    /// What SORT stores into.
    SortStore,
    /// Keys whose names come from data.
    Unknown,
    /// The first half of what follows `STREAMS`, which comes at `earliest` or later.
    Streams { earliest: usize },
}

/// The access of a word that is routed like a key, and is none.
pub const NOT_KEY: &str = "not_key";

/// The word at `position` is a key.
pub const fn key(position: usize, access: &'static str) -> KeySpec {
    KeySpec { find: Find::At(position), access }
}

/// Every `step`-th argument is a key.
pub const fn every(step: usize, access: &'static str) -> KeySpec {
    KeySpec { find: Find::Rest { first: 1, step }, access }
}

/// The word at `count_at` says how many keys follow it.
pub const fn counted(count_at: usize, access: &'static str) -> KeySpec {
    KeySpec { find: Find::Counted { count_at, step: 1 }, access }
}

/// The keys that one spec finds in one request.
#[derive(Clone, Copy, Default)]
pub struct KeyRange {
    pub first: usize,
    pub count: usize,
    pub step: usize,
    /// How far past each key its own argument lies (a value, an ID), or 0 if it has none.
    pub companion: usize,
    /// Whether the request asks to wait for the keys.
    pub may_block: bool,
}

impl KeyRange {
    #[inline]
    pub fn positions(self) -> impl Iterator<Item = usize> + Clone {
        (0..self.count).map(move |index| self.first + index * self.step)
    }
}

impl Find {
    /// `None` if the request is malformed. Its handler then fails before it opens any key.
    #[inline]
    pub fn locate(self, words: Words) -> Option<KeyRange> {
        let spaced = |first, count, step| KeyRange {
            first,
            count,
            step,
            companion: step - 1,
            may_block: false,
        };
        match self {
            Self::At(position) => Some(spaced(position, 1, 1)),
            Self::Rest { first, step } => {
                let rest = words.len() - first;
                rest.is_multiple_of(step).then(|| spaced(first, rest / step, step))
            }
            Self::AllButLast => Some(spaced(1, words.len() - 2, 1)),
            Self::Counted { count_at, step } => {
                let count = usize::try_from(resp::parse_integer(words.at(count_at))?).ok()?;
                let fitting = (words.len() - count_at - 1) / step;
                (1..=fitting).contains(&count).then(|| spaced(count_at + 1, count, step))
            }
            Self::AfterKeyword { keyword, earliest, among } => {
                let (mut at, mut found) = (earliest, KeyRange::default());
                while at + 1 < words.len() {
                    if is(words.at(at), keyword) {
                        found = spaced(at + 1, 1, 1);
                    }
                    at += 1 + usize::from(among.iter().any(|other| is(words.at(at), other)));
                }
                Some(found)
            }
            Self::SortStore => {
                let (mut at, mut found) = (2, KeyRange::default());
                while at + 1 < words.len() {
                    if is(words.at(at), "STORE") {
                        found = spaced(at + 1, 1, 1);
                    }
                    let options = [("STORE", 1), ("BY", 1), ("GET", 1), ("LIMIT", 2)];
                    at += 1 + options
                        .iter()
                        .find(|(name, _)| is(words.at(at), name))
                        .map_or(0, |found| found.1);
                }
                Some(found)
            }
            Self::Unknown => Some(KeyRange::default()),
            Self::Streams { .. } => locate_streams(words),
        }
    }
}

/// Steps over each option's values, since a group or a consumer may itself be called "streams".
fn locate_streams(words: Words) -> Option<KeyRange> {
    let (mut at, mut may_block) = (1, false);
    loop {
        at += match words.get(at)? {
            word if is(word, "STREAMS") => break,
            word if is(word, "GROUP") => 3,
            word if is(word, "COUNT") || is(word, "CLAIM") => 2,
            word if is(word, "NOACK") => 1,
            word if is(word, "BLOCK") => {
                may_block = true;
                2
            }
            _ => return None,
        };
    }
    let rest = words.len() - at - 1;
    let count = rest / 2;
    (rest > 0 && rest.is_multiple_of(2)).then_some(KeyRange {
        first: at + 1,
        count,
        step: 1,
        companion: count,
        may_block,
    })
}

//! Streams. Each layout has all that the ones before it have.
//!
//! ```text
//! nodes | length | last ID | first ID, highest deleted ID, entries added    (Counters)
//! groups, each:
//!     name | last delivered ID | entries read                               (Counters)
//!     pending entries, each: raw ID | delivery time | deliveries
//!     consumers, each: name | seen time | active time                       (ActiveTimes)
//!                      raw IDs of its pending entries
//!     raw IDs of the released entries, in order of release                  (Releases)
//! window | producers, each: name, tokens | tokens added | duplicates        (Tokens)
//! ```
//!
//! A list starts with its length. An ID is two numbers, and a raw ID is 16 bytes, big-endian.

mod nodes;
mod read;
mod write;

use std::fmt;
use std::ops::AddAssign;

use stream::{EntryId, Owner, Stream, Tokens};

pub(crate) use read::read;
pub(crate) use write::write;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Layout {
    Plain,
    Counters,
    ActiveTimes,
    Tokens,
    Releases,
}

fn raw_id(id: EntryId) -> [u8; 16] {
    u128::from(id).to_be_bytes()
}

/// The state that RDB 11 has no place for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Losses {
    tokens: usize,
    windows: usize,
    statistics: usize,
    releases: usize,
}

impl Losses {
    pub(crate) fn of(stream: &Stream) -> Self {
        let tokens = stream.tokens();
        let releases = stream.groups().map(|(_, g)| g.pending().count_owned_by(Owner::NOBODY));
        Self {
            tokens: tokens.remembered(),
            windows: usize::from(tokens.window() != Tokens::DEFAULT_WINDOW),
            statistics: usize::from(tokens.added() > 0 || tokens.duplicates() > 0),
            releases: releases.sum(),
        }
    }

    pub(crate) fn is_empty(self) -> bool {
        self == Self::default()
    }
}

impl AddAssign for Losses {
    fn add_assign(&mut self, more: Self) {
        self.tokens += more.tokens;
        self.windows += more.windows;
        self.statistics += more.statistics;
        self.releases += more.releases;
    }
}

impl fmt::Display for Losses {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let kinds = [
            ("idempotency tokens", self.tokens),
            ("streams' XCFGSET settings", self.windows),
            ("streams' idempotency statistics", self.statistics),
            ("marks of entries released by XNACK", self.releases),
        ];
        let lost = kinds.iter().filter(|(_, count)| *count > 0);
        let lost: Vec<_> = lost.map(|(kind, count)| format!("{kind} ({count})")).collect();
        formatter.write_str(&lost.join(", "))
    }
}

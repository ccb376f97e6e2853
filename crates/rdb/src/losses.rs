//! The state that RDB 11 has no place for.

use std::fmt;
use std::ops::AddAssign;

use stream::{Owner, Stream, Tokens};
use values::HashView;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Losses {
    tokens: usize,
    windows: usize,
    statistics: usize,
    releases: usize,
    field_deadlines: usize,
}

impl Losses {
    pub(crate) fn of_stream(stream: &Stream) -> Self {
        let tokens = stream.tokens();
        let releases = stream.groups().map(|(_, g)| g.pending().count_owned_by(Owner::NOBODY));
        Self {
            tokens: tokens.remembered(),
            windows: usize::from(tokens.window() != Tokens::DEFAULT_WINDOW),
            statistics: usize::from(tokens.added() > 0 || tokens.duplicates() > 0),
            releases: releases.sum(),
            ..Self::default()
        }
    }

    pub(crate) fn of_hash(hash: HashView) -> Self {
        Self { field_deadlines: hash.deadline_count(), ..Self::default() }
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
        self.field_deadlines += more.field_deadlines;
    }
}

impl fmt::Display for Losses {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let kinds = [
            ("idempotency tokens", self.tokens),
            ("streams' XCFGSET settings", self.windows),
            ("streams' idempotency statistics", self.statistics),
            ("marks of entries released by XNACK", self.releases),
            ("deadlines of hash fields", self.field_deadlines),
        ];
        let lost = kinds.iter().filter(|(_, count)| *count > 0);
        let lost: Vec<_> = lost.map(|(kind, count)| format!("{kind} ({count})")).collect();
        formatter.write_str(&lost.join(", "))
    }
}

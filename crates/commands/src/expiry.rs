//! The ways in which commands spell a deadline.

use keyspace::{Effect, Entry, Millis};

use crate::args::integer;
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TimeUnit {
    Seconds,
    Milliseconds,
    UnixSeconds,
    UnixMilliseconds,
}

impl TimeUnit {
    pub const KEYWORDS: &[(&str, Self)] = &[
        ("EX", Self::Seconds),
        ("PX", Self::Milliseconds),
        ("EXAT", Self::UnixSeconds),
        ("PXAT", Self::UnixMilliseconds),
    ];

    /// The Unix time that `amount` stands for. `command` is named in the error.
    pub fn deadline(self, amount: i64, now: Millis, command: &str) -> Result<Millis> {
        let (scale, base) = self.scale_and_base(now);
        let deadline = amount.checked_mul(scale).and_then(|millis| millis.checked_add(base));
        deadline.ok_or_else(|| invalid(command))
    }

    /// As [`deadline`](Self::deadline), for the commands that take only positive amounts.
    pub fn positive_deadline(self, word: &[u8], now: Millis, command: &str) -> Result<Millis> {
        match integer(word)? {
            amount @ 1.. => self.deadline(amount, now, command),
            _ => Err(invalid(command)),
        }
    }

    /// A deadline in this unit, rounded to the nearest.
    pub fn express(self, deadline: Millis, now: Millis) -> i64 {
        let (scale, base) = self.scale_and_base(now);
        let millis = (deadline - base).max(0);
        millis / scale + i64::from(2 * (millis % scale) >= scale)
    }

    /// A deadline that hasn't passed, in this unit, rounded up.
    pub fn express_rounded_up(self, deadline: Millis, now: Millis) -> i64 {
        let (scale, base) = self.scale_and_base(now);
        (deadline - base + scale - 1) / scale
    }

    fn scale_and_base(self, now: Millis) -> (i64, Millis) {
        match self {
            Self::Seconds => (1000, now),
            Self::Milliseconds => (1, now),
            Self::UnixSeconds => (1000, 0),
            Self::UnixMilliseconds => (1, 0),
        }
    }
}

pub fn invalid(command: &str) -> Error {
    format!("ERR invalid expire time in '{command}' command").into()
}

/// Gives an existing key a deadline. One that has already come deletes it.
pub fn expire_at(entry: &mut Entry, deadline: Millis, now: Millis) {
    entry.apply(if deadline <= now { Effect::Delete } else { Effect::Expire(Some(deadline)) });
}

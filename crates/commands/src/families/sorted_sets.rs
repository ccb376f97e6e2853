//! Commands on sorted sets.

mod bounds;
mod combine;
mod edit;
mod pop;
mod range;
mod read;

use std::ops::Range;

use keyspace::{Db, Event};
use resp::Reply;
use values::{Collection, Element, Extreme, SortedSet, SortedSetView, View};

use crate::gradual::reply_gradually;
use crate::{Command, Error, Result};

pub const ALL: &[&[Command]] =
    &[edit::COMMANDS, read::COMMANDS, range::COMMANDS, pop::COMMANDS, combine::COMMANDS];

/// How a reply lists elements.
#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Members,
    /// Each member is followed by its score.
    Flat,
    /// Each member is in an array with its score.
    Pairs,
}

impl Layout {
    /// What a command gives with or without WITHSCORES.
    #[inline]
    fn usual(with_scores: bool, reply: &Reply) -> Self {
        match with_scores {
            false => Self::Members,
            true if reply.is_resp3() => Self::Pairs,
            true => Self::Flat,
        }
    }

    #[inline]
    fn start(self, elements: usize, reply: &mut Reply) {
        reply.array(if self == Self::Flat { elements * 2 } else { elements });
    }

    #[inline]
    fn write(self, element: Element, reply: &mut Reply) {
        if self == Self::Pairs {
            reply.array(2);
        }
        element.member.reply(reply);
        if self != Self::Members {
            reply.double(element.score);
        }
    }

    /// Writes the elements at `ranks`, after a header that the caller has written.
    #[inline]
    fn list(self, set: SortedSetView, mut ranks: Range<usize>, from: Extreme, reply: &mut Reply) {
        reply_gradually::<SortedSet>(reply, set, move |set, reply| {
            let mut elements = set.range(ranks.clone(), from);
            for element in elements.by_ref() {
                self.write(element, reply);
                if reply.is_full() {
                    break;
                }
            }
            ranks = window(ranks.clone(), from, ranks.len() - elements.len(), usize::MAX);
            !ranks.is_empty()
        });
    }
}

/// Up to `count` of `ranks`, after the first `skipped` as seen from one end.
#[inline]
fn window(ranks: Range<usize>, from: Extreme, skipped: usize, count: usize) -> Range<usize> {
    let skipped = skipped.min(ranks.len());
    let count = count.min(ranks.len() - skipped);
    let start = match from {
        Extreme::Min => ranks.start + skipped,
        Extreme::Max => ranks.end - skipped - count,
    };
    start..start + count
}

/// Stands in for a missing key.
#[inline]
pub(super) fn or_empty(set: Option<SortedSetView>) -> SortedSetView {
    set.unwrap_or(SortedSet::view_packed(&[]))
}

#[inline]
pub(super) fn double(word: &[u8]) -> Result<f64> {
    resp::parse_double(word).ok_or(Error::new("ERR value is not a valid float"))
}

/// Replaces whatever `key` holds, and replies with the number of elements.
pub(super) fn store(
    db: &mut Db,
    key: &[u8],
    set: &SortedSet,
    event: &'static Event,
    reply: &mut Reply,
) {
    db.entry(key).named(event).restore(set, None);
    reply.count(set.view().len());
}

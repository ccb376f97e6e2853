//! Commands on lists.

mod edit;
mod pop;
mod read;

use std::ops::Range;

use resp::Reply;
use values::{List, ListView};

use crate::Command;
use crate::gradual::reply_gradually;

pub const ALL: &[&[Command]] = &[edit::COMMANDS, pop::COMMANDS, read::COMMANDS];

/// A reversed reply is written in stretches of this many items, each of which is read forwards.
const REVERSED_STRETCH_ITEMS: usize = 256;

/// Replies with an array of the items in `range`.
fn reply_range(reply: &mut Reply, list: ListView, mut range: Range<usize>) {
    reply.array(range.len());
    reply_gradually::<List>(reply, list, move |list, reply| {
        for item in list.iter_from(range.start).take(range.len()) {
            item.reply(reply);
            range.start += 1;
            if reply.is_full() {
                break;
            }
        }
        !range.is_empty()
    });
}

/// As [`reply_range`], last first.
fn reply_range_reversed(reply: &mut Reply, list: ListView, mut range: Range<usize>) {
    reply.array(range.len());
    reply_gradually::<List>(reply, list, move |list, reply| {
        while !range.is_empty() {
            let count = range.len().min(REVERSED_STRETCH_ITEMS);
            for item in
                Vec::from_iter(list.iter_from(range.end - count).take(count)).into_iter().rev()
            {
                item.reply(reply);
                range.end -= 1;
                if reply.is_full() {
                    return !range.is_empty();
                }
            }
        }
        false
    });
}

/// The index that a list of `len` items has for a client's, which if negative counts from the end.
fn place_of(index: i64, len: usize) -> Option<usize> {
    let index = if index < 0 { index + len as i64 } else { index };
    usize::try_from(index).ok().filter(|&index| index < len)
}

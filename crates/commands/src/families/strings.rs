//! Commands on strings.

mod bounded;
mod compare;
mod counters;
mod get;
mod lcs;
mod set;

use keyspace::{SharedBytes, Text};
use resp::{Deferred, Reply};

use crate::Command;

pub const ALL: &[&[Command]] = &[
    set::COMMANDS,
    get::COMMANDS,
    counters::COMMANDS,
    bounded::COMMANDS,
    compare::COMMANDS,
    lcs::COMMANDS,
];

/// A value of this size is sent from where it is stored, a piece at a time.
const PIECE_BYTES: usize = 64 << 10;

/// Replies with a value, or with null.
#[inline]
fn reply_value(reply: &mut Reply, value: Option<Text>) {
    match value {
        Some(text) => reply_slice(reply, text, 0..text.len()),
        None => reply.null(),
    }
}

#[inline]
fn reply_slice(reply: &mut Reply, text: Text, range: std::ops::Range<usize>) {
    match text {
        Text::Long(bytes) if range.len() >= PIECE_BYTES || reply.is_full() && !range.is_empty() => {
            reply.bulk_header(range.len());
            reply.defer(Slice { bytes: bytes.clone(), range });
            reply.raw(b"\r\n");
        }
        _ => reply.bulk(&text[range]),
    }
}

struct Slice {
    bytes: SharedBytes,
    range: std::ops::Range<usize>,
}

impl Deferred for Slice {
    fn write_more(&mut self, out: &mut Reply) -> bool {
        let end = self.range.end.min(self.range.start + PIECE_BYTES);
        out.raw(&self.bytes[self.range.start..end]);
        self.range.start = end;
        !self.range.is_empty()
    }
}

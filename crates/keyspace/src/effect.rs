//! The changes that a command can make to one key.

use crate::{Millis, StreamEffect};

/// A change with every ID, time and choice resolved: applied to equal keys, it leaves equal keys.
#[derive(Debug)]
pub enum Effect<'a> {
    /// Replaces whatever the key holds with a string.
    Set {
        value: &'a [u8],
        deadline: Option<Millis>,
    },
    /// Writes into a string, which is created or padded with zeros as needed.
    Overwrite {
        offset: usize,
        bytes: &'a [u8],
    },
    /// Puts bytes in place of some that a string has.
    Splice {
        offset: usize,
        removed: usize,
        bytes: &'a [u8],
    },
    /// Sets or clears the deadline of an existing key.
    Expire(Option<Millis>),
    Delete,
    /// Changes a stream, which is created if the key is missing.
    Stream(StreamEffect<'a>),
    List(crate::ListEffect<'a>),
    Hash(crate::HashEffect<'a>),
    /// Changes a set.
    Members(crate::SetEffect<'a>),
    SortedSet(crate::SortedSetEffect<'a>),
}

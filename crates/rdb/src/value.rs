//! Values of each type, by the numbers that RDB gives to their encodings.

use keyspace::{Effect, Entry, Millis, Value};
use stream::Stream;
use values::{Collection, View};

use crate::error::{Problem, Result, quote};
use crate::input::Input;
use crate::output::Output;
use crate::stream::{self as streams, Layout};
use crate::{Dialect, Losses, hash, list, set, sorted_set};

const STRING: u8 = 0;
const WRITTEN_STREAM: u8 = 21;

/// A value that has been read.
pub enum Decoded<'a> {
    String(&'a [u8]),
    Stream(Box<Stream>),
    List(values::List),
    Hash(values::Hash),
    Set(values::Set),
    SortedSet(values::SortedSet),
}

impl Decoded<'_> {
    /// Redis passes over an empty collection in a file, and refuses one in a payload.
    pub(crate) fn is_empty_collection(&self) -> bool {
        match self {
            Self::String(_) | Self::Stream(_) => false,
            Self::List(list) => list.view().is_empty(),
            Self::Hash(hash) => hash.view().is_empty(),
            Self::Set(set) => set.view().is_empty(),
            Self::SortedSet(set) => set.view().is_empty(),
        }
    }

    /// Replaces whatever the key holds.
    #[inline]
    pub fn store(self, entry: &mut Entry, deadline: Option<Millis>) {
        match self {
            Self::String(value) => entry.apply(Effect::Set { value, deadline }),
            Self::Stream(stream) => entry.restore_stream(*stream, deadline),
            Self::List(list) => entry.restore(&list, deadline),
            Self::Hash(hash) => entry.restore(&hash, deadline),
            Self::Set(set) => entry.restore(&set, deadline),
            Self::SortedSet(set) => entry.restore(&set, deadline),
        }
    }
}

/// `key` is only for messages.
#[inline]
pub(crate) fn read<'a>(
    input: &mut Input,
    (kind, dialect): (u8, Dialect),
    key: &[u8],
    buffer: &'a mut Vec<u8>,
) -> Result<Decoded<'a>> {
    let unsupported =
        |what: &str| Err(Problem::Unsupported(format!("the key {} holds {what}", quote(key))));
    let layout = match (kind, dialect) {
        (STRING, _) => return input.string(buffer).map(Decoded::String),
        (15, _) => Layout::Plain,
        (19, _) => Layout::Counters,
        (WRITTEN_STREAM, _) => Layout::ActiveTimes,
        (26, Dialect::Redis) => Layout::Tokens,
        (27, Dialect::Redis) => Layout::Releases,
        (list::PLAIN | list::ZIPLIST | list::ZIPLIST_NODES | list::NODES, _) => {
            return list::read(input, kind, buffer).map(Decoded::List);
        }
        (set::PLAIN | set::INTSET | set::LISTPACK, _) => {
            return set::read(input, kind, buffer).map(Decoded::Set);
        }
        _ if sorted_set::KINDS.contains(&kind) => {
            return sorted_set::read(input, kind, buffer).map(Decoded::SortedSet);
        }
        _ if let Some(encoding) = hash::Encoding::of(kind, dialect) => {
            return hash::read(input, encoding, buffer).map(Decoded::Hash);
        }
        (6 | 7, _) => return unsupported("a module's value"),
        (28, Dialect::Redis) => return unsupported("an array"),
        _ => return unsupported(&format!("a value of type number {kind}")),
    };
    streams::read(input, layout, buffer).map(|stream| Decoded::Stream(stream.into()))
}

pub(crate) fn kind(value: Value) -> u8 {
    match value {
        Value::String(_) => STRING,
        Value::Stream(_) => WRITTEN_STREAM,
        Value::List(_) => list::PLAIN,
        Value::Hash(_) => hash::PLAIN,
        Value::Set(_) => set::PLAIN,
        Value::SortedSet(_) => sorted_set::PLAIN,
    }
}

pub(crate) fn write(output: &mut Output, value: Value) {
    match value {
        Value::String(text) => output.string(&text),
        Value::Stream(stream) => streams::write(output, stream),
        Value::List(items) => list::write(output, items),
        Value::Hash(fields) => hash::write(output, fields),
        Value::Set(members) => set::write(output, members),
        Value::SortedSet(members) => sorted_set::write(output, members),
    }
}

pub(crate) fn losses(value: Value) -> Losses {
    match value {
        Value::Stream(stream) => Losses::of_stream(stream),
        Value::Hash(hash) => Losses::of_hash(hash),
        _ => Losses::default(),
    }
}

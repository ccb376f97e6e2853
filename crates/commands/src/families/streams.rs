//! Commands on streams.

mod add;
mod claim;
mod delete;
mod group_read;
mod groups;
mod ids;
mod info;
mod pending;
mod range_reply;
mod read;
mod settings;
mod trim_options;

use keyspace::Entry;
use stream::{Group, Stream};

use crate::{Command, Error, Result};

pub use add::content_digest;

pub const ALL: &[&[Command]] = &[
    add::COMMANDS,
    read::COMMANDS,
    delete::COMMANDS,
    groups::COMMANDS,
    group_read::COMMANDS,
    pending::COMMANDS,
    claim::COMMANDS,
    info::COMMANDS,
    settings::COMMANDS,
];

/// The key's stream, which must exist.
#[inline]
fn existing_stream<'e>(entry: &'e Entry) -> Result<&'e Stream> {
    entry.stream()?.ok_or(Error::NO_SUCH_KEY)
}

/// The key's stream and one of its groups, if both exist.
#[inline(always)]
fn find_group<'e>(entry: &'e Entry, name: &[u8]) -> Result<Option<(&'e Stream, &'e Group)>> {
    Ok(entry.stream()?.and_then(|stream| Some((stream, stream.group(name)?))))
}

/// The key's stream and one of its groups, which must exist.
fn existing_group<'e>(
    entry: &'e Entry,
    key: &[u8],
    name: &[u8],
) -> Result<(&'e Stream, &'e Group)> {
    let missing =
        || Error::quoting("NOGROUP No such key '{}' or consumer group '{}'", &[key, name]);
    find_group(entry, name)?.ok_or_else(missing)
}

/// A group that must exist, of a stream that is known to.
fn group_of<'s>(stream: &'s Stream, key: &[u8], name: &[u8]) -> Result<&'s Group> {
    let template = "NOGROUP No such consumer group '{}' for key name '{}'";
    stream.group(name).ok_or_else(|| Error::quoting(template, &[name, key]))
}

/// A count of deliveries after one more. It stops at the greatest integer that a reply can hold.
fn delivered_again(deliveries: u64) -> u64 {
    (deliveries + 1).min(i64::MAX as u64)
}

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

use stream::EntryId;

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

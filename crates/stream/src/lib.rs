//! The stream type: a compressed log and its consumer groups.

mod group;
mod id;
pub mod log;
mod name;
mod packed_set;
mod pending;
mod stream;
mod tokens;

pub use group::{Claim, Consumer, Delivery, Group, Position, Visit};
pub use id::EntryId;
pub use log::{Cursor, Entry, Log, varint};
pub use pending::{Owner, Pending, PendingList};
pub use stream::{Counters, References, Stream, Threshold, Trim};
pub use tokens::{Token, TokenWindow, Tokens};

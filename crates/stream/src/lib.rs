//! The stream type: a compressed log and its consumer groups.

mod id;
mod stream;

pub use id::EntryId;
pub use stream::Stream;

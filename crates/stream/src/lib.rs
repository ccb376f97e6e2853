//! The stream type: a compressed log and its consumer groups.

mod id;
pub mod log;
mod stream;

pub use id::EntryId;
pub use log::{Cursor, Entry, Log};
pub use stream::Stream;

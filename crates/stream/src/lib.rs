//! The stream type: a compressed log and its consumer groups.

mod id;

pub use id::EntryId;

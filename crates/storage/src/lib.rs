//! The files of a data folder: journals, snapshots and their manifest.
//!
//! The data is the manifest's snapshot followed by its journals. All access goes through
//! [`Disk`], so that tests can lose, tear and fail any write.

mod disk;
mod error;
mod frame;
mod journal;
mod load;
mod manifest;
mod reader;
mod replay;
mod salvage;
mod store;
mod writer;

pub use disk::{Disk, File, Folder};
pub use error::{Error, Result};
pub use journal::Journal;
pub use load::{Loaded, Progress, Tail, read_journals};
pub use salvage::{Loss, Salvage};
pub use store::{Generation, Store};

/// Covers the manifest, the framing and the records.
pub const FORMAT_VERSION: u32 = 1;

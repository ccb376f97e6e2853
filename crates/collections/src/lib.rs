//! Copy-on-write tables and trees made of bounded segments.

mod blob;
mod prefetch;
pub mod sorted_map;
mod table;

pub use blob::Blob;
pub use prefetch::prefetch;
pub use sorted_map::{SortedMap, Summary};
pub use table::{KeyHash, MAX_INLINE_BYTES, Place, Record, Stored, Table};

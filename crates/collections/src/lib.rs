//! Copy-on-write tables and trees made of bounded segments.

pub mod sorted_map;
mod table;

pub use sorted_map::{SortedMap, Summary};
pub use table::{KeyHash, MAX_INLINE_BYTES, Place, Record, Stored, Table};

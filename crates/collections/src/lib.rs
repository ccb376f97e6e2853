//! Copy-on-write tables and trees made of bounded segments.

pub mod sorted_map;

pub use sorted_map::{SortedMap, Summary};

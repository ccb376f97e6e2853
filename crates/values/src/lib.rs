//! Lists, hashes, sets and sorted sets.
//!
//! A small collection is one run of packed bytes, which can live inside its key's record. A large
//! one is a tree of bounded copy-on-write segments, so it grows without a pause and clones at once.

mod collection;
mod item;

pub use collection::{Collection, View, reserve_snugly};
pub use item::Item;

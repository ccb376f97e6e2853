//! Lists, hashes, sets and sorted sets.
//!
//! A small collection is one run of packed bytes, which can live inside its key's record. A large
//! one is a tree of bounded copy-on-write segments, so it grows without a pause and clones at once.

mod collection;
mod hash;
mod item;
mod list;
mod map;
mod pool;
mod set;
mod sorted_set;

pub use collection::{Collection, View, reserve_snugly};
pub use hash::{Hash, HashView};
pub use item::Item;
pub use list::{End, List, ListView};
pub use map::{Expiry, Field, LATEST_DEADLINE, Map, MapView};
pub use pool::Pool;
pub use set::{Set, SetView};
pub use sorted_set::{Element, Elements, Extreme, SortedSet, SortedSetView};

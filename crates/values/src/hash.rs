//! Hashes: named values, each of which may have a deadline.

use crate::map::{Expiry, Map, MapView};

pub type Hash = Map<true>;
pub type HashView<'a> = MapView<'a, true>;

impl Hash {
    /// Adds or replaces a field, and returns whether it is new.
    #[inline]
    pub fn set(&mut self, name: &[u8], value: &[u8], expiry: Expiry) -> bool {
        self.put(name, value, expiry)
    }
}

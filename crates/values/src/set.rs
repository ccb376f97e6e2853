//! Sets of distinct members.

use crate::Item;
use crate::map::{Expiry, Map, MapView};

pub type Set = Map<false>;
pub type SetView<'a> = MapView<'a, false>;

impl Set {
    /// Returns whether the member is new.
    #[inline]
    pub fn insert(&mut self, member: &[u8]) -> bool {
        self.put(member, b"", Expiry::Never)
    }
}

impl<'a> SetView<'a> {
    #[inline]
    pub fn contains(self, member: &[u8]) -> bool {
        self.get(member).is_some()
    }

    /// The members. Text among them may spell an integer, so compare them as text.
    pub fn iter(self) -> impl Iterator<Item = Item<'a>> {
        self.fields().map(|field| field.name)
    }
}

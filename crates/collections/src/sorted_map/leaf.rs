//! A leaf: a short run of items and its reference count in one allocation.

use std::iter;
use std::ops::Range;

use triomphe::{Arc, HeaderSlice};

/// Slots in use come first and are all `Some`. Most items have a niche, so the option is free.
pub(super) type Slot<K, V> = Option<(K, V)>;

#[inline]
pub(super) fn pair<K, V>(slot: &Slot<K, V>) -> (&K, &V) {
    let (key, value) = slot.as_ref().expect("a slot in use holds an item");
    (key, value)
}

/// The header counts the slots in use.
type Slots<K, V> = HeaderSlice<usize, [Slot<K, V>]>;

pub(super) struct Leaf<K, V>(Arc<Slots<K, V>>);

impl<K, V> Clone for Leaf<K, V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K, V> Leaf<K, V> {
    #[inline]
    pub fn slots(&self) -> &[Slot<K, V>] {
        &self.0.slice[..self.0.header]
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.header
    }

    pub fn capacity(&self) -> usize {
        self.0.slice.len()
    }

    /// How many items have keys for which `is_low` holds.
    #[inline]
    pub fn count_low(&self, is_low: &impl Fn(&K) -> bool) -> usize {
        self.slots().partition_point(|slot| is_low(pair(slot).0))
    }
}

impl<K: Clone, V: Clone> Leaf<K, V> {
    pub fn single(item: (K, V)) -> Self {
        Self::collect(iter::once(Some(item)), 1)
    }

    fn collect(mut slots: impl ExactSizeIterator<Item = Slot<K, V>>, capacity: usize) -> Self {
        let len = slots.len();
        Self(Arc::from_header_and_iter(len, (0..capacity).map(|_| slots.next().flatten())))
    }

    #[inline]
    fn unshared(&mut self) -> &mut Slots<K, V> {
        if !self.0.is_unique() {
            *self = Self::collect(self.slots().iter().cloned(), self.capacity());
        }
        Arc::get_mut(&mut self.0).expect("the leaf was just unshared")
    }

    #[inline]
    pub fn item_mut(&mut self, index: usize) -> (&K, &mut V) {
        let (key, value) = self.unshared().slice[index].as_mut().expect("the index is in use");
        (key, value)
    }

    pub fn insert(&mut self, index: usize, item: (K, V)) {
        let len = self.len();
        if len == self.capacity() {
            // Tiny maps are common, so they get no spare room.
            *self =
                self.split_off(0, if len < 4 { len + 1 } else { (len + 1).next_power_of_two() });
        }
        let slots = self.unshared();
        slots.slice[len] = Some(item);
        slots.slice[index..=len].rotate_right(1);
        slots.header += 1;
    }

    pub fn remove(&mut self, index: usize) -> (K, V) {
        let item = self.unshared().slice[index].take().expect("the index is in use");
        self.remove_range(index..index + 1);
        item
    }

    pub fn remove_range(&mut self, range: Range<usize>) {
        let slots = self.unshared();
        slots.slice[range.clone()].fill_with(|| None);
        slots.slice[range.start..slots.header].rotate_left(range.len());
        slots.header -= range.len();
        let len = slots.header;
        if len > 0 && len * 4 <= self.capacity() {
            *self = self.split_off(0, len.next_power_of_two() * 2);
        }
    }

    /// Moves the items from `index` on into a new leaf.
    pub fn split_off(&mut self, index: usize, capacity: usize) -> Self {
        let slots = self.unshared();
        let len = std::mem::replace(&mut slots.header, index);
        Self::collect(slots.slice[index..len].iter_mut().map(Option::take), capacity)
    }

    pub fn append(&mut self, mut next: Self) {
        let next = next.unshared();
        for item in next.slice.iter_mut().map_while(Option::take) {
            self.insert(self.len(), item);
        }
    }
}

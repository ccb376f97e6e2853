//! Walks over a map. They keep no stack: each finds its next leaf from the root.

use super::leaf::{Slot, pair};
use super::node::Node;

pub struct Ascending<'a, K, V, S = ()> {
    root: &'a Node<K, V, S>,
    slots: &'a [Slot<K, V>],
    previous: Option<&'a K>,
}

impl<'a, K, V, S> Ascending<'a, K, V, S> {
    pub(super) fn new(root: &'a Node<K, V, S>, slots: &'a [Slot<K, V>]) -> Self {
        Self { root, slots, previous: None }
    }
}

impl<'a, K: Ord, V, S> Iterator for Ascending<'a, K, V, S> {
    type Item = (&'a K, &'a V);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.slots.is_empty() {
            let previous = self.previous.take()?;
            self.slots = self.root.suffix(&|key| key <= previous);
        }
        let item = pair(self.slots.split_off_first()?);
        self.previous = Some(item.0);
        Some(item)
    }
}

pub struct Descending<'a, K, V, S = ()>(Ascending<'a, K, V, S>);

impl<'a, K, V, S> Descending<'a, K, V, S> {
    pub(super) fn new(root: &'a Node<K, V, S>, slots: &'a [Slot<K, V>]) -> Self {
        Self(Ascending::new(root, slots))
    }
}

impl<'a, K: Ord, V, S> Iterator for Descending<'a, K, V, S> {
    type Item = (&'a K, &'a V);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let Ascending { root, slots, previous } = &mut self.0;
        if slots.is_empty() {
            let previous = previous.take()?;
            *slots = root.prefix(&|key| key < previous);
        }
        let item = pair(slots.split_off_last()?);
        *previous = Some(item.0);
        Some(item)
    }
}

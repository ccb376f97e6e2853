//! An ordered map: a B+tree whose nodes are shared between clones and copied on write.

mod iter;
mod leaf;
mod node;
#[cfg(test)]
mod tests;

use std::borrow::Borrow;
use std::fmt;
use std::ops::Bound::{self, Included, Unbounded};

pub use iter::{Ascending, Descending};
use node::{Edges, Node};

/// A fact about a run of items, such as a sum or a minimum, that the map keeps for each subtree.
pub trait Summary<K, V>: Copy {
    /// The summary of no items.
    const EMPTY: Self;

    fn of(key: &K, value: &V) -> Self;

    /// The summary of this run followed by `next`. Must be associative.
    fn then(self, next: Self) -> Self;
}

impl<K, V> Summary<K, V> for () {
    const EMPTY: Self = ();

    fn of(_: &K, _: &V) {}

    fn then(self, (): ()) {}
}

/// Cloning takes constant time; a later write copies only the nodes on its path.
pub struct SortedMap<K, V, S = ()> {
    root: Node<K, V, S>,
}

impl<K, V, S> SortedMap<K, V, S> {
    pub const fn new() -> Self {
        Self { root: Node::EMPTY }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.root.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        matches!(self.root, Node::Branch(None))
    }
}

impl<K: Ord + Clone, V: Clone, S: Summary<K, V>> SortedMap<K, V, S> {
    #[inline]
    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        let (found, value) = leaf::pair(self.root.prefix(&self.toward(key)).last()?);
        (found.borrow() == key).then_some(value)
    }

    /// Leads to the only item that could have this key. A map of one, such as most streams' groups,
    /// needs no ordering for that.
    #[inline]
    fn toward<'k, Q: Ord + ?Sized>(&self, key: &'k Q) -> impl Fn(&K) -> bool + use<'k, Q, K, V, S>
    where
        K: Borrow<Q>,
    {
        let is_single = matches!(&self.root, Node::Leaf(leaf) if leaf.len() == 1);
        move |other| is_single || other.borrow() <= key
    }

    pub fn contains_key<Q: Ord + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.get(key).is_some()
    }

    #[inline]
    pub fn first(&self) -> Option<(&K, &V)> {
        self.root.suffix(&|_| false).first().map(leaf::pair)
    }

    #[inline]
    pub fn last(&self) -> Option<(&K, &V)> {
        self.root.prefix(&|_| true).last().map(leaf::pair)
    }

    /// The last item whose key is at most `key`.
    #[inline]
    pub fn floor<Q: Ord + ?Sized>(&self, key: &Q) -> Option<(&K, &V)>
    where
        K: Borrow<Q>,
    {
        self.root.prefix(&up_to(Included(key))).last().map(leaf::pair)
    }

    /// The first item whose key is at least `key`.
    #[inline]
    pub fn ceiling<Q: Ord + ?Sized>(&self, key: &Q) -> Option<(&K, &V)>
    where
        K: Borrow<Q>,
    {
        self.iter_from(Included(key)).next()
    }

    pub fn iter(&self) -> Ascending<'_, K, V, S> {
        self.iter_from::<K>(Unbounded)
    }

    /// The items from `start` upwards.
    #[inline]
    pub fn iter_from<Q: Ord + ?Sized>(&self, start: Bound<&Q>) -> Ascending<'_, K, V, S>
    where
        K: Borrow<Q>,
    {
        Ascending::new(&self.root, self.root.suffix(&short_of(start)))
    }

    /// The items from `end` downwards.
    #[inline]
    pub fn iter_back_from<Q: Ord + ?Sized>(&self, end: Bound<&Q>) -> Descending<'_, K, V, S>
    where
        K: Borrow<Q>,
    {
        Descending::new(&self.root, self.root.prefix(&up_to(end)))
    }

    /// Returns the value that was replaced.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let (replaced, sibling) = self.root.insert(key, value, Edges::BOTH);
        if let Some(sibling) = sibling {
            self.root.grow(sibling);
        }
        replaced
    }

    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let is_match = |found: &K| found.borrow() == key;
        self.take(&up_to(Included(key)), &is_match).map(|(_, value)| value)
    }

    pub fn pop_first(&mut self) -> Option<(K, V)> {
        self.take(&|_| false, &|_| true)
    }

    pub fn pop_last(&mut self) -> Option<(K, V)> {
        self.take(&|_| true, &|_| true)
    }

    fn take(
        &mut self,
        is_low: &impl Fn(&K) -> bool,
        is_match: &impl Fn(&K) -> bool,
    ) -> Option<(K, V)> {
        let item = self.root.remove(is_low, is_match);
        self.root.shrink();
        item
    }

    /// Removes every item whose key is below `key`, whole subtrees at a time.
    pub fn remove_before<Q: Ord + ?Sized>(&mut self, key: &Q)
    where
        K: Borrow<Q>,
    {
        self.root.remove_prefix(&short_of(Included(key)));
        self.root.shrink();
    }

    /// Changes the value at `key`, and the summaries above it.
    pub fn update<Q: Ord + ?Sized, R>(
        &mut self,
        key: &Q,
        change: impl FnOnce(&mut V) -> R,
    ) -> Option<R>
    where
        K: Borrow<Q>,
    {
        self.root.update(&self.toward(key), |found, value| {
            (found.borrow() == key).then(|| change(value))
        })?
    }

    /// Changes the value of the last item whose key is at most `key`, and the summaries above it.
    pub fn update_floor<Q: Ord + ?Sized, R>(
        &mut self,
        key: &Q,
        change: impl FnOnce(&K, &mut V) -> R,
    ) -> Option<R>
    where
        K: Borrow<Q>,
    {
        self.root.update(&up_to(Included(key)), change)
    }

    /// The summary of all items.
    pub fn summary(&self) -> S {
        self.root.summary()
    }

    /// The summary of the items whose keys are below `key`: with a sum, the key's rank.
    pub fn summary_before<Q: Ord + ?Sized>(&self, key: &Q) -> S
    where
        K: Borrow<Q>,
    {
        self.root.prefix_summary(&short_of(Included(key)))
    }

    /// Summarises the items from `start` upwards and stops at the first that makes `is_reached`
    /// true, which must then stay true. Also returns the summary of the items that were passed.
    ///
    /// With a sum, `|sum| sum > rank` selects by rank. With a minimum, `|least| least <= limit`
    /// finds the next item within the limit.
    pub fn search<Q: Ord + ?Sized>(
        &self,
        start: Bound<&Q>,
        is_reached: impl Fn(S) -> bool,
    ) -> Option<(&K, &V, S)>
    where
        K: Borrow<Q>,
    {
        let mut passed = S::EMPTY;
        let (key, value) = self.root.search(&short_of(start), &is_reached, &mut passed)?;
        Some((key, value, passed))
    }
}

/// A plain reference could leave a summary out of date, so only maps without one lend it.
impl<K: Ord + Clone, V: Clone> SortedMap<K, V> {
    #[inline]
    pub fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        let (found, value) = self.root.floor_mut(&self.toward(key))?;
        (found.borrow() == key).then_some(value)
    }

    /// The last item whose key is at most `key`.
    #[inline]
    pub fn floor_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<(&K, &mut V)>
    where
        K: Borrow<Q>,
    {
        self.root.floor_mut(&up_to(Included(key)))
    }
}

/// Whether a key lies before a range that begins at `start`.
fn short_of<K: Borrow<Q>, Q: Ord + ?Sized>(start: Bound<&Q>) -> impl Fn(&K) -> bool {
    move |key| match start {
        Included(start) => key.borrow() < start,
        Bound::Excluded(start) => key.borrow() <= start,
        Unbounded => false,
    }
}

/// Whether a key lies within a range that stops at `end`.
fn up_to<K: Borrow<Q>, Q: Ord + ?Sized>(end: Bound<&Q>) -> impl Fn(&K) -> bool {
    move |key| match end {
        Included(end) => key.borrow() <= end,
        Bound::Excluded(end) => key.borrow() < end,
        Unbounded => true,
    }
}

impl<K, V, S> Default for SortedMap<K, V, S> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K, V, S> Clone for SortedMap<K, V, S> {
    fn clone(&self) -> Self {
        Self { root: self.root.clone() }
    }
}

impl<K, V, S> fmt::Debug for SortedMap<K, V, S>
where
    K: Ord + Clone + fmt::Debug,
    V: Clone + fmt::Debug,
    S: Summary<K, V>,
{
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_map().entries(self.iter()).finish()
    }
}

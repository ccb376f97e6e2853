//! The tree's nodes and the recursive halves of the map's operations.
//!
//! A position is given as a predicate `is_low`, true for the keys before it and false for the rest.

use std::mem;

use triomphe::Arc;

use super::Summary;
use super::leaf::{Leaf, Slot, pair};

/// The most items in a leaf, and the most children in a branch.
pub(super) const MAX_NODE_ITEMS: usize = 32;
/// Neighbours merge once they fit in this, which leaves room so that they don't split again at once.
const MERGED_NODE_ITEMS: usize = MAX_NODE_ITEMS * 3 / 4;

pub(super) enum Node<K, V, S> {
    Leaf(Leaf<K, V>),
    /// `None` is the root of an empty map. A variant of its own would cost a third word.
    Branch(Option<Arc<Branch<K, V, S>>>),
}

#[derive(Clone)]
pub(super) struct Branch<K, V, S> {
    /// Items in all leaves below.
    len: usize,
    pub children: Vec<Child<K, V, S>>,
}

#[derive(Clone)]
pub(super) struct Child<K, V, S> {
    first_key: K,
    summary: S,
    pub node: Node<K, V, S>,
}

/// Whether a node lies on the tree's left and right edges.
#[derive(Clone, Copy)]
pub(super) struct Edges {
    left: bool,
    right: bool,
}

impl Edges {
    pub const BOTH: Self = Self { left: true, right: true };

    /// Where to cut a full node that grows at `index`. Keys that arrive in order, in either
    /// direction, leave full nodes behind.
    fn cut(self, index: usize) -> usize {
        match index {
            MAX_NODE_ITEMS if self.right => MAX_NODE_ITEMS,
            0 if self.left => 0,
            _ => MAX_NODE_ITEMS / 2,
        }
    }
}

impl<K, V, S> Clone for Node<K, V, S> {
    fn clone(&self) -> Self {
        match self {
            Self::Leaf(leaf) => Self::Leaf(leaf.clone()),
            Self::Branch(branch) => Self::Branch(branch.clone()),
        }
    }
}

impl<K, V, S> Node<K, V, S> {
    pub const EMPTY: Self = Self::Branch(None);

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Leaf(leaf) => leaf.len(),
            Self::Branch(branch) => branch.as_ref().map_or(0, |branch| branch.len),
        }
    }

    /// The node's own items or children.
    pub fn width(&self) -> usize {
        match self {
            Self::Leaf(leaf) => leaf.len(),
            Self::Branch(branch) => branch.as_ref().map_or(0, |branch| branch.children.len()),
        }
    }

    /// The items just before a position, as far as they share a leaf.
    #[inline]
    pub fn prefix(&self, is_low: &impl Fn(&K) -> bool) -> &[Slot<K, V>] {
        let mut node = self;
        loop {
            match node {
                Self::Leaf(leaf) => return &leaf.slots()[..leaf.count_low(is_low)],
                Self::Branch(Some(branch)) => node = &branch.children[branch.route(is_low)].node,
                Self::Branch(None) => return &[],
            }
        }
    }

    /// The items just after a position, as far as they share a leaf.
    pub fn suffix(&self, is_low: &impl Fn(&K) -> bool) -> &[Slot<K, V>] {
        match self {
            Self::Leaf(leaf) => &leaf.slots()[leaf.count_low(is_low)..],
            Self::Branch(Some(branch)) => branch.children[branch.route(is_low)..]
                .iter()
                .map(|child| child.node.suffix(is_low))
                .find(|slots| !slots.is_empty())
                .unwrap_or_default(),
            Self::Branch(None) => &[],
        }
    }
}

impl<K: Ord + Clone, V: Clone, S: Summary<K, V>> Node<K, V, S> {
    fn branch(children: Vec<Child<K, V, S>>) -> Self {
        Self::Branch(Some(Arc::new(Branch { len: count_items(&children), children })))
    }

    fn first_key(&self) -> &K {
        match self {
            Self::Leaf(leaf) => pair(&leaf.slots()[0]).0,
            Self::Branch(Some(branch)) => &branch.children[0].first_key,
            Self::Branch(None) => unreachable!("only a root is empty"),
        }
    }

    pub fn summary(&self) -> S {
        match self {
            _ if size_of::<S>() == 0 => S::EMPTY,
            Self::Leaf(leaf) => summarise_slots(leaf.slots()),
            Self::Branch(Some(branch)) => summarise_children(&branch.children),
            Self::Branch(None) => S::EMPTY,
        }
    }

    pub fn prefix_summary(&self, is_low: &impl Fn(&K) -> bool) -> S {
        let Self::Branch(Some(branch)) = self else { return summarise_slots(self.prefix(is_low)) };
        let index = branch.route(is_low);
        summarise_children(&branch.children[..index])
            .then(branch.children[index].node.prefix_summary(is_low))
    }

    pub fn search(
        &self,
        is_low: &impl Fn(&K) -> bool,
        is_reached: &impl Fn(S) -> bool,
        passed: &mut S,
    ) -> Option<(&K, &V)> {
        let Self::Branch(Some(branch)) = self else {
            let mut items = self.suffix(is_low).iter().map(pair);
            return items
                .find(|(key, value)| !pass::<K, V, S>(passed, S::of(key, value), is_reached));
        };
        branch.children[branch.route(is_low)..].iter().find_map(|child| {
            let is_passed =
                !is_low(&child.first_key) && pass::<K, V, S>(passed, child.summary, is_reached);
            if is_passed { None } else { child.node.search(is_low, is_reached, passed) }
        })
    }

    /// Returns the replaced value, and the new right sibling if this node had to split.
    pub fn insert(&mut self, key: K, value: V, edges: Edges) -> (Option<V>, Option<Self>) {
        match self {
            Self::Leaf(leaf) => {
                let index = leaf.count_low(&|other| *other < key);
                if leaf.slots().get(index).is_some_and(|slot| *pair(slot).0 == key) {
                    return (Some(mem::replace(leaf.item_mut(index).1, value)), None);
                }
                if leaf.len() < MAX_NODE_ITEMS {
                    leaf.insert(index, (key, value));
                    return (None, None);
                }
                let cut = edges.cut(index);
                let mut right = leaf.split_off(cut, MAX_NODE_ITEMS);
                if index < cut || cut == 0 {
                    leaf.insert(index, (key, value));
                } else {
                    right.insert(index - cut, (key, value));
                }
                (None, Some(Self::Leaf(right)))
            }
            Self::Branch(Some(branch)) => Arc::make_mut(branch).insert(key, value, edges),
            Self::Branch(None) => {
                *self = Self::Leaf(Leaf::single((key, value)));
                (None, None)
            }
        }
    }

    /// Puts a new root above this one and its sibling.
    pub fn grow(&mut self, sibling: Self) {
        let old_root = mem::replace(self, Self::EMPTY);
        *self = Self::branch(vec![Child::new(old_root), Child::new(sibling)]);
    }

    /// Drops the levels that a root no longer needs.
    pub fn shrink(&mut self) {
        while let Self::Branch(Some(branch)) = self
            && let [only] = &branch.children[..]
        {
            *self = only.node.clone();
        }
        if self.width() == 0 {
            *self = Self::EMPTY;
        }
    }

    /// Removes the last low item, or the first item if none is low, provided that it matches.
    pub fn remove(
        &mut self,
        is_low: &impl Fn(&K) -> bool,
        is_match: &impl Fn(&K) -> bool,
    ) -> Option<(K, V)> {
        match self {
            Self::Leaf(leaf) => {
                let index = leaf.count_low(is_low).saturating_sub(1);
                is_match(pair(&leaf.slots()[index]).0).then(|| leaf.remove(index))
            }
            Self::Branch(branch) => {
                let branch = Arc::make_mut(branch.as_mut()?);
                let index = branch.route(is_low);
                let item = branch.children[index].node.remove(is_low, is_match)?;
                branch.len -= 1;
                branch.repair(index);
                Some(item)
            }
        }
    }

    pub fn remove_prefix(&mut self, is_low: &impl Fn(&K) -> bool) {
        match self {
            Self::Leaf(leaf) => leaf.remove_range(0..leaf.count_low(is_low)),
            Self::Branch(Some(branch)) => {
                let branch = Arc::make_mut(branch);
                branch.children.drain(..branch.route(is_low));
                branch.children[0].node.remove_prefix(is_low);
                branch.len = count_items(&branch.children);
                branch.repair(0);
            }
            Self::Branch(None) => {}
        }
    }

    /// Changes the last low item.
    pub fn update<R>(
        &mut self,
        is_low: &impl Fn(&K) -> bool,
        change: impl FnOnce(&K, &mut V) -> R,
    ) -> Option<R> {
        match self {
            Self::Leaf(leaf) => {
                let (key, value) = leaf.item_mut(leaf.count_low(is_low).checked_sub(1)?);
                Some(change(key, value))
            }
            Self::Branch(branch) => {
                let branch = Arc::make_mut(branch.as_mut()?);
                let index = branch.route(is_low);
                let child = &mut branch.children[index];
                let result = child.node.update(is_low, change)?;
                child.summary = child.node.summary();
                Some(result)
            }
        }
    }

    /// Takes over the contents of the next node on the same level.
    fn append(&mut self, next: Self) {
        match (self, next) {
            (Self::Leaf(leaf), Self::Leaf(next)) => leaf.append(next),
            (Self::Branch(Some(branch)), Self::Branch(Some(next))) => {
                let (branch, next) = (Arc::make_mut(branch), Arc::unwrap_or_clone(next));
                branch.len += next.len;
                branch.children.extend(next.children);
            }
            _ => unreachable!("all leaves are equally deep"),
        }
    }
}

impl<K: Clone, V: Clone> Node<K, V, ()> {
    #[inline]
    pub fn floor_mut(&mut self, is_low: &impl Fn(&K) -> bool) -> Option<(&K, &mut V)> {
        let mut node = self;
        loop {
            match node {
                Self::Leaf(leaf) => {
                    return Some(leaf.item_mut(leaf.count_low(is_low).checked_sub(1)?));
                }
                Self::Branch(branch) => {
                    let branch = Arc::make_mut(branch.as_mut()?);
                    let index = branch.route(is_low);
                    node = &mut branch.children[index].node;
                }
            }
        }
    }
}

impl<K, V, S> Branch<K, V, S> {
    /// The child that holds the last low key, or the first child if no key is low.
    #[inline]
    fn route(&self, is_low: &impl Fn(&K) -> bool) -> usize {
        self.children[1..].partition_point(|child| is_low(&child.first_key))
    }
}

impl<K: Ord + Clone, V: Clone, S: Summary<K, V>> Branch<K, V, S> {
    fn insert(&mut self, key: K, value: V, edges: Edges) -> (Option<V>, Option<Node<K, V, S>>) {
        let index = self.route(&|other| *other <= key);
        let child_edges = Edges {
            left: edges.left && index == 0,
            right: edges.right && index + 1 == self.children.len(),
        };
        let (replaced, sibling) = self.children[index].node.insert(key, value, child_edges);
        self.children[index].refresh();
        self.len += usize::from(replaced.is_none());
        let Some(sibling) = sibling.map(Child::new) else { return (replaced, None) };
        if self.children.len() < MAX_NODE_ITEMS {
            self.children.insert(index + 1, sibling);
            return (None, None);
        }
        let cut = edges.cut(if index == 0 { 0 } else { index + 1 }).max(1);
        let mut right = Vec::with_capacity(MAX_NODE_ITEMS);
        right.extend(self.children.drain(cut..));
        match (index + 1).checked_sub(cut) {
            Some(index) => right.insert(index, sibling),
            None => self.children.insert(index + 1, sibling),
        }
        let right = Node::branch(right);
        self.len -= right.len();
        (None, Some(right))
    }

    /// Tidies up around a child that has lost items.
    fn repair(&mut self, index: usize) {
        let width = self.children[index].node.width();
        if width == 0 {
            self.children.remove(index);
            return;
        }
        let fits = |other: &usize| {
            let other = self.children.get(*other);
            other.is_some_and(|other| width + other.node.width() <= MERGED_NODE_ITEMS)
        };
        let mut index = index;
        if width < MERGED_NODE_ITEMS
            && let Some(other) = [index.wrapping_sub(1), index + 1].into_iter().find(fits)
        {
            index = index.min(other);
            let next = self.children.remove(index + 1);
            self.children[index].node.append(next.node);
        }
        self.children[index].refresh();
    }
}

impl<K: Ord + Clone, V: Clone, S: Summary<K, V>> Child<K, V, S> {
    fn new(node: Node<K, V, S>) -> Self {
        Self { first_key: node.first_key().clone(), summary: node.summary(), node }
    }

    fn refresh(&mut self) {
        if self.first_key != *self.node.first_key() {
            self.first_key = self.node.first_key().clone();
        }
        self.summary = self.node.summary();
    }
}

/// Adds `next` to `passed`, unless that reaches the goal.
fn pass<K, V, S: Summary<K, V>>(passed: &mut S, next: S, is_reached: &impl Fn(S) -> bool) -> bool {
    let joined = passed.then(next);
    let is_passed = !is_reached(joined);
    if is_passed {
        *passed = joined;
    }
    is_passed
}

fn count_items<K, V, S>(children: &[Child<K, V, S>]) -> usize {
    children.iter().map(|child| child.node.len()).sum()
}

fn summarise_slots<K, V, S: Summary<K, V>>(slots: &[Slot<K, V>]) -> S {
    slots.iter().map(pair).fold(S::EMPTY, |summary, (key, value)| summary.then(S::of(key, value)))
}

fn summarise_children<K, V, S: Summary<K, V>>(children: &[Child<K, V, S>]) -> S {
    children.iter().fold(S::EMPTY, |summary, child| summary.then(child.summary))
}

//! A large sorted set: a counted copy-on-write B+tree whose leaves are runs.
//!
//! ```text
//! score, rank ──► branches ──┐
//!                            ├─► leaf number ──► shelf ──► run
//! member ───────► index ─────┘
//! ```

use std::ops::Range;

use smallvec::SmallVec;
use triomphe::Arc;

use super::Found;
use super::element::{Element, Encoded, MemberHash};
use super::index::{Entry, Index};
use super::run::{Run, Spot};
use super::shelf::{COUNTER_BYTES, Leaf, LeafId, Shelf};
use crate::Item;

const MAX_LINKS: usize = 32;
/// A leaf of short members splits at this size, since a write moves about half of it.
const LEAF_BYTES: usize = 1024 - COUNTER_BYTES;
/// A leaf of long members holds this many, so that they share its fixed cost...
const LEAF_ELEMENTS: usize = 16;
/// ...unless that would take more than this.
const MAX_LEAF_BYTES: usize = 32 << 10;
const MAX_LEAF_ELEMENTS: usize = 96;
/// Neighbours merge when they have at most this many elements, or links, between them.
const MERGE_ENTRIES: usize = 12;
/// An element's share of the index and of its leaf's planes and spare room, roughly.
const ELEMENT_OVERHEAD_BYTES: usize = 18;

fn fits_leaf(elements: usize, bytes: usize) -> bool {
    let max_bytes = if elements <= LEAF_ELEMENTS { MAX_LEAF_BYTES } else { LEAF_BYTES };
    elements == 1 || elements <= MAX_LEAF_ELEMENTS && bytes <= max_bytes
}

/// Above every element to its left, and at most any to its right. It need not be an element.
#[derive(Clone, Default)]
struct Bound {
    score: f64,
    member: SmallVec<[u8; 24]>,
}

impl Bound {
    /// The shortest one.
    fn between(low: Element, high: Element) -> Self {
        let (mut low_digits, mut high_digits) = (itoa::Buffer::new(), itoa::Buffer::new());
        let (below, member) =
            (low.member.text(&mut low_digits), high.member.text(&mut high_digits));
        let shared = || below.iter().zip(member).take_while(|(low, high)| low == high).count();
        let len = if low.score == high.score { shared() + 1 } else { 0 };
        Self { score: high.score, member: SmallVec::from_slice(&member[..len]) }
    }

    #[inline(always)]
    fn as_element(&self) -> Element<'_> {
        Element { member: Item::Text(&self.member), score: self.score }
    }
}

/// A subtree. The bound of a branch's first link means nothing.
#[derive(Clone)]
struct Link {
    bound: Bound,
    len: usize,
    child: Child,
}

#[derive(Clone)]
enum Child {
    Leaf(LeafId),
    Branch(Arc<Vec<Link>>),
}

/// The last link whose bound `is_low`, or else the first.
#[inline(always)]
fn link_toward(links: &[Link], is_low: impl Fn(Element) -> bool) -> usize {
    let is_low = |link: &Link| is_low(link.bound.as_element());
    let last = links.len() - 1;
    if last == 0 || is_low(&links[last]) { last } else { links[1..last].partition_point(is_low) }
}

/// The link that holds `rank`, which becomes the rank within it. `len` counts all of them.
#[inline]
fn link_at(links: &[Link], len: usize, rank: &mut usize) -> usize {
    let (mut at, mut first) = if *rank < len / 2 { (0, 0) } else { (links.len(), len) };
    while first > *rank {
        at -= 1;
        first -= links[at].len;
    }
    while first + links[at].len <= *rank {
        first += links[at].len;
        at += 1;
    }
    *rank -= first;
    at
}

fn total_len(links: &[Link]) -> usize {
    links.iter().map(|link| link.len).sum()
}

#[derive(Clone)]
pub(super) struct Tree {
    root: Link,
    leaves: Leaves,
}

/// The leaves, with the index that follows their elements.
#[derive(Clone, Default)]
struct Leaves {
    shelf: Shelf,
    index: Index,
    element_bytes: usize,
}

/// An element on its way down.
struct Insertion<'a> {
    member: &'a [u8],
    new: &'a Encoded<'a>,
    /// The leaf that the index still names for the member, if it had another score.
    indexed_at: Option<LeafId>,
    /// Whether the way has kept to the tree's left edge, and to its right one.
    is_first: bool,
    is_last: bool,
}

/// What to remove. The index entry of a single member is left to the caller.
enum Removal<'a> {
    Member(&'a [u8], Found),
    /// As many of these as lie in the first one's leaf.
    Ranks {
        first: usize,
        count: usize,
    },
}

impl Tree {
    pub(super) fn new<'a>(elements: impl Iterator<Item = Element<'a>>) -> Self {
        let mut leaves = Leaves::default();
        let child = Child::Leaf(leaves.shelf.add(Leaf::with_room(LEAF_BYTES)));
        let mut tree = Self { root: Link { bound: Bound::default(), len: 0, child }, leaves };
        for element in elements {
            let new = Encoded::new(element, element.hash());
            tree.put(element.member.text(&mut itoa::Buffer::new()), &new, None);
        }
        tree
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.root.len
    }

    pub(super) fn element_bytes(&self) -> usize {
        self.leaves.element_bytes
    }

    pub(super) fn bytes(&self) -> usize {
        let links = self.leaves.shelf.len() * (size_of::<Link>() + size_of::<Leaf>());
        self.element_bytes() + self.len() * ELEMENT_OVERHEAD_BYTES + links
    }

    #[inline]
    pub(super) fn find(&self, member: Item, hash: MemberHash) -> Option<Found> {
        self.leaves.index.find(hash.position, |id| self.leaves.warm_run(id).find(member, hash, id))
    }

    /// The run below the last bound that `is_low`, and the rank of its first element.
    #[inline]
    pub(super) fn seek(&self, is_low: impl Fn(Element) -> bool) -> (Run<'_>, usize) {
        let (mut link, mut earlier) = (&self.root, 0);
        loop {
            match &link.child {
                Child::Leaf(id) => return (self.leaves.warm_run(*id), earlier),
                Child::Branch(links) => {
                    let at = link_toward(links, &is_low);
                    earlier += total_len(&links[..at]);
                    link = &links[at];
                }
            }
        }
    }

    /// The run that holds a rank, and the rank of its first element.
    pub(super) fn run_at(&self, rank: usize) -> (Run<'_>, usize) {
        let (mut link, mut within) = (&self.root, rank);
        loop {
            match &link.child {
                Child::Leaf(id) => return (self.leaves.warm_run(*id), rank - within),
                Child::Branch(links) => link = &links[link_at(links, link.len, &mut within)],
            }
        }
    }

    pub(super) fn scan<'a>(
        &'a self,
        from: u32,
        count: usize,
        mut visit: impl FnMut(Element<'a>),
    ) -> Option<u32> {
        let (mut entries, mut next) = (Vec::new(), Some(from));
        while let Some(from) = next.filter(|_| entries.len() < count) {
            next = self.leaves.index.scan(from, count - entries.len(), &mut entries);
        }
        // Members with equal entries are all found through the first.
        entries.sort_unstable();
        entries.dedup();
        for entry in entries {
            let run = self.leaves.warm_run(entry.leaf());
            let tagged = run.tagged(MemberHash { position: entry.position() }.tag());
            tagged.filter(|it| it.hash().position == entry.position()).for_each(&mut visit);
        }
        next
    }

    /// Adds an element, in place of the member's `old` one.
    pub(super) fn put(&mut self, member: &[u8], new: &Encoded, old: Option<Found>) {
        if let Some(old) = old {
            self.take(Removal::Member(member, old));
        }
        let indexed_at = old.map(|old| old.leaf);
        let insertion = Insertion { member, new, indexed_at, is_first: true, is_last: true };
        if let Some(right) = self.leaves.insert_below(&mut self.root, insertion) {
            let (len, links) = (self.root.len + right.len, vec![self.root.clone(), right]);
            self.root =
                Link { bound: Bound::default(), len, child: Child::Branch(Arc::new(links)) };
        }
    }

    pub(super) fn remove(&mut self, member: &[u8], hash: MemberHash, found: Found) {
        self.leaves.index.remove(Entry::new(hash.position, found.leaf));
        self.take(Removal::Member(member, found));
    }

    pub(super) fn remove_ranks(&mut self, ranks: Range<usize>) {
        let mut count = ranks.len();
        while count > 0 {
            count -= self.take(Removal::Ranks { first: ranks.start, count });
        }
    }

    fn take(&mut self, removal: Removal) -> usize {
        let removed = self.leaves.remove_below(&mut self.root, removal);
        while let Child::Branch(links) = &self.root.child
            && let [only] = &links[..]
        {
            self.root = only.clone();
        }
        removed
    }
}

impl Leaves {
    #[inline]
    fn warm_run(&self, id: LeafId) -> Run<'_> {
        let leaf = self.shelf.get(id);
        leaf.warm();
        leaf.run()
    }

    /// Returns the new right neighbour, if the subtree had to split.
    fn insert_below(&mut self, link: &mut Link, mut insertion: Insertion) -> Option<Link> {
        link.len += 1;
        let right = match &mut link.child {
            Child::Leaf(id) => self.insert_in_leaf(id, &insertion)?,
            Child::Branch(links) => {
                let (links, score) = (Arc::make_mut(links), insertion.new.score);
                let at = link_toward(links, |bound| bound.is_at_most(score, insertion.member));
                insertion.is_first &= at == 0;
                insertion.is_last &= at + 1 == links.len();
                let right = self.insert_below(&mut links[at], insertion)?;
                links.insert(at + 1, right);
                let upper = (links.len() == MAX_LINKS).then(|| links.split_off(MAX_LINKS / 2))?;
                links.shrink_to_fit();
                let (bound, len) = (upper[0].bound.clone(), total_len(&upper));
                Link { bound, len, child: Child::Branch(Arc::new(upper)) }
            }
        };
        link.len -= right.len;
        Some(right)
    }

    #[inline]
    fn insert_in_leaf(&mut self, id: &mut LeafId, insertion: &Insertion) -> Option<Link> {
        let &Insertion { member, new, is_first, is_last, .. } = insertion;
        self.element_bytes += new.size();
        let leaf = self.shelf.get_mut(*id);
        if !is_last {
            leaf.warm();
        }
        let run = leaf.run();
        let spot = run.partition(|other| other.is_before(new.score, member));
        let fits = fits_leaf(run.len() + 1, run.bytes_with(new));
        // Elements that come in order start a new leaf, and leave a full one behind.
        let right = if !fits && is_last && spot.position == run.len() {
            self.start_leaf(insertion)
        } else if !fits && is_first && spot.position == 0 {
            std::mem::replace(id, self.start_leaf(insertion))
        } else {
            leaf.insert(spot, new);
            self.note_leaf(insertion, *id);
            (!fits).then(|| self.split_leaf(*id))?
        };
        let (low, high) = (self.shelf.get(*id).run(), self.shelf.get(right).run());
        let bound = Bound::between(low.at(low.len() - 1), high.at(0));
        Some(Link { bound, len: high.len(), child: Child::Leaf(right) })
    }

    #[inline]
    fn note_leaf(&mut self, insertion: &Insertion, id: LeafId) {
        let position = insertion.new.hash.position;
        match insertion.indexed_at {
            None => self.index.insert(Entry::new(position, id)),
            Some(old) if old != id => self.index.redirect(Entry::new(position, old), id),
            Some(_) => {}
        }
    }

    fn start_leaf(&mut self, insertion: &Insertion) -> LeafId {
        let mut leaf = Leaf::with_room(LEAF_BYTES);
        leaf.insert(Spot::default(), insertion.new);
        let id = self.shelf.add(leaf);
        self.note_leaf(insertion, id);
        id
    }

    /// Moves the upper half to a new leaf.
    fn split_leaf(&mut self, id: LeafId) -> LeafId {
        let leaf = self.shelf.get_mut(id);
        let (run, len) = (leaf.run(), leaf.run().len());
        let moved = warm_entries(&self.index, run.elements(len / 2..len), id);
        let (lower, upper) = (Leaf::of(run, 0..len / 2), Leaf::of(run, len / 2..len));
        *leaf = lower;
        let upper = self.shelf.add(upper);
        moved.into_iter().for_each(|entry| self.index.redirect(entry, upper));
        upper
    }

    /// Returns how many elements went.
    fn remove_below(&mut self, link: &mut Link, mut removal: Removal) -> usize {
        let removed = match &mut link.child {
            Child::Leaf(id) => self.remove_in_leaf(*id, &removal),
            Child::Branch(links) => {
                let links = Arc::make_mut(links);
                let at = match &mut removal {
                    Removal::Ranks { first, .. } => link_at(links, link.len, first),
                    Removal::Member(member, found) => {
                        link_toward(links, |bound| bound.is_at_most(found.score, member))
                    }
                };
                let removed = self.remove_below(&mut links[at], removal);
                if links[at].len == 0 {
                    if let Child::Leaf(id) = links.remove(at).child {
                        self.shelf.take(id);
                    }
                } else if width(&links[at]) < MERGE_ENTRIES {
                    self.merge(links, at + 1);
                    self.merge(links, at);
                }
                removed
            }
        };
        link.len -= removed;
        removed
    }

    #[inline]
    fn remove_in_leaf(&mut self, id: LeafId, removal: &Removal) -> usize {
        let leaf = self.shelf.get_mut(id);
        let positions = match *removal {
            Removal::Member(_, Found { position, .. }) => position..position + 1,
            Removal::Ranks { first, count } => {
                let positions = first..leaf.run().len().min(first + count);
                let entries = warm_entries(&self.index, leaf.run().elements(positions.clone()), id);
                entries.iter().for_each(|&entry| self.index.remove(entry));
                positions
            }
        };
        self.element_bytes -= leaf.run().element_bytes();
        leaf.remove(positions.clone());
        self.element_bytes += leaf.run().element_bytes();
        positions.len()
    }

    /// Merges the link at `right` into the one before it, if both are there and small.
    fn merge(&mut self, links: &mut Vec<Link>, right: usize) {
        let Some([low, high]) = links.get_mut(right.saturating_sub(1)..=right) else { return };
        if width(low) + width(high) > MERGE_ENTRIES {
            return;
        }
        match (&mut low.child, &high.child) {
            (Child::Branch(lower), Child::Branch(upper)) => {
                let lower = Arc::make_mut(lower);
                lower.push(Link { bound: high.bound.clone(), ..upper[0].clone() });
                lower.extend_from_slice(&upper[1..]);
            }
            (&mut Child::Leaf(lower), &Child::Leaf(upper)) => {
                let bytes = |id| self.shelf.get(id).run().element_bytes();
                if bytes(lower) + bytes(upper) > MAX_LEAF_BYTES / 2 {
                    return;
                }
                let (emptied, leaf) = (self.shelf.take(upper), self.shelf.get_mut(lower));
                for element in emptied.run().elements(0..high.len) {
                    let hash = element.hash();
                    leaf.insert(leaf.run().end(), &Encoded::new(element, hash));
                    self.index.redirect(Entry::new(hash.position, upper), lower);
                }
            }
            _ => unreachable!("leaves lie at one depth"),
        }
        low.len += high.len;
        links.remove(right);
    }
}

/// The number of elements or links right below a link.
#[inline]
fn width(link: &Link) -> usize {
    if let Child::Branch(links) = &link.child { links.len() } else { link.len }
}

/// The index entries of elements in the leaf `id`. Their cache misses overlap.
#[inline]
fn warm_entries<'a>(
    index: &Index,
    elements: impl Iterator<Item = Element<'a>>,
    id: LeafId,
) -> SmallVec<[Entry; LEAF_ELEMENTS]> {
    let positions = elements.map(|element| element.hash().position);
    positions.inspect(|&at| index.warm(at)).map(|at| Entry::new(at, id)).collect()
}

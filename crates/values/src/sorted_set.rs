//! Members in the order of their scores, and then of their bytes.
//!
//! A small set is one [run](run) of packed elements. A large one is a [tree](tree) of such runs,
//! with a hash [index](index) that says which run holds a member. Either way a member is stored
//! once, beside its neighbours in the order.

mod element;
mod index;
mod run;
mod shelf;
#[cfg(test)]
mod tests;
mod tree;

use std::ops::Range;

use crate::{Collection, Item, Pool, View, reserve_snugly};
pub use element::Element;
use element::{Encoded, MemberHash};
use run::Run;
use tree::Tree;

const MAX_PACKED_ELEMENTS: usize = 128;
const MAX_PACKED_BYTES: usize = 16 << 10;
/// A tree is packed again at this fraction of both limits, so that no set flips to and fro.
const REPACK_DIVISOR: usize = 4;
/// Removing fewer elements than this is quick however it is done.
const MIN_REBUILD_ELEMENTS: usize = 1024;

/// An end of the order, to read or take from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extreme {
    Min,
    Max,
}

/// No score is NaN, and -0 is kept as 0.
#[derive(Clone)]
pub struct SortedSet(Form<Vec<u8>, Box<Tree>>);

#[derive(Clone, Copy)]
pub struct SortedSetView<'a>(Form<&'a [u8], &'a Tree>);

#[derive(Clone, Copy)]
enum Form<P, T> {
    Packed(P),
    Tree(T),
}

impl Default for SortedSet {
    fn default() -> Self {
        Self(Form::Packed(Vec::new()))
    }
}

impl SortedSet {
    /// Returns the member's earlier score.
    #[inline]
    pub fn insert(&mut self, member: &[u8], score: f64) -> Option<f64> {
        self.update(member, |_| Some(score))
    }

    /// Gives a member the score, if any, that `decide` makes of its present one, which is returned.
    #[inline]
    pub fn update(
        &mut self,
        member: &[u8],
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) -> Option<f64> {
        let (item, hash) = (Item::of(member), MemberHash::of(member));
        let found = self.view().find(item, hash);
        let old = found.map(|found| found.score);
        if let Some(score) = decide(old).filter(|&score| Some(score) != old) {
            self.put(member, &Encoded::new(Element { member: item, score }, hash), found);
        }
        old
    }

    fn put(&mut self, member: &[u8], new: &Encoded, old: Option<Found>) {
        let bytes = match &mut self.0 {
            Form::Packed(bytes) => bytes,
            Form::Tree(tree) => return tree.put(member, new, old),
        };
        if let Some(Found { position, .. }) = old {
            remove_packed(bytes, position..position + 1);
        }
        let run = Run::new(bytes);
        let (len, grown_len) = (bytes.len(), run.bytes_with(new));
        if run.len() == MAX_PACKED_ELEMENTS || grown_len > MAX_PACKED_BYTES {
            let mut tree = Box::new(Tree::new(run.elements(0..run.len())));
            tree.put(member, new, None);
            self.0 = Form::Tree(tree);
            return;
        }
        let spot = run.partition(|other| other.is_before(new.score, member));
        reserve_snugly(bytes, grown_len - len);
        bytes.resize(grown_len, 0);
        run::insert(bytes, len, spot, new);
    }

    /// Returns the member's score.
    pub fn remove(&mut self, member: &[u8]) -> Option<f64> {
        let hash = MemberHash::of(member);
        let found = self.view().find(Item::of(member), hash)?;
        match &mut self.0 {
            Form::Packed(bytes) => remove_packed(bytes, found.position..found.position + 1),
            Form::Tree(tree) => tree.remove(member, hash, found),
        }
        self.shrink();
        Some(found.score)
    }

    /// Takes time for the elements that go or for those that stay, whichever is quicker. In the
    /// second case it drops the old tree, so a caller in a hurry keeps a clone to drop elsewhere.
    pub fn remove_ranks(&mut self, ranks: Range<usize>) {
        let len = self.view().len();
        assert!(ranks.end <= len, "ranks lie within the set");
        if ranks.len() >= MIN_REBUILD_ELEMENTS.max((len - ranks.len()) * 2) {
            let kept = [0..ranks.start, ranks.end..len].map(|r| self.view().range(r, Extreme::Min));
            *self = kept.into_iter().flatten().collect();
            return;
        }
        match &mut self.0 {
            _ if ranks.is_empty() => {}
            Form::Packed(bytes) => remove_packed(bytes, ranks),
            Form::Tree(tree) => tree.remove_ranks(ranks),
        }
        self.shrink();
    }

    fn shrink(&mut self) {
        match &mut self.0 {
            // A buffer that is only lent for the command stays as it is.
            Form::Packed(bytes) if bytes.len() <= collections::MAX_INLINE_BYTES => {}
            Form::Packed(bytes) if bytes.len() * 2 < bytes.capacity() => *bytes = bytes.clone(),
            Form::Tree(tree)
                if tree.len() <= MAX_PACKED_ELEMENTS / REPACK_DIVISOR
                    && tree.element_bytes() <= MAX_PACKED_BYTES / REPACK_DIVISOR =>
            {
                *self = self.view().iter().collect();
            }
            _ => {}
        }
    }
}

fn remove_packed(bytes: &mut Vec<u8>, positions: Range<usize>) {
    let len = run::remove(bytes, positions);
    bytes.truncate(len);
}

impl<'a> FromIterator<Element<'a>> for SortedSet {
    /// Quickest for elements that come in order, upwards or downwards.
    fn from_iter<I: IntoIterator<Item = Element<'a>>>(elements: I) -> Self {
        let mut set = Self::default();
        for Element { member, score } in elements {
            set.insert(member.text(&mut itoa::Buffer::new()), score);
        }
        set
    }
}

/// Where a member lies.
#[derive(Clone, Copy)]
struct Found {
    leaf: shelf::LeafId,
    position: usize,
    score: f64,
}

impl<'a> SortedSetView<'a> {
    #[inline]
    fn find(self, member: Item, hash: MemberHash) -> Option<Found> {
        match self.0 {
            Form::Packed(bytes) => Run::new(bytes).find(member, hash, 0),
            Form::Tree(tree) => tree.find(member, hash),
        }
    }

    #[inline]
    pub fn score(self, member: &[u8]) -> Option<f64> {
        Some(self.find(Item::of(member), MemberHash::of(member))?.score)
    }

    /// How many elements come before the member, and its score.
    pub fn rank(self, member: &[u8]) -> Option<(usize, f64)> {
        let Found { position, score, .. } = self.find(Item::of(member), MemberHash::of(member))?;
        let earlier = match self.0 {
            Form::Packed(_) => 0,
            Form::Tree(tree) => tree.seek(|bound| bound.is_at_most(score, member)).1,
        };
        Some((earlier + position, score))
    }

    /// The number of elements at the start of the order whose scores are `is_low`.
    pub fn count_scores(self, is_low: impl Fn(f64) -> bool) -> usize {
        self.count(|element| is_low(element.score))
    }

    /// The number of elements at the start of the order whose members are `is_low`. It has a
    /// meaning only if the members are in order too, as they are when all scores are equal.
    pub fn count_members(self, is_low: impl Fn(&[u8]) -> bool) -> usize {
        let is_low = |element: Element| is_low(element.member.text(&mut itoa::Buffer::new()));
        let Form::Tree(tree) = self.0 else { return self.count(is_low) };
        let score = self.at(0).score;
        if score == self.at(tree.len() - 1).score {
            // The tree's bounds may have other scores, from elements that have gone.
            return self.count(|it| it.score < score || it.score == score && is_low(it));
        }
        let (mut low, mut high) = (0, tree.len());
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if is_low(self.at(middle)) { (middle + 1, high) } else { (low, middle) };
        }
        low
    }

    fn count(self, is_low: impl Fn(Element) -> bool) -> usize {
        let (run, earlier) = match self.0 {
            Form::Packed(bytes) => (Run::new(bytes), 0),
            Form::Tree(tree) => tree.seek(&is_low),
        };
        earlier + run.partition(is_low).position
    }

    /// The run that holds a rank, and the rank of its first element.
    fn run_at(self, rank: usize) -> (Run<'a>, usize) {
        match self.0 {
            Form::Packed(bytes) => (Run::new(bytes), 0),
            Form::Tree(tree) => tree.run_at(rank),
        }
    }

    /// What OBJECT ENCODING calls the form that is nearest to this one.
    pub fn encoding(self) -> &'static str {
        if let Form::Packed(_) = self.0 { "listpack" } else { "skiplist" }
    }

    /// The element at a rank within the set.
    pub fn at(self, rank: usize) -> Element<'a> {
        let (run, first) = self.run_at(rank);
        run.at(rank - first)
    }

    pub fn iter(self) -> Elements<'a> {
        self.range(0..self.len(), Extreme::Min)
    }

    /// The elements at ranks within the set, starting at the end that `from` names.
    #[inline]
    pub fn range(self, ranks: Range<usize>, from: Extreme) -> Elements<'a> {
        Elements { set: self, ranks, from, run: run::Elements::default() }
    }

    /// Visits about `count` elements from `cursor` on. Returns where to go on, or `None` at the
    /// end. A member that is present throughout a whole scan is visited at least once.
    pub fn scan(self, cursor: u32, count: usize, visit: impl FnMut(Element<'a>)) -> Option<u32> {
        match self.0 {
            Form::Tree(tree) => tree.scan(cursor, count, visit),
            Form::Packed(_) => {
                self.iter().for_each(visit);
                None
            }
        }
    }
}

#[derive(Clone)]
pub struct Elements<'a> {
    set: SortedSetView<'a>,
    /// What is left after `run`.
    ranks: Range<usize>,
    from: Extreme,
    run: run::Elements<'a>,
}

impl Elements<'_> {
    fn enter_next_run(&mut self) {
        let Range { start, end } = self.ranks;
        let (run, first) = self.set.run_at(if self.from == Extreme::Min { start } else { end - 1 });
        let taken = start.max(first)..end.min(first + run.len());
        self.run = run.elements(taken.start - first..taken.end - first);
        self.ranks = if self.from == Extreme::Min { taken.end..end } else { start..taken.start };
    }
}

impl<'a> Iterator for Elements<'a> {
    type Item = Element<'a>;

    #[inline]
    fn next(&mut self) -> Option<Element<'a>> {
        if self.run.len() == 0 && !self.ranks.is_empty() {
            self.enter_next_run();
        }
        if self.from == Extreme::Min { self.run.next() } else { self.run.next_back() }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.run.len() + self.ranks.len();
        (len, Some(len))
    }
}

impl ExactSizeIterator for Elements<'_> {}

impl View for SortedSetView<'_> {
    #[inline]
    fn len(self) -> usize {
        match self.0 {
            Form::Packed(bytes) => Run::new(bytes).len(),
            Form::Tree(tree) => tree.len(),
        }
    }

    fn bytes(self) -> usize {
        match self.0 {
            Form::Packed(bytes) => bytes.len(),
            Form::Tree(tree) => tree.bytes(),
        }
    }

    #[inline]
    fn warm(self) {
        match self.0 {
            Form::Packed(bytes) => run::warm(bytes),
            Form::Tree(tree) => collections::prefetch(tree),
        }
    }
}

impl Pool for SortedSet {
    type Element<'a> = Element<'a>;

    fn is_quick_to_pick(_: SortedSetView) -> bool {
        true
    }

    fn pick<'a>(view: Self::View<'a>, index: usize) -> Self::Element<'a> {
        view.at(index)
    }

    fn walk<'a>(view: Self::View<'a>, from: usize) -> impl Iterator<Item = Self::Element<'a>> {
        view.range(from..view.len(), Extreme::Min)
    }
}

impl Collection for SortedSet {
    type View<'a> = SortedSetView<'a>;

    #[inline]
    fn view(&self) -> SortedSetView<'_> {
        SortedSetView(match &self.0 {
            Form::Packed(bytes) => Form::Packed(bytes),
            Form::Tree(tree) => Form::Tree(tree),
        })
    }

    #[inline]
    fn packed(&self) -> Option<&[u8]> {
        if let Form::Packed(bytes) = &self.0 { Some(bytes) } else { None }
    }

    #[inline]
    fn view_packed(bytes: &[u8]) -> SortedSetView<'_> {
        SortedSetView(Form::Packed(bytes))
    }

    #[inline]
    fn from_packed(bytes: Vec<u8>) -> Self {
        Self(Form::Packed(bytes))
    }

    #[inline]
    fn into_packed(self) -> Option<Vec<u8>> {
        if let Form::Packed(bytes) = self.0 { Some(bytes) } else { None }
    }

    fn from_view(view: SortedSetView) -> Self {
        Self(match view.0 {
            Form::Packed(bytes) => Form::Packed(bytes.to_vec()),
            Form::Tree(tree) => Form::Tree(Box::new(tree.clone())),
        })
    }
}

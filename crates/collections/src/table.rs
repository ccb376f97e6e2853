//! A hash table of byte-string keys that never pauses to grow and clones in constant time.
//!
//! It is a trie over the leading bits of each key's hash, whose leaves are bounded
//! [segments](segment). A write copies only the shared nodes on its path. A scan runs in hash
//! order, which no growth or shrinkage changes.

mod record;
mod segment;
#[cfg(test)]
mod tests;

use std::hash::{BuildHasher, Hasher};
use std::num::NonZeroU16;
use std::sync::LazyLock;

use triomphe::Arc;

pub use record::{MAX_INLINE_BYTES, Record, Stored};
use segment::Segment;

const FANOUT_BITS: u32 = 4;
const FANOUT: usize = 1 << FANOUT_BITS;
/// A branch with this few keys becomes one segment again.
const MERGE_KEYS: usize = 16;

/// A key's hash under this process's random key, so that clients can't aim at collisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyHash(pub u64);

impl KeyHash {
    #[inline]
    pub fn of(key: &[u8]) -> Self {
        static KEYS: LazyLock<ahash::RandomState> = LazyLock::new(ahash::RandomState::new);
        let mut hasher = KEYS.build_hasher();
        hasher.write(key);
        Self(hasher.finish())
    }

    /// The key's place in a scan, on which the trie branches. Segments use the hash's other bits.
    ///
    /// Keys lie about [`FANOUT`] times as densely at the start as at the end, so a table always has
    /// segments of all sizes, and one that grows leaves its memory to another. Equal segments would
    /// all outgrow each of the allocator's sizes together, and leave its pages half empty.
    #[inline]
    fn position(self) -> u32 {
        // 3/16 x + 5/16 x² + 1/2 x⁴, which is close to (16^x - 1) / 15.
        let x = self.0 >> 32;
        let square = (x * x) >> 32;
        ((3 * x + 5 * square + ((square * square) >> 29)) / 16) as u32
    }
}

/// The child that holds `position`, in a branch below `used_bits` of it.
#[inline]
fn child_index(position: u32, used_bits: u32) -> usize {
    ((position << used_bits) >> (u32::BITS - FANOUT_BITS)) as usize
}

/// Where a key was found. It holds until the next insertion, replacement or removal.
#[derive(Clone, Copy)]
pub struct Place {
    hash: KeyHash,
    /// Records follow the index, so this is never zero, and an optional place fits two registers.
    offset: NonZeroU16,
}

impl Place {
    #[inline]
    fn new(hash: KeyHash, offset: u16) -> Self {
        Self { hash, offset: NonZeroU16::new(offset).expect("records follow the index") }
    }
}

/// Maps keys to short inline values or to objects, each with an optional deadline.
#[derive(Clone)]
pub struct Table<V>(Node<V>);

#[derive(Clone)]
enum Node<V> {
    Leaf(Segment<V>),
    /// `None` is the empty table. Folding it in here keeps a node at two words.
    Branch(Option<Arc<Branch<V>>>),
}

#[derive(Clone)]
struct Branch<V> {
    len: usize,
    children: [Table<V>; FANOUT],
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self(Node::Branch(None))
    }
}

impl<V: Clone> Table<V> {
    pub fn len(&self) -> usize {
        match &self.0 {
            Node::Leaf(segment) => segment.len(),
            Node::Branch(branch) => branch.as_ref().map_or(0, |branch| branch.len),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        matches!(self.0, Node::Branch(None))
    }

    #[inline]
    pub fn find(&self, key: &[u8], hash: KeyHash) -> Option<Place> {
        let segment = self.segment(hash)?;
        Some(Place::new(hash, segment.find(hash, |offset| segment.key(offset) == key)?))
    }

    /// Finds a record that `matches`, among those that may have this hash.
    #[inline]
    pub fn find_by(&self, hash: KeyHash, matches: impl Fn(&Record<V>) -> bool) -> Option<Place> {
        let segment = self.segment(hash)?;
        Some(Place::new(hash, segment.find(hash, |offset| matches(&segment.record(offset)))?))
    }

    /// The value that probably belongs to this hash, found without comparing keys. It is for warming
    /// the cache: a loop of these has no branch to wait for, so their misses overlap.
    #[inline]
    pub fn guess(&self, hash: KeyHash) -> Option<Stored<'_, &V>> {
        self.segment(hash)?.guess(hash)
    }

    /// Loads the start of the segment for this hash into the cache.
    #[inline]
    pub fn warm(&self, hash: KeyHash) {
        std::hint::black_box(self.segment(hash).map(Segment::len));
    }

    #[inline(always)]
    pub fn at(&self, place: Place) -> Record<'_, V> {
        self.segment(place.hash).expect("a place lies in a segment").record(place.offset.get())
    }

    /// As [`at`](Self::at), for the value alone.
    #[inline(always)]
    pub fn value(&self, place: Place) -> Stored<'_, &V> {
        self.segment(place.hash).expect("a place lies in a segment").value(place.offset.get())
    }

    /// The record's object, unless its value is inline.
    #[inline(always)]
    pub fn object_mut(&mut self, place: Place) -> Option<&mut V> {
        let (leaf, _) = self.leaf_mut(place.hash, 0);
        leaf.as_segment().object_mut(place.offset.get())
    }

    /// Adds a key that the table doesn't hold.
    pub fn insert(
        &mut self,
        key: &[u8],
        hash: KeyHash,
        value: Stored<V>,
        deadline: Option<i64>,
    ) -> Place {
        let (mut leaf, mut used_bits) = self.leaf_mut(hash, 1);
        let bytes = record::encoded_len(key, &value, deadline);
        while let Node::Leaf(segment) = &mut leaf.0
            && !segment.reserve(bytes)
        {
            // One more than it holds, for the key on its way down.
            let len = segment.len() + 1;
            let children = segment.split(|hash| child_index(hash.position(), used_bits));
            let children = children.map(|child| child.map_or_else(Self::default, Self::leaf));
            leaf.0 = Node::Branch(Some(Arc::new(Branch { len, children })));
            let Node::Branch(Some(branch)) = &mut leaf.0 else { unreachable!() };
            leaf = &mut Arc::make_mut(branch).children[child_index(hash.position(), used_bits)];
            used_bits += FANOUT_BITS;
        }
        if leaf.is_empty() {
            *leaf = Self::leaf(Segment::with_room(1, bytes));
        }
        Place::new(hash, leaf.as_segment().insert(key, hash, value, deadline))
    }

    /// Gives the key at `place` a new value and deadline. Returns the object that it displaced.
    #[inline]
    pub fn replace(
        &mut self,
        place: &mut Place,
        key: &[u8],
        value: Stored<V>,
        deadline: Option<i64>,
    ) -> Option<V> {
        let (leaf, _) = self.leaf_mut(place.hash, 0);
        leaf.as_segment().overwrite(place.offset.get(), value, deadline).unwrap_or_else(|value| {
            let displaced = self.remove(*place);
            *place = self.insert(key, place.hash, value, deadline);
            displaced
        })
    }

    /// The bytes of an inline value that has the same tag, length and deadline as `like`.
    #[inline(always)]
    pub fn inline_mut(
        &mut self,
        place: Place,
        like: &Stored<V>,
        deadline: Option<i64>,
    ) -> Option<&mut [u8]> {
        self.leaf_mut(place.hash, 0).0.as_segment().inline_mut(place.offset.get(), like, deadline)
    }

    /// Removes a key, and returns its object if it had one.
    pub fn remove(&mut self, place: Place) -> Option<V> {
        self.remove_below(place, 0)
    }

    fn remove_below(&mut self, place: Place, used_bits: u32) -> Option<V> {
        let Node::Branch(Some(branch)) = &mut self.0 else {
            let segment = self.as_segment();
            let object = segment.remove(place.hash, place.offset.get());
            if segment.len() == 0 {
                *self = Self::default();
            }
            return object;
        };
        let branch = Arc::make_mut(branch);
        branch.len -= 1;
        let child = &mut branch.children[child_index(place.hash.position(), used_bits)];
        let object = child.remove_below(place, used_bits + FANOUT_BITS);
        if branch.len <= MERGE_KEYS {
            let mut merged = Self::default();
            self.for_each(&mut |record| {
                let hash = KeyHash::of(record.key);
                merged.insert(record.key, hash, record.value.cloned(), record.deadline);
            });
            *self = merged;
        }
        object
    }

    /// The size of the segment that a write at `hash` would have to copy, because a clone has it.
    pub fn shared_bytes(&self, hash: KeyHash) -> Option<usize> {
        let (mut table, mut used_bits, mut is_shared) = (self, 0, false);
        while let Node::Branch(Some(branch)) = &table.0 {
            is_shared |= !branch.is_unique();
            table = &branch.children[child_index(hash.position(), used_bits)];
            used_bits += FANOUT_BITS;
        }
        let Node::Leaf(segment) = &table.0 else { return None };
        (is_shared || segment.is_shared()).then(|| segment.allocated_bytes())
    }

    /// Takes out the segment for `hash`, or else any segment, as a table that may only be walked.
    pub fn take_segment(&mut self, hash: Option<KeyHash>) -> Option<Self> {
        self.take_below(hash, 0)
    }

    fn take_below(&mut self, hash: Option<KeyHash>, used_bits: u32) -> Option<Self> {
        let Node::Branch(Some(branch)) = &mut self.0 else {
            return Some(std::mem::take(self)).filter(|taken| !taken.is_empty());
        };
        let branch = Arc::make_mut(branch);
        let child = match hash {
            Some(hash) => &mut branch.children[child_index(hash.position(), used_bits)],
            None => branch.children.iter_mut().find(|child| !child.is_empty())?,
        };
        let taken = child.take_below(hash, used_bits + FANOUT_BITS)?;
        branch.len -= taken.len();
        if branch.len == 0 {
            *self = Self::default();
        }
        Some(taken)
    }

    pub fn for_each<'a>(&'a self, visit: &mut impl FnMut(Record<'a, V>)) {
        match &self.0 {
            Node::Leaf(segment) => segment.records().for_each(visit),
            Node::Branch(None) => {}
            Node::Branch(Some(branch)) => branch.children.iter().for_each(|c| c.for_each(visit)),
        }
    }

    /// The record at `index` in some order that holds until the next write. It is for random picks.
    pub fn nth(&self, index: usize) -> Option<Record<'_, V>> {
        let (segment, index) = self.segment_holding(index)?;
        segment.nth_indexed(index)
    }

    /// The records from `index` on, in the order of [`for_each`](Self::for_each).
    pub fn iter_from(&self, index: usize) -> impl Iterator<Item = Record<'_, V>> {
        let mut next = index;
        let segments = std::iter::from_fn(move || {
            let (segment, passed) = self.segment_holding(next)?;
            next += segment.len() - passed;
            Some(segment.records().skip(passed))
        });
        segments.flatten()
    }

    /// The segment with the record at `index`, and how many of its records come before that one.
    fn segment_holding(&self, mut index: usize) -> Option<(&Segment<V>, usize)> {
        match &self.0 {
            Node::Leaf(segment) => (index < segment.len()).then_some((segment, index)),
            Node::Branch(branch) => {
                for child in &branch.as_ref()?.children {
                    match index.checked_sub(child.len()) {
                        Some(later) => index = later,
                        None => return child.segment_holding(index),
                    }
                }
                None
            }
        }
    }

    /// Visits about `budget` records from the position `from` on, and subtracts them from it.
    /// Returns where to go on, or `None` at the end. A key that is present throughout a whole
    /// scan is visited exactly once.
    pub fn scan<'a>(
        &'a self,
        from: u32,
        budget: &mut usize,
        visit: &mut impl FnMut(Record<'a, V>),
    ) -> Option<u32> {
        self.scan_below(0, from, budget, visit)
    }

    fn scan_below<'a>(
        &'a self,
        used_bits: u32,
        from: u32,
        budget: &mut usize,
        visit: &mut impl FnMut(Record<'a, V>),
    ) -> Option<u32> {
        match &self.0 {
            Node::Leaf(segment) if from == 0 && segment.len() <= *budget => {
                *budget -= segment.len();
                segment.records().for_each(visit);
                None
            }
            Node::Leaf(segment) => {
                let placed = segment.records().map(|r| (KeyHash::of(r.key).position(), r));
                let mut due: Vec<_> = placed.filter(|(position, _)| *position >= from).collect();
                let stop = (due.len() > *budget)
                    .then(|| due.select_nth_unstable_by_key(*budget, |(position, _)| *position).1.0)
                    // Keys that tie at the very start go together, or the scan would never advance.
                    .and_then(|stop| if stop == from { stop.checked_add(1) } else { Some(stop) });
                due.retain(|(position, _)| stop.is_none_or(|stop| *position < stop));
                *budget = budget.saturating_sub(due.len());
                due.into_iter().for_each(|(_, record)| visit(record));
                stop
            }
            Node::Branch(branch) => {
                let children = &branch.as_ref()?.children[child_index(from, used_bits)..];
                let starts = std::iter::once(from).chain(std::iter::repeat(0));
                let mut scans = children.iter().zip(starts);
                scans.find_map(|(c, from)| {
                    c.scan_below(used_bits + FANOUT_BITS, from, budget, visit)
                })
            }
        }
    }

    fn leaf(segment: Segment<V>) -> Self {
        Self(Node::Leaf(segment))
    }

    #[inline(always)]
    fn segment(&self, hash: KeyHash) -> Option<&Segment<V>> {
        let (mut table, mut used_bits) = (self, 0);
        loop {
            match &table.0 {
                Node::Leaf(segment) => return Some(segment),
                Node::Branch(branch) => {
                    table = &branch.as_ref()?.children[child_index(hash.position(), used_bits)];
                    used_bits += FANOUT_BITS;
                }
            }
        }
    }

    /// Walks to the segment or empty node for `hash`, counting `added` keys on the way.
    #[inline(always)]
    fn leaf_mut(&mut self, hash: KeyHash, added: usize) -> (&mut Self, u32) {
        let (mut table, mut used_bits) = (self, 0);
        while let Node::Branch(Some(_)) = table.0 {
            let Node::Branch(Some(branch)) = &mut table.0 else { unreachable!() };
            let branch = Arc::make_mut(branch);
            if added > 0 {
                branch.len += added;
            }
            table = &mut branch.children[child_index(hash.position(), used_bits)];
            used_bits += FANOUT_BITS;
        }
        (table, used_bits)
    }

    #[inline]
    fn as_segment(&mut self) -> &mut Segment<V> {
        let Node::Leaf(segment) = &mut self.0 else { panic!("a place lies in a segment") };
        segment
    }
}

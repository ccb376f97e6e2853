//! Which leaf holds a member, by 32 bits of its hash.
//!
//! The index has no copy of a member: the leaf confirms a match. So an entry is one word, and
//! several may be equal. A copy-on-write trie over the hash's leading bits leads to a bounded
//! segment, in which entries lie in about the order of their hashes, by linear probing.

use collections::prefetch;
use triomphe::Arc;

use super::shelf::{COUNTER_BYTES, LeafId};
use crate::collection::snug_size;

const FANOUT_BITS: u32 = 4;
const FANOUT: usize = 1 << FANOUT_BITS;
/// A full segment with this many entries splits. It bounds every copy and rebuild.
const SPLIT_ENTRIES: usize = 1024;
/// A branch with this few entries becomes one segment again.
const MERGE_ENTRIES: usize = 128;
const MIN_SLOTS: usize = 15;

/// A hash's position above a leaf's number. No leaf has the highest number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry(u64);

impl Entry {
    const VACANT: Self = Self(u64::MAX);

    #[inline]
    pub(super) fn new(position: u32, leaf: LeafId) -> Self {
        Self(u64::from(position) << 32 | u64::from(leaf))
    }

    #[inline]
    pub(super) fn position(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline]
    pub(super) fn leaf(self) -> LeafId {
        self.0 as LeafId
    }
}

#[derive(Clone)]
pub(super) struct Index {
    len: usize,
    node: Node,
}

#[derive(Clone)]
enum Node {
    Segment(Arc<[Entry]>),
    Branch(Arc<[Index; FANOUT]>),
}

/// Which of `choices` a position belongs to, once `used_bits` of it have led there.
#[inline]
fn pick(position: u32, used_bits: u32, choices: usize) -> usize {
    ((u64::from(position << used_bits) * choices as u64) >> 32) as usize
}

#[inline]
fn after(slot: usize, slots: usize) -> usize {
    if slot + 1 == slots { 0 } else { slot + 1 }
}

/// The first slot that holds `wanted`, from the home of `position` on.
#[inline]
fn slot_of(slots: &[Entry], used_bits: u32, position: u32, wanted: Entry) -> usize {
    let mut slot = pick(position, used_bits, slots.len());
    while slots[slot] != wanted {
        assert!(slots[slot] != Entry::VACANT, "every element has an entry");
        slot = after(slot, slots.len());
    }
    slot
}

#[inline]
fn place(slots: &mut [Entry], used_bits: u32, entry: Entry) {
    slots[slot_of(slots, used_bits, entry.position(), Entry::VACANT)] = entry;
}

#[inline]
fn unshared(slots: &mut Arc<[Entry]>) -> &mut [Entry] {
    if !slots.is_unique() {
        *slots = Arc::from(&slots[..]);
    }
    Arc::get_mut(slots).expect("just made unique")
}

impl Default for Index {
    fn default() -> Self {
        Self::empty_segment(0)
    }
}

impl Index {
    /// A segment that `len` entries will fill to at most a half.
    fn empty_segment(len: usize) -> Self {
        let bytes = snug_size(COUNTER_BYTES + MIN_SLOTS.max(len * 2) * size_of::<Entry>());
        let slots = (bytes - COUNTER_BYTES) / size_of::<Entry>();
        Self { len, node: Node::Segment(std::iter::repeat_n(Entry::VACANT, slots).collect()) }
    }

    fn for_each(&self, visit: &mut impl FnMut(Entry)) {
        match &self.node {
            Node::Segment(slots) => {
                slots.iter().copied().filter(|&entry| entry != Entry::VACANT).for_each(visit);
            }
            Node::Branch(children) => children.iter().for_each(|child| child.for_each(visit)),
        }
    }

    /// Becomes one segment of a fitting size.
    fn rebuild(&mut self, used_bits: u32) {
        let mut rebuilt = Self::empty_segment(self.len);
        let slots = rebuilt.slots_mut();
        self.for_each(&mut |entry| place(slots, used_bits, entry));
        *self = rebuilt;
    }

    fn split(&mut self, used_bits: u32) {
        let child_of = |entry: Entry| pick(entry.position(), used_bits, FANOUT);
        let mut lens = [0; FANOUT];
        self.for_each(&mut |entry| lens[child_of(entry)] += 1);
        let mut children = lens.map(Self::empty_segment);
        let slots = &mut children.each_mut().map(Self::slots_mut);
        self.for_each(&mut |entry| place(slots[child_of(entry)], used_bits + FANOUT_BITS, entry));
        self.node = Node::Branch(Arc::new(children));
    }

    #[inline]
    fn slots_mut(&mut self) -> &mut [Entry] {
        let Node::Segment(slots) = &mut self.node else { unreachable!("a segment") };
        unshared(slots)
    }

    /// The segment for a position, and the bits that led to it.
    #[inline]
    fn segment(&self, position: u32) -> (&[Entry], u32) {
        let (mut index, mut used_bits) = (self, 0);
        loop {
            match &index.node {
                Node::Segment(slots) => return (slots, used_bits),
                Node::Branch(children) => index = &children[pick(position, used_bits, FANOUT)],
            }
            used_bits += FANOUT_BITS;
        }
    }

    /// Walks to the segment for a position, and lets `visit` change each node on the way.
    #[inline]
    fn segment_mut(
        &mut self,
        position: u32,
        visit: impl Fn(&mut Self, u32),
    ) -> (&mut [Entry], u32) {
        let (mut index, mut used_bits) = (self, 0);
        loop {
            visit(index, used_bits);
            index = match &mut index.node {
                Node::Segment(slots) => return (unshared(slots), used_bits),
                Node::Branch(children) => {
                    &mut Arc::make_mut(children)[pick(position, used_bits, FANOUT)]
                }
            };
            used_bits += FANOUT_BITS;
        }
    }

    #[inline]
    pub(super) fn warm(&self, position: u32) {
        let (slots, used_bits) = self.segment(position);
        prefetch(&slots[0]);
        prefetch(&slots[pick(position, used_bits, slots.len())]);
    }

    /// Tries the leaves that have a member at this position.
    #[inline]
    pub(super) fn find<T>(
        &self,
        position: u32,
        try_leaf: impl Fn(LeafId) -> Option<T>,
    ) -> Option<T> {
        let (slots, used_bits) = self.segment(position);
        let mut slot = pick(position, used_bits, slots.len());
        while slots[slot] != Entry::VACANT {
            if slots[slot].position() == position
                && let Some(found) = try_leaf(slots[slot].leaf())
            {
                return Some(found);
            }
            slot = after(slot, slots.len());
        }
        None
    }

    #[inline]
    pub(super) fn insert(&mut self, entry: Entry) {
        let (slots, used_bits) = self.segment_mut(entry.position(), |index, used_bits| {
            if matches!(&index.node, Node::Segment(slots) if index.len * 4 >= slots.len() * 3) {
                let can_split = index.len >= SPLIT_ENTRIES && used_bits + FANOUT_BITS < u32::BITS;
                if can_split { index.split(used_bits) } else { index.rebuild(used_bits) }
            }
            index.len += 1;
        });
        place(slots, used_bits, entry);
    }

    /// Notes that a member has moved to another leaf.
    #[inline]
    pub(super) fn redirect(&mut self, old: Entry, leaf: LeafId) {
        let (slots, used_bits) = self.segment_mut(old.position(), |_, _| {});
        slots[slot_of(slots, used_bits, old.position(), old)] = Entry::new(old.position(), leaf);
    }

    pub(super) fn remove(&mut self, entry: Entry) {
        let (slots, used_bits) = self.segment_mut(entry.position(), |index, used_bits| {
            let is_sparse = match &index.node {
                Node::Segment(slots) => slots.len() > MIN_SLOTS.max(index.len * 6),
                Node::Branch(_) => index.len <= MERGE_ENTRIES,
            };
            if is_sparse {
                index.rebuild(used_bits);
            }
            index.len -= 1;
        });
        // Later entries close the gap if their probes passed it, so that none is cut off.
        let mut gap = slot_of(slots, used_bits, entry.position(), entry);
        let mut slot = after(gap, slots.len());
        while slots[slot] != Entry::VACANT {
            let home = pick(slots[slot].position(), used_bits, slots.len());
            if slot.wrapping_sub(home) >= slot.wrapping_sub(gap) {
                slots[gap] = slots[slot];
                gap = slot;
            }
            slot = after(slot, slots.len());
        }
        slots[gap] = Entry::VACANT;
    }

    /// Collects the entries of the positions from `from` up to the one returned, which are about
    /// `count` or fewer. `None` is the end.
    pub(super) fn scan(&self, from: u32, count: usize, found: &mut Vec<Entry>) -> Option<u32> {
        let (slots, used_bits) = self.segment(from);
        let width = 1u64 << (u32::BITS - used_bits);
        let wanted_slots = count.saturating_mul(2).clamp(1, slots.len()) as u64;
        let end = u64::from(from) + (width * wanted_slots).div_ceil(slots.len() as u64);
        let last = (end - 1).min(u64::from(from) | (width - 1)) as u32;
        let [first_home, last_home] = [from, last].map(|at| pick(at, used_bits, slots.len()));
        let probed = slots[first_home..].iter().chain(&slots[..first_home]).zip(first_home..);
        let probed = probed.take_while(|&(&it, slot)| slot < last_home || it != Entry::VACANT);
        let is_due = |it: &Entry| *it != Entry::VACANT && (from..=last).contains(&it.position());
        found.extend(probed.map(|(&entry, _)| entry).filter(is_due));
        last.checked_add(1)
    }
}

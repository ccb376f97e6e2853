//! A tree's leaves, by numbers that last.
//!
//! Both the tree and the index name a leaf. Neither can point at it, because a write moves a leaf
//! that a clone shares. So leaves lie in a copy-on-write trie over their numbers.

use std::ops::Range;

use triomphe::Arc;

use super::element::Encoded;
use super::run::{self, Run, Spot};
use crate::collection::snug_size;

const FANOUT_BITS: u32 = 5;
const FANOUT: usize = 1 << FANOUT_BITS;
/// What an `Arc` puts before the bytes.
pub(super) const COUNTER_BYTES: usize = size_of::<usize>();
/// Leaves smaller than this aren't worth shrinking.
const MIN_SHRINK_BYTES: usize = 256;

pub(super) type LeafId = u32;

/// A run in a shared allocation, with room to grow.
#[derive(Clone)]
pub(super) struct Leaf {
    room: Arc<[u8]>,
    len: usize,
}

impl Leaf {
    pub(super) fn with_room(bytes: usize) -> Self {
        let bytes = snug_size(COUNTER_BYTES + bytes) - COUNTER_BYTES;
        Self { room: std::iter::repeat_n(0, bytes).collect(), len: 0 }
    }

    /// A leaf of some of a run's elements.
    pub(super) fn of(run: Run, positions: Range<usize>) -> Self {
        let len = run.bytes_of(positions.clone());
        let mut leaf = Self { len, ..Self::with_room(len) };
        run.copy(positions, leaf.room_mut(len));
        leaf
    }

    #[inline]
    pub(super) fn run(&self) -> Run<'_> {
        Run::new(&self.room[..self.len])
    }

    #[inline]
    pub(super) fn warm(&self) {
        run::warm(&self.room[..self.len]);
    }

    #[inline]
    pub(super) fn insert(&mut self, spot: Spot, new: &Encoded) {
        let (len, grown_len) = (self.len, self.run().bytes_with(new));
        run::insert(self.room_mut(grown_len), len, spot, new);
        self.len = grown_len;
    }

    #[inline]
    pub(super) fn remove(&mut self, positions: Range<usize>) {
        self.len = run::remove(self.room_mut(self.len), positions);
        if self.len > 0 && self.room.len() > MIN_SHRINK_BYTES.max(self.len * 2) {
            self.reallocate(self.len);
        }
    }

    #[inline]
    fn room_mut(&mut self, bytes: usize) -> &mut [u8] {
        if bytes > self.room.len() || !self.room.is_unique() {
            self.reallocate(bytes);
        }
        &mut Arc::get_mut(&mut self.room).expect("just made unique")[..bytes]
    }

    fn reallocate(&mut self, bytes: usize) {
        let mut moved = Self { len: self.len, ..Self::with_room(bytes) };
        moved.room_mut(self.len).copy_from_slice(&self.room[..self.len]);
        *self = moved;
    }
}

#[derive(Clone, Default)]
enum Slot {
    #[default]
    Vacant,
    Leaf(Leaf),
    /// The slots below, and the number of leaves in them.
    Row(Arc<[Slot; FANOUT]>, u32),
}

impl Slot {
    fn leaves(&self) -> usize {
        match self {
            Self::Vacant => 0,
            Self::Leaf(_) => 1,
            Self::Row(_, leaves) => *leaves as usize,
        }
    }

    /// Puts a leaf at the lowest free one of the numbers below, which have `bits` bits.
    fn add(&mut self, bits: u32, leaf: Leaf) -> LeafId {
        let Some(bits) = bits.checked_sub(FANOUT_BITS) else {
            *self = Self::Leaf(leaf);
            return 0;
        };
        if let Self::Vacant = self {
            *self = Self::Row(Arc::default(), 0);
        }
        let Self::Row(row, leaves) = self else { unreachable!("leaves lie at one depth") };
        *leaves += 1;
        let free = row.iter().position(|slot| slot.leaves() < 1 << bits).expect("a free number");
        (free as LeafId) << bits | Arc::make_mut(row)[free].add(bits, leaf)
    }

    fn take(&mut self, bits: u32, id: LeafId) -> Leaf {
        let Self::Row(row, leaves) = self else {
            let Self::Leaf(leaf) = std::mem::take(self) else { panic!("a leaf has this number") };
            return leaf;
        };
        let bits = bits - FANOUT_BITS;
        let leaf = Arc::make_mut(row)[digit(id, bits)].take(bits, id);
        *leaves -= 1;
        if *leaves == 0 {
            *self = Self::Vacant;
        }
        leaf
    }
}

#[inline]
fn digit(id: LeafId, lower_bits: u32) -> usize {
    (id >> lower_bits) as usize % FANOUT
}

#[derive(Clone, Default)]
pub(super) struct Shelf {
    root: Slot,
    /// How many bits a number has.
    bits: u32,
}

impl Shelf {
    pub(super) fn len(&self) -> usize {
        self.root.leaves()
    }

    pub(super) fn add(&mut self, leaf: Leaf) -> LeafId {
        if self.len() == 1 << self.bits {
            let mut row = <[Slot; FANOUT]>::default();
            row[0] = std::mem::take(&mut self.root);
            self.root = Slot::Row(Arc::new(row), 1 << self.bits);
            self.bits += FANOUT_BITS;
        }
        self.root.add(self.bits, leaf)
    }

    pub(super) fn take(&mut self, id: LeafId) -> Leaf {
        self.root.take(self.bits, id)
    }

    #[inline]
    pub(super) fn get(&self, id: LeafId) -> &Leaf {
        let (mut slot, mut bits) = (&self.root, self.bits);
        while let Slot::Row(row, _) = slot {
            bits -= FANOUT_BITS;
            slot = &row[digit(id, bits)];
        }
        let Slot::Leaf(leaf) = slot else { panic!("a leaf has this number") };
        leaf
    }

    #[inline]
    pub(super) fn get_mut(&mut self, id: LeafId) -> &mut Leaf {
        let (mut slot, mut bits) = (&mut self.root, self.bits);
        while let Slot::Row(row, _) = slot {
            bits -= FANOUT_BITS;
            slot = &mut Arc::make_mut(row)[digit(id, bits)];
        }
        let Slot::Leaf(leaf) = slot else { panic!("a leaf has this number") };
        leaf
    }
}

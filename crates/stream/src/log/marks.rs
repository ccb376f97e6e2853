//! Which rows of a block are deleted.

use std::ops::Range;

use super::block::MAX_BLOCK_ENTRIES;

/// One bit for each row, lowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marks(pub [u64; MAX_BLOCK_ENTRIES / 64]);

impl Marks {
    pub const NONE: Self = Self([0; _]);

    #[inline]
    pub(super) fn contains(&self, row: usize) -> bool {
        self.0[row / 64] >> (row % 64) & 1 == 1
    }

    pub(super) fn insert(&mut self, row: usize) {
        self.0[row / 64] |= 1 << (row % 64);
    }

    pub(super) fn count(&self) -> usize {
        self.count_before(MAX_BLOCK_ENTRIES)
    }

    pub(super) fn count_before(&self, row: usize) -> usize {
        let below = |word: usize| !u64::MAX.unbounded_shl(row.saturating_sub(word * 64) as u32);
        self.0
            .iter()
            .enumerate()
            .map(|(word, bits)| (bits & below(word)).count_ones() as usize)
            .sum()
    }

    #[inline]
    pub(super) fn live_rows(&self, rows: Range<usize>) -> impl DoubleEndedIterator<Item = usize> {
        rows.filter(|&row| !self.contains(row))
    }

    /// The unmarked row that has `rank` unmarked rows before it.
    #[inline]
    pub(super) fn live_row(&self, rank: usize) -> usize {
        let mut rank = rank as u32;
        for (word, bits) in self.0.iter().enumerate() {
            if rank < bits.count_zeros() {
                let live = (0..rank).fold(!bits, |live, _| live & (live - 1));
                return word * 64 + live.trailing_zeros() as usize;
            }
            rank -= bits.count_zeros();
        }
        unreachable!("the rank is below the block's live count")
    }
}

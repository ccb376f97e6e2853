//! A sorted set of rows of integers, at a few bytes a row.
//!
//! Rows lie in chunks. A chunk stores each column as its distance from the column's least value,
//! in as many bytes as the greatest distance needs, which is often one or none:
//!
//! ```text
//! rows   [1700, 0, 7] [1700, 1, 7] [1702, 0, 7]
//! bases  [1700, 0, 7]      widths [1, 1, 0]      bytes  00 00 | 00 01 | 02 00
//! ```

use std::array;
use std::ops::Bound::{Excluded, Included};

use collections::SortedMap;
use triomphe::Arc;

use crate::EntryId;

const CHUNK_ROWS: usize = 128;
/// A chunk this small looks for a neighbour to join.
const SPARSE_ROWS: usize = CHUNK_ROWS / 4;
/// Leaves room, so that a joined chunk doesn't split again at once.
const JOINED_ROWS: usize = CHUNK_ROWS - SPARSE_ROWS;
const MAX_COLUMNS: usize = 6;
/// Values are read and written as whole words, whatever their width.
const WORD_BYTES: usize = size_of::<u64>();

pub(crate) type Row<const N: usize> = [u64; N];

pub(crate) fn id_row(id: EntryId) -> Row<2> {
    [id.ms, id.seq]
}

/// Rows of `N` columns, identified and ordered by the first `K`.
#[derive(Clone, Default)]
pub(crate) struct PackedSet<const K: usize, const N: usize = K> {
    /// No chunk is empty. Its key is at most its first row's, and above all earlier rows'.
    chunks: SortedMap<Row<K>, Arc<Chunk<N>>>,
}

fn key_of<const K: usize, const N: usize>(row: &Row<N>) -> Row<K> {
    array::from_fn(|column| row[column])
}

impl<const K: usize, const N: usize> PackedSet<K, N> {
    pub fn first(&self) -> Option<Row<N>> {
        self.chunks.first().map(|(_, chunk)| chunk.row(0))
    }

    pub fn last(&self) -> Option<Row<N>> {
        self.chunks.last().map(|(_, chunk)| chunk.row(chunk.len - 1))
    }

    pub fn get(&self, key: Row<K>) -> Option<Row<N>> {
        let (_, chunk) = self.chunks.floor(&key)?;
        chunk.find(&key).ok().map(|index| chunk.row(index))
    }

    /// The rows whose keys are at least `start`, in order.
    pub fn iter_from(&self, start: Row<K>) -> impl Iterator<Item = Row<N>> {
        let (key, mut skipped) = match self.chunks.floor(&start) {
            Some((key, chunk)) => (*key, chunk.rank(&start)),
            None => (start, 0),
        };
        self.chunks.iter_from(Included(&key)).flat_map(move |(_, chunk)| {
            (std::mem::take(&mut skipped)..chunk.len).map(|index| chunk.row(index))
        })
    }

    /// Adds a row, unless one with its key is there.
    pub fn insert(&mut self, row: Row<N>) {
        let key: Row<K> = key_of(&row);
        let (key, rows) = match self.chunks.floor_mut(&key) {
            None => ([0; K], vec![row]),
            Some((_, chunk)) => {
                let Err(index) = chunk.find(&key) else { return };
                let chunk = Arc::make_mut(chunk);
                if chunk.len < CHUNK_ROWS {
                    return chunk.insert(index, row);
                }
                // Rows that arrive in order leave full chunks behind.
                let upper = if index == chunk.len { vec![row] } else { chunk.split(index, row) };
                chunk.bytes.shrink_to_fit();
                (key_of(&upper[0]), upper)
            }
        };
        self.chunks.insert(key, Arc::new(Chunk::pack(&rows)));
    }

    pub fn remove(&mut self, row_key: Row<K>) -> Option<Row<N>> {
        let (&key, chunk) = self.chunks.floor_mut(&row_key)?;
        let index = chunk.find(&row_key).ok()?;
        let row = chunk.row(index);
        let chunk = Arc::make_mut(chunk);
        chunk.remove(index);
        match chunk.len {
            0 => drop(self.chunks.remove(&key)),
            len @ ..=SPARSE_ROWS if len.is_power_of_two() => self.join_neighbour(key),
            _ => {}
        }
        Some(row)
    }

    fn join_neighbour(&mut self, key: Row<K>) {
        let before = self.chunks.iter_back_from(Excluded(&key)).next();
        let mut onwards = self.chunks.iter_from(Included(&key));
        let (own, after) = (onwards.next(), onwards.next());
        let pairs = [before.zip(own), own.zip(after)].into_iter();
        let pair = pairs.flatten().find(|((_, low), (_, high))| low.len + high.len <= JOINED_ROWS);
        let Some(((&low_key, low), (&high_key, high))) = pair else { return };
        let rows: Vec<_> = low.rows().chain(high.rows()).collect();
        self.chunks.remove(&high_key);
        self.chunks.insert(low_key, Arc::new(Chunk::pack(&rows)));
    }
}

#[derive(Clone)]
struct Chunk<const N: usize> {
    bases: Row<N>,
    widths: [u8; N],
    row_bytes: u8,
    len: usize,
    /// The rows, then a word of padding.
    bytes: Vec<u8>,
}

#[inline]
fn mask(width: u8) -> u64 {
    const MASKS: [u64; 16] = {
        let (mut masks, mut width) = ([u64::MAX; 16], 0);
        while width < WORD_BYTES {
            masks[width] = (1 << (8 * width)) - 1;
            width += 1;
        }
        masks
    };
    MASKS[usize::from(width) % MASKS.len()]
}

impl<const N: usize> Chunk<N> {
    fn pack(rows: &[Row<N>]) -> Self {
        let column = |column: usize| rows.iter().map(move |row| row[column]);
        let bases: Row<N> = array::from_fn(|at| column(at).min().unwrap_or(0));
        let widths: [u8; N] = array::from_fn(|at| {
            let span = column(at).max().unwrap_or(0) - bases[at];
            (u64::BITS - span.leading_zeros()).div_ceil(8) as u8
        });
        let row_bytes: u8 = widths.iter().sum();
        let mut bytes = vec![0; rows.len() * usize::from(row_bytes) + WORD_BYTES];
        let mut chunk = Self { bases, widths, row_bytes, len: rows.len(), bytes: Vec::new() };
        for (index, row) in rows.iter().enumerate() {
            chunk.encode(row, &mut bytes[chunk.offset(index)..]);
        }
        chunk.bytes = bytes;
        chunk
    }

    #[inline]
    fn offset(&self, index: usize) -> usize {
        index * usize::from(self.row_bytes)
    }

    /// Overwrites up to a word past the row's end.
    #[inline]
    fn encode(&self, row: &Row<N>, mut out: &mut [u8]) {
        for ((value, base), width) in row.iter().zip(self.bases).zip(self.widths) {
            out[..WORD_BYTES].copy_from_slice(&(value - base).to_le_bytes());
            out = &mut out[usize::from(width)..];
        }
    }

    #[inline]
    fn values(&self, index: usize) -> impl Iterator<Item = u64> {
        let mut at = self.offset(index);
        (0..N).map(move |column| {
            let word = self.bytes[at..at + WORD_BYTES].try_into().expect("a word");
            at += usize::from(self.widths[column]);
            self.bases[column] + (u64::from_le_bytes(word) & mask(self.widths[column]))
        })
    }

    #[inline]
    fn row(&self, index: usize) -> Row<N> {
        let mut values = self.values(index);
        array::from_fn(|_| values.next().expect("a value for each column"))
    }

    fn rows(&self) -> impl Iterator<Item = Row<N>> {
        (0..self.len).map(|index| self.row(index))
    }

    /// How many rows lie below `key`. Queues work at the ends, so those are tried first.
    fn rank<const K: usize>(&self, key: &Row<K>) -> usize {
        let is_below = |index| self.values(index).take(K).lt(key.iter().copied());
        let (mut low, mut high) = (1, self.len - 1);
        if is_below(high) {
            return self.len;
        } else if !is_below(0) {
            return 0;
        }
        while low < high {
            let middle = low.midpoint(high);
            if is_below(middle) { low = middle + 1 } else { high = middle }
        }
        low
    }

    fn find<const K: usize>(&self, key: &Row<K>) -> Result<usize, usize> {
        let index = self.rank(key);
        if index < self.len && key_of(&self.row(index)) == *key { Ok(index) } else { Err(index) }
    }

    fn rows_with(&self, index: usize, row: Row<N>) -> Vec<Row<N>> {
        let mut rows = Vec::with_capacity(self.len + 1);
        rows.extend(self.rows());
        rows.insert(index, row);
        rows
    }

    fn insert(&mut self, index: usize, row: Row<N>) {
        let fits = (0..N).all(|at| {
            row[at].checked_sub(self.bases[at]).is_some_and(|rise| rise <= mask(self.widths[at]))
        });
        if !fits {
            *self = Self::pack(&self.rows_with(index, row));
            return;
        }
        const { assert!(N <= MAX_COLUMNS) };
        let mut encoded = [0; (MAX_COLUMNS + 1) * WORD_BYTES];
        self.encode(&row, &mut encoded);
        let (start, end, old_end) = (self.offset(index), self.offset(index + 1), self.bytes.len());
        self.bytes.resize(old_end + end - start, 0);
        self.bytes.copy_within(start..old_end, end);
        self.bytes[start..end].copy_from_slice(&encoded[..end - start]);
        self.len += 1;
    }

    /// Inserts a row, and gives up the upper half.
    fn split(&mut self, index: usize, row: Row<N>) -> Vec<Row<N>> {
        let mut rows = self.rows_with(index, row);
        let upper = rows.split_off(rows.len() / 2);
        *self = Self::pack(&rows);
        upper
    }

    fn remove(&mut self, index: usize) {
        self.bytes.drain(self.offset(index)..self.offset(index + 1));
        self.len -= 1;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn agrees_with_a_plain_set_and_leaves_clones_alone() {
        for seed in 0..30 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let spans = [(); 3].map(|()| u64::MAX >> rng.choice([0, 31, 54, 60, 63]).unwrap());
            let (mut set, mut model) = (PackedSet::<3>::default(), BTreeSet::new());
            let mut earlier = (set.clone(), model.clone());
            for step in 0..6_000 {
                let row = spans.map(|span| rng.u64(..=span));
                let next = model.range(row..).next().copied();
                assert_eq!(set.iter_from(row).next(), next);
                if rng.u8(..10) < if step < 3_000 { 9 } else { 2 } {
                    set.insert(row);
                    model.insert(row);
                } else {
                    let row = next.filter(|_| rng.u8(..8) > 0).unwrap_or(row);
                    assert_eq!(set.remove(row), model.take(&row));
                }
                assert_eq!(set.first().as_ref(), model.first());
                assert_eq!(set.last().as_ref(), model.last());
                if step % 500 == 0 {
                    assert!(earlier.0.iter_from([0; 3]).eq(earlier.1), "seed {seed}");
                    earlier = (set.clone(), model.clone());
                }
            }
        }
    }

    #[test]
    fn thinned_chunks_join_whichever_way_they_are_swept() {
        for is_forward in [true, false] {
            let mut set = PackedSet::<1>::default();
            (0..12_800).for_each(|number| set.insert([number]));
            let sweep = (0..12_800).map(|step| if is_forward { step } else { 12_799 - step });
            sweep.filter(|number| number % 100 != 0).for_each(|number| _ = set.remove([number]));
            assert_eq!(set.iter_from([0]).count(), 128);
            assert!(set.chunks.len() <= 4, "{} chunks", set.chunks.len());
        }
    }
}

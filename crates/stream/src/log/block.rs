//! A sealed block: up to 256 entries in one immutable, self-contained byte string.
//!
//! ```text
//! | rows | ms | seq | word counts | n | n columns | overflow | text bytes | text | padding |
//! ```
//!
//! `rows`, `n` and `text bytes` are varints. `ms`, `seq` and `word counts` are packed sequences
//! with a value for each row, so IDs can be searched without looking at anything else. Column `i`
//! holds word `i` of every entry, be it a field or a value. Words beyond the last column lie in the
//! text one after another, and `overflow` packs the offsets of each row's run. The text is one zstd
//! frame if it is shorter than `text bytes`, and plain otherwise.

use std::cell::OnceCell;
use std::fmt;

use triomphe::Arc;

use super::column::{self, Cell, Column};
use super::cursor::{Identity, Place};
use super::packed::{self, PADDING_BYTES, Packed};
use super::text::{self, Inflated};
use super::word::{RowWords, Stored};
use super::{LARGE_ENTRY_BYTES, varint};
use crate::EntryId;

pub const MAX_BLOCK_ENTRIES: usize = 256;
/// Every column has a cell for every row, so one wide entry must not make many columns.
const MAX_COLUMNS: usize = 64;
/// More than a block of one entry needs before its text.
const LARGE_HEADER_BYTES: usize = 128;
pub const CHECKED: &str = "blocks are checked when they are loaded";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CorruptBlock;

impl fmt::Display for CorruptBlock {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("corrupt stream block")
    }
}

impl std::error::Error for CorruptBlock {}

/// Clones share the bytes.
#[derive(Clone)]
pub struct Block(Arc<(Identity, Box<[u8]>)>);

impl fmt::Debug for Block {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("Block").field(&self.identity()).finish()
    }
}

impl Block {
    fn new(bytes: Box<[u8]>) -> Self {
        Self(Arc::new((Identity::fresh(), bytes)))
    }

    /// Takes back what [`Self::as_bytes`] gave, after checking that every entry can be read.
    pub fn from_bytes(bytes: Box<[u8]>) -> Result<Self, CorruptBlock> {
        let block = Self::new(bytes);
        block.check().ok_or(CorruptBlock)?;
        Ok(block)
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.0.1
    }

    /// Of the first row, deleted or not.
    pub fn first_id(&self) -> EntryId {
        self.ids().get(0)
    }

    /// The same for all clones of this block, and for no other block in the process.
    #[inline]
    pub fn identity(&self) -> u64 {
        self.0.0.0
    }

    /// Encodes `rows` entries, at least one. If they all have the same names, and store them apart
    /// from their values, only the first entry's are read.
    pub(super) fn of_entries<'a>(
        rows: usize,
        share_names: bool,
        entries: impl Iterator<Item = (EntryId, RowWords<'a>)>,
    ) -> Self {
        let [mut ms, mut seq, mut counts, mut overflow] =
            [0, 0, 0, 1].map(|more| vec![0; rows + more]);
        let (mut cells, mut text) = (Vec::<Cell>::new(), Vec::new());
        for (row, (id, mut words)) in entries.enumerate() {
            (ms[row], seq[row], counts[row]) = (id.ms as i64, id.seq as i64, words.len as i64);
            let columns = words.len.min(MAX_COLUMNS);
            if cells.len() < columns * rows {
                cells.resize(columns * rows, None);
            }
            if share_names && row > 0 && words.len == columns {
                let values = cells[rows + row..].iter_mut().step_by(2 * rows);
                values.for_each(|cell| *cell = Stored::take(&mut words.words));
                continue;
            }
            for column in 0..columns {
                cells[column * rows + row] = words.next();
            }
            words.for_each(|word| word.put(&mut text));
            overflow[row + 1] = text.len() as i64;
        }

        let mut out = Vec::with_capacity(rows * 8);
        put_rows(&mut out, [&ms, &seq, &counts], cells.len() / rows);
        for (index, cells) in cells.chunks(rows).enumerate() {
            let is_shared_name = share_names && index % 2 == 0 && counts[0] <= MAX_COLUMNS as i64;
            match is_shared_name {
                true => column::put_repeated(&mut out, &mut text, cells[0], rows),
                false => column::put(&mut out, &mut text, cells),
            }
        }
        packed::put(&mut out, &overflow);
        varint::put(&mut out, text.len() as u64);
        let deflated = text::deflate(&text);
        let parts = [&out[..], deflated.as_ref().unwrap_or(&text), &[0; PADDING_BYTES]];
        let block = Self::new(parts.concat().into());
        if deflated.is_some() {
            // Readers that follow the stream closely are about to ask for it.
            text::remember(block.0.0, text);
        }
        block
    }

    /// Copies the words, which take `text_bytes` when stored, just once.
    pub(super) fn of_large_entry<'a>(
        id: EntryId,
        words: impl ExactSizeIterator<Item = &'a [u8]>,
        text_bytes: usize,
    ) -> Self {
        let mut out = Vec::with_capacity(LARGE_HEADER_BYTES);
        put_rows(&mut out, [&[id.ms as i64], &[id.seq as i64], &[words.len() as i64]], 0);
        packed::put(&mut out, &[0, text_bytes as i64]);
        varint::put(&mut out, text_bytes as u64);
        out.reserve_exact(text_bytes + PADDING_BYTES);
        words.for_each(|word| Stored::Text(word).put(&mut out));
        out.extend([0; PADDING_BYTES]);
        Self::new(out.into())
    }

    #[inline]
    pub(super) fn ids(&self) -> Ids<'_> {
        Ids::take(self.as_bytes()).expect(CHECKED)
    }

    fn check(&self) -> Option<()> {
        let ids = Ids::take(self.as_bytes())?;
        (1..ids.len()).all(|row| ids.get(row - 1) < ids.get(row)).then_some(())?;
        let reader = Reader::new(self, None);
        let (values, text) = reader.try_values()?;
        for row in 0..ids.len() {
            let count = values.word_count(row);
            // Rewriting a block passes its rows through a tail, which takes no large entry.
            let is_in_bounds = count <= LARGE_ENTRY_BYTES || ids.len() == 1;
            (count > 0 && count.is_multiple_of(2) && is_in_bounds).then_some(())?;
            for column in values.columns.iter().take(count) {
                column.get(row, text)?;
            }
            let mut overflow = values.overflow(row, text)?;
            for _ in values.columns.len()..count {
                Stored::take(&mut overflow)?;
            }
        }
        Some(())
    }
}

fn put_rows(out: &mut Vec<u8>, sequences: [&[i64]; 3], columns: usize) {
    varint::put(out, sequences[0].len() as u64);
    sequences.into_iter().for_each(|values| packed::put(out, values));
    varint::put(out, columns as u64);
}

/// The IDs of a block's rows, deleted ones included.
pub struct Ids<'a> {
    rows: usize,
    ms: Packed<'a>,
    seq: Packed<'a>,
    /// The rest of the block.
    values: &'a [u8],
}

impl<'a> Ids<'a> {
    #[inline(always)]
    fn take(mut input: &'a [u8]) -> Option<Self> {
        let rows = varint::take_usize(&mut input)?;
        (1..=MAX_BLOCK_ENTRIES).contains(&rows).then_some(())?;
        let (ms, seq) = (Packed::take(&mut input, rows)?, Packed::take(&mut input, rows)?);
        Some(Self { rows, ms, seq, values: input })
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.rows
    }

    #[inline]
    pub fn get(&self, row: usize) -> EntryId {
        EntryId::new(self.ms.get(row) as u64, self.seq.get(row) as u64)
    }

    pub fn rows_before(&self, id: EntryId) -> usize {
        let (mut low, mut high) = (0, self.rows);
        while low < high {
            let middle = low.midpoint(high);
            let is_before = u128::from(self.get(middle)) < u128::from(id);
            (low, high) =
                std::hint::select_unpredictable(is_before, (middle + 1, high), (low, middle));
        }
        low
    }

    /// Like [`Self::rows_before`], with a place that is at most `id` and probably next to it.
    #[inline]
    pub fn rows_before_near(&self, id: EntryId, near: Place) -> usize {
        match near.at + 1 {
            _ if near.id == id => near.at,
            next if next == self.rows || self.get(next) >= id => next,
            _ => self.rows_before(id),
        }
    }
}

/// Everything in a block but its IDs.
pub struct Values<'a> {
    word_counts: Packed<'a>,
    pub columns: Vec<Column<'a>>,
    overflow: Packed<'a>,
    text_bytes: usize,
    stored_text: &'a [u8],
}

impl<'a> Values<'a> {
    fn take(mut input: &'a [u8], rows: usize) -> Option<Self> {
        let word_counts = Packed::take(&mut input, rows)?;
        let count = varint::take_usize(&mut input).filter(|&count| count <= MAX_COLUMNS)?;
        let mut columns = Vec::with_capacity(count);
        for _ in 0..count {
            columns.push(Column::take(&mut input, rows)?);
        }
        let overflow = Packed::take(&mut input, rows + 1)?;
        let text_bytes = varint::take_usize(&mut input)?;
        let stored_text = input.strip_suffix(&[0; PADDING_BYTES])?;
        (stored_text.len() <= text_bytes).then_some(())?;
        Some(Self { word_counts, columns, overflow, text_bytes, stored_text })
    }

    #[inline]
    pub fn word_count(&self, row: usize) -> usize {
        self.word_counts.get(row) as usize
    }

    #[inline]
    pub fn overflow<'t>(&self, row: usize, text: &'t [u8]) -> Option<&'t [u8]> {
        column::slice_at(&self.overflow, row, text)
    }
}

/// A block being read. Its values are opened, and its text inflated, on first use.
pub struct Reader<'a> {
    pub identity: Identity,
    pub is_large: bool,
    pub ids: Ids<'a>,
    values: OnceCell<Option<Values<'a>>>,
    inflated: OnceCell<Option<Inflated>>,
}

impl<'a> Reader<'a> {
    /// `kept` saves inflating if it is this block's text.
    #[inline]
    pub fn new(block: &'a Block, kept: Option<Inflated>) -> Self {
        let identity = block.0.0;
        let kept = kept.filter(|text| text.block() == identity);
        let inflated = kept.map_or_else(OnceCell::new, |text| Some(text).into());
        let is_large = block.as_bytes().len() > LARGE_ENTRY_BYTES;
        Self { identity, is_large, ids: block.ids(), values: OnceCell::new(), inflated }
    }

    #[inline]
    pub fn into_inflated(self) -> Option<Inflated> {
        self.inflated.into_inner().flatten()
    }

    #[inline]
    fn try_values(&self) -> Option<(&Values<'a>, &[u8])> {
        let values = self.values.get_or_init(|| Values::take(self.ids.values, self.ids.rows));
        let values @ &Values { stored_text, text_bytes, .. } = values.as_ref()?;
        if stored_text.len() == text_bytes {
            return Some((values, stored_text));
        }
        let text =
            self.inflated.get_or_init(|| text::inflate(self.identity, stored_text, text_bytes));
        Some((values, text.as_ref()?.bytes()))
    }

    #[inline]
    pub fn values(&self) -> (&Values<'a>, &[u8]) {
        self.try_values().expect(CHECKED)
    }
}

//! Integers in sorted rows of one width, each stored as its distance from its column's base.
//!
//! ```text
//! form u8 | rows u16 | name column | value column, in a hash | row … row
//!
//! column: width and kind of base u8 | base i64, unless it is that of signed or unsigned numbers
//! ```

use smallvec::SmallVec;

use super::{Field, HEAD_BYTES, ROWS, packed_len, sequence, set_packed_len, splice};
use crate::{Item, reserve_snugly};

/// It bounds the bytes that an insertion moves.
const MAX_ROWS: usize = 2_048;
/// In the form byte: the hash has outgrown a sequence, so the order of arrival no longer matters.
const UNORDERED: u8 = 0x40;
/// With this many rows, a column is worth a base of its own if that makes it narrower.
const MIN_BASED_ROWS: usize = 16;

// In a column's first byte.
const WIDTH: u8 = 0x0f;
const SIGNED: u8 = 0x10;
const OWN_BASE: u8 = 0x20;

/// A name and its value.
type Row = (i64, i64);

#[inline]
pub(super) fn field<'a>((name, value): Row) -> Field<'a> {
    Field { name: Item::Integer(name), value: Item::Integer(value), deadline: None }
}

#[derive(Clone, Copy, Default)]
struct Column {
    width: usize,
    base: i64,
}

impl Column {
    /// The narrowest column for these numbers that leaves room for more like them.
    fn around(numbers: impl ExactSizeIterator<Item = i64>) -> Self {
        let may_have_base = numbers.len() >= MIN_BASED_ROWS;
        let widen = |(min, max): Row, number: i64| (min.min(number), max.max(number));
        let (min, max) = numbers.fold((i64::MAX, i64::MIN), widen);
        let span = max.abs_diff(min);
        let fitting = (1..size_of::<i64>()).find_map(|width| {
            let range = 1i64 << (8 * width);
            // Without the margin, a window that slides would need a new base at every step.
            let room = (range as u64 - 1).checked_sub(span).filter(|&room| room >= span / 16);
            let centred =
                room.filter(|_| may_have_base).map(|room| min.saturating_sub_unsigned(room / 2));
            let bases = [Some(0), Some(Self::signed_base(width)), centred].into_iter().flatten();
            let mut columns = bases.map(|base| Self { width, base });
            columns.find(|column| column.holds(min) && column.holds(max))
        });
        fitting.unwrap_or(Self { width: size_of::<i64>(), base: 0 })
    }

    #[inline]
    fn signed_base(width: usize) -> i64 {
        -1 << (8 * width - 1)
    }

    #[inline]
    fn take(bytes: &mut &[u8]) -> Self {
        let first = *bytes.split_off_first().expect("a column");
        let width = usize::from(first & WIDTH);
        let base = match first & !WIDTH {
            0 => 0,
            SIGNED => Self::signed_base(width),
            _ => {
                let base;
                (base, *bytes) = bytes.split_first_chunk().expect("a base");
                i64::from_le_bytes(*base)
            }
        };
        Self { width, base }
    }

    fn put(self, header: &mut SmallVec<[u8; 32]>) {
        match self.base {
            0 => header.push(self.width as u8),
            base if base == Self::signed_base(self.width) => header.push(self.width as u8 | SIGNED),
            base => {
                header.extend([self.width as u8 | OWN_BASE].into_iter().chain(base.to_le_bytes()))
            }
        }
    }

    #[inline]
    fn holds(self, number: i64) -> bool {
        (number.wrapping_sub(self.base) as u64).unbounded_shr(8 * self.width as u32) == 0
    }

    /// Reads the cell that ends at `end`. All but the first few take one load.
    #[inline(always)]
    fn cell(self, bytes: &[u8], end: usize) -> i64 {
        let word = match bytes[..end].last_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None => bytes[..end].iter().fold(0, |low, &byte| low >> 8 | u64::from(byte) << 56),
        };
        self.base.wrapping_add(word.unbounded_shr(64 - 8 * self.width as u32) as i64)
    }

    #[inline]
    fn fill(self, cell: &mut [u8], number: i64) {
        cell.copy_from_slice(&number.wrapping_sub(self.base).to_le_bytes()[..self.width]);
    }
}

#[derive(Clone, Copy)]
struct Layout {
    names: Column,
    values: Column,
}

impl Layout {
    #[inline]
    fn row_bytes(self) -> usize {
        self.names.width + self.values.width
    }

    #[inline]
    fn fill(self, room: &mut [u8], (name, value): Row) {
        let (name_cell, value_cell) = room.split_at_mut(self.names.width);
        self.names.fill(name_cell, name);
        self.values.fill(value_cell, value);
    }
}

#[derive(Clone, Copy)]
pub(super) struct Rows<'a, const HAS_VALUES: bool> {
    bytes: &'a [u8],
    start: usize,
    len: usize,
    layout: Layout,
}

impl<'a, const HAS_VALUES: bool> Rows<'a, HAS_VALUES> {
    #[inline]
    pub(super) fn read(bytes: &'a [u8]) -> Self {
        let mut rest = &bytes[HEAD_BYTES..];
        let names = Column::take(&mut rest);
        let values = if HAS_VALUES { Column::take(&mut rest) } else { Column::default() };
        let (start, len) = (bytes.len() - rest.len(), packed_len(bytes));
        Self { bytes, start, len, layout: Layout { names, values } }
    }

    #[inline(always)]
    fn offset(self, index: usize) -> usize {
        self.start + index * self.layout.row_bytes()
    }

    #[inline(always)]
    fn name(self, index: usize) -> i64 {
        self.layout.names.cell(self.bytes, self.offset(index) + self.layout.names.width)
    }

    #[inline(always)]
    fn row(self, index: usize) -> Row {
        let value = HAS_VALUES.then(|| self.layout.values.cell(self.bytes, self.offset(index + 1)));
        (self.name(index), value.unwrap_or(0))
    }

    /// The row with this name, or else the place for it.
    #[inline]
    fn search(self, name: i64) -> Result<usize, usize> {
        let (mut low, mut size) = (0, self.len);
        while size > 1 {
            let middle = low + size / 2;
            low = std::hint::select_unpredictable(self.name(middle) <= name, middle, low);
            size -= size / 2;
        }
        let found = self.name(low);
        if found == name { Ok(low) } else { Err(low + usize::from(found < name)) }
    }

    #[inline]
    pub(super) fn get(self, name: i64) -> Option<Row> {
        self.search(name).ok().map(|index| self.row(index))
    }

    #[inline]
    pub(super) fn iter_from(self, index: usize) -> impl Iterator<Item = Row> {
        (index..self.len).map(move |index| self.row(index))
    }

    pub(super) fn all(bytes: &'a [u8]) -> SmallVec<[Row; 16]> {
        Self::read(bytes).iter_from(0).collect()
    }

    /// Packs sorted rows whose order of arrival no longer matters.
    pub(super) fn unordered(rows: &[Row]) -> Vec<u8> {
        let mut bytes = Vec::new();
        Self::write(&mut bytes, ROWS | UNORDERED, rows);
        bytes
    }

    fn write(bytes: &mut Vec<u8>, form: u8, rows: &[Row]) {
        let names = Column::around(rows.iter().map(|row| row.0));
        let values = HAS_VALUES.then(|| Column::around(rows.iter().map(|row| row.1)));
        let layout = Layout { names, values: values.unwrap_or_default() };
        let mut header = SmallVec::from_slice(&[form, 0, 0]);
        set_packed_len(&mut header, rows.len());
        [Some(names), values].into_iter().flatten().for_each(|column| column.put(&mut header));
        let total = header.len() + rows.len() * layout.row_bytes();
        bytes.clear();
        reserve_snugly(bytes, total);
        bytes.extend_from_slice(&header);
        bytes.resize(total, 0);
        let rooms = bytes[header.len()..].chunks_exact_mut(layout.row_bytes());
        rooms.zip(rows).for_each(|(room, &row)| layout.fill(room, row));
    }

    /// Adds or replaces a row, in rows or in no bytes at all, and returns whether it is new.
    /// `None` if it needs another form.
    pub(super) fn put(bytes: &mut Vec<u8>, row: Row) -> Option<bool> {
        if bytes.is_empty() {
            Self::write(bytes, ROWS, &[row]);
            return Some(true);
        }
        let rows = Rows::<HAS_VALUES>::read(bytes);
        let (found, Rows { len, layout, .. }) = (rows.search(row.0), rows);
        let (Ok(index) | Err(index)) = found;
        let (at, is_new) = (rows.offset(index), found.is_err());
        if is_new && HAS_VALUES && len >= sequence::max_len(HAS_VALUES) {
            bytes[0] |= UNORDERED;
        }
        let breaks_order = HAS_VALUES && index < len && bytes[0] & UNORDERED == 0;
        if is_new && (breaks_order || len == MAX_ROWS) {
            return None;
        }
        let earns_bases = is_new && len + 1 == MIN_BASED_ROWS;
        if layout.names.holds(row.0) && layout.values.holds(row.1) && !earns_bases {
            let old_bytes = if is_new { 0 } else { layout.row_bytes() };
            layout.fill(splice(bytes, at, old_bytes, layout.row_bytes()), row);
            set_packed_len(bytes, len + usize::from(is_new));
        } else {
            let (mut rows, form) = (Rows::<HAS_VALUES>::all(bytes), bytes[0]);
            if is_new {
                rows.insert(index, row)
            } else {
                rows[index] = row
            }
            Self::write(bytes, form, &rows);
        }
        Some(is_new)
    }

    pub(super) fn remove(bytes: &mut Vec<u8>, name: i64) -> bool {
        let rows = Rows::<HAS_VALUES>::read(bytes);
        let Ok(index) = rows.search(name) else { return false };
        let (at, Rows { len, layout, .. }) = (rows.offset(index), rows);
        splice(bytes, at, layout.row_bytes(), 0);
        set_packed_len(bytes, len - 1);
        true
    }
}

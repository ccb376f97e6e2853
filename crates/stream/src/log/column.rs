//! One column of a block: the words that its entries have at one position.
//!
//! ```text
//! constant:  | 0 | length | label |
//! numbers:   | 1 | scale | min scale | steps: packed |
//! mixed:     | 2 | scale | min scale | steps: packed | n | n ends | n labels | forms: packed |
//! free:      | 3 | offsets into the block's text: packed, one more than there are rows |
//! ```
//!
//! A number is a count of `steps`, each a unit in the last of `scale` places. It is printed without
//! trailing zeros beyond `min scale` places, which covers both "21.50, 21.53" and "21.5, 21.53".
//!
//! A mixed column holds numbers and a few distinct labels, such as enum values or the odd "NaN".
//! A row whose form is below `n` is that label. Any other is a number that keeps `form - n` more
//! places than `min scale`.

use super::decimal::Decimal;
use super::packed::{self, Packed};
use super::word::{Stored, Word, is_same};

const CONSTANT: u8 = 0;
const NUMBERS: u8 = 1;
const MIXED: u8 = 2;
const FREE: u8 = 3;
/// Labels are found by linear search.
const MAX_LABELS: usize = 32;
/// Of all labels together, so that each end fits a byte.
const MAX_LABELS_BYTES: usize = u8::MAX as usize;

/// `None` for an entry with too few words to reach this column.
pub type Cell<'a> = Option<Stored<'a>>;

/// Writes the column to `out`, and any free text to `text`.
pub fn put(out: &mut Vec<u8>, text: &mut Vec<u8>, cells: &[Cell]) {
    if put_constant(out, cells).or_else(|| put_coded(out, cells)).is_some() {
        return;
    }
    let mut offsets = Vec::with_capacity(cells.len() + 1);
    offsets.push(text.len() as i64);
    for cell in cells {
        if let Some(word) = *cell {
            text.extend_from_slice(&Word::from(word));
        }
        offsets.push(text.len() as i64);
    }
    out.push(FREE);
    packed::put(out, &offsets);
}

/// As [`put`], for a column whose rows all hold the same cell.
pub fn put_repeated(out: &mut Vec<u8>, text: &mut Vec<u8>, cell: Cell, rows: usize) {
    if put_constant(out, &[cell]).is_none() {
        put(out, text, &vec![cell; rows]);
    }
}

/// Writes nothing unless all cells hold the same label, as a field name's usually do.
fn put_constant(out: &mut Vec<u8>, cells: &[Cell]) -> Option<()> {
    let Some(Stored::Text(label)) = cells[0] else { return None };
    let len = u8::try_from(label.len()).ok()?;
    let is_label = |word: &Stored| matches!(word, Stored::Text(text) if is_same(text, label));
    cells.iter().flatten().all(is_label).then(|| {
        out.extend([CONSTANT, len]);
        out.extend_from_slice(label);
    })
}

/// Writes numbers or a mixed column, or nothing if there are too many labels or digits.
fn put_coded(out: &mut Vec<u8>, cells: &[Cell]) -> Option<()> {
    let mut labels = Labels::default();
    let mut forms = vec![0; cells.len()];
    let (mut first_number, mut min_scale, mut scale) = (None, usize::MAX, 0);
    for (cell, form) in cells.iter().zip(&mut forms) {
        match *cell {
            Some(Stored::Text(label)) => *form = labels.index_of(label)? as i64,
            Some(Stored::Number(number)) => {
                first_number.get_or_insert(number);
                (min_scale, scale) = (min_scale.min(number.scale()), scale.max(number.scale()));
            }
            None => {}
        }
    }

    let mut steps = Vec::new();
    if let Some(first_number) = first_number {
        // Other rows repeat their neighbour's number, which widens nothing.
        let mut last_steps = first_number.to_steps(scale)?;
        steps.resize(cells.len(), 0);
        for ((cell, form), steps) in cells.iter().zip(&mut forms).zip(&mut steps) {
            if let Some(Stored::Number(number)) = *cell {
                last_steps = number.to_steps(scale)?;
                let is_padded = number.trimmed(min_scale).scale() < number.scale();
                let padding = if is_padded { number.scale() - min_scale } else { 0 };
                *form = (labels.words.len() + padding) as i64;
            }
            *steps = last_steps;
        }
    } else {
        steps.push(0);
    }

    let is_mixed = !labels.words.is_empty() || forms.iter().any(|&form| form != 0);
    out.extend([if is_mixed { MIXED } else { NUMBERS }, scale as u8, min_scale.min(scale) as u8]);
    packed::put(out, &steps);
    if is_mixed {
        labels.put(out);
        packed::put(out, &forms);
    }
    Some(())
}

#[derive(Default)]
struct Labels<'a> {
    words: Vec<&'a [u8]>,
    bytes: usize,
}

impl<'a> Labels<'a> {
    /// Adds the label if it is new and there is room.
    #[inline]
    fn index_of(&mut self, label: &'a [u8]) -> Option<usize> {
        self.words.iter().position(|known| is_same(known, label)).or_else(|| {
            self.words.push(label);
            self.bytes += label.len();
            let fits = self.words.len() <= MAX_LABELS && self.bytes <= MAX_LABELS_BYTES;
            fits.then_some(self.words.len() - 1)
        })
    }

    fn put(&self, out: &mut Vec<u8>) {
        out.push(self.words.len() as u8);
        let mut end = 0;
        for word in &self.words {
            end += word.len();
            out.push(end as u8);
        }
        self.words.iter().for_each(|word| out.extend_from_slice(word));
    }
}

pub struct Numbers<'a> {
    scale: u8,
    min_scale: u8,
    steps: Packed<'a>,
}

impl<'a> Numbers<'a> {
    #[inline(always)]
    fn take(input: &mut &'a [u8], rows: usize) -> Option<Self> {
        let [scale, min_scale] = input.split_off(..2)?.try_into().ok()?;
        Some(Self { scale, min_scale, steps: Packed::take(input, rows)? })
    }

    #[inline(always)]
    fn get(&self, row: usize, more_places: usize) -> Option<Stored<'a>> {
        let number = Decimal::from_steps(self.steps.get(row), self.scale.into())?;
        Some(Stored::Number(number.trimmed(usize::from(self.min_scale) + more_places)))
    }
}

pub enum Column<'a> {
    Constant(&'a [u8]),
    Numbers(Numbers<'a>),
    Mixed { numbers: Numbers<'a>, ends: &'a [u8], labels: &'a [u8], forms: Packed<'a> },
    Free(Packed<'a>),
}

impl<'a> Column<'a> {
    #[inline(always)]
    pub fn take(input: &mut &'a [u8], rows: usize) -> Option<Self> {
        let take_counted = |input: &mut &'a [u8]| {
            let count = *input.split_off_first()?;
            input.split_off(..usize::from(count))
        };
        match *input.split_off_first()? {
            CONSTANT => take_counted(input).map(Self::Constant),
            NUMBERS => Numbers::take(input, rows).map(Self::Numbers),
            MIXED => {
                let (numbers, ends) = (Numbers::take(input, rows)?, take_counted(input)?);
                let labels = input.split_off(..ends.last().map_or(0, |&end| end.into()))?;
                Some(Self::Mixed { numbers, ends, labels, forms: Packed::take(input, rows)? })
            }
            FREE => Packed::take(input, rows + 1).map(Self::Free),
            _ => None,
        }
    }

    /// Returns `None` only for a corrupt block.
    #[inline(always)]
    pub fn get(&self, row: usize, text: &'a [u8]) -> Option<Stored<'a>> {
        match self {
            Self::Constant(label) => Some(Stored::Text(label)),
            Self::Numbers(numbers) => numbers.get(row, 0),
            Self::Mixed { numbers, ends, labels, forms } => {
                let form = usize::from(forms.get(row) as u8);
                let Some(&end) = ends.get(form) else { return numbers.get(row, form - ends.len()) };
                let start = form.checked_sub(1).map_or(0, |previous| ends[previous]);
                labels.get(start.into()..end.into()).map(Stored::Text)
            }
            Self::Free(offsets) => slice_at(offsets, row, text).map(Stored::Text),
        }
    }
}

/// The part of `text` between a row's offset and the next.
#[inline]
pub fn slice_at<'a>(offsets: &Packed, row: usize, text: &'a [u8]) -> Option<&'a [u8]> {
    text.get(offsets.get(row) as usize..offsets.get(row + 1) as usize)
}

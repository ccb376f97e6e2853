//! One column of a block: the words that its entries have at one position.
//!
//! ```text
//! free:   | 0 | offsets into the block's text: packed, one more than there are rows |
//! coded:  | 1 | n | n ends | n labels | scale | min scale | forms: packed | steps: packed |
//! ```
//!
//! A coded column holds numbers and a few distinct labels, such as field names, enum values or the
//! odd "NaN". A row whose form is below `n` is that label. Otherwise it is a number: `steps` counts
//! units of the last of `scale` places, and trailing zeros are dropped down to
//! `min scale + form - n` places. Both "21.50, 21.53" and "21.5, 21.53" thus have constant forms.

use super::decimal::Decimal;
use super::packed::{self, Packed};
use super::word::{Stored, Word, is_same};

const FREE: u8 = 0;
const CODED: u8 = 1;
/// Labels are found by linear search.
const MAX_LABELS: usize = 32;
/// Of all labels together, so that each end fits a byte.
const MAX_LABELS_BYTES: usize = u8::MAX as usize;

/// `None` for an entry with too few words to reach this column.
pub type Cell<'a> = Option<Stored<'a>>;

/// Writes the column to `out`, and any free text to `text`.
pub fn put(out: &mut Vec<u8>, text: &mut Vec<u8>, cells: &[Cell]) {
    if put_coded(out, cells).is_some() {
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

/// Writes nothing if the cells don't suit this form.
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

    out.push(CODED);
    labels.put(out);
    out.extend([scale as u8, min_scale.min(scale) as u8]);
    packed::put(out, &forms);
    packed::put(out, &steps);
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
        let is_match = |known: &&[u8]| std::ptr::eq(*known, label) || is_same(known, label);
        self.words.iter().position(is_match).or_else(|| {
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

pub enum Column<'a> {
    /// A coded column with a single label: usually a field name.
    Constant(&'a [u8]),
    /// A coded column of numbers that all have the same form.
    Numbers {
        steps: Packed<'a>,
        scale: u8,
        min_scale: u8,
    },
    Mixed {
        ends: &'a [u8],
        labels: &'a [u8],
        forms: Packed<'a>,
        steps: Packed<'a>,
        scales: [u8; 2],
    },
    Free(Packed<'a>),
}

impl<'a> Column<'a> {
    #[inline]
    pub fn take(input: &mut &'a [u8], rows: usize) -> Option<Self> {
        match *input.split_off_first()? {
            FREE => return Packed::take(input, rows + 1).map(Self::Free),
            CODED => {}
            _ => return None,
        }
        let count = usize::from(*input.split_off_first()?);
        let ends = input.split_off(..count)?;
        let labels = input.split_off(..ends.last().map_or(0, |&end| end.into()))?;
        let scales @ [scale, min_scale] = input.split_off(..2)?.try_into().ok()?;
        let (forms, steps) = (Packed::take(input, rows)?, Packed::take(input, rows)?);
        Some(match (count, forms.constant()) {
            (0, Some(0)) => Self::Numbers { steps, scale, min_scale },
            (1, Some(0)) => Self::Constant(labels),
            _ => Self::Mixed { ends, labels, forms, steps, scales },
        })
    }

    /// Returns `None` only for a corrupt block.
    #[inline(always)]
    pub fn get(&self, row: usize, text: &'a [u8]) -> Option<Stored<'a>> {
        let number = |steps: &Packed, scale: u8, min_scale: usize| {
            let number = Decimal::from_steps(steps.get(row), scale.into())?;
            Some(Stored::Number(number.trimmed(min_scale)))
        };
        match *self {
            Self::Constant(label) => Some(Stored::Text(label)),
            Self::Numbers { ref steps, scale, min_scale } => number(steps, scale, min_scale.into()),
            Self::Mixed { ends, labels, ref forms, ref steps, scales: [scale, min_scale] } => {
                let form = usize::from(forms.get(row) as u8);
                let Some(&end) = ends.get(form) else {
                    return number(steps, scale, usize::from(min_scale) + form - ends.len());
                };
                let start = form.checked_sub(1).map_or(0, |previous| ends[previous]);
                labels.get(start.into()..end.into()).map(Stored::Text)
            }
            Self::Free(ref offsets) => slice_at(offsets, row, text).map(Stored::Text),
        }
    }
}

/// The part of `text` between a row's offset and the next.
#[inline]
pub fn slice_at<'a>(offsets: &Packed, row: usize, text: &'a [u8]) -> Option<&'a [u8]> {
    text.get(offsets.get(row) as usize..offsets.get(row + 1) as usize)
}

//! A sequence of integers, stored as their heights above a straight line.
//!
//! ```text
//! | width, plus 128 if sloped | base | slope? | heights: `width` bits each, lowest bit first |
//!
//! value[row] = base + slope * row / 256 + height[row]
//! ```
//!
//! The line is flat, or parallel to the one through the first and last values if that takes fewer
//! bits. Constants and counters take no bits, and clocks only those of their jitter. Unlike deltas,
//! any row can be read on its own. All arithmetic wraps, so every `i64` survives.

use super::varint;

/// A height is read with one eight-byte load, so this many bytes must follow the last sequence.
pub const PADDING_BYTES: usize = 8;
/// Anything wider could straddle nine bytes, and is stored in 64 bits.
const MAX_UNALIGNED_BITS: u32 = 57;
const IS_SLOPED: u8 = 128;
const SLOPE_FRACTION_BITS: u32 = 8;

#[derive(Clone, Copy)]
struct Line {
    base: i64,
    slope: i64,
    width: u32,
}

impl Line {
    /// The highest line of this slope that no value lies below.
    fn under(values: &[i64], slope: i64) -> Self {
        let line = Self { base: 0, slope, width: 0 };
        let heights =
            values.iter().enumerate().map(|(row, value)| value.wrapping_sub(line.at(row)));
        let (low, high) = heights
            .fold((i64::MAX, i64::MIN), |(low, high), height| (low.min(height), high.max(height)));
        let width = u64::BITS - high.abs_diff(low).leading_zeros();
        Self { base: low, slope, width: if width > MAX_UNALIGNED_BITS { u64::BITS } else { width } }
    }

    fn best(values: &[i64]) -> Self {
        let (first, last) = (values[0], values[values.len() - 1]);
        if values.iter().all(|&value| value == first) {
            return Self { base: first, slope: 0, width: 0 };
        }
        let slope = (last.wrapping_sub(first) << SLOPE_FRACTION_BITS) / (values.len() as i64 - 1);
        let (flat, sloped) = (Self::under(values, 0), Self::under(values, slope));
        if sloped.width < flat.width { sloped } else { flat }
    }

    #[inline]
    fn at(self, row: usize) -> i64 {
        self.base.wrapping_add(self.slope.wrapping_mul(row as i64) >> SLOPE_FRACTION_BITS)
    }
}

/// Writes at least one value. The reader must know how many.
pub fn put(out: &mut Vec<u8>, values: &[i64]) {
    let line = Line::best(values);
    out.push(line.width as u8 | if line.slope == 0 { 0 } else { IS_SLOPED });
    varint::put_signed(out, line.base);
    if line.slope != 0 {
        varint::put_signed(out, line.slope);
    }
    if line.width == 0 {
        return;
    }
    let (mut pending, mut bits) = (0u64, 0);
    for (row, value) in values.iter().enumerate() {
        let height = value.wrapping_sub(line.at(row)) as u64;
        pending |= height << bits;
        bits += line.width;
        if bits >= u64::BITS {
            out.extend_from_slice(&pending.to_le_bytes());
            bits -= u64::BITS;
            pending = height.unbounded_shr(line.width - bits);
        }
    }
    out.extend_from_slice(&pending.to_le_bytes()[..bits.div_ceil(8) as usize]);
}

#[derive(Clone, Copy)]
pub struct Packed<'a> {
    line: Line,
    /// Includes the padding.
    heights: &'a [u8],
}

impl<'a> Packed<'a> {
    #[inline(always)]
    pub fn take(input: &mut &'a [u8], len: usize) -> Option<Self> {
        let head = *input.split_off_first()?;
        let (width, base) = (u32::from(head & !IS_SLOPED), varint::take_signed(input)?);
        let slope = if head & IS_SLOPED == 0 { 0 } else { varint::take_signed(input)? };
        let bytes = (len * width as usize).div_ceil(8);
        let heights = input.get(..bytes + PADDING_BYTES)?;
        *input = &input[bytes..];
        (width <= u64::BITS).then_some(Self { line: Line { base, slope, width }, heights })
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> i64 {
        if self.line.width == 0 {
            return self.line.at(row);
        }
        let bit = row * self.line.width as usize;
        let bytes = self.heights[bit / 8..bit / 8 + 8].try_into().expect("eight bytes");
        let mask = u64::MAX >> (u64::BITS - self.line.width);
        self.line.at(row).wrapping_add(((u64::from_le_bytes(bytes) >> (bit % 8)) & mask) as i64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the bits that each value took.
    fn round_trip(values: &[i64]) -> u8 {
        let mut bytes = Vec::new();
        put(&mut bytes, values);
        bytes.extend([0xff; PADDING_BYTES]);
        let mut input = &bytes[..];
        let packed = Packed::take(&mut input, values.len()).unwrap();
        assert_eq!(input.len(), PADDING_BYTES);
        assert!((0..values.len()).map(|row| packed.get(row)).eq(values.iter().copied()));
        bytes[0] & !IS_SLOPED
    }

    #[test]
    fn every_width_survives() {
        let mut rng = fastrand::Rng::with_seed(1);
        for shift in (0..64).cycle().take(2_000) {
            let (base, step) = (rng.i64(..), rng.i64(..) >> rng.u32(..64));
            let values = (0..rng.i64(1..70)).map(|row| {
                base.wrapping_add(step.wrapping_mul(row)).wrapping_add(rng.i64(..) >> shift)
            });
            round_trip(&values.collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_steady_clock_takes_only_the_bits_of_its_jitter() {
        let clock = |jitter: i64| (0..256).map(move |row| (1 << 40) + row * 1_000 + row % jitter);
        assert_eq!(round_trip(&clock(1).collect::<Vec<_>>()), 0);
        assert_eq!(round_trip(&clock(15).collect::<Vec<_>>()), 4);
    }
}

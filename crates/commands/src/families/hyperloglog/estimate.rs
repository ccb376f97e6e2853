//! From elements to registers, and from registers to a count.
//!
//! The estimator is the improved one of Otmar Ertl, "New cardinality estimation algorithms for
//! HyperLogLog sketches" (2017). The hash is Austin Appleby's MurmurHash64A, with Redis's seed.

use super::{REGISTER_COUNT, Registers};

const INDEX_BITS: u32 = REGISTER_COUNT.ilog2();
/// The bits of a hash that are searched for the first one.
const RANK_BITS: usize = (u64::BITS - INDEX_BITS) as usize;

/// How many registers have each value.
pub(super) type Histogram = [u32; 64];

/// The element's register, and the least that it must now hold.
pub(super) fn observe(element: &[u8]) -> (usize, u8) {
    let hash = murmur(element);
    (
        hash as usize % REGISTER_COUNT,
        (hash >> INDEX_BITS | 1 << RANK_BITS).trailing_zeros() as u8 + 1,
    )
}

fn murmur(bytes: &[u8]) -> u64 {
    const SEED: u64 = 0xadc8_3b19;
    let multiply = |number: u64| number.wrapping_mul(0xc6a4_a793_5bd1_e995);
    let fold = |number: u64| number ^ number >> 47;
    let (words, tail) = bytes.as_chunks();
    let mut hash = words.iter().fold(SEED ^ multiply(bytes.len() as u64), |hash, &word| {
        multiply(hash ^ multiply(fold(multiply(u64::from_le_bytes(word)))))
    });
    if !tail.is_empty() {
        hash = multiply(hash ^ tail.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte)));
    }
    fold(multiply(fold(hash)))
}

pub(super) fn histogram(registers: &Registers) -> Histogram {
    // Neighbours often have the same value, and would wait for each other on one counter.
    let mut lanes = [[0; 64]; 8];
    for values in registers.as_chunks::<8>().0 {
        lanes.iter_mut().zip(values).for_each(|(lane, value)| lane[usize::from(value & 0x3f)] += 1);
    }
    std::array::from_fn(|value| lanes.iter().map(|lane| lane[value]).sum())
}

pub(super) fn cardinality(histogram: &Histogram) -> u64 {
    let (registers, count) = (REGISTER_COUNT as f64, |value: usize| f64::from(histogram[value]));
    let saturated = registers * tau((registers - count(RANK_BITS + 1)) / registers);
    let middle = (1..=RANK_BITS).rev().fold(saturated, |sum, value| (sum + count(value)) * 0.5);
    let sum = middle + registers * sigma(count(0) / registers);
    (0.5 / std::f64::consts::LN_2 * registers * registers / sum).round() as u64
}

/// Adds terms until the sum stands still.
fn converge(mut sum: f64, mut next_term: impl FnMut() -> f64) -> f64 {
    loop {
        match sum + next_term() {
            next if next == sum => return sum,
            next => sum = next,
        }
    }
}

fn sigma(mut share: f64) -> f64 {
    let mut weight = 0.5;
    converge(share, || {
        (share, weight) = (share * share, weight * 2.0);
        share * weight
    })
}

fn tau(mut share: f64) -> f64 {
    let mut weight = 1.0;
    let sum = converge(1.0 - share, || {
        (share, weight) = (share.sqrt(), weight * 0.5);
        -(1.0 - share).powi(2) * weight
    });
    sum / 3.0
}

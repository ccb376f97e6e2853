//! From elements to registers, and from registers to a count.
//!
//! The estimator is the improved one of Otmar Ertl, "New cardinality estimation algorithms for
//! HyperLogLog sketches" (2017). The hash is Austin Appleby's MurmurHash64A, with Redis's seed.

use multiversion::multiversion;

use super::{REGISTER_COUNT, Registers};

const INDEX_BITS: u32 = REGISTER_COUNT.ilog2();
/// The bits of a hash that are searched for the first one.
const RANK_BITS: usize = (u64::BITS - INDEX_BITS) as usize;

/// All that the estimate needs to know of the registers.
#[derive(Default)]
pub(super) struct Tally {
    empty: usize,
    saturated: usize,
    /// The sum of `2^(RANK_BITS - value)` over the rest.
    weight: u64,
}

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

impl Tally {
    pub(super) fn of(registers: &Registers) -> Self {
        let count = |value| memchr::memchr_iter(value, registers).count();
        let (empty, saturated) = (count(0), count(RANK_BITS as u8 + 1));
        let of_empty = (empty as u64).wrapping_mul(weight(0));
        Self { empty, saturated, weight: total_weight(registers).wrapping_sub(of_empty) }
    }

    /// Counts registers that aren't saturated.
    pub(super) fn add(&mut self, value: u8, count: usize) {
        match value {
            0 => self.empty += count,
            _ => self.weight += weight(value) * count as u64,
        }
    }

    pub(super) fn cardinality(&self) -> u64 {
        let registers = REGISTER_COUNT as f64;
        let saturated = registers * tau(1.0 - self.saturated as f64 / registers);
        let filled = (saturated + self.weight as f64) / weight(0) as f64;
        let sum = filled + registers * sigma(self.empty as f64 / registers);
        (0.5 / std::f64::consts::LN_2 * registers * registers / sum).round() as u64
    }
}

#[inline(always)]
fn weight(value: u8) -> u64 {
    (1 << RANK_BITS) >> (value & 0x3f)
}

#[multiversion(targets("x86_64+avx2"))]
fn total_weight(registers: &Registers) -> u64 {
    let mut sum = 0u64;
    for &value in registers {
        sum = sum.wrapping_add(weight(value));
    }
    sum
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

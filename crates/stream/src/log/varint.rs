//! Integers in groups of seven bits, lowest first. A byte's top bit says that more follow.

pub const MAX_BYTES: usize = 10;

#[inline(always)]
pub fn put(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Writes `value` in place of the one byte that was left for it, moving what follows if need be.
#[inline]
pub fn replace_byte(out: &mut Vec<u8>, mut at: usize, mut value: u64) {
    while value >= 0x80 {
        out.insert(at, value as u8 | 0x80);
        (at, value) = (at + 1, value >> 7);
    }
    out[at] = value as u8;
}

#[inline(always)]
pub fn take(input: &mut &[u8]) -> Option<u64> {
    let first = *input.split_off_first()?;
    if first < 0x80 {
        return Some(first.into());
    }
    let mut value = u64::from(first & 0x7f);
    for group in 1..MAX_BYTES {
        let byte = *input.split_off_first()?;
        value |= u64::from(byte & 0x7f) << (7 * group);
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[inline]
pub fn take_usize(input: &mut &[u8]) -> Option<usize> {
    take(input)?.try_into().ok()
}

#[inline]
pub fn encoded_bytes(value: u64) -> usize {
    if value < 0x80 { 1 } else { value.ilog2() as usize / 7 + 1 }
}

/// Moves the sign to the lowest bit, so that small negative numbers stay short.
pub fn put_signed(out: &mut Vec<u8>, value: i64) {
    put(out, ((value << 1) ^ (value >> 63)) as u64);
}

#[inline(always)]
pub fn take_signed(input: &mut &[u8]) -> Option<i64> {
    take(input).map(|value| (value >> 1) as i64 ^ -((value & 1) as i64))
}

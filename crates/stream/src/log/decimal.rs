//! Numbers that print back as exactly the text they were read from.

/// Keeps a magnitude below 2^58.
const MAX_DIGITS: usize = 17;
const MAGNITUDE_LIMIT: u64 = 10u64.pow(MAX_DIGITS as u32);
const MAX_SCALE: usize = 15;
const EIGHT_DIGITS: u64 = 100_000_000;
const ASCII_ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
const DIGIT_PAIRS: [u16; 100] = {
    let (mut pairs, mut value) = ([0; 100], 0);
    while value < 100 {
        pairs[value as usize] = u16::from_le_bytes([value / 10, value % 10]);
        value += 1;
    }
    pairs
};

/// Room for any number's text, and for the whole words that the printers store.
pub const PRINT_BYTES: usize = 32;

/// `-?(0|[1-9][0-9]*)(\.[0-9]+)?`, in 63 bits:
///
/// ```text
/// | magnitude: all digits, 58 bits | negative: 1 bit | scale: digits after the point, 4 bits |
/// ```
///
/// The sign and the scale are kept apart from the value, so "-0.0" and "1.50" are numbers too.
#[derive(Clone, Copy)]
pub struct Decimal(pub u64);

impl Decimal {
    #[inline]
    fn new(magnitude: u64, is_negative: bool, scale: usize) -> Self {
        Self(magnitude << 5 | u64::from(is_negative) << 4 | scale as u64)
    }

    #[inline]
    fn magnitude(self) -> u64 {
        self.0 >> 5
    }

    #[inline]
    fn is_negative(self) -> bool {
        self.0 & 16 != 0
    }

    #[inline]
    pub fn scale(self) -> usize {
        self.0 as usize & MAX_SCALE
    }

    #[inline]
    pub fn parse(text: &[u8]) -> Option<Self> {
        let is_negative = *text.first()? == b'-';
        let text = &text[usize::from(is_negative)..];
        if text.len() > MAX_DIGITS + 1 {
            return None;
        }
        let (mut magnitude, mut whole_digits) = (0, text.len());
        for (at, &byte) in text.iter().enumerate() {
            if byte.is_ascii_digit() {
                magnitude = magnitude * 10 + u64::from(byte - b'0');
            } else if byte == b'.' && whole_digits == text.len() && at + 1 < text.len() {
                whole_digits = at;
            } else {
                return None;
            }
        }
        let scale = text.len().saturating_sub(whole_digits + 1);
        let is_canonical = whole_digits > 0 && (whole_digits == 1) | (text[0] != b'0');
        (is_canonical && scale <= MAX_SCALE && magnitude < MAGNITUDE_LIMIT)
            .then(|| Self::new(magnitude, is_negative, scale))
    }

    /// The value in steps of the last of `scale` places, if it fits. Negative values are moved down
    /// by one, which leaves room for minus zero.
    #[inline]
    pub fn to_steps(self, scale: usize) -> Option<i64> {
        let magnitude =
            (self.scale()..scale).try_fold(self.magnitude(), |low, _| low.checked_mul(10))?;
        (magnitude < MAGNITUDE_LIMIT).then_some(magnitude as i64 ^ -i64::from(self.is_negative()))
    }

    #[inline]
    pub fn from_steps(steps: i64, scale: usize) -> Option<Self> {
        let magnitude = (steps ^ (steps >> 63)) as u64;
        (magnitude < MAGNITUDE_LIMIT && scale <= MAX_SCALE)
            .then(|| Self::new(magnitude, steps < 0, scale))
    }

    /// Drops zeros from the end of the fraction, down to `min_scale` places.
    #[inline]
    pub fn trimmed(self, min_scale: usize) -> Self {
        if self.scale() <= min_scale {
            return self;
        }
        let (mut magnitude, mut scale) = (self.magnitude(), self.scale());
        while scale > min_scale && magnitude.is_multiple_of(10) {
            (magnitude, scale) = (magnitude / 10, scale - 1);
        }
        Self::new(magnitude, self.is_negative(), scale)
    }

    /// Prints at the start of `out`, which has [`PRINT_BYTES`], and returns the length.
    #[inline(always)]
    pub fn print(self, out: &mut [u8]) -> usize {
        let (magnitude, scale) = (self.magnitude(), self.scale());
        out[0] = b'-';
        let sign = usize::from(self.is_negative());
        if scale == 0 {
            return sign + print_integer(&mut out[sign..], magnitude);
        }
        if magnitude >= EIGHT_DIGITS || scale >= 8 {
            return sign + print_long(&mut out[sign..], magnitude, scale);
        }
        let digits = eight_digits(magnitude);
        let zeros = (digits | 1 << (56 - 8 * scale)).trailing_zeros() as usize / 8;
        let point = sign + 8 - zeros - scale;
        store(&mut out[sign..], digits >> (8 * zeros));
        out[point] = b'.';
        store(&mut out[point + 1..], digits >> (8 * (8 - scale)));
        point + 1 + scale
    }
}

fn print_long(out: &mut [u8], magnitude: u64, scale: usize) -> usize {
    let unit = 10u64.pow(scale as u32);
    let point = print_integer(out, magnitude / unit);
    // A leading one keeps the fraction's zeros, and then makes way for the point.
    print_integer(&mut out[point..], unit + magnitude % unit);
    out[point] = b'.';
    point + 1 + scale
}

/// Prints at the start of `out` and returns the length. May overwrite up to seven bytes more.
///
/// Unlike `itoa` this needs no second copy, which would be much of the cost of a range read.
#[inline(always)]
pub fn print_integer(out: &mut [u8], value: u64) -> usize {
    if value < 10 {
        out[0] = b'0' + value as u8;
        return 1;
    } else if value < EIGHT_DIGITS {
        return print_short(out, value);
    }
    let high = value / EIGHT_DIGITS;
    let len = if high < EIGHT_DIGITS {
        print_short(out, high)
    } else {
        let len = print_short(out, high / EIGHT_DIGITS);
        store(&mut out[len..], eight_digits(high % EIGHT_DIGITS));
        len + 8
    };
    store(&mut out[len..], eight_digits(value % EIGHT_DIGITS));
    len + 8
}

#[inline(always)]
fn print_short(out: &mut [u8], value: u64) -> usize {
    let digits = eight_digits(value);
    let zeros = (digits | 1 << 56).trailing_zeros() as usize / 8;
    store(out, digits >> (8 * zeros));
    8 - zeros
}

/// One digit to a byte, the leading digit lowest.
#[inline(always)]
fn eight_digits(value: u64) -> u64 {
    let pair = |value: u32| u64::from(DIGIT_PAIRS[value as usize]);
    let four = |value: u32| pair(value / 100) | pair(value % 100) << 16;
    match value as u32 {
        value @ 0..10_000 => four(value) << 32,
        value => four(value / 10_000) | four(value % 10_000) << 32,
    }
}

#[inline]
fn store(out: &mut [u8], digits: u64) {
    out[..8].copy_from_slice(&(digits | ASCII_ZEROS).to_le_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reprint(text: &[u8]) -> Option<Vec<u8>> {
        let mut out = [0; PRINT_BYTES];
        Decimal::parse(text).map(|number| number.print(&mut out)).map(|len| out[..len].to_vec())
    }

    #[test]
    fn accepts_the_usual_spellings_only() {
        for text in ["0", "-0", "-0.0", "1.50", "0.000000000000001", "-99999999999999999"] {
            assert_eq!(reprint(text.as_bytes()).as_deref(), Some(text.as_bytes()));
        }
        for text in ["", "-", ".", "1.", ".5", "007", "+1", "1e5", "1.2.3", "100000000000000000"] {
            assert_eq!(reprint(text.as_bytes()), None, "{text:?}");
        }
    }

    #[test]
    fn whatever_parses_prints_back_the_same() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300_000 {
            let text: Vec<u8> =
                (0..rng.usize(..22)).map(|_| b"0000123456789.-"[rng.usize(..15)]).collect();
            assert!(reprint(&text).is_none_or(|printed| printed == text), "{text:?}");

            let (value, mut out) = (rng.u64(..) >> rng.u32(..64), [0; PRINT_BYTES]);
            let len = print_integer(&mut out, value);
            assert_eq!(&out[..len], value.to_string().as_bytes());
        }
    }
}

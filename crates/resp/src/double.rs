//! Doubles as Redis reads and spells them.

use std::io::Write;

use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round};

use crate::parse_integer;

/// Integers up to this size are spelled with all their digits.
const MAX_EXACT_INTEGER: f64 = (1u64 << 62) as f64;
/// A sign, 17 digits and six zeros, or a point and an exponent instead of the zeros.
const MAX_TEXT_BYTES: usize = 32;

/// Takes what C's `strtod` takes whole, except leading spaces, NaN and what is out of range.
#[inline]
pub fn parse_double(text: &[u8]) -> Option<f64> {
    if let Some(integer) = parse_integer(text) {
        return Some(integer as f64);
    }
    parse_saturating(text).filter(|&number| {
        (number.is_finite() && number != 0.0) || !has_significant_digit(&text.to_ascii_lowercase())
    })
}

/// Takes what `strtod` takes up to a NUL, except NaN. No text at all is 0, and what is out of
/// range becomes 0 or infinite. Redis reads the bounds of a range so.
#[inline]
pub fn parse_double_leniently(text: &[u8]) -> Option<f64> {
    parse_integer(text).map(|integer| integer as f64).or_else(|| {
        let text = &text[..memchr::memchr(0, text).unwrap_or(text.len())];
        let spaces = text.iter().take_while(|byte| matches!(byte, b' ' | b'\t'..=b'\r')).count();
        if text.is_empty() { Some(0.0) } else { parse_saturating(&text[spaces..]) }
    })
}

fn parse_saturating(text: &[u8]) -> Option<f64> {
    let text = str::from_utf8(text).ok()?;
    text.parse().ok().or_else(|| parse_hex(text)).filter(|number: &f64| !number.is_nan())
}

#[cold]
fn parse_hex(text: &str) -> Option<f64> {
    let mut text = text.to_ascii_lowercase();
    match text.strip_prefix(['+', '-']).unwrap_or(&text).strip_prefix("0x")?.split_once('p') {
        Some((_, exponent)) => drop(exponent.parse::<i64>().ok()?),
        // C needs no exponent, but the library does.
        None => text.push_str("p0"),
    }
    let parsed = Double::from_str_r(&text, Round::NearestTiesToEven).ok()?;
    Some(f64::from_bits(parsed.value.to_bits() as u64))
}

/// Tells a spelling of zero or infinity from a number that was rounded to one.
fn has_significant_digit(lowercase: &[u8]) -> bool {
    let exponent_mark = if lowercase.contains(&b'x') { b'p' } else { b'e' };
    let mut digits = lowercase.iter().take_while(|&&byte| byte != exponent_mark && byte != b'i');
    digits.any(|&byte| byte.is_ascii_hexdigit() && byte != b'0')
}

/// Room for the text of one double.
#[derive(Default)]
pub struct DoubleBuffer {
    integer: itoa::Buffer,
    shortest: zmij::Buffer,
    rearranged: [u8; MAX_TEXT_BYTES],
}

impl DoubleBuffer {
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// The fewest digits that read back as `number`, laid out as Redis does.
    #[inline]
    pub fn format(&mut self, number: f64) -> &[u8] {
        let integer = number as i64;
        if (integer as f64).to_bits() == number.to_bits() && number.abs() <= MAX_EXACT_INTEGER {
            return self.integer.format(integer).as_bytes();
        }
        match number.abs() {
            0.0 => b"-0",
            size if size.is_nan() => b"nan",
            // No number of digits gives these an exponent.
            0.001..10_000.0 | f64::INFINITY => self.shortest.format(number).as_bytes(),
            _ => rearrange(self.shortest.format_finite(number), &mut self.rearranged),
        }
    }
}

/// Uses an exponent where a number would need seven decimals or seven padding zeros.
fn rearrange<'a>(shortest: &'a str, room: &'a mut [u8; MAX_TEXT_BYTES]) -> &'a [u8] {
    let (sign, unsigned) = shortest.split_at(shortest.starts_with('-').into());
    let (mantissa, exponent) = unsigned.split_once('e').unwrap_or((unsigned, ""));
    let (whole, decimals) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if exponent.is_empty() && decimals.len() < 7 {
        return shortest.as_bytes();
    }
    let digits = whole.bytes().chain(decimals.bytes());
    let significand = digits.fold(0, |high, digit| high * 10 + u64::from(digit - b'0'));
    let mut digits = itoa::Buffer::new();
    let digits = digits.format(significand);
    let last_power = exponent.parse().unwrap_or(0) - decimals.len() as i32;
    let first_power = last_power + digits.len() as i32 - 1;

    let mut rest = &mut room[..];
    let mut put = |parts: &[&str]| {
        parts.iter().for_each(|part| rest.write_all(part.as_bytes()).expect("room for any double"));
    };
    let zeros = |count: i32| &"0000000"[..count as usize];
    match last_power {
        0..=7 => put(&[sign, digits, zeros(last_power)]),
        -6..0 => put(&[sign, "0.", zeros(-first_power - 1), digits]),
        _ => {
            let point = if digits.len() > 1 { "." } else { "" };
            put(&[sign, &digits[..1], point, &digits[1..]]);
            let mark = if first_power < 0 { "e" } else { "e+" };
            put(&[mark, itoa::Buffer::new().format(first_power)]);
        }
    }
    let len = MAX_TEXT_BYTES - rest.len();
    &room[..len]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spells_doubles_as_redis_does() {
        let spellings = "0 -0 1 -17 0.5 inf -inf 100000000000000000 4611686018427387904 \
            4611686018427389000 9e+18 1.234567e+19 12345678901230000000 1.234567890123e+20 0.0001 \
            -0.000001 0.000012 1e-7 1.2345678e-4 0.0012345678 1234.12345678 1.234512345678e+4 \
            -12345.123456 1.5e+300 5e-324";
        for text in spellings.split(' ') {
            let number = parse_double(text.as_bytes()).unwrap();
            assert_eq!(str::from_utf8(DoubleBuffer::new().format(number)), Ok(text));
        }
        assert_eq!(DoubleBuffer::new().format(f64::NAN), b"nan");
    }

    #[test]
    fn every_double_reads_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            let decimal =
                f64::from(random.i32(..) >> random.u32(..32)) * 10f64.powi(random.i32(-12..24));
            for number in [f64::from_bits(random.u64(..)), decimal] {
                let read = parse_double(DoubleBuffer::new().format(number));
                assert_eq!(read.map(f64::to_bits), (!number.is_nan()).then(|| number.to_bits()));
            }
        }
    }

    #[test]
    fn reads_what_strtod_reads() {
        let both = [("+1", 1.0), (".5", 0.5), ("5.", 5.0), ("0x10", 16.0), ("-0X1.8p-1", -0.75)];
        let edges = [("-Infinity", f64::NEG_INFINITY), ("0e999", 0.0), ("4e-324", 5e-324)];
        for (text, number) in both.into_iter().chain(edges) {
            assert_eq!(parse_double(text.as_bytes()), Some(number), "{text}");
            assert_eq!(parse_double_leniently(text.as_bytes()), Some(number), "{text}");
        }
        let out_of_range = [("1e400", f64::INFINITY), ("1e-400", 0.0), ("0xep-9999", 0.0)];
        for (text, number) in
            [("", 0.0), (" 1", 1.0), ("1\0x", 1.0)].into_iter().chain(out_of_range)
        {
            assert_eq!(parse_double(text.as_bytes()), None, "{text:?}");
            assert_eq!(parse_double_leniently(text.as_bytes()), Some(number), "{text:?}");
        }
        for text in
            [".", " ", "1 ", "nan", "infinit", "1e", "1_0", "+-1", "0x", "0x1p", "0x.", "0xg"]
        {
            assert_eq!(parse_double(text.as_bytes()), None, "{text:?}");
            assert_eq!(parse_double_leniently(text.as_bytes()), None, "{text:?}");
        }
    }
}

//! The 80-bit floats in which Redis does INCRBYFLOAT, so that results agree digit for digit.

use std::fmt::Write;

use rustc_apfloat::ieee::X87DoubleExtended;
use rustc_apfloat::{Float, Round, Status};

const MAX_TEXT_BYTES: usize = 5 * 1024 - 1;
const DECIMALS: usize = 17;
/// The exponent field of a number whose 64-bit significand is an integer.
const INTEGER_EXPONENT: i32 = 16383 + 63;

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct LongDouble(X87DoubleExtended);

impl LongDouble {
    /// Takes what C's `strtold` takes whole, except NaN and what is out of range.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok().filter(|text| text.len() <= MAX_TEXT_BYTES)?;
        let mut text = text.to_ascii_lowercase();
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
        if matches!(unsigned, "inf" | "infinity") {
            let infinity = X87DoubleExtended::INFINITY;
            return Some(Self(if text.starts_with('-') { -infinity } else { infinity }));
        }
        // The library is more lenient than C about missing digits, and stricter about hex.
        match unsigned.strip_prefix("0x") {
            Some(hex) if !hex.contains('p') => text.push_str("p0"),
            Some(_) => {}
            None => drop(text.parse::<f64>().ok().filter(|number| !number.is_nan())?),
        }
        let parsed = X87DoubleExtended::from_str_r(&text, Round::NearestTiesToEven).ok()?;
        let underflows = parsed.status.contains(Status::UNDERFLOW) && parsed.value.is_zero();
        (parsed.value.is_finite() && !underflows).then_some(Self(parsed.value))
    }

    pub fn largest() -> Self {
        Self(X87DoubleExtended::largest())
    }

    pub fn negated(self) -> Self {
        Self(-self.0)
    }

    /// `None` if the sum is infinite or not a number.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        Some((self.0 + other.0).value).filter(|sum| sum.is_finite()).map(Self)
    }

    /// A thousand times this, rounded up. `None` if that is above the range, and the lowest number if below.
    pub fn thousandths(self) -> Option<i64> {
        let scaled = (self.0 * X87DoubleExtended::from_u128(1000).value).value;
        let rounded =
            scaled.to_i128_r(i128::BITS as usize, Round::TowardPositive, &mut false).value;
        rounded.max(i64::MIN.into()).try_into().ok()
    }

    /// Rounded to 17 decimals, with neither an exponent nor trailing zeros.
    pub fn to_text(self) -> String {
        let bits = self.0.to_bits();
        let (significand, shift) = (bits as u64, ((bits >> 64) as i32 & 0x7fff) - INTEGER_EXPONENT);
        let digits = match u32::try_from(shift) {
            Ok(doublings) => large_integer(significand, doublings),
            Err(_) => with_decimals(significand, shift.unsigned_abs()),
        };
        if self.0.is_negative() && digits != "0" { format!("-{digits}") } else { digits }
    }
}

fn with_decimals(significand: u64, halvings: u32) -> String {
    const SCALE: u128 = 10u128.pow(DECIMALS as u32);
    // The product has at most 121 bits, so more halvings than this give zero as well.
    let (exact, halvings) = (u128::from(significand) * SCALE, halvings.min(127));
    let is_odd = exact >> halvings & 1;
    let rounded = (exact + (1 << (halvings - 1)) - 1 + is_odd) >> halvings;
    let text = format!("{}.{:0DECIMALS$}", rounded / SCALE, rounded % SCALE);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

fn large_integer(significand: u64, mut doublings: u32) -> String {
    const LIMB: u128 = 10u128.pow(19);
    let mut limbs = vec![u128::from(significand) % LIMB, u128::from(significand) / LIMB];
    while doublings > 0 {
        let step = doublings.min(60);
        let carry = limbs.iter_mut().fold(0, |carry, limb| {
            let product = (*limb << step) + carry;
            *limb = product % LIMB;
            product / LIMB
        });
        limbs.push(carry);
        doublings -= step;
    }
    let mut text = String::new();
    limbs.iter().rev().for_each(|limb| _ = write!(text, "{limb:019}"));
    text.trim_start_matches('0').to_owned()
}

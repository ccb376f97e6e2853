//! `bit`: operations on 32-bit integers, with signed results.

use super::define;
use crate::lua::{Lua, Result, Returns};

pub(super) fn push(lua: Lua) {
    lua.push_table(0, 12);
    define(lua, "tobit", |lua| give(lua, bits(lua, 1)?));
    define(lua, "bnot", |lua| give(lua, !bits(lua, 1)?));
    define(lua, "bswap", |lua| give(lua, bits(lua, 1)?.swap_bytes()));
    define(lua, "band", |lua| fold(lua, |a, b| a & b));
    define(lua, "bor", |lua| fold(lua, |a, b| a | b));
    define(lua, "bxor", |lua| fold(lua, |a, b| a ^ b));
    define(lua, "lshift", |lua| shift(lua, u32::wrapping_shl));
    define(lua, "rshift", |lua| shift(lua, u32::wrapping_shr));
    define(lua, "arshift", |lua| shift(lua, |value, by| (value as i32).wrapping_shr(by) as u32));
    define(lua, "rol", |lua| shift(lua, u32::rotate_left));
    define(lua, "ror", |lua| shift(lua, u32::rotate_right));
    define(lua, "tohex", tohex);
}

fn bits(lua: Lua, position: i32) -> Result<u32> {
    // Adding 2^52 + 2^51 rounds to a whole number, and leaves it in the low bits of the mantissa.
    const SHIFTER: f64 = (3u64 << 51) as f64;
    Ok((lua.number_argument(position)? + SHIFTER).to_bits() as u32)
}

fn give(lua: Lua, value: u32) -> Returns {
    lua.push_number(f64::from(value as i32));
    Ok(1)
}

fn fold(lua: Lua, combine: impl Fn(u32, u32) -> u32) -> Returns {
    let mut rest = (2..=lua.top()).rev();
    give(lua, rest.try_fold(bits(lua, 1)?, |all, position| Ok(combine(all, bits(lua, position)?)))?)
}

fn shift(lua: Lua, apply: impl Fn(u32, u32) -> u32) -> Returns {
    give(lua, apply(bits(lua, 1)?, bits(lua, 2)?))
}

/// A negative count of digits asks for capitals.
fn tohex(lua: Lua) -> Returns {
    let value = bits(lua, 1)?;
    let digits = if lua.top() < 2 { 8 } else { bits(lua, 2)? as i32 };
    let text = if digits < 0 { format!("{value:08X}") } else { format!("{value:08x}") };
    lua.push_bytes(&text[8 - digits.unsigned_abs().min(8) as usize..]);
    Ok(1)
}

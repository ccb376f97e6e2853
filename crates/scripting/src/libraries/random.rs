//! `math.random`, on POSIX's 48-bit generator, so that a seed gives the numbers it gives in Redis.

use super::define;
use crate::lua::{Lua, Returns, StockLibrary};

const MULTIPLIER: u64 = 0x5_DEEC_E66D;
const INCREMENT: u64 = 0xB;
const SEED_LOW_BITS: u64 = 0x330E;

pub(super) fn push_math(lua: Lua) {
    lua.push_stock_library(StockLibrary::Math);
    define(lua, "random", random);
    define(lua, "randomseed", |lua| {
        let seed = lua.integer_argument(1)? as u32;
        lua.state.is_tuned.set(true);
        lua.state.seeded_random.set(Some(u64::from(seed) << 16 | SEED_LOW_BITS));
        Ok(0)
    });
}

fn next_fraction(lua: Lua) -> f64 {
    let seeded = lua.state.seeded_random.get();
    let last = seeded.unwrap_or(lua.state.random.get());
    let next = last.wrapping_mul(MULTIPLIER).wrapping_add(INCREMENT) % (1 << 48);
    match seeded {
        Some(_) => lua.state.seeded_random.set(Some(next)),
        None => lua.state.random.set(next),
    }
    f64::from((next >> 17) as i32 % i32::MAX) / f64::from(i32::MAX)
}

fn random(lua: Lua) -> Returns {
    let fraction = next_fraction(lua);
    let bound = |position| lua.integer_argument(position).map(|bound| f64::from(bound as i32));
    let (low, high) = match lua.top() {
        0 => {
            lua.push_number(fraction);
            return Ok(1);
        }
        1 => (1.0, bound(1)?),
        2 => (bound(1)?, bound(2)?),
        _ => return Err(lua.error("wrong number of arguments")),
    };
    lua.require(low <= high, lua.top(), "interval is empty")?;
    lua.push_number((fraction * (high - low + 1.0)).floor() + low);
    Ok(1)
}

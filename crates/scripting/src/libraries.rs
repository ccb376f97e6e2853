//! The libraries that scripts use. A stock function is replaced where it can crash, can run for
//! long without being killed, or keeps state between scripts.

pub(crate) mod base;
mod bit;
pub(crate) mod json;
mod msgpack;
mod packing;
mod pattern;
mod random;
mod string;

use crate::lua::{Lua, Returns, STOCK, StockLibrary, Type};
use crate::sandbox::{freeze, read_through, require_writable};

/// Adds a view of each library to the table on top.
pub(crate) fn install(lua: Lua) {
    let add = |name: &str, push: fn(Lua)| {
        push(lua);
        freeze(lua);
        lua.set_field(name);
    };
    add("coroutine", push_coroutine);
    add("table", push_table);
    add("os", push_os);
    add("string", string::push);
    add("math", random::push_math);
    add("bit", bit::push);
    add("cjson", json::push);
    add("cmsgpack", msgpack::push);
    add("struct", packing::push);
}

/// Adds a function to the table on top.
pub(crate) fn define(lua: Lua, name: &str, function: impl Fn(Lua) -> Returns + Copy) {
    lua.push_native(function);
    lua.set_field(name);
}

pub(crate) fn define_text(lua: Lua, name: &str, text: &str) {
    lua.push_bytes(text);
    lua.set_field(name);
}

/// Puts `function` in front of a stock function in the table on top. It may return [`STOCK`].
pub(crate) fn wrap(lua: Lua, name: &str, function: impl Fn(Lua) -> Returns + Copy) {
    lua.push_field(-1, name);
    lua.push_closure(function, 1);
    lua.set_field(name);
}

/// Where C reads a string, it ends at the first NUL.
pub(crate) fn until_nul(text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(0, text).unwrap_or(text.len())]
}

/// Converts as Redis does on x86-64, where NaN and all that is out of range become the minimum.
#[inline]
pub(crate) fn truncate(number: f64) -> i64 {
    if number < -(i64::MIN as f64) { number as i64 } else { i64::MIN }
}

/// The integer that `%.14g` spells in full for this number, if there is one.
#[inline]
fn short_integer(number: f64) -> Option<i64> {
    let integer = number as i64;
    let is_exact = (integer as f64).to_bits() == number.to_bits();
    (is_exact && integer.unsigned_abs() < 10u64.pow(14)).then_some(integer)
}

fn push_coroutine(lua: Lua) {
    /// Each coroutine counts its instructions afresh, so many short ones would never breathe.
    const COROUTINE_STEPS: usize = 100;
    lua.push_field(-1, "coroutine");
    for name in ["create", "wrap"] {
        wrap(lua, name, |lua| lua.work(COROUTINE_STEPS).and(STOCK));
    }
}

fn push_os(lua: Lua) {
    lua.push_table(0, 1);
    lua.push_stock_library(StockLibrary::Os);
    lua.push_field(-1, "clock");
    lua.remove(-2);
    lua.set_field("clock");
}

fn push_table(lua: Lua) {
    lua.push_stock_library(StockLibrary::Table);
    wrap(lua, "foreach", read_through);
    define(lua, "insert", insert);
    define(lua, "remove", remove);
    for name in ["sort", "concat", "maxn", "foreachi"] {
        wrap(lua, name, |lua| {
            lua.require_type(1, Type::Table)?;
            lua.work(lua.length(1)).and(STOCK)
        });
    }
}

/// A sparse table can claim any length, up to one that has no next position.
fn length_argument(lua: Lua) -> crate::lua::Result<i32> {
    lua.require_type(1, Type::Table)?;
    require_writable(lua)?;
    let length = lua.length(1);
    lua.require(length < i32::MAX as usize, 1, "array too big").map(|()| length as i32)
}

fn insert(lua: Lua) -> Returns {
    let end = length_argument(lua)? + 1;
    let position = match lua.top() {
        2 => end,
        3 => lua.integer_argument(2)? as i32,
        _ => return Err(lua.error("wrong number of arguments to 'insert'")),
    };
    for from in (position..end).rev() {
        lua.work(1)?;
        lua.push_element(1, from);
        lua.set_element(1, from + 1);
    }
    lua.set_element(1, position);
    lua.fit(0).map(|()| 0)
}

fn remove(lua: Lua) -> Returns {
    let end = length_argument(lua)?;
    let position = lua.integer_argument_or(2, end.into())? as i32;
    if !(1..=end).contains(&position) {
        return Ok(0);
    }
    lua.push_element(1, position);
    for to in position..end {
        lua.work(1)?;
        lua.push_element(1, to + 1);
        lua.set_element(1, to);
    }
    lua.push_nil();
    lua.set_element(1, end);
    Ok(1)
}

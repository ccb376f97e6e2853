//! Changes to Lua's global functions.

use super::{define, short_integer, wrap};
use crate::lua::{Lua, Raised, Returns, STOCK, Type, upvalue};

/// Changes the table of globals on top.
pub(crate) fn install(lua: Lua) {
    define(lua, "pcall", pcall);
    define(lua, "xpcall", xpcall);
    define(lua, "load", load);
    define(lua, "loadstring", loadstring);
    define(lua, "unpack", unpack);
    wrap(lua, "collectgarbage", |lua| {
        lua.state.is_tuned.set(true);
        lua.breathe().and(STOCK)
    });
    // Scripts convert whole numbers all the time, and the C library is slow at it.
    wrap(lua, "tonumber", |lua| {
        let is_plain = lua.top() == 1 && lua.type_of(1) == Type::String;
        let Some(integer) = is_plain.then(|| resp::parse_integer(lua.bytes(1))).flatten() else {
            return STOCK;
        };
        lua.push_number(integer as f64);
        Ok(1)
    });
    wrap(lua, "tostring", |lua| {
        let is_number = lua.type_of(1) == Type::Number;
        let Some(integer) = is_number.then(|| short_integer(lua.number(1))).flatten() else {
            return STOCK;
        };
        lua.push_bytes(itoa::Buffer::new().format(integer));
        Ok(1)
    });
}

/// As in Redis, a command's error is caught as its text.
fn pcall(lua: Lua) -> Returns {
    lua.require(lua.top() > 0, 1, "value expected")?;
    lua.push_boolean(true);
    lua.insert(1);
    if lua.call(lua.top() - 2, None, 0).is_ok() {
        return Ok(lua.top());
    }
    if lua.type_of(-1) == Type::Table
        && !matches!(lua.push_field(-1, "err"), Type::String | Type::Number)
    {
        lua.pop(1);
    }
    caught(lua)
}

fn xpcall(lua: Lua) -> Returns {
    lua.require(lua.top() > 1, 2, "value expected")?;
    lua.set_top(2);
    // A kill is raised from the hook, and hooks are off until the handler returns. A script's
    // own handler could loop there for ever.
    lua.push_closure(
        |lua| {
            if !lua.state.is_killed.get() {
                lua.push_copy(upvalue(1));
                lua.insert(1);
                if lua.call(1, Some(1), 0).is_err() {
                    lua.push_bytes("error in error handling");
                }
            }
            Ok(1)
        },
        1,
    );
    lua.push_boolean(true);
    lua.push_copy(1);
    match lua.call(0, None, 2) {
        Ok(()) => Ok(lua.top() - 2),
        Err(Raised) => caught(lua),
    }
}

/// Returns `false` and the error on top, unless the script has been killed.
fn caught(lua: Lua) -> Returns {
    if lua.state.is_killed.get() {
        lua.breathe()?;
    }
    lua.push_boolean(false);
    lua.insert(-2);
    Ok(2)
}

fn loadstring(lua: Lua) -> Returns {
    let source = lua.string_argument(1)?;
    compile(lua, source, if lua.is_nil(2) { source } else { lua.string_argument(2)? })
}

/// Gathers all the pieces first, so that no script runs in the middle of a parse.
fn load(lua: Lua) -> Returns {
    let name = if lua.is_nil(2) { b"=(load)" } else { lua.string_argument(2)? };
    lua.require_type(1, Type::Function)?;
    let mut source = Vec::new();
    loop {
        lua.push_copy(1);
        if lua.state.memory.holding(source.len(), || lua.call(0, Some(1), 0)).is_err() {
            return failed(lua);
        }
        match lua.text(-1) {
            Some([]) => break,
            Some(piece) => lua.extend(&mut source, piece)?,
            None if lua.is_nil(-1) => break,
            None => {
                lua.error("reader function must return a string");
                return failed(lua);
            }
        }
        lua.pop(1);
    }
    lua.state.memory.holding(source.len(), || compile(lua, &source, name))
}

fn compile(lua: Lua, source: &[u8], name: &[u8]) -> Returns {
    lua.fit(name.len())?;
    lua.work(source.len())?;
    lua.state.globals.get().push(lua);
    if lua.compile(source, name).is_ok() { Ok(1) } else { failed(lua) }
}

/// Returns nil and the error on top.
fn failed(lua: Lua) -> Returns {
    lua.push_nil();
    lua.insert(-2);
    Ok(2)
}

/// The stock function's count of results can overflow (CVE-2025-46817).
fn unpack(lua: Lua) -> Returns {
    lua.require_type(1, Type::Table)?;
    let first = lua.integer_argument_or(2, 1)? as i32;
    let last = lua.integer_argument_or(3, lua.length(1) as i64)? as i32;
    let count = (i64::from(last) - i64::from(first) + 1).max(0) as usize;
    lua.work(count.min(u16::MAX.into()))?;
    if !lua.reserve(count) {
        return Err(lua.error("too many results to unpack"));
    }
    (first..=last).for_each(|position| lua.push_element(1, position));
    Ok(count as i32)
}

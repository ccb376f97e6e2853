//! The functions of `string` that search or repeat.

use std::ops::Range;

use super::pattern::Matcher;
use super::{define, until_nul};
use crate::lua::{Lua, Result, Returns, StockLibrary, Type, upvalue};

pub(super) fn push(lua: Lua) {
    lua.push_stock_library(StockLibrary::String);
    define(lua, "find", find);
    define(lua, "match", |lua| match search(lua, false)? {
        Some((matcher, found)) => matcher.push_captures(1, &found),
        None => nothing(lua),
    });
    define(lua, "gmatch", gmatch);
    define(lua, "gfind", gmatch);
    define(lua, "gsub", gsub);
    define(lua, "rep", rep);
}

fn nothing(lua: Lua) -> Returns {
    lua.push_nil();
    Ok(1)
}

fn rep(lua: Lua) -> Returns {
    let text = lua.string_argument(1)?;
    let count = (lua.integer_argument(2)? as i32).max(0) as usize;
    // The text and its copy exist side by side for a moment.
    lua.afford(text.len().saturating_mul(2 * count))?;
    lua.push_bytes(if text.is_empty() { Vec::new() } else { text.repeat(count) });
    Ok(1)
}

fn strip_anchor(pattern: &[u8]) -> (&[u8], bool) {
    pattern.strip_prefix(b"^").map_or((pattern, false), |rest| (rest, true))
}

/// Searches as the arguments of `find` and `match` say.
fn search(lua: Lua<'_>, may_be_plain: bool) -> Result<Option<(Matcher<'_>, Range<usize>)>> {
    let (subject, pattern) = (lua.string_argument(1)?, lua.string_argument(2)?);
    let (length, first) = (subject.len() as i64, lua.integer_argument_or(3, 1)?);
    let from = if first < 0 { first + length } else { first - 1 }.clamp(0, length) as usize;
    let is_special = |byte| b"^$*+?.([%-".contains(byte);
    let (unanchored, is_anchored) = strip_anchor(pattern);
    let mut matcher = Matcher::new(lua, subject, unanchored);
    let found = if may_be_plain && (lua.is_true(4) || !until_nul(pattern).iter().any(is_special)) {
        let offset = memchr::memmem::find(&subject[from..], pattern);
        lua.work((offset.unwrap_or(subject.len() - from) + pattern.len()) / 16)?;
        offset.map(|offset| from + offset..from + offset + pattern.len())
    } else if is_anchored {
        matcher.match_at(from)?.map(|end| from..end)
    } else {
        matcher.search(from)?
    };
    Ok(found.map(|found| (matcher, found)))
}

fn find(lua: Lua) -> Returns {
    let Some((matcher, found)) = search(lua, true)? else { return nothing(lua) };
    lua.push_number((found.start + 1) as f64);
    lua.push_number(found.end as f64);
    Ok(2 + matcher.push_captures(0, &found)?)
}

fn gmatch(lua: Lua) -> Returns {
    const SUBJECT: i32 = upvalue(1);
    const PATTERN: i32 = upvalue(2);
    const OFFSET: i32 = upvalue(3);
    lua.string_argument(1)?;
    lua.string_argument(2)?;
    lua.set_top(2);
    lua.push_number(0.0);
    lua.push_closure(
        |lua| {
            let mut matcher = Matcher::new(lua, lua.bytes(SUBJECT), lua.bytes(PATTERN));
            let Some(found) = matcher.search(lua.number(OFFSET) as usize)? else { return Ok(0) };
            lua.push_number(found.end.max(found.start + 1) as f64);
            lua.replace(OFFSET);
            matcher.push_captures(1, &found)
        },
        3,
    );
    Ok(1)
}

fn gsub(lua: Lua) -> Returns {
    let (subject, pattern) = (lua.string_argument(1)?, lua.string_argument(2)?);
    let most = lua.integer_argument_or(4, subject.len() as i64 + 1)? as i32;
    let is_usable =
        matches!(lua.type_of(3), Type::String | Type::Number | Type::Table | Type::Function);
    lua.require(is_usable, 3, "string/function/table expected")?;
    let (pattern, is_anchored) = strip_anchor(pattern);
    let mut matcher = Matcher::new(lua, subject, pattern);
    let mut count = 0;
    lua.build_string(|out| {
        let (mut copied, mut from) = (0, 0);
        while count < most && !(is_anchored && count > 0) {
            let found = match is_anchored {
                true => matcher.match_at(0)?.map(|end| 0..end),
                false => matcher.search(from)?,
            };
            let Some(found) = found else { break };
            count += 1;
            lua.extend(out, &subject[copied..found.start])?;
            substitute(lua, &matcher, &found, out)?;
            (copied, from) = (found.end, found.end.max(found.start + 1));
        }
        lua.extend(out, &subject[copied..])
    })?;
    lua.push_number(count.into());
    Ok(2)
}

fn substitute(lua: Lua, matcher: &Matcher, found: &Range<usize>, out: &mut Vec<u8>) -> Result {
    let whole = &lua.bytes(1)[found.clone()];
    // A callback may build text of its own, so what is built so far counts against it.
    let memory = &lua.state.memory;
    match lua.type_of(3) {
        Type::Function => {
            lua.push_copy(3);
            let captures = matcher.push_captures(1, found)?;
            memory.holding(out.len(), || lua.call(captures, Some(1), 0))?;
        }
        Type::Table => {
            matcher.push_capture(0, found)?;
            memory.holding(out.len(), || lua.index(3))?;
        }
        _ => {
            let mut template = lua.bytes(3);
            while let Some(escape) = memchr::memchr(b'%', template) {
                lua.extend(out, &template[..escape])?;
                match template.get(escape + 1).copied().unwrap_or(0) {
                    b'0' => lua.extend(out, whole)?,
                    digit @ b'1'..=b'9' => {
                        matcher.push_capture(usize::from(digit - b'1'), found)?;
                        lua.extend(out, lua.bytes(-1))?;
                        lua.pop(1);
                    }
                    other => out.push(other),
                }
                template = template.get(escape + 2..).unwrap_or_default();
            }
            return lua.extend(out, template);
        }
    }
    match lua.text(-1) {
        Some(text) => lua.extend(out, text)?,
        None if !lua.is_true(-1) => lua.extend(out, whole)?,
        None => {
            let found = lua.type_of(-1).name();
            return Err(lua.error(format!("invalid replacement value (a {found})")));
        }
    }
    lua.pop(1);
    Ok(())
}

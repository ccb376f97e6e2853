//! `cmsgpack`: MessagePack without its binary and extension types, as in Redis.

use super::{define, define_text, truncate};
use crate::lua::{Lua, Result, Returns, Sequence, Type};

/// Tables below this depth are packed as nil, which is how cycles end.
const MAX_PACKED_LEVELS: usize = 16;
const MAX_UNPACKED_LEVELS: usize = 1000;

/// A declared size may be a lie, so it is trusted only this far.
const MAX_PRESIZED_FIELDS: usize = 256;

// Where markers differ only in the width of what follows, the next wider one is the next number.
const FIXED_MAP: u8 = 0x80;
const FIXED_ARRAY: u8 = 0x90;
const FIXED_STRING: u8 = 0xa0;
const NIL: u8 = 0xc0;
const FALSE: u8 = 0xc2;
const TRUE: u8 = 0xc3;
const FLOAT_32: u8 = 0xca;
const FLOAT_64: u8 = 0xcb;
const UNSIGNED_8: u8 = 0xcc;
const SIGNED_8: u8 = 0xd0;
const SIGNED_64: u8 = 0xd3;
const STRING_8: u8 = 0xd9;
const ARRAY_16: u8 = 0xdc;
const MAP_16: u8 = 0xde;
const FIXED_NEGATIVE: u8 = 0xe0;

pub(super) fn push(lua: Lua) {
    lua.push_table(0, 6);
    define(lua, "pack", pack);
    define(lua, "unpack", |lua| unpack(lua, 0, 0));
    define(lua, "unpack_one", |lua| unpack(lua, 1, lua.integer_argument_or(2, 0)?));
    define(lua, "unpack_limit", |lua| {
        unpack(lua, lua.integer_argument(2)?, lua.integer_argument_or(3, 0)?)
    });
    define_text(lua, "_NAME", "cmsgpack");
    define_text(lua, "_VERSION", "lua-cmsgpack 0.4.0");
}

fn pack(lua: Lua) -> Returns {
    let count = lua.top();
    lua.require(count > 0, 0, "MessagePack pack needs input.")?;
    // Each level of nesting holds a table, a key and a value, and an error needs a few more.
    let has_room = lua.reserve(3 * MAX_PACKED_LEVELS + 8);
    lua.require(has_room, 0, "Too many arguments for MessagePack pack.")?;
    lua.build_string(|out| {
        (1..=count).try_for_each(|position| {
            lua.push_copy(position);
            pack_value(lua, 0, out)
        })
    })?;
    Ok(1)
}

/// Packs and pops the value on top.
fn pack_value(lua: Lua, level: usize, out: &mut Vec<u8>) -> Result {
    match lua.type_of(-1) {
        Type::String => {
            let text = lua.bytes(-1);
            match text.len() {
                length @ ..32 => out.push(FIXED_STRING | length as u8),
                length => write_unsigned(STRING_8, length as u64, out),
            }
            lua.extend(out, text)?;
        }
        Type::Number => write_number(lua.number(-1), out),
        Type::Boolean => out.push(if lua.is_true(-1) { TRUE } else { FALSE }),
        Type::Table if level < MAX_PACKED_LEVELS => pack_table(lua, level + 1, out)?,
        _ => out.push(NIL),
    }
    lua.pop(1);
    Ok(())
}

fn pack_table(lua: Lua, level: usize, out: &mut Vec<u8>) -> Result {
    // It is an array if its keys are whole numbers from 1 up, and the highest is their count.
    let (mut count, mut highest) = (0, 0.0f64);
    lua.push_nil();
    while lua.next(-2) {
        lua.pop(1);
        let key = if lua.type_of(-1) == Type::Number { lua.number(-1) } else { 0.0 };
        let is_position = key >= 1.0 && f64::from(key as i32) == key;
        highest = highest.max(if is_position { key } else { f64::INFINITY });
        count += 1;
    }
    lua.fit(out.len())?;
    lua.work(1 + count as usize)?;
    let is_array = highest == f64::from(count);
    let (fixed, wide) = if is_array { (FIXED_ARRAY, ARRAY_16) } else { (FIXED_MAP, MAP_16) };
    match count {
        ..16 => out.push(fixed | count as u8),
        16..0x1_0000 => write(wide, count as u64, 2, out),
        _ => write(wide + 1, count as u64, 4, out),
    }
    if is_array {
        return (1..=count).try_for_each(|position| {
            lua.push_element(-1, position);
            pack_value(lua, level, out)
        });
    }
    lua.push_nil();
    while lua.next(-2) {
        lua.push_copy(-2);
        pack_value(lua, level, out)?;
        pack_value(lua, level, out)?;
    }
    Ok(())
}

fn write_number(number: f64, out: &mut Vec<u8>) {
    let integer = truncate(number);
    if integer as f64 != number {
        return match f64::from(number as f32) == number {
            true => write(FLOAT_32, (number as f32).to_bits().into(), 4, out),
            false => write(FLOAT_64, number.to_bits(), 8, out),
        };
    }
    match integer {
        -32..128 => out.push(integer as u8),
        128.. => write_unsigned(UNSIGNED_8, integer as u64, out),
        _ => {
            let width = width_of((!integer as u64) << 1);
            write(SIGNED_8 + width, integer as u64, 1 << width, out);
        }
    }
}

/// 0 for what fits one byte, 1 for two, 2 for four and 3 for eight.
fn width_of(value: u64) -> u8 {
    u8::from(value >> 8 > 0) + u8::from(value >> 16 > 0) + u8::from(value >> 32 > 0)
}

fn write_unsigned(narrowest_marker: u8, value: u64, out: &mut Vec<u8>) {
    let width = width_of(value);
    write(narrowest_marker + width, value, 1 << width, out);
}

fn write(marker: u8, value: u64, bytes: usize, out: &mut Vec<u8>) {
    out.push(marker);
    out.extend_from_slice(&value.to_be_bytes()[8 - bytes..]);
}

/// Without a limit or an offset it returns every value. Otherwise the next offset comes first.
fn unpack(lua: Lua, limit: i64, offset: i64) -> Returns {
    let data = lua.string_argument(1)?;
    lua.set_top(1);
    let (shown, length) = (offset as i32, data.len());
    if offset < 0 || limit < 0 {
        let text =
            format!("Invalid request to unpack with offset of {shown} and limit of {length}.");
        return Err(lua.error(text));
    }
    let Some(rest) = data.get(offset as usize..) else {
        return Err(lua.error(format!("Start offset {shown} greater than input length {length}.")));
    };
    let is_whole = limit == 0 && offset == 0;
    let mut reader = Reader { lua, rest };
    while !reader.rest.is_empty() && (is_whole || i64::from(lua.top()) <= limit) {
        reader.descend(0)?;
        reader.push_value(0)?;
    }
    if !is_whole {
        let left = reader.rest.len();
        lua.push_number(if left == 0 { -1.0 } else { (length - left) as f64 });
        lua.insert(2);
    }
    Ok(lua.top() - 1)
}

struct Reader<'a> {
    lua: Lua<'a>,
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    #[inline]
    fn take(&mut self, bytes: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..bytes).ok_or_else(|| self.lua.error("Missing bytes in input."))
    }

    #[inline]
    fn unsigned(&mut self, bytes: usize) -> Result<u64> {
        Ok(self.take(bytes)?.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }

    fn descend(&self, level: usize) -> Result {
        if level <= MAX_UNPACKED_LEVELS && self.lua.reserve_level() {
            return self.lua.afford(0);
        }
        Err(self.lua.error(
            "stack overflow (too many return values at once; use unpack_one or unpack_limit instead.)",
        ))
    }

    fn push_value(&mut self, level: usize) -> Result {
        let (lua, marker) = (self.lua, self.take(1)?[0]);
        let count = match marker {
            FIXED_MAP..FIXED_STRING => u64::from(marker & 0x0f),
            FIXED_STRING..NIL => u64::from(marker & 0x1f),
            STRING_8..ARRAY_16 => self.unsigned(1 << (marker - STRING_8))?,
            ARRAY_16..FIXED_NEGATIVE => self.unsigned(2 << (marker & 1))?,
            _ => 0,
        } as usize;
        match marker {
            ..FIXED_MAP | FIXED_NEGATIVE.. => lua.push_number((marker as i8).into()),
            FIXED_MAP..FIXED_ARRAY | MAP_16.. => self.push_map(count, level + 1)?,
            FIXED_ARRAY..FIXED_STRING | ARRAY_16.. => self.push_array(count, level + 1)?,
            FIXED_STRING..NIL | STRING_8.. => lua.push_string(self.take(count)?)?,
            NIL => lua.push_nil(),
            FALSE | TRUE => lua.push_boolean(marker == TRUE),
            FLOAT_32 => lua.push_number(f32::from_bits(self.unsigned(4)? as u32).into()),
            FLOAT_64 => lua.push_number(f64::from_bits(self.unsigned(8)?)),
            // Redis reads the widest unsigned integers as signed too.
            UNSIGNED_8..SIGNED_8 => {
                lua.push_number(self.unsigned(1 << (marker - UNSIGNED_8))? as i64 as f64);
            }
            SIGNED_8..=SIGNED_64 => {
                let bytes = 1 << (marker - SIGNED_8);
                let unused = 64 - 8 * bytes;
                lua.push_number(((self.unsigned(bytes)? << unused) as i64 >> unused) as f64);
            }
            _ => return Err(lua.error("Bad data format in input.")),
        }
        Ok(())
    }

    fn push_array(&mut self, count: usize, level: usize) -> Result {
        self.descend(level)?;
        let mut array = Sequence::start(self.lua, count);
        for _ in 0..count {
            self.lua.work(1)?;
            self.push_value(level)?;
            array.append(self.lua);
        }
        Ok(())
    }

    fn push_map(&mut self, count: usize, level: usize) -> Result {
        self.descend(level)?;
        let lua = self.lua;
        lua.push_table(0, count.min(MAX_PRESIZED_FIELDS) as i32);
        for _ in 0..count {
            lua.work(1)?;
            self.push_value(level)?;
            self.push_value(level)?;
            match lua.type_of(-2) {
                Type::Nil => return Err(lua.bare_error("table index is nil")),
                Type::Number if lua.number(-2).is_nan() => {
                    return Err(lua.bare_error("table index is NaN"));
                }
                _ => lua.set(-3),
            }
        }
        Ok(())
    }
}

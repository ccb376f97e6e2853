//! `cjson`: JSON, with the options and error texts of the library that Redis bundles.

mod decode;
mod encode;

use std::ops::{Index, RangeInclusive};

use super::define_text;
use crate::lua::{Lua, Result, Returns, Type, upvalue};

/// The field of a metatable that marks its table as an array, even if it is empty.
const ARRAY_MARK: &str = "__is_cjson_array";

/// Each function's upvalue: nil in `cjson` itself, and a table of settings in a `cjson.new()`.
const OWN_SETTINGS: i32 = upvalue(1);

const OFF: i32 = 0;
const ON: i32 = 1;
const SWITCH: &[&str] = &["off", "on"];

#[derive(Clone, Copy)]
enum Setting {
    SparseConvert,
    SparseRatio,
    SparseSafe,
    EncodeDepth,
    DecodeDepth,
    Precision,
    /// Changes nothing but the answer to a query of itself.
    KeepBuffer,
    EncodeInvalid,
    DecodeInvalid,
    MarkArrays,
}

/// A value for each [`Setting`], in that order.
#[derive(Clone, Copy)]
pub(crate) struct Settings([i32; 10]);

impl Default for Settings {
    fn default() -> Self {
        Self([OFF, 2, 10, 1000, 1000, 14, ON, OFF, ON, OFF])
    }
}

impl Index<Setting> for Settings {
    type Output = i32;

    fn index(&self, setting: Setting) -> &i32 {
        &self.0[setting as usize]
    }
}

impl Settings {
    #[inline]
    fn of(lua: Lua) -> Self {
        if lua.is_nil(OWN_SETTINGS) {
            return lua.state.json.get();
        }
        let mut settings = Self::default();
        for (position, value) in (1..).zip(&mut settings.0) {
            lua.push_element(OWN_SETTINGS, position);
            if !lua.is_nil(-1) {
                *value = lua.number(-1) as i32;
            }
            lua.pop(1);
        }
        settings
    }

    fn change(lua: Lua, setting: Setting, value: i32) {
        if lua.is_nil(OWN_SETTINGS) {
            let mut settings = lua.state.json.get();
            settings.0[setting as usize] = value;
            lua.state.json.set(settings);
            lua.state.is_tuned.set(true);
        } else {
            lua.push_number(value.into());
            lua.set_element(OWN_SETTINGS, setting as i32 + 1);
        }
    }
}

pub(super) fn push(lua: Lua) {
    lua.push_nil();
    push_instance(lua);
}

/// Replaces the settings on top with a library that uses them.
fn push_instance(lua: Lua) {
    fn add(lua: Lua, name: &str, function: impl Fn(Lua) -> Returns + Copy) {
        lua.push_copy(-2);
        lua.push_closure(function, 1);
        lua.set_field(name);
    }
    use Setting::*;
    lua.push_table(0, 14);
    add(lua, "encode", encode::encode);
    add(lua, "decode", decode::decode);
    add(lua, "new", |lua| {
        lua.afford(0)?;
        lua.push_table(0, 0);
        push_instance(lua);
        Ok(1)
    });
    add(lua, "encode_sparse_array", |lua| {
        take_arguments(lua, 3)?;
        choose(lua, 1, SparseConvert, SWITCH)?;
        adjust(lua, 2, SparseRatio, 0..=i32::MAX)?;
        adjust(lua, 3, SparseSafe, 0..=i32::MAX).map(|()| 3)
    });
    add(lua, "encode_max_depth", |lua| number(lua, EncodeDepth, 1..=i32::MAX));
    add(lua, "decode_max_depth", |lua| number(lua, DecodeDepth, 1..=i32::MAX));
    add(lua, "encode_number_precision", |lua| number(lua, Precision, 1..=14));
    add(lua, "encode_keep_buffer", |lua| choice(lua, KeepBuffer, SWITCH));
    add(lua, "encode_invalid_numbers", |lua| choice(lua, EncodeInvalid, &["off", "on", "null"]));
    add(lua, "decode_invalid_numbers", |lua| choice(lua, DecodeInvalid, SWITCH));
    add(lua, "decode_array_with_array_mt", |lua| choice(lua, MarkArrays, SWITCH));
    lua.push_null();
    lua.set_field("null");
    define_text(lua, "_NAME", "cjson");
    define_text(lua, "_VERSION", "2.1.0");
    lua.remove(-2);
}

fn take_arguments(lua: Lua, count: i32) -> Result {
    lua.require(lua.top() <= count, count + 1, "found too many arguments")?;
    lua.set_top(count);
    Ok(())
}

fn number(lua: Lua, setting: Setting, range: RangeInclusive<i32>) -> Returns {
    take_arguments(lua, 1)?;
    adjust(lua, 1, setting, range).map(|()| 1)
}

fn choice(lua: Lua, setting: Setting, names: &[&str]) -> Returns {
    take_arguments(lua, 1)?;
    choose(lua, 1, setting, names).map(|()| 1)
}

/// Sets a number unless the argument is nil, and pushes its value.
fn adjust(lua: Lua, position: i32, setting: Setting, range: RangeInclusive<i32>) -> Result {
    if !lua.is_nil(position) {
        let value = lua.integer_argument(position)? as i32;
        let reason = format!("expected integer between {} and {}", range.start(), range.end());
        lua.require(range.contains(&value), 1, &reason)?;
        Settings::change(lua, setting, value);
    }
    lua.push_number(Settings::of(lua)[setting].into());
    Ok(())
}

/// Sets a choice unless the argument is nil, and pushes its value. Booleans name the first two.
fn choose(lua: Lua, position: i32, setting: Setting, names: &[&str]) -> Result {
    match lua.type_of(position) {
        Type::Nil => {}
        Type::Boolean => Settings::change(lua, setting, lua.is_true(position).into()),
        _ => {
            let given = String::from_utf8_lossy(lua.string_argument(position)?);
            let Some(value) = names.iter().position(|name| *name == given) else {
                return Err(lua.bad_argument(position, &format!("invalid option '{given}'")));
            };
            Settings::change(lua, setting, value as i32);
        }
    }
    match Settings::of(lua)[setting] {
        value @ (OFF | ON) => lua.push_boolean(value == ON),
        value => lua.push_bytes(names[value as usize]),
    }
    Ok(())
}

/// Makes room for a level of nesting, if it is allowed. Whatever a script sets, the machine's
/// stack has its own limit.
fn may_descend(lua: Lua, level: i32, allowed: i32) -> bool {
    const MAX_LEVELS: i32 = 2000;
    level <= allowed.min(MAX_LEVELS) && lua.reserve_level()
}

//! The world that scripts see, none of which they can change.
//!
//! Lua 5.1 has no read-only tables. Each shared table therefore hides behind a *view*: an empty
//! table whose locked metatable forwards reads and refuses writes. The few functions that bypass
//! metatables are wrapped, so that they read through a view and refuse to write to one. Scripts
//! never hold a real table, as nothing that could reveal one (`getfenv`, `debug`) exists.

use crate::libraries::{self, base, define, wrap};
use crate::lua::{Lua, REGISTRY, Result, Returns, STOCK, StockLibrary, Type, upvalue};
use crate::{api, function};

const READ_ONLY: &str = "Attempt to modify a readonly table";

/// The globals that pass from Lua's own libraries to scripts.
const STOCK_GLOBALS: &str = "_VERSION assert collectgarbage error gcinfo getmetatable ipairs load \
    loadstring next pairs pcall rawequal rawget rawset select setmetatable tonumber tostring type \
    unpack xpcall coroutine math os string table bit cjson cmsgpack struct";

/// Views of the globals, by their position in the registry.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Globals {
    #[default]
    Scripts = -1,
    Functions = -2,
}

/// The real tables behind [`Globals`], by their position in the registry.
#[derive(Clone, Copy)]
pub(crate) enum Contents {
    Scripts = -3,
    Functions = -4,
    /// What a library sees while it loads.
    Loading = -5,
}

/// The position in the registry of a view of nothing, which stands in for locked metatables.
const EMPTY_VIEW: i32 = -6;

impl Globals {
    pub(crate) fn push(self, lua: Lua) {
        lua.push_element(REGISTRY, self as i32);
    }
}

impl Contents {
    pub(crate) fn push(self, lua: Lua) {
        lua.push_element(REGISTRY, self as i32);
    }

    /// Makes these the globals of every library's code.
    pub(crate) fn show_to_functions(self, lua: Lua) {
        Globals::Functions.push(lua);
        lua.push_metatable(-1);
        self.push(lua);
        aim(lua);
        lua.pop(2);
    }
}

pub(crate) fn build(lua: Lua) {
    lua.push_table(0, 0);
    freeze(lua);
    lua.push_metatable(-1);
    lua.push_copy(-2);
    lua.set_field("__metatable");
    lua.pop(1);
    lua.set_element(REGISTRY, EMPTY_VIEW);

    lua.push_stock_library(StockLibrary::Base);
    base::install(lua);
    guard_raw_access(lua);
    libraries::install(lua);
    lock_string_metatable(lua);
    let stock = lua.top();

    for (globals, contents) in
        [(Globals::Scripts, Contents::Scripts), (Globals::Functions, Contents::Functions)]
    {
        lua.push_table(0, 0);
        for name in STOCK_GLOBALS.split(' ') {
            lua.push_field(stock, name);
            lua.set_field(name);
        }
        api::push(lua, globals);
        finish_globals(lua, contents);
        lua.push_copy(-1);
        freeze(lua);
        lua.push_copy(-1);
        lua.set_element(REGISTRY, globals as i32);
        lua.set_field("_G");
        lua.pop(1);
    }

    lua.push_table(0, 0);
    lua.push_table(0, 0);
    api::define_basics(lua);
    define(lua, "register_function", function::register);
    refuse_unknown_names(lua);
    finish_globals(lua, Contents::Loading);
    lua.set_top(stock);
    discard_stock(lua);
}

/// Pops Lua's own globals, and frees all that scripts didn't get, such as `os.execute`.
fn discard_stock(lua: Lua) {
    lua.push_nil();
    while lua.next(-2) {
        lua.pop(1);
        lua.push_copy(-1);
        lua.push_nil();
        lua.set(-4);
    }
    lua.pop(1);
    lua.push_bytes("_LOADED");
    lua.push_nil();
    lua.set(REGISTRY);
    lua.collect_garbage();
}

/// Pops the `redis` table into the globals below it, and stores those.
fn finish_globals(lua: Lua, contents: Contents) {
    freeze(lua);
    for name in ["redis", "server"] {
        lua.push_bytes(name);
        lua.push_copy(-2);
        lua.set(-4);
    }
    lua.pop(1);
    refuse_unknown_names(lua);
    lua.push_copy(-1);
    lua.set_element(REGISTRY, contents as i32);
}

fn refuse_unknown_names(lua: Lua) {
    lua.push_table(0, 1);
    define(lua, "__index", |lua| {
        let Some(name) = lua.text(2) else {
            return Err(lua.error("The name of a global variable must be a string or number"));
        };
        let text = b"Script attempted to access nonexistent global variable '";
        Err(lua.error([text, name, b"'"].concat()))
    });
    lua.set_metatable();
}

/// Replaces the table on top with a view of it.
pub(crate) fn freeze(lua: Lua) {
    lua.push_table(0, 0);
    lua.push_table(0, 4);
    lua.push_copy(-3);
    aim(lua);
    define(lua, "__newindex", |lua| Err(lua.error(READ_ONLY)));
    lua.push_element(REGISTRY, EMPTY_VIEW);
    lua.set_field("__metatable");
    lua.set_metatable();
    lua.replace(-2);
}

/// Pops the table that a view's metatable, which lies below it, is to show.
fn aim(lua: Lua) {
    lua.push_private_key();
    lua.push_copy(-2);
    lua.set(-4);
    lua.set_field("__index");
}

/// Pushes the table behind the first argument, if that is a view.
#[inline]
fn push_viewed(lua: Lua) -> bool {
    if !lua.push_metatable(1) {
        return false;
    }
    lua.push_private_key();
    lua.get(-2);
    lua.remove(-2);
    let is_view = lua.type_of(-1) == Type::Table;
    if !is_view {
        lua.pop(1);
    }
    is_view
}

/// Fails if the first argument is a view.
#[inline]
pub(crate) fn require_writable(lua: Lua) -> Result {
    if push_viewed(lua) { Err(lua.bare_error(READ_ONLY)) } else { Ok(()) }
}

/// Wraps a stock function that reads its first argument raw, and doesn't return it.
pub(crate) fn read_through(lua: Lua) -> Returns {
    if push_viewed(lua) {
        lua.replace(1);
    }
    STOCK
}

fn guard_raw_access(lua: Lua) {
    for name in ["rawset", "setmetatable"] {
        wrap(lua, name, |lua| require_writable(lua).and(STOCK));
    }
    lua.push_field(-1, "next");
    lua.insert(-2);
    for name in ["rawget", "next"] {
        wrap(lua, name, read_through);
    }
    // Loops over ordinary tables get the stock `next`, which spares them the check.
    lua.insert(-2);
    lua.push_field(-2, "next");
    lua.push_closure(
        |lua| {
            lua.require_type(1, Type::Table)?;
            lua.push_copy(upvalue(if push_viewed(lua) { 2 } else { 1 }));
            lua.push_copy(1);
            lua.push_nil();
            Ok(3)
        },
        2,
    );
    lua.set_field("pairs");
}

/// Methods of strings still come straight from the real table, but `getmetatable` shows views.
fn lock_string_metatable(lua: Lua) {
    lua.push_bytes("");
    lua.push_metatable(-1);
    lua.push_table(0, 1);
    lua.push_field(-4, "string");
    lua.set_field("__index");
    freeze(lua);
    lua.set_field("__metatable");
    lua.pop(2);
}

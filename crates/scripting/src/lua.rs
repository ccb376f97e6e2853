//! The only module that touches Lua's C API.
//!
//! Lua raises errors with `longjmp`, which must not cross a Rust frame that owns something. So
//! nothing that Rust code asks of Lua here can raise:
//! - The allocator refuses only while Lua's own code runs. Rust code checks the limit itself,
//!   with [`Lua::afford`] and [`Lua::work`].
//! - Tables are read and written raw, calls are protected, and no value has a finalizer.
//! - A native function fails by returning [`Raised`], and `enter` jumps once it has returned.
//!
//! Callers keep the two rules of Lua's stack, which debug builds of Lua assert in part: indexes
//! name values of the stated type and pushes stay within the room (20 slots, or as reserved); and
//! bytes are borrowed from a string only while the stack or a table on it holds that string.
#![allow(unsafe_code)]

mod arguments;
mod machine;

use std::ffi::{CStr, c_int};

pub(crate) use machine::{Machine, STOCK, StockLibrary};
use mlua_sys as ffi;

use crate::state::State;

pub(crate) const REGISTRY: i32 = ffi::LUA_REGISTRYINDEX;

/// Slots that a level of recursion may use, an error's included.
const LEVEL_SLOTS: i32 = 8;

/// An error whose value is on top of the stack.
#[derive(Debug)]
pub(crate) struct Raised;

pub(crate) type Result<T = ()> = std::result::Result<T, Raised>;

/// How many values a native function leaves on the stack as its results.
pub(crate) type Returns = Result<i32>;

pub(crate) const fn upvalue(number: i32) -> i32 {
    ffi::lua_upvalueindex(number)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    /// An argument that wasn't given.
    Absent,
    Nil,
    Boolean,
    /// A light userdata. The only one that scripts can reach is `cjson.null`.
    Null,
    Number,
    String,
    Table,
    Function,
    Thread,
}

impl Type {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Absent => "no value",
            Self::Nil => "nil",
            Self::Boolean => "boolean",
            Self::Null => "userdata",
            Self::Number => "number",
            Self::String => "string",
            Self::Table => "table",
            Self::Function => "function",
            Self::Thread => "thread",
        }
    }
}

/// The stack of one Lua thread, within one call.
#[derive(Clone, Copy)]
pub(crate) struct Lua<'a> {
    raw: *mut ffi::lua_State,
    pub(crate) state: &'a State,
}

/// Declares methods that pass their arguments to one function of the C API, which can't raise.
macro_rules! forward {
    ($($(#[$doc:meta])* fn $name:ident($($arg:ident: $type:ty),*) $(-> $out:ty)? = $c:ident;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub(crate) fn $name(self, $($arg: $type),*) $(-> $out)? {
            // SAFETY: the thread is live, and the module's rules cover the arguments.
            unsafe { ffi::$c(self.raw, $($arg),*) }
        }
    )*};
}

impl<'a> Lua<'a> {
    forward! {
        fn top() -> i32 = lua_gettop;
        fn set_top(index: i32) = lua_settop;
        fn pop(count: i32) = lua_pop;
        fn push_copy(index: i32) = lua_pushvalue;
        fn push_nil() = lua_pushnil;
        fn push_number(number: f64) = lua_pushnumber;
        /// Moves the top value down to `index`.
        fn insert(index: i32) = lua_insert;
        /// Pops the top value into `index`.
        fn replace(index: i32) = lua_replace;
        fn remove(index: i32) = lua_remove;
        fn push_table(elements: i32, fields: i32) = lua_createtable;
        /// Replaces the key on top with its value.
        fn get(table: i32) = lua_rawget_;
        /// Pops a value and a key, which is neither nil nor NaN.
        fn set(table: i32) = lua_rawset;
        fn push_element(table: i32, position: i32) = lua_rawgeti_;
        fn set_element(table: i32, position: i32) = lua_rawseti_;
        /// The length of a table.
        fn length(table: i32) -> usize = lua_objlen;
        /// The number that a value is or spells, or else 0.
        fn number(index: i32) -> f64 = lua_tonumber;
        /// Pops a value into the registry, and returns its position there.
        fn store(registry: i32) -> i32 = luaL_ref;
        fn release(registry: i32, position: i32) = luaL_unref;
        fn raw_type(index: i32) -> c_int = lua_type;
        fn raw_boolean(index: i32) -> c_int = lua_toboolean;
        fn raw_is_number(index: i32) -> c_int = lua_isnumber;
        fn raw_push_boolean(value: c_int) = lua_pushboolean;
        fn raw_next(table: i32) -> c_int = lua_next;
        fn raw_check_stack(slots: i32) -> c_int = lua_checkstack;
        fn raw_get_metatable(index: i32) -> c_int = lua_getmetatable;
        fn raw_set_metatable(index: i32) -> c_int = lua_setmetatable;
        fn raw_set_environment(function: i32) -> c_int = lua_setfenv;
        fn raw_push_pointer(pointer: *mut std::ffi::c_void) = lua_pushlightuserdata;
        fn raw_gc(what: c_int, data: c_int) -> c_int = lua_gc;
    }

    #[inline]
    pub(crate) fn type_of(self, index: i32) -> Type {
        match self.raw_type(index) {
            ffi::LUA_TNIL => Type::Nil,
            ffi::LUA_TBOOLEAN => Type::Boolean,
            ffi::LUA_TLIGHTUSERDATA => Type::Null,
            ffi::LUA_TNUMBER => Type::Number,
            ffi::LUA_TSTRING => Type::String,
            ffi::LUA_TTABLE => Type::Table,
            ffi::LUA_TFUNCTION => Type::Function,
            ffi::LUA_TTHREAD => Type::Thread,
            _ => Type::Absent,
        }
    }

    /// Whether a value is nil or absent.
    #[inline]
    pub(crate) fn is_nil(self, index: i32) -> bool {
        self.raw_type(index) <= ffi::LUA_TNIL
    }

    #[inline]
    pub(crate) fn is_true(self, index: i32) -> bool {
        self.raw_boolean(index) != 0
    }

    /// Whether a value is a number or spells one.
    #[inline]
    pub(crate) fn is_numeric(self, index: i32) -> bool {
        self.raw_is_number(index) != 0
    }

    /// The bytes of a string. A number turns into a string where it stands.
    #[inline]
    pub(crate) fn text(self, index: i32) -> Option<&'a [u8]> {
        let mut length = 0;
        // SAFETY: Lua returns null or `length` bytes, which stay put while the string is held.
        unsafe {
            let start = ffi::lua_tolstring(self.raw, index, &mut length);
            (!start.is_null()).then(|| std::slice::from_raw_parts(start.cast(), length))
        }
    }

    /// The bytes of a value that is known to be a string or a number.
    #[inline]
    pub(crate) fn bytes(self, index: i32) -> &'a [u8] {
        self.text(index).unwrap_or_default()
    }

    #[inline]
    pub(crate) fn push_boolean(self, value: bool) {
        self.raw_push_boolean(value.into());
    }

    pub(crate) fn push_null(self) {
        self.raw_push_pointer(std::ptr::null_mut());
    }

    /// Pushes a key that no script can make.
    pub(crate) fn push_private_key(self) {
        self.raw_push_pointer(std::ptr::dangling_mut());
    }

    /// Pushes a string that is short, or that was afforded.
    #[inline]
    pub(crate) fn push_bytes(self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        // SAFETY: Lua copies the slice.
        unsafe { ffi::lua_pushlstring_(self.raw, bytes.as_ptr().cast(), bytes.len()) }
    }

    /// Pushes a string whose length a script chose.
    #[inline]
    pub(crate) fn push_string(self, bytes: &[u8]) -> Result {
        self.afford(bytes.len())?;
        self.push_bytes(bytes);
        Ok(())
    }

    /// Pushes a table's field and returns its type.
    pub(crate) fn push_field(self, table: i32, name: &str) -> Type {
        self.push_bytes(name);
        self.get(if (REGISTRY + 1..0).contains(&table) { table - 1 } else { table });
        self.type_of(-1)
    }

    /// Pops a value into a field of the table below it.
    pub(crate) fn set_field(self, name: &str) {
        self.push_bytes(name);
        self.insert(-2);
        self.set(-3);
    }

    /// Pops a key, which is nil or in the table, and pushes the next key and value if there are any.
    #[inline]
    pub(crate) fn next(self, table: i32) -> bool {
        self.raw_next(table) != 0
    }

    /// Counts the pairs of the table on top.
    pub(crate) fn count_pairs(self) -> usize {
        let mut count = 0;
        self.push_nil();
        while self.next(-2) {
            self.pop(1);
            count += 1;
        }
        count
    }

    #[must_use]
    #[inline]
    pub(crate) fn reserve(self, slots: usize) -> bool {
        i32::try_from(slots).is_ok_and(|slots| self.raw_check_stack(slots) != 0)
    }

    /// Makes room for one more level of a recursive walk.
    #[must_use]
    #[inline]
    pub(crate) fn reserve_level(self) -> bool {
        self.raw_check_stack(LEVEL_SLOTS) != 0
    }

    /// Pushes a value's metatable, if it has one.
    #[inline]
    pub(crate) fn push_metatable(self, index: i32) -> bool {
        self.raw_get_metatable(index) != 0
    }

    /// Pops a table, and makes it the metatable of the value below it.
    pub(crate) fn set_metatable(self) {
        self.raw_set_metatable(-2);
    }

    pub(crate) fn collect_garbage(self) {
        self.raw_gc(ffi::LUA_GCCOLLECT, 0);
    }

    /// Undoes whatever `collectgarbage` can set.
    pub(crate) fn reset_collector(self) {
        const DEFAULT_PERCENT: c_int = 200;
        self.raw_gc(ffi::LUA_GCSETPAUSE, DEFAULT_PERCENT);
        self.raw_gc(ffi::LUA_GCSETSTEPMUL, DEFAULT_PERCENT);
        self.raw_gc(ffi::LUA_GCRESTART, 0);
    }

    /// Describes the function that is `level` calls up, the running one being 0.
    pub(crate) fn frame(self, level: i32) -> Option<Frame> {
        // SAFETY: the record is plain data that Lua fills in, with null or C strings that the
        // running functions keep alive until they are copied here.
        unsafe {
            let mut record: ffi::lua_Debug = std::mem::zeroed();
            if ffi::lua_getstack(self.raw, level, &mut record) == 0 {
                return None;
            }
            ffi::lua_getinfo(self.raw, c"nSl".as_ptr(), &mut record);
            let copy = |text: *const std::ffi::c_char| match text.is_null() {
                true => "?".to_owned(),
                false => CStr::from_ptr(text).to_string_lossy().into_owned(),
            };
            Some(Frame {
                name: copy(record.name),
                is_method: copy(record.namewhat) == "method",
                is_native: copy(record.what) == "C",
                source: copy(record.source),
                short_source: copy(record.short_src.as_ptr()),
                line: record.currentline,
            })
        }
    }
}

pub(crate) struct Frame {
    pub(crate) name: String,
    pub(crate) is_method: bool,
    pub(crate) is_native: bool,
    pub(crate) source: String,
    pub(crate) short_source: String,
    pub(crate) line: i32,
}

/// Fills the table on top of the stack with a sequence that may have holes.
pub(crate) struct Sequence {
    length: i32,
    is_presized: bool,
}

impl Sequence {
    /// A declared length may be a lie, so it is trusted only this far.
    const MAX_PRESIZED_ELEMENTS: usize = 4096;

    #[inline]
    pub(crate) fn start(lua: Lua, expected: usize) -> Self {
        lua.push_table(expected.min(Self::MAX_PRESIZED_ELEMENTS) as i32, 0);
        Self { length: 0, is_presized: true }
    }

    /// Pops the next element.
    #[inline]
    pub(crate) fn append(&mut self, lua: Lua) {
        if self.is_presized && lua.is_nil(-1) {
            self.regrow(lua);
        }
        self.length += 1;
        lua.set_element(-2, self.length);
    }

    /// What `#` makes of holes depends on how a table grew, and in Redis they grow from nothing.
    #[cold]
    fn regrow(&mut self, lua: Lua) {
        self.is_presized = false;
        lua.push_table(0, 0);
        for position in 1..=self.length {
            lua.push_element(-3, position);
            lua.set_element(-2, position);
        }
        lua.replace(-3);
    }
}

//! Owns a Lua state, and guards each passage between Lua's code and Rust's.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ffi::{CString, c_int, c_void};
use std::ptr::{self, NonNull};

use mlua_sys as ffi;

use super::{Lua, Raised, Result, Returns, Type, upvalue};
use crate::Host;
use crate::state::State;

/// Lua instructions between two calls of [`Host::breathe`].
const BREATH_INSTRUCTIONS: c_int = 1000;

/// Filling a block of this size takes as long as all those instructions, so it earns a breath too.
const BREATH_BLOCK_BYTES: usize = 256 << 10;

/// Lua's objects hold nothing wider than a pointer or a double.
const ALIGNMENT_BYTES: usize = 8;

/// Returned by a native function to hand its arguments to the stock one that is its first upvalue.
pub(crate) const STOCK: Returns = Ok(-1);

#[derive(Clone, Copy)]
pub(crate) enum StockLibrary {
    Base,
    Table,
    String,
    Math,
    Os,
}

/// What the allocator's user data points at.
struct Shared {
    state: State,
    /// Set only within [`Machine::hosted`], and taken out while it is in use.
    host: Cell<Option<NonNull<dyn Host>>>,
    /// Null until the Lua state exists.
    main: Cell<*mut ffi::lua_State>,
}

pub(crate) struct Machine {
    main: *mut ffi::lua_State,
    shared: NonNull<Shared>,
}

// SAFETY: the machine alone reaches its Lua state and `Shared`, and neither is tied to a thread.
unsafe impl Send for Machine {}

impl Machine {
    pub(crate) fn new(state: State) -> Self {
        let shared = Shared { state, host: None.into(), main: Cell::new(ptr::null_mut()) };
        let shared = NonNull::from(Box::leak(Box::new(shared)));
        // SAFETY: `shared` outlives the Lua state, which `drop` closes first.
        let main = unsafe { ffi::lua_newstate(allocate, shared.as_ptr().cast()) };
        assert!(!main.is_null(), "the allocator refuses only running scripts");
        let machine = Self { main, shared };
        machine.lua().shared().main.set(main);
        machine.lua().hook_every(BREATH_INSTRUCTIONS);
        machine
    }

    #[inline]
    pub(crate) fn lua(&self) -> Lua<'_> {
        // SAFETY: `shared` lives as long as `self`, and is only ever shared.
        Lua { raw: self.main, state: unsafe { &self.shared.as_ref().state } }
    }

    /// Lets [`Lua::with_host`] reach `host` during `work`.
    #[inline]
    pub(crate) fn hosted<T>(&self, host: &mut dyn Host, work: impl FnOnce(Lua) -> T) -> T {
        let lua = self.lua();
        // SAFETY: only the lifetime changes, and the pointer is withdrawn before the borrow ends.
        let host = unsafe { std::mem::transmute::<&mut dyn Host, NonNull<dyn Host>>(host) };
        lua.shared().host.set(Some(host));
        let result = work(lua);
        lua.shared().host.set(None);
        if lua.state.is_killed.take() {
            lua.hook_every(BREATH_INSTRUCTIONS);
        }
        result
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        // SAFETY: both were made in `new`, and nothing borrows them any more.
        unsafe {
            ffi::lua_close(self.main);
            drop(Box::from_raw(self.shared.as_ptr()));
        }
    }
}

unsafe extern "C" fn allocate(
    shared: *mut c_void,
    block: *mut c_void,
    old_bytes: usize,
    new_bytes: usize,
) -> *mut c_void {
    // SAFETY: Lua passes back the pointer from `Machine::new`, and a block of ours with its exact
    // size. A new size is within the limit, or is that of data in memory, so it suits a layout.
    // No large block is needed before the main thread exists, and its hook may be set at any time.
    unsafe {
        let Shared { state, main, .. } = &*shared.cast();
        if !state.memory.resize(old_bytes, new_bytes) {
            return ptr::null_mut();
        }
        if new_bytes >= BREATH_BLOCK_BYTES {
            Lua { raw: main.get(), state }.hook_every(1);
        }
        let layout = |bytes| Layout::from_size_align_unchecked(bytes, ALIGNMENT_BYTES);
        let moved = match (block.is_null(), new_bytes) {
            (true, 0) => return ptr::null_mut(),
            (false, 0) => {
                alloc::dealloc(block.cast(), layout(old_bytes));
                return ptr::null_mut();
            }
            (true, _) => alloc::alloc(layout(new_bytes)),
            (false, _) => alloc::realloc(block.cast(), layout(old_bytes), new_bytes),
        };
        if moved.is_null() {
            alloc::handle_alloc_error(layout(new_bytes));
        }
        moved.cast()
    }
}

/// Runs Rust code that Lua called, and raises its error once its frames are gone.
///
/// # Safety
/// Lua is calling, on the thread `raw` of a [`Machine`], through frames that own nothing.
#[inline]
unsafe fn enter(raw: *mut ffi::lua_State, work: impl Fn(Lua) -> Returns + Copy) -> c_int {
    // SAFETY: as the caller promises. `work` is `Copy`, so this frame has nothing to drop either.
    unsafe {
        let lua = Lua { raw, state: &shared(raw).state };
        let was_enforced = lua.state.memory.is_enforced.replace(false);
        let result = work(lua);
        lua.state.memory.is_enforced.set(was_enforced);
        result.unwrap_or_else(|Raised| ffi::lua_error(raw))
    }
}

/// # Safety
/// `raw` is a thread of a [`Machine`] that lives for `'a`.
#[inline]
unsafe fn shared<'a>(raw: *mut ffi::lua_State) -> &'a Shared {
    let mut shared = ptr::null_mut();
    // SAFETY: a machine's allocator has its `Shared` as user data.
    unsafe {
        ffi::lua_getallocf(raw, &mut shared);
        &*shared.cast()
    }
}

unsafe extern "C-unwind" fn native<F: Fn(Lua) -> Returns + Copy>(
    raw: *mut ffi::lua_State,
) -> c_int {
    const { assert!(size_of::<F>() == 0, "a native function captures nothing") };
    // SAFETY: `push_closure` was given an `F`, and a `Copy` type of no size has just that value.
    // The stock functions that are wrapped have no upvalues of their own, so can run in this frame.
    unsafe {
        match enter(raw, std::mem::zeroed::<F>()) {
            -1 => ffi::lua_tocfunction(raw, upvalue(1)).map_or(0, |stock| stock(raw)),
            results => results,
        }
    }
}

unsafe extern "C-unwind" fn hook(raw: *mut ffi::lua_State, _: *mut ffi::lua_Debug) {
    let breathe = |lua: Lua| {
        lua.hook_every(BREATH_INSTRUCTIONS);
        lua.breathe().map(|()| 0)
    };
    // SAFETY: only Lua calls a hook.
    unsafe { enter(raw, breathe) };
}

/// `table[key]` with metamethods, for a protected call.
unsafe extern "C-unwind" fn index(raw: *mut ffi::lua_State) -> c_int {
    // SAFETY: the caller passed two arguments, and this frame has nothing to drop.
    unsafe { ffi::lua_gettable_(raw, 1) };
    1
}

impl<'a> Lua<'a> {
    #[inline]
    fn shared(self) -> &'a Shared {
        // SAFETY: a `Lua` borrows its machine.
        unsafe { shared(self.raw) }
    }

    #[inline]
    pub(crate) fn with_host<T>(self, work: impl FnOnce(&mut dyn Host) -> T) -> T {
        let slot = &self.shared().host;
        let mut host = slot.take().expect("Lua code runs only while hosted");
        // SAFETY: `hosted` holds the borrow, and the pointer is out of its slot while it is used.
        let result = work(unsafe { host.as_mut() });
        slot.set(Some(host));
        result
    }

    fn hook_every(self, instructions: c_int) {
        // SAFETY: the thread is live.
        unsafe { ffi::lua_sethook(self.raw, Some(hook), ffi::LUA_MASKCOUNT, instructions) };
    }

    /// Gives the host its turn, and fails if the script has been killed.
    #[inline(never)]
    pub(crate) fn breathe(self) -> Result {
        if self.state.is_killed.get() || self.with_host(|host| host.breathe()).is_break() {
            self.state.is_killed.set(true);
            // Each further instruction of this thread fails too, so catching the error is futile.
            self.hook_every(1);
            return Err(self.error_reply("ERR Script killed by user with SCRIPT KILL..."));
        }
        Ok(())
    }

    pub(crate) fn push_native(self, function: impl Fn(Lua) -> Returns + Copy) {
        self.push_closure(function, 0);
    }

    /// Pops `upvalues` values into a new function.
    pub(crate) fn push_closure<F: Fn(Lua) -> Returns + Copy>(self, _: F, upvalues: i32) {
        // SAFETY: the thread is live, and the module's rules cover the upvalues.
        unsafe { ffi::lua_pushcclosure(self.raw, native::<F>, upvalues) }
    }

    /// Calls the function that lies below its arguments. `None` keeps all of its results.
    /// `handler` is the index of a function that sees an error where it is raised, or 0.
    #[inline]
    pub(crate) fn call(self, arguments: i32, results: Option<i32>, handler: i32) -> Result {
        let results = results.unwrap_or(ffi::LUA_MULTRET);
        // SAFETY: the call is protected, so errors stop short of this frame.
        self.enforcing(|| unsafe { ffi::lua_pcall(self.raw, arguments, results, handler) })
    }

    /// Replaces the key on top with its value, heeding the table's metatable.
    pub(crate) fn index(self, table: i32) -> Result {
        // SAFETY: the thread is live.
        unsafe { ffi::lua_pushcclosure(self.raw, index, 0) };
        self.push_copy(table);
        self.push_copy(-3);
        self.remove(-4);
        self.call(2, Some(1), 0)
    }

    /// Compiles source text into a function whose globals are the table on top, which it replaces.
    pub(crate) fn compile(self, source: &[u8], name: &[u8]) -> Result {
        // Nothing checks bytecode, and crafted bytecode can write anywhere.
        if source.first() == ffi::LUA_SIGNATURE.first() {
            self.push_bytes("bytecode can't be loaded");
            self.remove(-2);
            return Err(Raised);
        }
        let name = CString::new(crate::libraries::until_nul(name)).unwrap_or_default();
        // The parser doesn't anchor the chunk's name, so the collector could free it mid-parse
        // (CVE-2025-49844). Strings are interned, so this copy on the stack is the same object.
        self.push_bytes(name.as_bytes());
        // SAFETY: loading is protected, and both texts outlive it.
        let compiled = self.enforcing(|| unsafe {
            ffi::luaL_loadbuffer(self.raw, source.as_ptr().cast(), source.len(), name.as_ptr())
        });
        self.replace(-2);
        self.insert(-2);
        if self.type_of(-2) == Type::Function {
            self.raw_set_environment(-2);
        } else {
            self.pop(1);
        }
        compiled
    }

    #[inline]
    fn enforcing(self, protected: impl FnOnce() -> c_int) -> Result {
        self.state.memory.is_enforced.set(true);
        let status = protected();
        self.state.memory.is_enforced.set(false);
        if status == ffi::LUA_OK { Ok(()) } else { Err(Raised) }
    }

    /// Pushes the table of a library that comes with Lua. That of `Base` holds the other ones.
    pub(crate) fn push_stock_library(self, library: StockLibrary) {
        let open = match library {
            StockLibrary::Base => ffi::luaopen_base,
            StockLibrary::Table => ffi::luaopen_table,
            StockLibrary::String => ffi::luaopen_string,
            StockLibrary::Math => ffi::luaopen_math,
            StockLibrary::Os => ffi::luaopen_os,
        };
        // SAFETY: these only fill tables, and the allocator doesn't refuse here.
        unsafe {
            ffi::lua_pushcclosure(self.raw, open, 0);
            ffi::lua_call(self.raw, 0, 1);
        }
    }
}

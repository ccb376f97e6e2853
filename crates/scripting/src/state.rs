//! What an interpreter keeps outside Lua, where native functions can reach it.

use std::cell::{Cell, RefCell};

use resp::{Protocol, Reply, WordsBuf};

use crate::function::Function;
use crate::libraries::json::Settings;
use crate::sandbox::Globals;

/// What Lua itself says when its allocator refuses.
pub(crate) const OUT_OF_MEMORY: &str = "not enough memory";

/// A scratch buffer that grew past this size is freed after use.
pub(crate) const RETAINED_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct State {
    pub(crate) memory: Memory,
    /// Native work since the last breath.
    pub(crate) steps: Cell<usize>,
    pub(crate) is_killed: Cell<bool>,
    /// The globals of the code that is running, which `loadstring` passes on.
    pub(crate) globals: Cell<Globals>,
    /// The protocol of the replies that the script gets.
    pub(crate) protocol: Cell<Protocol>,
    /// The source and line of the error that ended the script.
    pub(crate) error_site: Cell<Option<(String, i32)>>,
    /// What the library that is loading has registered.
    pub(crate) registered: RefCell<Option<Vec<Function>>>,

    // What a script can tune lasts only until it ends.
    pub(crate) is_tuned: Cell<bool>,
    pub(crate) json: Cell<Settings>,
    pub(crate) seeded_random: Cell<Option<u64>>,
    pub(crate) random: Cell<u64>,

    pub(crate) buffer: Cell<Vec<u8>>,
    pub(crate) words: RefCell<WordsBuf>,
    pub(crate) reply: RefCell<Reply>,
}

#[derive(Default)]
pub(crate) struct Memory {
    pub(crate) limit_bytes: usize,
    pub(crate) used_bytes: Cell<usize>,
    /// Whether Lua's own code is running, which copes with a refusal.
    pub(crate) is_enforced: Cell<bool>,
    pub(crate) was_exhausted: Cell<bool>,
}

impl Memory {
    #[inline]
    pub(crate) fn has_room(&self, bytes: usize) -> bool {
        self.used_bytes.get().saturating_add(bytes) <= self.limit_bytes
    }

    /// Counts `bytes` outside the Lua heap as used during `work`.
    pub(crate) fn holding<T>(&self, bytes: usize, work: impl FnOnce() -> T) -> T {
        self.used_bytes.update(|used| used + bytes);
        let result = work();
        self.used_bytes.update(|used| used - bytes);
        result
    }

    /// Accounts for a block that changes size, unless it must be refused.
    #[inline]
    pub(crate) fn resize(&self, old_bytes: usize, new_bytes: usize) -> bool {
        let used = (self.used_bytes.get() - old_bytes).saturating_add(new_bytes);
        if used > self.limit_bytes && new_bytes > old_bytes && self.is_enforced.get() {
            self.was_exhausted.set(true);
            return false;
        }
        self.used_bytes.set(used);
        true
    }
}

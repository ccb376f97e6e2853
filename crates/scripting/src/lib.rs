//! Sandboxed Lua 5.1 with Redis's scripting API. It reaches data only through a [`Host`].

mod api;
mod cache;
mod function;
mod interpreter;
mod libraries;
mod lua;
mod replies;
mod sandbox;
mod shebang;
mod state;
#[cfg(test)]
mod tests;

use std::ops::ControlFlow;

pub use cache::{CacheStats, Script, ScriptCache, Sha};
pub use function::{Function, Library};
pub use interpreter::{Interpreter, Invocation};
use resp::{Reply, Words};
pub use shebang::Flags;

/// What one interpreter may hold: its Lua heap, with the text or reply that it is building.
pub const MAX_MEMORY_BYTES: usize = 1 << 30;

/// What a running script needs from the server.
pub trait Host {
    /// Runs a command, and writes exactly one reply in `reply.protocol`.
    fn call(&mut self, words: Words, reply: &mut Reply);

    /// Called every few microseconds of work. `Break` kills the script.
    fn breathe(&mut self) -> ControlFlow<()>;

    /// Whether the script's user may run this command. An error's text starts with its code.
    fn permits(&mut self, words: Words) -> Result<bool, &'static str>;

    fn log(&mut self, level: LogLevel, text: &[u8]);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogLevel {
    Debug,
    Verbose,
    Notice,
    Warning,
}

/// The text of an error reply, starting with its code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(pub Vec<u8>);

impl Error {
    fn new(text: &str) -> Self {
        Self::quoting(text, b"", "")
    }

    fn quoting(before: &str, quoted: &[u8], after: &str) -> Self {
        Self([b"ERR ", before.as_bytes(), quoted, after.as_bytes()].concat())
    }
}

//! Argument checks, errors and budgets for native functions, with the texts of Lua's own.

use super::{Lua, Raised, Result, Type};

/// Steps of native work between two breaths. A step takes a few nanoseconds.
const BREATH_STEPS: usize = 1000;

/// Bytes that can be copied in the time of one step.
const STEP_BYTES: usize = 32;

impl<'a> Lua<'a> {
    /// Fails with a bare string.
    #[cold]
    pub(crate) fn bare_error(self, text: impl AsRef<[u8]>) -> Raised {
        self.push_bytes(text);
        Raised
    }

    /// Fails with a string that starts with the caller's position.
    #[cold]
    pub(crate) fn error(self, text: impl AsRef<[u8]>) -> Raised {
        let caller = self.frame(1).filter(|frame| frame.line > 0);
        let position = caller.map(|frame| format!("{}:{}: ", frame.short_source, frame.line));
        self.bare_error([position.unwrap_or_default().as_bytes(), text.as_ref()].concat())
    }

    /// Fails with `{err = text}`, as a command does.
    #[cold]
    pub(crate) fn error_reply(self, text: impl AsRef<[u8]>) -> Raised {
        self.push_wrapped("err", text.as_ref());
        Raised
    }

    /// Pushes a table with one string field.
    pub(crate) fn push_wrapped(self, field: &str, text: &[u8]) {
        self.push_table(0, 1);
        self.push_bytes(field);
        self.push_bytes(text);
        self.set(-3);
    }

    #[cold]
    pub(crate) fn bad_argument(self, position: i32, reason: &str) -> Raised {
        let (name, is_method) = self.frame(0).map(|f| (f.name, f.is_method)).unwrap_or_default();
        self.error(match position - i32::from(is_method) {
            0 if is_method => format!("calling '{name}' on bad self ({reason})"),
            position => format!("bad argument #{position} to '{name}' ({reason})"),
        })
    }

    #[cold]
    fn wrong_type(self, position: i32, expected: Type) -> Raised {
        let (expected, found) = (expected.name(), self.type_of(position).name());
        self.bad_argument(position, &format!("{expected} expected, got {found}"))
    }

    #[inline]
    pub(crate) fn require(self, holds: bool, position: i32, reason: &str) -> Result {
        if holds { Ok(()) } else { Err(self.bad_argument(position, reason)) }
    }

    #[inline]
    pub(crate) fn require_type(self, position: i32, expected: Type) -> Result {
        match self.type_of(position) == expected {
            true => Ok(()),
            false => Err(self.wrong_type(position, expected)),
        }
    }

    #[inline]
    pub(crate) fn string_argument(self, position: i32) -> Result<&'a [u8]> {
        self.text(position).ok_or_else(|| self.wrong_type(position, Type::String))
    }

    #[inline]
    pub(crate) fn number_argument(self, position: i32) -> Result<f64> {
        match self.number(position) {
            0.0 if !self.is_numeric(position) => Err(self.wrong_type(position, Type::Number)),
            number => Ok(number),
        }
    }

    #[inline]
    pub(crate) fn integer_argument(self, position: i32) -> Result<i64> {
        self.number_argument(position).map(crate::libraries::truncate)
    }

    #[inline]
    pub(crate) fn integer_argument_or(self, position: i32, default: i64) -> Result<i64> {
        if self.is_nil(position) { Ok(default) } else { self.integer_argument(position) }
    }

    /// Accounts for native work, which the instruction hook can't see. Every loop whose length a
    /// script controls calls this, so that it can be killed and can't outgrow the memory limit.
    #[inline]
    pub(crate) fn work(self, steps: usize) -> Result {
        let done = self.state.steps.get() + steps;
        self.state.steps.set(done);
        if done < BREATH_STEPS { Ok(()) } else { self.rest() }
    }

    #[cold]
    fn rest(self) -> Result {
        self.state.steps.set(0);
        self.fit(0)?;
        self.breathe()
    }

    /// Accounts for a copy of this size that is about to be made.
    #[inline]
    pub(crate) fn afford(self, bytes: usize) -> Result {
        self.fit(bytes)?;
        self.work(1 + bytes / STEP_BYTES)
    }

    /// Fails unless this much would fit beside the Lua heap.
    #[inline]
    pub(crate) fn fit(self, bytes: usize) -> Result {
        if self.state.memory.has_room(bytes) { Ok(()) } else { self.make_room(bytes) }
    }

    #[cold]
    fn make_room(self, bytes: usize) -> Result {
        self.collect_garbage();
        if self.state.memory.has_room(bytes) {
            return Ok(());
        }
        self.state.memory.was_exhausted.set(true);
        Err(self.bare_error(crate::state::OUT_OF_MEMORY))
    }

    /// Adds to text that is being built outside the Lua heap.
    #[inline]
    pub(crate) fn extend(self, text: &mut Vec<u8>, more: &[u8]) -> Result {
        self.fit(text.len() + more.len())?;
        text.extend_from_slice(more);
        self.work(1 + more.len() / STEP_BYTES)
    }

    /// Pushes the string that `write` builds.
    #[inline]
    pub(crate) fn build_string(self, write: impl FnOnce(&mut Vec<u8>) -> Result) -> Result {
        self.with_buffer(|text| {
            write(text)?;
            // The text and its copy exist side by side for a moment.
            self.fit(2 * text.len())?;
            self.push_bytes(&text);
            Ok(())
        })
    }

    /// Lends an empty buffer that usually needs no allocation.
    #[inline]
    pub(crate) fn with_buffer<T>(self, work: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let mut buffer = self.state.buffer.take();
        let result = work(&mut buffer);
        if buffer.capacity() <= crate::state::RETAINED_BYTES {
            buffer.clear();
            self.state.buffer.set(buffer);
        }
        result
    }
}

//! The `redis` table, which is also called `server`.

use resp::{DoubleBuffer, Output, Protocol, Reply, WordsBuf};

use crate::libraries::{define, define_text, until_nul};
use crate::lua::{Lua, Raised, Result, Returns, Type};
use crate::replies::{push_error, push_reply};
use crate::sandbox::Globals;
use crate::state::RETAINED_BYTES;
use crate::{LogLevel, Sha};

const REDIS_VERSION: &str = "8.8.0";
const REDIS_VERSION_NUMBER: u32 = 0x08_08_00;

const LOG_LEVELS: [(&str, LogLevel); 4] = [
    ("LOG_DEBUG", LogLevel::Debug),
    ("LOG_VERBOSE", LogLevel::Verbose),
    ("LOG_NOTICE", LogLevel::Notice),
    ("LOG_WARNING", LogLevel::Warning),
];

const REPLICATION_TARGETS: [(&str, u32); 5] =
    [("REPL_NONE", 0), ("REPL_AOF", 1), ("REPL_SLAVE", 2), ("REPL_REPLICA", 2), ("REPL_ALL", 3)];

pub(crate) fn push(lua: Lua, globals: Globals) {
    lua.push_table(0, 32);
    define(lua, "call", |lua| if call(lua)? { Ok(1) } else { Err(Raised) });
    define(lua, "pcall", |lua| call(lua).map(|_| 1));
    define(lua, "error_reply", |lua| {
        make_reply(lua, |text| {
            let text = until_nul(text);
            push_error(lua, text.strip_prefix(b"-").unwrap_or(text));
        })
    });
    define(lua, "status_reply", |lua| make_reply(lua, |text| lua.push_wrapped("ok", text)));
    define(lua, "sha1hex", sha1hex);
    define(lua, "setresp", setresp);
    define(lua, "set_repl", set_repl);
    define(lua, "acl_check_cmd", acl_check_cmd);
    define_basics(lua);
    REPLICATION_TARGETS.into_iter().for_each(|(name, bits)| define_number(lua, name, bits));
    if globals == Globals::Scripts {
        // Effects are all that is ever replicated, and no debugger is ever attached.
        define(lua, "replicate_commands", |lua| give_boolean(lua, true));
        define(lua, "breakpoint", |lua| give_boolean(lua, false));
        define(lua, "debug", |_| Ok(0));
    }
}

/// Adds to the table on top what a library can use even while it loads.
pub(crate) fn define_basics(lua: Lua) {
    define(lua, "log", log);
    LOG_LEVELS.into_iter().for_each(|(name, level)| define_number(lua, name, level as u32));
    define_text(lua, "REDIS_VERSION", REDIS_VERSION);
    define_number(lua, "REDIS_VERSION_NUM", REDIS_VERSION_NUMBER);
}

fn define_number(lua: Lua, name: &str, number: u32) {
    lua.push_number(number.into());
    lua.set_field(name);
}

fn give_boolean(lua: Lua, value: bool) -> Returns {
    lua.push_boolean(value);
    Ok(1)
}

/// Runs the command in the arguments and pushes its reply. Returns whether it succeeded.
fn call(lua: Lua) -> Result<bool> {
    /// What a command counts for against the next breath, whatever it costs.
    const COMMAND_STEPS: usize = 50;
    // A coroutine's parent may run for a moment after a kill, and must not write in it.
    if lua.state.is_killed.get() {
        lua.breathe()?;
    }
    lua.work(COMMAND_STEPS)?;
    let (mut words, mut reply) = (lua.state.words.borrow_mut(), lua.state.reply.borrow_mut());
    if !gather_words(lua, &mut words)? {
        return Ok(false);
    }
    lua.set_top(0);
    reply.clear();
    reply.protocol = lua.state.protocol.get();
    lua.with_host(|host| host.call(words.words(), &mut reply));
    if words.allocated_bytes() > RETAINED_BYTES {
        *words = WordsBuf::default();
    }
    if reply.has_deferred() || reply.allocated_bytes() > RETAINED_BYTES {
        return push_large_reply(lua, std::mem::take(&mut reply));
    }
    push_encoded(lua, reply.buffer())
}

fn push_encoded(lua: Lua, mut encoded: &[u8]) -> Result<bool> {
    let is_error = encoded.starts_with(b"-");
    push_reply(lua, &mut encoded).map(|()| !is_error)
}

#[cold]
fn push_large_reply(lua: Lua, reply: Reply) -> Result<bool> {
    let (mut output, mut encoded) = (Output::default(), Vec::new());
    output.reply = reply;
    while !output.is_empty() {
        let piece = output.unsent();
        lua.extend(&mut encoded, piece)?;
        let length = piece.len();
        output.advance(length);
    }
    lua.state.memory.holding(encoded.len(), || push_encoded(lua, &encoded))
}

/// Copies the arguments into `words`. If they are no command, pushes an error and returns false.
fn gather_words(lua: Lua, words: &mut WordsBuf) -> Result<bool> {
    let refuse = |text: &str| {
        lua.error_reply(text);
        Ok(false)
    };
    words.clear();
    for position in 1..=lua.top() {
        match lua.type_of(position) {
            Type::String => {
                let word = lua.bytes(position);
                lua.fit(words.byte_len() + word.len())?;
                words.push(word);
            }
            // Adding zero drops the sign of -0. Whole numbers keep all their digits.
            Type::Number => words.push(DoubleBuffer::new().format(lua.number(position) + 0.0)),
            _ => return refuse("ERR Lua redis lib command arguments must be strings or integers"),
        }
    }
    match words.words().is_empty() {
        true => refuse("ERR Please specify at least one argument for this redis lib call"),
        false => Ok(true),
    }
}

fn acl_check_cmd(lua: Lua) -> Returns {
    let mut words = WordsBuf::default();
    if !gather_words(lua, &mut words)? {
        return Err(Raised);
    }
    let verdict = lua.with_host(|host| host.permits(words.words()));
    give_boolean(lua, verdict.map_err(|text| lua.error_reply(text))?)
}

fn make_reply(lua: Lua, push: impl FnOnce(&[u8])) -> Returns {
    if lua.top() == 1 && lua.type_of(1) == Type::String {
        lua.afford(2 * lua.bytes(1).len())?;
        push(lua.bytes(1));
    } else {
        lua.push_wrapped("err", b"ERR wrong number or type of arguments");
    }
    Ok(1)
}

fn require(lua: Lua, holds: bool, text: &str) -> Result {
    if holds { Ok(()) } else { Err(lua.error_reply(format!("ERR {text}"))) }
}

fn sha1hex(lua: Lua) -> Returns {
    require(lua, lua.top() == 1, "wrong number of arguments")?;
    lua.work(lua.bytes(1).len())?;
    lua.push_bytes(Sha::of(lua.bytes(1)));
    Ok(1)
}

fn setresp(lua: Lua) -> Returns {
    require(lua, lua.top() == 1, "redis.setresp() requires one argument.")?;
    let version = lua.number(1) as i32;
    require(lua, matches!(version, 2 | 3), "RESP version must be 2 or 3.")?;
    lua.state.protocol.set(if version == 2 { Protocol::Resp2 } else { Protocol::Resp3 });
    Ok(0)
}

/// The targets are only checked. A write left out of the journal would break all later records
/// of its key, so every write goes everywhere.
fn set_repl(lua: Lua) -> Returns {
    require(lua, lua.top() == 1, "redis.set_repl() requires one argument.")?;
    let text = "Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.";
    require(lua, (0..=3).contains(&(lua.number(1) as i32)), text).map(|()| 0)
}

fn log(lua: Lua) -> Returns {
    require(lua, lua.top() >= 2, "redis.log() requires two arguments or more.")?;
    require(lua, lua.is_numeric(1), "First argument must be a number (log level).")?;
    let Some(&(_, level)) = LOG_LEVELS.get(lua.number(1) as i32 as usize) else {
        return Err(lua.error_reply("ERR Invalid log level."));
    };
    let mut line = Vec::new();
    for position in 2..=lua.top() {
        if let Some(text) = lua.text(position) {
            line.extend((position > 2).then_some(b' '));
            lua.extend(&mut line, text)?;
        }
    }
    lua.with_host(|host| host.log(level, &line));
    Ok(0)
}

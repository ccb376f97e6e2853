//! Turns replies into Lua values, and Lua values into replies.

use resp::{Protocol, Reply, parse_double_leniently, parse_integer};

use crate::libraries::{truncate, until_nul};
use crate::lua::{Lua, Result, Sequence, Type};

/// What lies deeper in a script's result is replaced by an error, which is how cycles end.
const MAX_LEVELS: usize = 1000;

const TOO_DEEP: &str = "ERR reached lua stack limit";

/// Pushes `{err = ...}`. A message of one word gets the usual code.
pub(crate) fn push_error(lua: Lua, message: &[u8]) {
    let (code, mut text) = match memchr::memchr(b' ', message) {
        Some(space) => (&message[..space], &message[space + 1..]),
        None => (&b"ERR"[..], message),
    };
    while let [b'\r' | b'\n', rest @ ..] | [rest @ .., b'\r' | b'\n'] = text {
        text = rest;
    }
    lua.push_wrapped("err", &[code, b" ", text].concat());
}

/// Pushes the reply at the start of `encoded`, which a handler of ours wrote, and skips it.
pub(crate) fn push_reply(lua: Lua, encoded: &mut &[u8]) -> Result {
    let end = encoded.iter().position(|&byte| byte == b'\r').expect("a reply ends its lines");
    let (kind, line) = (encoded[0], &encoded[1..end]);
    *encoded = &encoded[end + 2..];
    let count = || parse_integer(line).expect("a reply spells its numbers");
    let mut take_payload = |length: i64| {
        let (payload, rest) = encoded.split_at(length as usize);
        *encoded = &rest[2..];
        payload
    };
    match kind {
        b':' => lua.push_number(count() as f64),
        b'$' | b'*' if line == b"-1" => lua.push_boolean(false),
        b'$' => lua.push_string(take_payload(count()))?,
        b'+' => lua.push_wrapped("ok", line),
        b'-' => {
            push_error(lua, line);
            lua.push_boolean(true);
            lua.set_field("ignore_error_stats_update");
        }
        b'_' => lua.push_nil(),
        b'#' => lua.push_boolean(line == b"t"),
        b'(' => lua.push_wrapped("big_number", line),
        b',' => {
            lua.push_table(0, 1);
            lua.push_number(parse_double_leniently(line).unwrap_or(f64::NAN));
            lua.set_field("double");
        }
        b'=' => {
            let payload = take_payload(count());
            lua.afford(payload.len())?;
            lua.push_table(0, 1);
            lua.push_wrapped("string", &payload[4..]);
            lua.push_bytes(&payload[..3]);
            lua.set_field("format");
            lua.set_field("verbatim_string");
        }
        _ => push_aggregate(lua, kind, count() as usize, encoded)?,
    }
    Ok(())
}

fn push_aggregate(lua: Lua, kind: u8, count: usize, encoded: &mut &[u8]) -> Result {
    if !lua.reserve_level() {
        return Err(lua.error_reply(TOO_DEEP));
    }
    if !matches!(kind, b'%' | b'~') {
        let mut array = Sequence::start(lua, count);
        for _ in 0..count {
            lua.work(1)?;
            push_reply(lua, encoded)?;
            array.append(lua);
        }
        return Ok(());
    }
    lua.push_table(0, 1);
    lua.push_table(0, 0);
    for _ in 0..count {
        lua.work(1)?;
        push_reply(lua, encoded)?;
        if kind == b'%' {
            push_reply(lua, encoded)?;
        } else {
            lua.push_boolean(true);
        }
        if lua.is_nil(-2) { lua.pop(2) } else { lua.set(-3) }
    }
    lua.set_field(if kind == b'%' { "map" } else { "set" });
    Ok(())
}

/// Writes the value on top as the script's reply.
pub(crate) fn write_result(lua: Lua, reply: &mut Reply) -> Result {
    let start_bytes = reply.buffer().len();
    Writer { lua, reply, start_bytes }.value(0)
}

struct Writer<'a> {
    lua: Lua<'a>,
    reply: &'a mut Reply,
    start_bytes: usize,
}

impl Writer<'_> {
    /// Writes and pops the value on top.
    fn value(&mut self, level: usize) -> Result {
        let lua = self.lua;
        match lua.type_of(-1) {
            Type::String => {
                let text = lua.bytes(-1);
                self.afford(text.len())?;
                self.reply.bulk(text);
            }
            Type::Number => self.reply.integer(truncate(lua.number(-1))),
            Type::Boolean if lua.state.protocol.get() == Protocol::Resp3 => {
                self.reply.boolean(lua.is_true(-1));
            }
            Type::Boolean if lua.is_true(-1) => self.reply.count(1),
            Type::Table if level < MAX_LEVELS && lua.reserve_level() => self.table(level + 1)?,
            Type::Table => self.reply.error(TOO_DEEP.as_bytes()),
            _ => self.reply.null(),
        }
        lua.pop(1);
        Ok(())
    }

    /// A few shared tables can describe a reply of any size.
    fn afford(&mut self, bytes: usize) -> Result {
        self.lua.fit(self.reply.buffer().len() - self.start_bytes + bytes)?;
        self.lua.work(1 + bytes / 32)
    }

    fn table(&mut self, level: usize) -> Result {
        let (lua, table) = (self.lua, self.lua.top());
        self.afford(0)?;
        if may_have_fields(lua) {
            let is_typed = self.typed(table, level)?;
            lua.set_top(table);
            if is_typed {
                return Ok(());
            }
        }
        let (header, mut length) = (self.reply.open_array(), 0);
        loop {
            lua.push_element(table, length + 1);
            if lua.is_nil(-1) {
                break;
            }
            self.value(level)?;
            length += 1;
        }
        lua.pop(1);
        self.reply.close(header, length as usize);
        lua.work(length as usize)
    }

    /// Writes a table that names its type in a field, if it does. Leaves scraps on the stack.
    fn typed(&mut self, table: i32, level: usize) -> Result<bool> {
        let lua = self.lua;
        let has = |field, expected| {
            lua.set_top(table);
            lua.push_field(table, field) == expected
        };
        if has("err", Type::String) {
            self.afford(lua.bytes(-1).len())?;
            write_error(until_nul(lua.bytes(-1)), self.reply);
        } else if has("ok", Type::String) {
            self.afford(lua.bytes(-1).len())?;
            self.reply.status(until_nul(lua.bytes(-1)));
        } else if has("double", Type::Number) {
            self.reply.double(lua.number(-1));
        } else if has("big_number", Type::String) {
            self.afford(2 * lua.bytes(-1).len())?;
            let blank = |&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte };
            self.reply.big_number(&lua.bytes(-1).iter().map(blank).collect::<Vec<_>>());
        } else if has("verbatim_string", Type::Table)
            && lua.push_field(-1, "format") == Type::String
            && lua.push_field(-2, "string") == Type::String
        {
            self.afford(lua.bytes(-1).len())?;
            let mut format = [b' '; 3];
            format.iter_mut().zip(until_nul(lua.bytes(-2))).for_each(|(to, from)| *to = *from);
            self.reply.verbatim_as(format, lua.bytes(-1));
        } else if has("map", Type::Table) {
            self.reply.map(lua.count_pairs());
            self.pairs(level, true)?;
        } else if has("set", Type::Table) {
            self.reply.set(lua.count_pairs());
            self.pairs(level, false)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn pairs(&mut self, level: usize, with_values: bool) -> Result {
        let lua = self.lua;
        lua.push_nil();
        while lua.next(-2) {
            lua.work(1)?;
            lua.push_copy(-2);
            self.value(level)?;
            if with_values { self.value(level)? } else { lua.pop(1) }
        }
        Ok(())
    }
}

/// Whether the table on top may have a string key. Looking through a short array is quicker than
/// asking it for each field that names a type.
fn may_have_fields(lua: Lua) -> bool {
    const SHORT_ELEMENTS: usize = 6;
    lua.push_nil();
    for _ in 0..=SHORT_ELEMENTS {
        if !lua.next(-2) {
            return false;
        }
        lua.pop(1);
        if lua.type_of(-1) == Type::String {
            break;
        }
    }
    lua.pop(1);
    true
}

/// Line breaks at the end are dropped, where elsewhere they become spaces.
pub(crate) fn write_error(mut text: &[u8], reply: &mut Reply) {
    while let [rest @ .., b'\r' | b'\n'] = text {
        text = rest;
    }
    reply.error(text);
}

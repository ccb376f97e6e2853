//! `cjson.encode`.

use std::io::Write;

use super::{ARRAY_MARK, OFF, ON, Setting, Settings, may_descend};
use crate::libraries::short_integer;
use crate::lua::{Lua, Raised, Result, Returns, Type};

/// What follows the backslash for each byte that is escaped, and 0 for the others.
static ESCAPES: [u8; 256] = {
    let mut escapes = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        escapes[byte] = match byte as u8 {
            0x08 => b'b',
            b'\t' => b't',
            b'\n' => b'n',
            0x0c => b'f',
            b'\r' => b'r',
            same @ (b'"' | b'\\' | b'/') => same,
            ..0x20 | 0x7f => b'u',
            _ => 0,
        };
        byte += 1;
    }
    escapes
};

pub(super) fn encode(lua: Lua) -> Returns {
    lua.require(lua.top() == 1, 1, "expected 1 argument")?;
    let settings = Settings::of(lua);
    lua.build_string(|out| Encoder { lua, settings, out }.value(0))?;
    Ok(1)
}

struct Encoder<'a> {
    lua: Lua<'a>,
    settings: Settings,
    out: &'a mut Vec<u8>,
}

impl Encoder<'_> {
    /// Encodes the value on top.
    fn value(&mut self, level: i32) -> Result {
        let lua = self.lua;
        match lua.type_of(-1) {
            Type::String => self.string(lua.bytes(-1)),
            Type::Number => self.number(lua.number(-1)),
            Type::Boolean => lua.extend(self.out, if lua.is_true(-1) { b"true" } else { b"false" }),
            Type::Nil | Type::Null => lua.extend(self.out, b"null"),
            Type::Table => self.table(level + 1),
            other => Err(self.refuse(other, "type not supported")),
        }
    }

    fn refuse(&self, found: Type, reason: &str) -> Raised {
        self.lua.error(format!("Cannot serialise {}: {reason}", found.name()))
    }

    fn table(&mut self, level: i32) -> Result {
        let lua = self.lua;
        if !may_descend(lua, level, self.settings[Setting::EncodeDepth]) {
            return Err(lua.error(format!("Cannot serialise, excessive nesting ({level})")));
        }
        match self.array_length()? {
            Some(length) => self.array(length, level),
            None => self.object(level),
        }
    }

    /// The length of the table on top, if it is to be an array.
    fn array_length(&self) -> Result<Option<i32>> {
        let lua = self.lua;
        if lua.push_metatable(-1) {
            lua.push_field(-1, ARRAY_MARK);
            let is_marked = lua.is_true(-1);
            lua.pop(2);
            if is_marked {
                return Ok(Some(lua.length(-1).try_into().unwrap_or(i32::MAX)));
            }
        }
        let (mut count, mut highest) = (0i64, 0);
        lua.push_nil();
        while lua.next(-2) {
            let key = if lua.type_of(-2) == Type::Number { lua.number(-2) } else { 0.0 };
            if key < 1.0 || f64::from(key as i32) != key {
                lua.pop(2);
                return Ok(None);
            }
            (count, highest) = (count + 1, highest.max(key as i32));
            lua.pop(1);
        }
        let ratio = i64::from(self.settings[Setting::SparseRatio]);
        let is_sparse = ratio > 0
            && i64::from(highest) > count * ratio
            && highest > self.settings[Setting::SparseSafe];
        if is_sparse && self.settings[Setting::SparseConvert] == OFF {
            return Err(self.refuse(Type::Table, "excessively sparse array"));
        }
        Ok((count > 0 && !is_sparse).then_some(highest))
    }

    fn array(&mut self, length: i32, level: i32) -> Result {
        self.out.push(b'[');
        for position in 1..=length {
            self.out.extend((position > 1).then_some(b','));
            self.lua.push_element(-1, position);
            self.value(level)?;
            self.lua.pop(1);
        }
        self.lua.extend(self.out, b"]")
    }

    fn object(&mut self, level: i32) -> Result {
        let lua = self.lua;
        self.out.push(b'{');
        let start = self.out.len();
        lua.push_nil();
        while lua.next(-2) {
            if self.out.len() > start {
                self.out.push(b',');
            }
            match lua.type_of(-2) {
                Type::String => self.string(lua.bytes(-2))?,
                Type::Number => {
                    self.out.push(b'"');
                    self.number(lua.number(-2))?;
                    self.out.push(b'"');
                }
                other => return Err(self.refuse(other, "table key must be a number or string")),
            }
            self.out.push(b':');
            self.value(level)?;
            lua.pop(1);
        }
        lua.extend(self.out, b"}")
    }

    fn string(&mut self, mut text: &[u8]) -> Result {
        self.out.push(b'"');
        while let Some(at) = text.iter().position(|&byte| ESCAPES[usize::from(byte)] != 0) {
            self.lua.extend(self.out, &text[..at])?;
            let (byte, hex) = (usize::from(text[at]), b"0123456789abcdef");
            self.out.extend([b'\\', ESCAPES[byte]]);
            if ESCAPES[byte] == b'u' {
                self.out.extend([b'0', b'0', hex[byte >> 4], hex[byte & 15]]);
            }
            text = &text[at + 1..];
        }
        self.lua.extend(self.out, text)?;
        self.out.push(b'"');
        Ok(())
    }

    fn number(&mut self, number: f64) -> Result {
        let (lua, digits) = (self.lua, self.settings[Setting::Precision]);
        if let Some(integer) = short_integer(number).filter(|_| digits == 14) {
            return lua.extend(self.out, itoa::Buffer::new().format(integer).as_bytes());
        }
        let text: &[u8] = match self.settings[Setting::EncodeInvalid] {
            _ if number.is_finite() => {
                write_general(number, digits, self.out);
                b""
            }
            OFF => return Err(self.refuse(Type::Number, "must not be NaN or Inf")),
            ON if number.is_nan() => b"nan",
            ON if number > 0.0 => b"inf",
            ON => b"-inf",
            _ => b"null",
        };
        lua.extend(self.out, text)
    }
}

/// Writes a finite number as C's `%.*g` does.
fn write_general(number: f64, precision: i32, out: &mut Vec<u8>) {
    if number.is_sign_negative() {
        out.push(b'-');
    }
    let mut space = std::io::Cursor::new([0; 32]);
    write!(space, "{:.*e}", precision as usize - 1, number.abs()).expect("14 digits fit");
    let text = &space.get_ref()[..space.position() as usize];
    let (mantissa, exponent) = text.split_at(text.iter().position(|&b| b == b'e').unwrap_or(0));
    let exponent = resp::parse_integer(&exponent[1..]).unwrap_or(0);
    // `d.ddd` becomes its first digit and the significant rest.
    let (first, rest) = (mantissa[0], mantissa.get(2..).unwrap_or_default());
    let significant = rest.iter().rposition(|&digit| digit != b'0').map_or(0, |last| last + 1);
    if (-4..0).contains(&exponent) {
        out.extend_from_slice(&b"0.000"[..(1 - exponent) as usize]);
        out.push(first);
        return out.extend_from_slice(&rest[..significant]);
    }
    let is_plain = (0..precision.into()).contains(&exponent);
    let whole = if is_plain { exponent as usize } else { 0 };
    out.push(first);
    out.extend_from_slice(&rest[..whole]);
    if significant > whole {
        out.push(b'.');
        out.extend_from_slice(&rest[whole..significant]);
    }
    if !is_plain {
        write!(out, "e{exponent:+03}").expect("a vector takes any write");
    }
}

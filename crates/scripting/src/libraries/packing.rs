//! `struct`: packs values into binary records, as a format string describes them.

use super::{define, truncate, until_nul};
use crate::lua::{Lua, Result, Returns};

const MAX_INTEGER_BYTES: usize = 32;
const DEFAULT_ALIGNMENT_BYTES: usize = 8;

pub(super) fn push(lua: Lua) {
    lua.push_table(0, 3);
    define(lua, "pack", pack);
    define(lua, "unpack", unpack);
    define(lua, "size", size);
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Signed,
    Unsigned,
    Float,
    Padding,
    /// A string of a fixed size. Size 0 takes a whole string, or the size that was read last.
    Fixed,
    /// A string that ends in a NUL.
    Terminated,
    /// A letter or digit that means nothing.
    Unknown(u8),
}

struct Field {
    kind: Kind,
    bytes: usize,
    /// Where it starts, once aligned.
    offset: usize,
}

struct Format<'a> {
    lua: Lua<'a>,
    rest: &'a [u8],
    is_big_endian: bool,
    alignment_bytes: usize,
}

impl<'a> Format<'a> {
    fn new(lua: Lua<'a>) -> Result<Self> {
        let rest = until_nul(lua.string_argument(1)?);
        Ok(Self { lua, rest, is_big_endian: cfg!(target_endian = "big"), alignment_bytes: 1 })
    }

    /// The field that follows one that ended at `end`.
    fn next(&mut self, end: usize) -> Result<Option<Field>> {
        while let Some(&option) = self.rest.split_off_first() {
            self.lua.work(1)?;
            let integer = if option.is_ascii_lowercase() { Kind::Signed } else { Kind::Unsigned };
            let (kind, bytes) = match option {
                b'b' | b'B' => (integer, 1),
                b'h' | b'H' => (integer, 2),
                b'l' | b'L' | b'T' => (integer, 8),
                b'i' | b'I' => (integer, self.integer_size()?),
                b'f' => (Kind::Float, 4),
                b'd' => (Kind::Float, 8),
                b'x' => (Kind::Padding, 1),
                b'c' => (Kind::Fixed, self.number_or(1)?),
                b's' => (Kind::Terminated, 0),
                _ if option.is_ascii_alphanumeric() => (Kind::Unknown(option), 0),
                _ => {
                    self.configure(option)?;
                    continue;
                }
            };
            let mask = bytes.clamp(1, self.alignment_bytes) - 1;
            let padding = if kind == Kind::Fixed { 0 } else { (mask + 1 - (end & mask)) & mask };
            return Ok(Some(Field { kind, bytes, offset: end.saturating_add(padding) }));
        }
        Ok(None)
    }

    fn configure(&mut self, option: u8) -> Result {
        match option {
            b' ' => {}
            b'<' | b'>' => self.is_big_endian = option == b'>',
            b'!' => match self.number_or(DEFAULT_ALIGNMENT_BYTES)? {
                bytes if bytes.is_power_of_two() => self.alignment_bytes = bytes,
                bytes => {
                    return Err(self.lua.error(format!("alignment {bytes} is not a power of 2")));
                }
            },
            _ => return Err(invalid_option(self.lua, option)),
        }
        Ok(())
    }

    fn integer_size(&mut self) -> Result<usize> {
        match self.number_or(4)? {
            bytes @ ..=MAX_INTEGER_BYTES => Ok(bytes),
            bytes => Err(self.lua.error(format!(
                "integral size {bytes} is larger than limit of {MAX_INTEGER_BYTES}"
            ))),
        }
    }

    fn number_or(&mut self, default: usize) -> Result<usize> {
        let length = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, rest) = self.rest.split_at(length);
        self.rest = rest;
        let add = |sum: i32, digit: &u8| sum.checked_mul(10)?.checked_add((digit - b'0').into());
        match digits.iter().try_fold(0, add) {
            Some(number) => Ok(if length == 0 { default } else { number as usize }),
            None => Err(self.lua.error("integral size overflow")),
        }
    }

    /// Bytes beyond the eighth are zero.
    fn write(&self, bits: u64, bytes: usize, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend(bits.to_le_bytes());
        out.resize(start + bytes, 0);
        if self.is_big_endian {
            out[start..].reverse();
        }
    }

    /// Bytes beyond the eighth are ignored.
    fn read(&self, bytes: &[u8]) -> u64 {
        let add = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        if self.is_big_endian { bytes.iter().fold(0, add) } else { bytes.iter().rfold(0, add) }
    }
}

fn invalid_option(lua: Lua, option: u8) -> crate::lua::Raised {
    lua.bad_argument(1, &format!("invalid format option '{}'", char::from(option)))
}

fn pack(lua: Lua) -> Returns {
    let mut format = Format::new(lua)?;
    // A missing value is reported as nil.
    lua.push_nil();
    let mut position = 1;
    lua.build_string(|out| {
        while let Some(Field { kind, bytes, offset }) = format.next(out.len())? {
            lua.fit(offset)?;
            out.resize(offset, 0);
            position += i32::from(kind != Kind::Padding);
            match kind {
                Kind::Signed | Kind::Unsigned => {
                    let number = lua.number_argument(position)?;
                    let bits = match number {
                        0.0..18_446_744_073_709_551_616.0 => number as u64,
                        0.0.. => 0,
                        _ => truncate(number) as u64,
                    };
                    format.write(bits, bytes, out);
                }
                Kind::Float => {
                    let number = lua.number_argument(position)?;
                    let single = u64::from((number as f32).to_bits());
                    format.write(if bytes == 4 { single } else { number.to_bits() }, bytes, out);
                }
                Kind::Padding => out.push(0),
                Kind::Fixed | Kind::Terminated => {
                    let text = lua.string_argument(position)?;
                    lua.require(text.len() >= bytes, position + 1, "string too short")?;
                    lua.extend(out, if bytes == 0 { text } else { &text[..bytes] })?;
                    out.extend((kind == Kind::Terminated).then_some(0));
                }
                Kind::Unknown(option) => return Err(invalid_option(lua, option)),
            }
        }
        Ok(())
    })?;
    Ok(1)
}

fn unpack(lua: Lua) -> Returns {
    let mut format = Format::new(lua)?;
    let data = lua.string_argument(2)?;
    let first = lua.integer_argument_or(3, 1)? as usize;
    lua.require(first > 0, 3, "offset must be 1 or greater")?;
    let (mut end, base) = (first - 1, lua.top());
    let slice = |offset: usize, bytes: usize| {
        let found = data.get(offset..).and_then(|rest| rest.get(..bytes));
        found.ok_or_else(|| lua.bad_argument(2, "data string too short"))
    };
    if !format.rest.is_empty() {
        slice(end, 0)?;
    }
    while let Some(Field { kind, mut bytes, offset }) = format.next(end)? {
        let field = slice(offset, bytes)?;
        if !lua.reserve_level() {
            return Err(lua.error("stack overflow (too many results)"));
        }
        match kind {
            Kind::Unsigned => lua.push_number(format.read(field) as f64),
            Kind::Signed => {
                let unused = 64 - 8 * bytes.clamp(1, 8);
                lua.push_number(((format.read(field) << unused) as i64 >> unused) as f64);
            }
            Kind::Float if bytes == 4 => {
                lua.push_number(f32::from_bits(format.read(field) as u32).into());
            }
            Kind::Float => lua.push_number(f64::from_bits(format.read(field))),
            Kind::Padding => {}
            Kind::Fixed if bytes == 0 => {
                if lua.top() == base || !lua.is_numeric(-1) {
                    return Err(lua.error("format 'c0' needs a previous size"));
                }
                bytes = truncate(lua.number(-1)) as usize;
                lua.pop(1);
                lua.push_string(slice(offset, bytes)?)?;
            }
            Kind::Fixed => lua.push_string(field)?,
            Kind::Terminated => {
                let text = until_nul(&data[offset..]);
                bytes = text.len() + 1;
                if offset + bytes > data.len() {
                    return Err(lua.error("unfinished string in data"));
                }
                lua.push_string(text)?;
            }
            Kind::Unknown(option) => return Err(invalid_option(lua, option)),
        }
        end = offset + bytes;
    }
    lua.push_number((end + 1) as i64 as f64);
    Ok(lua.top() - base)
}

fn size(lua: Lua) -> Returns {
    let (mut format, mut end) = (Format::new(lua)?, 0);
    while let Some(Field { kind, bytes, offset }) = format.next(end)? {
        lua.require(kind != Kind::Terminated, 1, "option 's' has no fixed size")?;
        lua.require(kind != Kind::Fixed || bytes > 0, 1, "option 'c0' has no fixed size")?;
        end = offset + bytes;
    }
    lua.push_number(end as f64);
    Ok(1)
}

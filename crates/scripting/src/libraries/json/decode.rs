//! `cjson.decode`.

use super::{ARRAY_MARK, ON, Setting, Settings, may_descend};
use crate::libraries::until_nul;
use crate::lua::{Lua, Raised, Result, Returns};

/// The members of a container wait on the stack up to this many slots, so that a small table is
/// made at its final size.
const WAITING_SLOTS: i32 = 32;

/// Containers below this depth don't wait, which leaves the stack to deep nesting.
const WAITING_LEVELS: i32 = 16;

pub(super) fn decode(lua: Lua) -> Returns {
    lua.require(lua.top() == 1, 1, "expected 1 argument")?;
    let text = lua.string_argument(1)?;
    if let [0, _, ..] | [_, 0, ..] = text {
        return Err(lua.error("JSON parser does not support UTF-16 or UTF-32"));
    }
    lua.with_buffer(|unescaped| {
        let (text, settings) = (until_nul(text), Settings::of(lua));
        let mut decoder = Decoder { lua, settings, text, at: 0, token_start: 0, unescaped };
        let first = decoder.next()?;
        decoder.value(first, 0)?;
        decoder.expect(Token::End, "the end").map(|()| 1)
    })
}

/// Reading a scalar pushes it.
#[derive(Clone, Copy, PartialEq)]
enum Token {
    ObjectStart,
    ObjectEnd,
    ArrayStart,
    ArrayEnd,
    Colon,
    Comma,
    String,
    Number,
    Boolean,
    Null,
    End,
    Unknown,
    BadNumber,
    BadEscape,
    BadUnicode,
    UnfinishedString,
}

impl Token {
    fn name(self) -> &'static str {
        match self {
            Self::ObjectStart => "T_OBJ_BEGIN",
            Self::ObjectEnd => "T_OBJ_END",
            Self::ArrayStart => "T_ARR_BEGIN",
            Self::ArrayEnd => "T_ARR_END",
            Self::Colon => "T_COLON",
            Self::Comma => "T_COMMA",
            Self::String => "T_STRING",
            Self::Number => "T_NUMBER",
            Self::Boolean => "T_BOOLEAN",
            Self::Null => "T_NULL",
            Self::End => "T_END",
            Self::Unknown => "invalid token",
            Self::BadNumber => "invalid number",
            Self::BadEscape => "invalid escape code",
            Self::BadUnicode => "invalid unicode escape code",
            Self::UnfinishedString => "unexpected end of string",
        }
    }
}

struct Decoder<'a> {
    lua: Lua<'a>,
    settings: Settings,
    text: &'a [u8],
    at: usize,
    /// Where the latest token starts, or where it went wrong.
    token_start: usize,
    unescaped: &'a mut Vec<u8>,
}

impl Decoder<'_> {
    #[cold]
    fn unexpected(&self, found: Token, expected: &str) -> Raised {
        let (found, position) = (found.name(), self.token_start + 1);
        self.lua.error(format!("Expected {expected} but found {found} at character {position}"))
    }

    fn expect(&mut self, token: Token, name: &str) -> Result {
        let found = self.next()?;
        if found == token { Ok(()) } else { Err(self.unexpected(found, name)) }
    }

    /// Leaves on the stack the value that starts with `token`.
    #[inline]
    fn value(&mut self, token: Token, level: i32) -> Result {
        match token {
            Token::String | Token::Number | Token::Boolean | Token::Null => Ok(()),
            Token::ObjectStart => self.container(true, level + 1),
            Token::ArrayStart => self.container(false, level + 1),
            _ => Err(self.unexpected(token, "value")),
        }
    }

    fn container(&mut self, is_object: bool, level: i32) -> Result {
        let lua = self.lua;
        if !may_descend(lua, level, self.settings[Setting::DecodeDepth]) {
            let at = self.at;
            let text = format!("Found too many nested data structures ({level}) at character {at}");
            return Err(lua.error(text));
        }
        lua.afford(0)?;
        let (end, expected) = match is_object {
            true => (Token::ObjectEnd, "comma or object end"),
            false => (Token::ArrayEnd, "comma or array end"),
        };
        let may_wait = level <= WAITING_LEVELS && lua.reserve(WAITING_SLOTS as usize + 8);
        let mut members = Members { is_object, base: lua.top(), count: 0, has_table: false };
        let waiting = if may_wait { WAITING_SLOTS >> i32::from(is_object) } else { 0 };
        let mut token = self.next()?;
        while token != end || members.count > 0 {
            if is_object {
                if token != Token::String {
                    return Err(self.unexpected(token, "object key string"));
                }
                self.expect(Token::Colon, "colon")?;
                token = self.next()?;
            }
            self.value(token, level)?;
            members.count += 1;
            if members.count >= waiting {
                members.settle(lua);
                lua.work(1)?;
            }
            match self.next()? {
                Token::Comma => token = self.next()?,
                found if found == end => break,
                found => return Err(self.unexpected(found, expected)),
            }
        }
        if !members.has_table {
            members.settle(lua);
        }
        if !is_object && self.settings[Setting::MarkArrays] == ON {
            lua.push_table(0, 1);
            lua.push_boolean(true);
            lua.set_field(ARRAY_MARK);
            lua.set_metatable();
        }
        Ok(())
    }

    fn next(&mut self) -> Result<Token> {
        while let Some(b' ' | b'\t' | b'\n' | b'\r') = self.text.get(self.at) {
            self.at += 1;
        }
        self.token_start = self.at;
        let (token, length) = match self.text[self.at..] {
            [] => (Token::End, 0),
            [b'{', ..] => (Token::ObjectStart, 1),
            [b'}', ..] => (Token::ObjectEnd, 1),
            [b'[', ..] => (Token::ArrayStart, 1),
            [b']', ..] => (Token::ArrayEnd, 1),
            [b':', ..] => (Token::Colon, 1),
            [b',', ..] => (Token::Comma, 1),
            [b'"', ..] => return self.string(),
            [b't', b'r', b'u', b'e', ..] => (Token::Boolean, 4),
            [b'f', b'a', b'l', b's', b'e', ..] => (Token::Boolean, 5),
            [b'n', b'u', b'l', b'l', ..] => (Token::Null, 4),
            _ => return Ok(self.number()),
        };
        match token {
            Token::Boolean => self.lua.push_boolean(length == 4),
            Token::Null => self.lua.push_null(),
            _ => {}
        }
        self.at += length;
        Ok(token)
    }

    fn string(&mut self) -> Result<Token> {
        self.at += 1;
        self.unescaped.clear();
        let failure = loop {
            let rest = &self.text[self.at..];
            let Some(length) = memchr::memchr2(b'"', b'\\', rest) else {
                self.at = self.text.len();
                break Token::UnfinishedString;
            };
            self.at += length;
            if rest[length] == b'"' {
                self.at += 1;
                if self.unescaped.is_empty() {
                    return self.lua.push_string(&rest[..length]).map(|()| Token::String);
                }
                self.lua.extend(self.unescaped, &rest[..length])?;
                return self.lua.push_string(self.unescaped).map(|()| Token::String);
            }
            self.lua.extend(self.unescaped, &rest[..length])?;
            let (character, length) = match rest.get(length + 1) {
                Some(&same @ (b'"' | b'\\' | b'/')) => (char::from(same), 2),
                Some(b'b') => ('\x08', 2),
                Some(b't') => ('\t', 2),
                Some(b'n') => ('\n', 2),
                Some(b'f') => ('\x0c', 2),
                Some(b'r') => ('\r', 2),
                Some(b'u') => match unicode_escape(&rest[length..]) {
                    Some(character) => (character, 6 * character.len_utf16()),
                    None => break Token::BadUnicode,
                },
                _ => break Token::BadEscape,
            };
            self.unescaped.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            self.at += length;
        };
        self.token_start = self.at;
        Ok(failure)
    }

    fn number(&mut self) -> Token {
        let rest = &self.text[self.at..];
        let unsigned = rest.strip_prefix(b"-").unwrap_or(rest);
        // What JSON forbids but C reads is allowed by default.
        let is_irregular = match unsigned {
            [b'0', b'x' | b'X' | b'0'..=b'9', ..] => true,
            [b'0'..=b'9', ..] => false,
            _ => rest[0] == b'+' || starts_with(unsigned, "inf") || starts_with(unsigned, "nan"),
        };
        let is_refused = is_irregular && self.settings[Setting::DecodeInvalid] != ON;
        match rest[0] {
            b'-' | b'0'..=b'9' if is_refused => return Token::BadNumber,
            b'-' | b'0'..=b'9' => {}
            _ if is_refused || !is_irregular => return Token::Unknown,
            _ => {}
        }
        let Some((number, length)) = leading_number(rest) else { return Token::BadNumber };
        self.lua.push_number(number);
        self.at += length;
        Token::Number
    }
}

/// The members of a container that have been read.
struct Members {
    is_object: bool,
    /// The top of the stack before the first of them.
    base: i32,
    count: i32,
    has_table: bool,
}

impl Members {
    /// Moves what waits on the stack into the table, which is then on top.
    fn settle(&mut self, lua: Lua) {
        match (std::mem::replace(&mut self.has_table, true), self.is_object) {
            (true, true) => return lua.set(-3),
            (true, false) => return lua.set_element(-2, self.count),
            (false, true) => {
                lua.push_table(0, self.count);
                // In order, since the last of two equal keys wins.
                for member in 0..self.count {
                    lua.push_copy(self.base + 2 * member + 1);
                    lua.push_copy(self.base + 2 * member + 2);
                    lua.set(-3);
                }
                lua.insert(self.base + 1);
            }
            (false, false) => {
                lua.push_table(self.count, 0);
                lua.insert(self.base + 1);
                (1..=self.count)
                    .rev()
                    .for_each(|position| lua.set_element(self.base + 1, position));
            }
        }
        lua.set_top(self.base + 1);
    }
}

/// Reads `\uXXXX`, or two of them that form a surrogate pair.
fn unicode_escape(text: &[u8]) -> Option<char> {
    let units = text.chunks_exact(6).map_while(|escape| {
        let add = |unit: u16, &digit: &u8| Some(unit << 4 | char::from(digit).to_digit(16)? as u16);
        escape.strip_prefix(b"\\u")?.iter().try_fold(0, add)
    });
    char::decode_utf16(units).next()?.ok()
}

fn starts_with(text: &[u8], word: &str) -> bool {
    text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()))
}

/// The number that C's `strtod` would read from the start of `text`, and its length.
fn leading_number(text: &[u8]) -> Option<(f64, usize)> {
    let sign = |at: usize| usize::from(matches!(text.get(at), Some(b'+' | b'-')));
    let digits = |at: usize, radix: u32| {
        let rest = text.get(at..).unwrap_or_default();
        rest.iter().take_while(|&&byte| char::from(byte).is_digit(radix)).count()
    };
    // The end of a mantissa and an optional exponent that start here.
    let scan = |start: usize, radix: u32, marker: &str| {
        let whole = digits(start, radix);
        let has_point = text.get(start + whole) == Some(&b'.');
        let fraction = if has_point { digits(start + whole + 1, radix) } else { 0 };
        let end = start + whole + usize::from(has_point) + fraction;
        let power = end + 1 + sign(end + 1);
        let has_power = starts_with(&text[end..], marker) && digits(power, 10) > 0;
        (whole + fraction > 0).then(|| if has_power { power + digits(power, 10) } else { end })
    };
    let start = sign(0);
    let hexadecimal = starts_with(&text[start..], "0x").then(|| scan(start + 2, 16, "p")).flatten();
    if let Some(end) = hexadecimal.or_else(|| scan(start, 10, "e")) {
        return Some((resp::parse_double_leniently(&text[..end])?, end));
    }
    let words = [("infinity", f64::INFINITY), ("inf", f64::INFINITY), ("nan", f64::NAN)];
    let (word, number) = words.into_iter().find(|(word, _)| starts_with(&text[start..], word))?;
    Some((if text[0] == b'-' { -number } else { number }, start + word.len()))
}

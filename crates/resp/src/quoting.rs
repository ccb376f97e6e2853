//! The shell-like quoting of inline commands and configuration lines.

use crate::WordsBuf;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("unbalanced quotes")]
pub struct UnbalancedQuotes;

/// Splits a line at white space. Double quotes know `\n`, `\xff` and the like; single quotes
/// know only `\'`. A closing quote must end its word.
pub fn split_line(mut line: &[u8]) -> Result<WordsBuf, UnbalancedQuotes> {
    let mut words = WordsBuf::default();
    let mut word = Vec::new();
    loop {
        line = line.trim_ascii_start();
        if line.is_empty() {
            return Ok(words);
        }
        let ends_plain = |byte: &u8| byte.is_ascii_whitespace() || matches!(byte, b'"' | b'\'');
        let (plain, rest) = line.split_at(line.iter().position(ends_plain).unwrap_or(line.len()));
        word.clear();
        word.extend_from_slice(plain);
        line = match rest {
            [quote @ (b'"' | b'\''), quoted @ ..] => unquote(*quote, quoted, &mut word)?,
            _ => rest,
        };
        words.push(&word);
    }
}

/// Decodes up to the closing quote and returns what follows it.
fn unquote<'a>(
    quote: u8,
    mut text: &'a [u8],
    word: &mut Vec<u8>,
) -> Result<&'a [u8], UnbalancedQuotes> {
    let hex = |digit: &u8| char::from(*digit).to_digit(16).map(|value| value as u8);
    loop {
        let (byte, rest) = match (quote, text) {
            (b'"', [b'\\', b'x', high, low, rest @ ..])
                if let (Some(high), Some(low)) = (hex(high), hex(low)) =>
            {
                (high << 4 | low, rest)
            }
            (b'"', [b'\\', escaped, rest @ ..]) => (unescape(*escaped), rest),
            (b'\'', [b'\\', b'\'', rest @ ..]) => (b'\'', rest),
            (_, [byte, rest @ ..]) if *byte != quote => (*byte, rest),
            (_, [_, rest @ ..]) if rest.first().is_none_or(u8::is_ascii_whitespace) => {
                return Ok(rest);
            }
            _ => return Err(UnbalancedQuotes),
        };
        word.push(byte);
        text = rest;
    }
}

fn unescape(letter: u8) -> u8 {
    match letter {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(line: &str) -> Result<String, UnbalancedQuotes> {
        split_line(line.as_bytes()).map(|words| format!("{:?}", words.words()))
    }

    #[test]
    fn splits_and_unquotes() {
        assert_eq!(split("  set a\tb \r").unwrap(), r#"["set", "a", "b"]"#);
        assert_eq!(split(r#"a"b c" "" "\x41\n\xZ""#).unwrap(), r#"["ab c", "", "A\nxZ"]"#);
        assert_eq!(split(r"'it\'s' '\n'").unwrap(), r#"["it's", "\\n"]"#);
    }

    #[test]
    fn refuses_open_and_run_on_quotes() {
        for line in [r#""open"#, "'open", r#""a"b"#, r#""a\"#] {
            assert_eq!(split(line), Err(UnbalancedQuotes), "{line}");
        }
    }
}

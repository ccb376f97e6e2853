//! The request parser. It copies nothing, resumes where it stopped, and allocates only for bytes
//! that have arrived.

use crate::{Span, Words, WordsBuf, parse_integer, split_line};

pub const MAX_BULK_BYTES: usize = 512 << 20;
/// The longest inline command, and the longest wait for the end of a length.
const MAX_LINE_BYTES: usize = 64 << 10;
const MAX_WORDS: i64 = i32::MAX as i64;
/// Spans that a connection keeps allocated between requests.
const RETAINED_SPANS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("too big inline request")]
    InlineTooBig,
    #[error("unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("too big mbulk count string")]
    CountTooBig,
    #[error("invalid multibulk length")]
    InvalidCount,
    #[error("too big bulk count string")]
    LengthTooBig,
    #[error("invalid bulk length")]
    InvalidLength,
    #[error("expected '$', got '{}'", char::from(*.0))]
    ExpectedBulk(u8),
}

/// A whole request. It has no words if the client sent an empty line or array.
pub struct Parsed<'a> {
    pub words: Words<'a>,
    pub consumed_bytes: usize,
}

#[derive(Default)]
pub struct RequestParser {
    spans: Vec<Span>,
    inline: WordsBuf,
    /// How far an unfinished request has been read, and how many words it still lacks.
    resume_at: usize,
    missing_words: usize,
}

impl RequestParser {
    /// Parses the request at the start of `input`. After `None`, the next call must pass the same
    /// bytes again, with more behind them.
    #[inline]
    pub fn parse<'a>(&'a mut self, input: &'a [u8]) -> Result<Option<Parsed<'a>>, ProtocolError> {
        match input.first() {
            None => Ok(None),
            Some(b'*') => self.parse_array(input),
            Some(_) => self.parse_inline(input),
        }
    }

    /// Frees what a huge request left behind, unless one is under way.
    #[inline]
    pub fn trim(&mut self) {
        if self.missing_words == 0 && self.spans.capacity() > RETAINED_SPANS {
            self.spans = Vec::new();
        }
    }

    #[inline]
    fn parse_array<'a>(&'a mut self, input: &'a [u8]) -> Result<Option<Parsed<'a>>, ProtocolError> {
        let (mut at, mut missing) = (self.resume_at, self.missing_words);
        if missing == 0 {
            let Some((count, end)) = read_length(input, 0, Header::Array)? else { return Ok(None) };
            self.spans.clear();
            (at, missing) = (end, count);
        }
        while missing > 0 {
            match read_length(input, at, Header::Bulk)? {
                Some((length, start)) if start + length + 2 <= input.len() => {
                    self.spans.push(Span::new(start, start + length));
                    at = start + length + 2;
                    missing -= 1;
                }
                _ => {
                    (self.resume_at, self.missing_words) = (at, missing);
                    return Ok(None);
                }
            }
        }
        (self.resume_at, self.missing_words) = (0, 0);
        Ok(Some(Parsed { words: Words::new(input, &self.spans), consumed_bytes: at }))
    }

    #[cold]
    fn parse_inline(&mut self, input: &[u8]) -> Result<Option<Parsed<'_>>, ProtocolError> {
        let Some(found) = memchr::memchr(b'\n', &input[self.resume_at..]) else {
            self.resume_at = input.len();
            let too_big = input.len() > MAX_LINE_BYTES;
            return if too_big { Err(ProtocolError::InlineTooBig) } else { Ok(None) };
        };
        let end = std::mem::take(&mut self.resume_at) + found;
        self.inline = split_line(&input[..end]).map_err(|_| ProtocolError::UnbalancedQuotes)?;
        Ok(Some(Parsed { words: self.inline.words(), consumed_bytes: end + 1 }))
    }
}

#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
enum Header {
    Array = b'*',
    Bulk = b'$',
}

/// Reads the header line at `at`: the length it announces, and where the line ends.
#[inline(always)]
fn read_length(
    input: &[u8],
    at: usize,
    header: Header,
) -> Result<Option<(usize, usize)>, ProtocolError> {
    let digit = |byte: u8| usize::from(byte - b'0');
    match input[at..].first_chunk::<5>() {
        Some(&[mark, ones @ b'0'..=b'9', b'\r', ..]) if mark == header as u8 => {
            Ok(Some((digit(ones), at + 4)))
        }
        Some(&[mark, tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', _]) if mark == header as u8 => {
            Ok(Some((digit(tens) * 10 + digit(ones), at + 5)))
        }
        _ => Ok(read_any_length(&input[at..], header)?.map(|(length, end)| (length, at + end))),
    }
}

fn read_any_length(line: &[u8], header: Header) -> Result<Option<(usize, usize)>, ProtocolError> {
    let Some(end) = memchr::memchr(b'\r', line) else {
        return match header {
            _ if line.len() <= MAX_LINE_BYTES => Ok(None),
            Header::Array => Err(ProtocolError::CountTooBig),
            Header::Bulk => Err(ProtocolError::LengthTooBig),
        };
    };
    if end + 2 > line.len() {
        return Ok(None);
    }
    if line[0] != header as u8 {
        return Err(ProtocolError::ExpectedBulk(line[0]));
    }
    let length = match (header, parse_integer(&line[1..end])) {
        (Header::Array, Some(count @ ..=MAX_WORDS)) => count.max(0),
        (Header::Array, _) => return Err(ProtocolError::InvalidCount),
        (Header::Bulk, Some(length @ 0..)) if length <= MAX_BULK_BYTES as i64 => length,
        (Header::Bulk, _) => return Err(ProtocolError::InvalidLength),
    };
    Ok(Some((length as usize, end + 2)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::encode_request;

    type Requests = Vec<Vec<Vec<u8>>>;

    /// Parses `input` as if it arrived in pieces of the sizes that `piece` gives.
    fn parse_all(
        input: &[u8],
        mut piece: impl FnMut() -> usize,
    ) -> Result<Requests, ProtocolError> {
        let (mut parser, mut requests) = (RequestParser::default(), Vec::new());
        let (mut start, mut arrived) = (0, 0);
        while arrived < input.len() {
            arrived = input.len().min(arrived + piece());
            while let Some(parsed) = parser.parse(&input[start..arrived])? {
                requests.push(parsed.words.iter().map(<[u8]>::to_vec).collect());
                start += parsed.consumed_bytes;
            }
        }
        Ok(requests)
    }

    #[test]
    fn packet_boundaries_change_nothing() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let (mut input, mut expected) = (Vec::new(), Requests::new());
            for _ in 0..rng.usize(1..6) {
                let words: Vec<Vec<u8>> = (0..rng.usize(0..14))
                    .map(|_| (0..rng.usize(0..130)).map(|_| rng.u8(..)).collect())
                    .collect();
                encode_request(&mut input, &words);
                input.extend_from_slice(b"GET \"a b\"\r\n");
                expected.extend([words, vec![b"GET".to_vec(), b"a b".to_vec()]]);
            }
            assert_eq!(parse_all(&input, || rng.usize(1..40)), Ok(expected));
        }
    }

    #[test]
    fn noise_gives_the_same_result_however_it_arrives() {
        let mut rng = fastrand::Rng::with_seed(2);
        let pieces = ["*", "$", "\r\n", "\r\n", "1", "2", "0", "-", "a", "\"", "\n", "*1\r\n"];
        for _ in 0..20_000 {
            let noise: String = (0..rng.usize(1..16)).map(|_| pieces[rng.usize(..12)]).collect();
            assert_eq!(parse_all(noise.as_bytes(), || 1), parse_all(noise.as_bytes(), || 999));
        }
    }

    #[test]
    fn names_each_fault() {
        let long = "1".repeat(MAX_LINE_BYTES + 1);
        for (input, error) in [
            ("*x\r\n", ProtocolError::InvalidCount),
            ("*2147483648\r\n", ProtocolError::InvalidCount),
            ("*1\r\n$-1\r\n", ProtocolError::InvalidLength),
            ("*1\r\n$536870913\r\n", ProtocolError::InvalidLength),
            ("*1\r\n:1\r\n", ProtocolError::ExpectedBulk(b':')),
            ("get \"a\r\n", ProtocolError::UnbalancedQuotes),
            (&long, ProtocolError::InlineTooBig),
            (&format!("*{long}"), ProtocolError::CountTooBig),
            (&format!("*1\r\n${long}"), ProtocolError::LengthTooBig),
        ] {
            assert_eq!(parse_all(input.as_bytes(), || 4096), Err(error));
        }
    }

    #[test]
    fn an_announced_length_allocates_nothing() {
        let mut parser = RequestParser::default();
        assert!(parser.parse(b"*2000000000\r\n$536870912\r\nabc").unwrap().is_none());
        assert_eq!(parser.spans.capacity(), 0);
    }
}

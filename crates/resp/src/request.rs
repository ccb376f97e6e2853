//! The request parser. It copies nothing, resumes where it stopped, and allocates only for bytes
//! that have arrived.

use crate::{Span, Words, WordsBuf, parse_integer, split_line};

pub const MAX_BULK_BYTES: usize = 512 << 20;
/// How many requests are parsed at a time, which is how far their reader can look ahead.
pub const MAX_REQUESTS: usize = 16;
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
pub struct Request<'a> {
    pub words: Words<'a>,
    /// How much of the input it takes.
    pub bytes: usize,
}

/// The whole requests at the start of some input, [`MAX_REQUESTS`] at most.
#[derive(Clone)]
pub struct Requests<'a> {
    words: Words<'a>,
    /// The number of words and of bytes in each.
    sizes: std::slice::Iter<'a, (usize, usize)>,
}

impl<'a> Iterator for Requests<'a> {
    type Item = Request<'a>;

    #[inline]
    fn next(&mut self) -> Option<Request<'a>> {
        let &(count, bytes) = self.sizes.next()?;
        let words = self.words.slice(0..count);
        self.words = self.words.skip(count);
        Some(Request { words, bytes })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.sizes.size_hint()
    }
}

impl ExactSizeIterator for Requests<'_> {}

#[derive(Default)]
pub struct RequestParser {
    spans: Vec<Span>,
    sizes: Vec<(usize, usize)>,
    inline: WordsBuf,
    /// How far an unfinished request has been read, and how many words it still lacks.
    resume_at: usize,
    missing_words: usize,
}

impl RequestParser {
    /// Parses the requests at the start of `input`. If there are none yet, the next call must pass
    /// the same bytes again, with more behind them. An error concerns the very first request.
    #[inline]
    pub fn parse<'a>(&'a mut self, input: &'a [u8]) -> Result<Requests<'a>, ProtocolError> {
        self.sizes.clear();
        let words = match input.first() {
            None => Words::default(),
            Some(b'*') => {
                self.parse_arrays(input)?;
                Words::new(input, &self.spans)
            }
            Some(_) => {
                self.parse_inline(input)?;
                self.inline.words()
            }
        };
        Ok(Requests { words, sizes: self.sizes.iter() })
    }

    /// Frees what a huge request left behind, unless one is under way.
    #[inline]
    pub fn trim(&mut self) {
        if self.missing_words == 0 && self.spans.capacity() > RETAINED_SPANS {
            self.spans = Vec::new();
        }
    }

    fn parse_arrays(&mut self, input: &[u8]) -> Result<(), ProtocolError> {
        if self.missing_words == 0 {
            self.spans.clear();
        }
        let (mut start, mut first_span) = (0, 0);
        loop {
            match self.parse_array(input, start) {
                Ok(Some(end)) => {
                    self.sizes.push((self.spans.len() - first_span, end - start));
                    (start, first_span) = (end, self.spans.len());
                }
                stopped if start == 0 => return stopped.map(drop),
                // It is parsed again when it comes first.
                _ => break,
            }
            (self.resume_at, self.missing_words) = (0, 0);
            // The caller may stop early, so what is parsed ahead must be cheap to parse again.
            let is_enough = self.sizes.len() == MAX_REQUESTS || first_span >= RETAINED_SPANS / 2;
            if is_enough || input.get(start) != Some(&b'*') {
                break;
            }
        }
        (self.resume_at, self.missing_words) = (0, 0);
        Ok(())
    }

    /// Returns where the request ends, if it is whole.
    #[inline(always)]
    fn parse_array(&mut self, input: &[u8], start: usize) -> Result<Option<usize>, ProtocolError> {
        let (mut at, mut missing) = (self.resume_at, self.missing_words);
        if missing == 0 {
            let Some(header) = read_length(input, start, Header::Array)? else { return Ok(None) };
            (missing, at) = header;
        }
        while missing > 0 {
            (at, missing) = self.take_short_words(input, at, missing);
            if missing == 0 {
                break;
            }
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
        Ok(Some(at))
    }

    /// The hot loop: words of under 100 bytes that have arrived whole.
    #[inline(always)]
    fn take_short_words(
        &mut self,
        input: &[u8],
        mut at: usize,
        mut missing: usize,
    ) -> (usize, usize) {
        const ONE_DIGIT: u32 = u32::from_le_bytes(*b"$0\r\n");
        const TWO_DIGITS: u32 = u32::from_le_bytes(*b"$00\r");
        // Whatever isn't the expected byte or a digit lands in the upper bits.
        let digits =
            |head: &[u8; 4], pattern: u32| (u32::from_le_bytes(*head) ^ pattern).rotate_right(8);
        while missing > 0
            && let Some(head) = input[at..].first_chunk()
        {
            let (start, length) = match digits(head, ONE_DIGIT) {
                length @ 0..10 => (at + 4, length),
                _ => match digits(head, TWO_DIGITS).to_le_bytes() {
                    [tens @ 1..10, ones @ 0..10, 0, 0] => (at + 5, u32::from(tens * 10 + ones)),
                    _ => break,
                },
            };
            let end = start + length as usize;
            if end + 2 > input.len() {
                break;
            }
            self.spans.push(Span::new(start, end));
            (at, missing) = (end + 2, missing - 1);
        }
        (at, missing)
    }

    #[cold]
    fn parse_inline(&mut self, input: &[u8]) -> Result<(), ProtocolError> {
        let Some(found) = memchr::memchr(b'\n', &input[self.resume_at..]) else {
            self.resume_at = input.len();
            let too_big = input.len() > MAX_LINE_BYTES;
            return if too_big { Err(ProtocolError::InlineTooBig) } else { Ok(()) };
        };
        let end = std::mem::take(&mut self.resume_at) + found;
        self.inline = split_line(&input[..end]).map_err(|_| ProtocolError::UnbalancedQuotes)?;
        self.sizes.push((self.inline.words().len(), end + 1));
        Ok(())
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
    match input[at..].first_chunk() {
        Some(&[mark, digit @ b'0'..=b'9', b'\r', _]) if mark == header as u8 => {
            Ok(Some((usize::from(digit - b'0'), at + 4)))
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

    type Parsed = Vec<Vec<Vec<u8>>>;

    /// Parses `input` as if it arrived in pieces of the sizes that `piece` gives.
    fn parse_all(input: &[u8], mut piece: impl FnMut() -> usize) -> Result<Parsed, ProtocolError> {
        let (mut parser, mut requests) = (RequestParser::default(), Vec::new());
        let (mut start, mut arrived) = (0, 0);
        while arrived < input.len() {
            arrived = input.len().min(arrived + piece());
            while let found = parser.parse(&input[start..arrived])?
                && found.len() > 0
            {
                for request in found {
                    requests.push(request.words.iter().map(<[u8]>::to_vec).collect());
                    start += request.bytes;
                }
            }
        }
        Ok(requests)
    }

    #[test]
    fn packet_boundaries_change_nothing() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let (mut input, mut expected) = (Vec::new(), Parsed::new());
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
        assert_eq!(parser.parse(b"*2000000000\r\n$536870912\r\nabc").unwrap().len(), 0);
        assert_eq!(parser.spans.capacity(), 0);
    }
}

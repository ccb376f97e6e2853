//! One round trip: the requests to send, and the replies that they must get.
//!
//! Expected replies are encoded like requests, with holes for what only the server knows. Checking
//! is then a comparison of bytes: exact, free of allocation, and far cheaper than parsing.

use std::collections::VecDeque;

use anyhow::{Result, bail};
use resp::Reply;

use crate::data::{self, EntryId, Payload, Text};

const QUOTED_BYTES: usize = 120;

/// A piece of a request or of an expected reply.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    Word(&'a str),
    Number(u64),
    /// A prefix and a number, as in `stream:7`.
    Name(&'a str, u64),
    Key(u64),
    Value(u64),
    Id(EntryId),
    /// The names and values of a numbered entry.
    Fields(Payload, u64),
    /// The head of an array, whose elements follow as further parts.
    Array(u64),
    Integer(u64),
    Encoded(&'a [u8]),
    Any(Hole),
}

pub const OK: Part = Part::Encoded(b"+OK\r\n");

/// A place in a reply whose bytes can't be known in advance.
#[derive(Clone, Copy, Debug)]
pub enum Hole {
    /// A well-formed entry ID.
    Id,
    /// The ID that filled the last [`Hole::Id`].
    SameId,
    /// Takes no bytes. Notes that ID as a task to acknowledge on the numbered stream.
    Hold(u64),
    String,
    Integer,
    IntegerOrNull,
    /// Any RESP2 reply that has no error in it.
    Success,
}

impl<'a> From<&'a str> for Part<'a> {
    fn from(word: &'a str) -> Self {
        Self::Word(word)
    }
}

impl From<Hole> for Part<'_> {
    fn from(hole: Hole) -> Self {
        Self::Any(hole)
    }
}

/// An array of [`Part`]s, in which words and holes stand for themselves.
#[macro_export]
macro_rules! parts {
    ($($part:expr),* $(,)?) => { &[$($crate::exchange::Part::from($part)),*] };
}

impl Part<'_> {
    fn word_count(&self) -> usize {
        if let Self::Fields(payload, _) = self { 2 * payload.field_names().len() } else { 1 }
    }

    pub fn write(self, out: &mut Reply) {
        match self {
            Self::Word(word) => out.bulk(word),
            Self::Number(number) => Text::new().number(number).write(out),
            Self::Name(prefix, number) => Text::new().push(prefix).number(number).write(out),
            Self::Key(number) => data::write_key(number, out),
            Self::Value(number) => data::write_value(number, out),
            Self::Id(id) => id.write(out),
            Self::Fields(payload, number) => payload.write(number, out),
            Self::Array(length) => out.array(length as usize),
            Self::Integer(value) => out.count(value as usize),
            Self::Encoded(bytes) => out.raw(bytes),
            Self::Any(_) => {}
        }
    }
}

/// An entry as replies spell it.
pub fn entry(id: Part, payload: Payload, number: u64) -> [Part; 4] {
    let fields = Part::Fields(payload, number);
    [Part::Array(2), id, Part::Array(fields.word_count() as u64), fields]
}

#[derive(Default)]
pub struct Exchange {
    pub requests: Reply,
    expected: Reply,
    /// Each with its offset in `expected`.
    holes: VecDeque<(usize, Hole)>,
    matched_bytes: usize,
    last_id: EntryId,
    /// Tasks received and not yet acknowledged, oldest first, each with its stream's number.
    pub held: VecDeque<(u64, EntryId)>,
}

impl Exchange {
    pub fn send(&mut self, words: &[Part]) -> &mut Self {
        self.send_list(words, [])
    }

    /// Sends a command that ends in a list of any length.
    pub fn send_list<'a>(
        &mut self,
        head: &[Part<'a>],
        list: impl IntoIterator<Item = Part<'a>>,
    ) -> &mut Self {
        let header = self.requests.open_array();
        let mut count = 0;
        for part in head.iter().copied().chain(list) {
            part.write(&mut self.requests);
            count += part.word_count();
        }
        self.requests.close(header, count);
        self
    }

    pub fn expect(&mut self, parts: &[Part]) -> &mut Self {
        for &part in parts {
            match part {
                Part::Any(hole) => self.holes.push_back((self.expected.buffer().len(), hole)),
                _ => part.write(&mut self.expected),
            }
        }
        self
    }

    /// Forgets a finished round trip, except for the tasks that it left in hand.
    pub fn clear(&mut self) {
        self.requests.clear();
        self.expected.clear();
        self.matched_bytes = 0;
    }

    pub fn is_complete(&mut self) -> bool {
        self.holes.is_empty() && self.matched_bytes == self.expected.buffer().len()
    }

    /// Checks the next bytes of the replies. Returns how many it took: the rest are the start of a
    /// hole, to be passed again with more behind them.
    pub fn check(&mut self, received: &[u8]) -> Result<usize> {
        let mut rest = received;
        loop {
            let expected = self.expected.buffer();
            let next_hole = self.holes.front().copied();
            let known = &expected[self.matched_bytes..next_hole.map_or(expected.len(), |h| h.0)];
            let length = known.len().min(rest.len());
            if known[..length] != rest[..length] {
                let same = known.iter().zip(rest).take_while(|(a, b)| a == b).count();
                let from = same.saturating_sub(QUOTED_BYTES / 4);
                bail!("expected {} but got {}", quote(&known[from..]), quote(&rest[from..]));
            }
            rest = &rest[length..];
            self.matched_bytes += length;
            match next_hole {
                Some((_, hole)) if length == known.len() => match self.fill(hole, rest)? {
                    Some(length) => rest = &rest[length..],
                    None => break,
                },
                None if !rest.is_empty() => bail!("got {} beyond the last reply", quote(rest)),
                _ => break,
            }
            self.holes.pop_front();
        }
        Ok(received.len() - rest.len())
    }

    /// The length of the value that fills a hole, once all of it has arrived.
    fn fill(&mut self, hole: Hole, input: &[u8]) -> Result<Option<usize>> {
        if let Hole::Hold(stream) = hole {
            self.held.push_back((stream, self.last_id));
            return Ok(Some(0));
        } else if let Hole::Success = hole {
            return skip_success(input);
        }
        let Some((value, length)) = Scalar::scan(input) else { return Ok(None) };
        let fits = match (hole, value) {
            (Hole::Id, Scalar::String(text)) => {
                EntryId::parse(text).map(|id| self.last_id = id).is_some()
            }
            (Hole::SameId, Scalar::String(text)) => EntryId::parse(text) == Some(self.last_id),
            (Hole::String, Scalar::String(_))
            | (Hole::Integer | Hole::IntegerOrNull, Scalar::Integer)
            | (Hole::IntegerOrNull, Scalar::Null) => true,
            _ => false,
        };
        if !fits {
            bail!("expected {hole:?} but got {}", quote(input));
        }
        Ok(Some(length))
    }
}

fn skip_success(input: &[u8]) -> Result<Option<usize>> {
    let (mut length, mut values) = (0, 1);
    while values > 0 {
        let rest = &input[length..];
        let Some((_, bytes)) = Scalar::scan(rest) else { return Ok(None) };
        match rest[0] {
            b'-' => bail!("got {}", quote(rest)),
            b'*' => values += resp::parse_integer(&rest[1..bytes - 2]).unwrap_or(0).max(0),
            _ => {}
        }
        (length, values) = (length + bytes, values - 1);
    }
    Ok(Some(length))
}

enum Scalar<'a> {
    String(&'a [u8]),
    Integer,
    Null,
    Other,
}

impl<'a> Scalar<'a> {
    /// The value at the start of `input` and its length, or `None` if it is cut short.
    fn scan(input: &'a [u8]) -> Option<(Self, usize)> {
        let line_end = input.iter().position(|&byte| byte == b'\n')? + 1;
        let [kind, digits @ .., b'\r', b'\n'] = &input[..line_end] else {
            return Some((Self::Other, line_end));
        };
        Some(match (kind, resp::parse_integer(digits)) {
            (b':', Some(_)) => (Self::Integer, line_end),
            (b'$', Some(-1)) => (Self::Null, line_end),
            (b'$', Some(length @ 0..)) => {
                let end = line_end + length as usize + 2;
                let text = input.get(line_end..end)?.strip_suffix(b"\r\n");
                (text.map_or(Self::Other, Self::String), end)
            }
            _ => (Self::Other, line_end),
        })
    }
}

fn quote(bytes: &[u8]) -> String {
    format!("\"{}\"", bytes[..bytes.len().min(QUOTED_BYTES)].escape_ascii())
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLIES: &str = "$3\r\n5-1\r\n*2\r\n$3\r\n5-1\r\n$2\r\nhi\r\n:1\r\n:42\r\n";

    fn feed(replies: &str, piece_bytes: usize) -> Result<Exchange> {
        let mut exchange = Exchange::default();
        exchange.expect(parts![Hole::Id, Part::Array(2), Hole::SameId, Hole::Hold(7)]);
        exchange.expect(parts![Hole::String, Part::Integer(1), Hole::Integer]);
        let mut unread = Vec::new();
        for piece in replies.as_bytes().chunks(piece_bytes) {
            unread.extend_from_slice(piece);
            unread.drain(..exchange.check(&unread)?);
        }
        Ok(exchange)
    }

    #[test]
    fn right_replies_pass_however_they_are_split() {
        for piece_bytes in 1..=REPLIES.len() {
            let mut exchange = feed(REPLIES, piece_bytes).unwrap();
            assert!(exchange.is_complete());
            assert_eq!(exchange.held, [(7, EntryId { ms: 5, sequence: 1 })]);
        }
    }

    #[test]
    fn missing_replies_leave_it_incomplete() {
        for length in 0..REPLIES.len() {
            assert!(!feed(&REPLIES[..length], 100).unwrap().is_complete());
        }
    }

    #[test]
    fn wrong_replies_fail() {
        let faults = [
            ("$3\r\n5-1", "-ERR no"),
            ("5-1", "5+1"),
            ("5-1", "5-2"),
            ("*2", "*3"),
            ("$2\r\nhi", "$-1"),
            (":1", ":0"),
            (":42", "+42"),
            (":42", ":42\r\n+OK"),
        ];
        for (right, wrong) in faults {
            for piece_bytes in [1, 100] {
                assert!(feed(&REPLIES.replacen(right, wrong, 1), piece_bytes).is_err(), "{wrong}");
            }
        }
    }
}

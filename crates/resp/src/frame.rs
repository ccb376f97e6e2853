//! The client's side of the protocol: requests out, replies in as trees.

use std::fmt;
use std::io::{self, BufRead, Read};

use crate::{Reply, parse_integer};

/// Appends a request in the form that client libraries send.
pub fn encode_request(out: &mut Vec<u8>, words: &[impl AsRef<[u8]>]) {
    let mut request = Reply { bytes: std::mem::take(out), ..Reply::default() };
    request.array(words.len());
    words.iter().for_each(|word| request.bulk(word));
    *out = request.bytes;
}

/// One reply. Every distinction on the wire is kept, so equal frames were equal bytes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Frame {
    Status(String),
    Error(String),
    Integer(i64),
    Bulk(Vec<u8>),
    /// RESP3 text, without its `txt:` prefix.
    Verbatim(Vec<u8>),
    Double(String),
    BigNumber(String),
    Boolean(bool),
    Null,
    NullBulk,
    NullArray,
    Array(Vec<Frame>),
    Set(Vec<Frame>),
    Push(Vec<Frame>),
    Map(Vec<(Frame, Frame)>),
}

impl Frame {
    pub fn read(input: &mut impl BufRead) -> io::Result<Self> {
        let mut line = Vec::new();
        input.read_until(b'\n', &mut line)?;
        let [kind, rest @ .., b'\r', b'\n'] = line.as_slice() else {
            return Err(io::ErrorKind::UnexpectedEof.into());
        };
        let malformed = || io::Error::other(format!("malformed reply: {}", line.escape_ascii()));
        let text = || String::from_utf8_lossy(rest).into_owned();
        let mut many =
            |count| (0..count).map(|_| Self::read(input)).collect::<io::Result<Vec<_>>>();
        Ok(match (kind, parse_integer(rest)) {
            (b'+', _) => Self::Status(text()),
            (b'-', _) => Self::Error(text()),
            (b'_', _) => Self::Null,
            (b',', _) => Self::Double(text()),
            (b'(', _) => Self::BigNumber(text()),
            (b'#', _) => Self::Boolean(rest == b"t"),
            (b':', Some(value)) => Self::Integer(value),
            (b'$', Some(-1)) => Self::NullBulk,
            (b'*', Some(-1)) => Self::NullArray,
            (b'*', Some(count @ 0..)) => Self::Array(many(count)?),
            (b'~', Some(count @ 0..)) => Self::Set(many(count)?),
            (b'>', Some(count @ 0..)) => Self::Push(many(count)?),
            (b'%', Some(count @ 0..)) => Self::Map(
                (0..count)
                    .map(|_| Ok((Self::read(input)?, Self::read(input)?)))
                    .collect::<io::Result<_>>()?,
            ),
            (b'$', Some(length @ 0..)) => Self::Bulk(read_blob(input, length)?),
            (b'=', Some(length @ 4..)) => Self::Verbatim(read_blob(input, length)?.split_off(4)),
            _ => return Err(malformed()),
        })
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null | Self::NullBulk | Self::NullArray)
    }

    pub fn as_integer(&self) -> Option<i64> {
        if let Self::Integer(value) = self { Some(*value) } else { None }
    }

    /// The text of a string of any kind, or of an error.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Status(text) | Self::Error(text) | Self::Double(text) => Some(text),
            Self::Bulk(bytes) | Self::Verbatim(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    /// The elements of an array, set or push; none for anything else.
    pub fn items(&self) -> &[Frame] {
        if let Self::Array(items) | Self::Set(items) | Self::Push(items) = self {
            items
        } else {
            &[]
        }
    }

    /// Looks a name up in a map, or in the flat array that stands for one in RESP2.
    pub fn field(&self, name: &str) -> Option<&Frame> {
        let named = |key: &Frame| key.as_text() == Some(name);
        match self {
            Self::Map(pairs) => pairs.iter().find(|(key, _)| named(key)).map(|(_, value)| value),
            _ => self.items().chunks_exact(2).find(|pair| named(&pair[0])).map(|pair| &pair[1]),
        }
    }
}

fn read_blob(input: &mut impl BufRead, length: i64) -> io::Result<Vec<u8>> {
    let mut blob = Vec::new();
    input.take(length as u64).read_to_end(&mut blob)?;
    input.read_exact(&mut [0; 2])?;
    Ok(blob)
}

/// One line, as test transcripts spell replies: `["1-0", ["a", 7]]`, `OK`, `(nil)`, `(error) …`.
impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Status(text) => f.write_str(text),
            Self::Error(text) => write!(f, "(error) {text}"),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Bulk(bytes) | Self::Verbatim(bytes) => write!(f, "\"{}\"", bytes.escape_ascii()),
            Self::Null | Self::NullBulk | Self::NullArray => f.write_str("(nil)"),
            Self::Double(text) => write!(f, "(double) {text}"),
            Self::BigNumber(text) => write!(f, "(big number) {text}"),
            Self::Boolean(value) => write!(f, "({value})"),
            Self::Array(items) | Self::Set(items) | Self::Push(items) => {
                let items: Vec<_> = items.iter().map(Self::to_string).collect();
                write!(f, "[{}]", items.join(", "))
            }
            Self::Map(pairs) => {
                let pairs: Vec<_> = pairs.iter().map(|(k, v)| format!("{k}: {v}")).collect();
                write!(f, "{{{}}}", pairs.join(", "))
            }
        }
    }
}

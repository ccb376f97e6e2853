//! A client's mistake, which becomes an error reply.

use std::borrow::Cow;

/// The text of an error reply, starting with its code.
#[derive(Debug, PartialEq, Eq)]
pub struct Error(Cow<'static, [u8]>);

pub type Result<T = ()> = std::result::Result<T, Error>;

impl Error {
    pub const SYNTAX: Self = Self::new("ERR syntax error");
    pub const NOT_INTEGER: Self = Self::new("ERR value is not an integer or out of range");
    pub const NO_SUCH_KEY: Self = Self::new("ERR no such key");
    pub const WRONG_TYPE: Self =
        Self::new("WRONGTYPE Operation against a key holding the wrong kind of value");

    pub const OUT_OF_MEMORY: Self =
        Self::new("OOM command not allowed when used memory > 'maxmemory'.");
    pub const DISK_FULL: Self = Self::new(
        "MISCONF The disk has no room for the journal. Writes are refused until there is space.",
    );

    pub const fn new(text: &'static str) -> Self {
        Self(Cow::Borrowed(text.as_bytes()))
    }

    /// Fills each `{}` of `template` with a client's word, which need not be UTF-8.
    pub fn quoting(template: &str, words: &[&[u8]]) -> Self {
        let mut pieces = template.split("{}");
        let mut text = pieces.next().unwrap_or_default().as_bytes().to_vec();
        for (word, piece) in words.iter().zip(pieces) {
            // Redis formats these as C strings.
            text.extend(word.iter().take_while(|&&byte| byte != 0));
            text.extend_from_slice(piece.as_bytes());
        }
        Self(Cow::Owned(text))
    }

    pub fn wrong_arity(command: &str) -> Self {
        format!("ERR wrong number of arguments for '{command}' command").into()
    }

    pub fn text(&self) -> &[u8] {
        &self.0
    }
}

impl From<String> for Error {
    fn from(text: String) -> Self {
        Self(Cow::Owned(text.into_bytes()))
    }
}

impl From<keyspace::WrongType> for Error {
    fn from(_: keyspace::WrongType) -> Self {
        Self::WRONG_TYPE
    }
}

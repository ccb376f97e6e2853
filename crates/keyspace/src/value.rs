//! What a key can hold.

use std::ops::Deref;

use collections::{MAX_INLINE_BYTES, Stored};
use stream::Stream;
use triomphe::Arc;

/// Values that take longer to free than to hand to another thread.
const COSTLY_STRING_BYTES: usize = 1 << 20;
const COSTLY_STREAM_ITEMS: u64 = 10_000;

pub type SharedBytes = Arc<Vec<u8>>;

/// A value that lives outside its key's record. Clones share it until one is written.
#[derive(Clone)]
pub(crate) enum Object {
    String(SharedBytes),
    Stream(Arc<Stream>),
}

impl Object {
    pub(crate) fn is_last_reference(&self) -> bool {
        match self {
            Self::String(bytes) => bytes.is_unique(),
            Self::Stream(stream) => stream.is_unique(),
        }
    }

    pub(crate) fn is_costly_to_free(&self) -> bool {
        match self {
            Self::String(bytes) => bytes.len() >= COSTLY_STRING_BYTES,
            Self::Stream(stream) => stream.item_count() >= COSTLY_STREAM_ITEMS,
        }
    }
}

pub(crate) fn store_string(bytes: &[u8]) -> Stored<'_, Object> {
    if bytes.len() <= MAX_INLINE_BYTES {
        Stored::Inline(bytes)
    } else {
        Stored::Object(Object::String(Arc::new(bytes.to_vec())))
    }
}

#[derive(Clone, Copy)]
pub enum Value<'a> {
    String(Text<'a>),
    Stream(&'a Stream),
}

impl Value<'_> {
    /// Roughly how large it is, in constant time.
    #[inline]
    pub(crate) fn bytes(self) -> usize {
        match self {
            Self::String(text) => text.len(),
            Self::Stream(stream) => stream.log().allocated_bytes(),
        }
    }

    pub fn type_name(self) -> &'static str {
        match self {
            Self::String(_) => "string",
            Self::Stream(_) => "stream",
        }
    }
}

impl<'a> From<Stored<'a, &'a Object>> for Value<'a> {
    #[inline]
    fn from(stored: Stored<'a, &'a Object>) -> Self {
        match stored {
            Stored::Inline(bytes) => Self::String(Text::Short(bytes)),
            Stored::Object(Object::String(bytes)) => Self::String(Text::Long(bytes)),
            Stored::Object(Object::Stream(stream)) => Self::Stream(stream),
        }
    }
}

/// A string value. A reply can keep a long one instead of copying it.
#[derive(Clone, Copy)]
pub enum Text<'a> {
    Short(&'a [u8]),
    Long(&'a SharedBytes),
}

impl Deref for Text<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Short(bytes) => bytes,
            Self::Long(bytes) => bytes,
        }
    }
}

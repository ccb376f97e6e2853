//! The name of a group, a consumer or a producer.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::ops::Deref;

use triomphe::Arc;

const INLINE_BYTES: usize = 22;

/// A byte string that is cheap to clone. A short one is compared without following a pointer.
#[derive(Clone)]
pub(crate) enum Name {
    Short(u8, [u8; INLINE_BYTES]),
    Long(Arc<[u8]>),
}

impl From<&[u8]> for Name {
    fn from(name: &[u8]) -> Self {
        let mut bytes = [0; INLINE_BYTES];
        let Some(used) = bytes.get_mut(..name.len()) else { return Self::Long(name.into()) };
        used.copy_from_slice(name);
        Self::Short(name.len() as u8, bytes)
    }
}

impl Deref for Name {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Short(len, bytes) => &bytes[..usize::from(*len)],
            Self::Long(bytes) => bytes,
        }
    }
}

impl Borrow<[u8]> for Name {
    #[inline]
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        (**self).cmp(other)
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Name {}

//! Hash slots: the unit in which keys are spread over nodes and shards.

use std::fmt;

use collections::KeyHash;

pub const SLOT_COUNT: usize = 16384;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(u16);

impl Slot {
    pub fn new(number: impl TryInto<u16>) -> Option<Self> {
        number.try_into().ok().filter(|&number| usize::from(number) < SLOT_COUNT).map(Self)
    }

    /// A key's slot. If it has a non-empty `{tag}`, only the first one counts.
    #[inline]
    pub fn of(key: &[u8]) -> Self {
        let tag = key.iter().position(|&byte| byte == b'{').and_then(|open| {
            let inside = &key[open + 1..];
            Some(&inside[..memchr::memchr(b'}', inside).filter(|&len| len > 0)?])
        });
        Self(crc16::State::<crc16::XMODEM>::calculate(tag.unwrap_or(key)) % SLOT_COUNT as u16)
    }

    #[inline]
    pub fn index(self) -> usize {
        usize::from(self.0)
    }

    /// Neighbouring slots go to different shards, so any range that a node owns uses all cores.
    #[inline]
    pub fn shard(self, shard_count: usize) -> usize {
        usize::from(self.0 % shard_count as u16)
    }

    /// This slot and all later ones.
    pub fn onwards(self) -> impl Iterator<Item = Self> {
        (self.0..SLOT_COUNT as u16).map(Self)
    }
}

/// Where a key is kept, worked out once for routing, prefetching and every lookup.
#[derive(Clone, Copy)]
pub struct Address {
    pub slot: Slot,
    pub(crate) hash: KeyHash,
}

impl Address {
    #[inline]
    pub fn of(key: &[u8]) -> Self {
        Self { slot: Slot::of(key), hash: KeyHash::of(key) }
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_non_empty_tag_counts() {
        let slot = |key: &str| Slot::of(key.as_bytes());
        assert_eq!(slot("123456789").index(), 0x31c3);
        assert_eq!(slot("a{user}b{other}"), slot("user"));
        assert_eq!(slot("a{{user}}"), slot("{user"));
        assert_ne!(slot("a{}{user}"), slot("user"));
        assert_ne!(slot("a{user"), slot("user"));
    }
}

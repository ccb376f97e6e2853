//! Hash slots: the unit in which keys are spread over nodes and shards.

use std::fmt;
use std::sync::LazyLock;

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
        let hashed = if has_brace(key) { tag(key).unwrap_or(key) } else { key };
        Self(crc(hashed) % SLOT_COUNT as u16)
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

/// Looks at eight bytes at a time, since most keys are too short for `memchr` to do that.
#[inline]
fn has_brace(key: &[u8]) -> bool {
    let each = |byte: u8| u64::from_le_bytes([byte; 8]);
    let in_chunk = |chunk: &[u8; 8]| {
        let differing = u64::from_le_bytes(*chunk) ^ each(b'{');
        differing.wrapping_sub(each(1)) & !differing & each(0x80) != 0
    };
    match key.last_chunk() {
        Some(last) => in_chunk(last) || key.as_chunks().0.iter().any(in_chunk),
        None => key.contains(&b'{'),
    }
}

fn tag(key: &[u8]) -> Option<&[u8]> {
    let inside = &key[memchr::memchr(b'{', key)? + 1..];
    Some(&inside[..memchr::memchr(b'}', inside).filter(|&len| len > 0)?])
}

/// The CRC of each byte followed by zero to seven zeros.
static CRC_SHARES: LazyLock<[[u16; 256]; 8]> = LazyLock::new(|| {
    let share = |byte: usize, zeros: usize| {
        crc16::State::<crc16::XMODEM>::calculate(&[byte as u8, 0, 0, 0, 0, 0, 0, 0][..=zeros])
    };
    std::array::from_fn(|zeros| std::array::from_fn(|byte| share(byte, zeros)))
});

/// CRC-16/XMODEM. It is linear, so eight bytes' shares can be looked up side by side rather than
/// each waiting for the one before.
#[inline]
fn crc(text: &[u8]) -> u16 {
    let add = |crc: u16, (shares, byte): (&[u16; 256], &u8)| crc ^ shares[usize::from(*byte)];
    let shares = &*CRC_SHARES;
    let of = |bytes: &[u8]| shares.iter().zip(bytes.iter().rev()).fold(0, add);
    let (head, chunks) = text.as_rchunks::<8>();
    chunks.iter().fold(of(head), |crc, chunk| {
        of(&(u64::from_be_bytes(*chunk) ^ u64::from(crc) << 48).to_be_bytes())
    })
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

    /// Out of line, to keep each handler's lookup short.
    #[inline(never)]
    pub(crate) fn of_unrouted(key: &[u8]) -> Self {
        Self::of(key)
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
    fn the_checksum_is_xmodem_at_every_length() {
        let mut rng = fastrand::Rng::with_seed(1);
        for length in 0..2_000 {
            let text: Vec<_> = (0..length % 50).map(|_| rng.u8(..)).collect();
            assert_eq!(crc(&text), crc16::State::<crc16::XMODEM>::calculate(&text));
        }
    }

    #[test]
    fn only_the_first_non_empty_tag_counts() {
        let slot = |key: &str| Slot::of(key.as_bytes());
        assert_eq!(slot("123456789").index(), 0x31c3);
        assert_eq!(slot("a{user}b{other}"), slot("user"));
        for padding in (0..30).map(|length| "x".repeat(length)) {
            assert_eq!(slot(&format!("{padding}{{user}}")), slot("user"));
            assert_eq!(slot(&format!("{{user}}{padding}")), slot("user"));
        }
        assert_eq!(slot("a{{user}}"), slot("{user"));
        assert_ne!(slot("a{}{user}"), slot("user"));
        assert_ne!(slot("a{user"), slot("user"));
    }
}

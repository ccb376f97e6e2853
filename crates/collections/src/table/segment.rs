//! A leaf of the table: an index and its records in one reference-counted allocation.
//!
//! ```text
//! header | bucket … bucket | record record … record | free room
//!
//! bucket: 7 tags u8 | keys that overflowed past it u8 | 7 record offsets u16
//! ```
//!
//! Keys have no allocation of their own, so a small one costs about 8 bytes beyond its text, and
//! copying a segment for a snapshot is one `memcpy`. Records are appended. When room runs out, a
//! rebuild drops the dead ones and resizes both parts.

use triomphe::{Arc, HeaderSlice};

use super::record::{self, Head, MAX_INLINE_BYTES, Record, Spills, Stored};
use super::{FANOUT, KeyHash};

/// A segment with more live record bytes than this splits. It bounds every copy and rebuild.
const MAX_LIVE_BYTES: usize = 16 << 10;
/// Segments smaller than this aren't worth shrinking.
const MIN_SHRINK_BYTES: usize = 256;

const LANES: usize = 7;
/// The high bit of each tag.
const LANE_BITS: u64 = u64::from_le_bytes([0x80; 8]) >> 8;
const OVERFLOW_AT: usize = LANES;
const OFFSETS_AT: usize = LANES + 1;
const BUCKET_BYTES: usize = OFFSETS_AT + LANES * size_of::<u16>();
/// Mean keys per bucket at which the index is full.
const MAX_LOAD: usize = 6;

#[derive(Clone)]
struct Header<V> {
    len: u16,
    buckets: u16,
    /// Where the next record goes.
    end: u16,
    live_bytes: u16,
    spills: Spills<V>,
}

type Body<V> = HeaderSlice<Header<V>, [u8]>;

#[derive(Clone)]
pub(super) struct Segment<V>(Arc<Body<V>>);

impl<V: Clone> Segment<V> {
    pub(super) fn with_room(keys: usize, record_bytes: usize) -> Self {
        static ZEROS: [u8; 1 << 16] = [0; 1 << 16];
        let overhead = size_of::<usize>() + size_of::<Header<V>>();
        let needed = overhead + keys.div_ceil(MAX_LOAD) * BUCKET_BYTES + record_bytes;
        // Allocators round up to four sizes per doubling. Both parts share what that adds.
        let total = needed.next_multiple_of(16.max(1 << (needed.ilog2() - 2)));
        let buckets = keys.div_ceil(MAX_LOAD) * total / needed;
        let (buckets, end) = (buckets as u16, (buckets * BUCKET_BYTES) as u16);
        let header = Header { len: 0, buckets, end, live_bytes: 0, spills: Spills::new() };
        Self(Arc::from_header_and_slice(header, &ZEROS[..total - overhead]))
    }

    pub(super) fn len(&self) -> usize {
        usize::from(self.0.header.len)
    }

    pub(super) fn is_shared(&self) -> bool {
        !self.0.is_unique()
    }

    pub(super) fn allocated_bytes(&self) -> usize {
        size_of_val::<Body<V>>(&self.0)
    }

    #[inline]
    pub(super) fn find(&self, hash: KeyHash, matches: impl Fn(u16) -> bool) -> Option<u16> {
        for at in probe(hash, self.0.header.buckets) {
            let bucket = &self.0.slice[at..at + BUCKET_BYTES];
            let mut offsets = lanes_tagged(bucket, tag(hash)).map(|lane| offset_in(bucket, lane));
            let found = offsets.find(|&offset| matches(offset));
            if found.is_some() || bucket[OVERFLOW_AT] == 0 {
                return found;
            }
        }
        None
    }

    #[inline]
    pub(super) fn guess(&self, hash: KeyHash) -> Option<Stored<'_, &V>> {
        let bucket = &self.0.slice[probe(hash, self.0.header.buckets).next()?..][..BUCKET_BYTES];
        Some(self.value(offset_in(bucket, lanes_tagged(bucket, tag(hash)).next()?)))
    }

    #[inline(always)]
    pub(super) fn key(&self, offset: u16) -> &[u8] {
        record::key(&self.0.slice[usize::from(offset)..], &self.0.header.spills)
    }

    #[inline(always)]
    pub(super) fn value(&self, offset: u16) -> Stored<'_, &V> {
        record::value(&self.0.slice[usize::from(offset)..], &self.0.header.spills)
    }

    #[inline(always)]
    pub(super) fn record(&self, offset: u16) -> Record<'_, V> {
        record::decode(&self.0.slice[usize::from(offset)..], &self.0.header.spills)
    }

    pub(super) fn records(&self) -> impl Iterator<Item = Record<'_, V>> {
        live_offsets(&self.0.slice, &self.0.header).map(|offset| self.record(offset as u16))
    }

    /// Counts through the index, which takes seven records a step.
    pub(super) fn nth_indexed(&self, mut index: usize) -> Option<Record<'_, V>> {
        let buckets = self.0.slice.as_chunks::<BUCKET_BYTES>().0;
        for bucket in &buckets[..usize::from(self.0.header.buckets)] {
            let taken = tag_bits(bucket, 0) ^ LANE_BITS;
            // The product sums the bytes into the highest one.
            let count = (taken >> 7).wrapping_mul(u64::from_le_bytes([1; 8])) >> 56;
            match index.checked_sub(count as usize) {
                Some(later) => index = later,
                None => return Some(self.record(offset_in(bucket, lanes(taken).nth(index)?))),
            }
        }
        None
    }

    #[inline(always)]
    pub(super) fn object_mut(&mut self, offset: u16) -> Option<&mut V> {
        let body = self.body_mut();
        record::object_mut(&body.slice[usize::from(offset)..], &mut body.header.spills)
    }

    /// Makes room for one more record, unless the segment must split instead.
    pub(super) fn reserve(&mut self, bytes: usize) -> bool {
        let header = &self.0.header;
        let index_has_room = self.len() < usize::from(header.buckets) * MAX_LOAD;
        if index_has_room && usize::from(header.end) + bytes <= self.0.slice.len() {
            return true;
        }
        let fits = usize::from(header.live_bytes) + bytes <= MAX_LIVE_BYTES;
        if fits {
            self.rebuild(bytes);
        }
        fits
    }

    /// Adds a record for which room was reserved.
    pub(super) fn insert(
        &mut self,
        key: &[u8],
        hash: KeyHash,
        value: Stored<V>,
        deadline: Option<i64>,
    ) -> u16 {
        append(self.body_mut(), hash, |room, spills| {
            record::encode(room, spills, key, value, deadline)
        })
    }

    #[inline]
    pub(super) fn overwrite<'v>(
        &mut self,
        offset: u16,
        value: Stored<'v, V>,
        deadline: Option<i64>,
    ) -> Result<Option<V>, Stored<'v, V>> {
        let HeaderSlice { header, slice } = self.body_mut();
        let record = &mut slice[usize::from(offset)..];
        let old_len = Head::read(record).record_len();
        // The last record may change its size, as far as there is room.
        if usize::from(offset) + old_len == header.end.into()
            && usize::from(header.live_bytes) + MAX_INLINE_BYTES <= MAX_LIVE_BYTES
            && let Some(len) = record::reshape(record, &value, deadline)
        {
            header.end = offset + len as u16;
            header.live_bytes = header.live_bytes - old_len as u16 + len as u16;
        }
        record::overwrite(record, &mut header.spills, value, deadline)
    }

    #[inline(always)]
    pub(super) fn inline_mut(
        &mut self,
        offset: u16,
        like: &Stored<V>,
        deadline: Option<i64>,
    ) -> Option<&mut [u8]> {
        record::inline_mut(&mut self.body_mut().slice[usize::from(offset)..], like, deadline)
    }

    pub(super) fn remove(&mut self, hash: KeyHash, offset: u16) -> Option<V> {
        let HeaderSlice { header, slice } = self.body_mut();
        for at in probe(hash, header.buckets) {
            let bucket = &mut slice[at..at + BUCKET_BYTES];
            let own = lanes_tagged(bucket, tag(hash)).find(|&l| offset_in(bucket, l) == offset);
            if let Some(lane) = own {
                bucket[lane] = 0;
                break;
            }
            // A saturated count no longer knows when it would reach zero.
            bucket[OVERFLOW_AT] -= u8::from(bucket[OVERFLOW_AT] != u8::MAX);
        }
        let record = &mut slice[usize::from(offset)..];
        header.len -= 1;
        header.live_bytes -= Head::read(record).record_len() as u16;
        let object = record::kill(record, &mut header.spills);
        let sparse = usize::from(header.live_bytes) * 4 < slice.len();
        if sparse && header.len > 0 && slice.len() > MIN_SHRINK_BYTES {
            self.rebuild(0);
        }
        object
    }

    /// Moves the records out into the segments that `child_of` names.
    pub(super) fn split(&mut self, child_of: impl Fn(KeyHash) -> usize) -> [Option<Self>; FANOUT] {
        let mut sizes = [(0, 0); FANOUT];
        for offset in live_offsets(&self.0.slice, &self.0.header) {
            let (keys, bytes) = &mut sizes[child_of(KeyHash::of(self.key(offset as u16)))];
            *keys += 1;
            *bytes += Head::read(&self.0.slice[offset..]).record_len();
        }
        let mut children =
            sizes.map(|(keys, bytes)| (keys > 0).then(|| Self::with_room(keys, bytes)));
        self.move_records(&mut children, child_of);
        children
    }

    fn rebuild(&mut self, extra_bytes: usize) {
        // An eighth to spare keeps rebuilds at a constant cost per insertion.
        let with_slack = |amount: usize| amount + amount / 8;
        let bytes = with_slack(usize::from(self.0.header.live_bytes)) + extra_bytes;
        let mut target = [Some(Self::with_room(with_slack(self.len()) + 1, bytes))];
        self.move_records(&mut target, |_| 0);
        *self = target[0].take().expect("just made");
    }

    fn move_records(&mut self, targets: &mut [Option<Self>], target_of: impl Fn(KeyHash) -> usize) {
        let HeaderSlice { header, slice } = self.body_mut();
        let mut old_spills = std::mem::take(&mut header.spills);
        for offset in live_offsets(slice, header) {
            let old = &slice[offset..offset + Head::read(&slice[offset..]).record_len()];
            let hash = KeyHash::of(record::key(old, &old_spills));
            let target = targets[target_of(hash)].as_mut().expect("a target for each record");
            append(target.body_mut(), hash, |room, spills| {
                room[..old.len()].copy_from_slice(old);
                record::move_spills(room, &mut old_spills, spills);
                old.len()
            });
        }
    }

    #[inline]
    fn body_mut(&mut self) -> &mut Body<V> {
        if !self.0.is_unique() {
            self.unshare();
        }
        Arc::get_mut(&mut self.0).expect("just made unique")
    }

    /// The copy is exact, so that offsets found before it still hold.
    #[cold]
    fn unshare(&mut self) {
        self.0 = Arc::from_header_and_slice(self.0.header.clone(), &self.0.slice);
    }
}

/// Indexes the record that `write` puts into the free room; `write` returns its length.
#[inline]
fn append<V>(
    HeaderSlice { header, slice }: &mut Body<V>,
    hash: KeyHash,
    write: impl FnOnce(&mut [u8], &mut Spills<V>) -> usize,
) -> u16 {
    let offset = header.end;
    let bytes = write(&mut slice[usize::from(offset)..], &mut header.spills) as u16;
    header.len += 1;
    header.end += bytes;
    header.live_bytes += bytes;
    for at in probe(hash, header.buckets) {
        let bucket = &mut slice[at..at + BUCKET_BYTES];
        if let Some(lane) = lanes_tagged(bucket, 0).next() {
            bucket[lane] = tag(hash);
            bucket[OFFSETS_AT + 2 * lane..][..2].copy_from_slice(&offset.to_le_bytes());
            return offset;
        }
        bucket[OVERFLOW_AT] = bucket[OVERFLOW_AT].saturating_add(1);
    }
    unreachable!("the index is never full")
}

fn live_offsets<'a, V>(
    bytes: &'a [u8],
    header: &Header<V>,
) -> impl Iterator<Item = usize> + use<'a, V> {
    let (mut next, end) = (usize::from(header.buckets) * BUCKET_BYTES, usize::from(header.end));
    std::iter::from_fn(move || {
        while next < end {
            let (offset, head) = (next, Head::read(&bytes[next..]));
            next += head.record_len();
            if !head.is_dead() {
                return Some(offset);
            }
        }
        None
    })
}

/// The start of each bucket, beginning with the key's own.
#[inline]
fn probe(hash: KeyHash, buckets: u16) -> impl Iterator<Item = usize> {
    let buckets = usize::from(buckets);
    let home = (usize::from(hash.0 as u16) * buckets) >> 16;
    (home..home + buckets).map(move |i| if i < buckets { i } else { i - buckets } * BUCKET_BYTES)
}

/// Never zero, which marks a free lane.
#[inline]
fn tag(hash: KeyHash) -> u8 {
    ((hash.0 >> 16) as u8).max(1)
}

#[inline]
fn lanes_tagged(bucket: &[u8], tag: u8) -> impl Iterator<Item = usize> + use<> {
    lanes(tag_bits(bucket, tag))
}

/// Compares all seven tags at once, and sets the high bit of each byte that is equal.
#[inline]
fn tag_bits(bucket: &[u8], tag: u8) -> u64 {
    const LOW_BITS: u64 = u64::from_le_bytes([0x7f; 8]);
    let tags = u64::from_le_bytes(*bucket.first_chunk().expect("a whole bucket"));
    let differing = tags ^ u64::from_le_bytes([tag; 8]);
    !(((differing & LOW_BITS) + LOW_BITS) | differing) & LANE_BITS
}

#[inline]
fn lanes(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (bits != 0).then(|| bits.trailing_zeros() as usize / 8);
        bits &= bits.wrapping_sub(1);
        lane
    })
}

#[inline]
fn offset_in(bucket: &[u8], lane: usize) -> u16 {
    u16::from_le_bytes([bucket[OFFSETS_AT + 2 * lane], bucket[OFFSETS_AT + 2 * lane + 1]])
}

//! Up to 255 elements in order, as one run of bytes.
//!
//! ```text
//! element … element | tags | sizes | higher bytes of sizes … | count u8 | planes u8
//! ```
//!
//! A *plane* has one byte for each element. The first has a byte of each member's hash, so one
//! `memchr` finds a member. The others have the sizes, which add up to offsets many at a time: that
//! allows a binary search, at one byte an element for sizes below 256. No bytes are an empty run.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::Found;
use super::element::{Element, Encoded, MemberHash};
use super::shelf::LeafId;
use crate::Item;

const TRAILER_BYTES: usize = 2;
const MIN_PLANES: usize = 2;
const LINE_BYTES: usize = 64;
const MAX_WARMED_BYTES: usize = 1 << 10;

#[derive(Clone, Copy, Default)]
pub(super) struct Run<'a> {
    bytes: &'a [u8],
    count: usize,
    planes: usize,
    /// Where the elements end and the planes begin.
    tags_at: usize,
}

/// The place before an element, or after the last.
#[derive(Clone, Copy, Default)]
pub(super) struct Spot {
    pub(super) position: usize,
    offset: usize,
}

impl<'a> Run<'a> {
    #[inline(always)]
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        let Some(&[count, planes]) = bytes.last_chunk() else { return Self::default() };
        let (count, planes) = (usize::from(count), usize::from(planes));
        Self { bytes, count, planes, tags_at: bytes.len() - TRAILER_BYTES - count * planes }
    }

    #[inline]
    pub(super) fn len(self) -> usize {
        self.count
    }

    /// The size of the elements alone.
    #[inline]
    pub(super) fn element_bytes(self) -> usize {
        self.tags_at
    }

    #[inline(always)]
    fn plane(self, plane: usize) -> &'a [u8] {
        &self.bytes[self.tags_at + plane * self.count..][..self.count]
    }

    #[inline(always)]
    fn size(self, position: usize) -> usize {
        let byte = |plane| usize::from(self.bytes[self.tags_at + plane * self.count + position]);
        (MIN_PLANES..self.planes).fold(byte(1), |low, plane| low | byte(plane) << (8 * (plane - 1)))
    }

    /// The size of some elements together.
    #[inline(always)]
    fn span(self, positions: Range<usize>) -> usize {
        let end = |plane| self.tags_at + plane * self.count + positions.end;
        let sum = |plane| sum_last(&self.bytes[..end(plane)], positions.len());
        (MIN_PLANES..self.planes).fold(sum(1), |low, plane| low + (sum(plane) << (8 * (plane - 1))))
    }

    #[inline(always)]
    fn decode(self, Spot { position, offset }: Spot) -> Element<'a> {
        Element::decode(&self.bytes[offset..], self.size(position))
    }

    #[inline(always)]
    fn spot(self, position: usize) -> Spot {
        Spot { position, offset: self.span(0..position) }
    }

    #[inline]
    pub(super) fn end(self) -> Spot {
        Spot { position: self.count, offset: self.tags_at }
    }

    #[inline(always)]
    pub(super) fn at(self, position: usize) -> Element<'a> {
        self.decode(self.spot(position))
    }

    /// The elements whose members may have this tag.
    #[inline]
    pub(super) fn tagged(self, tag: u8) -> impl Iterator<Item = Element<'a>> {
        memchr::memchr_iter(tag, self.plane(0)).map(move |position| self.at(position))
    }

    #[inline]
    pub(super) fn find(self, member: Item, hash: MemberHash, leaf: LeafId) -> Option<Found> {
        for position in memchr::memchr_iter(hash.tag(), self.plane(0)) {
            let element = self.at(position);
            if element.member == member {
                return Some(Found { leaf, position, score: element.score });
            }
        }
        None
    }

    /// The place after the elements that are `is_low`.
    #[inline]
    pub(super) fn partition(self, is_low: impl Fn(Element) -> bool) -> Spot {
        // Scores are often times, which mostly belong at the end.
        let Some(last) = self.count.checked_sub(1) else { return self.end() };
        if is_low(self.decode(Spot { position: last, offset: self.tags_at - self.size(last) })) {
            return self.end();
        }
        let (mut low, mut choices) = (Spot::default(), self.count);
        while choices > 1 {
            let position = low.position + choices / 2;
            let offset = low.offset + self.span(low.position..position);
            let size = self.size(position - 1);
            let is_past = is_low(Element::decode(&self.bytes[offset - size..], size));
            low = select_unpredictable(is_past, Spot { position, offset }, low);
            choices -= choices / 2;
        }
        low
    }

    #[inline]
    pub(super) fn elements(self, positions: Range<usize>) -> Elements<'a> {
        let start = self.span(0..positions.start);
        Elements { run: self, offsets: start..start + self.span(positions.clone()), positions }
    }

    #[inline]
    fn planes_with(self, new: &Encoded) -> usize {
        self.planes.max(MIN_PLANES + new.size().ilog2() as usize / 8)
    }

    /// The run's size once `new` is in it.
    #[inline]
    pub(super) fn bytes_with(self, new: &Encoded) -> usize {
        self.tags_at + new.size() + (self.count + 1) * self.planes_with(new) + TRAILER_BYTES
    }

    /// The size of a run of just these elements.
    pub(super) fn bytes_of(self, positions: Range<usize>) -> usize {
        positions.len() * self.planes + self.span(positions) + TRAILER_BYTES
    }

    /// Writes a run of just these elements at the start of `room`.
    pub(super) fn copy(self, positions: Range<usize>, mut room: &mut [u8]) {
        let elements = &self.bytes[self.elements(positions.clone()).offsets];
        let planes = (0..self.planes).map(|plane| &self.plane(plane)[positions.clone()]);
        let trailer = [positions.len() as u8, self.planes as u8];
        for part in [elements].into_iter().chain(planes).chain([&trailer[..]]) {
            room.split_off_mut(..part.len()).expect("room for the run").copy_from_slice(part);
        }
    }
}

/// Asks for a run's end all at once, since a search would wait for one line after another.
#[inline]
pub(super) fn warm(bytes: &[u8]) {
    let end = &bytes[bytes.len().saturating_sub(MAX_WARMED_BYTES)..];
    end.rchunks(LINE_BYTES).for_each(|line| collections::prefetch(&line[line.len() - 1]));
}

/// Adds up the last `count` of `bytes`, eight at a time.
#[inline(always)]
fn sum_last(mut bytes: &[u8], mut count: usize) -> usize {
    const EVEN_BYTES: u64 = 0x00ff_00ff_00ff_00ff;
    const EACH_LANE: u64 = 0x0001_0001_0001_0001;
    // No lane overflows, since all of 255 bytes add up to less than 16 bits.
    let mut lanes = 0;
    while count > 0 {
        let Some((rest, word)) = bytes.split_last_chunk() else {
            lanes += bytes[bytes.len() - count..].iter().map(|&byte| u64::from(byte)).sum::<u64>();
            break;
        };
        let taken = count.min(8);
        let word = u64::from_le_bytes(*word) >> (64 - 8 * taken);
        lanes += (word & EVEN_BYTES) + (word >> 8 & EVEN_BYTES);
        (bytes, count) = (rest, count - taken);
    }
    (lanes.wrapping_mul(EACH_LANE) >> 48) as usize
}

/// Adds to the run in the first `len` bytes of `room`, which is [`Run::bytes_with`] long.
#[inline]
pub(super) fn insert(room: &mut [u8], len: usize, spot: Spot, new: &Encoded) {
    let run = Run::new(&room[..len]);
    let (Run { count, tags_at, planes: old_planes, .. }, planes) = (run, run.planes_with(new));
    let mut end = tags_at + count * planes;
    if planes > old_planes {
        room[tags_at + count * old_planes..end].fill(0);
    }
    // From the back, what lies between one new byte and the next moves as a whole.
    for plane in (0..planes).rev() {
        let (at, shift) = (tags_at + plane * count + spot.position, new.size() + plane);
        room.copy_within(at..end, at + shift + 1);
        room[at + shift] = match plane {
            0 => new.hash.tag(),
            _ => (new.size() >> (8 * (plane - 1))) as u8,
        };
        end = at;
    }
    room.copy_within(spot.offset..end, spot.offset + new.size());
    new.write(&mut room[spot.offset..][..new.size()]);
    let count = u8::try_from(count + 1).expect("a run is short");
    *room.last_chunk_mut().expect("room for a trailer") = [count, planes as u8];
}

/// Removes elements from the run that is `bytes`, and returns its new size.
#[inline]
pub(super) fn remove(bytes: &mut [u8], positions: Range<usize>) -> usize {
    let run = Run::new(bytes);
    let (Run { count, tags_at, planes, .. }, gone) = (run, run.elements(positions.clone()).offsets);
    if positions.len() == count {
        return 0;
    }
    let (mut to, mut from) = (gone.start, gone.end);
    for plane in 0..planes {
        let gap = tags_at + plane * count + positions.start;
        bytes.copy_within(from..gap, to);
        (to, from) = (to + gap - from, gap + positions.len());
    }
    bytes.copy_within(from.., to);
    let len = to + bytes.len() - from;
    bytes[len - TRAILER_BYTES] = (count - positions.len()) as u8;
    len
}

#[derive(Clone, Default)]
pub(super) struct Elements<'a> {
    run: Run<'a>,
    positions: Range<usize>,
    offsets: Range<usize>,
}

impl<'a> Iterator for Elements<'a> {
    type Item = Element<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Element<'a>> {
        let spot = Spot { position: self.positions.next()?, offset: self.offsets.start };
        self.offsets.start += self.run.size(spot.position);
        Some(self.run.decode(spot))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.positions.size_hint()
    }
}

impl<'a> DoubleEndedIterator for Elements<'a> {
    #[inline(always)]
    fn next_back(&mut self) -> Option<Element<'a>> {
        let position = self.positions.next_back()?;
        self.offsets.end -= self.run.size(position);
        Some(self.run.decode(Spot { position, offset: self.offsets.end }))
    }
}

impl ExactSizeIterator for Elements<'_> {}

//! A long list: pages of segments, both copy-on-write. Neither is ever empty.

use std::collections::VecDeque;
use std::ops::Range;

use triomphe::Arc;

use super::segment::{FULL_ITEMS, MAX_BYTES, Segment};
use super::{End, Run};
use crate::Item;

/// A clone copies a pointer for each page, and a search reads their lengths and one page.
const PAGE_SEGMENTS: usize = if cfg!(test) { 4 } else { 256 };
/// In a list of this many items, a new segment starts out as large as its neighbour.
const STEADY_ITEMS: usize = 16 * FULL_ITEMS;

#[derive(Clone, Default)]
struct Page {
    len: usize,
    segments: Arc<VecDeque<Segment>>,
}

#[derive(Clone, Default)]
pub(super) struct Long {
    pages: VecDeque<Page>,
    len: usize,
    item_bytes: usize,
    /// The packed sizes of the last few items, so that popping there needn't walk a segment each time.
    last_sizes: Vec<u32>,
}

#[inline]
fn outermost<T>(deque: &mut VecDeque<T>, end: End) -> Option<&mut T> {
    if end == End::Front { deque.front_mut() } else { deque.back_mut() }
}

fn attach<T>(deque: &mut VecDeque<T>, end: End, item: T) {
    // Most lists have one or two of these, where a deque would start with room for four.
    deque.reserve_exact(usize::from(deque.len() < 2));
    if end == End::Front { deque.push_front(item) } else { deque.push_back(item) }
}

fn detach<T>(deque: &mut VecDeque<T>, end: End) -> Option<T> {
    if end == End::Front { deque.pop_front() } else { deque.pop_back() }
}

/// The part that holds `index` of `total` items, and the index within it. It looks from the nearer end.
#[inline]
fn locate<T>(
    parts: &VecDeque<T>,
    len: impl Fn(&T) -> usize,
    total: usize,
    index: usize,
) -> (usize, usize) {
    let (mut low, mut high, mut parts) = (0, total, parts.iter().map(len).enumerate());
    let found = if index < total / 2 {
        parts.find_map(|(part, len)| {
            low += len;
            (index < low).then(|| (part, index + len - low))
        })
    } else {
        parts.rev().find_map(|(part, len)| {
            high -= len;
            (index >= high).then(|| (part, index - high))
        })
    };
    found.expect("the list has that index")
}

impl Long {
    pub(super) fn of(run: Run) -> Self {
        let mut long = Self { len: run.count, item_bytes: run.bytes.len(), ..Self::default() };
        if run.count > 0 {
            long.attach_segment(End::Back, Segment::of(run, run.bytes.len(), End::Back));
        }
        long
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn item_bytes(&self) -> usize {
        self.item_bytes
    }

    /// Starts to load both ends into the cache.
    #[inline]
    pub(super) fn warm(&self) {
        let front = self.pages.front().and_then(|page| page.segments.front());
        let back = self.pages.back().and_then(|page| page.segments.back());
        front.into_iter().for_each(|segment| segment.warm(End::Front));
        back.into_iter().for_each(|segment| segment.warm(End::Back));
    }

    /// The page, segment and place of an item.
    #[inline]
    fn locate(&self, index: usize) -> (usize, usize, usize) {
        let (page, index) = locate(&self.pages, |page| page.len, self.len, index);
        let Page { len, segments } = &self.pages[page];
        let (segment, index) = locate(segments, Segment::len, *len, index);
        (page, segment, index)
    }

    /// Bytes that start with the item at `index`.
    #[inline]
    pub(super) fn bytes_at(&self, index: usize) -> &[u8] {
        let (page, segment, within) = self.locate(index);
        let run = self.pages[page].segments[segment].run();
        match self.last_sizes.last() {
            Some(&size) if index + 1 == self.len => &run.bytes[run.bytes.len() - size as usize..],
            _ => run.skip(within).bytes,
        }
    }

    pub(super) fn runs(&self) -> impl DoubleEndedIterator<Item = Run<'_>> {
        self.pages.iter().flat_map(|page| page.segments.iter()).map(Segment::run)
    }

    pub(super) fn runs_from(&self, index: usize) -> impl Iterator<Item = Run<'_>> {
        let place = (index < self.len).then(|| self.locate(index));
        let (page, mut segment, mut within) = place.unwrap_or((self.pages.len(), 0, 0));
        let pages = self.pages.range(page..);
        let segments =
            pages.flat_map(move |page| page.segments.range(std::mem::take(&mut segment)..));
        segments.map(move |segment| segment.run().skip(std::mem::take(&mut within)))
    }

    #[inline]
    pub(super) fn push(&mut self, end: End, item: Item) {
        let (bytes, mut capacity) = (item.packed_len(), 0);
        self.len += 1;
        self.item_bytes += bytes;
        if end == End::Back {
            match self.last_sizes.len() {
                1..FULL_ITEMS => self.last_sizes.push(bytes as u32),
                _ => self.last_sizes.clear(),
            }
        }
        if let Some(page) = outermost(&mut self.pages, end) {
            let segment = outermost(Arc::make_mut(&mut page.segments), end).expect("not empty");
            if segment.push(end, item, bytes) {
                return page.len += 1;
            } else if self.len >= STEADY_ITEMS && segment.len() > 1 {
                capacity = segment.capacity().min(bytes * FULL_ITEMS);
            }
        }
        let mut segment = Segment::of(Run { count: 0, bytes: &[] }, capacity.max(bytes), end);
        segment.push(end, item, bytes);
        self.attach_segment(end, segment);
    }

    fn attach_segment(&mut self, end: End, segment: Segment) {
        if outermost(&mut self.pages, end).is_none_or(|page| page.segments.len() >= PAGE_SEGMENTS) {
            attach(&mut self.pages, end, Page::default());
        }
        let page = outermost(&mut self.pages, end).expect("just attached");
        page.len += segment.len();
        attach(Arc::make_mut(&mut page.segments), end, segment);
    }

    #[inline]
    pub(super) fn discard(&mut self, end: End, mut count: usize) {
        self.len -= count;
        while count > 0 {
            let page = outermost(&mut self.pages, end).expect("the list has that many");
            if page.len <= count {
                count -= page.len;
                self.item_bytes -= page.segments.iter().map(|s| s.run().bytes.len()).sum::<usize>();
                detach(&mut self.pages, end);
                self.last_sizes.clear();
                continue;
            }
            let segments = Arc::make_mut(&mut page.segments);
            let segment = outermost(segments, end).expect("not empty");
            let (run, taken) = (segment.run(), count.min(segment.len()));
            let bytes = match end {
                End::Front => run.span(0..taken).len(),
                End::Back => take_last_sizes(&mut self.last_sizes, run, taken),
            };
            segment.discard(end, taken, bytes);
            if segment.len() == 0 {
                detach(segments, end);
            }
            (page.len, self.item_bytes, count) =
                (page.len - taken, self.item_bytes - bytes, count - taken);
        }
        if self.last_sizes.len() > self.len {
            self.last_sizes.clear();
        }
    }

    /// Puts `item` in place of the items in `range`, which are none or one.
    pub(super) fn splice(&mut self, range: Range<usize>, item: Item) {
        if range.start == self.len || range.end == 0 {
            return self.push(if range.end == 0 { End::Front } else { End::Back }, item);
        }
        let (page, segment, within) = self.locate(range.start);
        let run = self.pages[page].segments[segment].run();
        let span = run.span(within..within + range.len());
        let mut bytes = Vec::with_capacity(run.bytes.len() + item.packed_len());
        bytes.extend_from_slice(&run.bytes[..span.start]);
        item.pack(&mut bytes);
        bytes.extend_from_slice(&run.bytes[span.end..]);
        self.rewrite(page, segment, Run { count: run.count + 1 - range.len(), bytes: &bytes });
        self.tidy(page);
    }

    pub(super) fn remove_equal(&mut self, needle: &[u8], end: End, limit: usize) -> usize {
        let from_end =
            |step: usize, count: usize| if end == End::Front { step } else { count - 1 - step };
        let (mut left, mut changed_pages) = (limit, Vec::new());
        'pages: for step in 0..self.pages.len() {
            let (page, mut step) = (from_end(step, self.pages.len()), 0);
            while step < self.pages[page].segments.len() {
                let segment = from_end(step, self.pages[page].segments.len());
                let run = self.pages[page].segments[segment].run();
                let Some((bytes, removed)) = run.without(needle, end, left) else {
                    step += 1;
                    continue;
                };
                step +=
                    self.rewrite(page, segment, Run { count: run.count - removed, bytes: &bytes });
                changed_pages.push(page);
                left -= removed;
                if left == 0 {
                    break 'pages;
                }
            }
        }
        changed_pages.sort_unstable();
        changed_pages.dedup();
        changed_pages.into_iter().rev().for_each(|page| self.tidy(page));
        limit - left
    }

    /// Replaces a segment with as many as `run` needs, and returns how many those are.
    fn rewrite(&mut self, page: usize, segment: usize, run: Run) -> usize {
        let page = &mut self.pages[page];
        let segments = Arc::make_mut(&mut page.segments);
        let old = segments.remove(segment).expect("located");
        page.len = page.len - old.len() + run.count;
        self.len = self.len - old.len() + run.count;
        self.item_bytes = self.item_bytes - old.run().bytes.len() + run.bytes.len();
        self.last_sizes.clear();
        let before = segments.len();
        insert_halving(segments, segment, run);
        segments.len() - before
    }

    /// Joins a page's small segments, and then drops or splits the page if need be.
    fn tidy(&mut self, index: usize) {
        let page = &mut self.pages[index];
        let segments = Arc::make_mut(&mut page.segments);
        for second in (1..segments.len()).rev() {
            let [a, b] = [second - 1, second].map(|index| segments[index].run());
            let (count, bytes) = (a.count + b.count, a.bytes.len() + b.bytes.len());
            if count <= FULL_ITEMS / 2 && bytes <= MAX_BYTES / 2 {
                let joined = Run { count, bytes: &[a.bytes, b.bytes].concat() };
                segments[second - 1] = Segment::of(joined, bytes, End::Back);
                segments.remove(second);
            }
        }
        if segments.is_empty() {
            self.pages.remove(index);
        } else if segments.len() > PAGE_SEGMENTS {
            let segments = segments.split_off(segments.len() / 2);
            let len = segments.iter().map(Segment::len).sum();
            page.len -= len;
            self.pages.insert(index + 1, Page { len, segments: Arc::new(segments) });
        }
    }
}

/// The bytes of the last `count` items of `run`, which ends the list.
#[inline]
fn take_last_sizes(sizes: &mut Vec<u32>, run: Run, count: usize) -> usize {
    if sizes.len() <= count {
        sizes.clear();
        sizes.extend(run.packed_items().map(|item| item.len() as u32));
    }
    sizes.drain(sizes.len() - count..).map(|size| size as usize).sum()
}

fn insert_halving(segments: &mut VecDeque<Segment>, at: usize, run: Run) {
    if run.count > 2 * FULL_ITEMS || run.count > 1 && run.bytes.len() > MAX_BYTES {
        let second = run.skip(run.count / 2);
        let first =
            Run { count: run.count / 2, bytes: &run.bytes[..run.bytes.len() - second.bytes.len()] };
        [second, first].into_iter().for_each(|half| insert_halving(segments, at, half));
    } else if run.count > 0 {
        segments.insert(at, Segment::of(run, run.bytes.len(), End::Back));
    }
}

//! A request's words, as spans of the buffer that they arrived in.

use std::fmt;
use std::ops::Range;

/// Where one word lies in a buffer. Input limits keep buffers far below 4 GB.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    start: u32,
    end: u32,
}

impl Span {
    #[inline]
    pub(crate) fn new(start: usize, end: usize) -> Self {
        debug_assert!(u32::try_from(end).is_ok());
        Self { start: start as u32, end: end as u32 }
    }

    #[inline]
    fn of(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start as usize..self.end as usize]
    }
}

/// A borrowed list of byte strings.
#[derive(Clone, Copy, Default)]
pub struct Words<'a> {
    bytes: &'a [u8],
    spans: &'a [Span],
}

impl<'a> Words<'a> {
    #[inline]
    pub(crate) fn new(bytes: &'a [u8], spans: &'a [Span]) -> Self {
        Self { bytes, spans }
    }

    #[inline]
    pub fn len(self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.spans.is_empty()
    }

    /// The bytes from the first word through the last, with whatever lies between them.
    #[inline]
    pub fn framed_len(self) -> usize {
        let ends = self.spans.first().zip(self.spans.last());
        ends.map_or(0, |(first, last)| (last.end - first.start) as usize)
    }

    #[inline]
    pub fn get(self, index: usize) -> Option<&'a [u8]> {
        Some(self.spans.get(index)?.of(self.bytes))
    }

    /// The word at an index that is known to exist.
    #[inline]
    pub fn at(self, index: usize) -> &'a [u8] {
        self.spans[index].of(self.bytes)
    }

    #[inline]
    pub fn slice(self, range: Range<usize>) -> Self {
        Self { spans: &self.spans[range], ..self }
    }

    /// All but the first `count` words.
    #[inline]
    pub fn skip(self, count: usize) -> Self {
        Self { spans: self.spans.get(count..).unwrap_or_default(), ..self }
    }

    #[inline]
    pub fn iter(self) -> WordsIter<'a> {
        WordsIter { bytes: self.bytes, spans: self.spans.iter() }
    }
}

impl fmt::Debug for Words<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.iter().map(String::from_utf8_lossy)).finish()
    }
}

impl<'a> IntoIterator for Words<'a> {
    type Item = &'a [u8];
    type IntoIter = WordsIter<'a>;

    #[inline]
    fn into_iter(self) -> WordsIter<'a> {
        self.iter()
    }
}

#[derive(Clone)]
pub struct WordsIter<'a> {
    bytes: &'a [u8],
    spans: std::slice::Iter<'a, Span>,
}

impl<'a> Iterator for WordsIter<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        Some(self.spans.next()?.of(self.bytes))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.spans.size_hint()
    }
}

impl ExactSizeIterator for WordsIter<'_> {}

/// An owned list of byte strings in two allocations, however many it holds.
#[derive(Clone, Default)]
pub struct WordsBuf {
    bytes: Vec<u8>,
    spans: Vec<Span>,
}

impl WordsBuf {
    #[inline]
    pub fn words(&self) -> Words<'_> {
        Words::new(&self.bytes, &self.spans)
    }

    #[inline]
    pub fn push(&mut self, word: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(word);
        self.spans.push(Span::new(start, self.bytes.len()));
    }

    /// Appends all of `words` with one copy, which takes the framing between them along.
    #[inline]
    pub fn extend(&mut self, words: Words) {
        let (Some(first), Some(last)) = (words.spans.first(), words.spans.last()) else { return };
        let shift = (self.bytes.len() as u32).wrapping_sub(first.start);
        self.bytes.extend_from_slice(&words.bytes[first.start as usize..last.end as usize]);
        self.spans.extend(words.spans.iter().map(|span| Span {
            start: span.start.wrapping_add(shift),
            end: span.end.wrapping_add(shift),
        }));
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.spans.clear();
    }

    #[inline]
    pub fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    pub fn allocated_bytes(&self) -> usize {
        self.bytes.capacity() + self.spans.capacity() * size_of::<Span>()
    }
}

impl<W: AsRef<[u8]>> FromIterator<W> for WordsBuf {
    fn from_iter<I: IntoIterator<Item = W>>(words: I) -> Self {
        let mut buf = Self::default();
        words.into_iter().for_each(|word| buf.push(word.as_ref()));
        buf
    }
}

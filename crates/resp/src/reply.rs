//! Writes replies straight into a byte buffer, in either protocol version.

use std::collections::VecDeque;
use std::ops::Range;

use crate::DoubleBuffer;

/// A buffer of this size takes no more data that could be deferred.
const FULL_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2 = 2,
    Resp3 = 3,
}

/// The rest of a large reply, written piece by piece from a snapshot as the client reads it.
/// A huge value or range therefore holds neither its shard nor a second copy in memory.
pub trait Deferred: Send {
    /// Writes at least one byte, and stops soon after `out` is full. Returns whether more follows.
    fn write_more(&mut self, out: &mut Reply) -> bool;
}

pub(crate) struct Gap {
    /// Where in the buffer the deferred bytes belong.
    pub(crate) at: usize,
    pub(crate) protocol: Protocol,
    pub(crate) source: Box<dyn Deferred>,
}

/// A position in a [`Reply`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    pub(crate) bytes: usize,
    gaps: usize,
}

/// An array or map whose length is filled in after its elements.
#[must_use]
pub struct OpenHeader(Mark);

#[derive(Default)]
pub struct Reply {
    pub(crate) bytes: Vec<u8>,
    pub(crate) gaps: VecDeque<Gap>,
    pub protocol: Protocol,
}

impl Reply {
    pub fn new(protocol: Protocol) -> Self {
        Self { protocol, ..Self::default() }
    }

    /// Appends bytes that are already encoded.
    #[inline]
    pub fn raw(&mut self, encoded: &[u8]) {
        self.bytes.extend_from_slice(encoded);
    }

    /// The buffer itself, for hot loops that encode in place. They may only append.
    #[inline]
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    #[inline]
    pub fn ok(&mut self) {
        self.raw(b"+OK\r\n");
    }

    pub fn status(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'+', text.as_ref());
    }

    /// `message` starts with its code, such as `ERR`.
    pub fn error(&mut self, message: &[u8]) {
        self.line(b'-', message);
    }

    /// Line breaks become spaces, so that quoted user text can't forge a second reply.
    fn line(&mut self, kind: u8, text: &[u8]) {
        self.bytes.push(kind);
        self.bytes.extend(text.iter().map(|&b| if matches!(b, b'\r' | b'\n') { b' ' } else { b }));
        self.raw(b"\r\n");
    }

    #[inline]
    pub fn integer(&mut self, value: i64) {
        match usize::try_from(value) {
            Ok(value) => self.header(b':', value),
            Err(_) => self.line(b':', itoa::Buffer::new().format(value).as_bytes()),
        }
    }

    /// An integer reply for a count or a length.
    #[inline]
    pub fn count(&mut self, value: usize) {
        self.header(b':', value);
    }

    #[inline]
    pub fn bulk(&mut self, value: impl AsRef<[u8]>) {
        let value = value.as_ref();
        self.bytes.reserve(value.len() + 16);
        self.bulk_header(value.len());
        self.raw(value);
        self.raw(b"\r\n");
    }

    /// Starts a bulk string. The caller adds `length` bytes and a CRLF.
    #[inline]
    pub fn bulk_header(&mut self, length: usize) {
        self.header(b'$', length);
    }

    /// Text for people, which RESP3 clients print unquoted.
    pub fn verbatim(&mut self, text: &str) {
        self.verbatim_as(*b"txt", text.as_bytes());
    }

    pub fn verbatim_as(&mut self, format: [u8; 3], text: &[u8]) {
        match self.protocol {
            Protocol::Resp2 => self.bulk(text),
            Protocol::Resp3 => {
                self.header(b'=', text.len() + 4);
                [&format[..], b":", text, b"\r\n"].into_iter().for_each(|part| self.raw(part));
            }
        }
    }

    #[inline]
    pub fn null(&mut self) {
        self.raw(if self.is_resp3() { b"_\r\n" } else { b"$-1\r\n" });
    }

    #[inline]
    pub fn null_array(&mut self) {
        self.raw(if self.is_resp3() { b"_\r\n" } else { b"*-1\r\n" });
    }

    #[inline]
    pub fn array(&mut self, length: usize) {
        self.header(b'*', length);
    }

    /// A map, which RESP2 flattens into an array of keys and values.
    #[inline]
    pub fn map(&mut self, pairs: usize) {
        if self.is_resp3() { self.header(b'%', pairs) } else { self.array(pairs * 2) }
    }

    pub fn set(&mut self, length: usize) {
        self.header(if self.is_resp3() { b'~' } else { b'*' }, length);
    }

    /// A message that no request asked for. RESP2 has only arrays for it.
    #[inline]
    pub fn push(&mut self, length: usize) {
        self.header(if self.is_resp3() { b'>' } else { b'*' }, length);
    }

    /// RESP2 sends it as a string.
    #[inline]
    pub fn double(&mut self, number: f64) {
        self.double_text(DoubleBuffer::new().format(number));
    }

    /// A floating-point number that is already spelled out. RESP2 sends it as a string.
    #[inline]
    pub fn double_text(&mut self, text: &[u8]) {
        if self.is_resp3() { self.line(b',', text) } else { self.bulk(text) }
    }

    /// An integer of any size. RESP2 sends it as a string.
    pub fn big_number(&mut self, digits: &[u8]) {
        if self.is_resp3() { self.line(b'(', digits) } else { self.bulk(digits) }
    }

    /// RESP2 sends 0 or 1.
    pub fn boolean(&mut self, value: bool) {
        match self.protocol {
            Protocol::Resp2 => self.count(value.into()),
            Protocol::Resp3 => self.raw(if value { b"#t\r\n" } else { b"#f\r\n" }),
        }
    }

    #[inline]
    pub fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    #[inline]
    fn header(&mut self, kind: u8, number: usize) {
        let digit = |value: usize| b'0' + value as u8;
        match number {
            0..10 => self.raw(&[kind, digit(number), b'\r', b'\n']),
            10..100 => self.raw(&[kind, digit(number / 10), digit(number % 10), b'\r', b'\n']),
            _ => self.long_header(kind, number),
        }
    }

    fn long_header(&mut self, kind: u8, number: usize) {
        self.bytes.push(kind);
        if number >= 100_000_000 {
            self.raw(itoa::Buffer::new().format(number).as_bytes());
        } else {
            // All eight digits are worked out side by side, and a copy of a fixed size needs no call.
            let split =
                |lanes: u64, high: u64, base: u64, bits: u32| high | (lanes - high * base) << bits;
            let fours = split(number as u64, number as u64 / 10_000, 10_000, 32);
            let twos = split(fours, (fours * 10_486) >> 20 & 0x7f_0000_007f, 100, 16);
            let digits = split(twos, (twos * 103) >> 10 & 0x000f_000f_000f_000f, 10, 8);
            let zeros = digits.trailing_zeros() / 8;
            self.raw(&((digits | u64::from_le_bytes([b'0'; 8])) >> (8 * zeros)).to_le_bytes());
            self.bytes.truncate(self.bytes.len() - zeros as usize);
        }
        self.raw(b"\r\n");
    }

    /// Starts an array of unknown length.
    #[inline]
    pub fn open_array(&mut self) -> OpenHeader {
        self.open(b'*')
    }

    /// Starts a list of pairs of unknown length: a map in RESP3, and in RESP2 an array in which
    /// the caller wraps each pair.
    #[inline]
    pub fn open_pairs(&mut self) -> OpenHeader {
        self.open(if self.is_resp3() { b'%' } else { b'*' })
    }

    #[inline]
    fn open(&mut self, kind: u8) -> OpenHeader {
        let mark = self.mark();
        self.header(kind, 0);
        OpenHeader(mark)
    }

    #[inline]
    pub fn close(&mut self, OpenHeader(mark): OpenHeader, length: usize) {
        match length {
            0..10 => self.bytes[mark.bytes + 1] = b'0' + length as u8,
            _ => self.widen_header(mark, length),
        }
    }

    fn widen_header(&mut self, mark: Mark, length: usize) {
        let mut digits = itoa::Buffer::new();
        let digits = digits.format(length).as_bytes();
        let (at, end, extra) = (mark.bytes + 1, self.bytes.len(), digits.len() - 1);
        self.bytes.resize(end + extra, 0);
        self.bytes.copy_within(at + 1..end, at + digits.len());
        self.bytes[at..at + digits.len()].copy_from_slice(digits);
        self.gaps.range_mut(mark.gaps..).for_each(|gap| gap.at += extra);
    }

    /// Whether a handler should [`defer`](Self::defer) what it can.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.bytes.len() >= FULL_BYTES
    }

    pub fn defer(&mut self, source: impl Deferred + 'static) {
        let (at, protocol) = (self.bytes.len(), self.protocol);
        self.gaps.push_back(Gap { at, protocol, source: Box::new(source) });
    }

    #[inline]
    pub fn has_deferred(&self) -> bool {
        !self.gaps.is_empty()
    }

    #[inline]
    pub fn mark(&self) -> Mark {
        Mark { bytes: self.bytes.len(), gaps: self.gaps.len() }
    }

    /// Takes back everything written since `mark`.
    #[inline]
    pub fn rewind(&mut self, mark: Mark) {
        self.bytes.truncate(mark.bytes);
        self.gaps.truncate(mark.gaps);
    }

    pub fn clear(&mut self) {
        self.rewind(Mark::default());
    }

    pub fn allocated_bytes(&self) -> usize {
        self.bytes.capacity()
    }

    /// The bytes between two marks, without deferred parts.
    #[inline]
    pub fn between(&self, range: &Range<Mark>) -> &[u8] {
        &self.bytes[range.start.bytes..range.end.bytes]
    }

    /// Moves a range of `source` here, less its first `skip_bytes`. Ranges must be taken in order;
    /// one that is left out is dropped.
    #[inline]
    pub fn take_from(&mut self, source: &mut Reply, range: &Range<Mark>, skip_bytes: usize) {
        let (from, to) = (range.start.bytes + skip_bytes, self.bytes.len());
        self.raw(&source.bytes[from..range.end.bytes]);
        if range.end.gaps > range.start.gaps {
            // A gap always follows a header of its own reply, so it lies past the range's start.
            let earlier = source.gaps.partition_point(|gap| gap.at <= range.start.bytes);
            let taken = source.gaps.drain(..earlier + range.end.gaps - range.start.gaps);
            self.gaps.extend(taken.skip(earlier).map(|gap| Gap { at: gap.at - from + to, ..gap }));
        }
    }

    /// Moves all of `source` here.
    pub fn append(&mut self, mut source: Reply) {
        let all = Mark::default()..source.mark();
        self.take_from(&mut source, &all, 0);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn counts_of_every_length_are_spelled_in_decimal() {
        let mut rng = fastrand::Rng::with_seed(1);
        let edges = (1..12).flat_map(|power| [10usize.pow(power) - 1, 10usize.pow(power)]);
        for number in
            (0..11_000).chain(edges).chain((0..50_000).map(|_| rng.usize(..) >> rng.u32(30..50)))
        {
            let mut reply = super::Reply::default();
            reply.count(number);
            assert_eq!(reply.bytes, format!(":{number}\r\n").as_bytes());
        }
    }
}

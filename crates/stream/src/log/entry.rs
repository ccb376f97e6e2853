//! One entry as a walk shows it, and its RESP form.

use std::cell::Cell;

use super::block::{CHECKED, Reader};
use super::column::Column;
use super::decimal::{Decimal, PRINT_BYTES, print_integer};
use super::word::{RowWords, Stored, Word};
use crate::EntryId;

/// Room for an entry's opening: two array headers and an ID.
const OPENING_BYTES: usize = 80;
const NUMBER_BYTES: usize = PRINT_BYTES + SHORT_HEADER_BYTES;
/// The headers of bulk strings of under 10 and under 100 bytes.
const SHORT_HEADER_BYTES: usize = 4;
const LONG_HEADER_BYTES: usize = 5;

/// `'b` is the block's lifetime, and `'a` the visit's.
pub struct Entry<'a, 'b> {
    id: EntryId,
    source: Source<'a, 'b>,
}

enum Source<'a, 'b> {
    Tail(RowWords<'a>),
    Block(&'a Reader<'b>, usize),
}

impl<'a, 'b> Entry<'a, 'b> {
    #[inline]
    pub(super) fn in_tail(id: EntryId, words: RowWords<'a>) -> Self {
        Self { id, source: Source::Tail(words) }
    }

    #[inline]
    pub(super) fn in_block(id: EntryId, reader: &'a Reader<'b>, row: usize) -> Self {
        Self { id, source: Source::Block(reader, row) }
    }

    #[inline]
    pub fn id(&self) -> EntryId {
        self.id
    }

    /// Whether the entry may be so big that a reply should send it piece by piece. Any other takes
    /// at most a few hundred kilobytes as RESP.
    #[inline]
    pub fn is_large(&self) -> bool {
        matches!(self.source, Source::Block(reader, _) if reader.is_large)
    }

    /// Field, value, field, value, and so on.
    #[inline(always)]
    pub fn words(&self) -> Words<'a> {
        match self.source {
            Source::Tail(rest) => Words { columns: &[], row: 0, text: &[], rest },
            Source::Block(reader, row) => {
                let (values, text) = reader.values();
                let count = values.word_count(row);
                let columns = &values.columns[..count.min(values.columns.len())];
                let mut rest = RowWords { len: count - columns.len(), ..RowWords::default() };
                if rest.len > 0 {
                    rest.words = values.overflow(row, text).expect(CHECKED);
                }
                Words { columns, row, text, rest }
            }
        }
    }

    /// Appends `[id, [field, value, ...]]`, which is the same in RESP2 and RESP3.
    pub fn write_resp(&self, out: &mut Vec<u8>) {
        self.write_resp_with(out, 0);
    }

    /// Like [`Self::write_resp`], but announces up to seven more elements for the caller to add.
    pub fn write_resp_with(&self, out: &mut Vec<u8>, more_elements: u8) {
        debug_assert!(more_elements <= 7);
        let words = self.words();
        let start = make_room::<OPENING_BYTES>(out);
        let room = &mut out[start..start + OPENING_BYTES];
        room[..4].copy_from_slice(&[b'*', b'2' + more_elements, b'\r', b'\n']);
        let len = print_id(&mut room[4 + LONG_HEADER_BYTES..], self.id);
        let at = 4 + frame(&mut room[4..], LONG_HEADER_BYTES, len);
        let end = start + at + print_header(&mut room[at..], b'*', words.len());
        out.truncate(end);
        for column in words.columns {
            write_word(out, column.get(words.row, words.text).expect(CHECKED));
        }
        for word in words.rest {
            write_word(out, word);
        }
    }
}

impl EntryId {
    /// Appends the ID as a bulk string.
    #[inline]
    pub fn write_resp(self, out: &mut Vec<u8>) {
        let start = make_room::<OPENING_BYTES>(out);
        let room = &mut out[start..start + OPENING_BYTES];
        let len = print_id(&mut room[LONG_HEADER_BYTES..], self);
        let end = start + frame(room, LONG_HEADER_BYTES, len);
        out.truncate(end);
    }
}

#[derive(Clone)]
pub struct Words<'a> {
    columns: &'a [Column<'a>],
    row: usize,
    text: &'a [u8],
    rest: RowWords<'a>,
}

impl<'a> Iterator for Words<'a> {
    type Item = Word<'a>;

    #[inline]
    fn next(&mut self) -> Option<Word<'a>> {
        match self.columns.split_off_first() {
            Some(column) => column.get(self.row, self.text).map(Word::from),
            None => self.rest.next().map(Word::from),
        }
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.columns.len() + self.rest.len;
        (len, Some(len))
    }
}

impl ExactSizeIterator for Words<'_> {}

#[inline(always)]
fn write_word(out: &mut Vec<u8>, word: Stored) {
    match word {
        Stored::Number(number) => write_number(out, number),
        Stored::Text(text) if text.len() <= 8 => write_short_text(out, text),
        Stored::Text(text) => {
            out.reserve(text.len() + PRINT_BYTES);
            let start = make_room::<PRINT_BYTES>(out);
            let end = start + print_header(&mut out[start..], b'$', text.len());
            out.truncate(end);
            out.extend_from_slice(text);
            out.extend_from_slice(b"\r\n");
        }
    }
}

#[inline(always)]
fn write_number(out: &mut Vec<u8>, number: Decimal) {
    let start = make_room::<NUMBER_BYTES>(out);
    let room = &mut out[start..start + NUMBER_BYTES];
    let len = number.print(&mut room[SHORT_HEADER_BYTES..]);
    let end = start + frame(room, SHORT_HEADER_BYTES, len);
    out.truncate(end);
}

/// Copies up to eight bytes in overlapping moves rather than by a call to `memcpy`.
#[inline(always)]
fn write_short_text(out: &mut Vec<u8>, text: &[u8]) {
    let (start, len) = (make_room::<16>(out), text.len());
    let room = &mut out[start..start + 16];
    let body = &mut room[SHORT_HEADER_BYTES..];
    if len >= 4 {
        body[..4].copy_from_slice(&text[..4]);
        body[len - 4..len].copy_from_slice(&text[len - 4..]);
    } else if len > 0 {
        [0, len / 2, len - 1].into_iter().for_each(|at| body[at] = text[at]);
    }
    let end = start + frame(room, SHORT_HEADER_BYTES, len);
    out.truncate(end);
}

/// Adds bytes to print into and returns where they start. The caller cuts off what it doesn't use.
#[inline(always)]
fn make_room<const BYTES: usize>(out: &mut Vec<u8>) -> usize {
    let start = out.len();
    out.extend_from_slice(&[0; BYTES]);
    start
}

/// Makes a bulk string of the `len` bytes, under 100, that were printed at `at`. They move if the
/// header turns out not to end there.
#[inline(always)]
fn frame(out: &mut [u8], at: usize, len: usize) -> usize {
    let header_bytes = if len < 10 { SHORT_HEADER_BYTES } else { LONG_HEADER_BYTES };
    if header_bytes != at {
        out.copy_within(at..at + len, header_bytes);
    }
    print_header(out, b'$', len);
    end_line(out, header_bytes + len)
}

#[inline(always)]
fn print_id(out: &mut [u8], id: EntryId) -> usize {
    thread_local! {
        /// Neighbouring IDs mostly share their milliseconds: the last ones, as text, and its length.
        static LAST_MS: Cell<(u64, [u8; MS_BYTES], usize)> = const { Cell::new((0, [b'0'; MS_BYTES], 1)) };
    }
    let (ms, text, mut dash) = LAST_MS.get();
    if ms == id.ms {
        out[..MS_BYTES].copy_from_slice(&text);
    } else {
        dash = print_integer(out, id.ms);
        LAST_MS.set((id.ms, *out.first_chunk().expect("room for an ID"), dash));
    }
    out[dash] = b'-';
    dash + 1 + print_integer(&mut out[dash + 1..], id.seq)
}

/// Below 100, touches no byte past the header.
#[inline(always)]
fn print_header(out: &mut [u8], kind: u8, number: usize) -> usize {
    let digit = |value: usize| b'0' + value as u8;
    out[0] = kind;
    let digits = match number {
        0..10 => {
            out[1] = digit(number);
            1
        }
        10..100 => {
            out[1..3].copy_from_slice(&[digit(number / 10), digit(number % 10)]);
            2
        }
        _ => print_integer(&mut out[1..], number as u64),
    };
    end_line(out, 1 + digits)
}

#[inline(always)]
fn end_line(out: &mut [u8], at: usize) -> usize {
    out[at..at + 2].copy_from_slice(b"\r\n");
    at + 2
}

/// Room for the twenty digits of any `u64`.
const MS_BYTES: usize = 24;

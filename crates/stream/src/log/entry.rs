//! One entry as a walk shows it, and its RESP form.

use super::block::{CHECKED, Reader};
use super::column::Column;
use super::decimal::{Decimal, PRINT_BYTES, print_integer};
use super::word::{RowWords, Stored, Word};
use crate::EntryId;

/// Room for an entry's opening: two array headers and an ID.
const OPENING_BYTES: usize = 96;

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
        write_in_place::<OPENING_BYTES>(out, |out| {
            out[..4].copy_from_slice(&[b'*', b'2' + more_elements, b'\r', b'\n']);
            let at = 4 + print_bulk::<5>(&mut out[4..], |out| print_id(out, self.id));
            at + print_header(&mut out[at..], b'*', words.len())
        });
        for column in words.columns {
            write_word(out, column.get(words.row, words.text).expect(CHECKED));
        }
        for word in words.rest {
            write_word(out, word);
        }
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
            write_in_place::<PRINT_BYTES>(out, |out| print_header(out, b'$', text.len()));
            out.extend_from_slice(text);
            out.extend_from_slice(b"\r\n");
        }
    }
}

#[inline(always)]
fn write_number(out: &mut Vec<u8>, number: Decimal) {
    write_in_place::<{ PRINT_BYTES + 16 }>(out, |out| {
        print_bulk::<4>(out, |out| number.print(out))
    });
}

/// Copies up to eight bytes in two overlapping moves rather than a call to `memcpy`.
#[inline(always)]
fn write_short_text(out: &mut Vec<u8>, text: &[u8]) {
    write_in_place::<16>(out, |out| {
        let len = text.len();
        out[..4].copy_from_slice(&[b'$', b'0' + len as u8, b'\r', b'\n']);
        if len >= 4 {
            out[4..8].copy_from_slice(&text[..4]);
            out[len..len + 4].copy_from_slice(&text[len - 4..]);
        } else if len > 0 {
            [0, len / 2, len - 1].into_iter().for_each(|at| out[4 + at] = text[at]);
        }
        end_line(out, 4 + len)
    });
}

/// Lets `print` fill up to `ROOM` bytes at the end of `out`, and keeps as many as it returns.
#[inline(always)]
fn write_in_place<const ROOM: usize>(out: &mut Vec<u8>, print: impl FnOnce(&mut [u8]) -> usize) {
    let start = out.len();
    out.extend_from_slice(&[0; ROOM]);
    let len = print(&mut out[start..start + ROOM]);
    out.truncate(start + len);
}

/// Frames a text of under 100 bytes whose length is known only once it is printed. The text moves
/// if the header turns out not to take `LIKELY_HEADER_BYTES`.
#[inline(always)]
fn print_bulk<const LIKELY_HEADER_BYTES: usize>(
    out: &mut [u8],
    print: impl FnOnce(&mut [u8]) -> usize,
) -> usize {
    let len = print(&mut out[LIKELY_HEADER_BYTES..]);
    let header_bytes = if len < 10 { 4 } else { 5 };
    if header_bytes != LIKELY_HEADER_BYTES {
        out.copy_within(LIKELY_HEADER_BYTES..LIKELY_HEADER_BYTES + len, header_bytes);
    }
    let at = print_header(out, b'$', len);
    end_line(out, at + len)
}

#[inline(always)]
fn print_id(out: &mut [u8], id: EntryId) -> usize {
    let dash = print_integer(out, id.ms);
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

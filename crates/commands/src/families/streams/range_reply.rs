//! Writes entries into a reply. What doesn't fit is written later, from a snapshot of the log.

use std::ops::ControlFlow::{self, Break, Continue};

use resp::{Deferred, Reply};
use stream::{Cursor, Entry, EntryId, Log};

use super::ids;

/// How much of a large entry is written at a time.
const PIECE_BYTES: usize = 256 << 10;
const CLAIM_ELEMENTS: u8 = 2;

/// The two numbers that follow each entry when XREADGROUP is given CLAIM.
#[derive(Clone, Copy, Default)]
pub struct ClaimDetails {
    pub idle_ms: i64,
    pub deliveries: u64,
}

#[derive(Clone, Copy)]
pub struct Range {
    pub first: EntryId,
    pub last: EntryId,
    /// The most entries to write: at least 1.
    pub limit: usize,
    pub is_reversed: bool,
    pub details: Option<ClaimDetails>,
}

/// How many entries a reply holds, deferred ones included, and the ID of the last.
#[derive(Clone, Copy, Default)]
pub struct Written {
    pub count: usize,
    pub last: EntryId,
}

impl Range {
    pub const ALL: Self = Self {
        first: EntryId::MIN,
        last: EntryId::MAX,
        limit: usize::MAX,
        is_reversed: false,
        details: None,
    };

    pub fn only(id: EntryId) -> Self {
        Self { first: id, last: id, limit: 1, ..Self::ALL }
    }

    /// The entries above `id`, which must not be the greatest ID.
    #[inline]
    pub fn after(id: EntryId, limit: usize) -> Self {
        Self { first: id.next().expect("an entry follows"), limit, ..Self::ALL }
    }

    pub fn write_array(self, log: &Log, reply: &mut Reply) {
        let header = reply.open_array();
        let written = self.write(log, &mut Cursor::default(), reply);
        reply.close(header, written.count);
    }

    /// Writes the entries as elements of an array that the caller has begun.
    #[inline(always)]
    pub fn write(self, log: &Log, cursor: &mut Cursor, reply: &mut Reply) -> Written {
        let mut written = Written::default();
        let unwritten = self.walk(log, cursor, |entry| {
            // Even a full reply takes one entry, which is cheaper than a snapshot.
            if entry.is_large() || written.count > 0 && reply.is_full() {
                return Break(Some(entry.id()));
            }
            self.write_entry(entry, reply);
            written = Written { count: written.count + 1, last: entry.id() };
            if written.count == self.limit { Break(None) } else { Continue(()) }
        });
        match unwritten.flatten() {
            None => written,
            Some(next) => self.defer(log, next, written.count, reply),
        }
    }

    #[cold]
    fn defer(mut self, log: &Log, next: EntryId, written: usize, reply: &mut Reply) -> Written {
        self.resume_at(next);
        let (low, high) = (log.count_before(self.first), log.len() - log.count_after(self.last));
        self.limit = (self.limit - written).min(high - low);
        let last_rank = if self.is_reversed { high - self.limit } else { low + self.limit - 1 };
        reply.defer(Rest { log: log.clone(), range: self, cursor: Cursor::default(), piece: None });
        Written { count: written + self.limit, last: log.id_at(last_rank).expect("counted") }
    }

    fn resume_at(&mut self, id: EntryId) {
        *if self.is_reversed { &mut self.last } else { &mut self.first } = id;
    }

    #[inline]
    fn walk<R>(
        self,
        log: &Log,
        cursor: &mut Cursor,
        visit: impl FnMut(&Entry) -> ControlFlow<R>,
    ) -> Option<R> {
        let ids = self.first..=self.last;
        if self.is_reversed { log.walk_back(ids, visit) } else { log.walk(ids, cursor, visit) }
    }

    #[inline]
    fn write_entry(&self, entry: &Entry, reply: &mut Reply) {
        entry.write_resp_with(reply.buffer(), self.more_elements());
        self.write_details(reply);
    }

    #[inline]
    fn more_elements(&self) -> u8 {
        self.details.map_or(0, |_| CLAIM_ELEMENTS)
    }

    #[inline]
    fn write_details(&self, reply: &mut Reply) {
        if let Some(ClaimDetails { idle_ms, deliveries }) = self.details {
            reply.integer(idle_ms);
            reply.integer(deliveries as i64);
        }
    }

    /// Writes the next piece of a large entry. Returns where the one after it starts, if any.
    fn write_piece(&self, entry: &Entry, from: Option<Piece>, out: &mut Reply) -> Option<Piece> {
        let words = entry.words();
        if from.is_none() {
            out.array(2 + usize::from(self.more_elements()));
            ids::write(out, entry.id());
            out.array(words.len());
        }
        let Piece { word: first_word, mut offset } = from.unwrap_or_default();
        // Each piece steps over the earlier words, so an entry of very many gets larger pieces.
        let end = out.buffer().len() + PIECE_BYTES.max(words.len());
        for (index, word) in words.enumerate().skip(first_word) {
            let Some(room @ 1..) = end.checked_sub(out.buffer().len()) else {
                return Some(Piece { word: index, offset });
            };
            if offset == 0 {
                out.bulk_header(word.len());
            }
            let piece_end = word.len().min(offset + room);
            out.raw(&word[offset..piece_end]);
            if piece_end < word.len() {
                return Some(Piece { word: index, offset: piece_end });
            }
            out.raw(b"\r\n");
            offset = 0;
        }
        self.write_details(out);
        None
    }
}

/// A position within a large entry.
#[derive(Clone, Copy, Default)]
struct Piece {
    word: usize,
    offset: usize,
}

struct Rest {
    log: Log,
    /// Its limit is the exact number of entries left.
    range: Range,
    cursor: Cursor,
    piece: Option<Piece>,
}

impl Deferred for Rest {
    fn write_more(&mut self, out: &mut Reply) -> bool {
        let Self { log, range, cursor, piece } = self;
        let start = out.mark();
        range.walk(log, cursor, |entry| {
            range.resume_at(entry.id());
            if out.is_full() && out.mark() != start {
                return Break(());
            }
            if entry.is_large() {
                *piece = range.write_piece(entry, *piece, out);
            } else {
                range.write_entry(entry, out);
            }
            range.limit -= usize::from(piece.is_none());
            if piece.is_some() || range.limit == 0 { Break(()) } else { Continue(()) }
        });
        range.limit > 0
    }
}

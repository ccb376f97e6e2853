//! A connection's replies on their way to the socket.

use std::collections::VecDeque;

use crate::{Mark, Reply};

/// Buffer space that a connection keeps once everything is sent.
const RETAINED_BYTES: usize = 32 << 10;

#[derive(Default)]
pub struct Output {
    pub reply: Reply,
    sent: usize,
    /// The current piece of a deferred reply, which goes out before `reply[sent..]`.
    piece: Reply,
    piece_sent: usize,
    /// The bytes from each offset on wait for that commit. Both rise from front to back.
    holds: VecDeque<(usize, u64)>,
}

impl Output {
    /// Holds back what follows `start` until [`release`](Self::release) reaches `commit`. Returns
    /// false if an earlier hold already sees to that.
    #[inline]
    pub fn hold(&mut self, start: Mark, commit: u64) -> bool {
        let is_needed = self.holds.back().is_none_or(|&(_, earlier)| earlier < commit);
        if is_needed {
            self.holds.push_back((start.bytes, commit));
        }
        is_needed
    }

    /// The latest commit that anything is held for, or 0.
    pub fn awaited_commit(&self) -> u64 {
        self.holds.back().map_or(0, |&(_, commit)| commit)
    }

    #[inline]
    pub fn release(&mut self, committed: u64) {
        while self.holds.pop_front_if(|(_, commit)| *commit <= committed).is_some() {}
    }

    /// Where the held bytes start. A deferred part right there belongs to the reply before them.
    #[inline]
    fn released_end(&self) -> usize {
        self.holds.front().map_or(self.reply.bytes.len(), |&(start, _)| start)
    }

    #[inline]
    pub fn is_sendable(&self) -> bool {
        self.sent < self.released_end() || self.is_at_gap() || !self.piece.bytes.is_empty()
    }

    #[inline]
    fn is_at_gap(&self) -> bool {
        self.reply.gaps.front().is_some_and(|gap| gap.at == self.sent)
    }

    /// The next bytes to send. Empty only when nothing is sendable.
    #[inline]
    pub fn unsent(&mut self) -> &[u8] {
        if self.piece.bytes.is_empty() && self.is_at_gap() {
            self.write_piece();
        }
        if !self.piece.bytes.is_empty() {
            return &self.piece.bytes[self.piece_sent..];
        }
        let end = self.reply.gaps.front().map_or(usize::MAX, |gap| gap.at).min(self.released_end());
        &self.reply.bytes[self.sent..end]
    }

    fn write_piece(&mut self) {
        // Neighbouring gaps and the bytes between them share a piece, and so a system call.
        let end = self.released_end();
        while !self.piece.is_full()
            && let Some(gap) = self.reply.gaps.front_mut().filter(|gap| gap.at <= end)
        {
            self.piece.raw(&self.reply.bytes[self.sent..gap.at]);
            self.sent = gap.at;
            self.piece.protocol = gap.protocol;
            if !gap.source.write_more(&mut self.piece) {
                self.reply.gaps.pop_front();
            }
        }
        debug_assert!(self.piece.gaps.is_empty(), "a deferred reply can't defer");
    }

    /// Records that the first `count` bytes of [`unsent`](Self::unsent) have left.
    #[inline]
    pub fn advance(&mut self, count: usize) {
        if self.piece.bytes.is_empty() {
            self.sent += count;
        } else {
            self.piece_sent += count;
            if self.piece_sent == self.piece.bytes.len() {
                self.piece.clear();
                self.piece_sent = 0;
            }
        }
        if self.is_empty() {
            self.sent = 0;
            self.holds.iter_mut().for_each(|(start, _)| *start = 0);
            self.reply.clear();
            for buffer in [&mut self.reply, &mut self.piece] {
                if buffer.allocated_bytes() > RETAINED_BYTES {
                    *buffer = Reply::new(buffer.protocol);
                }
            }
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.sent == self.reply.bytes.len()
            && self.reply.gaps.is_empty()
            && self.piece.bytes.is_empty()
    }

    /// Whether the client must read before more of its commands run.
    #[inline]
    pub fn is_backed_up(&self) -> bool {
        self.reply.is_full() || !self.reply.gaps.is_empty()
    }

    pub fn buffered_bytes(&self) -> usize {
        self.reply.bytes.len() - self.sent + self.piece.bytes.len() - self.piece_sent
    }

    /// Everything that is sendable, deferred parts included.
    pub fn drain(&mut self) -> Vec<u8> {
        let mut all = Vec::new();
        while self.is_sendable() {
            let before = all.len();
            all.extend_from_slice(self.unsent());
            self.advance(all.len() - before);
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Deferred, Frame};

    struct Countdown(i64);

    impl Deferred for Countdown {
        fn write_more(&mut self, out: &mut Reply) -> bool {
            out.integer(self.0);
            self.0 -= 1;
            self.0 > 0
        }
    }

    fn countdown(reply: &mut Reply, from: i64) {
        let header = reply.open_array();
        reply.defer(Countdown(from));
        reply.close(header, from as usize);
    }

    #[test]
    fn a_reply_leaves_exactly_when_it_and_all_before_it_are_released() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut output, mut committed) = (Output::default(), 0);
        let (mut held, mut due) = (VecDeque::new(), Vec::new());
        for _ in 0..30_000 {
            match rng.u8(..5) {
                0 => {
                    committed += rng.u64(..3);
                    output.release(committed);
                }
                1 | 2 => {
                    let (start, commit) = (output.reply.mark(), committed + rng.u64(..3));
                    let (from, is_deferred) = (rng.i64(1..4), rng.bool());
                    let mut alone = Output::default();
                    for reply in [&mut output.reply, &mut alone.reply] {
                        if is_deferred { countdown(reply, from) } else { reply.integer(from) }
                    }
                    if commit > committed {
                        output.hold(start, commit);
                    }
                    held.push_back((commit, alone.drain()));
                }
                _ if rng.bool() => assert_eq!(output.drain(), std::mem::take(&mut due)),
                _ => {
                    let unsent = output.unsent();
                    let count = unsent.len().min(rng.usize(1..9));
                    assert!(unsent[..count].iter().copied().eq(due.drain(..count)));
                    output.advance(count);
                }
            }
            while let Some((_, bytes)) = held.pop_front_if(|(commit, _)| *commit <= committed) {
                due.extend(bytes);
            }
            assert_eq!(output.is_sendable(), !due.is_empty());
        }
    }

    #[test]
    fn deferred_parts_keep_their_place_through_moves_and_short_writes() {
        let mut source = Reply::default();
        let ranges = [3, 12, 5, 90_000].map(|from| {
            let start = source.mark();
            countdown(&mut source, from);
            start..source.mark()
        });
        let mut output = Output::default();
        for index in [0, 1, 3] {
            output.reply.take_from(&mut source, &ranges[index], 0);
            output.reply.ok();
        }

        let (mut rng, mut wire) = (fastrand::Rng::with_seed(1), Vec::new());
        while !output.is_empty() {
            let unsent = output.unsent();
            let count = unsent.len().min(rng.usize(1..5_000));
            wire.extend_from_slice(&unsent[..count]);
            output.advance(count);
        }
        let mut wire = wire.as_slice();
        for from in [3, 12, 90_000] {
            let expected = Frame::Array((1..=from).rev().map(Frame::Integer).collect());
            assert_eq!(Frame::read(&mut wire).unwrap(), expected);
            assert_eq!(Frame::read(&mut wire).unwrap(), Frame::Status("OK".into()));
        }
        assert!(wire.is_empty());
    }
}

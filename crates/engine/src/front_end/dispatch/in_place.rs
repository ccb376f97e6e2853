//! Runs commands on the spot, on the bytes of the read buffer.
//!
//! A connection may use its thread's shard, and for a short input the shards of threads that are
//! asleep. It keeps them until the end of its stretch.

use resp::{Requests, Words};

use super::{BULKY_WEIGHT, Dispatcher, Travel};
use crate::batch::Access;
use crate::checkpoint::Tag;
use crate::route::{Plain, ShardSet};
use crate::station::Shard;

/// Longer input is worth waking other threads for.
pub(super) const MAX_BORROWING_BYTES: usize = 16 << 10;
/// Fewer keys than this have too few cache misses to overlap.
const MIN_WARMED_KEYS: usize = 4;

impl Dispatcher<'_> {
    /// Whether commands may run on a shard in place. If so, it is now held.
    #[inline(always)]
    pub(super) fn holds(&mut self, shard: usize) -> bool {
        self.travel == Travel::InPlace
            && self.errand.is_empty()
            && (self.seats[shard].is_some() || self.acquire(shard))
    }

    #[inline(never)]
    fn acquire(&mut self, index: usize) -> bool {
        let engine = self.engine;
        let is_free = index == self.thread || self.may_borrow && engine.post.is_asleep(index);
        let Some(shard) = is_free.then(|| engine.hold(index)).flatten() else { return false };
        if !self.held.is_empty() {
            // The shard may just have run later work, so all of them need a later stamp. That work
            // may also have parts that wait for the held shards, and would then be seen in part.
            let stamp = engine.stamp();
            if self.held.iter().chain([index]).any(|other| engine.stations[other].has_queue()) {
                engine.release(shard);
                self.may_borrow = false;
                return false;
            }
            self.stamp = stamp;
        }
        self.seats[index] = Some(shard);
        self.held.add(ShardSet::only(index));
        true
    }

    pub(super) fn release_shards(&mut self) {
        for index in std::mem::take(&mut self.held).iter() {
            let mut shard = self.seats[index].take().expect("it is held");
            shard.executor(self.engine, self.stamp, &mut self.errand).finish(self.weight);
            self.engine.release(shard);
        }
        self.rounds.add_errand(self.errand);
    }

    /// Runs the plain requests at the front, as far as nothing special stands in the way. Returns
    /// how many it has run, and their bytes.
    #[inline]
    pub(super) fn run_plain(
        &mut self,
        requests: &Requests,
        plain: &[Option<Plain>],
    ) -> (usize, usize) {
        // Its two passes pay only for a run of some length.
        if plain.iter().take(MIN_WARMED_KEYS).any(Option::is_none) {
            return (0, 0);
        }
        let (mut count, mut written_bytes) = (0, 0);
        for (plain, request) in plain.iter().zip(requests.clone()) {
            let Some(plain) = plain.as_ref().filter(|plain| self.holds(plain.shard)) else { break };
            count += 1;
            written_bytes += if plain.command.is_write { request.bytes } else { 0 };
        }
        let plain = &plain[..count];
        let is_admitted = written_bytes == 0 || self.admit(written_bytes) == Some(Access::Write);
        if count == 0 || !is_admitted || self.engine.ledger.is_full() {
            return (0, 0);
        }
        if count >= MIN_WARMED_KEYS {
            for index in self.held.iter() {
                let keys = plain.iter().flatten().filter(|plain| plain.shard == index);
                let shard = self.seats[index].as_ref().expect("it is held");
                shard.keyspace.warm(keys.map(|plain| (self.session.db, plain.key.1)));
            }
        }
        let (mut count, mut bytes) = (0, 0);
        for (plain, request) in plain.iter().flatten().zip(requests.clone()) {
            self.run_one(plain, request.words);
            (count, bytes) = (count + 1, bytes + request.bytes);
            if !self.has_room() || !self.errand.is_empty() {
                break;
            }
        }
        (count, bytes)
    }

    #[inline(always)]
    fn run_one(&mut self, plain: &Plain, words: Words) {
        let tag = Tag::new(self.session.client.id, *self.commands);
        let shard: &mut Shard = self.seats[plain.shard].as_mut().expect("it is held");
        let mut executor = shard.executor(self.engine, self.stamp, &mut self.errand);
        let rests_on =
            executor.run_plain(plain, self.session.db, tag, words, &mut self.output.reply);
        self.rests_on = self.rests_on.max(rests_on);
        *self.commands += 1;
        self.last_command = Some(plain.command.command.name);
        self.weight += 1 + if plain.command.is_bulky { BULKY_WEIGHT } else { 0 };
    }
}

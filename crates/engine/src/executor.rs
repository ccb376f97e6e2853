//! Runs commands on the shards that are held for them, under one stamp.

use std::time::Duration;

use commands::{Node, Run, Wait, respond};
use keyspace::{Db, Keyspace, Millis, Slot};
use resp::{Reply, Words};
use smallvec::SmallVec;

use crate::batch::Call;
use crate::checkpoint;
use crate::waiters::{Registration, Waiters};

/// Timers that a run may fire beyond one for each of its commands. Firing that many lets expiry
/// keep up with any rate of writes.
const SPARE_CHORES: usize = 256;

/// A command that found nothing and left watches instead.
pub(crate) struct Waiting {
    pub(crate) timeout: Option<Duration>,
    pub(crate) registrations: SmallVec<[Registration; 1]>,
}

pub(crate) struct Executor<'a> {
    pub(crate) node: &'a Node,
    /// In shard order, with `waiters` parallel to it.
    pub(crate) keyspaces: &'a mut [Box<Keyspace>],
    pub(crate) waiters: &'a mut [Waiters],
    pub(crate) now: Millis,
}

impl Executor<'_> {
    #[inline]
    pub(crate) fn run(
        &mut self,
        call: &Call,
        words: Words,
        reply: &mut Reply,
    ) -> Option<Box<Waiting>> {
        checkpoint::note_run(call.tag, self.keyspaces, self.now);
        let mut db = Db::new(self.keyspaces, usize::from(call.db), self.now);
        if let Some((position, slot)) = call.first_key {
            db = db.knowing(words.at(position as usize), slot);
        }
        let args = call.command.args(words);
        let mut waiting = None;
        match call.command.command.run {
            Run::Data(handler) => respond(reply, |reply| handler(&mut db, args, reply)),
            Run::Node(handler) => respond(reply, |reply| handler(self.node, &mut db, args, reply)),
            Run::Blocking(handler) => {
                if let Some(wait) = respond(reply, |reply| handler(&mut db, args, reply)) {
                    waiting = Some(self.register(call, wait));
                }
            }
            Run::Session(_) | Run::Container => unreachable!("it never leaves the front end"),
        }
        self.serve_waiters();
        waiting
    }

    fn register(&mut self, call: &Call, wait: Wait) -> Box<Waiting> {
        let ticket = call.ticket.as_ref().expect("routing saw that it may block");
        let registrations = wait.watches.into_iter().map(|watch| {
            let held = self.position(Slot::of(&watch.key).shard(self.node.shard_count()));
            let (db, keyspace) = (usize::from(call.db), &mut self.keyspaces[held]);
            self.waiters[held].register(keyspace, db, self.now, watch, ticket.clone())
        });
        Box::new(Waiting { timeout: wait.timeout, registrations: registrations.collect() })
    }

    pub(crate) fn cancel(&mut self, registration: &Registration) {
        let held = self.position(registration.shard);
        self.waiters[held].cancel(&mut self.keyspaces[held], registration);
    }

    /// Ends a run of `commands` commands with the timed work that has come due.
    #[inline]
    pub(crate) fn finish(mut self, commands: usize) {
        for (keyspace, waiters) in self.keyspaces.iter_mut().zip(self.waiters.iter_mut()) {
            if keyspace.next_chore() <= self.now {
                keyspace.run_chores(self.now, commands + SPARE_CHORES);
            }
            waiters.ring_alarms(keyspace, self.now, commands + SPARE_CHORES);
        }
        self.serve_waiters();
    }

    #[inline]
    fn serve_waiters(&mut self) {
        for (keyspace, waiters) in self.keyspaces.iter_mut().zip(self.waiters.iter_mut()) {
            if keyspace.has_changes() {
                waiters.serve(keyspace, self.now);
            }
        }
    }

    fn position(&self, shard: usize) -> usize {
        let found = self.keyspaces.binary_search_by_key(&shard, |keyspace| keyspace.shard());
        found.expect("a held shard")
    }
}

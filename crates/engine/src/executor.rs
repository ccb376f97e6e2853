//! Runs commands on the shards that are held for them, under one stamp.

use std::time::Duration;

use commands::{Caller, Context, Run, Wait, respond};
use keyspace::{Db, Group, Keyspace, Millis, Slot};
use resp::{Reply, Words};
use smallvec::SmallVec;

use crate::batch::{Access, Call};
use crate::checkpoint::{self, Tag};
use crate::long_run::Breath;
use crate::route::{Plain, ShardSet};
use crate::waiters::{Registration, Waiters};
use crate::{Engine, Ledger};

/// Timers that a run may fire beyond one for each of its commands. Firing that many lets expiry
/// keep up with any rate of writes.
const SPARE_CHORES: usize = 256;
/// How long expiry waits when the journal has no room for it.
const CHORE_PAUSE_MS: Millis = 10;

/// A command that found nothing and left watches instead.
pub(crate) struct Waiting {
    pub(crate) timeout: Option<Duration>,
    pub(crate) registrations: SmallVec<[Registration; 1]>,
}

/// What running a command came to, apart from its reply.
pub(crate) struct Ran {
    /// The reply may leave once this group is committed.
    pub(crate) rests_on: Group,
    pub(crate) waiting: Option<Box<Waiting>>,
}

pub(crate) struct Executor<'a> {
    pub(crate) engine: &'a Engine,
    /// In shard order, with `waiters` parallel to it.
    pub(crate) keyspaces: &'a mut [Box<Keyspace>],
    pub(crate) waiters: &'a mut [Waiters],
    pub(crate) now: Millis,
    /// The shards that woken clients need together. The caller must see that they are lent.
    pub(crate) errand: &'a mut ShardSet,
    /// Present where scripts may run.
    pub(crate) breath: Option<&'a Breath<'a>>,
}

impl Executor<'_> {
    #[inline(always)]
    pub(crate) fn run(&mut self, call: &mut Call, words: Words, reply: &mut Reply) -> Ran {
        checkpoint::note_run(call.tag, self.keyspaces, self.now);
        let mut db = Db::new(self.keyspaces, usize::from(call.db), self.now);
        if let Some((position, address)) = call.first_key {
            db = db.knowing(words.at(position as usize), address);
        }
        if call.access != Access::Write
            && (call.access == Access::Denied || self.engine.ledger.is_full())
        {
            db = db.without_deleting();
        }
        let args = call.command.args(words);
        let mut waiting = None;
        match call.command.command.run {
            Run::Data(handler) => respond(reply, |reply| handler(&mut db, args, reply)),
            Run::Node(handler) => {
                respond(reply, |reply| handler(&self.engine.node, &mut db, args, reply))
            }
            Run::Blocking(handler) => {
                if let Some(wait) = respond(reply, |reply| handler(&mut db, args, reply)) {
                    waiting = Some(self.register(call, wait));
                }
            }
            Run::Nesting(handler) => {
                let (engine, breath) = (self.engine, self.breath);
                let pause =
                    &|runaway| breath.iter().for_each(|breath| breath.breathe(engine, runaway));
                let session = call.session.as_deref_mut().expect("it came with the call");
                (session.now, session.is_nested) = (self.now, true);
                let mut context =
                    Context { node: &engine.node, session, db, caller: call.caller, pause };
                respond(reply, |reply| handler(&mut context, args, reply));
                breath.iter().for_each(|breath| breath.finish_command(engine));
            }
            Run::Session(_) | Run::Container => unreachable!("it never leaves the front end"),
        }
        let rests_on = self.conclude(call.caller);
        if let Some(caller) = call.caller.filter(|caller| caller.caches_reply_of(call.command)) {
            self.engine.node.hub.note_reads(&self.engine.node, caller, call.command, words);
        }
        Ran { rests_on, waiting }
    }

    /// As [`run`](Self::run), for an admitted command of a connection that tracks nothing.
    #[inline(always)]
    pub(crate) fn run_plain(
        &mut self,
        plain: &Plain,
        db: usize,
        tag: Tag,
        words: Words,
        reply: &mut Reply,
    ) -> Group {
        checkpoint::note_run(tag, self.keyspaces, self.now);
        let Run::Data(handler) = plain.command.command.run else { unreachable!("it is plain") };
        let (position, address) = plain.key;
        let mut db =
            Db::new(self.keyspaces, db, self.now).knowing(words.at(position as usize), address);
        respond(reply, |reply| handler(&mut db, plain.command.args(words), reply));
        self.conclude(None)
    }

    /// Tells others of what a command has done, and returns the group that its reply rests on.
    #[inline(always)]
    fn conclude(&mut self, caller: Option<Caller>) -> Group {
        let (mut rests_on, mut has_changes) = (0, false);
        for keyspace in self.keyspaces.iter_mut() {
            rests_on = keyspace.recorder.take_rests_on().max(rests_on);
            has_changes |= keyspace.has_changes() | keyspace.has_notices();
        }
        if has_changes {
            self.deliver_notices(caller);
            self.serve_waiters();
        }
        rests_on
    }

    #[cold]
    fn register(&mut self, call: &Call, wait: Wait) -> Box<Waiting> {
        let ticket = call.ticket.as_ref().expect("routing saw that it may block");
        let registrations = wait.watches.into_iter().map(|watch| {
            let held = self.position(Slot::of(&watch.key).shard(self.engine.node.shard_count()));
            let (db, keyspace) = (usize::from(call.db), &mut self.keyspaces[held]);
            self.waiters[held].register(keyspace, db, self.now, watch, ticket.clone())
        });
        Box::new(Waiting { timeout: wait.timeout, registrations: registrations.collect() })
    }

    pub(crate) fn cancel(&mut self, registration: &Registration) {
        let held = self.position(registration.shard);
        self.waiters[held].cancel(&mut self.keyspaces[held], registration);
    }

    /// Ends a run of `commands` commands with the timed work that has come due, and hands in all
    /// that it has recorded.
    #[inline]
    pub(crate) fn finish(mut self, commands: usize) {
        for (keyspace, waiters) in self.keyspaces.iter_mut().zip(self.waiters.iter_mut()) {
            if keyspace.next_chore() <= self.now {
                run_chores(&self.engine.ledger, keyspace, self.now, commands + SPARE_CHORES);
            }
            waiters.ring_alarms(keyspace, self.now, commands + SPARE_CHORES);
        }
        self.serve_waiters();
        self.keyspaces.iter_mut().for_each(|keyspace| self.engine.ledger.hand_in(keyspace));
    }

    /// Serving one waiter may ready another, on any of the shards.
    #[inline(never)]
    pub(crate) fn serve_waiters(&mut self) {
        while let Some(own) = self.keyspaces.iter().position(|keyspace| keyspace.has_changes()) {
            let shard_count = self.engine.node.shard_count();
            self.errand.add(self.waiters[own].serve(self.keyspaces, own, self.now, shard_count));
        }
        self.deliver_notices(None);
    }

    #[inline]
    fn deliver_notices(&mut self, writer: Option<Caller>) {
        if self.keyspaces.iter().any(|keyspace| keyspace.has_notices()) {
            let node = &self.engine.node;
            node.hub.deliver(node, &mut Db::new(self.keyspaces, 0, self.now), writer);
        }
    }

    fn position(&self, shard: usize) -> usize {
        let found = self.keyspaces.binary_search_by_key(&shard, |keyspace| keyspace.shard());
        found.expect("a held shard")
    }
}

/// Records that outran the journal's reserve could stall every reply behind them.
fn run_chores(ledger: &Ledger, keyspace: &mut Keyspace, now: Millis, budget: usize) {
    if !ledger.has_spare_credit() {
        return keyspace.put_off_chores(now + CHORE_PAUSE_MS);
    }
    let recorded = keyspace.recorder.tape.len();
    keyspace.run_chores(now, budget);
    ledger.charge((keyspace.recorder.tape.len() - recorded) as u64);
}

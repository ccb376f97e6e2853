//! A journal in memory, and the checks that replies are commitments and a crash leaves a prefix.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;

use commands::{Registry, Run, respond};
use fastrand::Rng;
use keyspace::record::{self, Scope, Scratch};
use keyspace::{Db, Group, Keyspace, Millis, Tape};
use resp::{Frame, Output, WordsBuf};

use super::hooks::pause;
use super::world::{World, take_replies};
use crate::Engine;

/// The records of the groups up to `through`, since the commit before.
pub(super) struct Commit {
    pub(super) through: Group,
    pub(super) records: Vec<u8>,
}

/// The journal's thread. It sleeps until the engine wakes it, so a lost wake-up stalls replies.
pub(super) fn serve(engine: &Engine, world: &World, mut rng: Rng, commits: &RefCell<Vec<Commit>>) {
    let (ledger, mut tapes) = (&engine.ledger, Vec::new());
    let park = || {
        world.is_journal_parked.store(true, Relaxed);
        while !world.is_journal_woken.swap(false, Relaxed) {
            pause();
        }
        world.is_journal_parked.store(false, Relaxed);
    };
    loop {
        while !ledger.is_commit_asked_for() {
            park();
        }
        // Now and then writes must wait, as they do when the disk falls behind.
        ledger.set_shut(rng.u8(..4) == 0);
        let through = ledger.begin_commit();
        while !ledger.is_settled(through) {
            park();
        }
        ledger.collect(&mut tapes);
        let late = Tape::merge(&tapes, ledger.committed());
        assert!(late.is_empty(), "anomaly: records came after their group was committed");
        let records = Tape::merge(&tapes, through).concat();
        tapes.iter_mut().for_each(|tape| tape.discard_through(through));
        (0..rng.u8(..40)).for_each(|_| pause());
        commits.borrow_mut().push(Commit { through, records });
        ledger.commit(through);
        ledger.set_shut(false);
        pause();
        engine.announce();
    }
}

/// What a restart would find.
pub(super) struct Recovered([Box<Keyspace>; 1]);

impl Recovered {
    pub(super) fn new() -> Self {
        Self([Box::new(Keyspace::new(0, 1, 0))])
    }

    pub(super) fn replay(&mut self, commit: &Commit) -> Result<(), String> {
        let ([keyspace], mut scratch) = (&mut self.0, Scratch::default());
        let outcome = record::split(&commit.records).try_for_each(|record| match record? {
            record if matches!(record.scope, Scope::Transfer { .. }) => {
                let moving = keyspace.replay_departure(&record)?;
                keyspace.replay_arrival(&record, moving)
            }
            record => keyspace.replay(&record, &mut scratch),
        });
        outcome.map_err(|_| format!("group {} doesn't replay", commit.through))
    }

    /// Runs a command, which gives null instead of blocking. `None` if it changes something.
    pub(super) fn read(&mut self, line: &str, now: Millis) -> Option<Frame> {
        let (words, changes) = (line.split(' ').collect::<WordsBuf>(), self.0[0].recorder.changes);
        let registered = Registry::get().resolve(words.words()).expect("a valid command");
        let (db, args) = (&mut Db::new(&mut self.0, 0, now), registered.args(words.words()));
        let (mut output, mut replies) = (Output::default(), Vec::new());
        respond(&mut output.reply, |reply| match registered.command.run {
            Run::Data(handler) => handler(db, args, reply),
            Run::Blocking(handler) => handler(db, args, reply).map(drop),
            _ => unreachable!("only commands on data leave a trace"),
        });
        take_replies(&mut output, &mut replies);
        let reply = replies.pop().unwrap_or(Frame::NullArray);
        (self.0[0].recorder.changes == changes).then_some(reply)
    }

    /// Deletes what has expired, so that reads after this change nothing.
    pub(super) fn expire(&mut self, now: Millis) {
        self.0[0].run_chores(now, usize::MAX);
    }
}

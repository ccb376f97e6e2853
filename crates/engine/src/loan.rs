//! Work that needs several shards at once.
//!
//! A loan stands in each of its shards' queues. A shard that reaches it is left with the loan, and
//! whichever thread brings the last one does the work. No thread waits, and since loans stand in
//! one order in all queues, none can deadlock.

use std::sync::Mutex;

use keyspace::{Keyspace, Millis};

use crate::batch::Batch;
use crate::executor::Executor;
use crate::long_run::{self, Breath};
use crate::route::ShardSet;
use crate::station::{Shard, Stamp};
use crate::{Engine, Ledger};

pub(crate) type Task = Box<dyn FnOnce(&mut [Box<Keyspace>], &Ledger) + Send>;

pub(crate) enum Purpose {
    Commands(Box<Batch>),
    /// Work for the node itself, such as a snapshot. It must record nothing, having no pin.
    Task(Task),
}

pub(crate) struct Loan {
    shard_count: usize,
    gathering: Mutex<Option<Gathered>>,
}

pub(crate) struct Gathered {
    purpose: Purpose,
    shards: Vec<Shard>,
}

impl Loan {
    pub(crate) fn new(purpose: Purpose, shard_count: usize) -> Self {
        let gathered = Gathered { purpose, shards: Vec::with_capacity(shard_count) };
        Self { shard_count, gathering: Mutex::new(Some(gathered)) }
    }

    /// Hands a shard over. The last one to do so gets them all.
    pub(crate) fn arrive(&self, shard: Shard) -> Option<Gathered> {
        let mut gathering = self.gathering.lock().expect("no panic");
        gathering.as_mut().expect("a loan runs once").shards.push(shard);
        gathering.take_if(|gathered| gathered.shards.len() == self.shard_count)
    }
}

impl Gathered {
    /// Does the work, and gives the shards back.
    pub(crate) fn run(self, engine: &Engine, stamp: Stamp) {
        if matches!(&self.purpose, Purpose::Commands(batch) if batch.may_run_long) {
            let engine = engine.itself.upgrade().expect("it is in use");
            long_run::start(move |breath| self.work(&engine, stamp, Some(breath)));
        } else {
            self.work(engine, stamp, None);
        }
    }

    fn work(mut self, engine: &Engine, stamp: Stamp, breath: Option<&Breath>) {
        let now = self.shards.iter().map(|shard| shard.time).fold(stamp.time, Millis::max);
        self.shards.sort_unstable_by_key(|shard| shard.keyspace.shard());
        let parts = self.shards.into_iter().map(|shard| (shard.keyspace, shard.waiters));
        let (mut keyspaces, mut waiters): (Vec<_>, Vec<_>) = parts.unzip();
        keyspaces.iter_mut().for_each(|keyspace| keyspace.recorder.advance_to(stamp.group));
        match self.purpose {
            Purpose::Commands(mut batch) => {
                let (keyspaces, waiters, errand) =
                    (&mut keyspaces, &mut waiters, &mut ShardSet::default());
                waiters
                    .iter_mut()
                    .zip(keyspaces.iter_mut())
                    .for_each(|(w, keyspace)| w.retry_stuck(keyspace));
                let mut executor = Executor { engine, keyspaces, waiters, now, errand, breath };
                executor.serve_waiters();
                batch.run(executor);
                engine.send_back(batch, *errand);
            }
            Purpose::Task(task) => {
                task(&mut keyspaces, &engine.ledger);
                keyspaces.iter_mut().for_each(|keyspace| engine.ledger.hand_in(keyspace));
            }
        }
        for (keyspace, waiters) in keyspaces.into_iter().zip(waiters) {
            engine.release(Box::new(Shard { keyspace, waiters, time: now, stalled: None }));
        }
    }
}

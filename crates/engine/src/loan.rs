//! Work that needs several shards at once.
//!
//! A loan stands in each of its shards' queues. A shard that reaches it is left with the loan, and
//! whichever thread brings the last one runs the commands. No thread waits, and since loans stand
//! in one order in all queues, none can deadlock.

use std::sync::Mutex;

use commands::Node;
use keyspace::Millis;

use crate::batch::Batch;
use crate::executor::Executor;
use crate::station::Shard;

pub(crate) struct Loan {
    shard_count: usize,
    gathering: Mutex<Option<Gathered>>,
}

pub(crate) struct Gathered {
    batch: Box<Batch>,
    shards: Vec<Shard>,
}

impl Loan {
    pub(crate) fn new(batch: Box<Batch>, shard_count: usize) -> Self {
        let gathered = Gathered { batch, shards: Vec::with_capacity(shard_count) };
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
    pub(crate) fn run(
        mut self,
        node: &Node,
        stamp: Millis,
    ) -> (Box<Batch>, impl Iterator<Item = Shard> + use<>) {
        let now = self.shards.iter().map(|shard| shard.time).fold(stamp, Millis::max);
        self.shards.sort_unstable_by_key(|shard| shard.keyspace.shard());
        let parts = self.shards.into_iter().map(|shard| (shard.keyspace, shard.waiters));
        let (mut keyspaces, mut waiters): (Vec<_>, Vec<_>) = parts.unzip();
        self.batch.run(Executor { node, keyspaces: &mut keyspaces, waiters: &mut waiters, now });
        let join = move |(keyspace, waiters)| Shard { keyspace, waiters, time: now, stalled: None };
        (self.batch, keyspaces.into_iter().zip(waiters).map(join))
    }
}

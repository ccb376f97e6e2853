//! Replays records on a thread for each shard.
//!
//! Every thread sees every record, in the same order, and applies those of its own slots. A
//! rename or copy passes its value from one thread to another.

use std::sync::Arc;
use std::thread;

use crossbeam_channel::{Receiver, Sender};
use keyspace::record::{self, BadRecord, Record, Scope, Scratch};
use keyspace::{Keyspace, Moving};

use crate::load::Chunk;
use crate::{Error, Result};

/// How far reading may run ahead of the slowest shard.
const QUEUED_CHUNKS: usize = 16;

struct Worker {
    keyspace: Keyspace,
    scratch: Scratch,
    /// One channel to and from each shard keeps each pair's renames in order.
    departures: Vec<Sender<Moving>>,
    arrivals: Vec<Receiver<Moving>>,
}

/// Runs `read`, which passes chunks to the function that it is given.
pub(crate) fn in_parallel<T>(
    shards: usize,
    read: impl FnOnce(&mut dyn FnMut(Chunk) -> Result) -> Result<T>,
) -> Result<(Vec<Keyspace>, T)> {
    let new = |shard| Worker {
        keyspace: Keyspace::new(shard, shards, 0),
        scratch: Scratch::default(),
        departures: Vec::new(),
        arrivals: Vec::new(),
    };
    let mut workers: Vec<_> = (0..shards).map(new).collect();
    for (from, to) in (0..shards).flat_map(|from| (0..shards).map(move |to| (from, to))) {
        let (sender, receiver) = crossbeam_channel::unbounded();
        workers[from].departures.push(sender);
        workers[to].arrivals.push(receiver);
    }
    thread::scope(|scope| {
        let spawn = |worker: Worker| {
            let (queue, chunks) = crossbeam_channel::bounded(QUEUED_CHUNKS);
            (queue, scope.spawn(move || worker.run(chunks)))
        };
        let (queues, threads): (Vec<_>, Vec<_>) = workers.into_iter().map(spawn).unzip();
        let outcome = read(&mut |chunk| {
            let chunk = Arc::new(chunk);
            // A worker that has stopped is heard from below.
            queues.iter().for_each(|queue| drop(queue.send(chunk.clone())));
            Ok(())
        });
        drop(queues);
        let results = threads.into_iter().map(|thread| thread.join().expect("no panic"));
        let (keyspaces, failures): (Vec<_>, Vec<_>) = results.unzip();
        match failures.into_iter().flatten().min_by_key(|(chunk, offset)| (chunk.id, *offset)) {
            Some((chunk, offset)) => Err(Error::Damaged {
                path: chunk.path.clone(),
                offset,
                problem: "a record makes no sense",
            }),
            None => Ok((keyspaces, outcome?)),
        }
    })
}

impl Worker {
    /// Stops at the first frame that it can't apply, and returns where that is.
    fn run(mut self, chunks: Receiver<Arc<Chunk>>) -> (Keyspace, Option<(Arc<Chunk>, u64)>) {
        let failure = chunks.iter().find_map(|chunk| {
            let mut fails =
                |records| record::split(records).try_for_each(|r| self.apply(&r?)).is_err();
            let (offset, _) = chunk.frames().find(|&(_, records)| fails(records))?;
            Some((chunk.clone(), offset))
        });
        (self.keyspace, failure)
    }

    #[inline]
    fn apply(&mut self, record: &Record) -> std::result::Result<(), BadRecord> {
        let (own, shards) = (self.keyspace.shard(), self.arrivals.len());
        match record.scope {
            Scope::Slot(slot) if slot.shard(shards) != own => Ok(()),
            Scope::Slot(_) | Scope::AllSlots => self.keyspace.replay(record, &mut self.scratch),
            Scope::Transfer { from, to } => {
                let (from, to) = (from.shard(shards), to.shard(shards));
                if from == own {
                    let moving = self.keyspace.replay_departure(record)?;
                    self.departures[to].send(moving).map_err(|_| BadRecord)?;
                }
                if to == own {
                    let moving = self.arrivals[from].recv().map_err(|_| BadRecord)?;
                    self.keyspace.replay_arrival(record, moving)?;
                }
                Ok(())
            }
        }
    }
}

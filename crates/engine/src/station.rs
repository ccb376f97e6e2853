//! A shard, its queue, and the guard that says who may run it.

use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering, fence};

use crossbeam_channel::{Receiver, Sender};
use crossbeam_utils::atomic::AtomicCell;
use keyspace::{Group, Keyspace, Millis};

use crate::Engine;
use crate::batch::Batch;
use crate::checkpoint::pause;
use crate::executor::Executor;
use crate::loan::Loan;
use crate::route::ShardSet;
use crate::waiters::Waiters;

/// When work takes effect. Neither part ever goes backwards on a shard.
#[derive(Clone, Copy)]
pub(crate) struct Stamp {
    pub(crate) time: Millis,
    pub(crate) group: Group,
}

/// Holds back work for several shards until all of it is queued, and then gives it one stamp.
/// That moment is the work's place in the node's order.
#[derive(Default)]
pub(crate) struct Gate(std::sync::OnceLock<Stamp>);

impl Gate {
    pub(crate) fn open(&self, stamp: Stamp) {
        self.0.get_or_init(|| stamp);
    }
}

pub(crate) enum Start {
    At(Stamp),
    After(Arc<Gate>),
}

impl Start {
    /// The stamp, once the work may start.
    pub(crate) fn stamp(&self) -> Option<Stamp> {
        match self {
            Self::At(stamp) => Some(*stamp),
            Self::After(gate) => gate.0.get().copied(),
        }
    }
}

pub(crate) enum Work {
    Run(Box<Batch>),
    Lend(Arc<Loan>),
}

pub(crate) struct Job {
    pub(crate) start: Start,
    pub(crate) work: Work,
}

pub(crate) struct Shard {
    pub(crate) keyspace: Box<Keyspace>,
    pub(crate) waiters: Waiters,
    /// The latest stamp that ran here.
    pub(crate) time: Millis,
    /// The front of the queue, while its gate is shut.
    pub(crate) stalled: Option<Job>,
}

impl Shard {
    #[inline]
    pub(crate) fn executor<'a>(
        &'a mut self,
        engine: &'a Engine,
        stamp: Stamp,
        errand: &'a mut ShardSet,
    ) -> Executor<'a> {
        self.time = self.time.max(stamp.time);
        self.keyspace.recorder.advance_to(stamp.group);
        let keyspaces = slice::from_mut(&mut self.keyspace);
        Executor {
            engine,
            keyspaces,
            waiters: slice::from_mut(&mut self.waiters),
            now: self.time,
            errand,
            breath: None,
        }
    }
}

pub(crate) struct Station {
    /// The guard is the shard itself: whoever takes it out holds it. Nobody ever waits for it.
    shard: AtomicCell<Option<Box<Shard>>>,
    /// Bounded by admission: a connection has one flight at a time.
    queue: (Sender<Job>, Receiver<Job>),
    /// The queue has work that no holder has yet looked at.
    pending: AtomicBool,
    /// When the shard's next timer is due.
    pub(crate) due: AtomicI64,
}

impl Station {
    pub(crate) fn new(keyspace: Keyspace) -> Self {
        let (keyspace, waiters) = (Box::new(keyspace), Waiters::default());
        let shard = Shard { keyspace, waiters, time: 0, stalled: None };
        Self {
            shard: AtomicCell::new(Some(Box::new(shard))),
            queue: crossbeam_channel::unbounded(),
            pending: AtomicBool::new(false),
            due: AtomicI64::new(Millis::MAX),
        }
    }

    pub(crate) fn enqueue(&self, job: Job) {
        pause();
        self.queue.0.send(job).expect("the station holds both ends");
    }

    /// Says that queued work may start. The fence pairs with the one in [`put_back`]: either the
    /// caller can take the shard next, or its holder sees the flag.
    ///
    /// [`put_back`]: Self::put_back
    pub(crate) fn mark_pending(&self) {
        pause();
        self.pending.store(true, Ordering::SeqCst);
        fence(Ordering::SeqCst);
    }

    #[inline]
    pub(crate) fn is_pending(&self) -> bool {
        self.pending.load(Ordering::SeqCst)
    }

    pub(crate) fn has_queue(&self) -> bool {
        !self.queue.1.is_empty()
    }

    /// Takes the shard, and with it the duty to run its queue.
    #[inline]
    pub(crate) fn take(&self) -> Option<Box<Shard>> {
        pause();
        let shard = self.shard.take()?;
        pause();
        if self.is_pending() {
            self.pending.store(false, Ordering::SeqCst);
        }
        Some(shard)
    }

    #[inline]
    pub(crate) fn next_job(&self, shard: &mut Shard) -> Option<Job> {
        pause();
        shard.stalled.take().or_else(|| self.queue.1.try_recv().ok())
    }

    /// Returns whether the shard's owner must be called, for new work or an earlier timer.
    #[inline]
    pub(crate) fn put_back(&self, shard: Box<Shard>) -> bool {
        let due = shard.keyspace.next_chore().min(shard.waiters.next_alarm());
        let is_sooner =
            due != self.due.load(Ordering::SeqCst) && due < self.due.swap(due, Ordering::SeqCst);
        pause();
        self.shard.store(Some(shard));
        fence(Ordering::SeqCst);
        pause();
        is_sooner || self.is_pending()
    }
}

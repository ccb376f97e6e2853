//! What the threads share: the shards, the order of work that spans them, and each other's mail.

use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex, Weak};

use commands::Node;
use crossbeam_channel::{Receiver, Sender};
use crossbeam_utils::CachePadded;
use keyspace::{Keyspace, Millis};

use crate::batch::Batch;
use crate::checkpoint::{self, pause};
use crate::loan::{Loan, Purpose};
use crate::route::ShardSet;
use crate::station::{Gate, Job, Shard, Stamp, Start, Station, Work};
use crate::{ConnectionId, Environment, Ledger, MAX_SHARDS};

/// Jobs that one thread runs before it puts a shard back and tends its own sockets.
const MAX_JOBS_PER_HOLD: usize = 64;

const AWAKE: u8 = 0;
/// Awake, and must take another turn before it sleeps.
const CALLED: u8 = 1;
const ASLEEP: u8 = 2;

pub(crate) enum Mail {
    Done(Box<Batch>),
    /// Another thread has answered, killed or sent a message to this connection.
    Attend(ConnectionId),
}

/// How the others reach one thread.
struct Mailbox {
    /// Bounded by the thread's own batches and connections.
    mail: (Sender<Mail>, Receiver<Mail>),
    state: AtomicU8,
}

/// The threads' mailboxes. Clients hold these, but not the engine that holds the clients.
pub(crate) struct Post {
    pub(crate) environment: Box<dyn Environment>,
    mailboxes: Box<[CachePadded<Mailbox>]>,
}

impl Post {
    pub(crate) fn send(&self, thread: usize, mail: Mail) {
        pause();
        self.mailboxes[thread].mail.0.send(mail).expect("the mailbox holds both ends");
        self.call(thread);
    }

    pub(crate) fn receive(&self, thread: usize) -> Option<Mail> {
        pause();
        self.mailboxes[thread].mail.1.try_recv().ok()
    }

    /// Makes a thread take another turn. Only a sleeping one costs a system call.
    pub(crate) fn call(&self, thread: usize) {
        pause();
        if self.mailboxes[thread].state.swap(CALLED, Ordering::SeqCst) == ASLEEP {
            self.environment.wake(thread);
        }
    }

    /// Forgets the calls so far. The thread must then look at all that it could be called for.
    pub(crate) fn answer_calls(&self, thread: usize) {
        self.mailboxes[thread].state.swap(AWAKE, Ordering::SeqCst);
    }

    pub(crate) fn is_called(&self, thread: usize) -> bool {
        self.mailboxes[thread].state.load(Ordering::Relaxed) == CALLED
    }

    pub(crate) fn is_asleep(&self, thread: usize) -> bool {
        self.mailboxes[thread].state.load(Ordering::Relaxed) == ASLEEP
    }

    pub(crate) fn try_sleep(&self, thread: usize) -> bool {
        pause();
        let state = &self.mailboxes[thread].state;
        state.compare_exchange(AWAKE, ASLEEP, Ordering::SeqCst, Ordering::SeqCst) != Err(CALLED)
    }
}

pub struct Engine {
    pub node: Node,
    pub ledger: Ledger,
    pub(crate) itself: Weak<Self>,
    pub(crate) post: Arc<Post>,
    pub(crate) stations: Box<[CachePadded<Station>]>,
    /// Puts work that spans shards in the same order in all their queues.
    publish_lock: CachePadded<Mutex<()>>,
}

impl Engine {
    pub fn new(node: Node, environment: impl Environment + 'static, seed: u64) -> Arc<Self> {
        let count = node.shard_count();
        assert!((1..=MAX_SHARDS).contains(&count));
        let mailbox = |_| Mailbox { mail: crossbeam_channel::unbounded(), state: AWAKE.into() };
        let (audience, is_clustered) = (node.hub.audience.clone(), node.topology.is_some());
        let station = |shard| {
            let mut keyspace = Keyspace::new(shard, count, seed ^ shard as u64);
            keyspace.observers.audience = audience.clone();
            keyspace.is_clustered = is_clustered;
            Station::new(keyspace)
        };
        let mailboxes = (0..count).map(mailbox).map(CachePadded::new).collect();
        Arc::new_cyclic(|itself| Self {
            node,
            itself: itself.clone(),
            ledger: Ledger::new(count),
            post: Arc::new(Post { environment: Box::new(environment), mailboxes }),
            stations: (0..count).map(station).map(CachePadded::new).collect(),
            publish_lock: CachePadded::default(),
        })
    }

    #[inline]
    pub fn now(&self) -> Millis {
        self.post.environment.now()
    }

    #[inline]
    pub(crate) fn stamp(&self) -> Stamp {
        Stamp { time: self.now(), group: self.ledger.open_group() }
    }

    /// Calls the threads that wait for a commit, or for their writes to be admitted.
    pub fn announce(&self) {
        self.ledger.relieve().for_each(|thread| self.post.call(thread));
    }

    /// Runs `task` on all shards at one point of the order, and waits for it. It is for threads
    /// that have no front end.
    pub fn with_all_shards<T: Send + 'static>(
        &self,
        task: impl FnOnce(&mut [Box<Keyspace>], &Ledger) -> T + Send + 'static,
    ) -> T {
        let (result, receiver) = crossbeam_channel::bounded(1);
        self.lend_all(Purpose::Task(Box::new(move |held, ledger| {
            drop(result.send(task(held, ledger)))
        })));
        receiver.recv().expect("a loan always runs")
    }

    pub(crate) fn lend_all(&self, purpose: Purpose) {
        let shards = 0..self.stations.len();
        let loan = Arc::new(Loan::new(purpose, shards.len()));
        self.publish_together(shards.clone().map(|shard| (shard, Work::Lend(loan.clone()))));
        // A borrower runs clients' commands too, which is no work for a background thread.
        shards.for_each(|shard| self.hand_over(shard));
    }

    /// Queues work for one shard. It needs no lock, and may start at once.
    pub(crate) fn publish_one(&self, shard: usize, work: Work) {
        self.stations[shard].enqueue(Job { start: Start::At(self.stamp()), work });
    }

    /// Queues work for several shards as one step of the node's order.
    pub(crate) fn publish_together(&self, parts: impl Iterator<Item = (usize, Work)>) {
        let gate = Arc::new(Gate::default());
        let _in_order = checkpoint::lock(&self.publish_lock);
        for (shard, work) in parts {
            self.stations[shard].enqueue(Job { start: Start::After(gate.clone()), work });
        }
        pause();
        gate.open(self.stamp());
    }

    /// Follows publishing: leaves the work to the shard's owner.
    pub(crate) fn hand_over(&self, shard: usize) {
        self.stations[shard].mark_pending();
        self.post.call(shard);
    }

    /// Follows publishing: runs the work on this thread, unless another one holds the shard.
    pub(crate) fn borrow(&self, shard: usize) {
        self.stations[shard].mark_pending();
        self.attend(shard);
    }

    /// The owner's duty in each turn: the work that others have left.
    pub(crate) fn tend(&self, shard: usize) {
        if self.stations[shard].is_pending() {
            self.attend(shard);
        }
    }

    /// Whether the owner must now send its shard a batch, if only an empty one, to fire timers.
    pub(crate) fn take_due_timer(&self, shard: usize) -> bool {
        let is_due = self.next_timer(shard).is_some_and(|due| due <= self.now());
        if is_due {
            // Whoever next puts the shard back sets this anew.
            self.stations[shard].due.store(Millis::MAX, Ordering::SeqCst);
        }
        is_due
    }

    pub(crate) fn next_timer(&self, shard: usize) -> Option<Millis> {
        Some(self.stations[shard].due.load(Ordering::SeqCst)).filter(|&due| due < Millis::MAX)
    }

    fn attend(&self, shard: usize) {
        if let Some(held) = self.hold(shard) {
            self.release(held);
        }
    }

    /// Takes a shard and runs its queue. Returns it only if that left the queue empty, so that
    /// whatever the caller runs on it comes after all that was published before.
    #[inline]
    pub(crate) fn hold(&self, index: usize) -> Option<Box<Shard>> {
        let station = &self.stations[index];
        let mut shard = station.take()?;
        for _ in 0..MAX_JOBS_PER_HOLD {
            let Some(job) = station.next_job(&mut shard) else { return Some(shard) };
            shard = self.run_job(shard, job)?;
        }
        station.mark_pending();
        self.release(shard);
        None
    }

    /// Returns the shard if its queue can go on.
    fn run_job(&self, mut shard: Box<Shard>, job: Job) -> Option<Box<Shard>> {
        let Some(stamp) = job.start.stamp() else {
            // Its publisher comes back once it has opened the gate.
            shard.stalled = Some(job);
            self.release(shard);
            return None;
        };
        match job.work {
            Work::Run(mut batch) => {
                let mut errand = ShardSet::default();
                batch.run(shard.executor(self, stamp, &mut errand));
                self.send_back(batch, errand);
            }
            Work::Lend(loan) => {
                let station = &self.stations[shard.keyspace.shard()];
                if station.has_queue() {
                    station.mark_pending();
                }
                loan.arrive(*shard)?.run(self, stamp);
                return None;
            }
        }
        Some(shard)
    }

    pub(crate) fn send_back(&self, mut batch: Box<Batch>, errand: ShardSet) {
        batch.errand = errand;
        self.post.send(batch.origin.thread, Mail::Done(batch));
    }

    #[inline]
    pub(crate) fn release(&self, mut shard: Box<Shard>) {
        while let Some(garbage) = shard.keyspace.take_garbage() {
            self.post.environment.dispose(garbage);
        }
        let index = shard.keyspace.shard();
        if self.stations[index].put_back(shard) {
            self.post.call(index);
        }
    }
}

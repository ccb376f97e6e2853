//! What stands between the shards and the journal: which group is open, which is committed, and
//! whether more writes may come in.
//!
//! A front end pins the open group before it stamps anything, and lets go once that work is done.
//! A group is settled when it is closed and no pin is left on it. Idle shards take no part.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};

use crossbeam_utils::CachePadded;
use keyspace::{Group, Keyspace, Pressure, Tape};

use crate::checkpoint::pause;

/// How much credit a front end draws at a time, so that it seldom touches the shared pool.
const CREDIT_STEP_BYTES: u64 = 8 << 10;
/// Writes wait while a snapshot keeps this much alive that the shards have already replaced.
const MAX_DISPLACED_BYTES: usize = 8 << 20;

const UNPINNED: Group = Group::MAX;
const UNLIMITED: u64 = u64::MAX;

#[derive(PartialEq, Eq)]
pub(crate) enum Admission {
    Granted,
    /// Ask again after [`Ledger::reliefs`] has changed.
    Later,
    /// The disk has no room for it.
    Refused,
}

/// One thread's and one shard's own entries.
struct Lane {
    pin: AtomicU64,
    /// The thread has replies or writes that wait for the journal.
    is_waiting: AtomicBool,
    outbox: Mutex<Tape>,
    changes: AtomicU64,
    data_bytes: AtomicUsize,
}

/// Read for each write, and seldom changed.
struct Gate {
    is_shut: AtomicBool,
    /// Writes of this size or more are refused.
    refused_bytes: AtomicU64,
}

pub struct Ledger {
    open: CachePadded<AtomicU64>,
    committed: CachePadded<AtomicU64>,
    lanes: Box<[CachePadded<Lane>]>,
    /// A reply or a write waits for the journal; a front end has asked it to begin; it is waiting
    /// for pins.
    has_work: CachePadded<AtomicBool>,
    is_asked: AtomicBool,
    is_settling: AtomicBool,
    gate: CachePadded<Gate>,
    /// Bytes that may still be admitted before the journal has caught up, and the most asked for.
    credit: CachePadded<AtomicU64>,
    wanted_bytes: AtomicU64,
    reliefs: AtomicU64,
    pub pressure: Arc<Pressure>,
}

/// The side of the shards and front ends.
impl Ledger {
    pub(crate) fn new(shards: usize) -> Self {
        let lane = |_| {
            let (is_waiting, outbox, changes, data_bytes) = Default::default();
            CachePadded::new(Lane { pin: UNPINNED.into(), is_waiting, outbox, changes, data_bytes })
        };
        Self {
            open: CachePadded::new(1.into()),
            committed: CachePadded::default(),
            lanes: (0..shards).map(lane).collect(),
            has_work: CachePadded::default(),
            is_asked: false.into(),
            is_settling: false.into(),
            gate: Gate { is_shut: false.into(), refused_bytes: UNLIMITED.into() }.into(),
            credit: CachePadded::new(UNLIMITED.into()),
            wanted_bytes: 0.into(),
            reliefs: 0.into(),
            pressure: Arc::default(),
        }
    }

    #[inline]
    pub(crate) fn open_group(&self) -> Group {
        pause();
        self.open.load(SeqCst)
    }

    #[inline]
    pub fn committed(&self) -> Group {
        self.committed.load(SeqCst)
    }

    /// After this, whatever group the thread reads as open stays unsettled until it repins.
    #[inline]
    pub(crate) fn pin(&self, thread: usize) {
        let pin = &self.lanes[thread].pin;
        if pin.load(Relaxed) == UNPINNED {
            let open = self.open_group();
            pause();
            pin.store(open, SeqCst);
        }
    }

    /// Moves the pin to the thread's oldest unfinished work. Returns whether to wake the journal.
    pub(crate) fn repin(&self, thread: usize, oldest: Option<Group>) -> bool {
        let (pin, group) = (&self.lanes[thread].pin, oldest.unwrap_or(UNPINNED));
        pause();
        let has_moved = pin.load(Relaxed) != group && pin.swap(group, SeqCst) != group;
        has_moved && self.is_settling.load(SeqCst)
    }

    /// Whether something waits for a commit that nobody has asked for yet.
    pub(crate) fn has_unasked_work(&self) -> bool {
        self.has_work.load(SeqCst) && !self.is_asked.load(SeqCst)
    }

    pub(crate) fn ask(&self) {
        pause();
        self.is_asked.store(true, SeqCst);
    }

    /// Takes what a run has recorded. It must come before the run counts as done.
    #[inline]
    pub(crate) fn hand_in(&self, keyspace: &mut Keyspace) {
        let lane = &self.lanes[keyspace.shard()];
        lane.data_bytes.store(keyspace.data_bytes(), Relaxed);
        let recorder = &mut keyspace.recorder;
        recorder.take_rests_on();
        lane.changes.store(recorder.changes, Relaxed);
        if !recorder.tape.is_empty() {
            pause();
            lane.outbox.lock().expect("no panic").append(&mut recorder.tape);
        }
        if std::mem::take(&mut recorder.is_urgent) && !self.has_work.load(SeqCst) {
            self.has_work.store(true, SeqCst);
        }
    }

    /// Whether a write of `bytes` may run. `credit` is what the calling thread has left.
    #[inline]
    pub(crate) fn admit(&self, credit: &mut u64, bytes: u64) -> Admission {
        if self.gate.is_shut.load(SeqCst) || self.pressure.bytes() > MAX_DISPLACED_BYTES {
            return Admission::Later;
        } else if bytes >= self.gate.refused_bytes.load(Relaxed) {
            return Admission::Refused;
        } else if *credit < bytes && !self.draw(credit, bytes.max(CREDIT_STEP_BYTES)) {
            return Admission::Later;
        }
        *credit -= bytes;
        Admission::Granted
    }

    fn draw(&self, credit: &mut u64, bytes: u64) -> bool {
        let is_drawn = self.credit.load(SeqCst) == UNLIMITED
            || self.credit.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(bytes)).is_ok();
        if is_drawn {
            *credit = bytes;
        } else {
            self.wanted_bytes.fetch_max(bytes, SeqCst);
            self.has_work.store(true, SeqCst);
        }
        is_drawn
    }

    /// Whether the disk refuses every write.
    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.gate.refused_bytes.load(Relaxed) == 0
    }

    /// Whether work that no request has paid for, such as expiry, may record something.
    pub(crate) fn has_spare_credit(&self) -> bool {
        let is_spent = self.credit.load(SeqCst) == 0;
        if is_spent && !self.is_full() {
            self.has_work.store(true, SeqCst);
        }
        !is_spent && !self.is_full()
    }

    pub(crate) fn charge(&self, bytes: u64) {
        let less = |left: u64| (left != UNLIMITED).then(|| left.saturating_sub(bytes));
        _ = self.credit.fetch_update(SeqCst, SeqCst, less);
    }

    /// Changes whenever a write that had to wait might now be admitted.
    pub(crate) fn reliefs(&self) -> u64 {
        self.reliefs.load(SeqCst)
    }

    pub(crate) fn set_waiting(&self, thread: usize, is_waiting: bool) {
        let flag = &self.lanes[thread].is_waiting;
        if flag.load(Relaxed) != is_waiting {
            flag.store(is_waiting, SeqCst);
        }
    }

    /// Counts a relief, and names the threads that may care about it or about a commit.
    pub(crate) fn relieve(&self) -> impl Iterator<Item = usize> {
        self.reliefs.fetch_add(1, SeqCst);
        (0..self.lanes.len()).filter(|&thread| self.lanes[thread].is_waiting.load(SeqCst))
    }
}

/// The journal's side. Changes that threads wait for take effect with [`Engine::announce`].
///
/// [`Engine::announce`]: crate::Engine::announce
impl Ledger {
    pub fn is_commit_asked_for(&self) -> bool {
        self.is_asked.load(SeqCst)
    }

    /// Opens the next group, and returns the one that it closes.
    pub fn close_group(&self) -> Group {
        pause();
        self.open.fetch_add(1, SeqCst)
    }

    /// As [`close_group`](Self::close_group), by the thread that will now commit all that waits.
    pub fn begin_commit(&self) -> Group {
        self.is_asked.store(false, SeqCst);
        pause();
        self.has_work.store(false, SeqCst);
        self.close_group()
    }

    /// Whether all work of a closed group is done. If not, the journal is woken when to ask again.
    pub fn is_settled(&self, group: Group) -> bool {
        self.is_settling.store(true, SeqCst);
        let is_settled = self.lanes.iter().all(|lane| {
            pause();
            lane.pin.load(SeqCst) > group
        });
        self.is_settling.store(!is_settled, SeqCst);
        is_settled
    }

    /// Adds each shard's latest records to its tape. Some may belong to unsettled groups.
    pub fn collect(&self, tapes: &mut Vec<Tape>) {
        tapes.resize_with(self.lanes.len(), Tape::default);
        for (lane, tape) in self.lanes.iter().zip(tapes) {
            pause();
            tape.append(&mut lane.outbox.lock().expect("no panic"));
        }
    }

    pub fn commit(&self, group: Group) {
        self.committed.store(group, SeqCst);
    }

    /// The largest write that has waited for credit since the last call.
    pub fn take_wanted_bytes(&self) -> u64 {
        self.wanted_bytes.swap(0, SeqCst)
    }

    /// Lets this many more bytes in, or any number.
    pub fn set_credit(&self, bytes: Option<u64>) {
        self.credit.store(bytes.unwrap_or(UNLIMITED), SeqCst);
    }

    /// Refuses the writes of this size or more, or none.
    pub fn refuse_from(&self, bytes: Option<u64>) {
        let (refused, bytes) = (&self.gate.refused_bytes, bytes.unwrap_or(UNLIMITED));
        if refused.load(Relaxed) != bytes {
            refused.store(bytes, SeqCst);
        }
    }

    /// Makes all writes wait. Those already admitted are published by the time a group closed
    /// after this has settled.
    pub fn set_shut(&self, is_shut: bool) {
        self.gate.is_shut.store(is_shut, SeqCst);
    }

    /// Roughly how large all keys and values are.
    pub fn data_bytes(&self) -> usize {
        self.lanes.iter().map(|lane| lane.data_bytes.load(Relaxed)).sum()
    }

    /// How many changes all shards have ever made.
    pub fn changes(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.changes.load(Relaxed)).sum()
    }
}

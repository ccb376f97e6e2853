//! The journal's thread: one write and one fsync for all that has come in since the last.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, TryRecvError};
use keyspace::{Group, Tape};
use storage::{Journal, Result};
use tracing::{info, warn};

use crate::{Fsync, Shared};

/// Writes are admitted only into disk space that is already set aside, so a full disk refuses
/// them before they take effect. Half of the reserve is handed out; the rest is for overshoot.
const MIN_RESERVE_BYTES: u64 = 1 << 20;
const MAX_RESERVE_BYTES: u64 = 32 << 20;
/// How often a full disk is tried again.
const RETRY: Duration = Duration::from_millis(100);
/// How often an idle thread looks for records that no reply waits for, and `everysec` syncs.
const TICK: Duration = Duration::from_secs(1);

/// What the keeper has the committer do once a group is on disk.
pub(crate) struct Order {
    pub(crate) after: Group,
    pub(crate) action: Action,
    /// Hears how many bytes the journals then have.
    pub(crate) done: Sender<u64>,
}

pub(crate) enum Action {
    /// Ends the journal, and writes later groups to this one, or nowhere.
    Switch(Option<Journal>),
    /// Only reports back.
    Report,
    /// Leaves the journal for the next start, and ends the thread.
    Close,
}

pub(crate) struct Committer {
    shared: Arc<Shared>,
    journal: Option<Journal>,
    /// Records that are collected and not yet written, by shard.
    tapes: Vec<Tape>,
    /// Disconnects when the keeper has gone.
    lifeline: Receiver<()>,
    largest_frame_bytes: u64,
    synced_at: Instant,
    /// While writes are refused: when the disk last said no, and the smallest size refused.
    refusal: Option<(Instant, u64)>,
}

impl Committer {
    /// The thread ends when the returned sender is dropped.
    pub(crate) fn spawn(
        shared: &Arc<Shared>,
        journal: Option<Journal>,
    ) -> std::io::Result<Sender<()>> {
        let (sender, lifeline) = crossbeam_channel::bounded(0);
        let (tapes, largest_frame_bytes, refusal) = Default::default();
        let synced_at = Instant::now();
        let mut committer = Self {
            shared: shared.clone(),
            journal,
            tapes,
            lifeline,
            largest_frame_bytes,
            synced_at,
            refusal,
        };
        committer.grant_credit().map_err(std::io::Error::other)?;
        let thread = thread::Builder::new().name("journal".into()).spawn(move || {
            if let Err(error) = committer.run() {
                committer.shared.surroundings.fail(error);
            }
        })?;
        shared.bell.0.get_or_init(|| thread.thread().clone());
        Ok(sender)
    }

    fn run(&mut self) -> Result {
        let engine = self.shared.engine.clone();
        let ledger = &engine.ledger;
        while self.is_wanted() {
            if !ledger.is_commit_asked_for() && self.shared.orders().is_empty() {
                thread::park_timeout(self.patience());
            }
            let closed = ledger.begin_commit();
            while !ledger.is_settled(closed) && self.is_wanted() {
                thread::park_timeout(TICK);
            }
            ledger.collect(&mut self.tapes);
            // An order is placed as its group is closed, so none for an earlier group can come later.
            while let Some(Order { after, action, done }) = self.next_order(closed) {
                let is_last = matches!(action, Action::Close);
                self.obey(after, action)?;
                _ = done.send(self.shared.status().journal_bytes);
                if is_last {
                    return Ok(());
                }
            }
            self.commit(closed)?;
            self.grant_credit()?;
            engine.announce();
        }
        Ok(())
    }

    fn next_order(&self, closed: Group) -> Option<Order> {
        self.shared.orders().pop_front_if(|order| order.after <= closed)
    }

    fn is_wanted(&self) -> bool {
        self.lifeline.try_recv() == Err(TryRecvError::Empty)
    }

    fn patience(&self) -> Duration {
        let is_timed = self.journal.is_some() && self.shared.policy().fsync == Fsync::EverySecond;
        match self.refusal {
            Some(_) => RETRY,
            None if is_timed => TICK.saturating_sub(self.synced_at.elapsed()),
            None => TICK,
        }
    }

    fn obey(&mut self, after: Group, action: Action) -> Result {
        self.commit(after)?;
        match action {
            Action::Report => {}
            Action::Switch(next) => {
                self.persist(|journal, _| journal.end())?;
                self.journal = next;
            }
            Action::Close => {
                self.journal.take().map_or(Ok(()), Journal::close)?;
                self.shared.engine.announce();
            }
        }
        Ok(())
    }

    fn commit(&mut self, through: Group) -> Result {
        let mut bytes = 0;
        let is_written = self.persist(|journal, tapes| {
            let records = Tape::merge(tapes, through);
            bytes = records.iter().map(|stretch| stretch.len() as u64).sum();
            if bytes > 0 { journal.append(&records) } else { Ok(()) }
        })?;
        if !is_written {
            return Ok(());
        }
        let fsync = self.shared.policy().fsync;
        match (&mut self.journal, fsync) {
            (Some(journal), Fsync::Always) => journal.sync()?,
            (Some(journal), Fsync::EverySecond) if self.synced_at.elapsed() >= TICK => {
                self.synced_at = Instant::now();
                journal.start_sync()?;
            }
            (Some(journal), _) => journal.poll_sync()?,
            (None, _) => {}
        }
        self.shared.engine.ledger.commit(through);

        self.tapes.iter_mut().for_each(|tape| tape.discard_through(through));
        self.largest_frame_bytes =
            bytes.max(self.largest_frame_bytes - self.largest_frame_bytes / 16);
        let mut status = self.shared.status();
        status.journal_bytes += bytes;
        status.commits += u64::from(bytes > 0);
        Ok(())
    }

    /// Repeats a write until the disk has room for it, which the reserve makes rare. Returns false
    /// if the node went down first.
    fn persist(&mut self, mut write: impl FnMut(&mut Journal, &[Tape]) -> Result) -> Result<bool> {
        while self.is_wanted() {
            match self.journal.as_mut().map_or(Ok(()), |journal| write(journal, &self.tapes)) {
                Err(error) if error.is_disk_full() => {
                    self.refuse(Some((0, error)));
                    self.shared.engine.announce();
                    thread::sleep(RETRY);
                }
                outcome => return outcome.map(|()| true),
            }
        }
        Ok(false)
    }

    fn grant_credit(&mut self) -> Result {
        let engine = self.shared.engine.clone();
        let wanted = engine.ledger.take_wanted_bytes();
        let Some(journal) = &mut self.journal else {
            engine.ledger.set_credit(None);
            self.refuse(None);
            return Ok(());
        };
        // The reserve stays until the next compaction, so it must not dwarf the data either.
        let scale =
            self.shared.policy().compaction_min_bytes.max(engine.ledger.data_bytes() as u64);
        let usual = (8 * self.largest_frame_bytes)
            .min(scale / 2)
            .clamp(MIN_RESERVE_BYTES, MAX_RESERVE_BYTES);
        let least = MIN_RESERVE_BYTES + wanted;
        let mut outcome = Ok(());
        if journal.room() < usual + wanted {
            // Twice the need makes this rare. A tight disk gets the least that will do.
            outcome = journal.reserve(2 * usual + wanted).or_else(|_| journal.reserve(least));
            if outcome.as_ref().is_err_and(storage::Error::is_disk_full) {
                // A write that is too large must not leave the small ones without room.
                drop(journal.reserve(MIN_RESERVE_BYTES));
            }
        }
        let room = journal.room();
        let credit = (room / 2).max(if room >= least { wanted } else { 0 });
        engine.ledger.set_credit(Some(credit));
        match outcome {
            Err(error) if !error.is_disk_full() => return Err(error),
            Err(error) => {
                self.refuse(Some((if room < MIN_RESERVE_BYTES { 0 } else { wanted }, error)))
            }
            // A refused write must find the refusal still standing when it asks again.
            Ok(())
                if self
                    .refusal
                    .is_some_and(|(since, bytes)| bytes > 0 && since.elapsed() < RETRY) => {}
            Ok(()) => self.refuse(None),
        }
        Ok(())
    }

    /// Refuses the writes of some size or more, or none.
    fn refuse(&mut self, cause: Option<(u64, storage::Error)>) {
        match (&self.refusal, &cause) {
            (None, None) => return,
            (None, Some((_, error))) => warn!("refusing writes until the disk has room: {error}"),
            (Some(_), None) => info!("accepting all writes again"),
            (Some(_), Some(_)) => {}
        }
        self.refusal = cause.map(|(bytes, _)| (Instant::now(), bytes));
        self.shared.engine.ledger.refuse_from(self.refusal.map(|(_, bytes)| bytes));
        self.shared.status().is_disk_full = self.refusal.is_some();
    }
}

//! The thread that owns the data folder: it loads it, and replaces its files with snapshots.

use std::sync::Arc;
use std::time::{Duration, Instant};

use commands::{Done, Snapshot};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use keyspace::{Group, Image, Keyspace};
use storage::{Error, Journal, Loaded, Store};
use tracing::{info, warn};

use crate::committer::{Action, Committer, Order};
use crate::{Policy, Shared};

/// How often the schedule and the journal's size are looked at.
const REVIEW_PERIOD: Duration = Duration::from_millis(200);
/// How often a wait for the committer makes sure that it still runs.
const LIFELINE_PERIOD: Duration = Duration::from_millis(10);
/// How long a failed snapshot isn't tried again unasked.
const RETRY_PAUSE: Duration = Duration::from_secs(5);
/// Each attempt leaves a journal file behind, so the pause doubles, this many times at most.
const MAX_RETRY_DOUBLINGS: u32 = 6;

pub(crate) enum Request {
    /// The policy has changed.
    Review,
    Snapshot(Snapshot, Done),
    Stop {
        snapshot: Option<bool>,
        force: bool,
        done: Done,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Journaling {
    Off,
    /// Being written, but useless until a snapshot of its start is on disk.
    Unanchored,
    On,
}

pub(crate) struct Keeper {
    shared: Arc<Shared>,
    /// `None` until a node without persistence is first asked to store something.
    store: Option<Store>,
    journaling: Journaling,
    saved_at: Instant,
    /// When the last snapshot failed, and how often the pause since has doubled.
    failure: Option<(Instant, u32)>,
    /// The size of the data in memory, when the files last matched it.
    saved_data_bytes: usize,
    lifeline: Option<Sender<()>>,
}

impl Keeper {
    pub(crate) fn run(shared: Arc<Shared>, requests: Receiver<Request>, loaded: Done) {
        let (store, failure, saved_data_bytes, lifeline) = Default::default();
        let (journaling, saved_at) = (Journaling::Off, Instant::now());
        let mut keeper =
            Self { shared, store, journaling, saved_at, failure, saved_data_bytes, lifeline };
        if let Err(error) = keeper.load() {
            return loaded(Err(error.to_string()));
        }
        keeper.shared.engine.node.set_loading(false);
        loaded(Ok(()));
        loop {
            match requests.recv_timeout(REVIEW_PERIOD) {
                Ok(Request::Review) | Err(RecvTimeoutError::Timeout) => {}
                Ok(Request::Snapshot(purpose, done)) => done(keeper.snapshot(purpose)),
                Ok(Request::Stop { snapshot, force, done }) => match keeper.stop(snapshot, force) {
                    Ok(()) => return done(Ok(())),
                    failure => done(failure),
                },
                Err(RecvTimeoutError::Disconnected) => return,
            }
            keeper.review();
        }
    }

    fn load(&mut self) -> Result<(), Box<dyn std::error::Error>> {
        let (shared, started) = (self.shared.clone(), Instant::now());
        let (policy, shards) = (shared.policy().clone(), shared.engine.node.shard_count());
        let (mut journal, mut is_imported) = (None, false);
        let is_needed = policy.has_journal || !policy.schedule.is_empty();
        if let Some(disk) = shared.surroundings.claim_folder(is_needed)? {
            let store = self.store.insert(Store::open(disk)?);
            let Loaded { mut keyspaces, tail, snapshot_bytes, journal_bytes } =
                store.load(shards, &shared.progress)?;
            if let Some(tail) = tail.as_ref().filter(|tail| tail.torn_bytes > 0) {
                let (path, bytes, end) = (tail.path.display(), tail.torn_bytes, tail.end);
                warn!(
                    "dropping a torn tail of {bytes} uncommitted bytes at offset {end} of {path}"
                );
            }
            let has_data = snapshot_bytes + journal_bytes > 0;
            if has_data {
                shared.surroundings.skip_import();
            }
            if !has_data
                && let Some(imported) = shared.surroundings.import(shards, &shared.progress)?
            {
                (keyspaces, is_imported) = (imported, true);
            } else if policy.has_journal {
                journal = Some(store.resume_journal(tail.as_ref())?);
                self.journaling = Journaling::On;
            }
            let keys = keyspaces.iter().map(Keyspace::key_count).sum();
            self.saved_data_bytes = keyspaces.iter().map(Keyspace::data_bytes).sum();
            shared.engine.node.scripts.adopt(keyspaces[0].libraries());
            let is_recording = journal.is_some();
            shared.engine.with_all_shards(move |held, _| {
                for (keyspace, loaded) in held.iter_mut().zip(keyspaces) {
                    keyspace.adopt(loaded);
                    keyspace.recorder.set_enabled(is_recording);
                }
            });
            info!("loaded {keys} keys in {:.3} s", started.elapsed().as_secs_f64());
            let mut status = shared.status();
            (status.snapshot_bytes, status.journal_bytes) = (snapshot_bytes, journal_bytes);
            status.loaded_keys = keys;
        }
        shared.status().saved_at = shared.engine.now();
        self.lifeline = Some(Committer::spawn(&shared, journal)?);
        if is_imported && is_needed {
            self.snapshot(Snapshot::Save)?;
        }
        Ok(())
    }

    /// Does what the policy calls for by now.
    fn review(&mut self) {
        let policy = self.shared.policy().clone();
        if !policy.has_journal && self.journaling != Journaling::Off {
            self.cut(None, false);
            self.journaling = Journaling::Off;
            info!("the journal is off: {}", policy.risk());
        }
        if self.failure.is_some_and(|(at, doublings)| at.elapsed() < RETRY_PAUSE * (1 << doublings))
        {
            return;
        }
        let changes = self.shared.engine.ledger.changes() - self.shared.status().saved_changes;
        let seconds = self.saved_at.elapsed().as_secs();
        if policy.has_journal && (self.journaling != Journaling::On || self.is_wasteful(&policy)) {
            drop(self.snapshot(Snapshot::Compaction));
        } else if policy.schedule.iter().any(|p| seconds >= p.seconds && changes >= p.changes) {
            drop(self.snapshot(Snapshot::Save));
        }
        // The policy may have changed meanwhile, and must not while this is decided.
        let latest = self.shared.policy();
        self.shared.status().awaits_journal =
            latest.has_journal && self.journaling != Journaling::On;
    }

    /// Whether the files have outgrown the data, by its history or because it has shrunk.
    fn is_wasteful(&self, policy: &Policy) -> bool {
        let status = self.shared.status();
        let allowed = status.snapshot_bytes.saturating_mul(policy.compaction_percent) / 100;
        let has_grown = status.journal_bytes > allowed.max(policy.compaction_min_bytes);
        let has_shrunk = status.snapshot_bytes > policy.compaction_min_bytes
            && self.shared.engine.ledger.data_bytes() < self.saved_data_bytes / 2;
        policy.compaction_percent > 0 && (has_grown || has_shrunk)
    }

    fn snapshot(&mut self, purpose: Snapshot) -> Result<(), String> {
        *self.shared.status().flag(purpose) = true;
        let started = Instant::now();
        let outcome = self.write_snapshot();
        let doublings = self.failure.map_or(0, |(_, before)| MAX_RETRY_DOUBLINGS.min(before + 1));
        self.failure = outcome.is_err().then(|| (Instant::now(), doublings));
        let mut status = self.shared.status();
        *status.flag(purpose) = false;
        status.last_snapshot_failed = outcome.is_err();
        status.last_snapshot_took = Some(started.elapsed());
        match outcome {
            Ok(keys) => {
                (self.saved_at, status.saved_at) = (Instant::now(), self.shared.engine.now());
                *if purpose == Snapshot::Save {
                    &mut status.saves
                } else {
                    &mut status.compactions
                } += 1;
                let (bytes, seconds) = (status.snapshot_bytes, started.elapsed().as_secs_f64());
                info!("saved a snapshot of {keys} keys, {bytes} bytes, in {seconds:.3} s");
                Ok(())
            }
            Err(error) => {
                let message = format!("the snapshot failed: {error}");
                warn!("{message}");
                drop(status);
                if let Error::Sync { .. } = error {
                    self.shared.surroundings.fail(error);
                }
                Err(message)
            }
        }
    }

    /// Returns the number of keys.
    fn write_snapshot(&mut self) -> storage::Result<usize> {
        let (has_journal, continues) =
            (self.shared.policy().has_journal, self.journaling == Journaling::On);
        let (generation, journal) = self.store()?.begin(has_journal, continues)?;
        let cut = self.cut(journal, true);
        self.journaling = match (has_journal, continues) {
            (false, _) => Journaling::Off,
            (true, false) => Journaling::Unanchored,
            (true, true) => Journaling::On,
        };
        let (image, shared) = (cut.image.expect("asked for"), self.shared.clone());
        let keys = image.key_count();
        let saved = self.store()?.save(generation, image, || shared.engine.announce());
        shared.engine.announce();
        // Without an answer the journal's size stays too high, until the next snapshot.
        let switched = self.hear(&cut.switched).unwrap_or(0);
        let mut status = shared.status();
        status.snapshot_bytes = saved?;
        status.journal_bytes -= switched;
        (status.saved_changes, self.saved_data_bytes) = (cut.changes, cut.data_bytes);
        if has_journal {
            self.journaling = Journaling::On;
        }
        Ok(keys)
    }

    /// Waits for the answer to an order, unless the committer has failed or a full disk holds it
    /// up. What it then has left is unacknowledged.
    fn hear(&self, done: &Receiver<u64>) -> Option<u64> {
        let has_failed = |line: &Sender<()>| line.try_send(()).is_err_and(|e| e.is_disconnected());
        let started = Instant::now();
        let is_stuck = || started.elapsed() >= RETRY_PAUSE && self.shared.status().is_disk_full;
        loop {
            match done.recv_timeout(LIFELINE_PERIOD) {
                Err(RecvTimeoutError::Timeout)
                    if !self.lifeline.iter().any(has_failed) && !is_stuck() => {}
                outcome => return outcome.ok(),
            }
        }
    }

    fn store(&mut self) -> storage::Result<&mut Store> {
        if self.store.is_none() {
            let disk = self.shared.surroundings.claim_folder(true)?.expect("it is needed");
            let (path, store) = (disk.path().to_owned(), Store::open(disk)?);
            if store.has_files() {
                // This node never loaded them, so they are another one's.
                return Err(Error::Locked { path });
            }
            self.store = Some(store);
        }
        Ok(self.store.as_mut().expect("just opened"))
    }

    /// Ends a group with every shard held, so that an image has exactly the groups up to it, and
    /// `journal` gets exactly the later ones.
    fn cut(&self, journal: Option<Journal>, takes_image: bool) -> Cut {
        let shared = self.shared.clone();
        let cut = self.shared.engine.with_all_shards(move |held, ledger| {
            let is_recording = journal.is_some();
            let (last, switched) = order(&shared, Action::Switch(journal));
            for keyspace in held.iter_mut() {
                keyspace.recorder.set_enabled(is_recording);
                keyspace.recorder.advance_to(last + 1);
            }
            let image = takes_image.then(|| Image::of(held, Some(&ledger.pressure)));
            Cut { image, switched, changes: ledger.changes(), data_bytes: ledger.data_bytes() }
        });
        self.shared.bell.ring();
        cut
    }

    fn stop(&mut self, snapshot: Option<bool>, force: bool) -> Result<(), String> {
        let (engine, policy) = (self.shared.engine.clone(), self.shared.policy().clone());
        let is_relied_on = policy.has_journal || !policy.schedule.is_empty();
        engine.ledger.set_shut(true);
        self.command(Action::Report);
        if snapshot.unwrap_or(is_relied_on && self.journaling != Journaling::On)
            && let failure @ Err(_) = self.snapshot(Snapshot::Save)
            && !force
        {
            engine.ledger.set_shut(false);
            engine.announce();
            return failure;
        }
        self.command(Action::Close);
        Ok(())
    }

    fn command(&self, action: Action) {
        let (_, done) = order(&self.shared, action);
        self.shared.bell.ring();
        self.hear(&done);
    }
}

struct Cut {
    image: Option<Image>,
    /// Hears how many bytes the journals had when the last of them ended.
    switched: Receiver<u64>,
    changes: u64,
    data_bytes: usize,
}

/// Closes the open group, and has the committer act right after it.
fn order(shared: &Shared, action: Action) -> (Group, Receiver<u64>) {
    let (done, receiver) = crossbeam_channel::bounded(1);
    let mut orders = shared.orders();
    let after = shared.engine.ledger.close_group();
    orders.push_back(Order { after, action, done });
    (after, receiver)
}

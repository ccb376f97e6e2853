//! The threads that keep a running node's data on disk.
//!
//! The *committer* writes each settled group to the journal and releases its replies. The *keeper*
//! loads the data at the start, and then takes snapshots, which also compact the journal.

mod committer;
mod keeper;
mod policy;
mod status;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::thread::{self, Thread};

use commands::{Done, Snapshot};
use crossbeam_channel::Sender;
use engine::Engine;
use keyspace::Keyspace;
use storage::{Disk, Progress};

use committer::Order;
use keeper::{Keeper, Request};
pub use policy::{Fsync, Policy, SavePoint};
pub use status::Status;

/// What persistence needs from the process around it.
pub trait Surroundings: Send + Sync {
    /// Opens the data folder for this process alone. `None` if it doesn't exist and isn't needed.
    fn claim_folder(&self, is_needed: bool) -> storage::Result<Option<Arc<dyn Disk>>>;

    /// Data from elsewhere, for a folder that has none of its own.
    fn import(&self, shards: usize, progress: &Progress) -> Result<Option<Vec<Keyspace>>, String>;

    /// Called instead of [`import`](Self::import) if the folder has data of its own.
    fn skip_import(&self) {}

    /// Memory and disk can no longer be kept in step. No reply may leave after this.
    fn fail(&self, error: storage::Error);
}

/// Wakes the committer. It exists before the engine, which rings it.
#[derive(Default)]
pub struct JournalBell(OnceLock<Thread>);

impl JournalBell {
    pub fn ring(&self) {
        if let Some(thread) = self.0.get() {
            thread.unpark();
        }
    }
}

/// What both threads and the handle share.
struct Shared {
    engine: Arc<Engine>,
    surroundings: Box<dyn Surroundings>,
    bell: Arc<JournalBell>,
    policy: Mutex<Policy>,
    status: Mutex<Status>,
    progress: Progress,
    orders: Mutex<VecDeque<Order>>,
}

impl Shared {
    fn policy(&self) -> MutexGuard<'_, Policy> {
        self.policy.lock().expect("no panic")
    }

    fn orders(&self) -> MutexGuard<'_, VecDeque<Order>> {
        self.orders.lock().expect("no panic")
    }

    fn status(&self) -> MutexGuard<'_, Status> {
        self.status.lock().expect("no panic")
    }
}

/// Dropping it ends both threads without a last commit, as a crash would.
pub struct Persistence {
    shared: Arc<Shared>,
    requests: Sender<Request>,
}

impl Persistence {
    /// Loads the data into `engine` in the background, and calls `loaded` once it serves.
    pub fn start(
        engine: Arc<Engine>,
        bell: Arc<JournalBell>,
        surroundings: impl Surroundings + 'static,
        policy: Policy,
        loaded: Done,
    ) -> std::io::Result<Self> {
        engine.node.set_loading(true);
        let (status, progress, orders) = Default::default();
        let (surroundings, policy) = (Box::new(surroundings), policy.into());
        let shared =
            Arc::new(Shared { engine, surroundings, bell, policy, status, progress, orders });
        // Each waiting client has at most one request in here.
        let (requests, inbox) = crossbeam_channel::unbounded();
        let for_keeper = shared.clone();
        thread::Builder::new()
            .name("keeper".into())
            .spawn(|| Keeper::run(for_keeper, inbox, loaded))?;
        Ok(Self { shared, requests })
    }

    pub fn status(&self) -> Status {
        let mut status = self.shared.status().clone();
        status.is_compacting |= status.awaits_journal;
        status.changes_since_save =
            self.shared.engine.ledger.changes().saturating_sub(status.saved_changes);
        status
    }

    pub fn engine(&self) -> &Arc<Engine> {
        &self.shared.engine
    }

    pub fn is_loading(&self) -> bool {
        self.shared.engine.node.is_loading()
    }

    pub fn progress(&self) -> &Progress {
        &self.shared.progress
    }

    pub fn set_policy(&self, policy: Policy) {
        let mut current = self.shared.policy();
        if *current == policy {
            return;
        } else if policy.has_journal && !current.has_journal {
            self.shared.status().awaits_journal = true;
        }
        *current = policy;
        self.shared.bell.ring();
        drop(self.requests.send(Request::Review));
    }

    /// Asks for a snapshot in the background. Returns false if one for that purpose is under way.
    pub fn start_snapshot(&self, purpose: Snapshot) -> bool {
        let is_new = !std::mem::replace(self.shared.status().flag(purpose), true);
        if is_new {
            drop(self.requests.send(Request::Snapshot(purpose, Box::new(drop))));
        }
        is_new
    }

    /// Calls `done` once a snapshot of this moment or a later one is on disk.
    pub fn save(&self, done: Done) {
        drop(self.requests.send(Request::Snapshot(Snapshot::Save, done)));
    }

    /// Stops writes and puts everything on disk. `snapshot` overrides the policy. If that fails,
    /// and `force` isn't set, the node goes on as before.
    pub fn stop(&self, snapshot: Option<bool>, force: bool, done: Done) {
        drop(self.requests.send(Request::Stop { snapshot, force, done }));
    }
}

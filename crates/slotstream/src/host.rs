//! The process, as commands and the engine see it.

use std::sync::{Arc, OnceLock, RwLock, RwLockReadGuard};
use std::thread::Thread;
use std::time::{Duration, Instant, SystemTime};

use commands::{Done, Exported, Host, Snapshot};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use engine::Environment;
use keyspace::{Garbage, Millis};
use persistence::{JournalBell, Persistence};
use tokio::sync::Notify;
use tracing::warn;

use crate::config::{Hints, OLDER_NAMES, SETTINGS, Setting, Settings};
use crate::logging::Logging;
use crate::reactor::Doorbell;
use crate::{exporter, report};

/// Large values that may wait to be freed. Past this, the shard that drops one frees it.
const MAX_QUEUED_GARBAGE: usize = 1024;
const PURGE_PERIOD: Duration = Duration::from_millis(500);

pub struct Process {
    settings: RwLock<Settings>,
    logging: Logging,
    run_id: String,
    persistence: OnceLock<Persistence>,
    pub memory_watch: OnceLock<Thread>,
    /// Notified once all data is safe and the node should exit.
    pub stopped: Arc<Notify>,
}

impl Process {
    pub fn new(settings: Settings, logging: Logging) -> Self {
        let run_id = (0..40).map(|_| fastrand::digit(16)).collect();
        let (persistence, memory_watch, stopped) = Default::default();
        Self { settings: settings.into(), logging, run_id, persistence, memory_watch, stopped }
    }

    /// Persistence needs the engine, which needs this, so it comes later: before any client.
    pub fn attach(&self, persistence: Persistence) {
        self.persistence.get_or_init(|| persistence);
    }

    pub fn persistence(&self) -> &Persistence {
        self.persistence.get().expect("attached at the start")
    }

    pub fn current(&self) -> RwLockReadGuard<'_, Settings> {
        self.settings.read().expect("no panic")
    }
}

impl Host for Process {
    fn settings(&self) -> Vec<(String, String)> {
        let settings = self.current();
        let names = SETTINGS
            .iter()
            .map(|setting| setting.name)
            .chain(OLDER_NAMES.iter().map(|names| names.0));
        let real =
            names.filter_map(|name| Some((name.into(), (Setting::named(name)?.get)(&settings))));
        real.chain(settings.hints.all()).collect()
    }

    fn configure(&self, changes: &[(String, String)]) -> Result<(), String> {
        let failed = |name: &str, reason: &str| {
            format!("ERR CONFIG SET failed (possibly related to argument '{name}') - {reason}")
        };
        let mut chosen: Vec<&Setting> = Vec::new();
        let (hints, changes): (Vec<_>, Vec<_>) =
            changes.iter().partition(|(name, _)| Hints::named(name).is_some());
        for (name, _) in &changes {
            let setting = Setting::named(name).ok_or_else(|| {
                format!("ERR Unknown option or number of arguments for CONFIG SET - '{name}'")
            })?;
            if !setting.is_live {
                return Err(failed(name, "can't set immutable config"));
            } else if chosen.iter().any(|other| other.name == setting.name) {
                return Err(failed(name, "duplicate parameter"));
            }
            chosen.push(setting);
        }
        let mut current = self.settings.write().expect("no panic");
        let mut changed = current.clone();
        for (setting, (_, value)) in chosen.into_iter().zip(changes) {
            (setting.set)(&mut changed, value).map_err(|reason| failed(setting.name, &reason))?;
        }
        for (name, value) in hints {
            changed.hints.set(Hints::named(name).expect("sorted out above"), value);
        }
        if changed.maxclients.0 > current.maxclients.0 {
            let room = crate::listener::make_room_for(changed.maxclients.0);
            if room < changed.maxclients.0 {
                return Err(failed(
                    "maxclients",
                    &format!("the limit on open files allows {room}"),
                ));
            }
        }
        self.logging.set_level(changed.loglevel);
        self.persistence().set_policy(changed.policy());
        changed.apply_to(&self.persistence().engine().node);
        changed.hints.warn_of_changes(&current.hints);
        *current = changed;
        self.memory_watch.get().into_iter().for_each(Thread::unpark);
        Ok(())
    }

    fn report(&self, section: &str) -> report::Fields {
        match section {
            "Server" => report::server(&self.current(), &self.run_id),
            "Clients" => vec![("maxclients", self.current().maxclients.0.to_string())],
            "Memory" => report::memory(&self.current()),
            "Persistence" => report::persistence(self.persistence(), &self.current()),
            "CPU" => report::cpu(),
            _ => Vec::new(),
        }
    }

    fn save(&self, done: Done) {
        self.persistence().save(done);
    }

    fn start_snapshot(&self, purpose: Snapshot) -> bool {
        self.persistence().start_snapshot(purpose)
    }

    fn export(&self, done: Exported) {
        let folder = self.current().dir.clone();
        exporter::start(self.persistence().engine().clone(), folder, done);
    }

    fn saved_at(&self) -> Millis {
        self.persistence().status().saved_at
    }

    fn shut_down(&self, snapshot: Option<bool>, force: bool, failed: Done) {
        if self.persistence().is_loading() {
            // Nothing has been written yet, and loading is safe to cut short at any point.
            return self.stopped.notify_one();
        }
        let is_busy = self.persistence().engine().node.stalls.refusal().is_some();
        if is_busy && !snapshot.unwrap_or(!self.current().appendonly) {
            // The script may never end. Every acknowledged write is in the journal, and none of its own.
            return self.stopped.notify_one();
        }
        let stopped = self.stopped.clone();
        let done = move |outcome: Result<(), String>| match outcome {
            Ok(()) => stopped.notify_one(),
            Err(cause) => {
                warn!("not stopping, since data would be lost; SHUTDOWN NOSAVE stops anyway");
                failed(Err(cause));
            }
        };
        self.persistence().stop(snapshot, force, Box::new(done));
    }
}

/// The real clocks and threads.
pub struct World {
    started: Instant,
    doorbells: Vec<Arc<Doorbell>>,
    journal: Arc<JournalBell>,
    garbage: Sender<Garbage>,
}

impl World {
    pub fn new(
        started: Instant,
        doorbells: Vec<Arc<Doorbell>>,
        journal: Arc<JournalBell>,
    ) -> std::io::Result<Self> {
        let (garbage, bin) = crossbeam_channel::bounded(MAX_QUEUED_GARBAGE);
        std::thread::Builder::new().name("reclaim".into()).spawn(move || reclaim(&bin))?;
        Ok(Self { started, doorbells, journal, garbage })
    }
}

/// Frees garbage, and gives free pages back to the kernel. The allocator does that only in the
/// course of other work, so a node that has gone quiet would keep them.
fn reclaim(bin: &Receiver<Garbage>) {
    loop {
        match bin.recv_timeout(PURGE_PERIOD) {
            Ok(garbage) => drop(garbage),
            Err(RecvTimeoutError::Timeout) => mimalloc::collect(true),
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

pub fn unix_millis() -> Millis {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as Millis
}

impl Environment for World {
    fn now(&self) -> Millis {
        unix_millis()
    }

    fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    fn wake(&self, thread: usize) {
        self.doorbells[thread].ring();
    }

    fn wake_journal(&self) {
        self.journal.ring();
    }

    fn dispose(&self, garbage: Garbage) {
        drop(self.garbage.try_send(garbage));
    }
}

//! What commands can know about the node beyond its keys.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crossbeam_utils::CachePadded;
use dashmap::DashMap;
use keyspace::{Group, Millis};

use crate::stalls::Stalls;
use crate::{Client, Hub, Scripts, Topology};

/// Hears how some work on another thread has ended. The error is for people.
pub type Done = Box<dyn FnOnce(Result<(), String>) + Send>;

/// All data as an RDB file.
pub struct Export {
    pub file: Box<dyn Read + Send>,
    pub bytes: u64,
    /// It may leave the node once this group is committed.
    pub rests_on: Group,
}

/// As [`Done`], for an export.
pub type Exported = Box<dyn FnOnce(Result<Export, String>) + Send>;

/// Why a snapshot is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Snapshot {
    Save,
    Compaction,
}

/// The process around the node: the parts that need files, signals or the operating system.
pub trait Host: Send + Sync {
    /// Each setting's name and current value.
    fn settings(&self) -> Vec<(String, String)>;

    /// Changes all of the settings or none. The error is a whole reply, with its code.
    fn configure(&self, changes: &[(String, String)]) -> Result<(), String>;

    /// What the process adds to a section of INFO.
    fn report(&self, section: &str) -> Vec<(&'static str, String)>;

    /// Takes a snapshot of this moment or a later one.
    fn save(&self, done: Done);

    /// Returns false if a snapshot for that purpose is already under way.
    fn start_snapshot(&self, purpose: Snapshot) -> bool;

    /// Exports this moment or a later one.
    fn export(&self, done: Exported) {
        done(Err("this node can't export its data".into()));
    }

    fn saved_at(&self) -> Millis;

    /// Starts a clean stop, with or without a snapshot if `snapshot` says so. `failed` is called
    /// only if the node goes on serving.
    fn shut_down(&self, snapshot: Option<bool>, force: bool, failed: Done);
}

pub struct Node {
    pub host: Arc<dyn Host>,
    /// Present in cluster mode.
    pub topology: Option<Topology>,
    pub started_at: Millis,
    pub clients: DashMap<u64, Arc<Client>>,
    pub hub: Hub,
    pub stalls: Stalls,
    /// One for each thread, so that counting shares no cache line.
    pub traffic: Box<[CachePadded<Traffic>]>,
    pub scripts: Scripts,
    next_client_id: AtomicU64,
    is_loading: AtomicBool,
    is_out_of_memory: AtomicBool,
}

impl Node {
    pub fn new(
        host: Arc<dyn Host>,
        topology: Option<Topology>,
        shards: usize,
        now: Millis,
    ) -> Self {
        Self {
            host,
            topology,
            started_at: now,
            clients: DashMap::new(),
            hub: Hub::default(),
            stalls: Stalls::default(),
            traffic: (0..shards).map(|_| CachePadded::default()).collect(),
            scripts: Scripts::new(shards),
            next_client_id: AtomicU64::new(1),
            is_loading: AtomicBool::new(false),
            is_out_of_memory: AtomicBool::new(false),
        }
    }

    pub fn shard_count(&self) -> usize {
        self.traffic.len()
    }

    #[inline]
    pub fn is_loading(&self) -> bool {
        self.is_loading.load(Ordering::Acquire)
    }

    /// Whether nothing in the node's state could hold a command back.
    #[inline]
    pub fn is_serving(&self) -> bool {
        !self.is_loading() && !self.stalls.has_slow() && !self.is_out_of_memory()
    }

    pub fn set_loading(&self, is_loading: bool) {
        self.is_loading.store(is_loading, Ordering::Release);
    }

    #[inline]
    pub fn is_out_of_memory(&self) -> bool {
        self.is_out_of_memory.load(Ordering::Acquire)
    }

    pub fn set_out_of_memory(&self, is_out: bool) {
        // Every request reads this line of the cache.
        if is_out != self.is_out_of_memory() {
            self.is_out_of_memory.store(is_out, Ordering::Release);
        }
    }

    pub fn next_client_id(&self) -> u64 {
        self.next_client_id.fetch_add(1, Ordering::Relaxed)
    }

    pub fn mode(&self) -> &'static str {
        if self.topology.is_some() { "cluster" } else { "standalone" }
    }

    pub fn client(&self, id: u64) -> Option<Arc<Client>> {
        self.clients.get(&id).map(|client| client.clone())
    }

    /// A copy of the client list, so that no lock is held while it is used.
    pub fn client_list(&self) -> Vec<Arc<Client>> {
        let mut clients: Vec<_> = self.clients.iter().map(|entry| entry.value().clone()).collect();
        clients.sort_unstable_by_key(|client| client.id);
        clients
    }
}

#[derive(Default)]
pub struct Traffic {
    pub connections: Counter,
    pub rejected_connections: Counter,
    pub commands: Counter,
    pub input_bytes: Counter,
    pub output_bytes: Counter,
}

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub fn reset(&self) {
        self.0.store(0, Ordering::Relaxed);
    }
}

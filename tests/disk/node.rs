//! A node without sockets. The test's thread takes the turns of all its front ends.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use commands::{Done, Endpoints, Host, Snapshot};
use engine::{ConnectionId, Engine, Environment, FrontEnd};
use keyspace::{Garbage, Keyspace, Millis};
use resp::{Frame, encode_request, split_line};
use slotstream_persistence::{Fsync, JournalBell, Persistence, Policy, Surroundings};
use storage::{Disk, Progress, Store};
use testkit::PATIENCE;

use crate::simulated_disk::SimulatedDisk;

pub const CLIENTS: usize = 3;
/// The time of the command generator's IDs, so that their tokens can expire.
pub const EPOCH: Millis = 9_000_000_000_000;
const NAP: Duration = Duration::from_micros(200);

pub const DURABLE: Policy = Policy {
    has_journal: true,
    fsync: Fsync::Always,
    schedule: Vec::new(),
    compaction_percent: 0,
    compaction_min_bytes: 0,
};

#[derive(Clone)]
struct World {
    clock: Arc<AtomicI64>,
    bell: Arc<JournalBell>,
    driver: Thread,
}

impl Environment for World {
    fn now(&self) -> Millis {
        self.clock.load(SeqCst)
    }

    fn uptime(&self) -> Duration {
        Duration::ZERO
    }

    fn wake(&self, _: usize) {
        self.driver.unpark();
    }

    fn wake_journal(&self) {
        self.bell.ring();
    }

    fn dispose(&self, _: Garbage) {}
}

/// The tests talk to persistence directly.
impl Host for World {
    fn settings(&self) -> Vec<(String, String)> {
        unreachable!()
    }

    fn configure(&self, _: &[(String, String)]) -> Result<(), String> {
        unreachable!()
    }

    fn report(&self, _: &str) -> Vec<(&'static str, String)> {
        unreachable!()
    }

    fn save(&self, _: Done) {
        unreachable!()
    }

    fn start_snapshot(&self, _: Snapshot) -> bool {
        unreachable!()
    }

    fn saved_at(&self) -> Millis {
        unreachable!()
    }

    fn shut_down(&self, _: Option<bool>, _: bool, _: Done) {
        unreachable!()
    }
}

struct Machine {
    disk: SimulatedDisk,
    has_failed: Arc<AtomicBool>,
}

impl Surroundings for Machine {
    fn claim_folder(&self, _: bool) -> storage::Result<Option<Arc<dyn Disk>>> {
        Ok(Some(Arc::new(self.disk.clone())))
    }

    fn import(&self, _: usize, _: &Progress) -> Result<Option<Vec<Keyspace>>, String> {
        Ok(None)
    }

    fn fail(&self, _: storage::Error) {
        self.has_failed.store(true, SeqCst);
    }
}

pub struct Node {
    engine: Arc<Engine>,
    world: World,
    front_ends: Vec<FrontEnd>,
    clients: [(usize, ConnectionId); CLIENTS],
    /// What each client has received and the test hasn't taken.
    pub replies: [Vec<Frame>; CLIENTS],
    persistence: Option<Persistence>,
    has_failed: Arc<AtomicBool>,
}

impl Node {
    pub fn in_memory(shards: usize) -> Self {
        let clock = Arc::new(EPOCH.into());
        let world = World { clock, bell: Arc::default(), driver: thread::current() };
        let node = commands::Node::new(Arc::new(world.clone()), None, shards, EPOCH);
        let engine = Engine::new(node, world.clone(), 0);
        let mut front_ends: Vec<_> =
            (0..shards).map(|n| FrontEnd::new(engine.clone(), n)).collect();
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        let clients = std::array::from_fn(|client| {
            let thread = client % shards;
            (thread, front_ends[thread].open(Endpoints { peer: address, local: address }))
        });
        let (replies, persistence, has_failed) = Default::default();
        Self { engine, world, front_ends, clients, replies, persistence, has_failed }
    }

    pub fn start(disk: &SimulatedDisk, shards: usize, policy: Policy) -> Result<Self, String> {
        let mut node = Self::in_memory(shards);
        let machine = Machine { disk: disk.clone(), has_failed: node.has_failed.clone() };
        node.finish(|node, done| {
            let (engine, bell) = (node.engine.clone(), node.world.bell.clone());
            node.persistence =
                Some(Persistence::start(engine, bell, machine, policy, done).unwrap());
        })?;
        Ok(node)
    }

    pub fn persistence(&self) -> &Persistence {
        self.persistence.as_ref().unwrap()
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed.load(SeqCst)
    }

    pub fn set_time(&mut self, now: Millis) {
        self.world.clock.store(now, SeqCst);
        self.turn();
    }

    pub fn save(&mut self) -> Result<(), String> {
        self.finish(|node, done| node.persistence().save(done))
    }

    pub fn stop(mut self) {
        self.finish(|node, done| node.persistence().stop(Some(false), false, done)).unwrap();
    }

    fn finish(&mut self, begin: impl FnOnce(&mut Self, Done)) -> Result<(), String> {
        let (sender, outcomes) = mpsc::channel();
        begin(self, Box::new(move |outcome| drop(sender.send(outcome))));
        let mut outcome = None;
        self.run_until(|_| {
            outcome = outcomes.try_recv().ok();
            outcome.is_some()
        });
        outcome.unwrap()
    }

    pub fn with_shards<T: Send + 'static>(
        &mut self,
        task: impl FnOnce(&mut [Box<Keyspace>]) -> T + Send + 'static,
    ) -> T {
        let engine = self.engine.clone();
        let lender = thread::spawn(move || engine.with_all_shards(|held, _| task(held)));
        self.run_until(|_| lender.is_finished());
        lender.join().unwrap()
    }

    pub fn adopt(&mut self, loaded: Vec<Keyspace>) {
        self.with_shards(|held| held.iter_mut().zip(loaded).for_each(|(own, new)| own.adopt(new)));
    }

    pub fn send(&mut self, client: usize, lines: &[impl AsRef<str>]) {
        let mut bytes = Vec::new();
        for line in lines {
            let words = split_line(line.as_ref().as_bytes()).unwrap();
            encode_request(&mut bytes, &Vec::from_iter(words.words().iter()));
        }
        let (thread, id) = self.clients[client];
        self.front_ends[thread].receive(id, &bytes);
    }

    pub fn turn_thread(&mut self, thread: usize) {
        let front_end = &mut self.front_ends[thread];
        front_end.turn();
        while let Some(id) = front_end.next_changed() {
            let client = self.clients.iter().position(|&client| client == (thread, id)).unwrap();
            front_end.flush(id, |output| {
                let bytes = output.drain();
                let mut rest = bytes.as_slice();
                while !rest.is_empty() {
                    self.replies[client].push(Frame::read(&mut rest).unwrap());
                }
                bytes.len()
            });
        }
    }

    pub fn turn(&mut self) {
        (0..self.front_ends.len()).for_each(|thread| self.turn_thread(thread));
    }

    #[track_caller]
    pub fn run_until(&mut self, mut is_done: impl FnMut(&Self) -> bool) {
        let started = Instant::now();
        while !is_done(self) {
            assert!(started.elapsed() < PATIENCE, "the node is stuck");
            if self.front_ends.iter().all(FrontEnd::try_sleep) {
                thread::park_timeout(NAP);
            }
            self.turn();
        }
    }

    pub fn pipeline(&mut self, lines: &[impl AsRef<str>]) -> Vec<Frame> {
        self.send(0, lines);
        self.turn();
        self.run_until(|node| node.replies[0].len() == lines.len());
        std::mem::take(&mut self.replies[0])
    }

    pub fn call(&mut self, line: &str) -> String {
        self.pipeline(&[line])[0].to_string()
    }

    /// The selected database's keys, in order.
    pub fn keys(&mut self) -> Vec<String> {
        let mut keys: Vec<_> = self.pipeline(&["KEYS *"])[0].items().to_vec();
        keys.sort();
        keys.iter().map(Frame::to_string).collect()
    }

    /// All that clients can see of databases 0 and 1, a line for each key. It selects 0.
    pub fn dump(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        for db in [1, 0] {
            self.call(&format!("SELECT {db}"));
            let keys = self.keys();
            let ask = |key| {
                ["PEXPIRETIME #", "GET #", "XINFO STREAM # FULL COUNT 0"]
                    .map(|q| q.replace('#', key))
            };
            let questions: Vec<_> = keys.iter().map(String::as_str).flat_map(ask).collect();
            for (key, answers) in keys.iter().zip(self.pipeline(&questions).chunks(3)) {
                let value = &answers[if matches!(answers[1], Frame::Error(_)) { 2 } else { 1 }];
                let call = |words: &[&[u8]]| {
                    // The key is quoted already.
                    let quote = |(index, word): (usize, &&[u8])| match index {
                        1 => key.clone(),
                        _ => format!("\"{}\"", word.escape_ascii()),
                    };
                    self.pipeline(&[Vec::from_iter(words.iter().enumerate().map(quote)).join(" ")])
                        .remove(0)
                };
                let is_other = matches!(value, Frame::Error(_));
                let sorted =
                    is_other.then(|| testkit::sorted_contents(key.as_bytes(), call)).flatten();
                let value = sorted.as_ref().unwrap_or(value);
                lines.push(format!("{db} {key} {} {}", answers[0], without_layout(value)));
            }
        }
        lines
    }
}

/// The persistence threads may be waiting for the shards, so turns go on until they have ended.
impl Drop for Node {
    fn drop(&mut self) {
        self.persistence = None;
        if !thread::panicking() {
            self.run_until(|node| {
                node.world.bell.ring();
                Arc::strong_count(&node.has_failed) == 1
            });
        }
    }
}

/// Drops XINFO's counts of blocks, which a snapshot may change.
pub fn without_layout(reply: &Frame) -> Frame {
    if reply.field("radix-tree-keys").is_none() {
        return reply.clone();
    }
    let is_kept = |pair: &&[Frame]| !pair[0].as_text().unwrap().starts_with("radix-tree");
    Frame::Array(reply.items().chunks(2).filter(is_kept).flatten().cloned().collect())
}

/// What a start would load, for two shards.
pub fn load(disk: &SimulatedDisk) -> storage::Result<Vec<Keyspace>> {
    Ok(Store::open(Arc::new(disk.clone()))?.load(2, &Progress::default())?.keyspaces)
}

pub fn dump_of(loaded: Vec<Keyspace>) -> Vec<String> {
    let mut node = Node::in_memory(loaded.len());
    node.adopt(loaded);
    node.dump()
}

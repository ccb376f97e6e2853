//! A node whose clock and threads the simulation controls.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use commands::{Done, Endpoints, Host, Node, Snapshot};
use keyspace::{Garbage, Millis};
use resp::{Frame, Output, encode_request};

use crate::{Engine, Environment};

pub(super) const ENDPOINTS: Endpoints = {
    let address = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
    Endpoints { peer: address, local: address }
};

pub(super) struct World {
    pub(super) clock: AtomicI64,
    /// For each thread, whether it has been woken since it went to sleep.
    pub(super) woken: Vec<AtomicBool>,
    pub(super) is_journal_parked: AtomicBool,
    pub(super) is_journal_woken: AtomicBool,
}

impl World {
    pub(super) fn start(shards: usize) -> (Arc<Self>, Arc<Engine>) {
        let woken = (0..shards).map(|_| AtomicBool::new(true)).collect();
        let (clock, is_journal_parked, is_journal_woken) =
            (1_000_000.into(), false.into(), false.into());
        let world = Arc::new(Self { clock, woken, is_journal_parked, is_journal_woken });
        let node = Node::new(world.clone(), None, shards, world.now());
        (world.clone(), Engine::new(node, world, 0))
    }
}

impl Environment for Arc<World> {
    fn now(&self) -> Millis {
        self.clock.load(Relaxed)
    }

    fn uptime(&self) -> Duration {
        Duration::from_millis(self.now() as u64)
    }

    fn wake(&self, thread: usize) {
        self.woken[thread].store(true, Relaxed);
    }

    fn wake_journal(&self) {
        self.is_journal_woken.store(true, Relaxed);
    }

    fn dispose(&self, _: Garbage) {}
}

impl Host for World {
    fn settings(&self) -> Vec<(String, String)> {
        Vec::new()
    }

    fn configure(&self, _: &[(String, String)]) -> Result<(), String> {
        Err("ERR the simulation has no settings".into())
    }

    fn report(&self, _: &str) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    fn save(&self, done: Done) {
        done(Err("the simulation has no disk".into()));
    }

    fn start_snapshot(&self, _: Snapshot) -> bool {
        false
    }

    fn saved_at(&self) -> Millis {
        0
    }

    fn shut_down(&self, _: Option<bool>, _: bool, _: Done) {}
}

pub(super) fn encode(line: &str) -> Vec<u8> {
    let mut request = Vec::new();
    encode_request(&mut request, &line.split(' ').collect::<Vec<_>>());
    request
}

/// Takes all the replies that are ready, and says how many bytes they were.
pub(super) fn take_replies(output: &mut Output, replies: &mut Vec<Frame>) -> usize {
    let bytes = output.drain();
    let mut rest = bytes.as_slice();
    while !rest.is_empty() {
        replies.push(Frame::read(&mut rest).expect("whole replies"));
    }
    bytes.len()
}

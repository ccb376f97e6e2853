//! Compares the process's resident memory with `maxmemory`.

use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::Duration;

use commands::Node;
use engine::Engine;

use crate::host::Process;

/// The next look comes before memory that grows this fast could pass the limit.
const FASTEST_GROWTH_BYTES_PER_MS: u64 = 2 << 20;
const MIN_PERIOD_MS: u64 = 5;
const MAX_PERIOD_MS: u64 = 1000;

pub fn resident_bytes() -> u64 {
    memory_stats::memory_stats().map_or(0, |stats| stats.physical_mem as u64)
}

/// Tells the node whether it is over the limit, and returns when to look again. 0 is no limit.
pub fn check(node: &Node, limit_bytes: u64) -> Option<Duration> {
    let room = (limit_bytes > 0).then(|| limit_bytes.checked_sub(resident_bytes()));
    node.set_out_of_memory(room == Some(None));
    let period_ms = room?.unwrap_or(0) / FASTEST_GROWTH_BYTES_PER_MS;
    Some(Duration::from_millis(period_ms.clamp(MIN_PERIOD_MS, MAX_PERIOD_MS)))
}

/// The thread must be unparked when the limit changes.
pub fn start(process: Arc<Process>, engine: Arc<Engine>) -> std::io::Result<Thread> {
    let watch = move || loop {
        // The settings stay locked, so that a stale verdict can't overwrite CONFIG SET's.
        let settings = process.current();
        let period = check(&engine.node, settings.maxmemory.0);
        drop(settings);
        period.map_or_else(thread::park, thread::park_timeout);
    };
    Ok(thread::Builder::new().name("memory".into()).spawn(watch)?.thread().clone())
}

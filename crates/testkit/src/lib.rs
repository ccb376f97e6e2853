//! Server processes and a plain client for tests and benchmarks.
//!
//! Methods panic with a clear message, which is what a test wants. Where a caller may expect the
//! failure, a `try_` twin returns it instead.

mod client;
pub mod peers;
mod port;
mod server;
pub mod transcript;
mod unordered;
mod usage;

pub use client::Client;
pub use port::Port;
pub use resp::Frame;
pub use rustix::process::Signal;
pub use server::Server;
pub use unordered::sorted_contents;

use std::ops::Range;
use std::time::{Duration, Instant};

/// How long to wait for anything that should happen at once, allowing for a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Polls until `condition` holds, and panics if it still doesn't after [`PATIENCE`].
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    assert!(poll(|| condition().then_some(())).is_some(), "gave up waiting until {what}");
}

fn poll<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        if let Some(value) = attempt() {
            return Some(value);
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    None
}

/// The seeds that an environment variable names as `FIRST..END`, or else the default ones.
pub fn seeds(variable: &str, default: Range<u64>) -> Range<u64> {
    std::env::var(variable).map_or(default, |range| {
        let (first, end) = range.split_once("..").expect("FIRST..END");
        first.parse().expect("a number")..end.parse().expect("a number")
    })
}

//! Runs commands on many shards in one order, without doing I/O.
//!
//! Each thread owns a [`FrontEnd`], feeds it bytes and takes its replies. The front ends share an
//! [`Engine`], which holds the shards and their queues.

mod batch;
mod checkpoint;
mod engine;
mod executor;
mod front_end;
mod ledger;
mod loan;
mod long_run;
mod route;
#[cfg(test)]
mod simulation;
mod station;
mod waiters;

use std::time::Duration;

use keyspace::{Garbage, Millis};

pub use engine::Engine;
pub use front_end::{ConnectionId, FrontEnd, Interest};
pub use ledger::Ledger;
pub use route::MAX_SHARDS;

/// All that the engine needs from the world.
pub trait Environment: Send + Sync {
    /// The wall clock, for stamps.
    fn now(&self) -> Millis;

    /// A clock that never jumps, for timeouts.
    fn uptime(&self) -> Duration;

    /// Wakes a thread whose [`FrontEnd::try_sleep`] has succeeded.
    fn wake(&self, thread: usize);

    /// Has the journal's thread look at the [`Ledger`].
    fn wake_journal(&self);

    /// Frees something large, away from the shards.
    fn dispose(&self, garbage: Garbage);
}

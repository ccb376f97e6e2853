//! Every command's declaration and handler.
//!
//! Handlers know nothing of sockets, threads, files or the clock. One handler serves a command
//! whether its keys lie on one shard or on many.

mod args;
mod blocking;
mod client;
mod command;
mod context;
mod error;
mod expiry;
mod families;
mod glob;
mod gradual;
mod hub;
mod key_spec;
mod long_double;
mod node;
mod popping;
mod reference;
mod registry;
mod scan;
pub mod selection;
mod session;
mod stalls;
mod topology;
mod transaction;

pub use args::Args;
pub use blocking::{Probe, Resume, Ticket, Wait, Watch};
pub use client::{Client, Details, Endpoints};
pub use command::{Command, Flag, Merge, Run};
pub use context::{Context, Runaway};
pub use error::{Error, Result};
pub use families::{Runtime, Scripts, content_digest};
pub use hub::{Caller, EventFlags, Hub};
pub use key_spec::{Find, KeyRange, KeySpec};
pub use node::{Counter, Done, Export, Exported, Host, Node, Snapshot, Traffic};
pub use reference::reference;
pub use registry::{Registered, Registry};
pub use session::{Replies, Session};
pub use topology::{Member, Topology};
pub use transaction::{Transaction, Watches};

/// The Redis release whose behaviour this node follows, and which it reports to clients.
pub const REDIS_VERSION: &str = "8.8.0";

/// Runs a handler. If it fails, its error replaces whatever it had written.
#[inline(always)]
pub fn respond<T: Default>(
    reply: &mut resp::Reply,
    handler: impl FnOnce(&mut resp::Reply) -> Result<T>,
) -> T {
    let start = reply.mark();
    handler(reply).unwrap_or_else(|error| {
        reply.rewind(start);
        reply.error(error.text());
        T::default()
    })
}

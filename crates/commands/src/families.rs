//! The command families.

mod bitmaps;
mod cluster;
mod connection;
mod geo;
mod hashes;
pub mod help;
mod hyperloglog;
mod keys;
mod lists;
mod pubsub;
mod scripting;
mod server;
mod sets;
mod sorted_sets;
mod streams;
mod strings;
mod transactions;

use crate::Command;

pub use scripting::{Runtime, Scripts};
pub use streams::content_digest;

pub struct Family {
    /// The family's `group` in COMMAND DOCS.
    pub group: &'static str,
    /// Its heading in the reference.
    pub title: &'static str,
    /// The ACL category that its commands share.
    pub category: Option<&'static str>,
    pub commands: &'static [&'static [Command]],
}

pub const FAMILIES: &[Family] = &[
    Family { group: "stream", title: "Streams", category: Some("@stream"), commands: streams::ALL },
    Family { group: "string", title: "Strings", category: Some("@string"), commands: strings::ALL },
    Family { group: "list", title: "Lists", category: Some("@list"), commands: lists::ALL },
    Family { group: "hash", title: "Hashes", category: Some("@hash"), commands: hashes::ALL },
    Family { group: "set", title: "Sets", category: Some("@set"), commands: sets::ALL },
    Family {
        group: "sorted-set",
        title: "Sorted sets",
        category: Some("@sortedset"),
        commands: sorted_sets::ALL,
    },
    Family { group: "geo", title: "Places", category: Some("@geo"), commands: geo::ALL },
    Family { group: "bitmap", title: "Bitmaps", category: Some("@bitmap"), commands: bitmaps::ALL },
    Family {
        group: "hyperloglog",
        title: "HyperLogLog",
        category: Some("@hyperloglog"),
        commands: hyperloglog::ALL,
    },
    Family { group: "generic", title: "Keys", category: Some("@keyspace"), commands: keys::ALL },
    Family {
        group: "generic",
        title: "Sorting",
        category: None,
        commands: &[keys::sort::COMMANDS],
    },
    Family {
        group: "transactions",
        title: "Transactions",
        category: Some("@transaction"),
        commands: transactions::ALL,
    },
    Family { group: "pubsub", title: "Pub/sub", category: None, commands: pubsub::ALL },
    Family {
        group: "connection",
        title: "Connections",
        category: Some("@connection"),
        commands: connection::ALL,
    },
    Family {
        group: "scripting",
        title: "Scripts and functions",
        category: Some("@scripting"),
        commands: scripting::ALL,
    },
    Family { group: "server", title: "Server", category: None, commands: server::ALL },
    Family {
        group: "server",
        title: "Introspection",
        category: Some("@connection"),
        commands: server::INTROSPECTION,
    },
    Family { group: "cluster", title: "Cluster", category: None, commands: cluster::ALL },
];

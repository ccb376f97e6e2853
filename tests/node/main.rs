//! Tests of the real server over real sockets. They need nothing but this checkout.

mod blocking;
mod cluster;
mod docs;
mod durability;
mod expiry;
mod folder_tools;
mod formats;
mod hashes_and_sets;
mod limits;
mod order;
mod process;
mod protocol;
mod pubsub;
mod scripts;
mod settings;
mod sorted_sets;
mod stream_reads;
#[path = "../support.rs"]
mod support;
mod tracking;
mod transactions;
mod transcripts;

/// The servers that the scenarios of several clients run on.
fn subjects() -> impl Iterator<Item = testkit::Server> {
    [1, 4].into_iter().map(support::start)
}

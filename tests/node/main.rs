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
mod settings;
mod sorted_sets;
mod stream_reads;
#[path = "../support.rs"]
mod support;
mod transcripts;

/// The servers that the blocking scenarios run on.
fn subjects() -> impl Iterator<Item = testkit::Server> {
    [1, 4].into_iter().map(support::start)
}

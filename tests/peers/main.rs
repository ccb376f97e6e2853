//! Tests against a real Redis and its tools. `scripts/test-peers.sh` installs them and runs these.

#[path = "../node/blocking.rs"]
mod blocking;
mod differential;
mod formats;
#[path = "../node/pubsub.rs"]
mod pubsub;
#[path = "../support.rs"]
mod support;
mod tools;
#[path = "../node/tracking.rs"]
mod tracking;
#[path = "../node/transactions.rs"]
mod transactions;

use testkit::transcript::{Subject, replay_folder};
use testkit::{Server, peers};

fn start_redis() -> Server {
    Server::start(peers::locate(peers::REDIS_SERVER), &["--save", ""])
}

/// Running the scenarios of several clients on Redis shows that they expect the right things.
fn subjects() -> impl Iterator<Item = Server> {
    std::iter::once(start_redis())
}

#[test]
fn redis_agrees_with_the_transcripts() {
    replay_folder(&support::repository("tests/transcripts"), &start_redis(), Subject::Redis);
}

//! Tests against a real Redis and its tools. `scripts/test-peers.sh` installs them and runs these.

#[path = "../node/blocking.rs"]
mod blocking;
mod differential;
mod formats;
#[path = "../support.rs"]
mod support;
mod tools;

use testkit::transcript::{Subject, replay_folder};
use testkit::{Server, peers};

fn start_redis() -> Server {
    Server::start(peers::locate(peers::REDIS_SERVER), &["--save", ""])
}

/// Running the blocking scenarios on Redis shows that they expect the right things.
fn subjects() -> impl Iterator<Item = Server> {
    std::iter::once(start_redis())
}

#[test]
fn redis_agrees_with_the_transcripts() {
    replay_folder(&support::repository("tests/transcripts"), &start_redis(), Subject::Redis);
}

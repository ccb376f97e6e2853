//! Tests against a real Redis and its tools. `scripts/test-peers.sh` installs them and runs these.

mod differential;
#[path = "../support.rs"]
mod support;

use testkit::transcript::{Subject, replay_folder};
use testkit::{Server, peers};

fn start_redis() -> Server {
    Server::start(peers::locate(peers::REDIS_SERVER), &["--save", ""])
}

#[test]
fn redis_agrees_with_the_transcripts() {
    replay_folder(&support::repository("tests/transcripts"), &start_redis(), Subject::Redis);
}

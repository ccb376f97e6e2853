use testkit::transcript::{Subject, replay_folder};

use crate::support::{repository, start};

#[test]
fn transcripts_hold_on_one_shard() {
    replay_folder(&repository("tests/transcripts"), &start(1), Subject::Slotstream);
}

#[test]
fn transcripts_hold_on_four_shards() {
    replay_folder(&repository("tests/transcripts"), &start(4), Subject::Slotstream);
}

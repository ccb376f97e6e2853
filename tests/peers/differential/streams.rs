//! Random stream commands, with regular comparisons of each stream's whole state.

mod generator;
mod normal_form;

use fastrand::Rng;
use resp::split_line;
use testkit::Frame;

use super::{Duel, for_each_setup};
use generator::{GROUPS, Generator, KEYS, Step};
use normal_form::normalise;

#[test]
fn short_streams_behave_as_in_redis() {
    for_each_setup(|duel, rng| play(duel, rng, 2_500, false));
}

#[test]
fn long_streams_behave_as_in_redis() {
    for_each_setup(|duel, rng| play(duel, rng, 700, true));
}

fn play(duel: &mut Duel, rng: &mut Rng, steps: usize, is_bulky: bool) {
    // MAXLEN with ACKED makes Redis give up at the end of one of its nodes, so that pair can be
    // compared only where a stream is one node. `~`, in turn, does nothing there.
    let has_one_node = rng.bool();
    let (entries, bytes) = if has_one_node { (0, 0) } else { (100, 4096) };
    let nodes =
        format!("CONFIG SET stream-node-max-entries {entries} stream-node-max-bytes {bytes}");
    assert_eq!(duel.redis.call(&nodes).as_text(), Some("OK"));

    let audit_steps = if is_bulky { 70 } else { 20 };
    for step in 1..=steps {
        let key = KEYS[rng.usize(..KEYS.len())];
        let info = duel.redis.call(&format!("XINFO STREAM {key}"));
        let is_comparable = |line: &str| {
            has_one_node || !(line.contains("MAXLEN") && line.to_uppercase().contains("ACKED"))
        };
        match Generator::new(rng, key, &info, is_bulky).step() {
            Step::Lines(lines) => {
                // In one pipeline, or each of hundreds of additions would wait for the disk.
                let lines = lines.iter().filter(|line| is_comparable(line));
                duel.check_all(&Vec::from_iter(lines.map(|line| words(line))), normalise);
            }
            Step::Approximate { line, exact } if is_comparable(&line) => {
                compare_approximate(duel, key, &line, &exact);
            }
            Step::Approximate { .. } => {}
        }
        if step.is_multiple_of(audit_steps) {
            audit(duel, key);
        }
    }
}

fn words(line: &str) -> Vec<Vec<u8>> {
    split_line(line.as_bytes()).expect("balanced quotes").words().iter().map(Vec::from).collect()
}

fn compare(duel: &mut Duel, line: &str) {
    duel.check(&words(line), normalise);
}

/// `~` may remove more here than in Redis. The exact trim then brings the two level, unless too
/// much was removed.
fn compare_approximate(duel: &mut Duel, key: &str, line: &str, exact: &str) {
    duel.check(&words(line), |reply| {
        if let Frame::Integer(removed) = reply {
            *removed = 0;
        }
    });
    let (ours, redis) = duel.both(&["XLEN", key]);
    duel.require(ours.as_integer() <= redis.as_integer(), || format!("{ours} left, not {redis}"));
    duel.both(&words(exact));
    compare(duel, &format!("XLEN {key}"));
}

/// Also checks each lag against the entries that Redis has left to read.
fn audit(duel: &mut Duel, key: &str) {
    compare(duel, &format!("XINFO STREAM {key} FULL COUNT 0"));
    GROUPS.iter().for_each(|group| compare(duel, &format!("XPENDING {key} {group}")));
    for group in duel.check(&["XINFO", "GROUPS", key], normalise).items() {
        let last = group.field("last-delivered-id").and_then(Frame::as_text).expect("an ID");
        let unread = duel.redis.call(&format!("XRANGE {key} ({last} +")).items().len();
        let lag = group.field("lag").and_then(Frame::as_integer);
        duel.require(lag == Some(unread as i64), || format!("{unread} unread in {group}"));
    }
}

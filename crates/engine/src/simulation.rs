//! Proves "one order": whatever the threads do, clients see a single-threaded node.
//!
//! Real front ends run as coroutines that a seeded scheduler switches at every checkpoint. From
//! what ran where, the checker then builds one order of all commands that respects each shard, each
//! connection and real time, and replays it on a node with one shard. Every reply must match.
//!
//! Every other seed has a journal too. There, groups must cut that order into prefixes, the journal
//! must rebuild the model's data, and a reply sent ahead of its group must hold after a crash.
//!
//! `SIMULATION_SEEDS=0..100000` runs more seeds.

mod checker;
pub(crate) mod hooks;
mod journal;
mod scheduler;
mod workload;
mod world;

use std::ops::Range;

const DEFAULT_SEEDS: Range<u64> = 0..1500;

#[test]
fn clients_see_one_order() {
    let (mut commands, mut wakes) = (0, 0);
    for seed in testkit::seeds("SIMULATION_SEEDS", DEFAULT_SEEDS) {
        let history = scheduler::run(seed);
        if let Err(anomaly) = checker::check(&history) {
            panic!("anomaly in seed {seed}: {anomaly}");
        }
        commands += history.commands.len();
        wakes += history.trace.wakes.len();
    }
    println!("{commands} commands, of which {wakes} were woken");
    assert!(wakes * 200 > commands, "too few commands block for this to prove much");
}

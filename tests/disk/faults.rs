//! Full disks, failed fsyncs and deaths, each at a chosen place.

use std::sync::Arc;

use fastrand::Rng;
use slotstream_persistence::Policy;
use storage::{Progress, Store};

use crate::node::{DURABLE, Node, load};
use crate::simulated_disk::{Fault, SimulatedDisk};

fn start(disk: &SimulatedDisk) -> Node {
    Node::start(disk, 2, DURABLE).unwrap_or_else(|error| panic!("anomaly: {error}"))
}

#[test]
fn a_full_disk_refuses_writes_serves_reads_and_resumes() {
    let mut disk = SimulatedDisk::default();
    let mut node = start(&disk);
    node.call("SET first 1");
    disk.leave_room(Some(1_000));
    let write = format!("APPEND log {}", "x".repeat(50_000));
    let accepted = (0..1_000).take_while(|_| !node.call(&write).contains("MISCONF")).count();
    assert!((1..1_000).contains(&accepted));
    node.run_until(|node| node.persistence().status().is_disk_full);
    assert_eq!(node.call("STRLEN log"), (accepted * 50_000).to_string());
    assert!(node.save().is_err());
    assert_eq!(node.call("GET first"), "\"1\"");

    disk.leave_room(None);
    node.run_until(|node| !node.persistence().status().is_disk_full);
    assert_eq!(node.call("SET last 2"), "OK");
    assert!(!node.has_failed());
    let before = node.dump();
    disk.cut_power(&mut Rng::with_seed(0));
    assert!(start(&disk).dump() == before);
}

#[test]
fn a_node_starts_and_serves_reads_on_a_full_disk() {
    let disk = SimulatedDisk::default();
    let mut node = start(&disk);
    node.call("SET key 1");
    node.stop();
    disk.leave_room(Some(0));
    let mut node = start(&disk);
    assert!(node.call("SET key 2").contains("MISCONF"));
    assert_eq!(node.call("GET key"), "\"1\"");
}

#[test]
fn a_snapshot_that_fails_for_want_of_room_leaves_no_file_behind() {
    let disk = SimulatedDisk::default();
    let mut node = Node::start(&disk, 1, Policy { has_journal: false, ..DURABLE }).unwrap();
    node.call("SET key value");
    node.save().unwrap();
    let data_files =
        || Vec::from_iter(disk.files().into_keys().filter(|name| name.starts_with('0')));
    let before = data_files();
    for room in (0..1_000).step_by(10) {
        disk.leave_room(Some(room));
        if node.save().is_ok() {
            return assert!(room > 100);
        }
        assert_eq!(data_files(), before);
    }
    panic!("the snapshot never fitted");
}

#[test]
fn no_reply_leaves_after_a_failed_fsync() {
    for seed in 0..4 {
        let mut disk = SimulatedDisk::default();
        let mut node = start(&disk);
        node.call("SET before 1");
        disk.arm(Fault::FailedSync, 0);
        node.send(0, &[format!("SET doubtful {}", "x".repeat(3_000))]);
        node.run_until(Node::has_failed);
        node.send(1, &["EXISTS doubtful"]);
        node.send(2, &["SET later 1"]);
        (0..100).for_each(|_| node.turn());
        assert!(node.replies.iter().all(Vec::is_empty), "anomaly: {:?}", node.replies);

        // The next process finds the doubtful write in the cache, and builds on it.
        disk.kill();
        let mut node = start(&disk);
        assert_eq!(node.call("APPEND doubtful y"), "3001");
        let before = node.dump();
        disk.cut_power(&mut Rng::with_seed(seed));
        assert_eq!(start(&disk).dump(), before);
    }
}

/// The first process leaves something in the cache that the second must not take to be on disk.
#[test]
fn a_fault_at_any_step_of_a_snapshot_and_then_a_power_cut_lose_nothing() {
    let mut rng = Rng::with_seed(0);
    for fault in [Fault::Death, Fault::FailedSync].repeat(3) {
        for step in 0.. {
            let mut disk = SimulatedDisk::default();
            let mut node = start(&disk);
            assert_eq!(node.call(&format!("SET first {}", "x".repeat(rng.usize(1..1_000)))), "OK");
            disk.arm(fault, step);
            _ = node.save();
            if disk.is_armed() {
                break;
            }
            disk.kill();
            let mut node = start(&disk);
            assert_eq!(node.call("SET second 2"), "OK");
            disk.cut_power(&mut rng);
            let keys = start(&disk).keys();
            assert_eq!(keys.len(), 2, "anomaly: {keys:?} after {fault:?} at step {step}");
        }
    }
}

#[test]
fn switching_the_journal_off_and_on_at_once_leaves_no_compaction_pending() {
    let disk = SimulatedDisk::default();
    let mut node = start(&disk);
    // The keeper waits for the shards here, and so sees only the last of the two policies.
    node.persistence().save(Box::new(drop));
    node.persistence().set_policy(Policy { has_journal: false, ..DURABLE });
    node.persistence().set_policy(DURABLE);
    node.run_until(|node| !node.persistence().status().is_compacting);
}

#[test]
fn a_folder_with_hundreds_of_journals_loads() {
    let disk = SimulatedDisk::default();
    let mut store = Store::open(Arc::new(disk.clone())).unwrap();
    (0..200).for_each(|_| store.begin(true, true).unwrap().1.unwrap().end().unwrap());
    let progress = Progress::default();
    store.load(1, &progress).unwrap();
    assert_eq!(progress.percent().round(), 50.0, "each has a header, and a frame of that size");
    start(&disk).call("SET key 1");
    assert_eq!(load(&disk).unwrap().iter().map(|shard| shard.key_count()).sum::<usize>(), 1);
}

#[test]
fn a_journal_that_grows_and_is_cut_short_while_it_is_read_is_not_damaged() {
    for stops in [false, true] {
        let disk = SimulatedDisk::default();
        let mut node = start(&disk);
        let large = format!("SET large {}", "x".repeat(300_000));
        node.call(&large);
        let mut node = Some(node);
        let meddle = |_: &_, _, _: &_| {
            if let Some(mut node) = node.take() {
                (0..4).for_each(|_| drop(node.call(&large)));
                if stops {
                    node.stop();
                }
            }
            Ok(())
        };
        storage::read_journals(&disk, meddle).unwrap();
    }
}

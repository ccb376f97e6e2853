//! Damage is never passed over, and a repair keeps what it says it keeps.

use std::sync::Arc;

use fastrand::Rng;
use slotstream_persistence::Policy;
use storage::{Error, Progress, Salvage, Store};

use crate::node::{DURABLE, Node, dump_of, load};
use crate::simulated_disk::{Fault, Files, SimulatedDisk};
use crate::{fixture, for_each_seed};

const SNAPSHOT: &str = "00000002.snapshot";
const JOURNAL: &str = "00000002.journal";
const SAVED_KEYS: usize = 300;
const LATER_KEYS: usize = 10;

/// A snapshot of several frames, and a journal with a frame for each later key.
fn folder(value_bytes: usize) -> Files {
    let disk = SimulatedDisk::default();
    let mut node = Node::start(&disk, 2, DURABLE).unwrap();
    let value = "x".repeat(value_bytes);
    node.pipeline(&Vec::from_iter((0..SAVED_KEYS).map(|n| format!("SET saved{n} {value}"))));
    node.save().unwrap();
    (0..LATER_KEYS).for_each(|n| drop(node.call(&format!("RENAME saved{n} later{n}"))));
    node.stop();
    disk.files()
}

fn flip(files: &Files, name: &str, offset: usize, bit: u8) -> SimulatedDisk {
    let mut files = files.clone();
    files.get_mut(name).unwrap()[offset] ^= 1 << bit;
    SimulatedDisk::holding(&files)
}

fn offset_of(text: &str, file: &[u8]) -> usize {
    file.windows(text.len()).position(|bytes| bytes == text.as_bytes()).unwrap()
}

pub fn survey(disk: &SimulatedDisk) -> storage::Result<Salvage> {
    Salvage::survey(Arc::new(disk.clone()), &Progress::default())
}

/// Returns the keys of the repaired folder.
fn repair(disk: &SimulatedDisk) -> Vec<String> {
    let (originals, salvage) = (disk.files(), survey(disk).unwrap());
    assert!(disk.files() == originals, "a survey changes nothing");
    let promised = salvage.key_count();
    assert!(salvage.store().unwrap().ends_with("before-repair-1"));
    let files = disk.files();
    assert!(
        originals.iter().all(|(name, bytes)| files[&format!("before-repair-1/{name}")] == *bytes)
    );
    let keys = Node::start(disk, 3, DURABLE).unwrap().keys();
    assert_eq!(keys.len(), promised);
    keys
}

#[test]
fn a_flipped_bit_refuses_the_start_or_changes_nothing() {
    let files = folder(1);
    let intact = dump_of(load(&SimulatedDisk::holding(&files)).unwrap());
    for_each_seed(600, |rng| {
        let (name, bytes) = rng.choice(&files).unwrap();
        let flipped = rng.usize(..bytes.len());
        match load(&flip(&files, name, flipped, rng.u8(..8))) {
            Ok(loaded) => {
                assert!(
                    name == JOURNAL && flipped >= bytes.len() - 32,
                    "only the last mark may go"
                );
                assert_eq!(dump_of(loaded), intact);
            }
            Err(Error::Damaged { path, offset, .. }) => {
                assert!(path.ends_with(name) && offset <= flipped as u64);
                assert!(name != JOURNAL || flipped as u64 - offset < 100, "it names the frame");
            }
            Err(error) => panic!("{error}"),
        }
    });
    let refusal = Node::start(&flip(&files, JOURNAL, 70, 0), 1, DURABLE).err().unwrap();
    assert!(refusal.starts_with("data/00000002.journal is damaged at offset 32"), "{refusal}");
}

#[test]
fn a_damaged_journal_is_kept_up_to_the_damage() {
    let files = folder(1);
    let disk = flip(&files, JOURNAL, offset_of("later4", &files[JOURNAL]), 0);
    let salvage = survey(&disk).unwrap();
    let [loss] = &salvage.losses[..] else { panic!("{:?}", salvage.losses) };
    assert!(salvage.is_prefix && loss.path.ends_with(JOURNAL));
    let record_bytes = loss.unreadable_bytes - 32;
    assert_eq!((loss.dropped_records, loss.dropped_bytes), (5, 5 * record_bytes));
    let keys = repair(&disk);
    assert_eq!((keys.len(), &*keys[3], &*keys[4]), (SAVED_KEYS, "\"later3\"", "\"saved10\""));
}

#[test]
fn a_damaged_snapshot_loses_one_frame_and_the_records_that_need_it() {
    let files = folder(2_000);
    let disk = flip(&files, SNAPSHOT, offset_of("\x06saved4", &files[SNAPSHOT]), 0);
    let salvage = survey(&disk).unwrap();
    assert!(!salvage.is_prefix && salvage.losses.len() == 1);
    let lost_keys = salvage.losses[0].unreadable_bytes as usize / 2_015;
    let keys = repair(&disk);
    assert!(lost_keys < SAVED_KEYS / 2 && keys.len() == SAVED_KEYS - lost_keys);
    let renamed = keys.iter().filter(|key| key.contains("later")).count();
    assert!(renamed < LATER_KEYS && renamed + salvage.unfit_records as usize == LATER_KEYS);
}

#[test]
fn a_damaged_manifest_or_file_header_costs_nothing() {
    let files = folder(1);
    let intact = Node::start(&SimulatedDisk::holding(&files), 1, DURABLE).unwrap().keys();
    let mut unlisted = files.clone();
    unlisted.remove("manifest");
    let flipped = files.keys().map(|name| flip(&files, name, 25, 1));
    for disk in flipped.chain([SimulatedDisk::holding(&unlisted)]) {
        assert!(load(&disk).is_err() && survey(&disk).unwrap().is_prefix);
        assert_eq!(repair(&disk), intact);
    }
}

#[test]
fn a_rebuilt_manifest_leaves_out_a_journal_that_follows_unjournalled_writes() {
    let disk = SimulatedDisk::default();
    let mut node = Node::start(&disk, 1, DURABLE).unwrap();
    node.call("SET first 1");
    node.stop();
    let mut files = disk.files();
    let mut node = Node::start(&disk, 1, Policy { has_journal: false, ..DURABLE }).unwrap();
    node.call("SET second 2");
    node.persistence().set_policy(DURABLE);
    node.run_until(|node| !node.persistence().status().is_compacting);
    node.call("SET third 3");
    // As a crash would have left it just before the snapshot that has the second write.
    files.insert(JOURNAL.into(), disk.files()[JOURNAL].clone());
    files.remove("manifest");
    let disk = SimulatedDisk::holding(&files);
    assert_eq!(survey(&disk).unwrap().losses[1].dropped_records, 1);
    assert_eq!(repair(&disk), ["\"first\""]);
}

#[test]
fn a_crash_at_any_step_of_a_repair_loses_nothing_more() {
    let (files, mut rng) = (folder(1), Rng::with_seed(0));
    for (name, offset) in [("manifest", 20), (JOURNAL, 400), (SNAPSHOT, 10)] {
        let damaged = flip(&files, name, offset, 0).files();
        let expected = repair(&SimulatedDisk::holding(&damaged));
        for step in 0.. {
            let mut disk = SimulatedDisk::holding(&damaged);
            let salvage = survey(&disk).unwrap();
            disk.arm(Fault::Death, step);
            if salvage.store().is_ok() {
                break;
            }
            disk.cut_power(&mut rng);
            if load(&disk).is_err() {
                survey(&disk).unwrap().store().unwrap();
            }
            assert_eq!(Node::start(&disk, 1, DURABLE).unwrap().keys(), expected);
            let left = disk.files();
            assert!(damaged.values().all(|original| left.values().any(|kept| kept == original)));
        }
    }
}

#[test]
fn a_frame_with_a_senseless_record_is_dropped_whole() {
    let disk = SimulatedDisk::default();
    let mut journal = Store::open(Arc::new(disk.clone())).unwrap().resume_journal(None).unwrap();
    let records = fixture::records();
    let named = records
        .iter()
        .filter(|record| record.windows(4).any(|key| key == b"\x05oth" || key == b"\x06num"));
    let [number, other, delete] = &Vec::from_iter(named)[..] else { panic!() };
    let unfit = records.iter().find(|record| record.ends_with(b"greeting")).unwrap();
    for frame in [&[&number[..]][..], &[other, unfit], &[delete]] {
        journal.append(frame).unwrap();
    }
    journal.close().unwrap();
    let salvage = survey(&disk).unwrap();
    assert!(load(&disk).is_err() && salvage.is_prefix);
    assert_eq!((salvage.kept_records, salvage.losses[0].dropped_records), (1, 3));
    assert_eq!(repair(&disk), ["\"number\""]);
}

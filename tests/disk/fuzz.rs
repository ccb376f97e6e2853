//! Bad bytes give an error or usable data, never a panic or a huge allocation.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crc_fast::CrcAlgorithm::Crc32Iscsi;
use fastrand::Rng;
use keyspace::record::{self, Record, Scratch, decode_stream, encode_stream};
use keyspace::{Db, Image, Keyspace, Value};
use resp::MAX_BULK_BYTES;

use crate::damage::survey;
use crate::fixture::{self, HEADER_BYTES};
use crate::for_each_seed;
use crate::node::{EPOCH, Node, load};
use crate::simulated_disk::SimulatedDisk;

/// Above all that the tests in this program ask for on purpose.
const HUGE_BYTES: usize = 64 << 20;

/// `K` stands for each key.
#[rustfmt::skip]
const USES: &[&str] = &[
    "XREVRANGE K + - COUNT 9", "XINFO GROUPS K", "XINFO CONSUMERS K g", "XPENDING K g",
    "XPENDING K g IDLE 1 - + 9", "XADD K IDMP p 2 * a b", "XADD K * a b",
    "XREADGROUP GROUP g new COUNT 3 CLAIM 0 STREAMS K >", "XREADGROUP GROUP g ann COUNT 3 STREAMS K 0",
    "XREADGROUP GROUP g new STREAMS K >", "XAUTOCLAIM K g new 0 0 COUNT 5", "XDEL K 9 200",
    "XGROUP DELCONSUMER K g ann", "XTRIM K MAXLEN 5 ACKED", "XINFO STREAM K", "APPEND K x", "PTTL K",
    "XTRIM K MAXLEN 0",
];

static LARGEST_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Watchful;

#[global_allocator]
static ALLOCATOR: Watchful = Watchful;

#[allow(unsafe_code)]
// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Watchful {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > HUGE_BYTES {
            LARGEST_BYTES.fetch_max(layout.size(), Relaxed);
        }
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn fuzz(count: u64, mut case: impl FnMut(&mut Rng)) {
    for_each_seed(count, |rng| {
        case(rng);
        assert_eq!(LARGEST_BYTES.load(Relaxed), 0, "a huge allocation");
    });
}

/// Changes something at `from` or later.
fn mutate(bytes: &mut Vec<u8>, from: usize, rng: &mut Rng) {
    if bytes.len() <= from {
        return;
    }
    let at = rng.usize(from..bytes.len());
    match rng.u8(..10) {
        0 => bytes.truncate(at),
        1 => _ = bytes.remove(at),
        2..5 => {
            let length = bytes[at..].iter().take_while(|&&byte| byte >= 0x80).count() + 1;
            let mut number = Vec::new();
            stream::varint::put(&mut number, u64::MAX >> [0, 1, 1, rng.u32(..64)][rng.usize(..4)]);
            bytes.splice(at..bytes.len().min(at + length), number);
        }
        5 => bytes[at] = rng.u8(..3),
        6 => bytes[at] = rng.u8(..),
        _ => bytes[at] ^= 1 << rng.u8(..8),
    }
}

fn use_all(node: &mut Node, loaded: Vec<Keyspace>) {
    node.adopt(loaded);
    node.dump();
    let keys = node.keys();
    let uses = keys
        .iter()
        .flat_map(|key| USES.iter().map(move |line| line.replace(" K", &format!(" {key}"))));
    node.pipeline(&Vec::from_iter(uses));
    node.with_shards(|held| {
        held.iter_mut().for_each(|shard| shard.run_chores(2 * EPOCH, 1_000));
        Image::of(held, None).save(|_| Ok::<_, ()>(())).unwrap();
    });
}

/// A client may ask for a string of up to 512 MB in a few bytes, and so may a record.
fn is_large_by_right(record: &Record, scratch: &mut Scratch) -> bool {
    let Ok(command) = record.describe(scratch).map(|command| command.to_string()) else {
        return false;
    };
    let mut numbers = command.split(' ').filter_map(|word| word.parse().ok());
    command.starts_with("SETRANGE")
        && numbers.any(|n: usize| (1 << 16..MAX_BULK_BYTES).contains(&n))
}

#[test]
fn mutated_records_are_refused_or_leave_usable_data() {
    let (originals, mut node, mut scratch) =
        (fixture::records(), Node::in_memory(1), Scratch::default());
    fuzz(200, |rng| {
        let mut keyspace = Keyspace::new(0, 1, 0);
        for original in &originals {
            let mut bytes =
                if rng.u8(..20) == 0 { rng.choice(&originals).unwrap() } else { original }.clone();
            if rng.u8(..3) == 0 {
                mutate(&mut bytes, [4, 11][usize::from(rng.u8(..8) > 0)], rng);
                let length = bytes.len() as u32 - 4;
                bytes[..4].copy_from_slice(&length.to_le_bytes());
            }
            // A refused record changes nothing, so the original can take its place.
            _ = [&bytes, original].into_iter().any(|bytes| {
                record::split(bytes).flatten().any(|record| {
                    !is_large_by_right(&record, &mut scratch)
                        && keyspace.replay_alone(&record, &mut scratch).is_ok()
                })
            });
        }
        use_all(&mut node, vec![keyspace]);
    });
}

#[test]
fn mutated_streams_are_refused_or_usable() {
    let loaded = load(&SimulatedDisk::holding(&fixture::files())).unwrap();
    let (mut shards, mut originals) =
        (Vec::from_iter(loaded.into_iter().map(Box::new)), Vec::new());
    Image::of(&mut shards, None).for_each(|_, found, _| {
        if let Value::Stream(stream) = found.value {
            encode_stream(stream, originals.push_mut(Vec::new()));
        }
    });
    assert!(originals.len() == 2 && originals.iter().all(|bytes| decode_stream(bytes).is_ok()));
    let mut node = Node::in_memory(1);
    fuzz(500, |rng| {
        let mut bytes = rng.choice(&originals).unwrap().clone();
        let mut rest = bytes.split_off(rng.usize(1..=bytes.len()));
        (0..rng.u8(1..3)).for_each(|_| mutate(&mut bytes, 0, rng));
        bytes.append(&mut rest);
        if let Ok(stream) = decode_stream(&bytes) {
            let mut shards = [Box::new(Keyspace::new(0, 1, 0))];
            Db::new(&mut shards, 0, EPOCH).entry(b"key").restore_stream(stream, None);
            use_all(&mut node, shards.map(|shard| *shard).into());
        }
    });
}

/// Changes a field of a header, and gives it the right checksum.
fn forge_header(file: &mut [u8], at: usize, rng: &mut Rng) {
    let header = &mut file[at..at + HEADER_BYTES];
    let (field, value) =
        (4 * rng.usize(1..7), [0, 1, 2, 3, 4, u32::MAX, rng.u32(..)][rng.usize(..7)]);
    header[field..field + 4].copy_from_slice(&value.to_le_bytes());
    let checked = [&(at as u64).to_le_bytes(), &header[..28]].concat();
    header[28..].copy_from_slice(&(crc_fast::checksum(Crc32Iscsi, &checked) as u32).to_le_bytes());
}

#[test]
fn mutated_files_are_refused_or_usable_and_can_be_repaired() {
    let (originals, mut node) = (fixture::files(), Node::in_memory(2));
    fuzz(250, |rng| {
        let mut files = originals.clone();
        let (name, original) = rng.choice(&originals).unwrap();
        let file = files.get_mut(name).unwrap();
        match rng.u8(..8) {
            0 => _ = files.remove(name),
            1 => *file = rng.choice(originals.values()).unwrap().clone(),
            2 => {
                file[rng.usize(..original.len())..].iter_mut().take(512).for_each(|byte| *byte = 0)
            }
            3..6 if name != "manifest" => {
                let offsets = fixture::frames(original).into_iter().map(|(at, _)| at).chain([0]);
                forge_header(file, rng.choice(Vec::from_iter(offsets)).unwrap(), rng);
            }
            _ => (0..rng.u8(1..4)).for_each(|_| mutate(file, 0, rng)),
        }
        if rng.u8(..8) == 0 {
            files.remove("manifest");
        }
        let disk = SimulatedDisk::holding(&files);
        _ = storage::read_journals(&disk, |_, _, _| Ok(()));
        let loaded = match (load(&disk), survey(&disk)) {
            (Ok(loaded), Ok(salvage)) if salvage.losses.is_empty() => loaded,
            (Err(_), Ok(salvage)) if !salvage.losses.is_empty() => {
                salvage.store().and_then(|_| load(&disk)).unwrap()
            }
            (Err(_), Err(storage::Error::TooNew { .. })) => return,
            (loaded, salvage) => {
                panic!("they disagree: {:?}, {:?}", loaded.err(), salvage.map(|s| s.losses))
            }
        };
        use_all(&mut node, loaded);
    });
}

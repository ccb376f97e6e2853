//! Mutates what real servers wrote. Whatever still loads must be fit for use.

use std::io::Cursor;

use commands::{Registry, Run};
use fastrand::Rng;
use keyspace::{Db, Image, Value};
use rdb::payload::{self, Payload};
use resp::{Reply, split_line};

use super::*;

const NOW: Millis = 2_000_000_000_000;
const ROUNDS: usize = 4_000;

const USES: &[&str] = &[
    "XINFO STREAM {} FULL",
    "XINFO GROUPS {}",
    "XINFO CONSUMERS {} workers",
    "XREVRANGE {} + -",
    "XPENDING {} workers - + 10",
    "XADD {} IDMP sensor t9 * f v",
    "XREADGROUP GROUP workers new CLAIM 0 STREAMS {} >",
    "XREADGROUP GROUP g ann STREAMS {} 0",
    "XAUTOCLAIM {} g new 0 0",
    "XTRIM {} MAXLEN 1 ACKED",
    "XGROUP DELCONSUMER {} workers bob",
    "PTTL {}",
];

fn fixture(path: &str) -> Vec<u8> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/redis");
    std::fs::read(folder.join(path)).unwrap()
}

fn load_bytes(bytes: &[u8]) -> Result<Imported> {
    let mut imported = Imported::new(1);
    imported.add_file(&mut Cursor::new(bytes), bytes.len() as u64, NOW)?;
    imported.expire(NOW);
    Ok(imported)
}

/// Leaves the last `kept` bytes alone.
fn mutate(original: &[u8], kept: usize, rng: &mut Rng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..rng.usize(1..4) {
        let Some(end @ 1..) = bytes.len().checked_sub(kept) else { break };
        let at = rng.usize(..end);
        let span = at..end.min(at + rng.usize(1..10));
        match rng.u8(..9) {
            0 | 1 => bytes[at] ^= 1 << rng.u8(..8),
            2 => bytes[at] = rng.u8(..),
            3 | 4 => bytes[at] = rng.u8(b'0'..=b'9'),
            5 => bytes[span].fill(rng.choice([0, 0x7f, 0x80, 0xff]).unwrap()),
            6 => drop(bytes.drain(span)),
            7 => drop(bytes.splice(at..=at, [0x81, rng.u8(..), 255, 255, 255, 255, 255, 255, 255])),
            _ => bytes.copy_within(span.clone(), rng.usize(..=end - span.len())),
        }
    }
    bytes
}

/// A checksum of 0 isn't checked, so mutations reach the parser.
fn without_checksum(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.last_chunk_mut::<8>().unwrap().fill(0);
    bytes
}

fn exercise(mut imported: Imported) {
    let image = Image::of(&mut imported.shards, None);
    let mut file = Vec::new();
    rdb::save(&image, &rdb::Survey::of(&image), &mut file, || ()).unwrap();
    load_bytes(&file).expect("an export loads");
    image.for_each(|_, found, _| {
        let (payload, mut buffer) = (payload::dump(found.value), Vec::new());
        Payload::verify(&payload).unwrap().decode(found.key, &mut buffer).expect("a dump loads");
    });
    for (key, line) in ["log", "once", "jobs"].iter().flat_map(|k| USES.iter().map(move |l| (k, l)))
    {
        let words = split_line(line.replace("{}", key).as_bytes()).unwrap();
        let command = Registry::get().resolve(words.words()).unwrap();
        let (mut db, reply) = (Db::new(&mut imported.shards, 0, NOW), &mut Reply::default());
        match command.command.run {
            Run::Data(run) => drop(run(&mut db, command.args(words.words()), reply)),
            Run::Blocking(run) => drop(run(&mut db, command.args(words.words()), reply)),
            _ => unreachable!("they all work on a key"),
        }
    }
}

fn fuzz(originals: &[Vec<u8>], kept: usize, load: impl Fn(&[u8]) -> Option<Imported>) {
    let (mut rng, mut loaded) = (Rng::with_seed(7), 0);
    for original in originals.iter().cycle().take(ROUNDS) {
        if let Some(imported) = load(&mutate(original, kept, &mut rng)) {
            exercise(imported);
            loaded += 1;
        }
    }
    assert!((ROUNDS / 50..ROUNDS).contains(&loaded), "{loaded} loaded");
}

#[test]
fn mutated_rdb_files_fail_or_work() {
    let files = ["redis-6.2", "redis-7.0", "redis-8.8", "valkey-9.1"];
    let files = files.map(|version| without_checksum(fixture(&format!("{version}/dump.rdb"))));
    fuzz(&files, 8, |bytes| load_bytes(bytes).ok());
}

#[test]
fn mutated_commands_fail_or_work() {
    let parts = ["base.rdb", "incr.aof"];
    let [base, increment] =
        parts.map(|part| fixture(&format!("redis-8.8/appendonlydir/appendonly.aof.2.{part}")));
    fuzz(&[increment], 0, |bytes| load_bytes(&[&base, bytes].concat()).ok());
}

#[test]
fn mutated_payloads_fail_or_work() {
    let mut payloads = Vec::new();
    let mut source = load_bytes(&fixture("redis-8.8/dump.rdb")).unwrap();
    Image::of(&mut source.shards, None).for_each(|_, found, _| {
        if let Value::Stream(_) = found.value {
            payloads.push(without_checksum(payload::dump(found.value)));
        }
    });
    payloads.sort();
    fuzz(&payloads, 10, |bytes| {
        let (mut imported, mut buffer) = (Imported::new(1), Vec::new());
        let value = Payload::verify(bytes)?.decode(b"log", &mut buffer).ok()?;
        value.store(&mut Db::new(&mut imported.shards, 0, NOW).entry(b"log"), None);
        Some(imported)
    });
}

#[test]
fn no_prefix_of_an_rdb_file_loads() {
    let file = fixture("redis-8.8/dump.rdb");
    assert!((1..file.len()).all(|len| load_bytes(&file[..len]).is_err()));
}

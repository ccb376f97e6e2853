//! A folder that an earlier build wrote must open for ever.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use keyspace::record::{self, FORMS, Scratch};

use crate::node::{DURABLE, EPOCH, Node, dump_of, load};
use crate::simulated_disk::{Files, SimulatedDisk};

pub const HEADER_BYTES: usize = 32;

fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Between them they use every record form.
const FOLDERS: [&str; 2] = ["format-1", "format-1-collections"];

/// The folder of streams.
pub fn files() -> Files {
    files_of(FOLDERS[0])
}

fn fixture(name: &str) -> PathBuf {
    checkout("tests/fixtures").join(name)
}

fn files_of(folder: &str) -> Files {
    let paths = fs::read_dir(fixture(folder)).unwrap().map(Result::unwrap);
    paths
        .map(|file| (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap()))
        .collect()
}

/// The offset and payload of each frame of an intact file.
pub fn frames(file: &[u8]) -> Vec<(usize, &[u8])> {
    let (mut frames, mut at) = (Vec::new(), HEADER_BYTES);
    while at < file.len() {
        let length = u64::from_le_bytes(*file[at + 8..].first_chunk().unwrap()) as usize;
        frames.push((at, &file[at + HEADER_BYTES..][..length]));
        at += HEADER_BYTES + length;
    }
    frames
}

/// Each folder's snapshot's and then its journal's, each with its length.
pub fn records() -> Vec<Vec<u8>> {
    let mut records = Vec::new();
    for files in FOLDERS.map(files_of) {
        let names = ["00000002.snapshot", "00000002.journal"];
        for (_, mut payload) in names.iter().flat_map(|&name| frames(&files[name])) {
            while let Some(&length) = payload.first_chunk() {
                let length = 4 + u32::from_le_bytes(length) as usize;
                records.push(payload.split_off(..length).unwrap().to_vec());
            }
        }
    }
    records
}

#[test]
fn format_1_opens_whole() {
    for folder in FOLDERS {
        let expected = fs::read_to_string(fixture(folder).with_extension("txt")).unwrap();
        let found = dump_of(load(&SimulatedDisk::holding(&files_of(folder))).unwrap());
        assert_eq!(found, Vec::from_iter(expected.lines()));
    }
}

#[test]
fn every_form_is_in_a_fixture_and_in_the_docs() {
    let (bytes, mut scratch) = (records().concat(), Scratch::default());
    let describe = |record: Result<record::Record, _>| {
        record.unwrap().describe(&mut scratch).unwrap().to_string() + " "
    };
    let commands: BTreeSet<_> = record::split(&bytes).map(describe).collect();
    let docs = fs::read_to_string(checkout("docs/formats.md")).unwrap();
    for (number, name) in FORMS {
        let is_used = commands.iter().any(|command| command.starts_with(&format!("{name} ")));
        assert!(is_used, "no fixture has {name}: add a folder that does, and leave the old ones");
        assert!(docs.contains(&format!("| {number} | `{name}` |")), "the docs lack {name}");
    }
}

fn run(node: &mut Node, script: &str) {
    for line in script.split(';') {
        let reply = node.call(line);
        assert!(!reply.starts_with("(error)"), "{line}: {reply}");
    }
}

/// Writes the fixture if it is missing. It must not change once its format is released.
fn check_folder(name: &str, play: impl FnOnce(&mut Node)) {
    let (disk, folder) = (SimulatedDisk::default(), fixture(name));
    let mut node = Node::start(&disk, 2, DURABLE).unwrap();
    play(&mut node);
    node.stop();
    let dump = dump_of(load(&disk).unwrap()).join("\n") + "\n";
    if fs::create_dir(&folder).is_ok() {
        disk.files().iter().for_each(|(name, bytes)| fs::write(folder.join(name), bytes).unwrap());
        fs::write(folder.with_extension("txt"), &dump).unwrap();
    }
    assert_eq!(dump, fs::read_to_string(folder.with_extension("txt")).unwrap());
}

#[test]
fn the_fixtures_hold_what_their_commands_give() {
    check_folder(FOLDERS[0], play_streams);
    check_folder(FOLDERS[1], play_collections);
}

fn play_collections(node: &mut Node) {
    let library = |name| {
        format!(
            r##"FUNCTION LOAD "#!lua name={name}\nredis.register_function('{name}', function() end)""##
        )
    };
    run(node, &library("kept"));
    run(
        node,
        "RPUSH list a 1 b; HSET plain f v; HSETEX hash PXAT 9900000000000 FIELDS 1 t 1; SADD set 1 x; ZADD zset 0.5 z",
    );
    node.save().unwrap();
    run(node, &library("gone"));
    run(
        node,
        "FUNCTION DELETE gone; LPUSH list c d e; RPOP list; LTRIM list 1 -1; LSET list 0 f;\
        LINSERT list AFTER a g; LREM list -1 c; HSET hash a 1 b 2; HSETEX hash KEEPTTL FIELDS 1 a 2;\
        HSETEX hash PXAT 9900000000000 FIELDS 1 c 3; HINCRBY hash a 1; HDEL hash b;\
        HPEXPIREAT hash 9900000000001 FIELDS 1 a; HPERSIST hash FIELDS 1 a; SADD set y; SREM set x;\
        ZADD zset GT CH 1 a 2.5 b 3 c; ZREM zset a; ZPOPMIN zset; PFADD seen a b;\
        COPY list copy DB 2; SWAPDB 1 2",
    );
}

fn play_streams(node: &mut Node) {
    for n in 1..=262 {
        let (state, tail) =
            (["on", "off", "1.50"][n % 3], " a b".repeat(if n == 9 { 40 } else { 0 }));
        run(node, &format!("XADD log {n} t 2{}.{} s {state} m note-{n}{tail}", n % 4, n % 7));
    }
    run(
        node,
        "XGROUP CREATE log g 0; XREADGROUP GROUP g ann STREAMS log >; XDEL log 5;\
        XADD jobs IDMP p 1 * a 1; XCFGSET jobs IDMP-DURATION 9; XADD jobs IDMP p 2 * a 2;\
        SET text hello PX 90000; SET number 7; SELECT 1; SET doomed 1",
    );
    node.save().unwrap();
    run(
        node,
        "FLUSHDB; SET other \"\\x00\\xff\"; SELECT 0; RENAME text greeting; DEL number;\
        PERSIST greeting; PEXPIRE greeting 99000; SETRANGE greeting 7 world; XDEL log 1;\
        XREADGROUP GROUP g bob COUNT 1 CLAIM 0 STREAMS log >; XACK log g 3;\
        XNACK log g FAIL IDS 1 4; XDELEX log DELREF IDS 1 6; XTRIM log MINID 8 DELREF;\
        XADD jobs IDMP p 2 * a 2; XADD jobs MAXLEN 2 * a 3; XSETID jobs 9000000000000-9;\
        XGROUP CREATE jobs g 0; XGROUP CREATECONSUMER jobs g gone; XGROUP DELCONSUMER jobs g gone;\
        XREADGROUP GROUP g cy STREAMS jobs >; XGROUP CREATE jobs gone 0; XGROUP DESTROY jobs gone",
    );
    node.set_time(EPOCH + 10_001);
    run(node, "XADD jobs IDMP p 3 * a 4");
}

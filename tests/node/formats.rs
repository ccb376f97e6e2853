//! Redis's formats, on files that real servers once wrote.

mod shared;

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use tempfile::TempDir;
use testkit::{Client, Frame, Server, wait_until};

use crate::support::{assert_contains, start};
use shared::{assert_same, contents, fixture, import, play, restore, stream_without, tool, wipe};

fn played(scripts: &[&str]) -> Server {
    let node = start(2);
    scripts.iter().for_each(|script| play(&node, script));
    node
}

/// What doesn't depend on when, or on which version, the commands ran.
fn timeless(client: &mut Client, key: &[u8]) -> String {
    let key = str::from_utf8(key).unwrap();
    let mut parts = vec![client.call(&format!("XRANGE {key} - +"))];
    parts.extend(client.call(&format!("XINFO STREAM {key}")).field("last-generated-id").cloned());
    for group in client.call(&format!("XINFO GROUPS {key}")).items() {
        let fields = ["name", "consumers", "last-delivered-id"];
        parts.extend(fields.map(|name| group.field(name).unwrap().clone()));
        let name = group.field("name").unwrap().as_text().unwrap();
        for pending in client.call(&format!("XPENDING {key} {name} - + 100")).items() {
            parts.extend([0, 1, 3].map(|at| pending.items()[at].clone()));
        }
    }
    Frame::Array(parts).to_string()
}

fn commands(lines: &[&str]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for line in lines {
        resp::encode_request(&mut bytes, &Vec::from_iter(line.split(' ')));
    }
    bytes
}

/// What the import of a file with these bytes prints. A failure must leave nothing behind.
fn import_bytes(bytes: &[u8]) -> Result<String, String> {
    let scratch = TempDir::new().unwrap();
    let (file, dir) = (scratch.path().join("input"), scratch.path().join("data"));
    fs::write(&file, bytes).unwrap();
    tool("import", &file, &dir).inspect_err(|_| assert!(!dir.exists()))
}

#[test]
fn the_files_of_every_version_hold_what_their_commands_made() {
    let expected = contents(&played(&["first.txt", "second.txt"]), timeless);
    let folders = fs::read_dir(fixture("")).unwrap().map(|entry| entry.unwrap().path());
    let files = folders.flat_map(fs::read_dir).flatten().map(|entry| entry.unwrap().path());
    let mut count = 0;
    for file in files {
        let mut found = contents(&import(&file), timeless);
        found.retain(|key, _| !["0 once", "0 jobs"].contains(&key.as_str()));
        assert_eq!(found, expected, "{}", file.display());
        count += 1;
    }
    assert!(count >= 12);
}

#[test]
fn tokens_and_released_entries_are_imported() {
    for file in ["redis-8.6/dump.rdb", "redis-8.8/dump.rdb", "redis-8.8/appendonlydir"] {
        let node = import(&fixture(file));
        let mut client = node.client();
        client.check("XADD once IDMP sensor t2 * f w", "\"4102444800000-2\"");
        let info = client.call("XINFO STREAM once");
        let numbers = ["length", "idmp-maxsize", "iids-added", "iids-duplicates"];
        assert_eq!(
            numbers.map(|name| info.field(name).unwrap().as_integer().unwrap()),
            [4, 5, 2, 2]
        );
        if file.starts_with("redis-8.8") {
            let claimed = client.call("XREADGROUP GROUP g bob COUNT 1 CLAIM 0 STREAMS jobs >");
            assert_contains(&claimed.to_string(), "3-0");
        }
    }
}

#[test]
fn a_dump_is_imported_at_start_once_and_left_alone() {
    let (mut node, original) = (start(2), fs::read(fixture("redis-8.8/dump.rdb")).unwrap());
    wipe(&mut node);
    let dump = node.dir().join("dump.rdb");
    fs::write(&dump, &original[..original.len() - 9]).unwrap();
    assert_contains(&node.try_restart().unwrap_err().to_string(), "dump.rdb: at offset ");

    fs::write(&dump, &original).unwrap();
    fs::create_dir(node.dir().join("appendonlydir")).unwrap();
    assert_contains(&node.try_restart().unwrap_err().to_string(), "`slotstream import ");
    fs::remove_dir(node.dir().join("appendonlydir")).unwrap();

    node.restart();
    node.client().check("APPEND text !", "12");
    node.restart();
    node.client().check("GET text", "\"hello world!\"");
    assert_contains(&node.log(), "dump.rdb, since the folder has data of its own");
    assert_eq!(fs::read(&dump).unwrap(), original);
}

#[test]
fn import_refuses_a_folder_that_is_in_use_or_has_data() {
    let (mut node, dump) = (played(&["first.txt"]), fixture("redis-8.8/dump.rdb"));
    assert_contains(&tool("import", &dump, &node.dir()).unwrap_err(), "in use");
    node.kill();
    assert_contains(&tool("import", &dump, &node.dir()).unwrap_err(), "already has data");
    node.restart();
    node.client().check("GET text", "\"hello\"");
}

#[test]
fn whatever_cannot_be_carried_over_is_named() {
    let set = commands(&["SET a 1"]);
    for (bytes, message) in [
        (&b"REDIS0014\x1c\x05cells"[..], "the key \"cells\" holds an array"),
        (b"VALKEY080\x1a\x01k", "type number 26"),
        (b"REDIS0011\xf5\x0c#!lua name=f\xff\0\0\0\0\0\0\0\0", "function library \"#!lua name=f\""),
        (b"REDIS0011\xf7\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03", "the module ReJSON-RL"),
        (b"REDIS0014\xf3\x01meta\x02\x07\x00\x00\x01k\x01v", "\"k\" has a module's metadata"),
        (b"REDIS0011\xfe\x10", "database 16"),
        (b"REDIS0099", "RDB version 99"),
        (b"REDIS0011\x00\x01k\x80\x1f\xff\xff\xff", "at offset 17: the data is damaged"),
        (b"REDIS0011\xff12345678", "checksum"),
        (b"REDIS0011\x00\x01k\x01a\x00\x01k\x01b\xff", "a key comes twice"),
        (b"", "is empty"),
        (&[&set[..], b"junk"].concat(), "at offset 27: this is neither"),
        (&commands(&["SET a 1", "NOSUCH a b"]), "input: at offset 27: NOSUCH a b: "),
        (&commands(&["SET a x", "MULTI", "INCR a", "EXEC"]), "offset 42: INCR a: ERR value is"),
        (&commands(&["SHUTDOWN"]), "doesn't belong"),
    ] {
        assert_contains(&import_bytes(bytes).unwrap_err(), message);
    }
}

#[test]
fn an_unfinished_end_and_expired_keys_are_dropped_and_reported() {
    let whole =
        [b"#TS:1\r\n", &commands(&["SET a 1", "SET b 1 PXAT 5", "SETEX c 99 1"])[..]].concat();
    for end in [&commands(&["SET d 1"])[..20], &commands(&["MULTI", "SET d 1"])] {
        let printed = import_bytes(&[&whole, end].concat()).unwrap();
        assert_contains(
            &printed,
            &format!("dropped {} bytes at offset {}", end.len(), whole.len()),
        );
        assert_contains(&printed, "keys: 2, dropped as expired: 1");
    }
}

#[test]
fn payloads_carry_all_of_a_stream_and_survive_a_crash() {
    let (source, mut target) = (played(&["recent.txt"]), start(3));
    for key in ["once", "jobs"] {
        let payload = source.client().call(&format!("DUMP {key}"));
        assert_eq!(restore(&mut target.client(), key.as_bytes(), &payload), "OK");
    }
    target.restart();
    assert_same([&source, &target], stream_without(&[]));
}

#[test]
fn export_loses_nothing_unasked() {
    let (node, scratch) = (played(&["first.txt", "second.txt"]), TempDir::new().unwrap());
    let file = scratch.path().join("out.rdb");
    tool("export", &file, &node.dir()).unwrap();
    assert_same([&node, &import(&file)], stream_without(&[]));

    play(&node, "recent.txt");
    let refusal = tool("export", &file, &node.dir()).unwrap_err();
    for part in ["idempotency tokens (2)", "XNACK (2)", "\"jobs\""] {
        assert_contains(&refusal, part);
    }
    assert_contains(&node.client().call("SYNC").to_string(), "slotstream export");
    assert_contains(&tool("export --lossy", &file, &node.dir()).unwrap(), "warning: dropping");
    let claimed = import(&file).client().call("XAUTOCLAIM jobs g bob 3600000 0 JUSTID");
    assert_eq!(claimed.items()[1].items().len(), 2);

    let manifest = node.dir().join("manifest");
    assert_contains(&tool("export", &manifest, &node.dir()).unwrap_err(), "not an RDB file");
}

#[test]
fn sync_sends_a_file_and_hangs_up() {
    let node = played(&["first.txt"]);
    node.client().call("SETRANGE large 30000000 x");
    let request = || {
        let mut socket = TcpStream::connect(("127.0.0.1", node.port())).unwrap();
        socket.set_read_timeout(Some(testkit::PATIENCE)).unwrap();
        socket.write_all(b"SYNC\r\nPING\r\n").unwrap();
        let mut first = [0];
        socket.read_exact(&mut first).unwrap();
        (first == *b"$").then_some(socket)
    };
    let [mut reader, idler] = [request().unwrap(), request().unwrap()];
    assert!(request().is_none());
    drop(idler);
    wait_until("an abandoned export has ended", || request().is_some());

    let mut sent = Vec::new();
    reader.read_to_end(&mut sent).unwrap();
    let (header, file) = sent.split_at(sent.iter().position(|&byte| byte == b'\n').unwrap() + 1);
    assert_eq!(header, format!("{}\r\n", file.len()).as_bytes());
    assert_contains(&import_bytes(file).unwrap(), "keys: 16,");

    let mut replica = node.client();
    assert_contains(&replica.call("REPLCONF listening-port 1").to_string(), "can't follow");
    assert!(replica.is_closed());
}

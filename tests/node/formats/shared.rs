//! What the tests of Redis's formats share, with and without a real Redis.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use testkit::{Client, Frame, Server};

use crate::support::{PROGRAM, repository, run, start};

pub fn fixture(path: &str) -> PathBuf {
    repository("tests/fixtures/redis").join(path)
}

/// Runs one of the lists of commands from which the fixtures were made.
pub fn play(server: &Server, script: &str) {
    let script = fs::read_to_string(fixture(script)).unwrap();
    let lines: Vec<_> = script.lines().collect();
    for (reply, line) in server.client().pipeline(&lines).iter().zip(lines) {
        assert!(!matches!(reply, Frame::Error(_)), "{line}: {reply}");
    }
}

/// `slotstream import` or `slotstream export`, with any flags.
pub fn tool(words: &str, file: &Path, dir: &Path) -> Result<String, String> {
    run(Command::new(PROGRAM).args(words.split(' ')).arg(file).arg("--dir").arg(dir))
}

/// Stops a server and empties its folder.
pub fn wipe(server: &mut Server) {
    server.kill();
    fs::remove_dir_all(server.dir()).unwrap();
    fs::create_dir(server.dir()).unwrap();
}

#[track_caller]
pub fn import(file: &Path) -> Server {
    let mut node = start(3);
    node.kill();
    tool("import", file, &node.dir()).unwrap();
    node.restart();
    node
}

pub fn restore(client: &mut Client, key: &[u8], payload: &Frame) -> String {
    let Frame::Bulk(payload) = payload else { panic!("{payload} is no payload") };
    client.call_words(&[b"RESTORE", key, b"0", payload, b"REPLACE"]).to_string()
}

/// Every key's deadline and value, with what `describe` makes of a stream.
pub fn contents(
    server: &Server,
    describe: impl Fn(&mut Client, &[u8]) -> String,
) -> BTreeMap<String, String> {
    let (mut client, mut contents) = (server.client(), BTreeMap::new());
    for db in 0..16 {
        client.call(&format!("SELECT {db}"));
        for key in client.call("KEYS *").items() {
            let Frame::Bulk(key) = key else { panic!("{key} is no key") };
            let value = match client.call_words(&[b"GET", &key[..]]) {
                Frame::Error(_) => testkit::sorted_contents(key, |words| client.call_words(words))
                    .map_or_else(|| describe(&mut client, key), |sorted| sorted.to_string()),
                text => text.to_string(),
            };
            let deadline = client.call_words(&[b"PEXPIRETIME", &key[..]]);
            contents.insert(format!("{db} {}", key.escape_ascii()), format!("{deadline} {value}"));
        }
    }
    contents
}

/// All of XINFO STREAM FULL, less the named fields and those that depend on how entries are stored.
pub fn stream_without(ignored: &[&str]) -> impl Fn(&mut Client, &[u8]) -> String {
    fn strip(frame: &mut Frame, ignored: &[&str]) {
        let Frame::Array(items) = frame else { return };
        while let Some(at) =
            items.iter().position(|item| item.as_text().is_some_and(|name| ignored.contains(&name)))
        {
            items.drain(at..at + 2);
        }
        items.iter_mut().for_each(|item| strip(item, ignored));
    }
    let ignored = [ignored, &["radix-tree-keys", "radix-tree-nodes", "lag"]].concat();
    move |client, key| {
        let mut info = client.call_words(&[&b"XINFO"[..], b"STREAM", key, b"FULL", b"COUNT", b"0"]);
        strip(&mut info, &ignored);
        info.to_string()
    }
}

#[track_caller]
pub fn assert_same(servers: [&Server; 2], describe: impl Fn(&mut Client, &[u8]) -> String) {
    let [left, right] = servers.map(|server| contents(server, &describe));
    assert!(!left.is_empty());
    assert_eq!(Vec::from_iter(left.keys()), Vec::from_iter(right.keys()));
    for ((key, left), right) in left.iter().zip(right.values()) {
        let same = left.chars().zip(right.chars()).take_while(|(a, b)| a == b).count();
        let [near_left, near_right] = [left, right]
            .map(|text| String::from_iter(text.chars().skip(same.saturating_sub(100)).take(300)));
        assert!(left == right, "{key} differs:\n{near_left}\n{near_right}");
    }
}

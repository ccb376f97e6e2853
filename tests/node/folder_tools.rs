//! `slotstream journal` and `slotstream check`, on real folders.

use std::fs;
use std::io::Read;
use std::process::{Command, Stdio};

use testkit::Server;

use crate::support::{PROGRAM, assert_contains, run, start};

const JOURNAL: &str = "00000001.journal";

fn tool(server: &Server, arguments: &[&str]) -> Result<String, String> {
    run(Command::new(PROGRAM).args(arguments).arg(server.dir()))
}

fn with_writes(lines: &[&str]) -> Server {
    let server = start(2);
    let mut client = server.client();
    lines.iter().for_each(|line| drop(client.call(line)));
    server
}

#[test]
fn a_folder_in_use_is_printed_and_checked_but_not_repaired() {
    let server =
        with_writes(&["SET a \"two\\nlines\"", "SELECT 3", "XADD s 1-1 f v", "SELECT 0", "DEL a"]);
    let printed = tool(&server, &["journal"]).unwrap();
    assert!(printed.starts_with("# 00000001.journal\n# frame at offset 32\n"), "{printed}");
    let commands: Vec<_> = printed.lines().filter(|line| !line.starts_with('#')).collect();
    assert_eq!(
        commands,
        ["SET a \"two\\nlines\"", "SELECT 3", "XADD s 1-1 f v", "SELECT 0", "DEL a"]
    );
    assert_contains(&tool(&server, &["check"]).unwrap(), "is sound, and holds 1 keys");
    assert_contains(
        &tool(&server, &["check", "--repair"]).unwrap_err(),
        "in use by another process",
    );
}

#[test]
fn printing_ends_quietly_when_its_reader_leaves() {
    let server = with_writes(&[&format!("SET large {}", "x".repeat(1 << 20))]);
    let mut command = Command::new(PROGRAM);
    command.arg("journal").arg(server.dir()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
}

#[test]
fn a_torn_tail_is_harmless() {
    let mut server = with_writes(&["SET a 1"]);
    server.kill();
    let path = server.dir().join(JOURNAL);
    fs::write(&path, [fs::read(&path).unwrap(), b"half a frame".into()].concat()).unwrap();
    assert_contains(&tool(&server, &["check"]).unwrap(), "harmless");
}

#[test]
fn damage_is_reported_and_repaired_only_on_request() {
    let mut server = with_writes(&["SET a 1", "SET b victim", "SET c 3", "SET d 4"]);
    server.kill();
    let path = server.dir().join(JOURNAL);
    let mut bytes = fs::read(&path).unwrap();
    let victim = bytes.windows(6).position(|word| word == b"victim").unwrap();
    bytes[victim] ^= 1;
    fs::write(&path, &bytes).unwrap();

    let printed = tool(&server, &["journal"]).unwrap_err();
    assert!(printed.contains("SET a 1") && !printed.contains("SET c"), "{printed}");
    let report = tool(&server, &["check"]).unwrap_err();
    assert_contains(&report, "00000001.journal, offset 109: committed data");
    assert_contains(&report, "2 intact records (26 bytes) follow");
    assert_contains(&server.try_restart().unwrap_err().to_string(), "damaged at offset 109");

    assert_contains(&tool(&server, &["check", "--repair"]).unwrap(), "Repaired");
    assert!(fs::read(server.dir().join("before-repair-1").join(JOURNAL)).unwrap() == bytes);
    server.restart();
    server.client().check("KEYS *", "[\"a\"]");
}

//! A disk without room. A limit on the size of the server's files stands in for it.

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use testkit::{Client, Frame, Server, wait_until};

use super::{await_log, await_snapshots, files, fill};
use crate::support::{assert_contains, start, start_with};

const ROOM_BYTES: u64 = 6 << 20;
const REFUSAL: &str = "(error) MISCONF The disk has no room…";

fn limit_files(server: &Server, bytes: Option<u64>) {
    let Rlimit { current, maximum } = getrlimit(Resource::Fsize);
    let limit = Rlimit { current: bytes.or(current), maximum };
    prlimit(Pid::from_raw(server.pid().cast_signed()), Resource::Fsize, limit).unwrap();
}

/// Adds entries until small ones are refused too. Returns how many were acknowledged.
fn fill_the_disk(client: &mut Client) -> usize {
    let mut added = 0;
    for value_bytes in [10_000, 100] {
        let lines = vec![format!("XADD log * f {}", "x".repeat(value_bytes)); 50];
        wait_until("writes are refused", || {
            let replies = client.pipeline(&lines);
            let accepted = replies.iter().filter(|reply| matches!(reply, Frame::Bulk(_))).count();
            added += accepted;
            accepted == 0
        });
    }
    added
}

#[test]
fn writes_are_refused_until_there_is_room() {
    let mut server = start(3);
    limit_files(&server, Some(ROOM_BYTES));
    let mut client = server.client();
    client.pipeline(&["SET a 1", "XGROUP CREATE log g 0 MKSTREAM"]);
    let added = fill_the_disk(&mut client);
    for write in ["SET a 2", "MSET a 2 b 2", "XADD log * f v", "XREADGROUP GROUP g w STREAMS log >"]
    {
        client.check(write, REFUSAL);
    }
    server.client().check("MGET a b", r#"["1", (nil)]"#);
    client.check("XLEN log", &added.to_string());
    assert_eq!(client.info("aof_last_write_status").unwrap(), "err");
    await_log(&server, "refusing writes until the disk has room");

    limit_files(&server, None);
    wait_until("writes are accepted", || client.call("SET b 3").as_text() == Some("OK"));
    await_log(&server, "accepting all writes again");
    wait_until("INFO says so", || client.info("aof_last_write_status").unwrap() == "ok");
    server.restart();
    server.client().check("MGET a b", r#"["1", "3"]"#);
    server.client().check("XLEN log", &added.to_string());
}

#[test]
fn a_stop_or_a_crash_on_a_full_disk_loses_nothing() {
    for is_clean in [true, false] {
        let mut server = start(3);
        limit_files(&server, Some(ROOM_BYTES));
        let added = fill_the_disk(&mut server.client());
        if is_clean {
            server.client().send("SHUTDOWN");
            assert!(server.wait_for_exit().success());
        }
        server.restart();
        server.client().check("XLEN log", &added.to_string());
    }
}

#[test]
fn a_value_larger_than_the_free_space_is_refused_while_small_ones_go_on() {
    let mut server = start(2);
    limit_files(&server, Some(ROOM_BYTES));
    let (mut client, value) = (server.client(), vec![b'x'; 2 * ROOM_BYTES as usize]);
    for count in ["1", "2"] {
        client.send_words(&[b"SET", &b"large"[..], &value]);
        client.check_next(REFUSAL);
        client.check("INCR n", count);
    }
    server.restart();
    server.client().check("MGET large n", r#"[(nil), "2"]"#);
}

#[test]
fn a_snapshot_that_does_not_fit_leaves_the_last_one_and_holds_up_a_stop() {
    let mut server = start_with(&["--appendonly", "no"]);
    let mut client = server.client();
    client.pipeline(&["SET a 1", "SAVE"]);
    limit_files(&server, Some(100_000));
    fill(&mut client, 1_000, 1_000);

    assert_contains(&client.call("SAVE").to_string(), "(error) ERR the snapshot failed: ");
    client.check("BGSAVE", "Background saving started");
    await_snapshots(&mut client);
    assert_eq!(client.info("rdb_last_bgsave_status").unwrap(), "err");
    client.check("SHUTDOWN", "(error) ERR Errors trying to SHUTDOWN. Check logs.");
    client.check("SET a 2", "OK");
    assert_eq!(files(&server, ".snapshot").len(), 1);

    client.send("SHUTDOWN FORCE");
    assert!(server.wait_for_exit().success());
    server.restart();
    server.client().check("MGET a key:0", r#"["1", (nil)]"#);
}

#[test]
fn keys_that_expire_on_a_full_disk_hold_up_no_read() {
    let server = start(2);
    limit_files(&server, Some(ROOM_BYTES));
    let mut client = server.client();
    // Recording their deletion would take more than the journal's whole reserve.
    let keys: Vec<_> = (0..3_000).map(|number| format!("{number:01000}")).collect();
    client.pipeline(&keys.iter().map(|key| format!("SET {key} v PX 4000")).collect::<Vec<_>>());
    let added = fill_the_disk(&mut client);
    let reads: Vec<_> = keys.iter().map(|key| format!("GET {key}")).collect();
    wait_until("all have expired", || client.pipeline(&reads).iter().all(Frame::is_null));
    client.check("XLEN log", &added.to_string());
    assert!(client.call("DBSIZE").as_integer() >= Some(1));

    limit_files(&server, None);
    wait_until("they are deleted", || client.call("DBSIZE") == Frame::Integer(1));
}

#[test]
fn a_commit_that_finds_no_room_does_not_keep_the_node_from_stopping() {
    let mut server = start(2);
    let mut client = server.client();
    client.call("XGROUP CREATE log g 0 MKSTREAM");
    client.pipeline(&vec!["XADD log * f v"; 1_000]);
    client.call("XREADGROUP GROUP g first STREAMS log >");
    // Below what is written already, so that even the reserve is of no use.
    limit_files(&server, Some(4 << 10));
    client.send("XAUTOCLAIM log g second 0 0 COUNT 1000 JUSTID");
    await_log(&server, "refusing writes until the disk has room");
    server.client().call("BGSAVE");
    server.client().send("SHUTDOWN NOSAVE");
    assert!(server.wait_for_exit().success());
    assert!(client.is_closed());
}

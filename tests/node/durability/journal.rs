//! What the journal covers, its settings, and what it costs.

use std::thread::sleep;
use std::time::{Duration, Instant};

use testkit::{Client, Frame, wait_until};

use super::{await_log, await_snapshots, files, fill, number};
use crate::support::{assert_contains, start, start_with};

const HISTORY: &[&str] = &[
    "XADD s 9000000000000-0 n 0",
    "XADD s IDMP producer token * n 1",
    "XADD s IDMPAUTO producer * n 2",
    "XADD s * n 3",
    "XADD s * other fields",
    "XADD s * n 5",
    "XGROUP CREATE s g 0",
    "XGROUP CREATE s late $ ENTRIESREAD 6",
    "XGROUP CREATECONSUMER s g idle",
    "XREADGROUP GROUP g ann COUNT 3 STREAMS s >",
    "XREADGROUP GROUP g bob COUNT 2 STREAMS s >",
    "XREADGROUP GROUP g bob STREAMS s 0",
    "XACK s g 9000000000000-0",
    "XCLAIM s g bob 0 9000000000000-1 TIME 1700000000000 RETRYCOUNT 7",
    "XAUTOCLAIM s g cy 0 9000000000000-2 COUNT 1",
    "XDEL s 9000000000000-3",
    "XTRIM s MAXLEN 4",
    "XGROUP CREATE empty g $ MKSTREAM",
    "XCFGSET empty IDMP-DURATION 5000 IDMP-MAXSIZE 7",
    "SET lasting 1 EX 100000",
    "SET spared 1 EX 100000",
    "PERSIST spared",
    "PEXPIRE empty 100000000",
    "SELECT 5",
    "SET elsewhere 1",
    "INCRBYFLOAT elsewhere 0.5",
    "SELECT 0",
];

/// All that [`HISTORY`] leaves, with every time as a date.
fn state(client: &mut Client) -> String {
    let replies = client.pipeline(&[
        "XINFO STREAM s FULL",
        "XINFO STREAM empty FULL",
        "PEXPIRETIME lasting",
        "PEXPIRETIME spared",
        "PEXPIRETIME empty",
        "DBSIZE",
        "SELECT 5",
        "GET elsewhere",
    ]);
    Frame::Array(replies).to_string()
}

#[test]
fn groups_deliveries_tokens_and_deadlines_come_back_exactly() {
    for takes_snapshot in [false, true] {
        let mut server = start(4);
        let mut client = server.client();
        for (line, reply) in HISTORY.iter().zip(client.pipeline(HISTORY)) {
            assert!(!matches!(reply, Frame::Error(_)), "{line} got {reply}");
        }
        if takes_snapshot {
            client.check("SAVE", "OK");
        }
        let before = state(&mut client);
        for shards in ["1", "3"] {
            server.restart_with(&["--shards", shards]);
            assert_eq!(state(&mut server.client()), before);
        }
        let mut client = server.client();
        client.check("XADD s IDMP producer token * n 9", "\"9000000000000-1\"");
        client.check("XADD s IDMPAUTO producer * n 2", "\"9000000000000-2\"");
        client.check("XREADGROUP GROUP g ann STREAMS s >", r#"[["s", [["9000000000000-5", …"#);
    }
}

#[test]
fn keys_expire_while_the_node_is_down_and_only_by_their_last_deadline() {
    for ending in ["PING", "SAVE"] {
        let mut server = start(2);
        // A slow machine may let a deadline pass early, which leaves the same keys.
        server.client().pipeline(&[
            "SET brief 1 PX 300",
            "XADD log 1 f v",
            "PEXPIRE log 300",
            "SET renewed 1 PX 300",
            "INCR renewed",
            "PEXPIRE renewed 100000000",
            "SET renewed 2 KEEPTTL",
            ending,
        ]);
        server.kill();
        sleep(Duration::from_millis(310));
        server.restart();
        let mut client = server.client();
        wait_until("the keys are gone", || client.call("DBSIZE") == Frame::Integer(1));
        client.check("GET renewed", "\"2\"");
        client.check("XADD log 1 f again", "\"1-0\"");
        server.restart();
        server.client().check("XRANGE log - +", r#"[["1-0", ["f", "again"]]]"#);
        server.client().check("PTTL log", "-1");
    }
}

#[test]
fn the_start_up_log_says_what_a_crash_can_lose() {
    for (settings, risk) in [
        (&[][..], "a crash loses no acknowledged write"),
        (&["--appendfsync", "everysec"], "can lose about a second of writes"),
        (&["--appendfsync", "no"], "can lose the writes that the kernel still holds"),
        (&["--appendonly", "no"], "loses every write since the last snapshot"),
        (&["--appendonly", "no", "--save", ""], "loses every write that no SAVE has stored"),
    ] {
        assert_contains(&start_with(settings).log(), risk);
    }
}

#[test]
fn appendfsync_changes_at_run_time() {
    let mut server = start(2);
    for (round, [first, second]) in
        [["everysec", "always"], ["no", "everysec"], ["always", "no"]].iter().enumerate()
    {
        let mut client = server.client();
        for (step, policy) in [first, second].iter().enumerate() {
            client.check(&format!("CONFIG SET appendfsync {policy}"), "OK");
            client.check("CONFIG GET appendfsync", &format!(r#"["appendfsync", "{policy}"]"#));
            client.check("INCR n", &(2 * round + step + 1).to_string());
        }
        server.restart();
    }
    server.client().check("GET n", "\"6\"");
}

#[test]
fn a_journal_that_is_switched_on_covers_the_earlier_data_too() {
    let mut server = start_with(&["--appendonly", "no", "--save", ""]);
    let mut client = server.client();
    client.pipeline(&["INCR n", "CONFIG SET appendonly yes", "INCR n"]);
    await_snapshots(&mut client);
    assert_eq!(number(&mut client, "aof_enabled"), 1);
    client.check("INCR n", "3");
    // The journal is read even by a node that keeps none.
    server.restart();
    server.client().check("INCR n", "4");
    server.restart_with(&[]);
    server.client().check("INCR n", "4");
    server.restart();
    server.client().check("GET n", "\"4\"");
}

#[test]
fn a_journal_that_is_switched_off_keeps_what_it_had() {
    let mut server = start(2);
    let mut client = server.client();
    client.pipeline(&["INCR n", "CONFIG SET appendonly no"]);
    await_log(&server, "the journal is off: a crash loses every write since");
    assert_eq!(number(&mut client, "aof_enabled"), 0);
    client.check("INCR n", "2");
    server.restart();

    // A clean stop saves, since `save auto` has a schedule while the journal is off.
    server.client().check("GET n", "\"1\"");
    server.client().pipeline(&["CONFIG SET appendonly no", "INCR n"]);
    server.stop();
    server.restart();

    let mut client = server.client();
    client.check("GET n", "\"2\"");
    for pause_ms in 0..10 {
        client.pipeline(&["CONFIG SET appendonly no", "INCR n"]);
        sleep(Duration::from_millis(pause_ms));
        client.pipeline(&["CONFIG SET appendonly yes", "INCR n"]);
    }
    await_snapshots(&mut client);
    client.pipeline(&["CONFIG SET appendonly no", "CONFIG SET appendonly yes"]);
    await_snapshots(&mut client);
    client.check("INCR n", "23");
    server.restart();
    server.client().check("GET n", "\"23\"");
}

#[test]
fn disk_use_follows_the_data() {
    const KEYS: usize = 2_000;
    const VALUE_BYTES: usize = 2_000;
    const DATA_BYTES: u64 = (KEYS * VALUE_BYTES) as u64;
    let mut server = start_with(&["--shards", "2", "--auto-aof-rewrite-min-size", "1mb"]);
    let mut client = server.client();
    let folder_bytes = || -> u64 {
        files(&server, "").iter().filter_map(|path| Some(path.metadata().ok()?.len())).sum()
    };
    (0..10).for_each(|_| fill(&mut client, KEYS, VALUE_BYTES));
    wait_until("the history is gone", || number(&mut client, "aof_current_size") < 3 * DATA_BYTES);
    assert!(number(&mut client, "aof_rewrites") > 0);
    wait_until("the files are a small multiple of the data", || folder_bytes() < 4 * DATA_BYTES);

    client.check("FLUSHALL", "OK");
    wait_until("the files have shrunk", || folder_bytes() < DATA_BYTES);
    server.restart();
    server.client().check("DBSIZE", "0");
}

#[test]
fn a_large_value_survives() {
    let mut server = start(2);
    let mut value = vec![0; 80 << 20];
    fastrand::Rng::with_seed(1).fill(&mut value);
    assert_eq!(server.client().call_words(&[b"SET", &b"large"[..], &value]).as_text(), Some("OK"));
    server.restart();
    assert!(server.client().call("GET large") == Frame::Bulk(value));
}

#[test]
fn a_million_commands_in_one_pipeline_survive() {
    const COMMANDS: i64 = 1_000_000;
    let mut server = start_with(&[]);
    let mut client = server.client();
    client.send_raw("INCR a\r\nINCR b\r\n".repeat(COMMANDS as usize / 2).as_bytes());
    (0..COMMANDS).for_each(|sent| assert_eq!(client.read(), Frame::Integer(sent / 2 + 1)));

    // No client ever sees part of the data.
    server.respawn().unwrap();
    wait_until("the node serves", || {
        let reply = Client::try_connect(server.port()).map(|mut client| client.call("MGET a b"));
        let reply = reply.map_or("(error) LOADING".into(), |reply| reply.to_string());
        assert!(
            reply.starts_with("(error) LOADING") || reply == r#"["500000", "500000"]"#,
            "{reply}"
        );
        !reply.starts_with("(error)")
    });
}

#[test]
fn polls_that_find_nothing_cost_a_commit_a_second_at_most() {
    let server = start(2);
    let mut client = server.client();
    let polls = [
        "XREADGROUP GROUP g w STREAMS s >",
        "XAUTOCLAIM s g w 1000 0",
        "XREAD STREAMS s 0",
        "XACK s g 1",
    ];
    client.pipeline(&["XGROUP CREATE s g $ MKSTREAM", polls[0]]);
    let (start, before) = (Instant::now(), number(&mut client, "aof_commits"));
    polls.repeat(500).iter().for_each(|poll| drop(client.call(poll)));
    let commits = number(&mut client, "aof_commits") - before;
    assert!(commits <= start.elapsed().as_secs() + 2, "{commits} commits");

    let stamps = || {
        Vec::from_iter(
            files(&server, "").iter().map(|path| path.metadata().unwrap().modified().unwrap()),
        )
    };
    wait_until("the files rest", || {
        let before = stamps();
        sleep(Duration::from_millis(1_200));
        stamps() == before
    });
}

//! WATCH, and transactions beside blocked clients. The peer tests run these on Redis too.

use std::time::Duration;

use testkit::Client;

use crate::subjects;
use crate::support::await_info;

/// Runs a transaction, and returns whether WATCH let it.
fn commits(client: &mut Client) -> bool {
    !client.pipeline(&["MULTI", "SET result 1", "EXEC"])[2].is_null()
}

#[test]
fn exactly_the_changes_of_a_watched_key_abort_a_transaction() {
    let cases = [
        ("SET a 1", "SET a 1", false),
        ("", "SET a 1; DEL a", false),
        ("", "DEL a; SET b 1; GET a; FLUSHALL", true),
        ("SET a 1", "FLUSHALL", false),
        ("SET a 1", "EXPIRE a 100", false),
        ("SET a 1", "RENAME a b", false),
        ("SET b 1", "COPY b a", false),
        ("SET a 1", "SELECT 1; SET a 2; FLUSHDB", true),
        ("", "SELECT 1; SET a 2; SWAPDB 0 1", false),
        ("", "SELECT 1; SET b 2; SWAPDB 0 1", true),
        ("SADD a x", "SADD a x; SREM a y", true),
        ("ZADD a 1 x", "ZADD a 1 x", true),
        ("RPUSH b x", "LMOVE b a LEFT LEFT", false),
        ("XADD a 1 f v", "XADD a 2 f v", false),
        (
            "XADD a 1 f v",
            "XGROUP CREATE a g 0; XREADGROUP GROUP g c STREAMS a >; XTRIM a MAXLEN 5",
            true,
        ),
    ];
    for server in subjects() {
        for (before, meanwhile, is_intact) in cases {
            let (mut watcher, mut other) = (server.client(), server.client());
            watcher.call("FLUSHALL");
            before.split_terminator(';').for_each(|line| drop(other.call(line)));
            watcher.check("WATCH c a d", "OK");
            meanwhile.split(';').for_each(|line| drop(other.call(line)));
            assert_eq!(commits(&mut watcher), is_intact, "{before} / {meanwhile}");
            assert!(commits(&mut watcher), "EXEC ends the watch");
        }
    }
}

#[test]
fn a_key_that_expires_aborts_unless_it_had_expired_before() {
    for server in subjects() {
        let mut client = server.client();
        client.pipeline(&["SET a 1 PX 200", "WATCH a"]);
        std::thread::sleep(Duration::from_millis(210));
        assert!(!commits(&mut client));
        client.call("WATCH a");
        assert!(commits(&mut client));
    }
}

#[test]
fn a_watch_ends_with_unwatch_discard_and_reset() {
    for server in subjects() {
        let mut client = server.client();
        for ending in
            [&["UNWATCH"][..], &["MULTI", "DISCARD"], &["RESET"], &["MULTI", "NONSENSE", "EXEC"]]
        {
            client.pipeline(&[&["WATCH a b"], ending, &["MSET a 1 b 1"]].concat());
            assert!(commits(&mut client), "{ending:?}");
        }
    }
}

#[test]
fn blocked_clients_see_only_what_a_transaction_leaves() {
    for server in subjects() {
        let (mut main, mut worker) = (server.client(), server.client());
        worker.send("BLPOP a b 0");
        await_info(&mut main, "blocked_clients", 1);
        main.pipeline(&["MULTI", "RPUSH a gone", "DEL a", "RPUSH b 1", "LPUSH b 2", "EXEC"]);
        worker.check_next(r#"["b", "2"]"#);
        main.check("LRANGE b 0 -1", r#"["1"]"#);
    }
}

#[test]
fn woken_moves_keep_their_turn_and_wake_others_across_shards() {
    for server in subjects() {
        let mut main = server.client();
        let lines = [
            "BLMOVE a b LEFT LEFT 0",
            "BLPOP a 0",
            "BRPOPLPUSH b c 0",
            "BLMOVE c d LEFT LEFT 0",
            "BLPOP a 0",
        ];
        let mut workers = lines.map(|_| server.client());
        for (count, (worker, line)) in (1..).zip(workers.iter_mut().zip(lines)) {
            worker.send(line);
            await_info(&mut main, "blocked_clients", count);
        }
        main.call("RPUSH a 1 2");
        let expected = [r#""1""#, r#"["a", "2"]"#, r#""1""#, r#""1""#];
        workers.iter_mut().zip(expected).for_each(|(worker, reply)| worker.check_next(reply));
        main.check("LRANGE d 0 -1", r#"["1"]"#);
        await_info(&mut main, "blocked_clients", 1);
    }
}

#[test]
fn info_counts_the_keys_that_are_waited_for() {
    for server in subjects() {
        let [mut main, mut popper, mut reader] = [(); 3].map(|()| server.client());
        main.call("XGROUP CREATE c g $ MKSTREAM");
        popper.send("BLPOP a b 0");
        reader.send("XREADGROUP GROUP g w BLOCK 0 STREAMS c >");
        await_info(&mut main, "total_blocking_keys", 3);
        await_info(&mut main, "total_blocking_keys_on_nokey", 1);
        main.call("DEL c");
        await_info(&mut main, "total_blocking_keys_on_nokey", 0);
        drop(popper);
        await_info(&mut main, "total_blocking_keys", 0);
    }
}

#[test]
fn a_move_that_a_connection_wakes_comes_before_its_next_request() {
    for server in subjects() {
        let (mut main, mut worker) = (server.client(), server.client());
        for destination in ["b", "c", "d"] {
            worker.send(&format!("BLMOVE a {destination} LEFT LEFT 0"));
            await_info(&mut main, "blocked_clients", 1);
            main.call("RPUSH a 1");
            main.check(&format!("LLEN {destination}"), "1");
            worker.check_next(r#""1""#);
        }
    }
}

#[test]
fn a_woken_move_onto_another_type_fails_and_leaves_the_item() {
    for server in subjects() {
        let (mut main, mut worker) = (server.client(), server.client());
        worker.send("BLMOVE a b LEFT LEFT 0");
        await_info(&mut main, "blocked_clients", 1);
        main.pipeline(&["SET b text", "RPUSH a 1"]);
        worker.check_next("(error) WRONGTYPE …");
        main.check("LLEN a", "1");
    }
}

//! Blocked readers. The peer tests run these same scenarios on Redis.

#[path = "blocking/changes.rs"]
mod changes;
#[path = "blocking/crowds.rs"]
mod crowds;

use std::net::Shutdown;
use std::time::{Duration, Instant};

use testkit::{Client, Frame, Server};

use crate::support::await_info;

/// With four shards, each of these has its own.
const KEYS: [&str; 4] = ["a", "b", "c", "d"];
const READ_ALL: &str = "XREAD BLOCK 0 STREAMS a b c d $ $ $ $";
const TAKE_ANY: &str = "XREADGROUP GROUP g w COUNT 1 BLOCK 0 STREAMS a b c d > > > >";

/// A server whose keys are empty streams, each with a group `g`.
struct Stage {
    server: Server,
    main: Client,
}

fn on_each_subject(scenario: impl Fn(&mut Stage)) {
    for server in crate::subjects() {
        let mut stage = Stage { main: server.client(), server };
        stage.reset();
        scenario(&mut stage);
        stage.await_blocked(0);
    }
}

impl Stage {
    fn reset(&mut self) {
        self.check("FLUSHALL", "OK");
        KEYS.iter().for_each(|key| self.check(&format!("XGROUP CREATE {key} g $ MKSTREAM"), "OK"));
    }

    #[track_caller]
    fn check(&mut self, line: &str, expected: &str) {
        self.main.check(line, expected);
    }

    #[track_caller]
    fn add(&mut self, key: &str, number: usize) {
        self.check(&format!("XADD {key} {number}-0 f v"), &format!("\"{number}-0\""));
    }

    #[track_caller]
    fn check_pending(&mut self, key: &str, count: usize) {
        self.check(&format!("XPENDING {key} g"), &format!("[{count}, …"));
    }

    /// A new client, once it is blocked in the first of these inline commands.
    #[track_caller]
    fn block(&mut self, lines: &str) -> Client {
        self.block_client(self.server.client(), lines)
    }

    #[track_caller]
    fn block_client(&mut self, mut client: Client, lines: &str) -> Client {
        let before: usize = self.main.info("blocked_clients").unwrap().parse().unwrap();
        client.send_raw(format!("{lines}\n").as_bytes());
        self.await_blocked(before + 1);
        client
    }

    #[track_caller]
    fn await_blocked(&mut self, count: usize) {
        await_info(&mut self.main, "blocked_clients", count);
    }
}

/// The reply that brings these entries from one key.
fn delivery(key: &str, numbers: &[usize]) -> String {
    let entries: Vec<_> = numbers.iter().map(|n| format!(r#"["{n}-0", ["f", "v"]]"#)).collect();
    format!(r#"[["{key}", [{}]]]"#, entries.join(", "))
}

#[test]
fn the_keys_lie_on_different_shards() {
    assert_eq!(KEYS.map(|key| keyspace::Slot::of(key.as_bytes()).shard(4)), [3, 0, 1, 2]);
}

#[test]
fn any_one_of_several_keys_wakes_a_reader() {
    for read in [READ_ALL, TAKE_ANY] {
        on_each_subject(|stage| {
            for key in KEYS {
                let mut reader = stage.block(read);
                stage.add(key, 1);
                reader.check_next(&delivery(key, &[1]));
            }
        });
    }
}

#[test]
fn a_woken_worker_takes_nothing_from_its_other_keys() {
    on_each_subject(|stage| {
        let mut worker = stage.block(TAKE_ANY);
        KEYS.iter().for_each(|key| stage.add(key, 1));
        worker.check_next(&delivery("a", &[1]));
        worker.check("PING", "PONG");
        KEYS.iter().for_each(|&key| stage.check_pending(key, usize::from(key == "a")));
    });
}

#[test]
fn a_read_that_finds_entries_does_not_wait_for_its_other_keys() {
    on_each_subject(|stage| {
        stage.add("c", 1);
        stage.check("XREAD BLOCK 0 STREAMS a b c d 0 0 0 0", &delivery("c", &[1]));
        stage.check("XREAD BLOCK 0 STREAMS a b c d + + + +", &delivery("c", &[1]));
        stage.check(TAKE_ANY, &delivery("c", &[1]));
        stage.check("XREADGROUP GROUP g w BLOCK 0 STREAMS a b 0 >", &delivery("a", &[]));
        stage.add("b", 1);
        stage.check_pending("b", 0);
    });
}

#[test]
fn every_plain_reader_gets_what_lies_past_its_own_id() {
    on_each_subject(|stage| {
        let reads = [READ_ALL, "XREAD BLOCK 0 STREAMS b b 0 9", "XREAD BLOCK 0 STREAMS x b 0 +"];
        let mut patient = stage.block("XREAD BLOCK 0 STREAMS b 5");
        let readers = reads.map(|read| stage.block(read));
        stage.add("b", 5);
        readers.into_iter().for_each(|mut reader| reader.check_next(&delivery("b", &[5])));
        stage.add("b", 6);
        patient.check_next(&delivery("b", &[6]));
    });
}

#[test]
fn workers_are_served_in_order_of_arrival() {
    on_each_subject(|stage| {
        let take = |number: usize| {
            let keys = ["c >", "a c > >", "d c b > > >"][number % 3];
            format!("XREADGROUP GROUP g w{} BLOCK 0 STREAMS {keys}", number % 5)
        };
        let mut workers: Vec<_> = (0..9).map(|number| stage.block(&take(number))).collect();
        stage.add("c", 1);
        let mut first = workers.remove(0);
        first.check_next(&delivery("c", &[1]));
        workers.push(stage.block_client(first, &take(0)));
        stage.main.pipeline(&Vec::from_iter((2..=10).map(|id| format!("XADD c {id}-0 f v"))));
        for (worker, id) in workers.iter_mut().zip(2..) {
            worker.check_next(&delivery("c", &[id]));
        }
    });
}

#[test]
fn each_group_gets_the_entry_and_noack_leaves_none_pending() {
    on_each_subject(|stage| {
        stage.check("XGROUP CREATE a other $", "OK");
        let mut first = stage.block("XREADGROUP GROUP g w NOACK BLOCK 0 STREAMS a b > >");
        let mut second = stage.block("XREADGROUP GROUP other w BLOCK 0 STREAMS a >");
        stage.add("a", 1);
        first.check_next(&delivery("a", &[1]));
        second.check_next(&delivery("a", &[1]));
        stage.check_pending("a", 0);
        stage.check("XPENDING a other", "[1, …");
    });
}

#[test]
fn a_wait_keeps_its_database_and_protocol() {
    on_each_subject(|stage| {
        let mut reader = stage.server.client();
        reader.pipeline(&["SELECT 5", "HELLO 3"]);
        let mut reader = stage.block_client(reader, READ_ALL);
        stage.add("a", 1);
        stage.check("SELECT 5", "OK");
        stage.add("d", 2);
        reader.check_next(r#"{"d": [["2-0", ["f", "v"]]]}"#);
        assert_eq!(reader.call("XREAD BLOCK 1 STREAMS a d $ $"), Frame::Null);
    });
}

#[test]
fn a_timeout_comes_no_earlier_than_asked_and_leaves_nothing_behind() {
    on_each_subject(|stage| {
        let mut patient = stage.block("XREAD BLOCK 4000000000000 STREAMS b $");
        for read in ["XREAD BLOCK 60 STREAMS a $", &TAKE_ANY.replace("BLOCK 0", "BLOCK 60")] {
            let started = Instant::now();
            assert_eq!(stage.main.call(read), Frame::NullArray);
            // A server may count whole milliseconds.
            assert!(started.elapsed() >= Duration::from_millis(59));
        }
        stage.add("b", 1);
        patient.check_next(&delivery("b", &[1]));
        stage.check_pending("b", 0);
    });
}

#[test]
fn the_timeout_of_an_answered_read_does_not_end_the_next() {
    on_each_subject(|stage| {
        let mut reader = stage.server.client();
        reader.send("XREAD BLOCK 100 STREAMS a b 0 0");
        stage.add("a", 1);
        reader.read();
        let mut reader = stage.block_client(reader, READ_ALL);
        assert!(reader.is_silent_for(Duration::from_millis(150)));
    });
}

#[test]
fn a_worker_that_hangs_up_takes_no_entry() {
    on_each_subject(|stage| {
        for (id, how) in [(1, Shutdown::Both), (2, Shutdown::Write)] {
            let mut gone = stage.block(&format!("{TAKE_ANY}\nSET ran 1"));
            let mut next = stage.block(TAKE_ANY);
            gone.socket().shutdown(how).unwrap();
            stage.await_blocked(1);
            assert!(gone.is_closed());
            stage.add("d", id);
            next.check_next(&delivery("d", &[id]));
            stage.check("EXISTS ran", "0");
        }
    });
}

#[test]
fn another_client_can_end_a_wait() {
    on_each_subject(|stage| {
        let mut worker = stage.server.client();
        let id = worker.call("CLIENT ID");
        let error = "(error) UNBLOCKED client unblocked via CLIENT UNBLOCK";
        for (option, reply) in [("", "(nil)"), ("TIMEOUT", "(nil)"), ("ERROR", error)] {
            worker = stage.block_client(worker, TAKE_ANY);
            stage.check(&format!("CLIENT LIST ID {id}"), "… flags=b …cmd=xreadgroup …");
            stage.check(&format!("CLIENT UNBLOCK {id} {option}"), "1");
            worker.check_next(reply);
            stage.check(&format!("CLIENT UNBLOCK {id}"), "0");
        }
        worker = stage.block_client(worker, TAKE_ANY);
        // The entries follow so closely that the worker's own thread may not have heard yet.
        let kill = format!("CLIENT KILL ID {id}");
        stage.main.pipeline(&[&kill, "XADD a 1 f v", "XADD b 1 f v"]);
        assert!(worker.is_closed());
        KEYS.iter().for_each(|key| stage.check_pending(key, 0));
    });
}

#[test]
fn commands_behind_a_blocked_one_wait_their_turn() {
    on_each_subject(|stage| {
        let mut reader = stage.block(&format!("{READ_ALL}\nINCR n\n{TAKE_ANY}\n{TAKE_ANY}"));
        reader.send("INCR n");
        stage.check("GET n", "(nil)");
        stage.add("c", 1);
        reader.check_replies(&[&delivery("c", &[1]), "1", &delivery("c", &[1])]);
        stage.await_blocked(1);
        stage.check("GET n", "\"1\"");
        stage.add("b", 2);
        reader.check_replies(&[&delivery("b", &[2]), "2"]);
    });
}

#[test]
fn replies_ahead_of_a_blocked_command_are_sent() {
    on_each_subject(|stage| {
        let mut reader = stage.block(&format!("MSET x 1 y 2\nRENAME x z\n{READ_ALL}"));
        reader.check_replies(&["OK", "OK"]);
    });
}

#[test]
fn a_read_of_several_keys_that_fails_has_no_effects() {
    on_each_subject(|stage| {
        stage.add("a", 1);
        stage.add("b", 1);
        stage.check("SET c text", "OK");
        stage.check("XGROUP DESTROY d g", "1");
        for (streams, error) in [
            ("a b c > > >", "WRONGTYPE"),
            ("a b d > > >", "NOGROUP"),
            ("a b missing > > >", "NOGROUP"),
            ("a b > bad", "ERR Invalid stream ID"),
            ("a b > $", "ERR The $ ID"),
        ] {
            for block in ["", "BLOCK 0"] {
                let read = format!("XREADGROUP GROUP g w {block} STREAMS {streams}");
                stage.check(&read, &format!("(error) {error}…"));
            }
        }
        stage.check(READ_ALL, "(error) WRONGTYPE…");
        stage.check("XREAD BLOCK 0 STREAMS a c 0 0", "(error) WRONGTYPE…");
        for key in ["a", "b"] {
            stage.check(&format!("XINFO CONSUMERS {key} g"), "[]");
            stage.check(&format!("XREADGROUP GROUP g w STREAMS {key} >"), &delivery(key, &[1]));
        }
    });
}

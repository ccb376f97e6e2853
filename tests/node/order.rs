//! "One order" under real threads and sockets: concurrent clients never see a state that a
//! single-threaded server couldn't be in.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use testkit::{Client, Frame, Server};

use crate::support::start;

const SHARDS: usize = 4;
/// Two keys on each shard.
const KEYS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];
const WRITERS: usize = 2;
const READERS: usize = 5;

/// Runs `read` over and over on several connections, until each writer has finished.
fn race(
    server: &Server,
    write: impl Fn(usize, &mut Client) + Sync,
    read: impl Fn(usize, &mut Client) + Sync,
) {
    let (is_done, write, read) = (&AtomicBool::new(false), &write, &read);
    thread::scope(|scope| {
        for reader in 0..READERS {
            scope.spawn(move || {
                let mut client = server.client();
                for turn in (reader..).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                    read(turn, &mut client);
                }
            });
        }
        let writers = [0, 1].map(|writer| scope.spawn(move || write(writer, &mut server.client())));
        let results: [_; WRITERS] = writers.map(|writer| writer.join());
        is_done.store(true, Ordering::Relaxed);
        results.into_iter().for_each(|result| result.unwrap());
    });
}

fn number(reply: &Frame) -> usize {
    reply.as_text().map_or(0, |text| text.parse().expect("a number"))
}

#[test]
fn a_pipeline_takes_effect_in_its_own_order() {
    let write = |writer: usize, client: &mut Client| {
        for start in (0..40_000).step_by(100) {
            let set = |n| KEYS.map(|key| format!("SET {key}{writer} {n}"));
            client.pipeline(&(start..start + 100).flat_map(set).collect::<Vec<_>>());
        }
    };
    // One read after the other, so that each may run in place.
    race(&start(SHARDS), write, |turn, client| {
        let mut get = |key: &str| number(&client.call(&format!("GET {key}{}", turn % WRITERS)));
        let (later, earlier) = (get(KEYS[7 - turn % 3]), get(KEYS[turn % 5]));
        assert!(earlier >= later, "anomaly: saw write {later}, and then only {earlier} before it");
    });
}

#[test]
fn split_commands_are_atomic() {
    let write = |writer: usize, client: &mut Client| {
        for start in (0..40_000).step_by(20) {
            let mset =
                |n| format!("MSET {}", KEYS.map(|key| format!("{key} {writer}{n}")).join(" "));
            client.pipeline(&(start..start + 20).map(mset).collect::<Vec<_>>());
        }
    };
    race(&start(SHARDS), write, |_, client| {
        let values = client.call(&format!("MGET {}", KEYS.join(" ")));
        assert!(values.items().iter().all(|v| *v == values.items()[0]), "anomaly: {values}");
    });
}

#[test]
fn a_value_that_moves_between_shards_is_always_in_one_place() {
    let server = start(SHARDS);
    server.client().call("SET a token");
    let write = |_, client: &mut Client| {
        let lap =
            [0, 1, 2, 3, 4, 5, 6, 7].map(|i| format!("RENAME {} {}", KEYS[i], KEYS[(i + 1) % 8]));
        (0..3_000).for_each(|_| drop(client.pipeline(&lap)));
    };
    race(&server, write, |turn, client| {
        let count =
            if turn % 2 == 0 { "DBSIZE".into() } else { format!("EXISTS {}", KEYS.join(" ")) };
        assert_eq!(client.call(&count), Frame::Integer(1), "anomaly in {count}");
    });
}

#[test]
fn a_woken_worker_finds_the_data_that_was_pipelined_before_its_task() {
    let server = start(SHARDS);
    server
        .client()
        .pipeline(&["a", "b"].map(|queue| format!("XGROUP CREATE {queue} g $ MKSTREAM")));
    let write = |writer: usize, client: &mut Client| {
        for task in (0..600).map(|n| n * WRITERS + writer) {
            // The filler keeps the data's shard busy while the queue's shard is quick.
            let mut lines = vec![format!("INCR {{{task}}}filler"); 200];
            lines.push(format!("SET {{{task}}}data ready"));
            lines.push(format!("XADD {} * task {task}", KEYS[writer]));
            client.pipeline(&lines);
        }
    };
    race(&server, write, |_, client| {
        for stream in client.call("XREADGROUP GROUP g c COUNT 1 BLOCK 20 STREAMS a b > >").items() {
            let task = number(stream.items()[1].items()[0].items()[1].field("task").unwrap());
            let data = client.call(&format!("GET {{{task}}}data"));
            assert_eq!(data.as_text(), Some("ready"), "anomaly: task {task} came before its data");
        }
    });
}

/// Moves one unit between two accounts, in one of the ways that must be atomic.
fn transfer(way: usize, [from, to]: [&str; 2], client: &mut Client) {
    let lines = match way % 3 {
        0 => vec!["MULTI".into(), format!("DECR {from}"), format!("INCR {to}"), "EXEC".into()],
        1 => vec![format!("EVAL \"redis.call('DECR', '{from}') redis.call('INCR', '{to}')\" 0")],
        _ => {
            let read =
                client.pipeline(&[format!("WATCH {from} {to}"), format!("MGET {from} {to}")]);
            let [a, b] = [0, 1].map(|index| number(&read[1].items()[index]));
            vec!["MULTI".into(), format!("MSET {from} {} {to} {}", a - 1, b + 1), "EXEC".into()]
        }
    };
    client.pipeline(&lines);
}

#[test]
fn transactions_scripts_and_list_moves_neither_lose_nor_double_anything() {
    const START: usize = 100_000;
    let server = start(SHARDS);
    server.client().pipeline(&KEYS.map(|key| format!("SET {key} {START}")));
    server.client().pipeline(&KEYS.map(|key| format!("RPUSH list:{key} {key}")));
    let write = |writer: usize, client: &mut Client| {
        let mut rng = fastrand::Rng::with_seed(writer as u64);
        for turn in 0..600 {
            let first = rng.usize(..KEYS.len());
            let [from, to] =
                [first, first + rng.usize(1..KEYS.len())].map(|at| KEYS[at % KEYS.len()]);
            transfer(turn, [from, to], client);
            client.call(&format!("LMOVE list:{from} list:{to} LEFT RIGHT"));
        }
    };
    race(&server, write, |turn, client| {
        let (from, to) = (KEYS[turn % 8], KEYS[turn / 8 % 8]);
        client.call(&format!("BLMOVE list:{from} list:{to} RIGHT LEFT 0.002"));
        let total: usize =
            client.call(&format!("MGET {}", KEYS.join(" "))).items().iter().map(number).sum();
        assert_eq!(total, KEYS.len() * START, "anomaly in the balances");
        let ranges = KEYS.map(|key| format!("LRANGE list:{key} 0 -1"));
        let lists = client
            .pipeline(&[&["MULTI".into()], &ranges[..], &["EXEC".into()]].concat())
            .pop()
            .unwrap();
        let mut items: Vec<_> =
            lists.items().iter().flat_map(Frame::items).filter_map(Frame::as_text).collect();
        items.sort_unstable();
        assert_eq!(items, KEYS, "anomaly in the lists");
    });
}

#[test]
fn a_subscriber_hears_of_a_pipeline_in_its_order() {
    let server = start(SHARDS);
    let (mut writer, mut subscriber) = (server.client(), server.client());
    writer.call("CONFIG SET notify-keyspace-events E$");
    subscriber.call("HELLO 3");
    subscriber.call("PSUBSCRIBE *");
    let keys = Vec::from_iter((0..2_000).map(|n| format!("key{n}")));
    let lines = keys.chunks(4).flat_map(|keys| {
        let [a, b, c, d] = keys else { unreachable!() };
        [format!("SET {a} 1"), format!("MSET {b} 1 {c} 1"), format!("PUBLISH news {d}")]
    });
    writer.pipeline(&Vec::from_iter(lines));
    for key in &keys {
        assert_eq!(
            subscriber.read().items()[3].as_text(),
            Some(key.as_str()),
            "anomaly in the events"
        );
    }
}

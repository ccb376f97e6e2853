//! Many readers and writers at once.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use testkit::{Client, Frame};

use super::{KEYS, on_each_subject};

const ENTRIES_PER_KEY: usize = 400;
const WORKERS: usize = 8;

fn produce(mut client: Client, key: &str) {
    for id in 1..=ENTRIES_PER_KEY {
        client.check(&format!("XADD {key} {id}-0 f v"), &format!("\"{id}-0\""));
    }
}

/// Each entry of a reply, as its key's position in `KEYS` and its number.
fn entries(reply: &Frame) -> Vec<(usize, usize)> {
    assert!(!matches!(reply, Frame::Error(_)), "{reply}");
    let mut found = Vec::new();
    for stream in reply.items() {
        let key = KEYS.iter().position(|&key| stream.items()[0].as_text() == Some(key)).unwrap();
        for entry in stream.items()[1].items() {
            let id = entry.items()[0].as_text().unwrap();
            found.push((key, id.trim_end_matches("-0").parse().unwrap()));
        }
    }
    found
}

/// The timeouts are so short that they race with the writes.
#[test]
fn workers_get_every_entry_exactly_once() {
    on_each_subject(|stage| {
        let all = (0..KEYS.len()).flat_map(|key| (1..=ENTRIES_PER_KEY).map(move |id| (key, id)));
        let (all, producing) = (Vec::from_iter(all), &AtomicUsize::new(KEYS.len()));
        let work = |number: usize, mut client: Client| {
            let keys = ["a b c d", "d c b a"][number % 2];
            let take =
                format!("XREADGROUP GROUP g w{number} COUNT 2 BLOCK 1 STREAMS {keys} > > > >");
            let mut taken = Vec::new();
            loop {
                let is_last_look = producing.load(Ordering::SeqCst) == 0;
                match entries(&client.call(&take)) {
                    found if found.is_empty() && is_last_look => return taken,
                    found => taken.extend(found),
                }
            }
        };
        let server = &stage.server;
        let mut taken: Vec<_> = thread::scope(|scope| {
            let start = |number| scope.spawn(move || work(number, server.client()));
            let workers: Vec<_> = (0..WORKERS).map(start).collect();
            for producer in KEYS.map(|key| scope.spawn(move || produce(server.client(), key))) {
                // Its panic is printed, and its missing entries fail the test.
                _ = producer.join();
                producing.fetch_sub(1, Ordering::SeqCst);
            }
            workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
        });
        taken.sort_unstable();
        assert_eq!(taken, all);
        KEYS.iter().for_each(|key| stage.check_pending(key, ENTRIES_PER_KEY));
    });
}

/// With no timeout, one lost wake-up would leave a follower stuck.
#[test]
fn followers_see_every_entry_in_order() {
    let follow = |mut client: Client| {
        let mut seen = [0; KEYS.len()];
        while seen != [ENTRIES_PER_KEY; KEYS.len()] {
            let ids = seen.map(|id| id.to_string()).join(" ");
            let reply = client.call(&format!("XREAD COUNT 3 BLOCK 0 STREAMS a b c d {ids}"));
            for (key, id) in entries(&reply) {
                seen[key] += 1;
                assert_eq!(id, seen[key]);
            }
        }
    };
    on_each_subject(|stage| {
        thread::scope(|scope| {
            for key in KEYS {
                scope.spawn(|| follow(stage.server.client()));
                scope.spawn(|| produce(stage.server.client(), key));
            }
        });
    });
}

/// An entry may go to a worker just as it hangs up, but then it must be pending.
#[test]
fn workers_that_come_and_go_lose_no_entry() {
    on_each_subject(|stage| {
        for id in 1..=200 {
            let mut worker = stage.server.client();
            worker.send(super::TAKE_ANY);
            drop(worker);
            stage.add(KEYS[id % KEYS.len()], id);
        }
        crate::support::await_info(&mut stage.main, "connected_clients", 1);
        stage.main.call("XREADGROUP GROUP g last STREAMS a b c d > > > >");
        KEYS.iter().for_each(|key| stage.check_pending(key, 50));
    });
}

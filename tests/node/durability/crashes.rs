//! `kill -9` at random moments, while clients write, read and work through queues.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::thread::{self, sleep};
use std::time::Duration;

use fastrand::Rng;
use testkit::{Client, Frame, Server, wait_until};

use super::{fill, number};
use crate::support::start;

const CRASHES: usize = 12;
const WRITERS: usize = 3;
const WORKERS: usize = 3;
/// Ends the clients even if the test fails before it has killed the server.
const MAX_ROUND_TRIPS: usize = 50_000;
const QUEUES: [&str; 2] = ["queue:a", "queue:b"];

/// One connection's endless series of writes to keys of its own, which lie on all shards. Each
/// write leaves a state that no other prefix of the series leaves.
#[derive(Clone, Default)]
struct Series {
    owner: usize,
    position: u64,
    /// A string's value or a stream's length.
    cells: BTreeMap<String, u64>,
}

impl Series {
    const SPREAD: u64 = 5;
    const KINDS: [&str; 4] = ["token", "whole", "count", "log"];

    fn key(&self, kind: &str, index: u64) -> String {
        format!("{kind}:{}:{}", self.owner, index % Self::SPREAD)
    }

    /// Takes the next step, and returns its command.
    fn advance(&mut self) -> String {
        let (lap, kind) = (self.position / 4, Self::KINDS[self.position as usize % 4]);
        let key = self.key(kind, lap);
        self.position += 1;
        match kind {
            "token" => {
                let from = self.key(kind, lap + Self::SPREAD - 1);
                self.cells.insert(key.clone(), 1);
                match self.cells.remove(&from) {
                    Some(_) => format!("RENAME {from} {key}"),
                    None => format!("SET {key} 1"),
                }
            }
            "whole" => (0..Self::SPREAD).fold("MSET".to_owned(), |line, index| {
                let key = self.key(kind, index);
                self.cells.insert(key.clone(), lap + 1);
                format!("{line} {key} {}", lap + 1)
            }),
            _ => {
                *self.cells.entry(key.clone()).or_default() += 1;
                if kind == "log" { format!("XADD {key} * n {lap}") } else { format!("INCR {key}") }
            }
        }
    }

    /// The cells as the server has them.
    fn observe(&self, client: &mut Client) -> io::Result<BTreeMap<String, u64>> {
        let mut cells = BTreeMap::new();
        for (kind, index) in Self::KINDS.iter().flat_map(|k| (0..Self::SPREAD).map(move |i| (k, i)))
        {
            let (key, command) =
                (self.key(kind, index), if *kind == "log" { "XLEN" } else { "GET" });
            let value = match client.try_call(&format!("{command} {key}"))? {
                Frame::Integer(length) => length as u64,
                reply => reply.as_text().map_or(0, |text| text.parse().unwrap()),
            };
            cells.extend((value > 0).then_some((key, value)));
        }
        Ok(cells)
    }

    /// Writes until the crash, and moves on by the writes that were acknowledged. Returns the
    /// position up to which writes were sent.
    fn write(&mut self, mut client: Client, mut rng: Rng) -> u64 {
        let mut ahead = self.clone();
        let mut round_trip = || -> io::Result<()> {
            let most = [1, 8, 200][rng.usize(..3)];
            let lines = Vec::from_iter((0..rng.usize(1..=most)).map(|_| ahead.advance() + "\r\n"));
            client.try_send_raw(lines.concat().as_bytes())?;
            for line in lines {
                let reply = client.try_read()?;
                assert!(!matches!(reply, Frame::Error(_)), "{line} got {reply}");
                self.advance();
            }
            Ok(())
        };
        until_the_crash(&mut round_trip);
        ahead.position
    }

    /// Requires the server to hold the acknowledged writes and some prefix of the others.
    fn catch_up(&mut self, client: &mut Client, sent: u64) {
        let (found, acknowledged) = (self.observe(client).unwrap(), self.cells.clone());
        while self.cells != found {
            assert!(self.position < sent, "no prefix leads from\n{acknowledged:?}\nto\n{found:?}");
            self.advance();
        }
    }
}

fn until_the_crash(mut round_trip: impl FnMut() -> io::Result<()>) {
    _ = (0..MAX_ROUND_TRIPS).try_for_each(|_| round_trip());
}

/// The highest value that a reader saw in each cell that only grows.
fn watch(mut client: Client) -> BTreeMap<String, u64> {
    let (mut seen, mut turn) = (BTreeMap::new(), 0);
    until_the_crash(|| {
        turn += 1;
        let series = Series { owner: turn % WRITERS, ..Series::default() };
        let key = series.key("count", turn as u64);
        let keys = [key, series.key("whole", 0), series.key("whole", 1)];
        let reply = client.try_call(&format!("MGET {}", keys.join(" ")))?;
        assert_eq!(reply.items()[1], reply.items()[2], "a reader saw half of an MSET");
        let values = reply.items().iter().map(|value| value.as_text().map(|n| n.parse().unwrap()));
        seen.extend(keys.into_iter().zip(values.map(Option::unwrap_or_default)));
        Ok(())
    });
    seen
}

/// A queue and an entry's ID.
type Task = (String, String);

#[derive(Clone, Debug)]
enum Fate {
    HeldBy(String),
    /// Its XACK got no reply.
    Unknown,
    Acknowledged,
}

fn text(frame: &Frame) -> String {
    frame.as_text().unwrap_or_else(|| panic!("{frame} is no text")).to_owned()
}

fn produce(mut client: Client) -> Vec<Task> {
    let mut added = Vec::new();
    until_the_crash(|| {
        let queue = QUEUES[added.len() % QUEUES.len()];
        added.push((queue.into(), text(&client.try_call(&format!("XADD {queue} * job 1"))?)));
        Ok(())
    });
    added
}

/// Workers outnumber the producer, so they are mostly blocked when a task arrives.
fn work(mut client: Client, name: String, mut rng: Rng) -> Vec<(Task, Fate)> {
    let read =
        format!("XREADGROUP GROUP g {name} COUNT 1 BLOCK 0 STREAMS {} > >", QUEUES.join(" "));
    let mut taken = Vec::new();
    until_the_crash(|| {
        let first = taken.len();
        for stream in client.try_call(&read)?.items() {
            let [queue, entries] = stream.items() else { panic!("{stream}") };
            let task = (text(queue), text(&entries.items()[0].items()[0]));
            taken.push((task, Fate::HeldBy(name.clone())));
        }
        for ((queue, id), fate) in taken[first..].iter_mut().filter(|_| rng.bool()) {
            *fate = Fate::Unknown;
            assert_eq!(client.try_call(&format!("XACK {queue} g {id}"))?, Frame::Integer(1));
            *fate = Fate::Acknowledged;
        }
        Ok(())
    });
    taken
}

/// All that the server has told the clients of the queues.
#[derive(Default)]
struct Promises {
    added: Vec<Task>,
    delivered: BTreeMap<Task, Fate>,
}

impl Promises {
    fn check(&self, client: &mut Client) {
        let (mut stored, mut owners) = (BTreeSet::new(), BTreeMap::new());
        for queue in QUEUES {
            let task = |entry: &Frame| (queue.to_owned(), text(&entry.items()[0]));
            stored.extend(client.call(&format!("XRANGE {queue} - +")).items().iter().map(task));
            for entry in client.call(&format!("XPENDING {queue} g - + 1000000")).items() {
                assert_eq!(entry.items()[3], Frame::Integer(1), "deliveries of {entry}");
                owners.insert(task(entry), text(&entry.items()[1]));
            }
        }
        for task in self.added.iter().chain(self.delivered.keys()) {
            assert!(stored.contains(task), "{task:?} is lost");
        }
        for (task, fate) in &self.delivered {
            match fate {
                Fate::HeldBy(worker) => assert_eq!(owners.get(task), Some(worker), "{task:?}"),
                Fate::Acknowledged => assert_eq!(owners.get(task), None, "{task:?}"),
                Fate::Unknown => {}
            }
        }
    }
}

/// `await_moment` runs while the clients are at work, and the crash follows shortly.
fn crash_repeatedly(settings: &[&str], await_moment: impl Fn(&mut Client, &mut Rng)) {
    let mut rng = Rng::with_seed(settings.len() as u64);
    let mut server = start(4);
    // These make a snapshot last long enough to be hit.
    fill(&mut server.client(), 20_000, 30);
    server.client().pipeline(&QUEUES.map(|queue| format!("XGROUP CREATE {queue} g 0 MKSTREAM")));
    let restart = |server: &mut Server, rng: &mut Rng| {
        server.restart_with(&[&["--shards", &rng.usize(1..=5).to_string()], settings].concat());
    };
    restart(&mut server, &mut rng);

    let mut writers: [_; WRITERS] =
        std::array::from_fn(|owner| Series { owner, ..Series::default() });
    let mut promises = Promises::default();
    for _ in 0..CRASHES {
        let (sent, seen) = thread::scope(|scope| {
            let writing = writers.each_mut().map(|series| {
                let (client, rng) = (server.client(), rng.fork());
                scope.spawn(|| series.write(client, rng))
            });
            let working: [_; WORKERS] = std::array::from_fn(|index| {
                let (client, rng) = (server.client(), rng.fork());
                scope.spawn(move || work(client, format!("worker-{index}"), rng))
            });
            let [mut control, producer, reader] = [(); 3].map(|()| server.client());
            let (producing, watching) =
                (scope.spawn(|| produce(producer)), scope.spawn(|| watch(reader)));

            let commits = rng.u64(5..60);
            wait_until("the clients are at work", || number(&mut control, "aof_commits") > commits);
            await_moment(&mut control, &mut rng);
            let most_micros = [100, 3_000, 30_000][rng.usize(..3)];
            sleep(Duration::from_micros(rng.u64(..most_micros)));
            server.kill();

            promises.added.extend(producing.join().unwrap());
            for (task, fate) in working.into_iter().flat_map(|worker| worker.join().unwrap()) {
                let earlier = promises.delivered.insert(task.clone(), fate);
                assert!(earlier.is_none(), "{task:?} was delivered again after {earlier:?}");
            }
            (writing.map(|writer| writer.join().unwrap()), watching.join().unwrap())
        });

        restart(&mut server, &mut rng);
        let mut client = server.client();
        writers.iter_mut().zip(sent).for_each(|(series, sent)| series.catch_up(&mut client, sent));
        for (key, value) in seen {
            let kept = writers.iter().find_map(|series| series.cells.get(&key)).unwrap_or(&0);
            assert!(*kept >= value, "a reader saw {value} in {key}, which now has {kept}");
        }
        promises.check(&mut client);
        let cells: usize = writers.iter().map(|series| series.cells.len()).sum();
        client.check("DBSIZE", &(20_000 + QUEUES.len() + cells).to_string());
    }
    assert!(!promises.delivered.is_empty() && writers.iter().all(|series| series.position > 0));
}

#[test]
fn a_crash_loses_nothing_that_a_client_was_told() {
    crash_repeatedly(&[], |_, _| ());
}

/// The kernel outlives the process, so even without fsync a reply must follow its write.
#[test]
fn nor_does_a_crash_of_the_process_without_fsync() {
    crash_repeatedly(&["--appendfsync", "no"], |_, _| ());
}

#[test]
fn nor_does_a_crash_during_a_snapshot() {
    crash_repeatedly(&[], |client, rng| {
        client.check(if rng.bool() { "BGSAVE" } else { "BGREWRITEAOF" }, "Background …");
    });
}

#[test]
fn nor_does_a_crash_during_automatic_compaction() {
    let settings = ["--auto-aof-rewrite-min-size", "8kb", "--auto-aof-rewrite-percentage", "1"];
    crash_repeatedly(&settings, |client, _| {
        wait_until("compaction has begun", || {
            number(client, "aof_rewrite_in_progress") + number(client, "aof_rewrites") > 0
        });
    });
}

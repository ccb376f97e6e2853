//! Crashes at random disk operations leave a prefix that has every acknowledged write.
//!
//! Each client writes to a database of its own, whose keys spread over all shards. So what is
//! recovered tells how far each client's commands have survived.

use std::collections::BTreeMap;

use commands::Snapshot;
use fastrand::Rng;
use resp::Frame;
use slotstream_persistence::{Fsync, Policy};

use crate::for_each_seed;
use crate::node::{CLIENTS, DURABLE, Node};
use crate::simulated_disk::{Fault, SimulatedDisk};

const LIVES: usize = 6;
const STEPS_PER_LIFE: usize = 60;

/// Each string, and each stream's IDs. Only streams have names that start with `s`.
type State = BTreeMap<String, String>;

/// One client's commands in this life.
#[derive(Default)]
struct History {
    /// After each number of commands, from none on.
    states: Vec<State>,
    /// For each state, how many replies each client had when its command was sent.
    follows: Vec<[usize; CLIENTS]>,
    /// How many commands had been sent when replies last became commitments.
    promised_from: Option<usize>,
    /// How many must survive.
    committed: usize,
}

impl History {
    fn starting_with(state: State) -> Self {
        Self { states: vec![state], follows: vec![[0; CLIENTS]], ..Self::default() }
    }

    fn sent(&self) -> usize {
        self.states.len() - 1
    }

    /// Every command changes something, so its reply rests on all before it.
    fn next_command(&mut self, rng: &mut Rng, serial: u64, answered: [usize; CLIENTS]) -> String {
        let mut state = self.states[self.sent()].clone();
        let value = format!("{serial}{}", "x".repeat([0, 0, 0, 1_500][rng.usize(..4)]));
        let [key, other, third] = [(); 3].map(|()| format!("k{}", rng.u8(..10)));
        let line = match rng.u8(..20) {
            0 if !state.is_empty() => {
                state.clear();
                "FLUSHDB".into()
            }
            1 if state.remove(&key).is_some() => format!("DEL {key}"),
            2..6 if key != other && state.contains_key(&key) => {
                let moved = state.remove(&key).unwrap();
                state.insert(other.clone(), moved);
                format!("RENAME {key} {other}")
            }
            6..9 => {
                state.extend([&key, &other, &third].map(|key| (key.clone(), value.clone())));
                format!("MSET {key} {value} {other} {value} {third} {value}")
            }
            9..12 => {
                *state.entry(key.clone()).or_default() += &value;
                format!("APPEND {key} {value}")
            }
            12..15 => {
                *state.entry(format!("s{key}")).or_default() += &format!("{serial}-0");
                format!("XADD s{key} {serial} field {value}")
            }
            15..18 => {
                *state.entry(key.clone()).or_default() += &value;
                state.insert(other.clone(), state[&key].clone());
                state.insert(third.clone(), value.clone());
                let steps =
                    format!("APPEND {key} {value};COPY {key} {other} REPLACE;SET {third} {value}");
                // Like any other step, it gets one reply.
                format!("CLIENT REPLY OFF;MULTI;{steps};EXEC;CLIENT REPLY ON")
            }
            _ => {
                state.insert(key.clone(), value.clone());
                format!("SET {key} {value}")
            }
        };
        self.states.push(state);
        self.follows.push(answered);
        line
    }
}

fn read_state(node: &mut Node, db: usize) -> State {
    node.call(&format!("SELECT {db}"));
    let keys = node.keys();
    let read = |key: String| {
        let key = key.trim_matches('"').to_owned();
        let value = if key.starts_with('s') {
            let entries = node.pipeline(&[format!("XRANGE {key} - +")]).remove(0);
            entries.items().iter().map(|entry| entry.items()[0].as_text().unwrap()).collect()
        } else {
            node.call(&format!("GET {key}")).trim_matches('"').to_owned()
        };
        (key, value)
    };
    keys.into_iter().map(read).collect()
}

fn check_prefix(histories: &[History; CLIENTS], found: &[State; CLIENTS]) {
    // A state may recur, so each client has a first and a last number of commands that fit.
    let survived: [_; CLIENTS] = std::array::from_fn(|client| {
        let (states, fits) = (&histories[client].states, |state: &State| *state == found[client]);
        let first = states.iter().position(fits).expect("anomaly: the state is no prefix");
        (first, states.iter().rposition(fits).unwrap())
    });
    for (history, (first, last)) in histories.iter().zip(survived) {
        let committed = history.committed;
        assert!(last >= committed, "anomaly: {last} of {committed} acknowledged writes survived");
        let mut earlier = history.follows[first].iter().zip(survived);
        let is_closed = earlier.all(|(&answered, (_, last))| last >= answered);
        assert!(is_closed, "anomaly: a write survived one that was answered before it was sent");
    }
}

fn random_policy(rng: &mut Rng) -> Policy {
    Policy {
        has_journal: rng.u8(..4) > 0,
        fsync: [Fsync::Always, Fsync::Always, Fsync::EverySecond, Fsync::Never][rng.usize(..4)],
        compaction_percent: [0, 50][rng.usize(..2)],
        ..DURABLE
    }
}

/// Keeps the node busy until it dies or the steps run out.
fn live(
    (node, shards): (&mut Node, usize),
    disk: &SimulatedDisk,
    histories: &mut [History; CLIENTS],
    serial: &mut u64,
    rng: &mut Rng,
) {
    (0..CLIENTS).for_each(|client| node.send(client, &[format!("SELECT {client}")]));
    node.run_until(|node| node.replies.iter().all(|replies| !replies.is_empty()));
    node.replies.iter_mut().for_each(Vec::clear);
    let is_down = |node: &Node| node.has_failed() || disk.is_dead();
    let mut is_durable = true;
    for _ in 0..STEPS_PER_LIFE {
        let is_promising = is_durable && !node.persistence().status().is_compacting;
        for history in histories.iter_mut().filter(|_| is_promising) {
            history.promised_from.get_or_insert(history.states.len() - 1);
        }
        let (client, answered) = (rng.usize(..CLIENTS), node.replies.each_ref().map(Vec::len));
        match rng.u8(..40) {
            0..2 => _ = node.persistence().start_snapshot(Snapshot::Save),
            2 => _ = node.persistence().start_snapshot(Snapshot::Compaction),
            3..5 => {
                let policy = random_policy(rng);
                is_durable = policy.has_journal && policy.fsync == Fsync::Always;
                histories.iter_mut().for_each(|history| history.promised_from = None);
                node.persistence().set_policy(policy);
            }
            5..14 => {
                let sent = histories[client].sent();
                node.run_until(|node| node.replies[client].len() == sent || is_down(node));
            }
            _ => {
                let mut next = |rng: &mut Rng| {
                    *serial += 1;
                    histories[client].next_command(rng, *serial, answered)
                };
                let lines: Vec<_> = (0..rng.u8(1..5)).map(|_| next(rng)).collect();
                node.send(client, &Vec::from_iter(lines.iter().flat_map(|line| line.split(';'))));
                node.turn_thread(rng.usize(..shards));
            }
        }
        let is_down = is_down(node);
        if is_down {
            // Whatever was released by then may have reached the client.
            node.turn();
        }
        for (history, replies) in histories.iter_mut().zip(&node.replies) {
            assert_eq!(replies.iter().find(|reply| matches!(reply, Frame::Error(_))), None);
            if history.promised_from.is_some_and(|from| replies.len() > from) {
                history.committed = replies.len();
            }
        }
        if is_down {
            return;
        }
    }
}

#[test]
fn a_crash_leaves_a_prefix_with_every_acknowledged_write() {
    let (mut committed, mut failed_starts) = (0, 0);
    for_each_seed(60, |rng| {
        let (mut disk, mut serial) = (SimulatedDisk::default(), 0);
        let mut histories = [(); CLIENTS].map(|()| History::starting_with(State::new()));
        for life in 1..=LIVES {
            match rng.u8(..8) {
                _ if life == LIVES => {}
                0..2 => disk.arm(Fault::FailedSync, rng.usize(..30)),
                2..4 => disk.arm(Fault::Death, rng.usize(..40)),
                _ => disk.arm(Fault::Death, rng.usize(20..160)),
            }
            let shards = rng.usize(1..=4);
            let mut started = Node::start(&disk, shards, DURABLE);
            match &mut started {
                Ok(node) => {
                    let found = std::array::from_fn(|db| read_state(node, db));
                    check_prefix(&histories, &found);
                    // What has been served must now last, however it got here.
                    histories = found.map(History::starting_with);
                    live((node, shards), &disk, &mut histories, &mut serial, rng);
                    committed += histories.iter().map(|history| history.committed).sum::<usize>();
                }
                Err(error) => {
                    let is_injected = error.ends_with("dead") || error.ends_with("output error");
                    assert!(is_injected, "anomaly: the start is refused: {error}");
                    failed_starts += 1;
                }
            }
            if rng.u8(..3) == 0 { disk.kill() } else { disk.cut_power(rng) }
        }
    });
    println!("{committed} acknowledged writes, {failed_starts} crashes during recovery");
    assert!(committed > 1_000 && failed_starts > 5, "too little happened to prove much");
}

//! The memory that collections take, and whether a huge one holds other clients up.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use super::families::scaled;
use super::snapshot::{amid, millis, save_in_background};
use super::{Suite, Workload};
use crate::contender::Conditions;
use crate::data::pick;
use crate::exchange::Hole;
use crate::exchange::Part::{Integer, Key, Name, Number};
use crate::load::{Generator, Load};
use crate::parts;
use crate::template::{Shape, Template};
use crate::trial::{Metric, Trial};

const TINY: Shape = Shape { keys: 400_000, elements: 5 };
const MEDIUM: Shape = Shape { keys: 40_000, elements: 100 };
const LARGE: Shape = Shape { keys: 1, elements: 2_000_000 };
const HUGE: Shape = Shape { keys: 1, elements: 10_000_000 };

const LIST: &str = "RPUSH $key $value";
const HASH: &str = "HSET $key $member $value";
const SET: &str = "SADD $key $member";
const SORTED_SET: &str = "ZADD $key $number $member";

pub fn memory() -> Suite {
    Suite {
        name: "collections",
        title: "Memory of collections",
        description: "The growth of a fresh server's resident memory for each element, keys \
            included. Members and values are 8 bytes of text, and \
            numbers are below a million.",
        conditions: Conditions::IN_MEMORY,
        metrics: &[Metric::ResidentBytes],
        rounds: 1,
        workloads: memory_workloads(),
    }
}

#[rustfmt::skip]
fn memory_workloads() -> Vec<Workload> {
    let row = |name, title, run| Workload::new(name, title, run).target(1.0);
    vec![
        row("list-tiny", "Lists of 3 to 7", |t| weigh(t, TINY, LIST)),
        row("list-medium", "Lists of 50 to 150", |t| weigh(t, MEDIUM, LIST)),
        row("list-large", "A list of 2M", |t| weigh(t, LARGE, LIST)),
        row("hash-tiny", "Hashes of 3 to 7", |t| weigh(t, TINY, HASH)),
        row("hash-medium", "Hashes of 50 to 150", |t| weigh(t, MEDIUM, HASH)),
        row("hash-large", "A hash of 2M", |t| weigh(t, LARGE, HASH)),
        row("hash-integers", "10M integer pairs in hashes of 1,000, the peers tuned to pack them", integer_pairs).target(0.8),
        row("set-tiny", "Sets of 3 to 7", |t| weigh(t, TINY, SET)),
        row("set-medium", "Sets of 50 to 150", |t| weigh(t, MEDIUM, SET)),
        row("set-integers", "Sets of 50 to 150 numbers", |t| weigh(t, MEDIUM, "SADD $key $number")),
        row("set-large", "A set of 2M", |t| weigh(t, LARGE, SET)),
        row("zset-tiny", "Sorted sets of 3 to 7", |t| weigh(t, TINY, SORTED_SET)),
        row("zset-medium", "Sorted sets of 50 to 150", |t| weigh(t, MEDIUM, SORTED_SET)),
        row("zset-large", "A sorted set of 2M", |t| weigh(t, LARGE, SORTED_SET)),
    ]
}

/// One key after another, which suits the peers' allocator best. Sizes vary, so that nobody is
/// lucky with its size classes.
fn weigh(trial: &mut Trial, shape: Shape, filler: &str) -> Result<()> {
    let (shape, template) = (scaled(trial, shape), Template::new(filler));
    let spread = if shape.keys > 1 { shape.elements / 2 } else { 0 };
    let size = |key| shape.elements - spread + pick(key, 2 * spread + 1);
    let places = Vec::from_iter(
        (0..shape.keys).flat_map(|key| (0..size(key)).map(move |element| (key, element))),
    );
    let step =
        |exchange: &mut _, number| template.send(exchange, shape, number, places[number as usize]);
    trial.weigh(places.len() as u64, |trial| {
        trial.run(Load::new(places.len() as u64, step).in_bulk())
    })?;
    trial.call(parts!["DBSIZE"], &[Integer(shape.keys)])
}

/// Maps each item's ID to its owner's, in buckets of 1,000 IDs.
fn integer_pairs(trial: &mut Trial) -> Result<()> {
    const BUCKET: u64 = 1_000;
    const FIRST_ID: u64 = 1_000_000;
    const OWNERS: u64 = 10_000_000;
    if trial.is_peer {
        trial.server.client().check("CONFIG SET hash-max-listpack-entries 1024", "OK");
    }
    let pairs = trial.scaled(10_000_000);
    let load = Load::new(pairs, |exchange, number| {
        let (id, owner) = (FIRST_ID + number, Number(pick(number, OWNERS)));
        exchange
            .send(parts!["HSET", Name("bucket:", id / BUCKET), Number(id), owner])
            .expect(&[Integer(1)]);
    });
    trial.weigh(pairs, |trial| trial.run(load.in_bulk()))
}

pub fn pauses() -> Suite {
    Suite {
        name: "huge",
        title: "One key of 10M elements",
        description: "The longest round trip of another client, which reads a key of the same slot \
            over and over, without a pipeline. The key grows by 100 elements a round trip, and goes \
            on changing during the snapshot.",
        conditions: Conditions::IN_MEMORY,
        metrics: &[Metric::Millis],
        rounds: 1,
        workloads: vec![
            Workload::new("list", "List", |trial| live_through(trial, LIST)),
            Workload::new("hash", "Hash", |trial| live_through(trial, HASH)),
            Workload::new("set", "Set", |trial| live_through(trial, SET)),
            Workload::new("zset", "Sorted set", |trial| live_through(trial, SORTED_SET)),
        ],
    }
}

fn live_through(trial: &mut Trial, filler: &str) -> Result<()> {
    /// Time for the freeing that a server does in the background.
    const AFTER_DELETING: Duration = Duration::from_millis(500);
    let (shape, template, kind) = (scaled(trial, HUGE), Template::new(filler), trial.work.clone());
    let reader = || {
        let step = |exchange: &mut crate::exchange::Exchange, _| {
            exchange.send(parts!["GET", "{key:00000000}other"]).expect(parts![Hole::IntegerOrNull]);
        };
        Load::new(u64::MAX, step).connections(1)
    };
    let grow = |port, first: u64, count| {
        let step =
            |exchange: &mut _, number| template.send_in_turn(exchange, shape, first + number);
        Generator::connect(port, &[Load::new(count, step).connections(1).pipeline(100)])?.run()
    };
    let growing = amid(&trial.server, reader(), |server| grow(server.port(), 0, shape.elements))?;
    let saving = amid(&trial.server, reader(), |server| {
        let (mut next, mut outcome) = (shape.elements, Ok(()));
        save_in_background(server, || {
            outcome = std::mem::replace(&mut outcome, Ok(()))
                .and_then(|()| grow(server.port(), next, 100));
            next += 100;
        })?;
        outcome
    })?;
    let deleting = amid(&trial.server, reader(), |server| {
        let delete = Load::new(1, |exchange, _| {
            _ = exchange.send(parts!["DEL", Key(0)]).expect(&[Integer(1)])
        });
        Generator::connect(server.port(), &[delete])?.run().map(|()| sleep(AFTER_DELETING))
    })?;
    for (stage, spell) in [("growing", growing), ("snapshot", saving), ("DEL", deleting)] {
        trial.work = format!("{kind}: {stage}");
        trial.record(Metric::Millis, millis(spell.longest_delay));
    }
    Ok(())
}

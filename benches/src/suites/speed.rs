//! The cost of everyday work.

use anyhow::{Result, ensure};
use resp::Reply;

use super::steps::{
    acknowledge, add, check_lengths, check_pending, create_groups, fill, fill_keys, id_at,
    read_group, read_reply, set, stream, take_any, worker,
};
use super::{Suite, Workload};
use crate::contender::Conditions;
use crate::data::Payload::{self, Sensor, Task};
use crate::data::pick;
use crate::exchange::Part::{Array, Encoded, Fields, Integer, Key, Number, Value};
use crate::exchange::{Exchange, Hole, entry};
use crate::load::{CONNECTIONS, Load};
use crate::parts;
use crate::trial::{Metric, Trial};

const STREAMS: u64 = 1_000;
pub const PIPELINE: usize = 16;
const RANGE_ENTRIES: u64 = 100;
const KEYS: u64 = 500_000;

pub fn suite() -> Suite {
    Suite {
        name: "speed",
        title: "Speed",
        description: "50 connections on loopback and entries of two short fields, unless a row \
            says otherwise.\nA task is XADD, XREADGROUP COUNT 1 and XACK. Where the generator is \
            nearly always busy, it limits the operations per second.",
        conditions: Conditions::IN_MEMORY,
        metrics: &[Metric::CpuNanos, Metric::PerSecond],
        rounds: 3,
        workloads: workloads(),
    }
}

#[rustfmt::skip]
fn workloads() -> Vec<Workload> {
    let row = Workload::new;
    vec![
        row("xadd-plain", "XADD to 1,000 streams, no pipeline", |t| xadd(t, Xadd::PLAIN)).targets(1.1, 0.9),
        row("xadd-pipelined", "XADD to 1,000 streams, pipeline 16", |t| xadd(t, Xadd::PIPELINED)).targets(2.5, 2.2),
        row("task-plain", "Task in one round trip", |t| tasks(t, 60_000, 1, 1)).targets(2.0, 1.5),
        row("task-pipelined", "16 tasks a round trip", |t| tasks(t, 200_000, PIPELINE, 1)).targets(6.0, 5.0),
        row("xrange-sensor", "XRANGE of 100 entries", |t| xrange(t, Sensor, 200_000)).targets(2.5, 2.2),
        row("xadd-capped-roughly", "XADD with MAXLEN ~ 1000, pipeline 16", |t| xadd_capped(t, "~")),
        row("xadd-capped-exactly", "XADD with MAXLEN 1000, pipeline 16", |t| xadd_capped(t, "=")),
        row("xadd-json", "XADD of JSON tasks, pipeline 16", |t| xadd(t, Xadd { payload: Task, ..Xadd::PIPELINED })),
        row("xadd-hot", "XADD to one stream, pipeline 16", |t| xadd(t, Xadd { streams: 1, ..Xadd::PIPELINED })),
        row("xadd-alone", "XADD from one connection, no pipeline", |t| xadd(t, Xadd::ALONE)),
        row("task-scattered", "16 tasks a round trip, over 1,000 streams", |t| tasks(t, 60_000, PIPELINE, 20)),
        row("task-blocked", "Task from 10 producers to 40 blocked workers", blocked_workers),
        row("task-backlog", "Task from a backlog, COUNT 1, no pipeline", drain_backlog),
        row("xrange-json", "XRANGE of 100 JSON tasks", |t| xrange(t, Task, 100_000)),
        row("xread", "XREAD of the last entry of 20 streams", xread),
        row("set", "SET over 500,000 keys, pipeline 16", |t| keys(t, 250_000, PIPELINE, set_any)),
        row("get", "GET over 500,000 keys, pipeline 16", |t| keys(t, 250_000, PIPELINE, get_any)),
        row("mget", "MGET of 10 of 500,000 keys, no pipeline", |t| keys(t, 20_000, 1, mget_any)),
    ]
}

#[derive(Clone, Copy)]
pub struct Xadd {
    pub operations: u64,
    pub payload: Payload,
    pub streams: u64,
    pub connections: u64,
    pub pipeline: usize,
}

impl Xadd {
    pub const PLAIN: Self = Self {
        operations: 100_000,
        payload: Sensor,
        streams: STREAMS,
        connections: CONNECTIONS,
        pipeline: 1,
    };
    pub const PIPELINED: Self = Self { operations: 1_000_000, pipeline: PIPELINE, ..Self::PLAIN };
    const ALONE: Self = Self { operations: 15_000, connections: 1, ..Self::PLAIN };
}

pub fn xadd(trial: &mut Trial, shape: Xadd) -> Result<()> {
    let Xadd { payload, streams, .. } = shape;
    let operations = trial.scaled(shape.operations);
    // Creating the streams is not the work under test.
    fill(trial, payload, streams, streams)?;
    let load = Load::new(operations, |exchange, number| {
        add(exchange, stream(pick(number, streams)), payload, number);
    });
    trial.time(load.connections(shape.connections).pipeline(shape.pipeline))?;
    let mut lengths = vec![1; streams as usize];
    (0..operations).for_each(|number| lengths[pick(number, streams) as usize] += 1);
    check_lengths(trial, streams, |number| lengths[number as usize])
}

/// The streams are full from the start, so every XADD has something to trim.
fn xadd_capped(trial: &mut Trial, precision: &str) -> Result<()> {
    const CAP: u64 = 1_000;
    let streams = trial.scaled(100_000) / CAP;
    fill(trial, Sensor, streams, streams * CAP)?;
    let load = Load::new(trial.scaled(240_000), |exchange, number| {
        let (key, fields) = (stream(pick(number, streams)), Fields(Sensor, number));
        exchange.send(parts!["XADD", key, "MAXLEN", precision, Number(CAP), "*", fields]);
        exchange.expect(parts![Hole::Id]);
    });
    trial.time(load.pipeline(PIPELINE))?;
    let slack = if precision == "~" { CAP / 10 } else { 0 };
    let mut client = trial.server.client();
    for number in 0..streams {
        let length = client.try_call(&format!("XLEN stream:{number}"))?;
        let excess = length.as_integer().and_then(|length| length.cast_unsigned().checked_sub(CAP));
        ensure!(excess.is_some_and(|excess| excess <= slack), "a stream's length is {length}");
    }
    Ok(())
}

/// Each connection has streams of its own, so it must read back the very entry that it added. As
/// the server picks the IDs, each XACK is for a task of the round trip before.
pub fn tasks(trial: &mut Trial, operations: u64, pipeline: usize, streams_each: u64) -> Result<()> {
    let (operations, streams) = (trial.scaled(operations), CONNECTIONS * streams_each);
    create_groups(trial, streams)?;
    let load = Load::new(operations, |exchange, number| {
        let connection = number % CONNECTIONS;
        let queue = connection * streams_each + pick(number, streams_each);
        add(exchange, stream(queue), Sensor, number);
        read_group(exchange, worker(connection), stream(queue), 1, &[]);
        exchange.expect(&read_reply(stream(queue), 1));
        exchange.expect(&entry(Hole::SameId.into(), Sensor, number));
        exchange.expect(parts![Hole::Hold(queue)]);
        acknowledge(exchange);
    });
    trial.time(load.pipeline(pipeline))?;
    check_pending(trial, streams, operations.min(CONNECTIONS * pipeline as u64))
}

/// A worker's round trip: it acknowledges its last task and takes the next.
fn work(exchange: &mut Exchange, consumer: u64, queue: u64) {
    acknowledge(exchange);
    take_any(exchange, consumer, stream(queue), parts!["BLOCK", "0"]);
    exchange.expect(parts![Hole::Hold(queue)]);
}

fn blocked_workers(trial: &mut Trial) -> Result<()> {
    const QUEUES: u64 = 5;
    const PRODUCERS: u64 = 10;
    const WORKERS: u64 = CONNECTIONS - PRODUCERS;
    let tasks = trial.scaled(15_000);
    create_groups(trial, QUEUES)?;
    let workers = Load::new(tasks, |exchange, n| work(exchange, n % WORKERS, n % QUEUES));
    let producers = Load::new(tasks, |exchange, n| add(exchange, stream(n % QUEUES), Sensor, n));
    trial.time_together(&[workers.connections(WORKERS), producers.connections(PRODUCERS)])?;
    check_lengths(trial, QUEUES, |_| tasks / QUEUES)?;
    check_pending(trial, QUEUES, WORKERS)
}

fn drain_backlog(trial: &mut Trial) -> Result<()> {
    let tasks = trial.scaled(30_000);
    fill(trial, Sensor, 1, tasks)?;
    create_groups(trial, 1)?;
    trial.time(Load::new(tasks, |exchange, number| work(exchange, number % CONNECTIONS, 0)))?;
    check_pending(trial, 1, CONNECTIONS)
}

/// Reads from random positions of 10 streams, and compares every byte.
fn xrange(trial: &mut Trial, payload: Payload, entries: u64) -> Result<()> {
    const LOGS: u64 = 10;
    let length = trial.scaled(entries) / LOGS;
    fill(trial, payload, LOGS, length * LOGS)?;
    // Encoded beforehand, stream after stream, so that an expected reply is one slice.
    let (mut encoded, mut starts) = (Reply::default(), vec![0]);
    for (log, position) in (0..LOGS).flat_map(|log| (0..length).map(move |at| (log, at))) {
        let parts = entry(id_at(position), payload, position * LOGS + log);
        parts.into_iter().for_each(|part| part.write(&mut encoded));
        starts.push(encoded.buffer().len());
    }
    let encoded = &*encoded.buffer();
    trial.time(Load::new(trial.scaled(10_000), |exchange, number| {
        let (log, position) =
            (number / CONNECTIONS % LOGS, pick(number, length - RANGE_ENTRIES + 1));
        let from = id_at(position);
        exchange.send(parts!["XRANGE", stream(log), from, "+", "COUNT", Number(RANGE_ENTRIES)]);
        let start = |offset| starts[(log * length + position + offset) as usize];
        exchange.expect(&[Array(RANGE_ENTRIES), Encoded(&encoded[start(0)..start(RANGE_ENTRIES)])]);
    }))
}

/// A dashboard that polls 20 of 1,000 sensors and finds one new reading in each.
fn xread(trial: &mut Trial) -> Result<()> {
    const WATCHED: u64 = 20;
    const LENGTH: u64 = 50;
    fill(trial, Sensor, STREAMS, STREAMS * LENGTH)?;
    let (seen, last) = (id_at(LENGTH - 2), id_at(LENGTH - 1));
    trial.time(Load::new(trial.scaled(6_000), |exchange, number| {
        let first = pick(number, STREAMS - WATCHED);
        let watched = first..first + WATCHED;
        let list = watched.clone().map(stream).chain(watched.clone().map(|_| seen));
        exchange.send_list(parts!["XREAD", "STREAMS"], list).expect(&[Array(WATCHED)]);
        for sensor in watched {
            exchange.expect(&[Array(2), stream(sensor), Array(1)]);
            exchange.expect(&entry(last, Sensor, (LENGTH - 1) * STREAMS + sensor));
        }
    }))
}

/// `step` gets the operation's number and the number of keys.
fn keys(
    trial: &mut Trial,
    operations: u64,
    pipeline: usize,
    step: fn(&mut Exchange, u64, u64),
) -> Result<()> {
    let keys = trial.scaled(KEYS);
    fill_keys(trial, keys)?;
    let load = Load::new(trial.scaled(operations), |exchange, number| step(exchange, number, keys));
    trial.time(load.pipeline(pipeline))?;
    trial.call(parts!["DBSIZE"], &[Integer(keys)])
}

fn set_any(exchange: &mut Exchange, number: u64, keys: u64) {
    set(exchange, pick(number, keys));
}

fn get_any(exchange: &mut Exchange, number: u64, keys: u64) {
    let key = pick(number, keys);
    exchange.send(parts!["GET", Key(key)]).expect(&[Value(key)]);
}

fn mget_any(exchange: &mut Exchange, number: u64, keys: u64) {
    let chosen: [u64; 10] = std::array::from_fn(|index| pick(number * 10 + index as u64, keys));
    exchange.send_list(parts!["MGET"], chosen.map(Key));
    exchange.expect(&[Array(chosen.len() as u64)]).expect(&chosen.map(Value));
}

//! The cost of each family of commands other than streams.

use std::io;
use std::net::Shutdown;

use anyhow::{Context, Result};

use super::{Suite, Workload};
use crate::contender::Conditions;
use crate::exchange::Part::{Integer, Value};
use crate::load::Load;
use crate::parts;
use crate::template::{Shape, Template};
use crate::trial::{Metric, Trial};

const PIPELINE: usize = 32;

const STRINGS: Shape = Shape { keys: 500_000, elements: 1 };
const SMALL: Shape = Shape { keys: 10_000, elements: 20 };
const MEDIUM: Shape = Shape { keys: 1_000, elements: 100 };
const LARGE: Shape = Shape { keys: 1, elements: 500_000 };

const SET: &str = "SET $key $value";
const HSET: &str = "HSET $key $member $value";
const LPUSH: &str = "LPUSH $key $value";
const SADD: &str = "SADD $key $member";
const ZADD: &str = "ZADD $key $number $member";
const GEOADD: &str = "GEOADD $key $degrees $degrees $member";
const PFADD: &str = "PFADD $key $value";

/// A rate limiter, as many libraries have one.
const SCRIPT: &str = "local count = redis.call('INCR', KEYS[1]) \
    if count == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end \
    return {count, redis.call('PTTL', KEYS[1])}";

pub fn suite() -> Suite {
    Suite {
        name: "families",
        title: "Command families",
        description: "50 connections at pipeline 32, on random keys and elements. Members and \
            values are 8 bytes of text. Replies must not be errors.\nSmall is 10,000 keys of 20 \
            elements, medium 1,000 of 100, and large one of 500,000. Strings are 500,000 keys. \
            Keys are filled first, unless the row's own command creates them.",
        conditions: Conditions::IN_MEMORY,
        metrics: &[Metric::CpuNanos, Metric::PerSecond],
        rounds: 3,
        workloads: commonest::<PIPELINE>().into_iter().chain(others()).collect(),
    }
}

pub fn deep_suite() -> Suite {
    Suite {
        name: "deep",
        title: "Deeper pipelines",
        description: "The commonest commands as above, at pipeline 128.",
        workloads: commonest::<128>(),
        ..suite()
    }
}

#[rustfmt::skip]
fn commonest<const PIPELINE: usize>() -> Vec<Workload> {
    vec![
        Workload::new("set", "SET", |t| time_at(PIPELINE, t, STRINGS, SET, SET, 500_000)).target(2.0),
        Workload::new("get", "GET", |t| time_at(PIPELINE, t, STRINGS, SET, "GET $key", 500_000)).target(1.7),
        Workload::new("incr", "INCR", |t| time_at(PIPELINE, t, STRINGS, "SET $key $number", "INCR $key", 500_000)).target(2.0),
        Workload::new("hset-small", "HSET, small", |t| time_at(PIPELINE, t, SMALL, HSET, HSET, 400_000)).target(2.0),
        Workload::new("hset-large", "HSET, large", |t| time_at(PIPELINE, t, LARGE, HSET, HSET, 400_000)).target(2.0),
        Workload::new("lpush-medium", "LPUSH, medium", |t| time_at(PIPELINE, t, MEDIUM, LPUSH, LPUSH, 500_000)).target(2.0),
        Workload::new("lpush-large", "LPUSH, large", |t| time_at(PIPELINE, t, LARGE, LPUSH, LPUSH, 500_000)).target(2.0),
        Workload::new("sadd-small", "SADD, new small sets", |t| time_at(PIPELINE, t, SMALL, "", SADD, 300_000)).target(2.0),
        Workload::new("sadd-large", "SADD, a new large set", |t| time_at(PIPELINE, t, LARGE, "", SADD, 500_000)).target(2.0),
        Workload::new("zadd-small", "ZADD, new small sets", |t| time_at(PIPELINE, t, SMALL, "", ZADD, 300_000)).target(2.0),
        Workload::new("zadd-large", "ZADD, a new large set", |t| time_at(PIPELINE, t, LARGE, "", ZADD, 300_000)).target(2.0),
    ]
}

#[rustfmt::skip]
fn others() -> Vec<Workload> {
    let row = |name, title, run| Workload::new(name, title, run).target(1.0);
    vec![
        row("queue", "LPUSH and RPOP, medium", |t| time(t, MEDIUM, LPUSH, "LPUSH $key $value; RPOP $key", 200_000)),
        row("lmove", "LMOVE between two keys, medium", |t| time(t, MEDIUM, LPUSH, "LMOVE $key $other RIGHT LEFT", 200_000)),
        row("lrange", "LRANGE of 100", |t| time(t, MEDIUM, LPUSH, "LRANGE $key 0 -1", 40_000)),
        row("hget", "HGET, medium", |t| time(t, MEDIUM, HSET, "HGET $key $member", 300_000)),
        row("hgetall", "HGETALL, small", |t| time(t, SMALL, HSET, "HGETALL $key", 100_000)),
        row("hexpire", "HEXPIRE, small", |t| time(t, SMALL, HSET, "HEXPIRE $key 9000 FIELDS 1 $member", 200_000)),
        row("sismember", "SISMEMBER, large", |t| time(t, LARGE, SADD, "SISMEMBER $key $member", 400_000)),
        row("sinter", "SINTER of two, small", |t| time(t, SMALL, SADD, "SINTER $key $other", 50_000)),
        row("zrank", "ZRANK, large", |t| time(t, LARGE, ZADD, "ZRANK $key $member", 150_000)),
        row("zrange", "ZRANGE of 10 by score, large", |t| time(t, LARGE, ZADD, "ZRANGE $key $number +inf BYSCORE LIMIT 0 10 WITHSCORES", 80_000)),
        row("zpop", "ZADD and ZPOPMIN, medium", |t| time(t, MEDIUM, ZADD, "ZADD $key $number $value; ZPOPMIN $key", 120_000)),
        row("setbit", "SETBIT in 125 KB", |t| time(t, Shape { keys: 100, ..SMALL }, "", "SETBIT $key $number 1", 400_000)),
        row("bitcount", "BITCOUNT of 125 KB", |t| time(t, Shape { keys: 10, elements: 50_000 }, "SETBIT $key $number 1", "BITCOUNT $key", 20_000)),
        row("pfadd", "PFADD, sparse and then dense", |t| time(t, Shape { keys: 100, ..SMALL }, "", PFADD, 400_000)),
        row("pfcount", "PFCOUNT of two, dense", |t| time(t, Shape { keys: 20, elements: 5_000 }, PFADD, "PFCOUNT $key $other", 8_000)),
        row("geoadd", "GEOADD, large", |t| time(t, LARGE, "", GEOADD, 200_000)),
        row("geosearch", "GEOSEARCH within 200 m, large", |t| time(t, LARGE, GEOADD, "GEOSEARCH $key FROMLONLAT $degrees $degrees BYRADIUS 200 m ASC", 20_000)),
        row("sort", "SORT of 100 numbers", |t| time(t, MEDIUM, "LPUSH $key $number", "SORT $key", 15_000)),
        row("copy", "COPY, small hashes", |t| time(t, SMALL, HSET, "COPY $key $member REPLACE", 150_000)),
        row("multi", "MULTI, three SETs and EXEC", |t| time(t, STRINGS, SET, "MULTI; SET $key $value; SET $other $value; SET $other $value; EXEC", 80_000)),
        row("script", "EVALSHA of a rate limiter", script),
        row("publish", "PUBLISH to 10 subscribers", publish),
    ]
}

pub fn scaled(trial: &Trial, Shape { keys, elements }: Shape) -> Shape {
    match keys > elements {
        true => Shape { keys: trial.scaled(keys).min(keys), elements },
        false => Shape { keys, elements: trial.scaled(elements).min(elements) },
    }
}

fn fill(trial: &Trial, shape: Shape, template: &str) -> Result<()> {
    let template = Template::new(template);
    let step = |exchange: &mut _, number| template.send_in_turn(exchange, shape, number);
    trial.run(Load::new(shape.keys * shape.elements, step).in_bulk())?;
    trial.call(parts!["DBSIZE"], &[Integer(shape.keys)])
}

fn time(trial: &mut Trial, shape: Shape, filler: &str, work: &str, operations: u64) -> Result<()> {
    time_at(PIPELINE, trial, shape, filler, work, operations)
}

fn time_at(
    pipeline: usize,
    trial: &mut Trial,
    shape: Shape,
    filler: &str,
    work: &str,
    operations: u64,
) -> Result<()> {
    let (shape, work) = (scaled(trial, shape), Template::new(work));
    if !filler.is_empty() {
        fill(trial, shape, filler)?;
    }
    let step = |exchange: &mut _, number| work.send_at_random(exchange, shape, number);
    trial.time(Load::new(trial.scaled(operations), step).pipeline(pipeline))
}

fn script(trial: &mut Trial) -> Result<()> {
    let digest = trial.server.client().call_words(&["SCRIPT", "LOAD", SCRIPT]);
    let work = format!("EVALSHA {} 1 $key 600000", digest.as_text().context("no digest")?);
    time(trial, SMALL, "", &work, 120_000)
}

fn publish(trial: &mut Trial) -> Result<()> {
    const SUBSCRIBERS: u64 = 10;
    let mut subscribers = Vec::from_iter((0..SUBSCRIBERS).map(|_| trial.server.client()));
    subscribers.iter_mut().try_for_each(|client| client.try_call("SUBSCRIBE news").map(drop))?;
    let load = Load::new(trial.scaled(150_000), |exchange, number| {
        exchange.send(parts!["PUBLISH", "news", Value(number)]).expect(&[Integer(SUBSCRIBERS)]);
    });
    std::thread::scope(|scope| {
        let sockets = Vec::from_iter(subscribers.iter().map(|client| client.socket()));
        for mut socket in sockets.iter().copied() {
            scope.spawn(move || io::copy(&mut socket, &mut io::sink()));
        }
        let outcome = trial.time(load.pipeline(PIPELINE));
        sockets.iter().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
        outcome
    })
}

//! What a snapshot costs a busy server, and how soon a server is back with its data.

use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use testkit::{Frame, Server};

use super::speed::PIPELINE;
use super::steps::{check_lengths, entry_at, fill, fill_keys, id_at, stream};
use super::{Suite, Workload};
use crate::contender::Conditions;
use crate::data::Payload::Sensor;
use crate::data::pick;
use crate::exchange::Part::{Array, Integer, Key, Number, Value};
use crate::exchange::{Exchange, OK};
use crate::load::{Generator, Load};
use crate::parts;
use crate::trial::{Metric, Trial};

const KEYS: u64 = 4_000_000;
const ENTRIES: u64 = 5_000_000;
const MAX_GROWTH_PERCENT: f64 = 25.0;
const POLL_PERIOD: Duration = Duration::from_millis(5);
/// How long the overwrites run before anything is asked of the server.
const LEAD_IN: Duration = Duration::from_millis(50);

pub fn suite() -> Suite {
    Suite {
        name: "snapshot",
        title: "Snapshot and restart",
        description: "4M keys and a stream of 5M sensor entries. 50 connections overwrite random \
            keys at pipeline 16, as fast as they can, and a delay is one of their round trips.\n\
            Memory is the proportional set size of the server and its children, read every few \
            milliseconds. Reading it stalls a server, so times come from a second BGSAVE.\nA \
            restart reads a snapshot from the page cache, and every key and entry is then checked.",
        conditions: Conditions::IN_MEMORY,
        metrics: &[Metric::GrowthPercent, Metric::Millis, Metric::PerSecond],
        rounds: 3,
        workloads: vec![
            Workload::new("bgsave", "BGSAVE under random overwrites", bgsave)
                .target(MAX_GROWTH_PERCENT),
            Workload::new("restart", "From process start to serving", restart).target(2.0),
        ],
    }
}

/// Returns the numbers of keys and entries.
fn populate(trial: &Trial) -> Result<(u64, u64)> {
    let (keys, entries) = (trial.scaled(KEYS), trial.scaled(ENTRIES));
    fill_keys(trial, keys)?;
    fill(trial, Sensor, 1, entries)?;
    Ok((keys, entries))
}

fn bgsave(trial: &mut Trial) -> Result<()> {
    let (keys, entries) = populate(trial)?;

    // Memory comes first, so that no earlier snapshot has left room to grow into.
    trial.settled_bytes();
    let before = trial.server.proportional_bytes();
    let mut peak = before;
    amid_overwrites(&trial.server, keys, |server| {
        save_in_background(server, || peak = peak.max(server.proportional_bytes()))
    })?;
    trial.record(Metric::GrowthPercent, 100.0 * (peak - before) as f64 / before as f64);

    let busy = amid_overwrites(&trial.server, keys, |server| save_in_background(server, || ()))?;
    let calm = amid_overwrites(&trial.server, keys, |_| {
        sleep(busy.duration);
        Ok(())
    })?;
    let mut record = |work: &str, target: Option<f64>, metric, value| {
        (trial.work, trial.targets) = (work.to_owned(), target.map(|ratio| [ratio; 2]));
        trial.record(metric, value);
    };
    record("Longest delay: during BGSAVE", Some(1.0), Metric::Millis, millis(busy.longest_delay));
    record("Longest delay: as long without", None, Metric::Millis, millis(calm.longest_delay));
    record("BGSAVE, from start to end", None, Metric::Millis, millis(busy.duration));
    record("Overwrites: during BGSAVE", None, Metric::PerSecond, busy.per_second);
    record("Overwrites: without", None, Metric::PerSecond, calm.per_second);

    trial.server.try_restart()?;
    trial.call(parts!["DBSIZE"], &[Integer(keys + 1)])?;
    check_lengths(trial, 1, |_| entries)
}

fn restart(trial: &mut Trial) -> Result<()> {
    const PAGE_ENTRIES: u64 = 1_000;
    let (keys, entries) = populate(trial)?;
    save_in_background(&trial.server, || ())?;
    trial.server.kill();

    let start = Instant::now();
    trial.server.try_restart()?;
    trial.call(parts!["DBSIZE"], &[Integer(keys + 1)])?;
    trial.record(Metric::Millis, millis(start.elapsed()));

    let get = |exchange: &mut Exchange, key| {
        exchange.send(parts!["GET", Key(key)]).expect(&[Value(key)]);
    };
    trial.run(Load::new(keys, get).in_bulk())?;
    check_lengths(trial, 1, |_| entries)?;
    trial.run(Load::new(entries / PAGE_ENTRIES, |exchange, page| {
        let (first, count) = (page * PAGE_ENTRIES, Number(PAGE_ENTRIES));
        exchange.send(parts!["XRANGE", stream(0), id_at(first), "+", "COUNT", count]);
        exchange.expect(&[Array(PAGE_ENTRIES)]);
        (first..first + PAGE_ENTRIES).for_each(|at| _ = exchange.expect(&entry_at(Sensor, at)));
    }))
}

/// What clients met while something went on.
pub struct Spell {
    duration: Duration,
    pub longest_delay: Duration,
    per_second: f64,
}

/// Overwrites keys with new values for as long as `event` takes.
fn amid_overwrites(
    server: &Server,
    keys: u64,
    event: impl FnOnce(&Server) -> Result<()> + Send,
) -> Result<Spell> {
    let overwrite = |exchange: &mut Exchange, number| {
        exchange.send(parts!["SET", Key(pick(number, keys)), Value(keys + number)]).expect(&[OK]);
    };
    amid(server, Load::new(u64::MAX, overwrite).pipeline(PIPELINE), event)
}

/// Runs an endless load for as long as `event` takes.
pub fn amid(
    server: &Server,
    load: Load,
    event: impl FnOnce(&Server) -> Result<()> + Send,
) -> Result<Spell> {
    let loads = [load];
    let mut generator = Generator::connect(server.port(), &loads)?;
    thread::scope(|scope| {
        let event = scope.spawn(|| {
            sleep(LEAD_IN);
            let start = Instant::now();
            event(server).map(|()| start.elapsed())
        });
        let start = Instant::now();
        let longest_delay = generator.run_until(|| event.is_finished())?;
        let per_second = generator.started_operations() as f64 / start.elapsed().as_secs_f64();
        let duration = event.join().ok().context("watching the server failed")??;
        Ok(Spell { duration, longest_delay, per_second })
    })
}

/// Calls `observe` again and again until the snapshot is on disk.
pub fn save_in_background(server: &Server, mut observe: impl FnMut()) -> Result<()> {
    let mut client = server.client();
    let reply = client.try_call("BGSAVE")?;
    ensure!(matches!(reply, Frame::Status(_)), "BGSAVE answered {reply}");
    loop {
        observe();
        let info = client.try_call("INFO persistence")?;
        let has = |line| info.as_text().is_some_and(|text| text.contains(line));
        if has("rdb_bgsave_in_progress:0") {
            ensure!(has("rdb_last_bgsave_status:ok"), "BGSAVE failed");
            return Ok(());
        }
        sleep(POLL_PERIOD);
    }
}

pub fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

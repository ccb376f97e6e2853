//! The memory that data takes.

use anyhow::Result;

use super::steps::{
    add, check_lengths, check_pending, create_groups, fill, fill_keys, stream, take_any,
};
use super::{Suite, Workload};
use crate::contender::Conditions;
use crate::data::Payload::{self, Sensor, Task};
use crate::exchange::Part::Integer;
use crate::load::{CONNECTIONS, Load};
use crate::parts;
use crate::trial::{Metric, Trial};

pub fn suite() -> Suite {
    Suite {
        name: "memory",
        title: "Memory",
        description: "The growth of a fresh server's resident memory, once it has settled.\nSensor \
            values are drawn afresh for each entry. The server picks the IDs, unless a row says \
            otherwise.",
        conditions: Conditions::IN_MEMORY,
        metrics: &[Metric::ResidentBytes],
        rounds: 1,
        workloads: workloads(),
    }
}

#[rustfmt::skip]
fn workloads() -> Vec<Workload> {
    let row = Workload::new;
    vec![
        row("sensor", "Sensor entry (two short numbers), 2M in 10 streams", |t| entries(t, Sensor, 2_000_000, 10)).target(0.33),
        row("json", "Entry with a 185-byte JSON task, 500,000 in 10 streams", |t| entries(t, Task, 500_000, 10)).target(0.33),
        row("pending", "Pending entry, 500,000 taken singly by 50 workers", pending).target(0.5),
        row("streams", "Stream of three entries, 100,000 of them", small_streams).target(0.15),
        row("keys", "12-byte key with an 8-byte string, 1.5M of them", keys).target(0.75),
        row("timed", "Sensor entry, with IDs a second apart and 20 ms of jitter", timed_entries),
    ]
}

fn add_in_turn(trial: &Trial, payload: Payload, entries: u64, streams: u64) -> Result<()> {
    let load = Load::new(entries, |exchange, n| add(exchange, stream(n % streams), payload, n));
    trial.run(load.in_bulk())
}

fn entries(trial: &mut Trial, payload: Payload, entries: u64, streams: u64) -> Result<()> {
    let entries = trial.scaled(entries);
    trial.weigh(entries, |trial| add_in_turn(trial, payload, entries, streams))?;
    check_lengths(trial, streams, |_| entries / streams)
}

/// IDs that a busy server picks mostly count up by one, which real sensors' timestamps don't.
fn timed_entries(trial: &mut Trial) -> Result<()> {
    const STREAMS: u64 = 10;
    let entries = trial.scaled(2_000_000);
    trial.weigh(entries, |trial| fill(trial, Sensor, STREAMS, entries))?;
    check_lengths(trial, STREAMS, |_| entries / STREAMS)
}

fn pending(trial: &mut Trial) -> Result<()> {
    let entries = trial.scaled(500_000);
    add_in_turn(trial, Sensor, entries, 1)?;
    create_groups(trial, 1)?;
    let load =
        Load::new(entries, |exchange, n| take_any(exchange, n % CONNECTIONS, stream(0), &[]));
    trial.weigh(entries, |trial| trial.run(load.in_bulk()))?;
    check_pending(trial, 1, entries)
}

fn small_streams(trial: &mut Trial) -> Result<()> {
    let streams = trial.scaled(100_000);
    trial.weigh(streams, |trial| add_in_turn(trial, Sensor, 3 * streams, streams))?;
    check_lengths(trial, streams, |_| 3)
}

fn keys(trial: &mut Trial) -> Result<()> {
    // This many fill the better peer's table well. At 1M keys it needs an eighth more for each.
    let keys = trial.scaled(1_500_000);
    trial.weigh(keys, |trial| fill_keys(trial, keys))?;
    trial.call(parts!["DBSIZE"], &[Integer(keys)])
}

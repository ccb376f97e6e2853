//! How the cost of an operation grows with the stream and its pending list.

use anyhow::{Context, Result};
use testkit::Frame;

use super::steps::{
    GROUP, check_lengths, check_pending, create_groups, entry_at, expect_any_entry, fill, id_at,
    read_group, read_reply, stream, worker,
};
use super::{Suite, Workload};
use crate::contender::Conditions;
use crate::data::Payload::Sensor;
use crate::data::{pick, pick_once};
use crate::exchange::Part::{Array, Integer, Number};
use crate::exchange::{Exchange, Hole, OK};
use crate::load::Load;
use crate::parts;
use crate::report::with_commas;
use crate::trial::{Metric, Trial};

const MAX_PENDING: u64 = 1_000_000;
const MAX_OPERATIONS: u64 = 10_000;
/// Deep enough that the kernel's share hides nothing.
const PIPELINE: usize = 100;
const DELIVERY_ENTRIES: u64 = 10;
const WORKERS: u64 = 4;

pub fn suite() -> Suite {
    Suite {
        name: "scaling",
        title: "Scaling",
        description: "One stream, whose oldest entries (up to 1M) are pending. One connection, \
            pipeline 100, random positions.\nA dash marks what a peer doesn't support.",
        conditions: Conditions::IN_MEMORY,
        metrics: &[Metric::CpuNanos],
        rounds: 1,
        workloads: vec![
            Workload::new("small", "20,000 entries, all pending", |t| run(t, 20_000)),
            Workload::new("1m", "1M entries, all pending", |t| run(t, 1_000_000)),
            Workload::new("10m", "10M entries, 1M pending", |t| run(t, 10_000_000)),
        ],
    }
}

/// Filling is slow, so one stream serves all rows, the destructive ones last.
fn run(trial: &mut Trial, entries: u64) -> Result<()> {
    let entries = trial.scaled(entries);
    let pending = entries.min(trial.scaled(MAX_PENDING));
    let operations = MAX_OPERATIONS.min(entries / 10);
    fill(trial, Sensor, 1, entries)?;
    let mut subject = Subject { trial, entries, pending, operations };
    subject.deliver()?;
    subject.seek()?;
    subject.inspect()?;
    subject.claim()?;
    subject.remove()?;
    subject.trim()
}

struct Subject<'a> {
    trial: &'a mut Trial,
    entries: u64,
    pending: u64,
    operations: u64,
}

impl Subject<'_> {
    fn time(&mut self, work: &str, step: impl Fn(&mut Exchange, u64)) -> Result<()> {
        self.time_some(work, self.operations, step)
    }

    fn time_some(
        &mut self,
        work: &str,
        count: u64,
        step: impl Fn(&mut Exchange, u64),
    ) -> Result<()> {
        self.trial.work = format!("{work}: {} entries", with_commas(self.entries));
        self.trial.time(Load::new(count, step).connections(1).pipeline(PIPELINE))
    }

    fn deliver(&mut self) -> Result<()> {
        create_groups(self.trial, 1)?;
        self.time_some("XREADGROUP of 10", self.pending / DELIVERY_ENTRIES, |exchange, number| {
            read_group(exchange, worker(number % WORKERS), stream(0), DELIVERY_ENTRIES, &[]);
            exchange.expect(&read_reply(stream(0), DELIVERY_ENTRIES));
            for offset in 0..DELIVERY_ENTRIES {
                exchange.expect(&entry_at(Sensor, number * DELIVERY_ENTRIES + offset));
            }
        })
    }

    fn seek(&mut self) -> Result<()> {
        let entries = self.entries;
        for (command, end, skipped) in [("XRANGE", "+", 0), ("XREVRANGE", "-", self.operations)] {
            self.time(&format!("{command} of one"), |exchange, number| {
                let position = pick(skipped + number, entries);
                exchange.send(parts![command, stream(0), id_at(position), end, "COUNT", "1"]);
                exchange.expect(&[Array(1)]).expect(&entry_at(Sensor, position));
            })?;
        }
        Ok(())
    }

    fn inspect(&mut self) -> Result<()> {
        let pending = self.pending;
        self.time("XPENDING summary", |exchange, _| {
            exchange.send(parts!["XPENDING", stream(0), GROUP]);
            exchange.expect(&[Array(4), Integer(pending), id_at(0), id_at(pending - 1)]);
            exchange.expect(&[Array(WORKERS)]);
            for number in 0..WORKERS {
                exchange.expect(&[Array(2), worker(number), Number(pending / WORKERS)]);
            }
        })?;
        self.time("XPENDING of 10", |exchange, number| {
            let first = pick(number, pending - 10);
            exchange.send(parts!["XPENDING", stream(0), GROUP, id_at(first), "+", "10"]);
            exchange.expect(&[Array(10)]);
            for position in first..first + 10 {
                let owner = worker(position / DELIVERY_ENTRIES % WORKERS);
                exchange.expect(parts![
                    Array(4),
                    id_at(position),
                    owner,
                    Hole::Integer,
                    Integer(1)
                ]);
            }
        })
    }

    fn claim(&mut self) -> Result<()> {
        let (pending, operations, claimer) = (self.pending, self.operations, worker(0));
        self.time("XCLAIM of one", |exchange, number| {
            let position = pick(number, pending);
            exchange.send(parts!["XCLAIM", stream(0), GROUP, claimer, "0", id_at(position)]);
            exchange.expect(&[Array(1)]).expect(&entry_at(Sensor, position));
        })?;
        self.time("XAUTOCLAIM of one", |exchange, number| {
            let position = pick(operations + number, pending - 1);
            let from = id_at(position);
            exchange.send(parts!["XAUTOCLAIM", stream(0), GROUP, claimer, "0", from, "COUNT", "1"]);
            exchange.expect(&[Array(3), id_at(position + 1), Array(1)]);
            exchange.expect(&entry_at(Sensor, position)).expect(&[Array(0)]);
        })?;
        if self.trial.is_peer && !self.knows_read_with_claim()? {
            return Ok(());
        }
        self.time("XREADGROUP CLAIM of one", |exchange, _| {
            read_group(exchange, claimer, stream(0), 1, parts!["CLAIM", "0"]);
            exchange.expect(&read_reply(stream(0), 1)).expect(&[Array(4)]);
            expect_any_entry(exchange, Sensor);
            exchange.expect(parts![Hole::Integer, Hole::Integer]);
        })
    }

    fn knows_read_with_claim(&self) -> Result<bool> {
        let probe = format!("XREADGROUP GROUP {GROUP} worker-0 COUNT 1 CLAIM 0 STREAMS stream:0 >");
        let reply = self.trial.server.client().try_call(&probe).context("probing for CLAIM")?;
        Ok(!matches!(reply, Frame::Error(_)))
    }

    /// Deletes only from the newer half, which leaves the older one whole for [`Self::trim`].
    fn remove(&mut self) -> Result<()> {
        let (pending, half) = (self.pending, self.entries / 2);
        self.time("XACK of one", |exchange, number| {
            exchange.send(parts!["XACK", stream(0), GROUP, id_at(pick_once(number, pending))]);
            exchange.expect(&[Integer(1)]);
        })?;
        check_pending(self.trial, 1, pending - self.operations)?;
        self.time("XDEL of one", |exchange, number| {
            exchange.send(parts!["XDEL", stream(0), id_at(half + pick_once(number, half))]);
            exchange.expect(&[Integer(1)]);
        })?;

        // A group amid the deletions has the lag that is hardest to tell. The peers answer null.
        let amid = id_at(half + half / 2);
        self.trial.call(parts!["XGROUP", "SETID", stream(0), GROUP, amid], &[OK])?;
        let pending = Integer(pending - self.operations);
        self.time("XINFO GROUPS amid deletions", |exchange, _| {
            exchange.send(parts!["XINFO", "GROUPS", stream(0)]);
            exchange.expect(parts![Array(1), Array(12), "name", GROUP]);
            exchange.expect(parts!["consumers", Integer(WORKERS), "pending", pending]);
            exchange.expect(parts!["last-delivered-id", amid, "entries-read", Hole::IntegerOrNull]);
            exchange.expect(parts!["lag", Hole::IntegerOrNull]);
        })
    }

    fn trim(&mut self) -> Result<()> {
        let (operations, half) = (self.operations, self.entries / 2);
        let trim = |exchange: &mut Exchange, strategy, threshold, removed| {
            exchange.send(parts!["XTRIM", stream(0), strategy, threshold]);
            exchange.expect(&[Integer(removed)]);
        };
        self.time("XTRIM MINID of one", |exchange, n| trim(exchange, "MINID", id_at(n + 1), 1))?;
        let length = self.entries - 2 * operations;
        self.time("XTRIM MAXLEN of one", |exchange, number| {
            trim(exchange, "MAXLEN", Number(length - number - 1), 1);
        })?;
        self.time_some("XTRIM to the middle, once", 1, |exchange, _| {
            trim(exchange, "MINID", id_at(half), half - 2 * operations);
        })?;
        check_lengths(self.trial, 1, |_| half - operations)
    }
}

//! The same work from our generator and from `redis-benchmark`, to show that ours flatters no one.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use testkit::peers;

use super::speed::{Xadd, xadd};
use super::{Suite, Workload};
use crate::contender::Conditions;
use crate::trial::{Metric, Trial};

pub fn suite() -> Suite {
    Suite {
        name: "cross-check",
        title: "Cross-check",
        description: "XADD of two short fields to 1,000 streams over 50 connections, from two \
            generators.\nredis-benchmark sends the same values every time, and longer keys.",
        conditions: Conditions::IN_MEMORY,
        metrics: &[Metric::CpuNanos],
        rounds: 3,
        workloads: vec![
            Workload::new("plain", "XADD, no pipeline", |t| both(t, Xadd::PLAIN)),
            Workload::new("pipelined", "XADD, pipeline 16", |t| both(t, Xadd::PIPELINED)),
        ],
    }
}

fn both(trial: &mut Trial, shape: Xadd) -> Result<()> {
    let title = trial.work.clone();
    trial.work = format!("{title}: our generator");
    xadd(trial, shape)?;

    trial.work = format!("{title}: redis-benchmark");
    let mut client = trial.server.client();
    // Its names for the streams, which must exist beforehand as they do for our generator.
    let keys = (0..shape.streams).map(|number| format!("log:{number:012}"));
    client.pipeline(
        &keys.clone().map(|key| format!("XADD {key} * temp 0 hum 0")).collect::<Vec<_>>(),
    );

    // It sends whole pipelines only.
    let operations = trial.scaled(shape.operations).next_multiple_of(shape.pipeline as u64);
    let mut command = Command::new(peers::try_locate(peers::REDIS_BENCHMARK)?);
    let Xadd { connections, pipeline, streams, .. } = shape;
    let port = trial.server.port();
    let options = format!("-p {port} -n {operations} -c {connections} -P {pipeline} -r {streams}");
    command.args(["-q", "-h", "127.0.0.1"]).args(options.split(' '));
    command.args(["XADD", "log:__rand_int__", "*", "temp", "21.57", "hum", "48"]);
    trial.time_with(operations, || {
        let output = command.output().context("running redis-benchmark")?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "redis-benchmark failed: {complaint}");
        Ok(())
    })?;

    let lengths = client.pipeline(&keys.map(|key| format!("XLEN {key}")).collect::<Vec<_>>());
    let entries: i64 = lengths.iter().filter_map(|length| length.as_integer()).sum();
    let expected = streams + operations;
    ensure!(entries.cast_unsigned() == expected, "{entries} entries stored, not {expected}");
    Ok(())
}

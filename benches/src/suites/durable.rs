//! What Slotstream's default settings, which sync before each reply, do to throughput.

use anyhow::Result;

use super::speed::{PIPELINE, Xadd, tasks, xadd};
use super::{Suite, Workload};
use crate::contender::{Conditions, Durability};
use crate::trial::{Metric, Trial};

const XADD_TITLE: &str = "XADD to 1,000 streams, pipeline 16";
const TASKS_TITLE: &str = "16 tasks a round trip";

pub fn against_durable_peers() -> Suite {
    let plain = |trial: &mut Trial| xadd(trial, Xadd { operations: 150_000, ..Xadd::PLAIN });
    let workloads = vec![
        Workload::new("xadd-plain", "XADD to 1,000 streams, no pipeline", plain).target(1.2),
        Workload::new("xadd-pipelined", XADD_TITLE, pipelined_xadd).target(2.5),
        Workload::new("task-pipelined", TASKS_TITLE, pipelined_tasks).target(5.0),
    ];
    suite("durable", "Durable on all sides", Durability::Always, workloads)
}

pub fn against_peers_in_memory() -> Suite {
    let workloads = vec![
        Workload::new("xadd-pipelined", XADD_TITLE, pipelined_xadd).target(1.3),
        Workload::new("task-pipelined", TASKS_TITLE, pipelined_tasks).target(2.5),
    ];
    suite("durable-vs-memory", "Durable, against peers in memory", Durability::Off, workloads)
}

fn suite(
    name: &'static str,
    title: &'static str,
    peers: Durability,
    workloads: Vec<Workload>,
) -> Suite {
    Suite {
        name,
        title,
        description: "50 connections on loopback and entries of two short fields. A task is XADD, \
            XREADGROUP COUNT 1 and XACK.\nOn one core, Slotstream's default is one shard. A log \
            compacts itself as its server's defaults say; CPU time leaves out a forked child's.",
        conditions: Conditions { ours: Durability::Default, peers, pinned: true },
        metrics: &[Metric::PerSecond, Metric::CpuNanos],
        rounds: 3,
        workloads,
    }
}

fn pipelined_xadd(trial: &mut Trial) -> Result<()> {
    xadd(trial, Xadd { operations: 2_000_000, ..Xadd::PIPELINED })
}

fn pipelined_tasks(trial: &mut Trial) -> Result<()> {
    tasks(trial, 800_000, PIPELINE, 1)
}

//! What is measured. A suite is a table; a workload is a function that fills in its rows.

mod collections;
mod cross_check;
mod durable;
mod families;
mod memory;
mod scaling;
mod snapshot;
mod speed;
mod steps;

use anyhow::Result;

use crate::contender::Conditions;
use crate::report::Targets;
use crate::trial::{Metric, Trial};

pub fn all() -> Vec<Suite> {
    vec![
        speed::suite(),
        memory::suite(),
        scaling::suite(),
        families::suite(),
        families::deep_suite(),
        collections::memory(),
        collections::pauses(),
        durable::against_durable_peers(),
        durable::against_peers_in_memory(),
        snapshot::suite(),
        cross_check::suite(),
    ]
}

pub struct Suite {
    pub name: &'static str,
    pub title: &'static str,
    pub description: &'static str,
    pub conditions: Conditions,
    /// A table for each. A row's targets apply to the first table that it is in.
    pub metrics: &'static [Metric],
    pub rounds: u64,
    pub workloads: Vec<Workload>,
}

/// Runs on a fresh server each time.
pub struct Workload {
    pub name: &'static str,
    pub title: &'static str,
    pub targets: Option<Targets>,
    pub run: fn(&mut Trial) -> Result<()>,
}

impl Workload {
    fn new(name: &'static str, title: &'static str, run: fn(&mut Trial) -> Result<()>) -> Self {
        Self { name, title, targets: None, run }
    }

    fn targets(self, one_shard: f64, two_shards: f64) -> Self {
        Self { targets: Some([one_shard, two_shards]), ..self }
    }

    fn target(self, ratio: f64) -> Self {
        self.targets(ratio, ratio)
    }
}

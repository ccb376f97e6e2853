//! One workload on one fresh server: the instruments that workloads measure with.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use testkit::Server;

use crate::exchange::Part;
use crate::load::{Generator, Load};
use crate::machine::own_cpu_time;
use crate::report::Targets;

/// Work that a server does just after its last reply is charged to the run that caused it.
const AFTERMATH: Duration = Duration::from_millis(5);
/// Memory has settled once it changes by less than a 500th in this time, at full scale.
const SETTLING_PERIOD: Duration = Duration::from_millis(1_200);
const MAX_SETTLING_PERIODS: usize = 12;
const MIN_COUNT: u64 = 1_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Metric {
    CpuNanos,
    PerSecond,
    ResidentBytes,
    /// How far memory peaks above its level before. Its target is a limit, not a ratio.
    GrowthPercent,
    Millis,
    /// The share of the wall time in which the generator was running.
    GeneratorBusy,
}

pub struct Sample {
    pub work: String,
    pub targets: Option<Targets>,
    pub metric: Metric,
    pub value: f64,
}

pub struct Trial {
    pub server: Server,
    pub is_peer: bool,
    pub scale: f64,
    /// The row that samples are filed under. A workload with several rows changes it as it goes.
    pub work: String,
    pub targets: Option<Targets>,
    pub samples: Vec<Sample>,
}

impl Trial {
    /// A count at the chosen scale, in whole thousands so that it divides evenly.
    pub fn scaled(&self, count: u64) -> u64 {
        ((count as f64 * self.scale) as u64).max(1).next_multiple_of(MIN_COUNT)
    }

    /// Runs a load without measuring it.
    pub fn run(&self, load: Load) -> Result<()> {
        Generator::connect(self.server.port(), &[load])?.run()
    }

    /// Runs one command and checks its reply.
    pub fn call(&self, request: &[Part], reply: &[Part]) -> Result<()> {
        self.run(Load::new(1, |exchange, _| _ = exchange.send(request).expect(reply)))
    }

    pub fn time(&mut self, load: Load) -> Result<()> {
        self.time_together(&[load])
    }

    /// Runs loads side by side, and charges their cost to the operations of the first.
    pub fn time_together(&mut self, loads: &[Load]) -> Result<()> {
        let mut generator = Generator::connect(self.server.port(), loads)?;
        let mut busy = 0.0;
        self.time_with(loads[0].operations, || {
            let (start, own_start) = (Instant::now(), own_cpu_time());
            generator.run()?;
            busy = (own_cpu_time() - own_start).div_duration_f64(start.elapsed());
            Ok(())
        })?;
        self.record(Metric::GeneratorBusy, busy);
        Ok(())
    }

    /// Times any way of making the server perform that many operations.
    pub fn time_with(&mut self, operations: u64, drive: impl FnOnce() -> Result<()>) -> Result<()> {
        sleep(AFTERMATH);
        let (start, cpu_start) = (Instant::now(), self.server.cpu_time());
        drive()?;
        let wall = start.elapsed();
        sleep(AFTERMATH);
        let cpu = self.server.cpu_time() - cpu_start;
        self.record(Metric::CpuNanos, cpu.as_nanos() as f64 / operations as f64);
        self.record(Metric::PerSecond, operations as f64 / wall.as_secs_f64());
        Ok(())
    }

    /// Measures how much resident memory `fill` adds for each of its items.
    pub fn weigh(&mut self, items: u64, fill: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let before = self.settled_bytes();
        fill(self)?;
        let growth = self.settled_bytes().saturating_sub(before);
        self.record(Metric::ResidentBytes, growth as f64 / items as f64);
        Ok(())
    }

    /// Waits until resident memory has stopped changing.
    pub fn settled_bytes(&self) -> u64 {
        let mut bytes = self.server.resident_bytes();
        for _ in 0..MAX_SETTLING_PERIODS {
            sleep(SETTLING_PERIOD.mul_f64(self.scale.min(1.0)));
            let earlier = std::mem::replace(&mut bytes, self.server.resident_bytes());
            if bytes.abs_diff(earlier) < earlier / 500 {
                break;
            }
        }
        bytes
    }

    pub fn record(&mut self, metric: Metric, value: f64) {
        self.samples.push(Sample { work: self.work.clone(), targets: self.targets, metric, value });
    }
}

//! Compares Slotstream with Redis and Valkey. `benches/run.sh` builds and runs it.

mod contender;
mod data;
mod exchange;
mod load;
mod machine;
mod report;
mod suites;
mod template;
mod trial;

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::{Parser, ValueEnum};
use indicatif::{ProgressBar, ProgressStyle};

use contender::{Conditions, Contender, Durability, Kind};
use report::Results;
use suites::{Suite, Workload};
use trial::Trial;

const QUICK_SCALE: f64 = 0.005;
const MAX_SCALE: f64 = 10.0;

/// Compares Slotstream with Redis and Valkey, and prints Markdown tables.
///
/// Every reply is checked. A wrong one fails the run; a missed target never does.
#[derive(Parser)]
#[command(bin_name = "benches/run.sh")]
struct Options {
    /// Suites or workloads to run, as --list names them; a prefix selects all that start with it
    /// [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Name the selected workloads and exit
    #[arg(long)]
    list: bool,
    /// Servers to run [default: all]
    #[arg(long, value_delimiter = ',')]
    servers: Vec<Kind>,
    /// Runs to take the median of [default: 1 for memory and scaling, else 3]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..=100))]
    rounds: Option<u64>,
    /// Multiplies every count of operations and items
    #[arg(long, default_value_t = 1.0, value_parser = parse_scale)]
    scale: f64,
    /// A smoke test: one round at a tiny scale, whose figures mean nothing
    #[arg(long, conflicts_with_all = ["rounds", "scale"])]
    quick: bool,
    /// Slotstream's durability [default: the suite's]
    #[arg(long)]
    durability: Option<Durability>,
    /// The peers' durability [default: the suite's]
    #[arg(long)]
    peer_durability: Option<Durability>,
    /// Confine the server to one core and the generator to another
    #[arg(long)]
    pin: bool,
    /// The Slotstream to run [default: the one beside this program]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

fn parse_scale(text: &str) -> Result<f64, String> {
    let scale = text.parse().ok().filter(|&scale| scale > 0.0 && scale <= MAX_SCALE);
    scale.ok_or_else(|| format!("expected a number above 0 and at most {MAX_SCALE}"))
}

impl Options {
    fn suites(&self) -> Result<Vec<Suite>> {
        let mut suites = suites::all();
        let suite_names: Vec<_> = suites.iter().map(|suite| suite.name).collect();
        let selects = |name: &str, suite: &str, workload: &Workload| {
            // One suite's name may start with another's.
            let is_whole = suite_names.contains(&name);
            if is_whole {
                name == suite
            } else {
                format!("{suite}/{}", workload.name).starts_with(name)
            }
        };
        for name in &self.names {
            if !suites.iter().any(|s| s.workloads.iter().any(|w| selects(name, s.name, w))) {
                bail!("no workload starts with {name:?}; --list names them");
            }
        }
        for suite in &mut suites {
            suite.workloads.retain(|workload| {
                self.names.is_empty() || self.names.iter().any(|n| selects(n, suite.name, workload))
            });
            suite.rounds = self.rounds.unwrap_or(suite.rounds);
        }
        suites.retain(|suite| !suite.workloads.is_empty());
        Ok(suites)
    }

    fn contenders(&self) -> Result<Vec<Contender>> {
        let beside = std::env::current_exe()?.with_file_name("slotstream");
        let binary = self.binary.as_ref().unwrap_or(&beside);
        let wanted = |kind: &&Kind| self.servers.is_empty() || self.servers.contains(kind);
        let kinds = Kind::value_variants().iter().filter(wanted);
        kinds.map(|&kind| Contender::locate(kind, binary)).collect()
    }

    fn conditions(&self, suite: &Suite) -> Conditions {
        Conditions {
            ours: self.durability.unwrap_or(suite.conditions.ours),
            peers: self.peer_durability.unwrap_or(suite.conditions.peers),
            pinned: self.pin || suite.conditions.pinned,
        }
    }
}

struct Benchmark {
    options: Options,
    contenders: Vec<Contender>,
    progress: ProgressBar,
}

impl Benchmark {
    /// A suite that gives the server one core runs two shards only on request.
    fn contenders(&self, suite: &Suite) -> Vec<&Contender> {
        let takes_all = !suite.conditions.pinned || !self.options.servers.is_empty();
        self.contenders.iter().filter(|one| takes_all || one.kind != Kind::TwoShards).collect()
    }

    /// The servers take turns within each round, so that a slow spell of the machine hits them all.
    fn run(&self, suite: &Suite) -> Result<Results> {
        let (mut results, contenders) = (Results::default(), self.contenders(suite));
        for workload in &suite.workloads {
            for round in 0..suite.rounds as usize {
                for contender in contenders.iter().cycle().skip(round).take(contenders.len()) {
                    let title = format!("{}/{} on {}", suite.name, workload.name, contender.kind);
                    self.progress.set_message(title.clone());
                    for sample in self.trial(suite, workload, contender).context(title)?.samples {
                        results.add(contender.kind, sample);
                    }
                    self.progress.inc(1);
                }
            }
        }
        Ok(results)
    }

    fn trial(&self, suite: &Suite, workload: &Workload, contender: &Contender) -> Result<Trial> {
        let mut trial = Trial {
            server: contender.start(self.options.conditions(suite))?,
            is_peer: contender.kind.is_peer(),
            scale: self.options.scale,
            work: workload.title.to_owned(),
            targets: workload.targets,
            samples: Vec::new(),
        };
        if let Err(error) = (workload.run)(&mut trial) {
            bail!("{}: {error:#}\nThe server's log:\n{}", trial.work, trial.server.log());
        }
        Ok(trial)
    }

    fn print(&self, suite: &Suite, results: &Results) -> Result<()> {
        let (conditions, scale) = (self.options.conditions(suite), self.options.scale);
        writeln!(stdout(), "\n## {}\n\n{}\n{conditions}", suite.title, suite.description)?;
        writeln!(stdout(), "Median of {}, at scale {scale}.", suite.rounds)?;
        // Targets hold only for the conditions that they were set for.
        let judged = conditions == suite.conditions && scale >= 1.0;
        let kinds: Vec<_> = self.contenders(suite).iter().map(|contender| contender.kind).collect();
        Ok(write!(stdout(), "{}", results.tables(suite.metrics, &kinds, judged))?)
    }
}

fn main() -> ExitCode {
    let Err(error) = run(Options::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run(mut options: Options) -> Result<()> {
    if options.quick {
        (options.rounds, options.scale) = (Some(1), QUICK_SCALE);
    }
    let suites = options.suites()?;
    if options.list {
        for Suite { name, workloads, .. } in &suites {
            for workload in workloads {
                writeln!(
                    stdout(),
                    "{:<34} {}",
                    format!("{name}/{}", workload.name),
                    workload.title
                )?;
            }
        }
        return Ok(());
    }

    let contenders = options.contenders()?;
    let mut versions: Vec<_> = contenders.iter().map(|one| one.version.as_str()).collect();
    versions.dedup();
    writeln!(stdout(), "# Benchmark\n\n- Servers: {}", versions.join(", "))?;
    writeln!(stdout(), "- Machine: {}", machine::describe())?;
    writeln!(stdout(), "- Data folders: {}", machine::describe_disk(&std::env::temp_dir()))?;
    writeln!(stdout(), "- Ratios are to the better peer of each row.")?;

    let style = ProgressStyle::with_template("{elapsed_precise} {bar:30} {pos}/{len} {wide_msg}")?;
    let progress = ProgressBar::new(0).with_style(style);
    progress.enable_steady_tick(Duration::from_secs(1));
    let benchmark = Benchmark { options, contenders, progress };
    for suite in &suites {
        let trials = suite.workloads.len() * benchmark.contenders(suite).len();
        benchmark.progress.inc_length(suite.rounds * trials as u64);
    }
    for suite in &suites {
        let results = benchmark.run(suite).inspect_err(|_| benchmark.progress.abandon())?;
        benchmark.progress.suspend(|| benchmark.print(suite, &results))?;
    }
    benchmark.progress.finish_and_clear();
    Ok(())
}

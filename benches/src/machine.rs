//! The machine that the benchmark runs on.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use rustix::time::{ClockId, clock_gettime};

#[derive(Clone, Copy)]
pub enum Cores {
    All,
    Server,
    Generator,
}

/// Confines the calling thread, and the processes that it starts from now on.
#[cfg(target_os = "linux")]
pub fn run_on(cores: Cores) -> Result<()> {
    use std::sync::OnceLock;

    use anyhow::Context;
    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

    static USABLE: OnceLock<CpuSet> = OnceLock::new();
    let current = sched_getaffinity(None)?;
    let usable = USABLE.get_or_init(|| current);
    let mut numbers = (0..CpuSet::MAX_CPU).filter(|&number| usable.is_set(number));
    let number = match cores {
        Cores::All => return Ok(sched_setaffinity(None, usable)?),
        Cores::Server => numbers.next(),
        Cores::Generator => numbers.nth(1),
    };
    let mut only = CpuSet::new();
    only.set(number.context("pinning needs two cores")?);
    Ok(sched_setaffinity(None, &only)?)
}

#[cfg(not(target_os = "linux"))]
pub fn run_on(_cores: Cores) -> Result<()> {
    anyhow::bail!("the benchmark needs Linux to measure another process")
}

pub fn own_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// The file system that holds a folder, with a warning if it is no disk.
pub fn describe_disk(folder: &Path) -> String {
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    let mounts = std::fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    let above = mounts.lines().filter_map(|line| {
        let mut words = line.split(' ').skip(1);
        words.next().filter(|point| folder.starts_with(point)).zip(words.next())
    });
    match above.max_by_key(|(point, _)| point.len()) {
        Some((_, kind @ ("tmpfs" | "ramfs"))) => format!(
            "on {kind}, which is NOT A DISK, so figures with persistence mean nothing. Set TMPDIR \
             to a folder on a disk."
        ),
        Some((_, kind)) => format!("on {kind}"),
        None => "on an unknown file system".to_owned(),
    }
}

pub fn describe() -> String {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let field = |path, name| {
        let text = read(path);
        Some(text.lines().find(|line| line.starts_with(name))?.split_once(':')?.1.trim().to_owned())
    };
    let processor = field("/proc/cpuinfo", "model name");
    let kibibytes = field("/proc/meminfo", "MemTotal")
        .and_then(|total| total.strip_suffix(" kB")?.parse::<f64>().ok());
    format!(
        "{}, {} usable cores, {:.0} GiB, Linux {}",
        processor.as_deref().unwrap_or(std::env::consts::ARCH),
        std::thread::available_parallelism().map_or(1, usize::from),
        kibibytes.unwrap_or_default() / f64::from(1 << 20),
        read("/proc/sys/kernel/osrelease").trim(),
    )
}

//! What a server costs, as Linux accounts for it. Elsewhere these methods panic.

use std::fs;
use std::time::Duration;

use crate::Server;

const NEEDS_MEMORY_MAP: &str = "reading the server's memory map, which needs Linux";

impl Server {
    /// User and kernel time of all its threads, ended ones included, to the nanosecond.
    #[track_caller]
    pub fn cpu_time(&self) -> Duration {
        process_cpu_time(self.pid()).expect("reading the server's CPU clock, which needs Linux")
    }

    /// Counted from the page tables, since the kernel's running total is only approximate.
    #[track_caller]
    pub fn resident_bytes(&self) -> u64 {
        mapped_bytes(self.pid(), "Rss:").expect(NEEDS_MEMORY_MAP)
    }

    /// The memory of the server and its children together, with each shared page counted once.
    #[track_caller]
    pub fn proportional_bytes(&self) -> u64 {
        // In this order, a fork or an exit between two readings can't count a page twice.
        let children = children(self.pid());
        let own = mapped_bytes(self.pid(), "Pss:").expect(NEEDS_MEMORY_MAP);
        own + children.into_iter().filter_map(|child| mapped_bytes(child, "Pss:")).sum::<u64>()
    }
}

fn mapped_bytes(pid: u32, label: &str) -> Option<u64> {
    let totals = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
    let amount = totals.lines().find_map(|line| line.strip_prefix(label)?.strip_suffix("kB"))?;
    Some(amount.trim().parse::<u64>().ok()? * 1024)
}

fn children(parent: u32) -> Vec<u32> {
    let parent_of = |pid: u32| {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        stat.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()
    };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|&pid| parent_of(pid) == Some(parent)).collect()
}

#[cfg(target_os = "linux")]
fn process_cpu_time(pid: u32) -> Option<Duration> {
    let clock = nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(pid.cast_signed()));
    Some(clock.ok()?.now().ok()?.into())
}

#[cfg(not(target_os = "linux"))]
fn process_cpu_time(_pid: u32) -> Option<Duration> {
    None
}

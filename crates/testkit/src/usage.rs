//! What a server costs, as Linux accounts for it. Elsewhere these methods panic.

use std::time::Duration;

use crate::Server;

impl Server {
    /// User and kernel time of all its threads, ended ones included, to the nanosecond.
    #[track_caller]
    pub fn cpu_time(&self) -> Duration {
        process_cpu_time(self.pid()).expect("reading the server's CPU clock, which needs Linux")
    }

    /// Counted from the page tables, since the kernel's running total is only approximate.
    #[track_caller]
    pub fn resident_bytes(&self) -> u64 {
        let totals = std::fs::read_to_string(format!("/proc/{}/smaps_rollup", self.pid()))
            .expect("reading the server's memory map, which needs Linux");
        let kibibytes = totals.lines().find_map(|line| {
            line.strip_prefix("Rss:")?.strip_suffix("kB")?.trim().parse::<u64>().ok()
        });
        kibibytes.expect("the memory map should have an Rss line") * 1024
    }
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

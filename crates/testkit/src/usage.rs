//! What a server costs, as Linux accounts for it.

use std::time::Duration;

use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

use crate::Server;

impl Server {
    /// User and kernel time of all its threads, ended ones included, to the nanosecond.
    #[track_caller]
    pub fn cpu_time(&self) -> Duration {
        let clock = clock_getcpuclockid(Pid::from_raw(self.pid().cast_signed()));
        clock.and_then(|clock| clock.now()).expect("reading the server's CPU clock").into()
    }

    /// Counted from the page tables, since the kernel's running total is only approximate.
    #[track_caller]
    pub fn resident_bytes(&self) -> u64 {
        let totals = std::fs::read_to_string(format!("/proc/{}/smaps_rollup", self.pid()))
            .expect("reading the server's memory map");
        let kibibytes = totals.lines().find_map(|line| {
            line.strip_prefix("Rss:")?.strip_suffix("kB")?.trim().parse::<u64>().ok()
        });
        kibibytes.expect("the memory map should have an Rss line") * 1024
    }
}

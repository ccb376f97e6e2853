//! The real engine and persistence threads, in one process, on a simulated disk.
//!
//! `DISK_EFFORT=100` runs a hundred times as many seeds.

mod crashes;
mod damage;
mod equivalence;
mod faults;
mod fixture;
mod fuzz;
#[allow(dead_code, reason = "the differential test uses the rest")]
#[path = "../peers/differential/streams/generator.rs"]
mod generator;
mod node;
mod simulated_disk;

use fastrand::Rng;

/// Runs `test` with `count` seeds, and names the one that fails.
fn for_each_seed(count: u64, mut test: impl FnMut(&mut Rng)) {
    struct Seed(u64);
    impl Drop for Seed {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("failed with seed {}", self.0);
            }
        }
    }
    let effort = std::env::var("DISK_EFFORT").map_or(1, |times| times.parse().expect("a number"));
    (0..count * effort).map(Seed).for_each(|seed| test(&mut Rng::with_seed(seed.0)));
}

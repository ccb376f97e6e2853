//! What outlasts a crash or a stop, and what a user sees of the files.

mod cluster;
mod crashes;
#[cfg(target_os = "linux")]
mod full_disk;
mod journal;
mod recovery;
mod snapshots;

use std::fs;
use std::path::PathBuf;

use testkit::{Client, Server, wait_until};

use crate::support::await_info;

#[track_caller]
fn number(client: &mut Client, name: &str) -> u64 {
    client.info(name).unwrap_or_else(|| panic!("INFO has no {name}")).parse().unwrap()
}

/// Waits until no snapshot is under way.
#[track_caller]
fn await_snapshots(client: &mut Client) {
    await_info(client, "rdb_bgsave_in_progress", 0);
    await_info(client, "aof_rewrite_in_progress", 0);
}

#[track_caller]
fn await_log(server: &Server, part: &str) {
    wait_until(&format!("the log has {part:?}"), || server.log().contains(part));
}

/// The files of the data folder whose names end so, oldest first.
fn files(server: &Server, ending: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(server.dir()).unwrap().map(|entry| entry.unwrap().path());
    let mut paths = Vec::from_iter(paths.filter(|path| path.to_str().unwrap().ends_with(ending)));
    paths.sort();
    paths
}

/// Sets `key:0` and so on to values that no compression shortens much.
#[track_caller]
fn fill(client: &mut Client, keys: usize, value_bytes: usize) {
    let mut rng = fastrand::Rng::with_seed(keys as u64);
    let mut value = || String::from_iter((0..value_bytes).map(|_| rng.alphanumeric()));
    let lines = Vec::from_iter((0..keys).map(|key| format!("SET key:{key} {}", value())));
    assert!(client.pipeline(&lines).iter().all(|reply| reply.as_text() == Some("OK")));
}

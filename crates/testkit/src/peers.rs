//! Where the programs of the real Redis and Valkey are installed.

use std::io;
use std::path::{Path, PathBuf};

pub const REDIS_SERVER: &str = "redis/bin/redis-server";
pub const REDIS_CLI: &str = "redis/bin/redis-cli";
pub const REDIS_BENCHMARK: &str = "redis/bin/redis-benchmark";
pub const VALKEY_SERVER: &str = "valkey/bin/valkey-server";

/// `$SLOTSTREAM_PEERS`, or else `target/peers` in the checkout.
pub fn folder() -> PathBuf {
    match std::env::var_os("SLOTSTREAM_PEERS") {
        Some(folder) if !folder.is_empty() => folder.into(),
        _ => Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/peers"),
    }
}

/// The path of one of this module's programs.
#[track_caller]
pub fn locate(program: &str) -> PathBuf {
    try_locate(program).unwrap_or_else(|error| panic!("{error}"))
}

pub fn try_locate(program: &str) -> io::Result<PathBuf> {
    let path = folder().join(program);
    if path.is_file() {
        return Ok(path);
    }
    let advice = "run scripts/install-peers.sh, or set SLOTSTREAM_PEERS to the peers' folder";
    Err(io::Error::new(io::ErrorKind::NotFound, format!("{} is missing: {advice}", path.display())))
}

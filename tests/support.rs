//! What the test suites share.

use std::path::{Path, PathBuf};

use testkit::Server;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_slotstream");

/// A path in the checkout.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

pub fn start(shards: usize) -> Server {
    Server::start(PROGRAM, &["--shards", &shards.to_string()])
}

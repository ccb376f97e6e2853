//! The subcommands, which work on a data folder without serving it.

mod check;
mod export;
mod import;
mod journal;
mod progress;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Tool {
    /// Print a data folder's journals as readable commands
    Journal(journal::Options),
    /// Verify a data folder, and repair it on request
    Check(check::Options),
    /// Fill a data folder from Redis's or Valkey's RDB file or append-only files
    Import(import::Options),
    /// Write a data folder's keys as an RDB file for Redis or Valkey
    Export(export::Options),
}

impl Tool {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Journal(options) => journal::run(&options),
            Self::Check(options) => check::run(&options),
            Self::Import(options) => import::run(&options),
            Self::Export(options) => export::run(&options),
        }
    }
}

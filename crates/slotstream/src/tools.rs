//! The subcommands, which work on a data folder without serving it.

mod check;
mod journal;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Tool {
    /// Print a data folder's journals as readable commands
    Journal(journal::Options),
    /// Verify a data folder, and repair it on request
    Check(check::Options),
}

impl Tool {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Journal(options) => journal::run(&options),
            Self::Check(options) => check::run(&options),
        }
    }
}

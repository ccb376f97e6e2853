//! `slotstream journal`: the journals as readable commands.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;

#[derive(Args)]
pub struct Options {
    /// The data folder. A node may be using it.
    dir: PathBuf,
}

pub fn run(options: &Options) -> Result<()> {
    bail!("can't print {}: this isn't built yet", options.dir.display())
}

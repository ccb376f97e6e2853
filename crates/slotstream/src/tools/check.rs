//! `slotstream check`: verifies a data folder.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use storage::{Folder, Progress, Store};

#[derive(Args)]
pub struct Options {
    /// The data folder
    dir: PathBuf,
}

pub fn run(options: &Options) -> Result<()> {
    Store::open(Arc::new(Folder::inspect(&options.dir)?))?.load(1, &Progress::default())?;
    Ok(())
}

//! `slotstream import`: turns what Redis or Valkey has saved into a data folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Args;
use keyspace::Image;
use storage::{Folder, Store};

use super::progress::showing;
use crate::host::unix_millis;

#[derive(Args)]
pub struct Options {
    /// An RDB file, an append-only folder, or a single append-only file
    file: PathBuf,
    /// The data folder to fill. It must have no data yet
    #[arg(long)]
    dir: PathBuf,
}

pub fn run(Options { file, dir }: &Options) -> Result<()> {
    let started = Instant::now();
    // A new folder is made only once there is something to put in it.
    let existing = dir.exists().then(|| claim_empty(dir)).transpose()?;
    let mut imported =
        showing("Reading", |progress| import::load(file, 1, unix_millis(), progress))?;
    if let Some(warning) = &imported.warning {
        eprintln!("warning: {warning}");
    }
    let mut store = existing.map_or_else(|| claim_empty(dir), Ok)?;
    let (generation, _) = store.begin(false, false)?;
    let image = Image::of(&mut imported.shards, None);
    showing("Saving", |_| store.save(generation, image, || ()))?;
    let (file, dir, seconds) = (file.display(), dir.display(), started.elapsed().as_secs_f64());
    println!("Imported {file} into {dir} in {seconds:.2} s ({imported})");
    // Freeing every key would only delay the exit.
    std::mem::forget(imported);
    Ok(())
}

/// A node that was started and never written to leaves files, but no data.
fn claim_empty(dir: &Path) -> Result<Store> {
    let store = Store::open(Arc::new(Folder::claim(dir)?))?;
    let loaded = showing("Checking the folder", |progress| store.load(1, progress))?;
    let is_empty = loaded.snapshot_bytes + loaded.journal_bytes == 0;
    ensure!(is_empty, "{} already has data; import into a new folder", dir.display());
    Ok(store)
}

//! `slotstream export`: writes a data folder's keys as an RDB file.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use keyspace::{Image, Keyspace};
use rdb::Survey;
use storage::{Folder, Store};
use tempfile::NamedTempFile;

use super::progress::showing;
use crate::host::unix_millis;

/// A running node may replace its files between our reading the manifest and opening them.
const LOAD_ATTEMPTS: usize = 3;

#[derive(Args)]
pub struct Options {
    /// The RDB file to write
    file: PathBuf,
    /// The data folder. A node may be using it
    #[arg(long)]
    dir: PathBuf,
    /// Drop the state that RDB 11 can't hold, such as idempotency tokens
    #[arg(long)]
    lossy: bool,
}

pub fn run(Options { file, dir, lossy }: &Options) -> Result<()> {
    let name = || file.display().to_string();
    let is_replaceable = is_replaceable(file).with_context(name)?;
    ensure!(is_replaceable, "{} exists and is not an RDB file; choose another name", name());
    let loaded = (1..LOAD_ATTEMPTS).fold(load(dir), |outcome, _| outcome.or_else(|_| load(dir)))?;
    let (mut shards, now): (Vec<_>, _) =
        (loaded.into_iter().map(Box::new).collect(), unix_millis());
    shards.iter_mut().for_each(|shard| shard.run_chores(now, usize::MAX));
    let image = Image::of(&mut shards, None);
    let survey = Survey::of(&image);
    match survey.losses() {
        Some(losses) if *lossy => eprintln!("warning: dropping {losses}"),
        Some(losses) => bail!("RDB 11 can't hold {losses}. Add --lossy to export without them"),
        None => {}
    }
    let bytes = write(file, &image, &survey).with_context(name)?;
    println!(
        "Exported {} to {} (keys: {}, bytes: {bytes})",
        dir.display(),
        name(),
        image.key_count()
    );
    // Freeing every key would only delay the exit.
    std::mem::forget(shards);
    Ok(())
}

fn is_replaceable(path: &Path) -> io::Result<bool> {
    if !path.is_file() {
        return Ok(!path.exists());
    }
    let mut start = Vec::new();
    File::open(path)?.take(rdb::HEADER_BYTES as u64).read_to_end(&mut start)?;
    Ok(start.is_empty() || rdb::is_rdb(&start))
}

fn load(dir: &Path) -> Result<Vec<Keyspace>> {
    let store = Store::open(Arc::new(Folder::inspect(dir)?))?;
    ensure!(store.has_files(), "{} is not a data folder, or nothing is saved in it", dir.display());
    let shards = std::thread::available_parallelism().map_or(1, usize::from);
    Ok(showing("Reading", |progress| store.load(shards, progress))?.keyspaces)
}

/// The file appears whole or not at all. Returns its size.
fn write(path: &Path, image: &Image, survey: &Survey) -> Result<u64> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().context("not a file's name")?;
    let mut draft = NamedTempFile::new_in(folder)?;
    showing("Writing", |progress| {
        progress.total_bytes.store(image.key_count() as u64, Relaxed);
        rdb::save(image, survey, &mut draft, || _ = progress.done_bytes.fetch_add(1, Relaxed))?;
        draft.as_file().sync_all()
    })?;
    let file = draft.persist(&path)?;
    File::open(folder)?.sync_all()?;
    Ok(file.metadata()?.len())
}

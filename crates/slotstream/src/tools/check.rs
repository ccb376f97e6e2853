//! `slotstream check`: verifies a data folder by replaying it, and repairs it on request.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use anyhow::{Result, bail};
use clap::Args;
use engine::MAX_SHARDS;
use keyspace::Keyspace;
use storage::{Disk, Error, Folder, Loaded, Loss, Progress, Salvage, Store};

use super::progress::showing;

#[derive(Args)]
pub struct Options {
    /// The data folder
    dir: PathBuf,
    /// Keep what can be saved of a damaged folder. The original files move to a subfolder.
    #[arg(long)]
    repair: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let (dir, out) = (options.dir.display(), &mut io::stdout());
    // Inspecting first keeps a mistyped name from becoming a folder.
    let mut folder = Folder::inspect(&options.dir)?;
    if options.repair {
        folder = Folder::claim(&options.dir)?;
    }
    let disk: Arc<dyn Disk> = Arc::new(folder);
    match showing("Checking", |progress| load(&disk, progress)) {
        Ok(Some(loaded)) => return Ok(report_sound(out, options, &loaded)?),
        Ok(None) => bail!("{dir} holds no Slotstream data"),
        Err(Error::Damaged { .. }) => {}
        Err(error) => return Err(error.into()),
    }
    let salvage = showing("Salvaging", |progress| Salvage::survey(disk, progress))?;
    report_losses(out, &salvage)?;
    if !options.repair {
        bail!(
            "{dir} is damaged. Restore it from a backup, or run `slotstream check {dir} --repair`"
        );
    }
    let originals = salvage.store()?;
    Ok(writeln!(out, "Repaired. The original files are in {}.", originals.display())?)
}

fn load(disk: &Arc<dyn Disk>, progress: &Progress) -> storage::Result<Option<Loaded>> {
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_SHARDS);
    loop {
        let store = Store::open(disk.clone())?;
        match store.has_files().then(|| store.load(threads, progress)).transpose() {
            Err(Error::Damaged { .. }) if store.is_outdated() => {}
            outcome => return outcome,
        }
    }
}

fn report_sound(out: &mut impl Write, options: &Options, loaded: &Loaded) -> io::Result<()> {
    if let Some(tail) = loaded.tail.as_ref().filter(|tail| tail.torn_bytes > 0) {
        let (path, bytes, end) = (tail.path.display(), tail.torn_bytes, tail.end);
        writeln!(out, "{path} has a torn tail of {bytes} bytes at offset {end}.")?;
        writeln!(out, "That is harmless: it was not committed, and a start drops it.")?;
    }
    let keys: usize = loaded.keyspaces.iter().map(Keyspace::key_count).sum();
    writeln!(out, "{} is sound, and holds {keys} keys.", options.dir.display())
}

fn report_losses(out: &mut impl Write, salvage: &Salvage) -> io::Result<()> {
    for loss in &salvage.losses {
        let Loss { path, offset, problem, unreadable_bytes, dropped_records, dropped_bytes } = loss;
        writeln!(out, "{}, offset {offset}: {problem}", path.display())?;
        if *unreadable_bytes > 0 {
            writeln!(out, "  {unreadable_bytes} bytes are unreadable")?;
        }
        if *dropped_records > 0 {
            let what = format!("{dropped_records} intact records ({dropped_bytes} bytes)");
            writeln!(out, "  {what} follow, which a repair drops")?;
        }
    }
    let (keys, records) = (salvage.key_count(), salvage.kept_records);
    writeln!(out, "A repair keeps {keys} keys, from {records} records.")?;
    if salvage.is_prefix {
        return writeln!(
            out,
            "That is a prefix: the data as it once was, with no write missing before that moment."
        );
    }
    writeln!(out, "It drops {} intact records that need what is lost.", salvage.unfit_records)?;
    writeln!(
        out,
        "The result is NOT a prefix of the writes. With part of the snapshot gone, keys of any age \
         may be missing, and strings and streams may have holes."
    )
}

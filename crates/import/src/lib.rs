//! Loads what Redis or Valkey has saved: an RDB file, an append-only folder, or a single
//! append-only file. Whatever can't be carried over stops the import.

mod aof;
mod manifest;
mod replay;
#[cfg(test)]
mod tests;

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use keyspace::{Keyspace, Millis};
use storage::Progress;

pub struct Imported {
    pub shards: Vec<Box<Keyspace>>,
    /// Says what was dropped from the end of the last file, if the server stopped while writing it.
    pub warning: Option<String>,
    commands: u64,
}

/// `path` is a file, a manifest, or a manifest's folder. Keys that have expired by `now` are dropped.
pub fn load(path: &Path, shards: usize, now: Millis, progress: &Progress) -> Result<Imported> {
    let name = |path: &Path| path.display().to_string();
    let paths = manifest::files(path).with_context(|| name(path))?;
    // Once open, the files can be read even if a running server replaces them.
    let open = |path: &Path| -> Result<_> {
        let metadata = path.metadata()?;
        ensure!(metadata.is_file(), "not a regular file");
        Ok((File::open(path)?, metadata.len()))
    };
    let files = paths.iter().map(|path| open(path).with_context(|| name(path)));
    let files = files.collect::<Result<Vec<_>>>()?;
    let total_bytes = files.iter().map(|(_, size)| size).sum();
    ensure!(total_bytes > 0 || paths != [path], "{} is empty", name(path));
    progress.done_bytes.store(0, Relaxed);
    progress.total_bytes.store(total_bytes, Relaxed);

    let (mut imported, mut start) = (Imported::new(shards), 0);
    for (path, (file, size)) in paths.iter().zip(files) {
        let mut file = Metered { file, start, position: 0, progress };
        let cut = imported.add_file(&mut file, size, now).with_context(|| name(path))?;
        start += size;
        if let Some(offset) = cut {
            let problem = format!("{} ends inside a command or a transaction", name(path));
            ensure!(start == total_bytes, "{problem}, at offset {offset}, and more files follow");
            let bytes = size - offset;
            imported.warning = Some(format!("{problem}: dropped {bytes} bytes at offset {offset}"));
        }
    }
    imported.expire(now);
    Ok(imported)
}

impl Imported {
    fn new(count: usize) -> Self {
        let shards = (0..count).map(|shard| Box::new(Keyspace::new(shard, count, 0))).collect();
        Self { shards, warning: None, commands: 0 }
    }

    /// A file holds RDB data, commands, or one and then the other. Returns the offset of an
    /// unfinished end.
    fn add_file(
        &mut self,
        file: &mut (impl Read + Seek),
        size: u64,
        now: Millis,
    ) -> Result<Option<u64>> {
        let mut signature = Vec::new();
        file.take(rdb::HEADER_BYTES as u64).read_to_end(&mut signature)?;
        file.rewind()?;
        let (mut start, mut libraries) = (0, Vec::new());
        if rdb::is_rdb(&signature) {
            start = rdb::load(file, size, &mut self.shards, &mut libraries)?;
        }
        file.seek(SeekFrom::Start(start))?;
        let mut replayer = replay::Replayer::new(&mut self.shards, now);
        libraries.iter().try_for_each(|source| replayer.load_library(source))?;
        aof::read(file.take(size - start), start, |words| {
            self.commands += 1;
            replayer.run(words)
        })
    }

    /// Only at the end, since a later command may have moved any deadline.
    fn expire(&mut self, now: Millis) {
        for shard in &mut self.shards {
            shard.run_chores(now, usize::MAX);
            while shard.take_garbage().is_some() {}
        }
    }
}

/// A summary.
impl fmt::Display for Imported {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let keys: usize = self.shards.iter().map(|shard| shard.key_count()).sum();
        let expired: u64 = self.shards.iter().map(|shard| shard.counters.expired_keys).sum();
        let commands = self.commands;
        write!(
            formatter,
            "keys: {keys}, dropped as expired: {expired}, commands replayed: {commands}"
        )
    }
}

/// A file that reports how far it has been read.
struct Metered<'a> {
    file: File,
    /// The size of the files before it.
    start: u64,
    position: u64,
    progress: &'a Progress,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.position += count as u64;
        self.progress.done_bytes.fetch_max(self.start + self.position, Relaxed);
        Ok(count)
    }
}

impl Seek for Metered<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to).inspect(|&position| self.position = position)
    }
}

//! Reads a folder's files in order, and judges how each one ends.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use keyspace::Keyspace;

use crate::frame::{FileId, HEADER_BYTES, Kind, Role};
use crate::reader::Reader;
use crate::{Disk, Error, Result, manifest, salvage};

/// Small frames are passed on together, in chunks of about this size.
const CHUNK_BYTES: usize = 256 << 10;
/// Each failed snapshot adds a journal, so there may be more files than can be open at once.
const MAX_OPEN_FILES: usize = 64;

/// How far loading has come, for another thread to watch.
#[derive(Default)]
pub struct Progress {
    pub done_bytes: AtomicU64,
    pub total_bytes: AtomicU64,
}

impl Progress {
    pub fn percent(&self) -> f64 {
        let [done, total] =
            [&self.done_bytes, &self.total_bytes].map(|n| n.load(Ordering::Relaxed));
        100.0 * done as f64 / total.max(1) as f64
    }
}

pub struct Loaded {
    pub keyspaces: Vec<Keyspace>,
    /// The journal that was being written, if there was one.
    pub tail: Option<Tail>,
    pub snapshot_bytes: u64,
    /// Of records alone, so it is 0 for journals to which nothing was written.
    pub journal_bytes: u64,
}

/// Where a journal's whole frames stop.
pub struct Tail {
    pub path: PathBuf,
    pub end: u64,
    /// What follows and is dropped. None of it was committed.
    pub torn_bytes: u64,
    pub(crate) id: FileId,
    pub(crate) salt: u32,
    pub(crate) records_end: u64,
    /// How much of the file is known to have been on disk.
    pub(crate) confirmed: u64,
}

/// The records of some neighbouring frames.
pub(crate) struct Chunk {
    pub(crate) id: FileId,
    pub(crate) path: PathBuf,
    pub(crate) records: Vec<u8>,
    /// For each frame, where its records start here and where it starts in the file.
    pub(crate) frames: Vec<(usize, u64)>,
}

impl Chunk {
    fn new(reader: &Reader) -> Self {
        Self { id: reader.id, path: reader.path.clone(), records: Vec::new(), frames: Vec::new() }
    }

    /// Each frame's offset and records.
    pub(crate) fn frames(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let ends = self.frames.iter().skip(1).map(|&(start, _)| start).chain([self.records.len()]);
        self.frames
            .iter()
            .zip(ends)
            .map(|(&(start, offset), end)| (offset, &self.records[start..end]))
    }
}

/// Passes each frame of the journals to `visit`, as its file, offset and records, up to any damage.
pub fn read_journals(
    disk: &dyn Disk,
    mut visit: impl FnMut(&Path, u64, &[u8]) -> Result,
) -> Result<Option<Tail>> {
    loop {
        let (files, damage) = salvage::list_files(disk)?;
        let journals: Vec<_> =
            files.iter().copied().filter(|id| id.role == Role::Journal).collect();
        let mut has_begun = false;
        let outcome = read_all(disk, &journals, &Progress::default(), |chunk| {
            has_begun = true;
            chunk.frames().try_for_each(|(offset, records)| visit(&chunk.path, offset, records))
        });
        if outcome.is_ok() || has_begun || !manifest::has_changed(disk, &files) {
            return outcome.and_then(|tail| damage.map_or(Ok(tail), Err));
        }
    }
}

/// Passes all committed records to `take`, in order. It changes nothing on disk.
pub(crate) fn read_all(
    disk: &dyn Disk,
    files: &[FileId],
    progress: &Progress,
    mut take: impl FnMut(Chunk) -> Result,
) -> Result<Option<Tail>> {
    let open = |&id: &FileId| {
        let reader = Reader::open(disk, id)?;
        progress.total_bytes.fetch_add(reader.size, Ordering::Relaxed);
        Ok(reader)
    };
    // Once open, a file can be read even if a running node deletes it. Going backwards, a journal
    // is seen with its final size if the next one is seen with any frames.
    let (first, rest) = files.split_at(files.len().min(MAX_OPEN_FILES));
    let opened: Vec<Result<Reader>> = first.iter().rev().map(open).collect();
    let mut unfinished: Option<Tail> = None;
    for reader in opened.into_iter().rev().chain(rest.iter().map(open)) {
        let mut reader = reader?;
        match &unfinished {
            None => unfinished = read_file(&mut reader, progress, &mut take)?,
            // A journal is listed early, but written only once the one before it has ended.
            Some(tail) if reader.leftover_bytes()? > 0 => {
                let (path, offset) = (tail.path.clone(), tail.end);
                return Err(Error::Damaged {
                    path,
                    offset,
                    problem: "the rest of the file is lost",
                });
            }
            Some(_) => {}
        }
    }
    Ok(unfinished)
}

/// Returns where the file stops, unless it is complete.
fn read_file(
    reader: &mut Reader,
    progress: &Progress,
    take: &mut impl FnMut(Chunk) -> Result,
) -> Result<Option<Tail>> {
    let (mut chunk, mut records_end, mut confirmed) = (Chunk::new(reader), 0, HEADER_BYTES as u64);
    let mut was_synced = false;
    let is_complete = loop {
        let start = (chunk.records.len(), reader.offset);
        let Some(frame) = reader.next(&mut chunk.records)? else {
            if was_synced || !reader.was_synced()? {
                break false;
            }
            // A running node may have written the frame since it was looked for.
            was_synced = true;
            reader.forget_window();
            continue;
        };
        was_synced = false;
        progress.done_bytes.fetch_add(reader.offset - start.1, Ordering::Relaxed);
        confirmed = confirmed.max(frame.synced.min(start.1));
        match frame.kind {
            Kind::End => break true,
            Kind::Mark | Kind::Gap => {}
            Kind::Records => {
                chunk.frames.push(start);
                records_end = reader.offset;
            }
        }
        if chunk.records.len() >= CHUNK_BYTES {
            take(std::mem::replace(&mut chunk, Chunk::new(reader)))?;
        }
    };
    take(chunk)?;

    let torn_bytes = reader.leftover_bytes()?;
    match (is_complete, torn_bytes) {
        (true, 0) => Ok(None),
        (true, _) => Err(reader.damaged("bytes follow the file's end")),
        (false, 0) if reader.id.role == Role::Snapshot => {
            Err(reader.damaged("the rest of the file is lost"))
        }
        (false, _) if reader.id.role == Role::Snapshot || was_synced => {
            Err(reader.damaged("committed data doesn't match its checksum"))
        }
        (false, _) => {
            let (path, end, id, salt) =
                (reader.path.clone(), reader.offset, reader.id, reader.salt);
            Ok(Some(Tail { path, end, torn_bytes, id, salt, records_end, confirmed }))
        }
    }
}

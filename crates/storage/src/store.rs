//! A data folder, and the steps by which its files are replaced so that a crash between any two
//! loses nothing.

use std::sync::Arc;

use keyspace::Image;

use crate::error::At;
use crate::frame::{FileId, Kind, Role};
use crate::load::read_all;
use crate::writer::Writer;
use crate::{Disk, Error, Journal, Loaded, Progress, Result, Tail, manifest, replay};

/// A snapshot is synced in steps of this size, since one huge fsync would hold up the journal's.
const SNAPSHOT_SYNC_BYTES: u64 = 4 << 20;

pub struct Store {
    pub(crate) disk: Arc<dyn Disk>,
    /// `None` until a first manifest is written.
    pub(crate) files: Option<Vec<FileId>>,
    pub(crate) last_number: u64,
}

/// A snapshot that is yet to be taken, and the journal that will follow it.
pub struct Generation {
    number: u64,
    has_journal: bool,
}

impl Store {
    /// Reads the manifest, and changes nothing.
    pub fn open(disk: Arc<dyn Disk>) -> Result<Self> {
        let files = manifest::read_required(&*disk)?;
        Self::listing(disk, files)
    }

    pub(crate) fn listing(disk: Arc<dyn Disk>, files: Option<Vec<FileId>>) -> Result<Self> {
        let present = data_files(&*disk)?;
        let numbers = present.iter().chain(files.iter().flatten()).map(|id| id.number);
        Ok(Self { last_number: numbers.max().unwrap_or(0), disk, files })
    }

    pub(crate) fn files(&self) -> &[FileId] {
        self.files.as_deref().unwrap_or_default()
    }

    pub fn has_files(&self) -> bool {
        !self.files().is_empty()
    }

    /// Whether a node that is using the folder has replaced its files since it was opened.
    pub fn is_outdated(&self) -> bool {
        manifest::has_changed(&*self.disk, self.files())
    }

    /// Rebuilds the data for any number of shards, and changes nothing.
    pub fn load(&self, shards: usize, progress: &Progress) -> Result<Loaded> {
        let (mut snapshot_bytes, mut journal_bytes) = (0, 0);
        let (keyspaces, tail) = replay::in_parallel(shards, |replay| {
            read_all(&*self.disk, self.files(), progress, |chunk| {
                match chunk.id.role {
                    // Even an empty snapshot is data: it says that there are no keys.
                    Role::Snapshot => snapshot_bytes += chunk.records.len().max(1) as u64,
                    Role::Journal => journal_bytes += chunk.records.len() as u64,
                }
                replay(chunk)
            })
        })?;
        Ok(Loaded { keyspaces, tail, snapshot_bytes, journal_bytes })
    }

    /// The journal to write to right after [`load`](Self::load).
    pub fn resume_journal(&mut self, tail: Option<&Tail>) -> Result<Journal> {
        // The last process may have died between a write and its fsync. What was loaded must be
        // on disk before anything is built on it, or deleted because of it.
        let is_read = |id: &FileId| tail.is_none_or(|tail| *id <= tail.id);
        let files: Vec<_> = self.files().iter().copied().filter(is_read).collect();
        let ended = files.iter().rev().nth(usize::from(tail.is_some()));
        if let Some(&id) = ended.filter(|id| id.role == Role::Journal) {
            Journal::secure_end(&*self.disk, id)?;
        }
        let journal = match tail {
            None => self.begin(true, true)?.1.expect("asked for"),
            Some(tail) => {
                let journal = Journal::resume(&*self.disk, tail)?;
                if files == self.files() {
                    self.disk.sync().syncing(self.disk.path())?;
                } else {
                    self.list(files)?;
                }
                journal
            }
        };
        self.remove_unlisted()?;
        Ok(journal)
    }

    /// Prepares a snapshot, and the journal that takes over at its moment. If that journal
    /// `continues` the listed ones it counts at once; otherwise only with the snapshot.
    pub fn begin(
        &mut self,
        has_journal: bool,
        continues: bool,
    ) -> Result<(Generation, Option<Journal>)> {
        if self.files.is_none() {
            // From now on, data files without a manifest mean that it was lost.
            self.list(Vec::new())?;
        }
        self.last_number += 1;
        let id = FileId { number: self.last_number, role: Role::Journal };
        let journal = has_journal.then(|| Journal::create(&*self.disk, id, continues)).transpose();
        let journal =
            journal.map_err(harmless).inspect_err(|error| self.abandon(id.number, error))?;
        if has_journal && continues {
            let listed = self.list([self.files(), &[id]].concat());
            listed.inspect_err(|error| self.abandon(id.number, error))?;
        }
        Ok((Generation { number: id.number, has_journal }, journal))
    }

    /// Writes the snapshot, makes it count, and deletes all that it replaces. Returns its size.
    /// `step` is called whenever some of the image has been freed.
    pub fn save(
        &mut self,
        generation: Generation,
        image: Image,
        step: impl FnMut(),
    ) -> Result<u64> {
        let id = |role| FileId { number: generation.number, role };
        let journal = generation.has_journal.then(|| id(Role::Journal));
        let files = [id(Role::Snapshot)].into_iter().chain(journal).collect();
        let size = write_snapshot(&*self.disk, id(Role::Snapshot), image, step)
            .map_err(harmless)
            .and_then(|size| self.list(files).map(|()| size))
            .inspect_err(|error| self.abandon(generation.number, error))?;
        self.remove_unlisted()?;
        Ok(size)
    }

    /// Frees the room of a generation's files that will never count. After a failed fsync of the
    /// folder they may count all the same.
    fn abandon(&self, number: u64, error: &Error) {
        for id in [Role::Snapshot, Role::Journal].map(|role| FileId { number, role }) {
            if !matches!(error, Error::Sync { .. }) && !self.files().contains(&id) {
                drop(self.disk.remove(&id.name()));
            }
        }
    }

    fn list(&mut self, files: Vec<FileId>) -> Result {
        manifest::write(&*self.disk, &files)?;
        self.files = Some(files);
        Ok(())
    }

    fn remove_unlisted(&self) -> Result {
        let mut unlisted =
            data_files(&*self.disk)?.into_iter().filter(|id| !self.files().contains(id));
        unlisted
            .try_for_each(|id| self.disk.remove(&id.name()).at(self.disk.path().join(id.name())))
    }
}

fn write_snapshot(
    disk: &dyn Disk,
    id: FileId,
    image: Image,
    mut step: impl FnMut(),
) -> Result<u64> {
    let mut writer = Writer::create(disk, id)?;
    let written = image.save(|records| {
        step();
        writer.append(Kind::Records, &[records])?;
        if writer.end - writer.synced >= SNAPSHOT_SYNC_BYTES { writer.start_sync() } else { Ok(()) }
    });
    step();
    written?;
    writer.append(Kind::End, &[])?;
    writer.sync().map(|()| writer.end)
}

/// A file that fails before it is listed is never used, so even a failed fsync harms nothing.
fn harmless(error: Error) -> Error {
    match error {
        Error::Sync { path, cause } => Error::Io { path, cause },
        other => other,
    }
}

pub(crate) fn data_files(disk: &dyn Disk) -> Result<Vec<FileId>> {
    Ok(disk.list().at(disk.path())?.iter().filter_map(|name| FileId::parse(name)).collect())
}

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
        let (files, present) = (manifest::read(&*disk)?, data_files(&*disk)?);
        if files.is_none() && !present.is_empty() {
            let path = disk.path().join(manifest::NAME);
            return Err(Error::Damaged { path, offset: 0, problem: "the file is missing" });
        }
        let numbers = present.iter().chain(files.iter().flatten()).map(|id| id.number);
        Ok(Self { last_number: numbers.max().unwrap_or(0), disk, files })
    }

    pub(crate) fn files(&self) -> &[FileId] {
        self.files.as_deref().unwrap_or_default()
    }

    pub fn has_files(&self) -> bool {
        !self.files().is_empty()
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
        let Some(tail) = tail else {
            return Ok(self.begin(true, true)?.1.expect("asked for"));
        };
        let journal = Journal::resume(&*self.disk, tail)?;
        if self.files().last() != Some(&tail.id) {
            self.list(self.files().iter().copied().filter(|id| *id <= tail.id).collect())?;
        }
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
        let journal =
            self.creating(id, |disk| has_journal.then(|| Journal::create(disk, id)).transpose())?;
        if has_journal && continues {
            self.list([self.files(), &[id]].concat())?;
        }
        Ok((Generation { number: id.number, has_journal }, journal))
    }

    /// Writes the snapshot, makes it count, and deletes all that it replaces. Returns its size.
    /// `step` is called whenever some of the image has been freed.
    pub fn save(
        &mut self,
        generation: Generation,
        image: Image,
        mut step: impl FnMut(),
    ) -> Result<u64> {
        let id = |role| FileId { number: generation.number, role };
        let size = self.creating(id(Role::Snapshot), |disk| {
            let mut writer = Writer::create(disk, id(Role::Snapshot))?;
            let written = image.save(|records| {
                step();
                writer.append(Kind::Records, &[records])?;
                if writer.end - writer.synced >= SNAPSHOT_SYNC_BYTES {
                    writer.start_sync()
                } else {
                    Ok(())
                }
            });
            step();
            written?;
            writer.append(Kind::End, &[])?;
            writer.sync().map(|()| writer.end)
        })?;
        let journal = generation.has_journal.then(|| id(Role::Journal));
        self.list([id(Role::Snapshot)].into_iter().chain(journal).collect())?;
        self.remove_unlisted()?;
        Ok(size)
    }

    /// A file that fails before it is listed is deleted, so even a failed fsync harms nothing.
    fn creating<T>(&self, id: FileId, write: impl FnOnce(&dyn Disk) -> Result<T>) -> Result<T> {
        write(&*self.disk).map_err(|error| {
            drop(self.disk.remove(&id.name()));
            match error {
                Error::Sync { path, cause } => Error::Io { path, cause },
                other => other,
            }
        })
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

pub(crate) fn data_files(disk: &dyn Disk) -> Result<Vec<FileId>> {
    Ok(disk.list().at(disk.path())?.iter().filter_map(|name| FileId::parse(name)).collect())
}

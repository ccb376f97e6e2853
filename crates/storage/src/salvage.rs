//! What can be saved of a damaged folder, and the repair that stores it.
//!
//! A repair changes no file. It links them all into a subfolder, and then saves a snapshot in the
//! usual way. Until the new manifest is in place, another attempt finds the same data.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use keyspace::record::{self, Scratch};
use keyspace::{Image, Keyspace};

use crate::error::At;
use crate::frame::{FileId, HEADER_BYTES, Kind, Role};
use crate::load::read_all;
use crate::reader::Reader;
use crate::store::data_files;
use crate::{Disk, Error, Progress, Result, Store, manifest};

/// One place at which a repair departs from the files.
#[derive(Debug)]
pub struct Loss {
    pub path: PathBuf,
    pub offset: u64,
    pub problem: &'static str,
    pub unreadable_bytes: u64,
    /// What is intact from here on, and dropped all the same.
    pub dropped_records: u64,
    pub dropped_bytes: u64,
}

pub struct Salvage {
    pub losses: Vec<Loss>,
    /// Whether the data is what the node held at some moment.
    pub is_prefix: bool,
    pub kept_records: u64,
    /// Intact records that needed something that is lost.
    pub unfit_records: u64,
    disk: Arc<dyn Disk>,
    keyspace: Box<Keyspace>,
    scratch: Scratch,
    /// A journal has broken off, so no later record is applied.
    has_stopped: bool,
    /// A frame that an earlier attempt could apply only in part.
    senseless: Option<(FileId, u64)>,
}

impl Salvage {
    /// Reads all that can be read, and changes nothing.
    pub fn survey(disk: Arc<dyn Disk>, progress: &Progress) -> Result<Self> {
        let first = Self::attempt(disk.clone(), None, progress)?;
        let Some(frame) = first.senseless else { return Ok(first) };
        drop(first);
        Self::attempt(disk, Some(frame), progress)
    }

    pub fn key_count(&self) -> usize {
        self.keyspace.key_count()
    }

    /// Makes the salvaged data the folder's. Returns the subfolder that has the originals.
    pub fn store(self) -> Result<PathBuf> {
        let Self { disk, keyspace, .. } = self;
        let mut names = disk.list().at(disk.path())?;
        let mut subfolders = (1..).map(|number| format!("before-repair-{number}"));
        let subfolder = subfolders.find(|name| !names.contains(name)).expect("numbers go on");
        let path = disk.path().join(&subfolder);
        names.retain(|name| name == manifest::NAME || FileId::parse(name).is_some());
        disk.keep(&subfolder, &names).at(&path)?;

        let files = list_files(&*disk)?.0;
        let mut store = Store::listing(disk, Some(files))?;
        let (generation, _) = store.begin(false, false)?;
        store.save(generation, Image::of(&mut [keyspace], None), || {})?;
        Ok(path)
    }

    fn attempt(
        disk: Arc<dyn Disk>,
        senseless: Option<(FileId, u64)>,
        progress: &Progress,
    ) -> Result<Self> {
        let (files, damage) = list_files(&*disk)?;
        let size = |id: &FileId| Reader::open_unchecked(&*disk, *id).map_or(0, |file| file.size);
        progress.total_bytes.store(files.iter().map(size).sum(), Relaxed);
        progress.done_bytes.store(0, Relaxed);
        let mut salvage = Self {
            losses: Vec::new(),
            is_prefix: true,
            kept_records: 0,
            unfit_records: 0,
            disk: disk.clone(),
            keyspace: Box::new(Keyspace::new(0, 1, 0)),
            scratch: Scratch::default(),
            has_stopped: false,
            senseless,
        };
        let mut left_out = Vec::new();
        if let Some(damage) = damage {
            salvage.note(damage)?;
            left_out = data_files(&*disk)?;
            left_out.retain(|id| !files.contains(id) && Some(id) > files.first());
            left_out.sort();
        }
        for (index, &id) in files.iter().enumerate() {
            let has_sequel = || files[index + 1..].iter().any(|&id| has_frames(&*disk, id));
            salvage.read_file(id, "it follows the damage", has_sequel, progress)?;
        }
        salvage.has_stopped = true;
        for id in left_out {
            let reason = "it is unfinished, or doesn't follow the files that are kept";
            salvage.read_file(id, reason, || false, &Progress::default())?;
        }
        Ok(salvage)
    }

    /// `reason` is why the file is dropped, if replay has stopped before it.
    fn read_file(
        &mut self,
        id: FileId,
        reason: &'static str,
        has_sequel: impl FnOnce() -> bool,
        progress: &Progress,
    ) -> Result {
        let mut reader = match Reader::open_unchecked(&*self.disk, id) {
            Ok(reader) => reader,
            Err(error) => return self.break_off(id, error),
        };
        if self.has_stopped {
            self.note(reader.damaged(reason))?;
        }
        if let Err(error) = reader.check_header() {
            if matches!(error, Error::Damaged { .. }) && reader.bypass_header()? {
                self.note(error)?;
            } else {
                self.break_off(id, error)?;
                self.loss().unreadable_bytes += reader.leftover_bytes()?;
                return Ok(());
            }
        }
        let (mut records, mut is_complete) = (Vec::new(), false);
        while !is_complete {
            let offset = reader.offset;
            records.clear();
            if let Some(frame) = reader.next(&mut records)? {
                is_complete = frame.kind == Kind::End;
                self.take_frame(id, offset, &records)?;
            } else if !self.skip_damage(&mut reader)? {
                break;
            }
            progress.done_bytes.fetch_add(reader.offset - offset, Relaxed);
        }
        let leftover = reader.leftover_bytes()?;
        if is_complete && leftover > 0 {
            self.note(reader.damaged("bytes follow the file's end"))?;
        } else if !is_complete && !self.has_stopped && (id.role == Role::Snapshot || has_sequel()) {
            self.break_off(id, reader.damaged("the rest of the file is lost"))?;
        } else if !self.has_stopped {
            // The file is complete, or this is a torn tail.
            return Ok(());
        }
        self.loss().unreadable_bytes += leftover;
        Ok(())
    }

    /// Moves to the next frame header, unless there is none or this is a torn tail.
    fn skip_damage(&mut self, reader: &mut Reader) -> Result<bool> {
        let Some((next, _)) = reader.find_frame(reader.offset + 1)? else { return Ok(false) };
        if !self.has_stopped {
            if reader.id.role == Role::Journal && !reader.was_synced()? {
                return Ok(false);
            }
            self.break_off(reader.id, reader.damaged("committed data doesn't match its checksum"))?;
        }
        self.loss().unreadable_bytes += next - reader.offset;
        reader.offset = next;
        Ok(true)
    }

    fn take_frame(&mut self, id: FileId, offset: u64, records: &[u8]) -> Result {
        let path = || self.disk.path().join(id.name());
        let senseless =
            || Error::Damaged { path: path(), offset, problem: "a record makes no sense" };
        if self.senseless == Some((id, offset)) {
            self.break_off(id, senseless())?;
        } else if !self.has_stopped {
            let mut unfit = 0;
            for record in record::split(records) {
                match record.and_then(|r| self.keyspace.replay_alone(&r, &mut self.scratch)) {
                    Ok(()) => self.kept_records += 1,
                    Err(_) => unfit += 1,
                }
            }
            self.unfit_records += unfit;
            if unfit > 0 && self.is_prefix {
                self.senseless = (id.role == Role::Journal).then_some((id, offset));
                self.break_off(id, senseless())?;
            }
            return Ok(());
        }
        if self.has_stopped {
            self.loss().dropped_records += record::split(records).count() as u64;
            self.loss().dropped_bytes += records.len() as u64;
        }
        Ok(())
    }

    /// A journal is of use only up to its first damage. A snapshot goes on, with a hole.
    fn break_off(&mut self, id: FileId, error: Error) -> Result {
        match id.role {
            Role::Journal => self.has_stopped = true,
            Role::Snapshot => self.is_prefix &= self.has_stopped,
        }
        self.note(error)
    }

    /// Passes on any error other than damage.
    fn note(&mut self, error: Error) -> Result {
        let Error::Damaged { path, offset, problem } = error else { return Err(error) };
        let (unreadable_bytes, dropped_records, dropped_bytes) = Default::default();
        self.losses.push(Loss {
            path,
            offset,
            problem,
            unreadable_bytes,
            dropped_records,
            dropped_bytes,
        });
        Ok(())
    }

    fn loss(&mut self) -> &mut Loss {
        self.losses.last_mut().expect("one was noted")
    }
}

/// The manifest's files; or else those that it must have listed, and what is wrong with it.
pub(crate) fn list_files(disk: &dyn Disk) -> Result<(Vec<FileId>, Option<Error>)> {
    match manifest::read_required(disk) {
        Err(damage @ Error::Damaged { .. }) => Ok((infer_files(disk)?, Some(damage))),
        listed => Ok((listed?.unwrap_or_default(), None)),
    }
}

/// The newest whole snapshot or else the oldest generation, and the journals that follow on.
fn infer_files(disk: &dyn Disk) -> Result<Vec<FileId>> {
    let mut present = data_files(disk)?;
    present.sort();
    let is_whole = |id: &&FileId| {
        id.role == Role::Snapshot
            && read_all(disk, &[**id], &Progress::default(), |_| Ok(())).is_ok()
    };
    let whole = present.iter().rfind(is_whole);
    let Some(&FileId { number, .. }) = whole.or(present.first()) else { return Ok(Vec::new()) };
    let [snapshot, journal] = [Role::Snapshot, Role::Journal].map(|role| FileId { number, role });
    if !present.contains(&journal) {
        return Ok(vec![snapshot]);
    }
    // Only a folder's first journal can start from nothing.
    let has_snapshot = number > 1 || present.contains(&snapshot) || follows_gap(disk, journal);
    let later = present.iter().copied().filter(|id| id.role == Role::Journal && *id > journal);
    let later = later.take_while(|&id| !follows_gap(disk, id));
    Ok(has_snapshot.then_some(snapshot).into_iter().chain([journal]).chain(later).collect())
}

fn follows_gap(disk: &dyn Disk, id: FileId) -> bool {
    let first = Reader::open(disk, id).and_then(|mut reader| reader.next(&mut Vec::new()));
    matches!(first, Ok(Some(frame)) if frame.kind == Kind::Gap)
}

fn has_frames(disk: &dyn Disk, id: FileId) -> bool {
    let used = Reader::open_unchecked(disk, id).and_then(|mut reader| reader.leftover_bytes());
    used.is_ok_and(|bytes| bytes > HEADER_BYTES as u64)
}

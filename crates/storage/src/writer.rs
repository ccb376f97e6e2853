//! Appends frames to a file, and knows how much of it is on disk.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;

use crate::error::At;
use crate::frame::{FileId, Frame, HEADER_BYTES, Kind, checksum};
use crate::{Disk, File, Result};

/// Parts smaller than this are copied together to save system calls.
const GATHER_BYTES: usize = 256 << 10;

pub(crate) struct Writer {
    pub(crate) file: Arc<dyn File>,
    pub(crate) path: PathBuf,
    salt: u32,
    pub(crate) end: u64,
    pub(crate) synced: u64,
    /// An fsync on another thread, and the end of the file when it began.
    syncing: Option<(JoinHandle<io::Result<()>>, u64)>,
    gathered: Vec<u8>,
}

impl Writer {
    pub(crate) fn create(disk: &dyn Disk, id: FileId) -> Result<Self> {
        let (path, salt) = (disk.path().join(id.name()), fastrand::u32(1..));
        let file = disk.create(&id.name()).at(&path)?;
        file.write(0, &id.header(salt)).at(&path)?;
        Ok(Self::resume(file, path, salt, HEADER_BYTES as u64))
    }

    pub(crate) fn resume(file: Arc<dyn File>, path: PathBuf, salt: u32, end: u64) -> Self {
        Self { file, path, salt, end, synced: 0, syncing: None, gathered: Vec::new() }
    }

    /// After a failure, the same frame may be appended again.
    pub(crate) fn append(&mut self, kind: Kind, parts: &[&[u8]]) -> Result {
        let length = parts.iter().map(|part| part.len() as u64).sum();
        let frame = Frame { kind, length, synced: self.synced, payload_checksum: checksum(parts) };
        let mut at = self.end;
        let mut write = |bytes: &[u8]| {
            at += bytes.len() as u64;
            self.file.write(at - bytes.len() as u64, bytes).at(&self.path)
        };
        self.gathered.clear();
        self.gathered.extend(frame.header(self.salt, self.end));
        for part in parts {
            if self.gathered.len() + part.len() > GATHER_BYTES {
                write(&self.gathered)?;
                self.gathered.clear();
            }
            if part.len() > GATHER_BYTES {
                write(part)?
            } else {
                self.gathered.extend_from_slice(part)
            }
        }
        write(&self.gathered)?;
        self.end = at;
        Ok(())
    }

    pub(crate) fn sync(&mut self) -> Result {
        // Only one of two overlapping fsyncs is told of a failure, so both must be heard.
        self.join_sync()?;
        self.file.sync().syncing(&self.path)?;
        self.synced = self.end;
        Ok(())
    }

    /// Starts an fsync on another thread, unless one is still running.
    pub(crate) fn start_sync(&mut self) -> Result {
        self.poll_sync()?;
        if self.syncing.is_none() {
            let (file, thread) =
                (self.file.clone(), std::thread::Builder::new().name("fsync".into()));
            self.syncing = Some((thread.spawn(move || file.sync()).at(&self.path)?, self.end));
        }
        Ok(())
    }

    /// Takes note of a background fsync that has finished.
    pub(crate) fn poll_sync(&mut self) -> Result {
        let is_done = self.syncing.as_ref().is_some_and(|(thread, _)| thread.is_finished());
        if is_done { self.join_sync() } else { Ok(()) }
    }

    fn join_sync(&mut self) -> Result {
        if let Some((thread, end)) = self.syncing.take() {
            thread.join().expect("no panic").syncing(&self.path)?;
            self.synced = end;
        }
        Ok(())
    }
}

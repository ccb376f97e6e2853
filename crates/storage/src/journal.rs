//! The journal file that is being written.

use std::io;
use std::ops::Range;

use crate::disk::write_zeros;
use crate::error::At;
use crate::frame::{FileId, HEADER_BYTES, Kind};
use crate::reader::Reader;
use crate::writer::Writer;
use crate::{Disk, File, Result, Tail};

/// An fsync is quickest where it overwrites, since the file system then has no bookkeeping to
/// commit. So zeros are written ahead of frames that are small enough for that to pay.
const SMALL_FRAME_BYTES: u64 = 64 << 10;
const ZEROS_AHEAD_BYTES: u64 = 512 << 10;
/// How much is copied at a time when a tail is written again.
const REWRITE_BYTES: usize = 1 << 20;
/// Covers all that follows a journal's last records, which are synced before it is ended.
const ENDING_BYTES: u64 = 4 << 10;

pub struct Journal {
    writer: Writer,
    /// The ends of: the last records, what a frame on file says is synced, the zeros, the file.
    records_end: u64,
    confirmed: u64,
    zeroed: u64,
    allocated: u64,
    has_ended: bool,
}

impl Journal {
    pub(crate) fn create(disk: &dyn Disk, id: FileId, continues: bool) -> Result<Self> {
        let mut writer = Writer::create(disk, id)?;
        if !continues {
            writer.append(Kind::Gap, &[])?;
        }
        Self::start(writer)
    }

    /// Makes sure that the end of a journal which reads as complete is on disk.
    pub(crate) fn secure_end(disk: &dyn Disk, id: FileId) -> Result {
        let mut reader = Reader::open(disk, id)?;
        // A header's last bytes may be zeros.
        let end = reader.size.min(reader.offset + reader.leftover_bytes()? + HEADER_BYTES as u64);
        let file = disk.open(&id.name(), true).at(&reader.path)?;
        write_again(&*file, end.saturating_sub(ENDING_BYTES)..end).at(&reader.path)?;
        file.sync().syncing(&reader.path)
    }

    /// Goes on after the last whole frame.
    pub(crate) fn resume(disk: &dyn Disk, tail: &Tail) -> Result<Self> {
        let file = disk.open(&tail.id.name(), true).at(&tail.path)?;
        file.truncate(tail.end).at(&tail.path)?;
        write_again(&*file, tail.confirmed..tail.end).at(&tail.path)?;
        let mut journal =
            Self::start(Writer::resume(file, tail.path.clone(), tail.salt, tail.end))?;
        (journal.records_end, journal.confirmed) = (tail.records_end, tail.confirmed);
        journal.confirm()?;
        Ok(journal)
    }

    fn start(mut writer: Writer) -> Result<Self> {
        writer.sync()?;
        let (zeroed, allocated) = (writer.end, writer.end);
        Ok(Self { writer, records_end: 0, confirmed: 0, zeroed, allocated, has_ended: false })
    }

    pub fn size(&self) -> u64 {
        self.writer.end
    }

    /// How many bytes can be appended without asking the disk for more.
    pub fn room(&self) -> u64 {
        self.allocated.saturating_sub(self.writer.end)
    }

    /// Sets disk space aside until there is this much [`room`](Self::room).
    pub fn reserve(&mut self, room: u64) -> Result {
        let (size, Writer { file, path, end, .. }) =
            (self.allocated.max(self.size()), &self.writer);
        if let Some(count @ 1..) = (end + room).checked_sub(size) {
            // A failed attempt may keep what it got, which would leave nothing for a snapshot.
            file.allocate(size, count)
                .or_else(|cause| file.truncate(size).and(Err(cause)))
                .at(path)?;
            self.allocated = size + count;
        }
        Ok(())
    }

    /// Appends whole groups. After a full disk, the same records may be appended again.
    pub fn append(&mut self, records: &[&[u8]]) -> Result {
        self.writer.append(Kind::Records, records)?;
        (self.records_end, self.confirmed) = (self.writer.end, self.writer.synced);
        Ok(())
    }

    /// Returns once all records are on disk.
    pub fn sync(&mut self) -> Result {
        if self.has_unsynced() {
            self.zero_ahead()?;
            self.writer.sync()?;
        }
        self.confirm()
    }

    /// Starts an fsync on another thread, if there is a need and none is running.
    pub fn start_sync(&mut self) -> Result {
        self.poll_sync()?;
        if self.has_unsynced() { self.writer.start_sync() } else { Ok(()) }
    }

    /// Takes note of a background fsync that has finished.
    pub fn poll_sync(&mut self) -> Result {
        self.writer.poll_sync()?;
        self.confirm()
    }

    /// Leaves the file without its reserve, and on disk, for a later start to go on with.
    pub fn close(mut self) -> Result {
        self.sync()?;
        self.writer.file.truncate(self.writer.end).at(&self.writer.path)?;
        self.writer.sync()
    }

    /// Completes the file. Only then may the next journal be written. After a full disk, it may be
    /// called again.
    pub fn end(&mut self) -> Result {
        if !self.has_ended {
            self.sync()?;
            self.writer.append(Kind::End, &[])?;
            self.has_ended = true;
        }
        self.writer.file.truncate(self.writer.end).at(&self.writer.path)?;
        self.writer.sync()
    }

    fn has_unsynced(&self) -> bool {
        self.records_end > self.writer.synced
    }

    /// Without a mark, damage to the last records would look like a torn tail. It needs no fsync
    /// of its own, and may be left out if there is no room.
    fn confirm(&mut self) -> Result {
        if self.confirmed < self.records_end.min(self.writer.synced) {
            match self.writer.append(Kind::Mark, &[]) {
                Ok(()) => self.confirmed = self.writer.synced,
                Err(error) if error.is_disk_full() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn zero_ahead(&mut self) -> Result {
        let Writer { file, path, end, synced, .. } = &self.writer;
        let (from, unsynced) = (self.zeroed.max(*end), end - synced + HEADER_BYTES as u64);
        if unsynced < SMALL_FRAME_BYTES
            && from - end < unsynced
            && from + ZEROS_AHEAD_BYTES <= self.allocated
        {
            match write_zeros(&**file, from, ZEROS_AHEAD_BYTES).at(path) {
                Err(error) if !error.is_disk_full() => return Err(error),
                _ => self.zeroed = from + ZEROS_AHEAD_BYTES,
            }
        }
        Ok(())
    }
}

/// After a failed fsync the kernel may show pages that it will never write. Writing them again
/// makes the next fsync mean what it says.
fn write_again(file: &dyn File, range: Range<u64>) -> io::Result<()> {
    range.clone().step_by(REWRITE_BYTES).try_for_each(|at| {
        let mut piece = vec![0; REWRITE_BYTES.min((range.end - at) as usize)];
        file.read(at, &mut piece)?;
        file.write(at, &piece)
    })
}

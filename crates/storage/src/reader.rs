//! Reads a file's frames, and finds out what it means when they stop.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use crate::error::At;
use crate::frame::{FileId, Frame, HEADER_BYTES, Header, checksum, read_file_header, u32_at};
use crate::{Disk, Error, FORMAT_VERSION, File, Result};

/// How much is read at a time. It spares small frames a system call each.
const WINDOW_BYTES: usize = 1 << 20;

pub(crate) struct Reader {
    pub(crate) id: FileId,
    pub(crate) path: PathBuf,
    pub(crate) salt: u32,
    pub(crate) size: u64,
    /// Where the next frame should start.
    pub(crate) offset: u64,
    file: Arc<dyn File>,
    window: Vec<u8>,
    window_at: u64,
}

impl Reader {
    pub(crate) fn open(disk: &dyn Disk, id: FileId) -> Result<Self> {
        let mut reader = Self::open_unchecked(disk, id)?;
        reader.check_header().map(|()| reader)
    }

    pub(crate) fn open_unchecked(disk: &dyn Disk, id: FileId) -> Result<Self> {
        let path = disk.path().join(id.name());
        let file = match disk.open(&id.name(), false) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                return Err(Error::Damaged { path, offset: 0, problem: "the file is missing" });
            }
            opened => opened.at(&path)?,
        };
        let size = file.size().at(&path)?;
        Ok(Self { id, path, salt: 0, size, offset: 0, file, window: Vec::new(), window_at: 0 })
    }

    /// Moves past the file's header.
    pub(crate) fn check_header(&mut self) -> Result {
        let header = self.header_at(0)?.unwrap_or_default();
        // The file may be read much later, and have changed by then.
        self.forget_window();
        match read_file_header(&header) {
            Some((version, _)) if version > FORMAT_VERSION => {
                Err(Error::TooNew { path: self.path.clone(), version })
            }
            Some((_, salt)) if self.id.header(salt) == header => {
                (self.salt, self.offset) = (salt, HEADER_BYTES as u64);
                Ok(())
            }
            _ => Err(self.damaged("the header is not this file's")),
        }
    }

    /// Moves past a damaged header, with the salt of the first frame or the last. Returns false if
    /// neither is whole, or if the header is whole and so another file's.
    pub(crate) fn bypass_header(&mut self) -> Result<bool> {
        if self.header_at(0)?.as_ref().and_then(read_file_header).is_some() {
            return Ok(false);
        }
        let (first, end) = (HEADER_BYTES as u64, self.leftover_bytes()?);
        for at in [first].into_iter().chain(end.saturating_sub(first)..end) {
            self.salt = self.header_at(at)?.map_or(0, |header| u32_at(&header, 0));
            if self.frame_at(at)?.is_some() {
                self.offset = first;
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(crate) fn forget_window(&mut self) {
        self.window = Vec::new();
    }

    pub(crate) fn damaged(&self, problem: &'static str) -> Error {
        Error::Damaged { path: self.path.clone(), offset: self.offset, problem }
    }

    /// Moves past the frame at the offset, and appends its payload. `None` if it isn't whole.
    pub(crate) fn next(&mut self, payloads: &mut Vec<u8>) -> Result<Option<Frame>> {
        let (start, payload_at) = (payloads.len(), self.offset + HEADER_BYTES as u64);
        let Some(frame) = self.frame_at(self.offset)? else { return Ok(None) };
        if frame.length > self.size - payload_at {
            return Ok(None);
        } else if frame.length as usize <= WINDOW_BYTES / 4 {
            payloads.extend_from_slice(self.bytes_at(payload_at, frame.length as usize)?);
        } else {
            payloads.resize(start + frame.length as usize, 0);
            read_padded(&*self.file, payload_at, &mut payloads[start..]).at(&self.path)?;
        }
        if checksum(&[&payloads[start..]]) != frame.payload_checksum {
            payloads.truncate(start);
            return Ok(None);
        }
        self.offset = payload_at + frame.length;
        Ok(Some(frame))
    }

    /// The first frame header that starts at `from` or later, and its offset.
    pub(crate) fn find_frame(&mut self, mut from: u64) -> Result<Option<(u64, Frame)>> {
        let salt = self.salt.to_le_bytes();
        while from + HEADER_BYTES as u64 <= self.size {
            let bytes = self.bytes_from(from, HEADER_BYTES)?;
            let Some(found) = memchr::memmem::find(bytes, &salt) else {
                from += (bytes.len() - salt.len()) as u64;
                continue;
            };
            from += found as u64;
            if let Some(frame) = self.frame_at(from)? {
                return Ok(Some((from, frame)));
            }
            from += 1;
        }
        Ok(None)
    }

    /// Whether a later frame says that the bytes at the offset were on disk.
    pub(crate) fn was_synced(&mut self) -> Result<bool> {
        let mut from = self.offset;
        while let Some((at, frame)) = self.find_frame(from)? {
            if frame.synced > self.offset {
                return Ok(true);
            }
            from = at + HEADER_BYTES as u64;
        }
        Ok(false)
    }

    /// How many bytes follow the offset, without the zeros at the file's end.
    pub(crate) fn leftover_bytes(&mut self) -> Result<u64> {
        let mut end = self.size;
        while end > self.offset {
            let start = end.saturating_sub(WINDOW_BYTES as u64).max(self.offset);
            let bytes = self.bytes_at(start, (end - start) as usize)?;
            if let Some(last) = bytes.iter().rposition(|&byte| byte != 0) {
                return Ok(start + last as u64 + 1 - self.offset);
            }
            end = start;
        }
        Ok(0)
    }

    fn frame_at(&mut self, offset: u64) -> Result<Option<Frame>> {
        Ok(self.header_at(offset)?.and_then(|header| Frame::read(&header, self.salt, offset)))
    }

    fn header_at(&mut self, offset: u64) -> Result<Option<Header>> {
        if offset + HEADER_BYTES as u64 > self.size {
            return Ok(None);
        }
        Ok(self.bytes_from(offset, HEADER_BYTES)?.first_chunk().copied())
    }

    fn bytes_at(&mut self, offset: u64, count: usize) -> Result<&[u8]> {
        Ok(&self.bytes_from(offset, count)?[..count])
    }

    /// At least `count` bytes, which the file has.
    fn bytes_from(&mut self, offset: u64, count: usize) -> Result<&[u8]> {
        if offset < self.window_at
            || offset + count as u64 > self.window_at + self.window.len() as u64
        {
            self.window.resize(WINDOW_BYTES.min((self.size - offset) as usize), 0);
            self.window_at = offset;
            read_padded(&*self.file, offset, &mut self.window).at(&self.path)?;
        }
        Ok(&self.window[(offset - self.window_at) as usize..])
    }
}

/// A running node may cut a journal's reserve off while it is read. That part held only zeros.
fn read_padded(file: &dyn File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    match file.read(offset, buffer) {
        Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => {
            let left = buffer.len().min(file.size()?.saturating_sub(offset) as usize);
            buffer.fill(0);
            file.read(offset, &mut buffer[..left])
        }
        outcome => outcome,
    }
}

//! Reads a file's frames, and finds out what it means when they stop.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use crate::error::At;
use crate::frame::{FileId, Frame, HEADER_BYTES, Header, checksum, read_file_header};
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
        let path = disk.path().join(id.name());
        let file = match disk.open(&id.name(), false) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                return Err(Error::Damaged { path, offset: 0, problem: "the file is missing" });
            }
            opened => opened.at(&path)?,
        };
        let size = file.size().at(&path)?;
        let mut reader =
            Self { id, path, salt: 0, size, offset: 0, file, window: Vec::new(), window_at: 0 };
        let header = reader.header_at(0)?.unwrap_or_default();
        match read_file_header(&header) {
            Some((version, _)) if version > FORMAT_VERSION => {
                Err(Error::TooNew { path: reader.path, version })
            }
            Some((_, salt)) if id.header(salt) == header => {
                Ok(Self { salt, offset: HEADER_BYTES as u64, ..reader })
            }
            _ => Err(reader.damaged("the header is not this file's")),
        }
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
            self.file.read(payload_at, &mut payloads[start..]).at(&self.path)?;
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
        let (mut at, mut end) = (self.offset, self.offset);
        while at < self.size {
            let bytes = self.bytes_from(at, 1)?;
            end =
                bytes.iter().rposition(|&byte| byte != 0).map_or(end, |last| at + last as u64 + 1);
            at += bytes.len() as u64;
        }
        Ok(end - self.offset)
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
            self.file.read(offset, &mut self.window).at(&self.path)?;
        }
        Ok(&self.window[(offset - self.window_at) as usize..])
    }
}

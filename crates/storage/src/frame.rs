//! The framing that journals and snapshots share. Numbers are little-endian, checksums CRC-32C.
//!
//! ```text
//! file:   "SLOTSTRM" | version u32 | role u32 | number u64 | salt u32 | checksum u32 | frames
//! frame:  salt u32 | kind u32 | length u64 | synced u64 | payload checksum u32 | checksum u32 | payload
//! ```
//!
//! `synced` is how much of the file was on disk when the frame was written. It tells damage from a
//! torn tail: bytes below any frame's `synced` were once whole. The random salt lets a reader find
//! frames beyond damage, and keeps a stored value from posing as one. A frame's checksum also
//! covers its offset.

use crc_fast::{CrcAlgorithm, Digest};

use crate::FORMAT_VERSION;

/// Of a file's header and of a frame's.
pub(crate) const HEADER_BYTES: usize = 32;
const CHECKED_BYTES: usize = HEADER_BYTES - size_of::<u32>();
const MAGIC: &[u8; 8] = b"SLOTSTRM";

pub(crate) type Header = [u8; HEADER_BYTES];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Snapshot = 1,
    Journal = 2,
}

/// A snapshot is followed by the journal of the same number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FileId {
    pub(crate) number: u64,
    pub(crate) role: Role,
}

impl FileId {
    pub(crate) fn name(self) -> String {
        let extension = if self.role == Role::Journal { "journal" } else { "snapshot" };
        format!("{:08}.{extension}", self.number)
    }

    pub(crate) fn parse(name: &str) -> Option<Self> {
        let number =
            name.split_once('.')?.0.parse().ok().filter(|&number| number < u64::MAX / 2)?;
        [Role::Snapshot, Role::Journal]
            .map(|role| Self { number, role })
            .into_iter()
            .find(|id| id.name() == name)
    }

    pub(crate) fn header(self, salt: u32) -> Header {
        let (version, role) = (FORMAT_VERSION.to_le_bytes(), (self.role as u32).to_le_bytes());
        seal(0, &[MAGIC, &version, &role, &self.number.to_le_bytes(), &salt.to_le_bytes()])
    }
}

/// The version and salt of a file whose header is whole.
pub(crate) fn read_file_header(header: &Header) -> Option<(u32, u32)> {
    (header.starts_with(MAGIC) && is_sealed(0, header))
        .then(|| (u32_at(header, 8), u32_at(header, 24)))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Whole groups of records.
    Records = 1,
    /// Only says, through `synced`, that the frames before it are committed.
    Mark = 2,
    /// The file is complete.
    End = 3,
    /// Opens a journal that follows its own snapshot only, and not the journal before it.
    Gap = 4,
}

pub(crate) struct Frame {
    pub(crate) kind: Kind,
    pub(crate) length: u64,
    pub(crate) synced: u64,
    pub(crate) payload_checksum: u32,
}

impl Frame {
    pub(crate) fn header(&self, salt: u32, offset: u64) -> Header {
        let [salt, kind, checksum] =
            [salt, self.kind as u32, self.payload_checksum].map(u32::to_le_bytes);
        seal(
            offset,
            &[&salt, &kind, &self.length.to_le_bytes(), &self.synced.to_le_bytes(), &checksum],
        )
    }

    pub(crate) fn read(header: &Header, salt: u32, offset: u64) -> Option<Self> {
        let u64_at = |at| u64::from(u32_at(header, at)) | u64::from(u32_at(header, at + 4)) << 32;
        let kinds = [Kind::Records, Kind::Mark, Kind::End, Kind::Gap];
        let kind = kinds.into_iter().find(|&kind| kind as u32 == u32_at(header, 4))?;
        let frame = Self {
            kind,
            length: u64_at(8),
            synced: u64_at(16),
            payload_checksum: u32_at(header, 24),
        };
        let is_sensible = kind == Kind::Records || frame.length == 0;
        (is_sensible && u32_at(header, 0) == salt && is_sealed(offset, header)).then_some(frame)
    }
}

pub(crate) fn checksum(parts: &[&[u8]]) -> u32 {
    let mut digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
    parts.iter().for_each(|part| digest.update(part));
    digest.finalize() as u32
}

fn seal(offset: u64, fields: &[&[u8]]) -> Header {
    let (mut header, mut at) = ([0; HEADER_BYTES], 0);
    for field in fields {
        header[at..at + field.len()].copy_from_slice(field);
        at += field.len();
    }
    let sum = checksum(&[&offset.to_le_bytes(), &header[..CHECKED_BYTES]]);
    header[CHECKED_BYTES..].copy_from_slice(&sum.to_le_bytes());
    header
}

fn is_sealed(offset: u64, header: &Header) -> bool {
    seal(offset, &[&header[..CHECKED_BYTES]]) == *header
}

pub(crate) fn u32_at(header: &Header, at: usize) -> u32 {
    u32::from_le_bytes(*header[at..].first_chunk().expect("within the header"))
}

//! The list of the files that hold the data. Replacing it is the one step that makes a new file
//! count, and whatever it doesn't list is left over from a crash.
//!
//! ```text
//! slotstream 1
//! 00000007.snapshot
//! 00000007.journal
//! checksum 5d0c1f3a
//! ```

use std::io::ErrorKind;

use crate::error::At;
use crate::frame::{FileId, checksum};
use crate::store::data_files;
use crate::{Disk, Error, FORMAT_VERSION, Result};

pub(crate) const NAME: &str = "manifest";
const NEW_NAME: &str = "manifest.new";
const MAX_BYTES: u64 = 16 << 20;

/// The files in the order of replay, or `None` if there is no manifest.
fn read(disk: &dyn Disk) -> Result<Option<Vec<FileId>>> {
    let path = disk.path().join(NAME);
    let file = match disk.open(NAME, false) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened.at(&path)?,
    };
    let mut bytes = vec![0; file.size().at(&path)?.min(MAX_BYTES) as usize];
    file.read(0, &mut bytes).at(&path)?;
    let text = String::from_utf8_lossy(&bytes);
    let version =
        text.lines().next().and_then(|line| line.strip_prefix("slotstream ")?.parse().ok());
    let files: Vec<_> = text.lines().filter_map(FileId::parse).collect();
    match version {
        Some(version) if version > FORMAT_VERSION && is_intact(&text) => {
            Err(Error::TooNew { path, version })
        }
        _ if render(&files) == text => Ok(Some(files)),
        _ => Err(Error::Damaged { path, offset: 0, problem: "the checksum doesn't match" }),
    }
}

/// Whether a running node has replaced the manifest that listed `files`.
pub(crate) fn has_changed(disk: &dyn Disk, files: &[FileId]) -> bool {
    read(disk).is_ok_and(|now| now.is_some_and(|now| now != files))
}

/// The files in the order of replay. Data files without a manifest mean that it was lost.
pub(crate) fn read_required(disk: &dyn Disk) -> Result<Option<Vec<FileId>>> {
    let has_data = !data_files(disk)?.is_empty();
    match read(disk)? {
        None if has_data => {
            let path = disk.path().join(NAME);
            Err(Error::Damaged { path, offset: 0, problem: "the file is missing" })
        }
        files => Ok(files),
    }
}

/// After an [`Error::Sync`] of the folder, either manifest may be the one that lasts.
pub(crate) fn write(disk: &dyn Disk, files: &[FileId]) -> Result {
    let path = disk.path().join(NEW_NAME);
    let file = disk.create(NEW_NAME).at(&path)?;
    // A file that fails to sync is never used, so that is an ordinary failure.
    file.write(0, render(files).as_bytes()).and_then(|()| file.sync()).at(&path)?;
    // The listed files' names must last if the manifest does.
    disk.sync().syncing(disk.path())?;
    disk.rename(NEW_NAME, NAME).at(&path)?;
    disk.sync().syncing(disk.path())
}

fn render(files: &[FileId]) -> String {
    let lines = files.iter().map(|id| id.name() + "\n");
    with_checksum(&format!("slotstream {FORMAT_VERSION}\n{}", lines.collect::<String>()))
}

fn with_checksum(body: &str) -> String {
    format!("{body}checksum {:08x}\n", checksum(&[body.as_bytes()]))
}

fn is_intact(text: &str) -> bool {
    text.rsplit_once("checksum ").is_some_and(|(body, _)| with_checksum(body) == text)
}

//! What can go wrong with a data folder.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

pub type Result<T = ()> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },

    /// What reached the disk is unknown, and asking again could falsely succeed.
    #[error("{}: fsync failed: {cause}", path.display())]
    Sync { path: PathBuf, cause: io::Error },

    #[error("{} is in use by another process; give each node a --dir of its own", path.display())]
    Locked { path: PathBuf },

    #[error(
        "{} is damaged at offset {offset}: {problem}. Restore the folder from a backup, or run \
         `slotstream check {}` to see what a repair would lose",
        path.display(),
        path.parent().unwrap_or(path).display()
    )]
    Damaged { path: PathBuf, offset: u64, problem: &'static str },

    #[error("{} has format version {version}, which needs a newer release", path.display())]
    TooNew { path: PathBuf, version: u32 },
}

impl Error {
    /// Whether the same write may succeed once there is more room.
    pub fn is_disk_full(&self) -> bool {
        use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        matches!(self, Self::Io { cause, .. } if matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge))
    }
}

/// Says which file an I/O error concerns.
pub(crate) trait At<T> {
    fn at(self, path: impl Into<PathBuf>) -> Result<T>;

    fn syncing(self, path: impl Into<PathBuf>) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: impl Into<PathBuf>) -> Result<T> {
        self.map_err(|cause| Error::Io { path: path.into(), cause })
    }

    fn syncing(self, path: impl Into<PathBuf>) -> Result<T> {
        self.map_err(|cause| Error::Sync { path: path.into(), cause })
    }
}

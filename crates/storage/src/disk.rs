//! The few things that storage asks of a file system.

use std::fs::{self, DirBuilder, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;

use crate::error::At;
use crate::{Error, Result};

/// One folder. A crash may undo any change of its names since the last [`sync`](Self::sync).
pub trait Disk: Send + Sync {
    /// For messages.
    fn path(&self) -> &Path;

    fn list(&self) -> io::Result<Vec<String>>;

    fn open(&self, name: &str, is_writable: bool) -> io::Result<Arc<dyn File>>;

    /// Replaces any file of that name.
    fn create(&self, name: &str) -> io::Result<Arc<dyn File>>;

    fn rename(&self, from: &str, to: &str) -> io::Result<()>;

    fn remove(&self, name: &str) -> io::Result<()>;

    fn sync(&self) -> io::Result<()>;

    /// Makes a subfolder in which these files outlast their removal here, and syncs it.
    fn keep(&self, subfolder: &str, names: &[String]) -> io::Result<()>;
}

/// A crash may keep any of the sectors written since the last [`sync`](Self::sync), each whole.
pub trait File: Send + Sync {
    fn size(&self) -> io::Result<u64>;

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;

    fn truncate(&self, size: u64) -> io::Result<()>;

    /// Grows the file from its `size` by `count` zeros that have their place on the disk.
    fn allocate(&self, size: u64, count: u64) -> io::Result<()> {
        write_zeros(self, size, count)
    }

    fn sync(&self) -> io::Result<()>;
}

pub(crate) fn write_zeros(file: &(impl File + ?Sized), offset: u64, count: u64) -> io::Result<()> {
    static ZEROS: [u8; 64 << 10] = [0; 64 << 10];
    let end = offset + count;
    let mut starts = (offset..end).step_by(ZEROS.len());
    starts.try_for_each(|at| file.write(at, &ZEROS[..ZEROS.len().min((end - at) as usize)]))
}

/// A real folder.
pub struct Folder {
    path: PathBuf,
    handle: fs::File,
}

impl Folder {
    /// Creates the folder if need be, and keeps other processes out until it is dropped.
    pub fn claim(path: &Path) -> Result<Self> {
        let absolute = std::path::absolute(path).at(path)?;
        let missing = absolute.ancestors().take_while(|folder| !folder.exists()).count();
        DirBuilder::new().recursive(true).mode(0o700).create(path).at(path)?;
        for parent in absolute.ancestors().skip(1).take(missing) {
            fs::File::open(parent).at(parent)?.sync_all().syncing(parent)?;
        }
        let folder = Self::inspect(path)?;
        match folder.handle.try_lock() {
            Ok(()) => Ok(folder),
            Err(TryLockError::WouldBlock) => Err(Error::Locked { path: path.into() }),
            Err(TryLockError::Error(cause)) => Err(cause).at(path),
        }
    }

    /// Opens an existing folder, which a node may be using, to read it.
    pub fn inspect(path: &Path) -> Result<Self> {
        Ok(Self { path: path.into(), handle: fs::File::open(path).at(path)? })
    }
}

impl Disk for Folder {
    fn path(&self) -> &Path {
        &self.path
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        fs::read_dir(&self.path)?.map(|entry| entry.map(name)).collect()
    }

    fn open(&self, name: &str, is_writable: bool) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(fs::File::options().read(true).write(is_writable).open(self.path.join(name))?))
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn File>> {
        let mut options = fs::File::options();
        options.read(true).write(true).create(true).truncate(true).mode(0o600);
        Ok(Arc::new(options.open(self.path.join(name))?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }

    fn keep(&self, subfolder: &str, names: &[String]) -> io::Result<()> {
        let subfolder = self.path.join(subfolder);
        DirBuilder::new().mode(0o700).create(&subfolder)?;
        for name in names {
            let (from, to) = (self.path.join(name), subfolder.join(name));
            fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop))?;
            fs::File::open(to)?.sync_all()?;
        }
        fs::File::open(subfolder)?.sync_all()?;
        self.sync()
    }
}

impl File for fs::File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn allocate(&self, size: u64, count: u64) -> io::Result<()> {
        match fallocate(self, FallocateFlags::empty(), size, count) {
            Err(Errno::OPNOTSUPP) => write_zeros(self, size, count),
            outcome => Ok(outcome?),
        }
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}

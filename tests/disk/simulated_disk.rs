//! A disk that keeps only the promises that POSIX makes.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;
use storage::{Disk, File};

const SECTOR_BYTES: usize = 512;
const ZEROS: Sector = [0; _];

type Sector = [u8; SECTOR_BYTES];
pub type Files = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The process dies in place of an operation.
    Death,
    /// As on Linux, a file's dirty sectors stay readable, count as clean, and are never written.
    FailedSync,
}

#[derive(Clone, Default)]
struct Content {
    size: usize,
    sectors: BTreeMap<usize, Sector>,
}

enum Change {
    Sector(usize, Box<Sector>),
    Size(usize),
}

impl Content {
    fn sector(&self, index: usize) -> &Sector {
        self.sectors.get(&index).unwrap_or(&ZEROS)
    }

    fn apply(&mut self, change: &Change) {
        match *change {
            Change::Sector(index, ref bytes) => _ = self.sectors.insert(index, **bytes),
            Change::Size(size) if size > self.size => self.size = size,
            Change::Size(size) => {
                self.size = size;
                self.sectors.split_off(&size.div_ceil(SECTOR_BYTES));
                if let Some(last) = self.sectors.get_mut(&(size / SECTOR_BYTES)) {
                    last[size % SECTOR_BYTES..].fill(0);
                }
            }
        }
    }

    fn read(&self, offset: usize, buffer: &mut [u8]) {
        buffer.fill(0);
        let end = offset + buffer.len();
        for (index, sector) in self.sectors.range(offset / SECTOR_BYTES..end.div_ceil(SECTOR_BYTES))
        {
            let start = index * SECTOR_BYTES;
            let (from, to) = (start.max(offset), end.min(start + SECTOR_BYTES));
            buffer[from - offset..to - offset].copy_from_slice(&sector[from - start..to - start]);
        }
    }
}

#[derive(Default)]
struct Inode {
    cached: Content,
    stored: Content,
    unsynced: Vec<Change>,
}

impl Inode {
    fn change(&mut self, change: Change) {
        self.cached.apply(&change);
        self.unsynced.push(change);
    }

    fn write(&mut self, mut offset: usize, mut bytes: &[u8]) {
        if offset + bytes.len() > self.cached.size {
            self.change(Change::Size(offset + bytes.len()));
        }
        while !bytes.is_empty() {
            let (index, at) = (offset / SECTOR_BYTES, offset % SECTOR_BYTES);
            let piece = bytes.split_off(..bytes.len().min(SECTOR_BYTES - at)).unwrap();
            if piece != &ZEROS[..piece.len()] || self.cached.sectors.contains_key(&index) {
                let mut sector = Box::new(*self.cached.sector(index));
                sector[at..at + piece.len()].copy_from_slice(piece);
                self.change(Change::Sector(index, sector));
            }
            offset += piece.len();
        }
    }
}

type Names = BTreeMap<String, usize>;
/// Gives names to inodes or takes them away, all at once.
type Naming = Vec<(String, Option<usize>)>;

fn apply_naming(names: &mut Names, naming: Naming) {
    for (name, inode) in naming {
        match inode {
            Some(inode) => names.insert(name, inode),
            None => names.remove(&name),
        };
    }
}

#[derive(Default)]
struct State {
    inodes: Vec<Inode>,
    names: Names,
    stored_names: Names,
    unsynced_names: Vec<Naming>,
    /// Only the handles of this process work.
    process: u64,
    /// Strikes after this many more of the operations that it can strike.
    fault: Option<(Fault, usize)>,
    capacity_bytes: Option<usize>,
}

impl State {
    fn strikes(&mut self, kind: Fault) -> bool {
        if let Some((_, left @ 1..)) = self.fault.as_mut().filter(|(fault, _)| *fault == kind) {
            *left -= 1;
            return false;
        }
        self.fault.take_if(|(fault, _)| *fault == kind).is_some()
    }

    fn name(&mut self, naming: Naming) {
        apply_naming(&mut self.names, naming.clone());
        self.unsynced_names.push(naming);
    }

    fn find(&self, name: &str) -> io::Result<usize> {
        self.names.get(name).copied().ok_or(ErrorKind::NotFound.into())
    }

    fn used_bytes(&self) -> usize {
        self.names.values().map(|&inode| self.inodes[inode].cached.size).sum()
    }
}

/// One process's view of the disk, or one of its open files.
#[derive(Clone, Default)]
pub struct SimulatedDisk {
    state: Arc<Mutex<State>>,
    process: u64,
    inode: usize,
}

impl SimulatedDisk {
    pub fn holding(files: &Files) -> Self {
        let disk = Self::default();
        for (name, bytes) in files {
            let file = disk.create(name).unwrap();
            file.write(0, bytes).and_then(|()| file.sync()).unwrap();
        }
        Disk::sync(&disk).unwrap();
        disk
    }

    pub fn files(&self) -> Files {
        let state = self.state();
        let read = |(name, &inode): (&String, &usize)| {
            let content = &state.inodes[inode].cached;
            let mut bytes = vec![0; content.size];
            content.read(0, &mut bytes);
            (name.clone(), bytes)
        };
        state.names.iter().map(read).collect()
    }

    pub fn arm(&self, fault: Fault, after: usize) {
        self.state().fault = Some((fault, after));
    }

    pub fn is_armed(&self) -> bool {
        self.state().fault.is_some()
    }

    pub fn is_dead(&self) -> bool {
        self.state().process != self.process
    }

    /// Leaves room for this many more bytes, or for any number.
    pub fn leave_room(&self, bytes: Option<usize>) {
        let mut state = self.state();
        state.capacity_bytes = bytes.map(|bytes| state.used_bytes() + bytes);
    }

    /// Ends the process, and makes this the next one's view. The kernel keeps its cache.
    pub fn kill(&mut self) {
        let process = {
            let mut state = self.state();
            (state.process, state.fault) = (state.process + 1, None);
            state.process
        };
        self.process = process;
    }

    /// As [`kill`](Self::kill), and each unsynced change is lost, kept or torn.
    pub fn cut_power(&mut self, rng: &mut Rng) {
        self.kill();
        let state = &mut *self.state();
        let odds = [0, 0, 50, 90][rng.usize(..4)];
        for inode in &mut state.inodes {
            for mut change in inode.unsynced.drain(..) {
                if let Change::Sector(index, bytes) = &mut change
                    && rng.u8(..8) == 0
                {
                    let tear = rng.usize(..SECTOR_BYTES);
                    bytes[tear..].copy_from_slice(&inode.stored.sector(*index)[tear..]);
                }
                if rng.u8(..100) < odds {
                    inode.stored.apply(&change);
                }
            }
            inode.stored.apply(&Change::Size(inode.stored.size));
            inode.cached = inode.stored.clone();
        }
        for naming in state.unsynced_names.drain(..).filter(|_| rng.bool()) {
            apply_naming(&mut state.stored_names, naming);
        }
        state.names = state.stored_names.clone();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn operate(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        if state.process == self.process && state.strikes(Fault::Death) {
            state.process += 1;
        }
        if state.process == self.process { Ok(state) } else { Err(io::Error::other("dead")) }
    }
}

impl Disk for SimulatedDisk {
    fn path(&self) -> &Path {
        Path::new("data")
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self
            .operate()?
            .names
            .keys()
            .map(|name| name.split('/').next().unwrap().into())
            .collect())
    }

    fn open(&self, name: &str, _: bool) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(Self { inode: self.operate()?.find(name)?, ..self.clone() }))
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn File>> {
        let mut state = self.operate()?;
        let inode = state.find(name).unwrap_or(state.inodes.len());
        if inode == state.inodes.len() {
            state.inodes.push(Inode::default());
            state.name(vec![(name.into(), Some(inode))]);
        }
        state.inodes[inode].change(Change::Size(0));
        Ok(Arc::new(Self { inode, ..self.clone() }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.operate()?;
        let inode = state.find(from)?;
        state.name(vec![(from.into(), None), (to.into(), Some(inode))]);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.operate()?;
        state.find(name).map(|_| state.name(vec![(name.into(), None)]))
    }

    fn sync(&self) -> io::Result<()> {
        let state = &mut *self.operate()?;
        if state.strikes(Fault::FailedSync) {
            return Err(io::Error::other("input/output error"));
        }
        state.unsynced_names.clear();
        state.stored_names = state.names.clone();
        Ok(())
    }

    fn keep(&self, subfolder: &str, names: &[String]) -> io::Result<()> {
        for name in names {
            let mut state = self.operate()?;
            let inode = state.find(name)?;
            state.name(vec![(format!("{subfolder}/{name}"), Some(inode))]);
        }
        Disk::sync(self)
    }
}

impl File for SimulatedDisk {
    fn size(&self) -> io::Result<u64> {
        Ok(self.operate()?.inodes[self.inode].cached.size as u64)
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let state = self.operate()?;
        let content = &state.inodes[self.inode].cached;
        if !buffer.is_empty() && offset as usize + buffer.len() > content.size {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        content.read(offset as usize, buffer);
        Ok(())
    }

    /// A full disk takes the part that fits.
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.operate()?;
        let room = state.capacity_bytes.map(|capacity| capacity.saturating_sub(state.used_bytes()));
        let inode = &mut state.inodes[self.inode];
        let limit = room.map_or(usize::MAX, |room| inode.cached.size + room);
        let fitting = bytes.len().min(limit.saturating_sub(offset as usize));
        if fitting > 0 {
            inode.write(offset as usize, &bytes[..fitting]);
        }
        if fitting == bytes.len() { Ok(()) } else { Err(ErrorKind::StorageFull.into()) }
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.operate()?.inodes[self.inode].change(Change::Size(size as usize));
        Ok(())
    }

    fn allocate(&self, size: u64, count: u64) -> io::Result<()> {
        self.write(size + count - 1, &[0])
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.operate()?;
        let fails = state.strikes(Fault::FailedSync);
        let Inode { stored, unsynced, .. } = &mut state.inodes[self.inode];
        if fails {
            unsynced.retain(|change| matches!(change, Change::Size(_)));
            return Err(io::Error::other("input/output error"));
        }
        unsynced.drain(..).for_each(|change| stored.apply(&change));
        Ok(())
    }
}

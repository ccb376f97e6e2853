//! `slotstream journal`: the journals as readable commands.

use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use keyspace::record::{self, Scratch};
use storage::{Error, Folder};

#[derive(Args)]
pub struct Options {
    /// The data folder. A node may be using it.
    dir: PathBuf,
}

pub fn run(options: &Options) -> Result<()> {
    let (out, (path, db, scratch)) = (BufWriter::new(io::stdout().lock()), Default::default());
    let mut printer = Printer { out, path, db, scratch };
    let printed = printer.print_folder(&options.dir);
    match printed.and(printer.out.flush().map_err(unwritable)) {
        Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => Ok(outcome?),
    }
}

struct Printer<W> {
    out: W,
    /// The file and the database of the last record.
    path: PathBuf,
    db: usize,
    scratch: Scratch,
}

impl<W: Write> Printer<W> {
    fn print_folder(&mut self, dir: &Path) -> storage::Result {
        let print = |path: &Path, offset, records: &[u8]| self.print_frame(path, offset, records);
        match storage::read_journals(&Folder::inspect(dir)?, print)? {
            Some(tail) if tail.torn_bytes > 0 => {
                let (bytes, end) = (tail.torn_bytes, tail.end);
                writeln!(self.out, "# {bytes} uncommitted bytes at offset {end}")
                    .map_err(unwritable)
            }
            _ => Ok(()),
        }
    }

    fn print_frame(&mut self, path: &Path, offset: u64, records: &[u8]) -> storage::Result {
        let senseless =
            |_| Error::Damaged { path: path.into(), offset, problem: "a record makes no sense" };
        if self.path != path {
            self.path = path.into();
            let name = path.file_name().unwrap_or_default().display();
            writeln!(self.out, "# {name}").map_err(unwritable)?;
        }
        writeln!(self.out, "# frame at offset {offset}").map_err(unwritable)?;
        for record in record::split(records) {
            let record = record.map_err(senseless)?;
            let command = record.describe(&mut self.scratch).map_err(senseless)?;
            if std::mem::replace(&mut self.db, record.db()) != self.db {
                writeln!(self.out, "SELECT {}", self.db).map_err(unwritable)?;
            }
            writeln!(self.out, "{command}").map_err(unwritable)?;
        }
        Ok(())
    }
}

fn unwritable(cause: io::Error) -> Error {
    Error::Io { path: "standard output".into(), cause }
}

//! The list of an append-only folder's files.
//!
//! ```text
//! file appendonly.aof.2.base.rdb seq 2 type b
//! file appendonly.aof.2.incr.aof seq 2 type i
//! ```

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

const MAX_BYTES: u64 = 1 << 20;

/// The files that `path` stands for, in the order of loading.
pub(crate) fn files(path: &Path) -> Result<Vec<PathBuf>> {
    let manifest = match path {
        _ if path.is_dir() => find_in(path)?,
        _ if is_manifest(path) => path.into(),
        _ => return Ok(vec![path.into()]),
    };
    let mut text = Vec::new();
    File::open(&manifest)?.take(MAX_BYTES + 1).read_to_end(&mut text)?;
    ensure!(text.len() as u64 <= MAX_BYTES, "the manifest is too long");
    let (mut files, mut increments) = (Vec::new(), Vec::new());
    for (number, line) in (1..).zip(text.split(|&byte| byte == b'\n')) {
        if line.trim_ascii().is_empty() || line.starts_with(b"#") {
            continue;
        }
        match parse(line).with_context(|| format!("line {number} of the manifest is malformed"))? {
            (name, b'b') if files.is_empty() => files.push(manifest.with_file_name(name)),
            (name, b'i') => increments.push(manifest.with_file_name(name)),
            // History, which a rewrite has replaced.
            (_, b'h') => {}
            _ => bail!("line {number} of the manifest has a second base or an unknown type"),
        }
    }
    files.append(&mut increments);
    ensure!(!files.is_empty(), "the manifest lists no files");
    Ok(files)
}

/// A rewrite that is under way keeps a second manifest under a temporary name.
fn is_manifest(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    name.ends_with(b".manifest") && !name.starts_with(b"temp-")
}

fn find_in(folder: &Path) -> Result<PathBuf> {
    let paths = fs::read_dir(folder)?.map(|entry| entry.map(|entry| entry.path()));
    let mut paths = paths.collect::<Result<Vec<_>, _>>()?;
    paths.retain(|path| is_manifest(path));
    ensure!(paths.len() < 2, "the folder has several manifests; name the one to import");
    paths.pop().context("the folder has no manifest; name an RDB file or an append-only folder")
}

/// A file's name, which must lie within the folder, and its type.
fn parse(line: &[u8]) -> Option<(PathBuf, u8)> {
    let words = resp::split_line(line).ok()?;
    let words = words.words();
    let field = |name: &[u8]| {
        let at = (0..words.len()).step_by(2).find(|&at| words.at(at).eq_ignore_ascii_case(name));
        words.get(at? + 1)
    };
    let (name, &[kind]) = (field(b"file")?, field(b"type")?) else { return None };
    (!name.contains(&b'/')).then(|| (OsStr::from_bytes(name).into(), kind))
}

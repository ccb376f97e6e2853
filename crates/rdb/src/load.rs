//! Loads an RDB file: a header, then keys with opcodes between them, then a checksum.

use std::io::Read;

use keyspace::{DATABASE_COUNT, Keyspace, Millis};

use crate::error::{Error, Problem, Result, quote, require};
use crate::input::Input;
use crate::inserter::Inserter;
use crate::{Dialect, checksum_agrees, opcode, value};

const SIGNATURES: [&[u8]; 2] = [b"REDIS", b"VALKEY"];
/// The signature and the version's digits.
pub const HEADER_BYTES: usize = 9;

/// Whether a file that starts with these bytes claims to be RDB.
pub fn is_rdb(start: &[u8]) -> bool {
    SIGNATURES.iter().any(|signature| start.starts_with(signature))
}

/// Adds the keys at the start of `source`, which has `size` bytes, to a node's shards. Expired keys
/// are added too, since commands that follow may save them. The sources of function libraries
/// go to `libraries`, unchecked. Returns where the RDB data ends.
pub fn load(
    source: &mut dyn Read,
    size: u64,
    shards: &mut [Box<Keyspace>],
    libraries: &mut Vec<Vec<u8>>,
) -> std::result::Result<u64, Error> {
    let mut input = Input::new(source, size);
    let outcome = read_header(&mut input)
        .and_then(|dialect| read_keys(&mut input, dialect, shards, libraries));
    let offset = input.offset();
    outcome.map(|()| offset).map_err(|problem| Error { offset, problem })
}

fn read_header(input: &mut Input) -> Result<Dialect> {
    let header = input.array::<HEADER_BYTES>()?;
    let digits = SIGNATURES.iter().find_map(|signature| header.strip_prefix(*signature));
    let version = digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
    let version = version.ok_or(Problem::Damaged("the header isn't RDB's"))?;
    Dialect::of(version).ok_or_else(|| unsupported(format!("the file has RDB version {version}")))
}

fn unsupported(what: impl Into<String>) -> Problem {
    Problem::Unsupported(what.into())
}

fn read_keys(
    input: &mut Input,
    dialect: Dialect,
    shards: &mut [Box<Keyspace>],
    libraries: &mut Vec<Vec<u8>>,
) -> Result {
    let (mut db, mut deadline, mut key, mut buffer) = (0, None, Vec::new(), Vec::new());
    let mut inserter = Inserter::new(shards);
    loop {
        match input.byte()? {
            opcode::END => break,
            opcode::DATABASE => match input.number()? {
                number if number < DATABASE_COUNT as u64 => db = number as usize,
                number => return Err(unsupported(format!("the file uses database {number}"))),
            },
            opcode::DEADLINE_MS => deadline = Some(input.time()?),
            opcode::DEADLINE_SECONDS => {
                deadline = Some(1000 * Millis::from(i32::from_le_bytes(input.array()?)));
            }
            // These describe the server that wrote the file, and hold no data.
            opcode::PROPERTY => (0..2).try_for_each(|_| input.string(&mut buffer).map(drop))?,
            opcode::DATABASE_SIZES => (0..2).try_for_each(|_| input.number().map(drop))?,
            opcode::SLOT_SIZES => (0..3).try_for_each(|_| input.number().map(drop))?,
            opcode::IDLE_TIME => _ = input.number()?,
            opcode::FREQUENCY => _ = input.byte()?,
            opcode::FUNCTION => libraries.push(input.string(&mut buffer)?.to_vec()),
            opcode::EARLY_FUNCTION => {
                return Err(unsupported("the file holds a function of a pre-release of Redis 7"));
            }
            opcode::MODULE_DATA => {
                let name = module_name(input.number()?);
                return Err(unsupported(format!("the file holds data of the module {name}")));
            }
            opcode::KEY_METADATA if dialect == Dialect::Valkey => {
                return Err(unsupported("the file holds an unfinished slot migration"));
            }
            opcode::KEY_METADATA => {
                pass_metadata(input, &mut buffer)?;
                input.byte()?;
                let key = quote(input.string(&mut key)?);
                return Err(unsupported(format!("the key {key} has a module's metadata")));
            }
            kind => {
                let key = input.string(&mut key)?;
                let value = value::read(input, (kind, dialect), key, &mut buffer)?;
                // To Redis, -1 is no deadline.
                let deadline = deadline.take().filter(|&ms| ms != -1).map(|ms| ms.max(0));
                inserter.add(db, key, value, deadline)?;
            }
        }
    }
    inserter.finish()?;
    let computed = input.checksum();
    let stored = u64::from_le_bytes(input.array()?);
    require(checksum_agrees(stored, computed), "the checksum doesn't match")
}

/// Nine letters of six bits each lie above a version of ten.
fn module_name(id: u64) -> String {
    const LETTERS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    (0..9).rev().map(|place| char::from(LETTERS[(id >> (10 + 6 * place)) as usize % 64])).collect()
}

/// Moves on to the key that the metadata is about. Each module's part is a name and tagged items.
fn pass_metadata(input: &mut Input, buffer: &mut Vec<u8>) -> Result {
    for _ in 0..input.number()? {
        input.array::<4>()?;
        loop {
            match input.number()? {
                0 => break,
                1 | 2 => _ = input.number()?,
                3 => _ = input.array::<4>()?,
                4 => _ = input.array::<8>()?,
                5 => _ = input.string(buffer)?,
                _ => return Err(Problem::Damaged("a key's metadata is malformed")),
            }
        }
    }
    Ok(())
}

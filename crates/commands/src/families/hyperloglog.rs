//! HyperLogLog: estimates of how many distinct elements were added, in strings that Redis can read.
//!
//! ```text
//! "HYLL" | 0 for dense or 1 for sparse | 3 zeros | cached count u64 | 16,384 registers
//! ```
//!
//! The top bit of the count says that it is out of date.

mod dense;
mod estimate;
mod sparse;

use keyspace::{Db, Effect, Entry, Event, event};
use resp::Reply;

use crate::command::commands;
use crate::key_spec::{every, key};
use crate::{Args, Command, Error, Find, KeySpec, Result};

pub const ALL: &[&[Command]] = &[COMMANDS];

const REGISTER_COUNT: usize = 1 << 14;
const HEADER_BYTES: usize = 16;
const FORM_AT: usize = 4;
const COUNT_AT: usize = 8;
const STALE_AT: usize = 15;
const STALE: u8 = 0x80;
const EMPTY: &[u8] = b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\x80\x7f\xff";

const PFADD: &Event = event!(STRING "pfadd");
const CORRUPT: Error = Error::new("INVALIDOBJ Corrupted HLL object detected");

type Registers = [u8; REGISTER_COUNT];

commands! {
    /// Adds elements to an estimate, and returns 1 if that may have changed it.
    "pfadd" "key [element...]" {
        arity: -2, flags: [Write, DenyOom, Fast], keys: [key(1, "RW insert")], run: Data(pfadd)
    }

    /// Estimates how many distinct elements the keys have between them, to about 0.8%.
    "pfcount" "key..." {
        arity: -2, flags: [Readonly, MayWrite], keys: [every(1, "RW access")], run: Data(pfcount)
    }

    /// Adds all elements of the sources to the destination.
    "pfmerge" "destination [source...]" {
        arity: -2,
        flags: [Write, DenyOom],
        keys: [key(1, "RW access insert"), KeySpec { find: Find::Rest { first: 2, step: 1 }, access: "RO access" }],
        run: Data(pfmerge),
    }
}

/// A string whose header has been checked.
#[derive(Clone, Copy)]
struct Sketch<'a>(&'a [u8]);

impl<'a> Sketch<'a> {
    fn of(entry: &'a Entry) -> Result<Option<Self>> {
        let Some(text) = entry.string()?.map(|text| text.as_bytes()) else { return Ok(None) };
        match (text.strip_prefix(b"HYLL"), text.len().checked_sub(HEADER_BYTES)) {
            (Some([0, ..]), Some(dense::BYTES)) | (Some([1, ..]), Some(_)) => Ok(Some(Self(text))),
            _ => Err(Error::new("WRONGTYPE Key is not a valid HyperLogLog string value.")),
        }
    }

    fn is_dense(self) -> bool {
        self.0[FORM_AT] == 0
    }

    fn body(self) -> &'a [u8] {
        &self.0[HEADER_BYTES..]
    }

    /// Raises each register to this sketch's.
    fn merge_into(self, registers: &mut Registers) -> Result {
        if self.is_dense() {
            dense::merge(self.body(), registers);
            return Ok(());
        }
        sparse::merge(self.body(), registers).ok_or(CORRUPT)
    }

    fn estimate(self) -> Result<u64> {
        let tally = if self.is_dense() {
            Some(dense::tally(self.body()))
        } else {
            sparse::tally(self.body())
        };
        Ok(tally.ok_or(CORRUPT)?.cardinality())
    }
}

/// Returns whether the register was lower. The key holds a sketch.
fn raise(entry: &mut Entry, index: usize, value: u8) -> Result<bool> {
    let sketch = Sketch::of(entry)?.expect("it exists");
    if sketch.is_dense() {
        let Some((at, bytes)) = dense::raise(sketch.body(), index, value) else { return Ok(false) };
        entry.apply(Effect::Overwrite { offset: HEADER_BYTES + at, bytes: &bytes });
        return Ok(true);
    }
    match sparse::raise(sketch.body(), index, value).ok_or(CORRUPT)? {
        sparse::Raised::Already => return Ok(false),
        sparse::Raised::By { at, removed, bytes } => {
            entry.apply(Effect::Splice { offset: HEADER_BYTES + at, removed, bytes: &bytes });
        }
        sparse::Raised::Outgrown => {
            let mut registers = [0; REGISTER_COUNT];
            sketch.merge_into(&mut registers)?;
            registers[index] = value;
            store_dense(entry, &registers)?;
        }
    }
    Ok(true)
}

fn store_dense(entry: &mut Entry, registers: &Registers) -> Result {
    let mut value = Sketch::of(entry)?.expect("it exists").0[..HEADER_BYTES].to_vec();
    value[FORM_AT] = 0;
    dense::pack(registers, &mut value);
    entry.apply(Effect::Set { value: &value, deadline: entry.deadline() });
    Ok(())
}

fn create_if_missing(entry: &mut Entry) -> Result<bool> {
    let is_missing = Sketch::of(entry)?.is_none();
    if is_missing {
        entry.apply(Effect::Set { value: EMPTY, deadline: None });
    }
    Ok(is_missing)
}

fn mark_stale(entry: &mut Entry) -> Result {
    let byte = Sketch::of(entry)?.expect("it exists").0[STALE_AT];
    if byte & STALE == 0 {
        entry.apply(Effect::Overwrite { offset: STALE_AT, bytes: &[byte | STALE] });
    }
    Ok(())
}

fn pfadd(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let mut entry = db.entry(args.bytes()?).named(PFADD);
    let mut has_changed = create_if_missing(&mut entry)?;
    for (index, value) in args.map(estimate::observe) {
        if raise(&mut entry, index, value)? && !std::mem::replace(&mut has_changed, true) {
            mark_stale(&mut entry)?;
        }
    }
    reply.count(has_changed.into());
    Ok(())
}

fn pfcount(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    if args.remaining() > 1 {
        let (registers, _) = union(db, args)?;
        reply.integer(estimate::Tally::of(&registers).cardinality() as i64);
        return Ok(());
    }
    let may_cache = !db.is_read_only();
    let mut entry = db.read(args.bytes()?).named(Event::SILENT);
    let count = match Sketch::of(&entry)? {
        None => 0,
        Some(Sketch(text)) if text[STALE_AT] & STALE == 0 => {
            u64::from_le_bytes(*text[COUNT_AT..].first_chunk().expect("a whole header"))
        }
        Some(sketch) => {
            let count = sketch.estimate()?;
            if may_cache {
                entry.apply(Effect::Overwrite { offset: COUNT_AT, bytes: &count.to_le_bytes() });
            }
            count
        }
    };
    reply.integer(count as i64);
    Ok(())
}

/// Also returns whether any of them is dense.
fn union(db: &mut Db, keys: Args) -> Result<(Box<Registers>, bool)> {
    let (mut registers, mut has_dense) = (Box::new([0; REGISTER_COUNT]), false);
    for key in keys {
        if let Some(sketch) = Sketch::of(&db.read(key))? {
            has_dense |= sketch.is_dense();
            sketch.merge_into(&mut registers)?;
        }
    }
    Ok((registers, has_dense))
}

fn pfmerge(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (registers, has_dense) = union(db, args)?;
    let mut entry = db.entry(args.bytes()?).named(PFADD);
    create_if_missing(&mut entry)?;
    match sparse::pack(&registers).filter(|_| !has_dense) {
        Some(body) => {
            let removed = Sketch::of(&entry)?.expect("it exists").body().len();
            entry.apply(Effect::Splice { offset: HEADER_BYTES, removed, bytes: &body });
        }
        None => store_dense(&mut entry, &registers)?,
    }
    mark_stale(&mut entry)?;
    reply.ok();
    Ok(())
}

//! Strings as arrays of bits. Bit 0 is the highest of the first byte.

mod combine;
mod fields;
mod search;

use keyspace::{Db, Effect, Event, event};
use resp::{MAX_BULK_BYTES, Reply, parse_integer};

use crate::command::commands;
use crate::key_spec::key;
use crate::{Args, Command, Error, Result};

pub const ALL: &[&[Command]] = &[COMMANDS, search::COMMANDS, combine::COMMANDS, fields::COMMANDS];

const SETBIT: &Event = event!(STRING "setbit");

commands! {
    /// Returns one bit. Those past the end are 0.
    "getbit" "key offset" {
        arity: 3, flags: [Readonly, Fast], keys: [key(1, "RO access")], run: Data(getbit)
    }

    /// Sets one bit, padding the string with zeros, and returns what it was.
    "setbit" "key offset bit" {
        arity: 4, flags: [Write, DenyOom], keys: [key(1, "RW access update")], run: Data(setbit)
    }
}

/// A number of units of `unit_bits`, in bits.
fn bit_offset(word: &[u8], unit_bits: u32) -> Result<usize> {
    let units = parse_integer(word).and_then(|units| usize::try_from(units).ok());
    let bits = units.and_then(|units| units.checked_mul(unit_bits as usize));
    let bits = bits.filter(|bits| bits / 8 < MAX_BULK_BYTES);
    bits.ok_or(Error::new("ERR bit offset is not an integer or out of range"))
}

fn getbit(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, offset) = (args.bytes()?, bit_offset(args.bytes()?, 1)?);
    let byte = db.read(key).string()?.and_then(|text| text.get(offset / 8).copied());
    reply.count(usize::from(byte.unwrap_or(0) << (offset % 8) >> 7));
    Ok(())
}

fn setbit(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, offset) = (args.bytes()?, bit_offset(args.bytes()?, 1)?);
    let is_set = args.choice(&[("0", false), ("1", true)]);
    let is_set = is_set.ok_or(Error::new("ERR bit is not an integer or out of range"))?;
    let (mut entry, mask) = (db.entry(key).named(SETBIT), 0x80 >> (offset % 8));
    let old = entry.string()?.and_then(|text| text.get(offset / 8).copied());
    let new = old.unwrap_or(0) & !mask | if is_set { mask } else { 0 };
    if old != Some(new) {
        entry.apply(Effect::Overwrite { offset: offset / 8, bytes: &[new] });
    }
    reply.count(usize::from(old.unwrap_or(0) & mask != 0));
    Ok(())
}

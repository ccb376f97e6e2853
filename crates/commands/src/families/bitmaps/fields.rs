//! BITFIELD: integers of any width, at any bit offset.

use keyspace::{Db, Effect, Entry};
use resp::{MAX_BULK_BYTES, Reply, parse_integer};
use smallvec::SmallVec;

use super::{SETBIT, bit_offset};
use crate::command::commands;
use crate::key_spec::key;
use crate::{Args, Error, Result};

commands! {
    /// Reads, sets and adds to integers such as `u8` or `i5`. An offset after `#` counts in fields.
    "bitfield" "key [GET type offset | SET type offset value | INCRBY type offset amount | \
                OVERFLOW <WRAP | SAT | FAIL>]..." {
        arity: -2,
        flags: [Write, DenyOom],
        keys: [key(1, "RW access update variable_flags")],
        run: Data(|db, args, reply| bitfield(db, args, reply, true)),
    }

    /// The part of BITFIELD that only reads.
    "bitfield_ro" "key [GET type offset]..." {
        arity: -2,
        flags: [Readonly, Fast],
        keys: [key(1, "RO access")],
        run: Data(|db, args, reply| bitfield(db, args, reply, false)),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

#[derive(Clone, Copy)]
enum Action {
    Get,
    Set(i64, Overflow),
    Add(i64, Overflow),
}

#[derive(Clone, Copy)]
struct Field {
    offset: usize,
    bits: u32,
    is_signed: bool,
}

impl Field {
    fn parse(args: &mut Args) -> Result<Self> {
        let (is_signed, bits) = match args
            .bytes()?
            .split_first()
            .map(|(sign, bits)| (sign, parse_integer(bits)))
        {
            Some((b'i', Some(bits @ 1..=64))) => (true, bits as u32),
            Some((b'u', Some(bits @ 1..=63))) => (false, bits as u32),
            _ => {
                return Err(Error::new(
                    "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.",
                ));
            }
        };
        let offset = match args.bytes()? {
            [b'#', fields @ ..] => bit_offset(fields, bits)?,
            offset => bit_offset(offset, 1)?,
        };
        Ok(Self { offset, bits, is_signed })
    }

    fn end_byte(self) -> usize {
        (self.offset + self.bits as usize).div_ceil(8)
    }

    /// The 16 bytes from the field's first on, and how many bits of them follow the field.
    fn window(self, entry: &Entry) -> Result<(u128, u32)> {
        let (mut window, text) = ([0; 16], entry.string()?);
        let bytes =
            text.as_deref().and_then(|text| text.get(self.offset / 8..)).unwrap_or_default();
        window.iter_mut().zip(bytes).for_each(|(copy, byte)| *copy = *byte);
        Ok((u128::from_be_bytes(window), u128::BITS - self.offset as u32 % 8 - self.bits))
    }

    /// The value of the field whose bits are the lowest of `number`.
    fn wrap(self, number: i128) -> i64 {
        let (unused, high) = (i128::BITS - self.bits, number << (i128::BITS - self.bits));
        if self.is_signed { (high >> unused) as i64 } else { (high as u128 >> unused) as i64 }
    }

    fn fit(self, number: i128, overflow: Overflow) -> Option<i64> {
        let max = (1 << (self.bits - u32::from(self.is_signed))) - 1;
        let nearest = number.clamp(if self.is_signed { -max - 1 } else { 0 }, max);
        match overflow {
            Overflow::Wrap => Some(self.wrap(number)),
            _ => (overflow == Overflow::Saturate || nearest == number).then_some(nearest as i64),
        }
    }

    fn run(self, action: Action, entry: &mut Entry) -> Result<Option<i64>> {
        let (window, shift) = self.window(entry)?;
        let old = self.wrap((window >> shift) as i128);
        let new = match action {
            Action::Get => return Ok(Some(old)),
            // A negative number is a huge one to an unsigned field.
            Action::Set(value, overflow) if !self.is_signed => {
                self.fit((value as u64).into(), overflow)
            }
            Action::Set(value, overflow) => self.fit(value.into(), overflow),
            Action::Add(amount, overflow) => {
                self.fit(i128::from(old) + i128::from(amount), overflow)
            }
        };
        if let Some(new) = new.filter(|&new| new != old) {
            let flipped = (old ^ new) as u128 & ((1 << self.bits) - 1);
            let (bytes, offset) = ((window ^ flipped << shift).to_be_bytes(), self.offset / 8);
            entry.apply(Effect::Overwrite { offset, bytes: &bytes[..self.end_byte() - offset] });
        }
        Ok(if let Action::Set(..) = action { new.and(Some(old)) } else { new })
    }
}

fn bitfield(db: &mut Db, mut args: Args, reply: &mut Reply, may_write: bool) -> Result {
    let (key, mut overflow, mut steps) = (args.bytes()?, Overflow::Wrap, SmallVec::<[_; 4]>::new());
    while args.remaining() > 0 {
        if args.option("OVERFLOW", 1) {
            let kinds =
                [("WRAP", Overflow::Wrap), ("SAT", Overflow::Saturate), ("FAIL", Overflow::Fail)];
            overflow =
                args.choice(&kinds).ok_or(Error::new("ERR Invalid OVERFLOW type specified"))?;
        } else if args.option("GET", 2) {
            steps.push((Field::parse(&mut args)?, Action::Get));
        } else if args.option("SET", 3) {
            steps.push((Field::parse(&mut args)?, Action::Set(args.integer()?, overflow)));
        } else if args.option("INCRBY", 3) {
            steps.push((Field::parse(&mut args)?, Action::Add(args.integer()?, overflow)));
        } else {
            return Err(Error::SYNTAX);
        }
    }
    let written = steps.iter().filter(|(_, action)| !matches!(action, Action::Get));
    let end = written.map(|(field, _)| field.end_byte()).max();
    if end.is_some() && !may_write {
        return Err(Error::new("ERR BITFIELD_RO only supports the GET subcommand"));
    } else if end > Some(MAX_BULK_BYTES) {
        return Err(Error::new("ERR bit offset is not an integer or out of range"));
    }
    let mut entry = if end.is_some() { db.entry(key).named(SETBIT) } else { db.read(key) };
    entry.string()?;
    reply.array(steps.len());
    for (field, action) in steps {
        match field.run(action, &mut entry)? {
            Some(number) => reply.integer(number),
            None => reply.null(),
        }
    }
    // The string reaches every field that was to be written, even if it stayed as it was.
    let length = entry.string()?.map_or(0, |text| text.len());
    if let Some(offset) = end.filter(|&end| end > length) {
        entry.apply(Effect::Overwrite { offset, bytes: &[] });
    }
    Ok(())
}

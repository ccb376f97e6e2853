//! Strings as numbers.

use keyspace::{Db, Effect, event};
use resp::Reply;

use crate::args::integer;
use crate::command::commands;
use crate::key_spec::key;
use crate::long_double::LongDouble;
use crate::{Args, Error, KeySpec, Result};

const COUNTER: KeySpec = key(1, "RW access update");

commands! {
    /// Adds one to an integer, which starts at 0, and returns the result.
    "incr" "key" {
        arity: 2,
        flags: [Write, DenyOom, Fast],
        keys: [COUNTER],
        run: Data(|db, mut args, reply| add(db, args.bytes()?, 1, reply)),
    }

    /// Takes one from an integer, which starts at 0, and returns the result.
    "decr" "key" {
        arity: 2,
        flags: [Write, DenyOom, Fast],
        keys: [COUNTER],
        run: Data(|db, mut args, reply| add(db, args.bytes()?, -1, reply)),
    }

    /// Adds an amount to an integer, and returns the result.
    "incrby" "key amount" {
        arity: 3,
        flags: [Write, DenyOom, Fast],
        keys: [COUNTER],
        run: Data(|db, mut args, reply| add(db, args.bytes()?, args.integer()?, reply)),
    }

    /// Takes an amount from an integer, and returns the result.
    "decrby" "key amount" {
        arity: 3, flags: [Write, DenyOom, Fast], keys: [COUNTER], run: Data(decrby)
    }

    /// Adds an amount to a decimal number, and returns the result.
    "incrbyfloat" "key amount" {
        arity: 3, flags: [Write, DenyOom, Fast], keys: [COUNTER], run: Data(incrbyfloat)
    }
}

fn add(db: &mut Db, key: &[u8], amount: i64, reply: &mut Reply) -> Result {
    let mut entry = db.entry(key).named(event!(STRING "incrby"));
    let old = entry.string()?.map_or(Ok(0), |text| integer(&text))?;
    let new =
        old.checked_add(amount).ok_or(Error::new("ERR increment or decrement would overflow"))?;
    let deadline = entry.deadline();
    entry.apply(Effect::Set { value: itoa::Buffer::new().format(new).as_bytes(), deadline });
    reply.integer(new);
    Ok(())
}

fn decrby(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, amount) = (args.bytes()?, args.integer()?);
    add(db, key, amount.checked_neg().ok_or(Error::new("ERR decrement would overflow"))?, reply)
}

fn incrbyfloat(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let float =
        |text: &[u8]| LongDouble::parse(text).ok_or(Error::new("ERR value is not a valid float"));
    let mut entry = db.entry(args.bytes()?).named(event!(STRING "incrbyfloat"));
    let old = entry.string()?.map_or(Ok(LongDouble::default()), |text| float(&text))?;
    let new = old.checked_add(float(args.bytes()?)?);
    let new = new.ok_or(Error::new("ERR increment would produce NaN or Infinity"))?.to_text();
    entry.apply(Effect::Set { value: new.as_bytes(), deadline: entry.deadline() });
    reply.bulk(new);
    Ok(())
}

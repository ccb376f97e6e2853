//! Reading strings, and changing parts of them.

use keyspace::{Db, Effect, event};
use resp::{MAX_BULK_BYTES, Reply};

use super::{reply_slice, reply_value};
use crate::command::commands;
use crate::expiry::{TimeUnit, expire_at};
use crate::key_spec::{every, key};
use crate::{Args, Error, Result};

commands! {
    /// Returns a key's string, or null.
    "get" "key" { arity: 2, flags: [Readonly, Fast], keys: [key(1, "RO access")], run: Data(get) }

    /// Returns each key's string, with null where there is none.
    "mget" "key..." {
        arity: -2,
        flags: [Readonly, Fast],
        keys: [every(1, "RO access")],
        split: Concat,
        run: Data(mget),
    }

    /// Returns a key's string and deletes the key.
    "getdel" "key" {
        arity: 2, flags: [Write, Fast], keys: [key(1, "RW access delete")], run: Data(getdel)
    }

    /// Returns a key's string, and sets or clears its deadline.
    "getex" "key [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | PERSIST]" {
        arity: -2, flags: [Write, Fast], keys: [key(1, "RW access update")], run: Data(getex)
    }

    /// Returns a string's length in bytes.
    "strlen" "key" { arity: 2, flags: [Readonly, Fast], keys: [key(1, "RO")], run: Data(strlen) }

    /// Returns the bytes from one offset through another. Negative offsets count from the end.
    "getrange" "key start end" {
        arity: 4, flags: [Readonly], keys: [key(1, "RO access")], run: Data(getrange)
    }

    /// An older name for GETRANGE.
    "substr" "key start end" {
        arity: 4, flags: [Readonly], keys: [key(1, "RO access")], run: Data(getrange)
    }

    /// Writes bytes into a string at an offset, padding with zeros, and returns the new length.
    "setrange" "key offset value" {
        arity: 4, flags: [Write, DenyOom], keys: [key(1, "RW update")], run: Data(setrange)
    }

    /// Adds bytes to the end of a string, and returns the new length.
    "append" "key value" {
        arity: 3, flags: [Write, DenyOom, Fast], keys: [key(1, "RW insert")], run: Data(append)
    }
}

fn get(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    reply_value(reply, db.read(args.bytes()?).string()?);
    Ok(())
}

fn mget(db: &mut Db, args: Args, reply: &mut Reply) -> Result {
    reply.array(args.remaining());
    args.for_each(|key| reply_value(reply, db.read(key).string().unwrap_or(None)));
    Ok(())
}

fn getdel(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let mut entry = db.read(args.bytes()?);
    reply_value(reply, entry.string()?);
    entry.delete();
    Ok(())
}

fn getex(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, now) = (args.bytes()?, db.now());
    let (mut persist, mut expiry) = (false, None);
    while args.remaining() > 0 {
        if expiry.is_none() && args.flag("PERSIST") {
            persist = true;
            continue;
        }
        let fits = |unit: &TimeUnit| !persist && expiry.is_none_or(|(other, _)| other == *unit);
        let unit = args.choice(TimeUnit::KEYWORDS).filter(fits).ok_or(Error::SYNTAX)?;
        expiry = Some((unit, args.bytes()?));
    }
    let mut entry = db.read(key);
    reply_value(reply, entry.string()?);
    if let Some((unit, amount)) = expiry.filter(|_| entry.exists()) {
        expire_at(&mut entry, unit.positive_deadline(amount, now, "getex")?, now);
    } else if persist && entry.deadline().is_some() {
        entry.apply(Effect::Expire(None));
    }
    Ok(())
}

fn strlen(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    reply.count(db.read(args.bytes()?).string()?.map_or(0, |text| text.len()));
    Ok(())
}

fn getrange(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, first, last) = (args.bytes()?, args.integer()?, args.integer()?);
    let entry = db.read(key);
    match entry.string()? {
        Some(text) if !(last < first && first < 0) => {
            let length = text.len() as i64;
            let offset = |index: i64| if index < 0 { (length + index).max(0) } else { index };
            let end = offset(last).saturating_add(1).min(length);
            reply_slice(reply, text, offset(first).min(end) as usize..end as usize);
        }
        _ => reply.bulk(""),
    }
    Ok(())
}

fn setrange(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, offset, bytes) = (args.bytes()?, args.integer()?, args.bytes()?);
    let offset = usize::try_from(offset).map_err(|_| Error::new("ERR offset is out of range"))?;
    let mut entry = db.entry(key);
    let mut length = entry.string()?.map_or(0, |text| text.len());
    if !bytes.is_empty() {
        length = length.max(end_of(offset, bytes)?);
        entry.apply(Effect::Overwrite { offset, bytes });
    }
    reply.count(length);
    Ok(())
}

fn append(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (mut entry, bytes) =
        (db.entry(args.bytes()?).named(event!(STRING "append")), args.bytes()?);
    let offset = entry.string()?.map_or(0, |text| text.len());
    reply.count(end_of(offset, bytes)?);
    entry.apply(Effect::Overwrite { offset, bytes });
    Ok(())
}

fn end_of(offset: usize, bytes: &[u8]) -> Result<usize> {
    let too_long = Error::new("ERR string exceeds maximum allowed size (proto-max-bulk-len)");
    offset.checked_add(bytes.len()).filter(|&end| end <= MAX_BULK_BYTES).ok_or(too_long)
}

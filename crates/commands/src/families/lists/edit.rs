//! Adding, replacing and removing a list's items.

use keyspace::{Db, ListEffect};
use resp::Reply;
use values::{End, Item, List, View};

use super::place_of;
use crate::command::commands;
use crate::gradual::index_range;
use crate::key_spec::key;
use crate::{Args, Error, KeySpec, Result};

const INSERT: KeySpec = key(1, "RW insert");

commands! {
    /// Adds items at the left, one after another, and returns the length.
    "lpush" "key item..." {
        arity: -3,
        flags: [Write, DenyOom, Fast],
        keys: [INSERT],
        run: Data(|db, args, reply| push(db, args, reply, End::Front)),
    }

    /// Adds items at the right, and returns the length.
    "rpush" "key item..." {
        arity: -3,
        flags: [Write, DenyOom, Fast],
        keys: [INSERT],
        run: Data(|db, args, reply| push(db, args, reply, End::Back)),
    }

    /// As LPUSH, but only if the list exists.
    "lpushx" "key item..." {
        arity: -3,
        flags: [Write, DenyOom, Fast],
        keys: [INSERT],
        run: Data(|db, args, reply| push_onto_existing(db, args, reply, End::Front)),
    }

    /// As RPUSH, but only if the list exists.
    "rpushx" "key item..." {
        arity: -3,
        flags: [Write, DenyOom, Fast],
        keys: [INSERT],
        run: Data(|db, args, reply| push_onto_existing(db, args, reply, End::Back)),
    }

    /// Adds an item beside the first that equals `pivot`. Returns the length, or -1 if none does.
    "linsert" "key <BEFORE | AFTER> pivot item" {
        arity: 5, flags: [Write, DenyOom], keys: [INSERT], run: Data(linsert)
    }

    /// Replaces the item at an index.
    "lset" "key index item" {
        arity: 4, flags: [Write, DenyOom], keys: [key(1, "RW update")], run: Data(lset)
    }

    /// Removes `count` equal items from the left, or from the right if it is negative, or all if it is 0.
    "lrem" "key count item" {
        arity: 4, flags: [Write], keys: [key(1, "RW delete")], run: Data(lrem)
    }

    /// Keeps only the items from one index through another.
    "ltrim" "key start stop" {
        arity: 4, flags: [Write], keys: [key(1, "RW delete")], run: Data(ltrim)
    }
}

#[inline]
fn push(db: &mut Db, mut args: Args, reply: &mut Reply, end: End) -> Result {
    reply.count(db.entry(args.bytes()?).edit(ListEffect::Push(end, args.rest()))?);
    Ok(())
}

fn push_onto_existing(db: &mut Db, mut args: Args, reply: &mut Reply, end: End) -> Result {
    let mut entry = db.entry(args.bytes()?);
    reply.count(if entry.exists() { entry.edit(ListEffect::Push(end, args.rest()))? } else { 0 });
    Ok(())
}

fn linsert(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let key = args.bytes()?;
    let offset = args.choice(&[("BEFORE", 0), ("AFTER", 1)]).ok_or(Error::SYNTAX)?;
    let (pivot, item, mut entry) = (Item::of(args.bytes()?), args.bytes()?, db.entry(key));
    match entry.collection::<List>()?.map(|list| list.iter_from(0).position(|item| item == pivot)) {
        None => reply.integer(0),
        Some(None) => reply.integer(-1),
        Some(Some(index)) => reply.count(entry.edit(ListEffect::Insert(index + offset, item))?),
    }
    Ok(())
}

fn lset(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let mut entry = db.entry(args.bytes()?);
    let len = entry.collection::<List>()?.ok_or(Error::NO_SUCH_KEY)?.len();
    let index = place_of(args.integer()?, len).ok_or(Error::new("ERR index out of range"))?;
    entry.edit(ListEffect::Set(index, args.bytes()?))?;
    reply.ok();
    Ok(())
}

fn lrem(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, count, item) = (args.bytes()?, args.negatable_integer()?, args.bytes()?);
    let end = if count < 0 { End::Back } else { End::Front };
    let limit = if count == 0 { usize::MAX } else { count.unsigned_abs() as usize };
    reply.count(db.entry(key).edit(ListEffect::Remove { item, end, limit })?);
    Ok(())
}

fn ltrim(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, first, last) = (args.bytes()?, args.integer()?, args.integer()?);
    let mut entry = db.entry(key);
    if let Some(len) = entry.collection::<List>()?.map(View::len) {
        let kept = index_range(first, last, len);
        entry.edit(ListEffect::Trim(kept.start, len - kept.end))?;
    }
    reply.ok();
    Ok(())
}

//! Commands on keys of any type.

pub mod databases;
mod deadlines;
mod object;
mod payloads;
mod search;
pub mod sort;

use keyspace::Db;
use resp::Reply;

use crate::command::{ALL_MUST_SUCCEED, ON_ALL_PRIMARIES, commands};
use crate::key_spec::{every, key};
use crate::{Args, Command, Error, Result};

pub const ALL: &[&[Command]] = &[
    COMMANDS,
    deadlines::COMMANDS,
    search::COMMANDS,
    payloads::COMMANDS,
    databases::COMMANDS,
    object::COMMANDS,
];

commands! {
    /// Deletes keys, and returns how many there were. Large values are freed in the background.
    "del" "key..." {
        arity: -2, flags: [Write], keys: [every(1, "RM delete")], split: Sum, run: Data(del)
    }

    /// The same as DEL.
    "unlink" "key..." {
        arity: -2, flags: [Write, Fast], keys: [every(1, "RM delete")], split: Sum, run: Data(del)
    }

    /// Counts how many of the named keys exist.
    "exists" "key..." {
        arity: -2, flags: [Readonly, Fast], keys: [every(1, "RO")], split: Sum, run: Data(exists)
    }

    /// The same as EXISTS, since keys have no access times.
    "touch" "key..." {
        arity: -2, flags: [Readonly, Fast], keys: [every(1, "RO")], split: Sum, run: Data(exists)
    }

    /// Names the type of a key's value.
    "type" "key" { arity: 2, flags: [Readonly, Fast], keys: [key(1, "RO")], run: Data(type_of) }

    /// Moves a value and its deadline to another key, replacing what was there.
    "rename" "key newkey" {
        arity: 3,
        flags: [Write],
        keys: [key(1, "RW access delete"), key(2, "OW update")],
        run: Data(|db, args, reply| rename(db, args, true).map(|_| reply.ok())),
    }

    /// Moves a value and its deadline to another key, unless that exists.
    "renamenx" "key newkey" {
        arity: 3,
        flags: [Write, Fast],
        keys: [key(1, "RW access delete"), key(2, "OW insert")],
        run: Data(|db, args, reply| rename(db, args, false).map(|moved| reply.integer(moved.into()))),
    }

    /// Counts the keys of the selected database.
    "dbsize" "" {
        arity: 1,
        flags: [Readonly, Fast],
        tips: [ON_ALL_PRIMARIES, "response_policy:agg_sum"],
        run: Data(dbsize),
    }

    /// Deletes all keys of the selected database. Memory is freed in the background either way.
    "flushdb" "[ASYNC | SYNC]" {
        arity: -1,
        flags: [Write, Dangerous],
        tips: [ON_ALL_PRIMARIES, ALL_MUST_SUCCEED],
        run: Data(|db, args, reply| accept_flush(args, reply).map(|()| db.flush())),
    }

    /// Deletes all keys of all databases. Memory is freed in the background either way.
    "flushall" "[ASYNC | SYNC]" {
        arity: -1,
        flags: [Write, Dangerous],
        tips: [ON_ALL_PRIMARIES, ALL_MUST_SUCCEED],
        run: Data(|db, args, reply| accept_flush(args, reply).map(|()| db.flush_all())),
    }
}

fn del(db: &mut Db, args: Args, reply: &mut Reply) -> Result {
    reply.count(args.filter(|key| db.entry(key).delete()).count());
    Ok(())
}

fn exists(db: &mut Db, args: Args, reply: &mut Reply) -> Result {
    reply.count(args.filter(|key| db.read(key).exists()).count());
    Ok(())
}

fn type_of(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    reply.status(db.read(args.bytes()?).value().map_or("none", |value| value.type_name()));
    Ok(())
}

/// Returns whether the value moved.
fn rename(db: &mut Db, mut args: Args, may_replace: bool) -> Result<bool> {
    let (from, to) = (args.bytes()?, args.bytes()?);
    if !db.entry(from).exists() {
        return Err(Error::NO_SUCH_KEY);
    }
    let moves = from != to && (may_replace || !db.entry(to).exists());
    if moves {
        db.rename(from, to);
    }
    Ok(moves)
}

fn dbsize(db: &mut Db, _: Args, reply: &mut Reply) -> Result {
    reply.count(db.key_count());
    Ok(())
}

fn accept_flush(mut args: Args, reply: &mut Reply) -> Result {
    args.choice(&[("ASYNC", ()), ("SYNC", ())]);
    args.finish().map(|()| reply.ok())
}

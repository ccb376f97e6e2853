//! OBJECT: how a value is kept.

use keyspace::{Db, Value};
use resp::{Reply, parse_integer};

use crate::command::commands;
use crate::key_spec::key;
use crate::{Args, Error, KeySpec, Result};

const SUBJECT: KeySpec = key(2, "RO");

commands! {
    /// Describes how a value is kept.
    "object" "" { arity: -2, flags: [], run: Container }

    /// Names the Redis encoding that is nearest to the value's form here.
    "object|encoding" "key" {
        arity: 3,
        flags: [Readonly],
        keys: [SUBJECT],
        run: Data(|db, args, reply| describe(db, args, reply, |value, reply| {
            reply.bulk(encoding(value));
            Ok(())
        })),
    }

    /// Returns 1: a key behaves as the only owner of its value.
    "object|refcount" "key" {
        arity: 3,
        flags: [Readonly],
        keys: [SUBJECT],
        run: Data(|db, args, reply| describe(db, args, reply, |_, reply| {
            reply.count(1);
            Ok(())
        })),
    }

    /// Gives an error, since keys have no access times.
    "object|idletime" "key" {
        arity: 3,
        flags: [Readonly],
        keys: [SUBJECT],
        run: Data(|db, args, reply| describe(db, args, reply, |_, _| Err(NO_IDLE_TIME))),
    }

    /// Gives an error, since keys have no access counts.
    "object|freq" "key" {
        arity: 3,
        flags: [Readonly],
        keys: [SUBJECT],
        run: Data(|db, args, reply| describe(db, args, reply, |_, _| Err(NO_FREQUENCY))),
    }
}

const NO_IDLE_TIME: Error = Error::new("ERR idle time is not tracked");
const NO_FREQUENCY: Error = Error::new(
    "ERR An LFU maxmemory policy is not selected, access frequency not tracked. Please note that \
     when switching between policies at runtime LRU and LFU data will take some time to adjust.",
);

fn describe(
    db: &mut Db,
    mut args: Args,
    reply: &mut Reply,
    answer: fn(Value, &mut Reply) -> Result,
) -> Result {
    match db.read(args.bytes()?).value() {
        Some(value) => return answer(value, reply),
        None => reply.null(),
    }
    Ok(())
}

fn encoding(value: Value) -> &'static str {
    match value {
        Value::String(text) if parse_integer(&text).is_some() => "int",
        Value::String(keyspace::Text::Short(_)) => "embstr",
        Value::String(_) => "raw",
        Value::Stream(_) => "stream",
        Value::List(list) => list.encoding(),
        Value::Hash(hash) => hash.encoding(),
        Value::Set(set) => set.encoding(),
        Value::SortedSet(set) => set.encoding(),
    }
}

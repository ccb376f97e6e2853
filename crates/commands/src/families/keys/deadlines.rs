//! Setting and reading when keys expire.

use keyspace::{Db, Effect};
use resp::Reply;

use crate::command::commands;
use crate::expiry::TimeUnit::{self, Milliseconds, Seconds, UnixMilliseconds, UnixSeconds};
use crate::expiry::expire_at;
use crate::key_spec::key;
use crate::{Args, Error, KeySpec, Result};

const CHANGED: KeySpec = key(1, "RW update");
const READ: KeySpec = key(1, "RO access");

commands! {
    /// Makes a key expire after some seconds.
    "expire" "key seconds [NX | XX | GT | LT]" {
        arity: -3,
        flags: [Write, Fast],
        keys: [CHANGED],
        run: Data(|db, args, reply| expire(db, args, reply, Seconds, "expire")),
    }

    /// Makes a key expire after some milliseconds.
    "pexpire" "key milliseconds [NX | XX | GT | LT]" {
        arity: -3,
        flags: [Write, Fast],
        keys: [CHANGED],
        run: Data(|db, args, reply| expire(db, args, reply, Milliseconds, "pexpire")),
    }

    /// Makes a key expire at a Unix time in seconds.
    "expireat" "key unix-seconds [NX | XX | GT | LT]" {
        arity: -3,
        flags: [Write, Fast],
        keys: [CHANGED],
        run: Data(|db, args, reply| expire(db, args, reply, UnixSeconds, "expireat")),
    }

    /// Makes a key expire at a Unix time in milliseconds.
    "pexpireat" "key unix-milliseconds [NX | XX | GT | LT]" {
        arity: -3,
        flags: [Write, Fast],
        keys: [CHANGED],
        run: Data(|db, args, reply| expire(db, args, reply, UnixMilliseconds, "pexpireat")),
    }

    /// Clears a key's deadline.
    "persist" "key" { arity: 2, flags: [Write, Fast], keys: [CHANGED], run: Data(persist) }

    /// Returns the seconds that a key has left: -1 without a deadline, -2 without the key.
    "ttl" "key" {
        arity: 2,
        flags: [Readonly, Fast],
        keys: [READ],
        run: Data(|db, args, reply| deadline(db, args, reply, Seconds)),
    }

    /// As TTL, in milliseconds.
    "pttl" "key" {
        arity: 2,
        flags: [Readonly, Fast],
        keys: [READ],
        run: Data(|db, args, reply| deadline(db, args, reply, Milliseconds)),
    }

    /// As TTL, but as a Unix time in seconds.
    "expiretime" "key" {
        arity: 2,
        flags: [Readonly, Fast],
        keys: [READ],
        run: Data(|db, args, reply| deadline(db, args, reply, UnixSeconds)),
    }

    /// As TTL, but as a Unix time in milliseconds.
    "pexpiretime" "key" {
        arity: 2,
        flags: [Readonly, Fast],
        keys: [READ],
        run: Data(|db, args, reply| deadline(db, args, reply, UnixMilliseconds)),
    }
}

fn expire(db: &mut Db, mut args: Args, reply: &mut Reply, unit: TimeUnit, command: &str) -> Result {
    let (key, amount, now) = (args.bytes()?, args.bytes()?, db.now());
    let mut given = [false; 4];
    while let Some(word) = args.peek() {
        let choice = args.choice(&[("NX", 0), ("XX", 1), ("GT", 2), ("LT", 3)]);
        given[choice.ok_or_else(|| Error::quoting("ERR Unsupported option {}", &[word]))?] = true;
    }
    let [if_none, if_some, if_later, if_sooner] = given;
    if if_none && (if_some || if_later || if_sooner) {
        return Err(Error::new(
            "ERR NX and XX, GT or LT options at the same time are not compatible",
        ));
    } else if if_later && if_sooner {
        return Err(Error::new("ERR GT and LT options at the same time are not compatible"));
    }
    let new = unit.deadline(crate::args::integer(amount)?, now, command)?;
    let mut entry = db.entry(key);
    let allowed = match entry.deadline() {
        None => entry.exists() && !if_some && !if_later,
        Some(old) => !if_none && (!if_later || new > old) && (!if_sooner || new < old),
    };
    if allowed {
        expire_at(&mut entry, new, now);
    }
    reply.integer(allowed.into());
    Ok(())
}

fn persist(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let mut entry = db.entry(args.bytes()?);
    let had_deadline = entry.deadline().is_some();
    if had_deadline {
        entry.apply(Effect::Expire(None));
    }
    reply.integer(had_deadline.into());
    Ok(())
}

fn deadline(db: &mut Db, mut args: Args, reply: &mut Reply, unit: TimeUnit) -> Result {
    let now = db.now();
    let entry = db.read(args.bytes()?);
    let without = if entry.exists() { -1 } else { -2 };
    reply.integer(entry.deadline().map_or(without, |deadline| unit.express(deadline, now)));
    Ok(())
}

//! The deadlines of fields.

use ahash::AHashSet;
use keyspace::{Db, Entry, HashEffect, Millis};
use resp::{Reply, Words, WordsBuf};
use values::{Expiry, Field};

use super::options::{self, Options};
use super::read::reply_with_values;
use super::write::get_and_delete;
use super::{live, open, open_to_read};
use crate::command::commands;
use crate::expiry::TimeUnit::{self, Milliseconds, Seconds, UnixMilliseconds, UnixSeconds};
use crate::key_spec::key;
use crate::{Args, KeySpec, Result};

const CHANGED: KeySpec = key(1, "RW update");
const READ: KeySpec = key(1, "RO access");

// What these commands say about each field.
const NO_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;
const REFUSED: i64 = 0;
const DONE: i64 = 1;
const DELETED: i64 = 2;

commands! {
    /// Has fields expire after some seconds.
    "hexpire" "key seconds [NX | XX | GT | LT] FIELDS count field..." {
        arity: -6,
        flags: [Write, Fast],
        keys: [CHANGED],
        run: Data(|db, args, reply| expire(db, args, reply, Seconds, "hexpire")),
    }

    /// Has fields expire after some milliseconds.
    "hpexpire" "key milliseconds [NX | XX | GT | LT] FIELDS count field..." {
        arity: -6,
        flags: [Write, Fast],
        keys: [CHANGED],
        run: Data(|db, args, reply| expire(db, args, reply, Milliseconds, "hpexpire")),
    }

    /// Has fields expire at a Unix time in seconds.
    "hexpireat" "key time [NX | XX | GT | LT] FIELDS count field..." {
        arity: -6,
        flags: [Write, Fast],
        keys: [CHANGED],
        run: Data(|db, args, reply| expire(db, args, reply, UnixSeconds, "hexpireat")),
    }

    /// Has fields expire at a Unix time in milliseconds.
    "hpexpireat" "key time [NX | XX | GT | LT] FIELDS count field..." {
        arity: -6,
        flags: [Write, Fast],
        keys: [CHANGED],
        run: Data(|db, args, reply| expire(db, args, reply, UnixMilliseconds, "hpexpireat")),
    }

    /// Clears the deadlines of fields.
    "hpersist" "key FIELDS count field..." {
        arity: -5, flags: [Write, Fast], keys: [CHANGED], run: Data(hpersist)
    }

    /// Returns the values of fields, and may set or clear their deadlines.
    "hgetex" "key [EX seconds | PX milliseconds | EXAT time | PXAT time | PERSIST] FIELDS count field..." {
        arity: -5, flags: [Write, Fast], keys: [key(1, "RW access update")], run: Data(hgetex)
    }

    /// Says how many seconds fields have left: -1 if one has no deadline, -2 if it is missing.
    "httl" "key FIELDS count field..." {
        arity: -5,
        flags: [Readonly, Fast],
        keys: [READ],
        run: Data(|db, args, reply| report(db, args, reply, Seconds)),
    }

    /// As HTTL, in milliseconds.
    "hpttl" "key FIELDS count field..." {
        arity: -5,
        flags: [Readonly, Fast],
        keys: [READ],
        run: Data(|db, args, reply| report(db, args, reply, Milliseconds)),
    }

    /// As HTTL, but gives Unix times in seconds.
    "hexpiretime" "key FIELDS count field..." {
        arity: -5,
        flags: [Readonly, Fast],
        keys: [READ],
        run: Data(|db, args, reply| report(db, args, reply, UnixSeconds)),
    }

    /// As HTTL, but gives Unix times in milliseconds.
    "hpexpiretime" "key FIELDS count field..." {
        arity: -5,
        flags: [Readonly, Fast],
        keys: [READ],
        run: Data(|db, args, reply| report(db, args, reply, UnixMilliseconds)),
    }
}

/// Gives a new deadline, in one effect, to the fields that `choose` accepts. One that has already
/// come deletes them. A field that is named again is shown as it will then be.
pub fn change_each(
    entry: &mut Entry,
    now: Millis,
    names: Words,
    deadline: Option<Millis>,
    mut choose: impl FnMut(Option<Field>) -> bool,
) -> Result {
    let (hash, deletes) = (live(entry, now)?, deadline.is_some_and(|deadline| deadline <= now));
    let mut chosen = WordsBuf::default();
    let names = if names.len() == 1 {
        names.slice(0..choose(hash.get(names.at(0))).into())
    } else {
        let mut changed = AHashSet::new();
        for name in names {
            let mut field = hash.get(name);
            if changed.contains(name) {
                field = field.filter(|_| !deletes).map(|field| Field { deadline, ..field });
            }
            if choose(field) && changed.insert(name) {
                chosen.push(name);
            }
        }
        chosen.words()
    };
    entry.edit(if deletes {
        HashEffect::Delete(names)
    } else {
        HashEffect::Expire(deadline, names)
    })?;
    Ok(())
}

fn expire(db: &mut Db, mut args: Args, reply: &mut Reply, unit: TimeUnit, command: &str) -> Result {
    let (now, key) = (db.now(), args.bytes()?);
    let mut entry = open(db, key, []);
    live(&entry, now)?;
    let deadline = options::deadline(&mut args, unit, now, command)?;
    let (condition, names) = options::condition_and_fields(args)?;
    reply.array(names.len());
    change_each(&mut entry, now, names, Some(deadline), |field| {
        let outcome = match field {
            None => NO_FIELD,
            Some(field) if condition.is_some_and(|c| !c.holds(field.deadline, deadline)) => REFUSED,
            Some(_) if deadline <= now => DELETED,
            Some(_) => DONE,
        };
        reply.integer(outcome);
        matches!(outcome, DONE | DELETED)
    })
}

fn hpersist(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (now, key) = (db.now(), args.bytes()?);
    let mut entry = open(db, key, []);
    live(&entry, now)?;
    let names = options::only_fields(args)?;
    reply.array(names.len());
    change_each(&mut entry, now, names, None, |field| {
        let outcome = field.map_or(NO_FIELD, |field| field.deadline.map_or(NO_DEADLINE, |_| DONE));
        reply.integer(outcome);
        outcome == DONE
    })
}

fn hgetex(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (now, key) = (db.now(), args.bytes()?);
    let mut entry = open(db, key, []);
    live(&entry, now)?;
    let Options { words: names, expiry, .. } = Options::of_hgetex(args, now)?;
    let deadline = if let Some(Expiry::At(deadline)) = expiry { Some(deadline) } else { None };
    if deadline.is_some_and(|deadline| deadline <= now) {
        return get_and_delete(&mut entry, now, names, reply);
    }
    if expiry.is_some() {
        entry.expire_fields(now, names.iter());
        entry.edit(HashEffect::Expire(deadline, names))?;
    }
    reply.array(names.len());
    reply_with_values(live(&entry, now)?, names, reply);
    Ok(())
}

fn report(db: &mut Db, mut args: Args, reply: &mut Reply, unit: TimeUnit) -> Result {
    let reader = open_to_read(db, args.bytes()?);
    let (hash, names) = (reader.hash()?, options::only_fields(args)?);
    let express = |deadline| unit.express_rounded_up(deadline, hash.now);
    reply.array(names.len());
    for field in names.iter().map(|name| hash.get(name)) {
        reply.integer(field.map_or(NO_FIELD, |field| field.deadline.map_or(NO_DEADLINE, express)));
    }
    Ok(())
}

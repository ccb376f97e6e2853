//! Setting, counting in and deleting fields.

use keyspace::{Db, Entry, HashEffect, Millis, event};
use resp::{Reply, Words, WordsBuf, parse_integer};
use values::{Expiry, Field, Item};

use super::deadlines::change_each;
use super::options::{self, Options, Presence};
use super::{live, open};
use crate::command::commands;
use crate::key_spec::key;
use crate::long_double::LongDouble;
use crate::{Args, Error, Result};

commands! {
    /// Sets fields, which lose their deadlines, and counts the new ones.
    "hset" "key <field value>..." {
        arity: -4,
        flags: [Write, DenyOom, Fast],
        keys: [key(1, "RW update")],
        run: Data(|db, args, reply| set(db, args, "hset").map(|added| reply.count(added))),
    }

    /// As HSET, but replies OK.
    "hmset" "key <field value>..." {
        arity: -4,
        flags: [Write, DenyOom, Fast],
        keys: [key(1, "RW update")],
        run: Data(|db, args, reply| set(db, args, "hmset").map(|_| reply.ok())),
    }

    /// Sets a field unless it exists.
    "hsetnx" "key field value" {
        arity: 4, flags: [Write, DenyOom, Fast], keys: [key(1, "RW insert")], run: Data(hsetnx)
    }

    /// Sets fields and their deadline. FNX requires that none of them exists, and FXX that all do.
    "hsetex" "key [FNX | FXX] [EX seconds | PX milliseconds | EXAT time | PXAT time | KEEPTTL] FIELDS count <field value>..." {
        arity: -6, flags: [Write, DenyOom, Fast], keys: [key(1, "RW update")], run: Data(hsetex)
    }

    /// Adds an amount to an integer in a field, and returns the result.
    "hincrby" "key field amount" {
        arity: 4,
        flags: [Write, DenyOom, Fast],
        keys: [key(1, "RW access update")],
        run: Data(hincrby),
    }

    /// Adds an amount to a decimal number in a field, and returns the result.
    "hincrbyfloat" "key field amount" {
        arity: 4,
        flags: [Write, DenyOom, Fast],
        keys: [key(1, "RW access update")],
        run: Data(hincrbyfloat),
    }

    /// Deletes fields, and counts those that existed.
    "hdel" "key field..." {
        arity: -3, flags: [Write, Fast], keys: [key(1, "RW delete")], run: Data(hdel)
    }

    /// Deletes fields, and returns their values.
    "hgetdel" "key FIELDS count field..." {
        arity: -5, flags: [Write, Fast], keys: [key(1, "RW access delete")], run: Data(hgetdel)
    }
}

fn names(pairs: Words<'_>) -> impl Iterator<Item = &[u8]> {
    (0..pairs.len() / 2).map(move |pair| pairs.at(2 * pair))
}

#[inline]
fn set(db: &mut Db, mut args: Args, command: &str) -> Result<usize> {
    let (key, pairs) = (args.bytes()?, args.rest());
    if !pairs.len().is_multiple_of(2) {
        return Err(Error::wrong_arity(command));
    }
    Ok(open(db, key, names(pairs)).edit(HashEffect::Set(Expiry::Never, pairs))?)
}

fn hsetnx(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (now, key, name) = (db.now(), args.bytes()?, args.bytes()?);
    let mut entry = open(db, key, [name]);
    let is_new = live(&entry, now)?.get(name).is_none();
    if is_new {
        entry.edit(HashEffect::Update(name, args.bytes()?))?;
    }
    reply.count(is_new.into());
    Ok(())
}

fn hsetex(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (now, key) = (db.now(), args.bytes()?);
    let Options { words: pairs, expiry, presence } = Options::of_hsetex(args, now)?;
    let mut entry = open(db, key, names(pairs));
    let hash = live(&entry, now)?;
    let is_allowed = presence.is_none_or(|presence| {
        names(pairs).all(|name| hash.get(name).is_some() == (presence == Presence::All))
    });
    match expiry.unwrap_or(Expiry::Never) {
        _ if !is_allowed => {}
        Expiry::At(deadline) if deadline <= now => {
            entry.edit(HashEffect::Set(Expiry::Never, pairs))?;
            entry.edit(HashEffect::Delete(WordsBuf::from_iter(names(pairs)).words()))?;
        }
        expiry => {
            entry.edit(HashEffect::Set(expiry, pairs))?;
            if let Expiry::At(_) = expiry {
                entry.notify(event!(HASH "hexpire"));
            }
        }
    }
    reply.count(is_allowed.into());
    Ok(())
}

fn hincrby(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (now, key, name, amount) = (db.now(), args.bytes()?, args.bytes()?, args.integer()?);
    let mut entry = open(db, key, [name]).named(event!(HASH "hincrby"));
    let old = match live(&entry, now)?.get(name).map(|field| field.value) {
        None => Some(0),
        Some(Item::Integer(number)) => Some(number),
        Some(Item::Text(text)) => parse_integer(text),
    };
    let new = old.ok_or(Error::new("ERR hash value is not an integer"))?.checked_add(amount);
    let new = new.ok_or(Error::new("ERR increment or decrement would overflow"))?;
    entry.edit(HashEffect::Update(name, itoa::Buffer::new().format(new).as_bytes()))?;
    reply.integer(new);
    Ok(())
}

fn hincrbyfloat(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (now, key, name) = (db.now(), args.bytes()?, args.bytes()?);
    let amount = LongDouble::parse(args.bytes()?);
    let amount = amount.ok_or(Error::new("ERR value is not a valid float"))?;
    LongDouble::default().checked_add(amount).ok_or(Error::new("ERR value is NaN or Infinity"))?;
    let mut entry = open(db, key, [name]).named(event!(HASH "hincrbyfloat"));
    let parse = |field: Field| LongDouble::parse(field.value.text(&mut itoa::Buffer::new()));
    let old = live(&entry, now)?.get(name).map_or(Some(LongDouble::default()), parse);
    let new = old.ok_or(Error::new("ERR hash value is not a float"))?.checked_add(amount);
    let new = new.ok_or(Error::new("ERR increment would produce NaN or Infinity"))?.to_text();
    entry.edit(HashEffect::Update(name, new.as_bytes()))?;
    reply.bulk(new);
    Ok(())
}

fn hdel(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, names) = (args.bytes()?, args.rest());
    reply.count(open(db, key, names).edit(HashEffect::Delete(names))?);
    Ok(())
}

fn hgetdel(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (now, key) = (db.now(), args.bytes()?);
    let mut entry = open(db, key, []);
    live(&entry, now)?;
    get_and_delete(&mut entry, now, options::only_fields(args)?, reply)
}

pub fn get_and_delete(entry: &mut Entry, now: Millis, names: Words, reply: &mut Reply) -> Result {
    reply.array(names.len());
    change_each(entry, now, names, Some(now), |field| {
        match field {
            Some(field) => field.value.reply(reply),
            None => reply.null(),
        }
        field.is_some()
    })
}

//! Adding, removing, testing and listing the members of a set.

use keyspace::{Db, Effect, Event, SetEffect, event};
use resp::{Reply, WordsBuf, parse_integer};
use values::{Set, SetView, View};

use super::set_in;
use crate::command::commands;
use crate::key_spec::key;
use crate::scan::{self, ScanOptions, Scanned};
use crate::selection::{Selection, random_count, random_element};
use crate::{Args, Error, KeySpec, Result};

const READ: KeySpec = key(1, "RO access");
const TAKEN_FROM: KeySpec = key(1, "RW access delete");
/// SPOP records its members in pieces of about this size.
const POPPED_PIECE_BYTES: usize = 32 << 10;

commands! {
    /// Adds members, and counts the new ones.
    "sadd" "key member..." {
        arity: -3, flags: [Write, DenyOom, Fast], keys: [key(1, "RW insert")], run: Data(sadd)
    }

    /// Removes members, and counts those that were there.
    "srem" "key member..." {
        arity: -3, flags: [Write, Fast], keys: [key(1, "RW delete")], run: Data(srem)
    }

    /// Moves a member from one set to another, and says whether it was there.
    "smove" "source destination member" {
        arity: 4, flags: [Write, Fast], keys: [TAKEN_FROM, key(2, "RW insert")], run: Data(smove)
    }

    /// Removes and returns members chosen at random.
    "spop" "key [count]" { arity: -2, flags: [Write, Fast], keys: [TAKEN_FROM], run: Data(spop) }

    /// Returns members chosen at random. A negative count allows repetitions.
    "srandmember" "key [count]" {
        arity: -2, flags: [Readonly], keys: [READ], run: Data(srandmember)
    }

    /// Counts the members of a set.
    "scard" "key" { arity: 2, flags: [Readonly, Fast], keys: [key(1, "RO")], run: Data(scard) }

    /// Says whether a set has a member.
    "sismember" "key member" {
        arity: 3, flags: [Readonly, Fast], keys: [key(1, "RO")], run: Data(test_each)
    }

    /// Says which of several members a set has.
    "smismember" "key member..." {
        arity: -3, flags: [Readonly, Fast], keys: [READ], run: Data(smismember)
    }

    /// Returns all members.
    "smembers" "key" { arity: 2, flags: [Readonly], keys: [READ], run: Data(smembers) }

    /// Lists members a few at a time. Start at cursor 0, and go on until 0 comes back.
    "sscan" "key cursor [MATCH pattern] [COUNT count]" {
        arity: -3, flags: [Readonly, Bulky], keys: [READ], run: Data(sscan)
    }
}

fn sadd(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    reply.count(db.entry(args.bytes()?).edit(SetEffect::Add(args.rest()))?);
    Ok(())
}

fn srem(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    reply.count(db.entry(args.bytes()?).edit(SetEffect::Remove(args.rest()))?);
    Ok(())
}

fn smove(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (source, destination, member) = (args.bytes()?, args.bytes()?, args.rest());
    let is_there = db.entry(source).collection::<Set>()?.map(|set| set.contains(member.at(0)));
    if is_there.is_some() {
        set_in(&db.entry(destination))?;
    }
    if is_there == Some(true) && source != destination {
        db.entry(source).edit(SetEffect::Remove(member))?;
        db.entry(destination).edit(SetEffect::Add(member))?;
    }
    reply.count(is_there.unwrap_or(false).into());
    Ok(())
}

fn spop(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    const SPOP: &Event = event!(SET "spop");
    let (key, count, mut rng) = (args.bytes()?, args.next(), db.rng());
    args.finish()?;
    let out_of_range = Error::new("ERR value is out of range, must be positive");
    let count = count.map(|word| parse_integer(word).filter(|&n| n >= 0).ok_or(out_of_range));
    let (count, mut entry) = (count.transpose()?, db.entry(key).named(SPOP));
    let set = set_in(&entry)?;
    match count {
        None if set.is_empty() => reply.null(),
        None => {
            let (member, mut digits) = (random_element::<Set>(set, &mut rng), itoa::Buffer::new());
            let popped = WordsBuf::from_iter([member.name.text(&mut digits)]);
            member.name.reply(reply);
            entry.edit(SetEffect::Remove(popped.words()))?;
        }
        Some(count) if count as usize >= set.len() => {
            reply_with_all(set, reply);
            if entry.exists() {
                entry.notify(SPOP);
                entry.named(Event::DEL).apply(Effect::Delete);
            }
        }
        Some(count) => {
            let (mut selection, mut pieces) =
                (Selection::random::<Set>(set, count, rng), Vec::new());
            reply.set(selection.left());
            while selection.left() > 0 {
                let mut piece = WordsBuf::default();
                selection.visit::<Set>(
                    set,
                    |_| true,
                    |member| {
                        piece.push(member.name.text(&mut itoa::Buffer::new()));
                        piece.byte_len() < POPPED_PIECE_BYTES
                    },
                );
                pieces.push(piece);
            }
            for piece in pieces {
                piece.words().iter().for_each(|member| reply.bulk(member));
                entry.edit(SetEffect::Remove(piece.words()))?;
            }
        }
    }
    Ok(())
}

fn srandmember(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, mut rng) = (args.bytes()?, db.rng());
    let count = match args.remaining() {
        0 => None,
        1 => Some(random_count(&mut args, None)?.0),
        _ => return Err(Error::SYNTAX),
    };
    let entry = db.read(key);
    let set = set_in(&entry)?;
    match count {
        None if set.is_empty() => reply.null(),
        None => random_element::<Set>(set, &mut rng).name.reply(reply),
        Some(count) => {
            let selection = Selection::random::<Set>(set, count, rng);
            reply.array(selection.left());
            selection.reply::<Set>(set, reply, |member, out| member.name.reply(out));
        }
    }
    Ok(())
}

fn scard(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    reply.count(set_in(&db.read(args.bytes()?))?.len());
    Ok(())
}

fn test_each(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let entry = db.read(args.bytes()?);
    let set = set_in(&entry)?;
    args.for_each(|member| reply.count(set.contains(member).into()));
    Ok(())
}

fn smismember(db: &mut Db, args: Args, reply: &mut Reply) -> Result {
    reply.array(args.remaining() - 1);
    test_each(db, args, reply)
}

fn smembers(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    reply_with_all(set_in(&db.read(args.bytes()?))?, reply);
    Ok(())
}

fn reply_with_all(set: SetView, reply: &mut Reply) {
    reply.set(set.len());
    Selection::first(set.len()).reply::<Set>(set, reply, |member, out| member.name.reply(out));
}

fn sscan(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, cursor) = (args.bytes()?, scan::cursor(&mut args)?);
    let (entry, mut found, mut next) = (db.read(key), Vec::new(), 0);
    if let Some(set) = entry.collection::<Set>()? {
        let options = ScanOptions::parse(args, Scanned::Members)?;
        next = set.scan(cursor, options.count, |member| {
            found.extend(Some(member.name).filter(|&name| options.matches(name)));
        });
    }
    scan::start_reply(reply, next, found.len());
    found.into_iter().for_each(|member| member.reply(reply));
    Ok(())
}

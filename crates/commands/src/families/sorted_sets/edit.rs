//! Adding, scoring and removing members.

use keyspace::{AddRule, Db, Scores, SortedSetEffect, event};
use resp::{Reply, Words};
use smallvec::SmallVec;
use values::SortedSet;

use super::bounds::{Bounds, By};
use super::{double, or_empty};
use crate::command::commands;
use crate::key_spec::key;
use crate::{Args, Error, KeySpec, Result};

const DELETE: KeySpec = key(1, "RW delete");

commands! {
    /// Adds members or changes their scores, and counts the new ones, or with CH all that changed.
    "zadd" "key [NX | XX] [GT | LT] [CH] [INCR] <score member>..." {
        arity: -4,
        flags: [Write, DenyOom, Fast],
        keys: [key(1, "RW update")],
        run: Data(|db, args, reply| add(db, args, reply, false)),
    }

    /// Adds to a member's score, which starts at 0, and returns the sum.
    "zincrby" "key increment member" {
        arity: 4,
        flags: [Write, DenyOom, Fast],
        keys: [key(1, "RW access update")],
        run: Data(|db, args, reply| add(db, args, reply, true)),
    }

    /// Removes members, and counts those that were there.
    "zrem" "key member..." { arity: -3, flags: [Write, Fast], keys: [DELETE], run: Data(zrem) }

    /// Removes the members from one rank through another, and counts them.
    "zremrangebyrank" "key start stop" {
        arity: 4,
        flags: [Write],
        keys: [DELETE],
        run: Data(|db, args, reply| remove_range(db, args, reply, By::Rank)),
    }

    /// Removes the members between two scores, and counts them.
    "zremrangebyscore" "key min max" {
        arity: 4,
        flags: [Write],
        keys: [DELETE],
        run: Data(|db, args, reply| remove_range(db, args, reply, By::Score)),
    }

    /// Removes the members between two strings, in a set of equal scores, and counts them.
    "zremrangebylex" "key min max" {
        arity: 4,
        flags: [Write],
        keys: [DELETE],
        run: Data(|db, args, reply| remove_range(db, args, reply, By::Member)),
    }
}

fn add(db: &mut Db, mut args: Args, reply: &mut Reply, mut is_increment: bool) -> Result {
    let (key, mut rule) = (args.bytes()?, AddRule::default());
    while args.peek().is_some_and(|word| word.first().is_some_and(u8::is_ascii_alphabetic)) {
        match args.choice(&AddRule::KEYWORDS) {
            Some(part) => rule = rule.and(part),
            None if args.flag("INCR") => is_increment = true,
            None => break,
        }
    }
    let words = args.rest();
    if words.is_empty() || !words.len().is_multiple_of(2) {
        return Err(Error::SYNTAX);
    } else if rule.is_for_new_and_old() {
        return Err(Error::new("ERR XX and NX options at the same time are not compatible"));
    } else if rule.has_rival_updates() {
        return Err(Error::new(
            "ERR GT, LT, and/or NX options at the same time are not compatible",
        ));
    } else if is_increment {
        return increment(db, key, rule, words, reply);
    }
    let mut scores = SmallVec::<[f64; 8]>::new();
    for pair in 0..words.len() / 2 {
        scores.push(double(words.at(2 * pair))?);
    }
    let scores = Scores { scores: &scores, words, group_len: 2 };
    reply.count(db.entry(key).edit(SortedSetEffect::Add(rule, scores))?);
    Ok(())
}

fn increment(db: &mut Db, key: &[u8], rule: AddRule, words: Words, reply: &mut Reply) -> Result {
    if words.len() > 2 {
        return Err(Error::new("ERR INCR option supports a single increment-element pair"));
    }
    let (step, mut entry) = (double(words.at(0))?, db.entry(key).named(event!(SORTED_SET "zincr")));
    let old = or_empty(entry.collection::<SortedSet>()?).score(words.at(1));
    let sum = old.map_or(step, |old| old + step);
    if !rule.allows(old, sum) {
        reply.null();
        return Ok(());
    } else if sum.is_nan() {
        return Err(Error::new("ERR resulting score is not a number (NaN)"));
    }
    let scores = Scores { scores: &[sum], words, group_len: 2 };
    entry.edit(SortedSetEffect::Add(AddRule::default(), scores))?;
    reply.double(sum);
    Ok(())
}

fn zrem(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    reply.count(db.entry(args.bytes()?).edit(SortedSetEffect::Remove(args.rest()))?);
    Ok(())
}

fn remove_range(db: &mut Db, mut args: Args, reply: &mut Reply, by: By) -> Result {
    let (key, bounds) = (args.bytes()?, Bounds::parse(by, args.bytes()?, args.bytes()?)?);
    let mut entry = db.entry(key);
    match by {
        By::Rank => {}
        By::Score => entry.rename_event(event!(SORTED_SET "zremrangebyscore")),
        By::Member => entry.rename_event(event!(SORTED_SET "zremrangebylex")),
    }
    let ranks = bounds.ranks(or_empty(entry.collection::<SortedSet>()?));
    if !ranks.is_empty() {
        entry.edit(SortedSetEffect::RemoveRanks { first: ranks.start, count: ranks.len() })?;
    }
    reply.count(ranks.len());
    Ok(())
}

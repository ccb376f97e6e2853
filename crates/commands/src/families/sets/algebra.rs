//! Intersections, unions and differences.

use ahash::AHashSet;
use keyspace::{Db, Event, event};
use resp::{Reply, Words, parse_integer};
use values::{Collection, Item, Set, View};

use super::set_in;
use crate::command::commands;
use crate::gradual::defer;
use crate::key_spec::{counted, every, key};
use crate::{Args, Error, Find, KeySpec, Result};

const SOURCES: KeySpec = every(1, "RO access");
const DESTINATION: KeySpec = key(1, "OW update");
const STORED_SOURCES: KeySpec = KeySpec { find: Find::Rest { first: 2, step: 1 }, ..SOURCES };
/// Putting a member in a temporary table costs about as much as this many lookups.
const LOOKUPS_PER_INSERTION: usize = 2;

commands! {
    /// Returns the members that all the sets have.
    "sinter" "key..." {
        arity: -2,
        flags: [Readonly],
        keys: [SOURCES],
        run: Data(|db, args, reply| list(db, args, reply, intersection)),
    }

    /// Returns the members that any of the sets has.
    "sunion" "key..." {
        arity: -2,
        flags: [Readonly],
        keys: [SOURCES],
        run: Data(|db, args, reply| list(db, args, reply, union)),
    }

    /// Returns the members of the first set that no other has.
    "sdiff" "key..." {
        arity: -2,
        flags: [Readonly],
        keys: [SOURCES],
        run: Data(|db, args, reply| list(db, args, reply, difference)),
    }

    /// Stores what SINTER would return, and counts it.
    "sinterstore" "destination key..." {
        arity: -3,
        flags: [Write, DenyOom],
        keys: [DESTINATION, STORED_SOURCES],
        run: Data(|db, args, reply| store(db, args, reply, intersection, event!(SET "sinterstore"))),
    }

    /// Stores what SUNION would return, and counts it.
    "sunionstore" "destination key..." {
        arity: -3,
        flags: [Write, DenyOom],
        keys: [DESTINATION, STORED_SOURCES],
        run: Data(|db, args, reply| store(db, args, reply, union, event!(SET "sunionstore"))),
    }

    /// Stores what SDIFF would return, and counts it.
    "sdiffstore" "destination key..." {
        arity: -3,
        flags: [Write, DenyOom],
        keys: [DESTINATION, STORED_SOURCES],
        run: Data(|db, args, reply| store(db, args, reply, difference, event!(SET "sdiffstore"))),
    }

    /// Counts what SINTER would return, stopping at the limit unless that is 0.
    "sintercard" "count key... [LIMIT limit]" {
        arity: -3, flags: [Readonly], keys: [counted(1, "RO access")], run: Data(sintercard)
    }
}

type Operation = fn(&mut [Set]) -> Vec<Item<'_>>;

/// Clones of the sets, the first one first. Among the others, a key that comes again is left out.
fn sources(db: &mut Db, keys: Words) -> Result<Vec<Set>> {
    let mut others = Vec::from_iter(keys.skip(1));
    others.sort_unstable();
    others.dedup();
    let keys = std::iter::once(keys.at(0)).chain(others);
    keys.map(|key| set_in(&db.read(key)).map(Set::from_view)).collect()
}

fn common_members(sets: &mut [Set]) -> impl Iterator<Item = Item<'_>> {
    sets.sort_by_key(|set| set.view().len());
    let (smallest, others) = sets.split_first().expect("at least one set");
    smallest.view().iter().filter(|&member| others.iter().all(|s| s.view().find(member).is_some()))
}

fn intersection(sets: &mut [Set]) -> Vec<Item<'_>> {
    common_members(sets).collect()
}

/// All members of all the sets, in the one spelling in which equal ones compare equal.
fn all_members(sets: &[Set]) -> impl Iterator<Item = Item<'_>> {
    sets.iter().flat_map(|set| set.view().iter()).map(Item::canonical)
}

fn union(sets: &mut [Set]) -> Vec<Item<'_>> {
    let numbers = all_members(sets).map(|member| match member {
        Item::Integer(number) => Some(number),
        Item::Text(_) => None,
    });
    if let Some(mut numbers) = numbers.collect::<Option<Vec<_>>>() {
        // Most sets of integers are sorted runs, which this sort only has to merge.
        numbers.sort();
        numbers.dedup();
        return numbers.into_iter().map(Item::Integer).collect();
    }
    let largest = sets.iter().map(|set| set.view().len()).fold(0, usize::max);
    let mut seen = AHashSet::with_capacity(largest);
    all_members(sets).filter(|&member| seen.insert(member)).collect()
}

fn difference(sets: &mut [Set]) -> Vec<Item<'_>> {
    sets[1..].sort_by_key(|set| std::cmp::Reverse(set.view().len()));
    let (first, others) = (sets[0].view(), &sets[1..]);
    // Sets that are much smaller than the first are merged, to be searched once for all.
    let is_large = |set: &Set| set.view().len() * LOOKUPS_PER_INSERTION >= first.len();
    let (large, small) = others.split_at(others.partition_point(is_large));
    let small: AHashSet<_> = all_members(small).collect();
    let is_kept = |&member: &Item| {
        large.iter().all(|set| set.view().find(member).is_none())
            && !small.contains(&member.canonical())
    };
    first.iter().filter(is_kept).collect()
}

fn list(db: &mut Db, args: Args, reply: &mut Reply, operation: Operation) -> Result {
    let mut sets = sources(db, args.rest())?;
    let (members, mut rest) = (operation(&mut sets), Vec::new());
    reply.set(members.len());
    for member in members {
        if reply.is_full() { member.pack(&mut rest) } else { member.reply(reply) }
    }
    if !rest.is_empty() {
        let mut written = 0;
        defer(reply, move |out| {
            let mut unwritten = &rest[written..];
            while !unwritten.is_empty() && !out.is_full() {
                Item::unpack(&mut unwritten).reply(out);
            }
            written = rest.len() - unwritten.len();
            written < rest.len()
        });
    }
    Ok(())
}

fn store(
    db: &mut Db,
    mut args: Args,
    reply: &mut Reply,
    operation: Operation,
    event: &'static Event,
) -> Result {
    let (destination, mut result) = (args.bytes()?, Set::default());
    for member in operation(&mut sources(db, args.rest())?) {
        result.insert(member.text(&mut itoa::Buffer::new()));
    }
    db.entry(destination).named(event).restore(&result, None);
    reply.count(result.view().len());
    Ok(())
}

fn sintercard(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let count = parse_integer(args.bytes()?).filter(|&count| count > 0);
    let keys =
        args.words(count.ok_or(Error::new("ERR numkeys should be greater than 0"))? as usize);
    let keys = keys.ok_or(Error::new("ERR Number of keys can't be greater than number of args"))?;
    let mut limit = 0;
    while args.option("LIMIT", 1) {
        let given = parse_integer(args.bytes()?).and_then(|limit| usize::try_from(limit).ok());
        limit = given.ok_or(Error::new("ERR LIMIT can't be negative"))?;
    }
    args.finish()?;
    let limit = if limit == 0 { usize::MAX } else { limit };
    reply.count(common_members(&mut sources(db, keys)?).take(limit).count());
    Ok(())
}

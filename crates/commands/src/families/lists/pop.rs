//! Taking items from a list's ends, at once or as soon as there are any.

use keyspace::{Db, Entry, ListEffect, Slot};
use resp::{Reply, WordsBuf};
use values::{End, Item, List, ListView, View};

use super::{reply_range, reply_range_reversed};
use crate::command::commands;
use crate::key_spec::{counted, key};
use crate::popping::{
    Pop, keys_and_timeout, keys_side_and_count, pop_count, pop_first, pop_or_wait, timeout,
};
use crate::{Args, Error, Find, KeySpec, Result, Wait};

const TAKE: &str = "RW access delete";
const SOURCES: KeySpec = KeySpec { find: Find::AllButLast, access: TAKE };
const DESTINATION: KeySpec = key(2, "RW insert");
const ENDS: &[(&str, End)] = &[("LEFT", End::Front), ("RIGHT", End::Back)];

commands! {
    /// Removes and returns the leftmost item, or several.
    "lpop" "key [count]" {
        arity: -2,
        flags: [Write, Fast],
        keys: [key(1, TAKE)],
        run: Data(|db, args, reply| pop(db, args, reply, End::Front)),
    }

    /// Removes and returns the rightmost item, or several.
    "rpop" "key [count]" {
        arity: -2,
        flags: [Write, Fast],
        keys: [key(1, TAKE)],
        run: Data(|db, args, reply| pop(db, args, reply, End::Back)),
    }

    /// Pops the leftmost item of the first list that has any, waiting for up to `timeout` seconds.
    "blpop" "key... timeout" {
        arity: -3,
        flags: [Write, Blocking],
        keys: [SOURCES],
        run: Blocking(|db, args, reply| blocking_pop(db, args, reply, End::Front)),
    }

    /// As BLPOP, from the right.
    "brpop" "key... timeout" {
        arity: -3,
        flags: [Write, Blocking],
        keys: [SOURCES],
        run: Blocking(|db, args, reply| blocking_pop(db, args, reply, End::Back)),
    }

    /// Pops items from the first list that has any, and returns them with its key.
    "lmpop" "numkeys key... <LEFT | RIGHT> [COUNT count]" {
        arity: -4, flags: [Write], keys: [counted(1, TAKE)], run: Data(lmpop)
    }

    /// As LMPOP, waiting for up to `timeout` seconds.
    "blmpop" "timeout numkeys key... <LEFT | RIGHT> [COUNT count]" {
        arity: -5, flags: [Write, Blocking], keys: [counted(2, TAKE)], run: Blocking(blmpop)
    }

    /// Moves an item from an end of one list to an end of another, and returns it.
    "lmove" "source destination <LEFT | RIGHT> <LEFT | RIGHT>" {
        arity: 5,
        flags: [Write, DenyOom],
        keys: [key(1, TAKE), DESTINATION],
        run: Data(|db, args, reply| move_now(db, args, reply, None)),
    }

    /// LMOVE from the right to the left.
    "rpoplpush" "source destination" {
        arity: 3,
        flags: [Write, DenyOom],
        keys: [key(1, TAKE), DESTINATION],
        run: Data(|db, args, reply| move_now(db, args, reply, RIGHT_TO_LEFT)),
    }

    /// As LMOVE, waiting for up to `timeout` seconds.
    "blmove" "source destination <LEFT | RIGHT> <LEFT | RIGHT> timeout" {
        arity: 6,
        flags: [Write, DenyOom, Blocking],
        keys: [key(1, TAKE), DESTINATION],
        run: Blocking(|db, args, reply| move_or_wait(db, args, reply, None)),
    }

    /// BLMOVE from the right to the left.
    "brpoplpush" "source destination timeout" {
        arity: 4,
        flags: [Write, DenyOom, Blocking],
        keys: [key(1, TAKE), DESTINATION],
        run: Blocking(|db, args, reply| move_or_wait(db, args, reply, RIGHT_TO_LEFT)),
    }
}

#[inline]
fn outermost(list: ListView<'_>, end: End) -> Item<'_> {
    list.at(if end == End::Front { 0 } else { list.len() - 1 })
}

/// Replies with one item, or with an array of up to `count`, and removes them.
#[inline]
fn take(entry: &mut Entry, end: End, count: Option<usize>, reply: &mut Reply) -> Result {
    let Some(list) = entry.collection::<List>()? else {
        if count.is_some() {
            reply.null_array()
        } else {
            reply.null()
        }
        return Ok(());
    };
    let taken = count.unwrap_or(1).min(list.len());
    match (count, end) {
        (None, _) => outermost(list, end).reply(reply),
        (_, End::Front) => reply_range(reply, list, 0..taken),
        (_, End::Back) => reply_range_reversed(reply, list, list.len() - taken..list.len()),
    }
    if taken > 0 {
        entry.edit(ListEffect::Pop(end, taken))?;
    }
    Ok(())
}

#[inline]
fn pop(db: &mut Db, mut args: Args, reply: &mut Reply, end: End) -> Result {
    if args.remaining() > 2 {
        return Err(Error::wrong_arity(if end == End::Front { "lpop" } else { "rpop" }));
    }
    let (key, count) = (args.bytes()?, args.next().map(pop_count).transpose()?);
    take(&mut db.entry(key), end, count, reply)
}

/// Replies with the key and what was taken from it.
#[derive(Clone)]
struct Take {
    end: End,
    count: Option<usize>,
}

impl Pop for Take {
    type Source = List;

    fn pop(&self, db: &mut Db, key: &[u8], reply: &mut Reply) -> Result {
        reply.array(2);
        reply.bulk(key);
        take(&mut db.entry(key), self.end, self.count, reply)
    }
}

fn blocking_pop(db: &mut Db, args: Args, reply: &mut Reply, end: End) -> Result<Option<Wait>> {
    let (keys, timeout) = keys_and_timeout(args, db.now())?;
    pop_or_wait(db, keys, Take { end, count: None }, timeout, reply)
}

fn lmpop(db: &mut Db, args: Args, reply: &mut Reply) -> Result {
    let (keys, end, count) = keys_side_and_count(args, ENDS)?;
    if !pop_first(db, keys, &Take { end, count: Some(count) }, reply)? {
        reply.null_array();
    }
    Ok(())
}

fn blmpop(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result<Option<Wait>> {
    let (seconds, (keys, end, count)) = (args.bytes()?, keys_side_and_count(args, ENDS)?);
    pop_or_wait(db, keys, Take { end, count: Some(count) }, timeout(seconds, db.now())?, reply)
}

const RIGHT_TO_LEFT: Option<[End; 2]> = Some([End::Back, End::Front]);

#[derive(Clone)]
struct Move {
    destination: smallvec::SmallVec<[u8; 48]>,
    ends: [End; 2],
}

impl Move {
    fn parse(args: &mut Args, ends: Option<[End; 2]>) -> Result<Self> {
        let destination = args.bytes()?.into();
        let ends = ends.or_else(|| Some([args.choice(ENDS)?, args.choice(ENDS)?]));
        Ok(Self { destination, ends: ends.ok_or(Error::SYNTAX)? })
    }
}

impl Pop for Move {
    type Source = List;

    /// It pushes first, so that a list which is both source and destination never runs empty.
    fn pop(&self, db: &mut Db, key: &[u8], reply: &mut Reply) -> Result {
        let ([from, to], source) = (self.ends, db.entry(key));
        let item = outermost(source.collection::<List>()?.expect("the key holds a list"), from);
        let items = WordsBuf::from_iter([item.text(&mut itoa::Buffer::new())]);
        db.entry(&self.destination).edit(ListEffect::Push(to, items.words()))?;
        db.entry(key).edit(ListEffect::Pop(from, 1))?;
        reply.bulk(items.words().at(0));
        Ok(())
    }

    fn destination(&self) -> Option<Slot> {
        Some(Slot::of(&self.destination))
    }
}

fn move_now(db: &mut Db, mut args: Args, reply: &mut Reply, ends: Option<[End; 2]>) -> Result {
    let source = args.words(1).expect("the arity is checked");
    if !pop_first(db, source, &Move::parse(&mut args, ends)?, reply)? {
        reply.null();
    }
    Ok(())
}

fn move_or_wait(
    db: &mut Db,
    mut args: Args,
    reply: &mut Reply,
    ends: Option<[End; 2]>,
) -> Result<Option<Wait>> {
    let source = args.words(1).expect("the arity is checked");
    let (moving, timeout) = (Move::parse(&mut args, ends)?, timeout(args.bytes()?, db.now())?);
    pop_or_wait(db, source, moving, timeout, reply)
}

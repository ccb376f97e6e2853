//! Taking the lowest or highest members, at once or as soon as there are any.

use keyspace::{Db, SortedSetEffect, event};
use resp::Reply;
use values::{Extreme, SortedSet, View};

use super::{Layout, or_empty, window};
use crate::command::commands;
use crate::key_spec::{counted, key};
use crate::popping::{
    Pop, keys_and_timeout, keys_side_and_count, pop_count, pop_first, pop_or_wait, timeout,
};
use crate::{Args, Error, Find, KeySpec, Result, Wait};

const TAKE: &str = "RW access delete";
const SOURCES: KeySpec = KeySpec { find: Find::AllButLast, access: TAKE };
const EXTREMES: &[(&str, Extreme)] = &[("MIN", Extreme::Min), ("MAX", Extreme::Max)];

commands! {
    /// Removes and returns the member with the lowest score, or several.
    "zpopmin" "key [count]" {
        arity: -2,
        flags: [Write, Fast],
        keys: [key(1, TAKE)],
        run: Data(|db, args, reply| pop(db, args, reply, Extreme::Min)),
    }

    /// Removes and returns the member with the highest score, or several.
    "zpopmax" "key [count]" {
        arity: -2,
        flags: [Write, Fast],
        keys: [key(1, TAKE)],
        run: Data(|db, args, reply| pop(db, args, reply, Extreme::Max)),
    }

    /// Pops the lowest member of the first set that has any, waiting for up to `timeout` seconds.
    "bzpopmin" "key... timeout" {
        arity: -3,
        flags: [Write, Blocking, Fast],
        keys: [SOURCES],
        run: Blocking(|db, args, reply| blocking_pop(db, args, reply, Extreme::Min)),
    }

    /// As BZPOPMIN, for the highest member.
    "bzpopmax" "key... timeout" {
        arity: -3,
        flags: [Write, Blocking, Fast],
        keys: [SOURCES],
        run: Blocking(|db, args, reply| blocking_pop(db, args, reply, Extreme::Max)),
    }

    /// Pops members from the first set that has any, and returns them with its key.
    "zmpop" "numkeys key... <MIN | MAX> [COUNT count]" {
        arity: -4, flags: [Write], keys: [counted(1, TAKE)], run: Data(zmpop)
    }

    /// As ZMPOP, waiting for up to `timeout` seconds.
    "bzmpop" "timeout numkeys key... <MIN | MAX> [COUNT count]" {
        arity: -5, flags: [Write, Blocking], keys: [counted(2, TAKE)], run: Blocking(bzmpop)
    }
}

#[derive(Clone)]
struct Take {
    from: Extreme,
    count: Option<usize>,
}

impl Take {
    /// Lists and removes the elements, after the header that `start` writes for their number.
    #[inline]
    fn run(
        &self,
        db: &mut Db,
        key: &[u8],
        reply: &mut Reply,
        layout: Layout,
        start: impl FnOnce(usize, &mut Reply),
    ) -> Result {
        let mut entry = db.entry(key).named(match self.from {
            Extreme::Min => event!(SORTED_SET "zpopmin"),
            Extreme::Max => event!(SORTED_SET "zpopmax"),
        });
        let set = or_empty(entry.collection::<SortedSet>()?);
        let ranks = window(0..set.len(), self.from, 0, self.count.unwrap_or(1));
        start(ranks.len(), reply);
        if !ranks.is_empty() {
            layout.list(set, ranks.clone(), self.from, reply);
            entry.edit(SortedSetEffect::RemoveRanks { first: ranks.start, count: ranks.len() })?;
        }
        Ok(())
    }
}

impl Pop for Take {
    type Source = SortedSet;

    fn pop(&self, db: &mut Db, key: &[u8], reply: &mut Reply) -> Result {
        reply.array(if self.count.is_some() { 2 } else { 3 });
        reply.bulk(key);
        match self.count {
            Some(_) => self.run(db, key, reply, Layout::Pairs, |len, reply| reply.array(len)),
            None => self.run(db, key, reply, Layout::Flat, |_, _| {}),
        }
    }
}

fn pop(db: &mut Db, mut args: Args, reply: &mut Reply, from: Extreme) -> Result {
    if args.remaining() > 2 {
        return Err(Error::SYNTAX);
    }
    let (key, count) = (args.bytes()?, args.next().map(pop_count).transpose()?);
    let layout = if count.is_some() { Layout::usual(true, reply) } else { Layout::Flat };
    Take { from, count }.run(db, key, reply, layout, |len, reply| layout.start(len, reply))
}

fn blocking_pop(db: &mut Db, args: Args, reply: &mut Reply, from: Extreme) -> Result<Option<Wait>> {
    let (keys, timeout) = keys_and_timeout(args, db.now())?;
    pop_or_wait(db, keys, Take { from, count: None }, timeout, reply)
}

fn zmpop(db: &mut Db, args: Args, reply: &mut Reply) -> Result {
    let (keys, from, count) = keys_side_and_count(args, EXTREMES)?;
    if !pop_first(db, keys, &Take { from, count: Some(count) }, reply)? {
        reply.null_array();
    }
    Ok(())
}

fn bzmpop(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result<Option<Wait>> {
    let (seconds, (keys, from, count)) = (args.bytes()?, keys_side_and_count(args, EXTREMES)?);
    pop_or_wait(db, keys, Take { from, count: Some(count) }, timeout(seconds, db.now())?, reply)
}

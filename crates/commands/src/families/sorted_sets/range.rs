//! ZRANGE, its older spellings, and ZRANGESTORE.

use std::ops::Range;

use keyspace::{Db, event};
use resp::Reply;
use values::{Extreme, SortedSet, SortedSetView, View};

use super::bounds::{Bounds, By};
use super::{Layout, or_empty, store, window};
use crate::command::commands;
use crate::key_spec::key;
use crate::{Args, Error, KeySpec, Result};

const ACCESS: KeySpec = key(1, "RO access");

commands! {
    /// Returns the members between two ranks, scores or strings, lowest first unless it has REV.
    "zrange" "key start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count] [WITHSCORES]" {
        arity: -4,
        flags: [Readonly],
        keys: [ACCESS],
        run: Data(|db, args, reply| range(db, args, reply, None)),
    }

    /// ZRANGE with REV.
    "zrevrange" "key start stop [WITHSCORES]" {
        arity: -4,
        flags: [Readonly],
        keys: [ACCESS],
        run: Data(|db, args, reply| range(db, args, reply, Some((By::Rank, Extreme::Max)))),
    }

    /// ZRANGE with BYSCORE.
    "zrangebyscore" "key min max [WITHSCORES] [LIMIT offset count]" {
        arity: -4,
        flags: [Readonly],
        keys: [ACCESS],
        run: Data(|db, args, reply| range(db, args, reply, Some((By::Score, Extreme::Min)))),
    }

    /// ZRANGE with BYSCORE and REV.
    "zrevrangebyscore" "key max min [WITHSCORES] [LIMIT offset count]" {
        arity: -4,
        flags: [Readonly],
        keys: [ACCESS],
        run: Data(|db, args, reply| range(db, args, reply, Some((By::Score, Extreme::Max)))),
    }

    /// ZRANGE with BYLEX.
    "zrangebylex" "key min max [LIMIT offset count]" {
        arity: -4,
        flags: [Readonly],
        keys: [ACCESS],
        run: Data(|db, args, reply| range(db, args, reply, Some((By::Member, Extreme::Min)))),
    }

    /// ZRANGE with BYLEX and REV.
    "zrevrangebylex" "key max min [LIMIT offset count]" {
        arity: -4,
        flags: [Readonly],
        keys: [ACCESS],
        run: Data(|db, args, reply| range(db, args, reply, Some((By::Member, Extreme::Max)))),
    }

    /// Stores what ZRANGE finds, and counts it.
    "zrangestore" "destination source start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count]" {
        arity: -5,
        flags: [Write, DenyOom],
        keys: [key(1, "OW update"), key(2, "RO access")],
        run: Data(zrangestore),
    }
}

struct Query<'a> {
    bounds: Bounds<'a>,
    from: Extreme,
    offset: i64,
    /// A negative one takes all.
    count: i64,
    with_scores: bool,
}

impl<'a> Query<'a> {
    /// `fixed` is what the command's name says, which its options then can't.
    #[inline]
    fn parse(mut args: Args<'a>, fixed: Option<(By, Extreme)>, may_score: bool) -> Result<Self> {
        let (first, second, (mut by, mut from)) = (args.bytes()?, args.bytes()?, fixed.unzip());
        let (mut offset, mut count, mut with_scores) = (0, -1, false);
        while args.remaining() > 0 {
            if may_score && args.flag("WITHSCORES") {
                with_scores = true;
            } else if args.option("LIMIT", 2) {
                (offset, count) = (args.integer()?, args.integer()?);
            } else if from.is_none() && args.flag("REV") {
                from = Some(Extreme::Max);
            } else {
                let chosen = args.choice(&[("BYSCORE", By::Score), ("BYLEX", By::Member)]);
                by = Some(chosen.filter(|_| by.is_none()).ok_or(Error::SYNTAX)?);
            }
        }
        let (by, from) = (by.unwrap_or(By::Rank), from.unwrap_or(Extreme::Min));
        let bounds = match (by, from) {
            (By::Rank, _) if count != -1 => Err(Error::new(
                "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
            )),
            (By::Member, _) if with_scores => Err(Error::new(
                "ERR syntax error, WITHSCORES not supported in combination with BYLEX",
            )),
            (By::Rank, _) | (_, Extreme::Min) => Bounds::parse(by, first, second),
            (_, Extreme::Max) => Bounds::parse(by, second, first),
        }?;
        Ok(Self { bounds, from, offset, count, with_scores })
    }

    #[inline]
    fn ranks(&self, set: SortedSetView) -> Range<usize> {
        let (ranks, or_all) =
            (self.bounds.ranks(set), |n| usize::try_from(n).unwrap_or(usize::MAX));
        match self.bounds {
            Bounds::Ranks(..) => window(0..set.len(), self.from, ranks.start, ranks.len()),
            Bounds::Cuts(..) => window(ranks, self.from, or_all(self.offset), or_all(self.count)),
        }
    }
}

fn range(db: &mut Db, mut args: Args, reply: &mut Reply, fixed: Option<(By, Extreme)>) -> Result {
    let (key, query) = (args.bytes()?, Query::parse(args, fixed, true)?);
    let entry = db.read(key);
    let set = or_empty(entry.collection::<SortedSet>()?);
    let (ranks, layout) = (query.ranks(set), Layout::usual(query.with_scores, reply));
    layout.start(ranks.len(), reply);
    layout.list(set, ranks, query.from, reply);
    Ok(())
}

fn zrangestore(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (destination, source) = (args.bytes()?, args.bytes()?);
    let (query, entry) = (Query::parse(args, None, false)?, db.read(source));
    let set = or_empty(entry.collection::<SortedSet>()?);
    let found = set.range(query.ranks(set), Extreme::Min).collect();
    store(db, destination, &found, event!(SORTED_SET "zrangestore"), reply);
    Ok(())
}

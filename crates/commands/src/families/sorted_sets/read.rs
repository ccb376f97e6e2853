//! Counts, scores, ranks, random members and scans.

use keyspace::Db;
use resp::{DoubleBuffer, Reply};
use values::{Extreme, SortedSet, View};

use super::bounds::{Bounds, By};
use super::{Layout, or_empty};
use crate::command::commands;
use crate::key_spec::key;
use crate::scan::{self, ScanOptions, Scanned};
use crate::selection::{Selection, random_count, random_element};
use crate::{Args, Error, KeySpec, Result};

const ACCESS: KeySpec = key(1, "RO access");

commands! {
    /// Counts a sorted set's members.
    "zcard" "key" { arity: 2, flags: [Readonly, Fast], keys: [key(1, "RO")], run: Data(zcard) }

    /// Counts the members between two scores. A bound that starts with `(` is left out.
    "zcount" "key min max" {
        arity: 4,
        flags: [Readonly, Fast],
        keys: [ACCESS],
        run: Data(|db, args, reply| count(db, args, reply, By::Score)),
    }

    /// Counts the members between two strings, in a set of equal scores.
    "zlexcount" "key min max" {
        arity: 4,
        flags: [Readonly, Fast],
        keys: [ACCESS],
        run: Data(|db, args, reply| count(db, args, reply, By::Member)),
    }

    /// Returns a member's score, or null.
    "zscore" "key member" { arity: 3, flags: [Readonly, Fast], keys: [ACCESS], run: Data(scores) }

    /// As ZSCORE, for several members.
    "zmscore" "key member..." {
        arity: -3, flags: [Readonly, Fast], keys: [ACCESS], run: Data(zmscore)
    }

    /// Returns how many members come before this one, or null.
    "zrank" "key member [WITHSCORE]" {
        arity: -3,
        flags: [Readonly, Fast],
        keys: [ACCESS],
        run: Data(|db, args, reply| rank(db, args, reply, Extreme::Min)),
    }

    /// Returns how many members come after this one, or null.
    "zrevrank" "key member [WITHSCORE]" {
        arity: -3,
        flags: [Readonly, Fast],
        keys: [ACCESS],
        run: Data(|db, args, reply| rank(db, args, reply, Extreme::Max)),
    }

    /// Picks a member at random, or `count` distinct ones. A negative count allows repeats.
    "zrandmember" "key [count [WITHSCORES]]" {
        arity: -2, flags: [Readonly], keys: [ACCESS], run: Data(zrandmember)
    }

    /// Returns some members with their scores, and the cursor to go on from, which is 0 at the end.
    "zscan" "key cursor [MATCH pattern] [COUNT count]" {
        arity: -3, flags: [Readonly, Bulky], keys: [ACCESS], run: Data(zscan)
    }
}

fn zcard(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    reply.count(db.read(args.bytes()?).collection::<SortedSet>()?.map_or(0, View::len));
    Ok(())
}

fn count(db: &mut Db, mut args: Args, reply: &mut Reply, by: By) -> Result {
    let (key, bounds) = (args.bytes()?, Bounds::parse(by, args.bytes()?, args.bytes()?)?);
    reply.count(bounds.ranks(or_empty(db.read(key).collection::<SortedSet>()?)).len());
    Ok(())
}

fn scores(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let entry = db.read(args.bytes()?);
    let set = or_empty(entry.collection::<SortedSet>()?);
    for member in args {
        match set.score(member) {
            Some(score) => reply.double(score),
            None => reply.null(),
        }
    }
    Ok(())
}

fn zmscore(db: &mut Db, args: Args, reply: &mut Reply) -> Result {
    reply.array(args.remaining() - 1);
    scores(db, args, reply)
}

fn rank(db: &mut Db, mut args: Args, reply: &mut Reply, from: Extreme) -> Result {
    if args.remaining() > 3 {
        return Err(Error::wrong_arity(if from == Extreme::Min { "zrank" } else { "zrevrank" }));
    }
    let (key, member, with_score) = (args.bytes()?, args.bytes()?, args.flag("WITHSCORE"));
    args.finish()?;
    let entry = db.read(key);
    let set = or_empty(entry.collection::<SortedSet>()?);
    let oriented = |rank| if from == Extreme::Min { rank } else { set.len() - 1 - rank };
    match set.rank(member) {
        Some((rank, score)) if with_score => {
            reply.array(2);
            reply.count(oriented(rank));
            reply.double(score);
        }
        Some((rank, _)) => reply.count(oriented(rank)),
        None if with_score => reply.null_array(),
        None => reply.null(),
    }
    Ok(())
}

fn zrandmember(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, mut rng) = (args.bytes()?, db.rng());
    let count = args.peek().map(|_| random_count(&mut args, Some("WITHSCORES"))).transpose()?;
    match (db.read(key).collection::<SortedSet>()?, count) {
        (None, None) => reply.null(),
        (Some(set), None) => random_element::<SortedSet>(set, &mut rng).member.reply(reply),
        (set, Some((count, with_scores))) => {
            let (set, layout) = (or_empty(set), Layout::usual(with_scores, reply));
            let selection = Selection::random::<SortedSet>(set, count, rng);
            layout.start(selection.left(), reply);
            selection.reply::<SortedSet>(set, reply, move |it, reply| layout.write(it, reply));
        }
    }
    Ok(())
}

fn zscan(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, cursor) = (args.bytes()?, scan::cursor(&mut args)?);
    let (entry, mut found, mut next) = (db.read(key), Vec::new(), None);
    if let Some(set) = entry.collection::<SortedSet>()? {
        let options = ScanOptions::parse(args, Scanned::Members)?;
        // No cursor that a scan gives has more bits.
        next = set.scan(cursor as u32, options.count, |element| {
            found.extend(options.matches(element.member).then_some(element));
        });
    }
    scan::start_reply(reply, next.map_or(0, u64::from), found.len() * 2);
    for element in found {
        element.member.reply(reply);
        reply.bulk(DoubleBuffer::new().format(element.score));
    }
    Ok(())
}

//! Reading lists.

use keyspace::Db;
use resp::Reply;
use values::{Item, List, View};

use super::{place_of, reply_range};
use crate::command::commands;
use crate::gradual::index_range;
use crate::key_spec::key;
use crate::{Args, Error, KeySpec, Result};

const ACCESS: KeySpec = key(1, "RO access");

commands! {
    /// Counts a list's items.
    "llen" "key" { arity: 2, flags: [Readonly, Fast], keys: [key(1, "RO")], run: Data(llen) }

    /// Returns the item at an index, or null. Negative indexes count from the right.
    "lindex" "key index" { arity: 3, flags: [Readonly], keys: [ACCESS], run: Data(lindex) }

    /// Returns the items from one index through another.
    "lrange" "key start stop" { arity: 4, flags: [Readonly], keys: [ACCESS], run: Data(lrange) }

    /// Finds the index of an item, or with COUNT of several. A negative rank searches from the right.
    "lpos" "key item [RANK rank] [COUNT matches] [MAXLEN comparisons]" {
        arity: -3, flags: [Readonly, Bulky], keys: [ACCESS], run: Data(lpos)
    }
}

fn llen(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    reply.count(db.read(args.bytes()?).collection::<List>()?.map_or(0, View::len));
    Ok(())
}

fn lindex(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let entry = db.read(args.bytes()?);
    if let Some(list) = entry.collection::<List>()?
        && let Some(index) = place_of(args.integer()?, list.len())
    {
        list.at(index).reply(reply);
    } else {
        reply.null();
    }
    Ok(())
}

fn lrange(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, first, last) = (args.bytes()?, args.integer()?, args.integer()?);
    match db.read(key).collection::<List>()? {
        Some(list) => reply_range(reply, list, index_range(first, last, list.len())),
        None => reply.array(0),
    }
    Ok(())
}

fn lpos(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, wanted) = (args.bytes()?, Item::of(args.bytes()?));
    let limit = |args: &mut Args, error| match args.integer_or(error)? {
        ..0 => Err(Error::new(error)),
        0 => Ok(usize::MAX),
        limit => Ok(limit as usize),
    };
    let (mut rank, mut count, mut comparisons) = (1, None, usize::MAX);
    while args.remaining() > 0 {
        if args.option("RANK", 1) {
            rank = Some(args.negatable_integer()?).filter(|&rank| rank != 0).ok_or(Error::new(
                "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second \
                 ... or use negative to start from the end of the list",
            ))?;
        } else if args.option("COUNT", 1) {
            count = Some(limit(&mut args, "ERR COUNT can't be negative")?);
        } else if args.option("MAXLEN", 1) {
            comparisons = limit(&mut args, "ERR MAXLEN can't be negative")?;
        } else {
            return Err(Error::SYNTAX);
        }
    }
    let (entry, mut found) = (db.read(key), Vec::new());
    if let Some(list) = entry.collection::<List>()? {
        let mut to_skip = rank.unsigned_abs() - 1;
        let mut note = |(item, index): (Item, usize)| {
            if item == wanted {
                found.extend((to_skip == 0).then_some(index));
                to_skip = to_skip.saturating_sub(1);
            }
            found.len() < count.unwrap_or(1)
        };
        if rank > 0 {
            list.iter_from(0).zip(0..comparisons).all(&mut note);
        } else {
            list.iter_back().zip((0..list.len()).rev().take(comparisons)).all(&mut note);
        }
    }
    match count {
        Some(_) => reply.array(found.len()),
        None if found.is_empty() => reply.null(),
        None => {}
    }
    found.into_iter().for_each(|index| reply.count(index));
    Ok(())
}

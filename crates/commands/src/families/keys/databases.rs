//! Copying values, and moving them between databases.

use keyspace::{DATABASE_COUNT, Db};
use resp::Reply;

use crate::command::commands;
use crate::key_spec::key;
use crate::{Args, Error, Result};

const SAME_KEY: Error = Error::new("ERR source and destination objects are the same");

commands! {
    /// Gives another key the same value and deadline, at once whatever their size.
    "copy" "source destination [DB index] [REPLACE]" {
        arity: -3,
        flags: [Write, DenyOom],
        keys: [key(1, "RO access"), key(2, "OW update")],
        run: Data(copy),
    }

    /// Moves a key to another database, unless it exists there.
    "move" "key db" {
        arity: 3, flags: [Write, Fast], keys: [key(1, "RW access update")], run: Data(relocate)
    }

    /// Exchanges the keys of two databases.
    "swapdb" "index other" { arity: 3, flags: [Write, Fast, Dangerous], run: Data(swapdb) }
}

/// A number that may name a database.
pub fn number(args: &mut Args) -> Result<i32> {
    let not_32_bits = "ERR value is out of range, value must between -2147483648 and 2147483647";
    i32::try_from(args.integer()?).map_err(|_| Error::new(not_32_bits))
}

pub fn index(number: i32) -> Result<usize> {
    let index = usize::try_from(number).ok().filter(|&index| index < DATABASE_COUNT);
    index.ok_or(Error::new("ERR DB index is out of range"))
}

/// A cluster has only database 0.
pub fn refuse_in_cluster(is_clustered: bool, what: &str) -> Result {
    if is_clustered {
        Err(format!("ERR {what} is not allowed in cluster mode").into())
    } else {
        Ok(())
    }
}

fn copy(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (from, to, mut target, mut may_replace) = (args.bytes()?, args.bytes()?, db.index(), false);
    while args.remaining() > 0 {
        if args.flag("REPLACE") {
            may_replace = true;
        } else if args.option("DB", 1) {
            target = index(number(&mut args)?)?;
        } else {
            return Err(Error::SYNTAX);
        }
    }
    if target != db.index() {
        refuse_in_cluster(db.is_clustered(), "Copying to another database")?;
    } else if from == to {
        return Err(SAME_KEY);
    }
    let copies = db.read(from).exists() && (may_replace || !db.select(target).entry(to).exists());
    if copies {
        db.copy(from, target, to);
    }
    reply.count(copies.into());
    Ok(())
}

fn relocate(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    refuse_in_cluster(db.is_clustered(), "MOVE")?;
    let (key, target) = (args.bytes()?, index(number(&mut args)?)?);
    if target == db.index() {
        return Err(SAME_KEY);
    }
    let moves = db.entry(key).exists() && !db.select(target).entry(key).exists();
    if moves {
        db.relocate(key, target);
    }
    reply.count(moves.into());
    Ok(())
}

fn swapdb(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    refuse_in_cluster(db.is_clustered(), "SWAPDB")?;
    let first = number(&mut args).map_err(|_| Error::new("ERR invalid first DB index"))?;
    let second = number(&mut args).map_err(|_| Error::new("ERR invalid second DB index"))?;
    let (first, second) = (index(first)?, index(second)?);
    if first != second {
        db.swap(first, second);
    }
    reply.ok();
    Ok(())
}

//! Finding keys.

use keyspace::Db;
use resp::Reply;

use crate::args::is;
use crate::command::{CLIENT_MERGES, ON_ALL_PRIMARIES, commands};
use crate::{Args, Error, Result, glob};

commands! {
    /// Lists all keys that match a pattern. It holds every shard meanwhile, so prefer SCAN.
    "keys" "pattern" {
        arity: 2, flags: [Readonly, Dangerous, Bulky], tips: [ON_ALL_PRIMARIES], run: Data(keys)
    }

    /// Lists keys a few at a time. Start at cursor 0, and go on until 0 comes back.
    "scan" "cursor [MATCH pattern] [COUNT count] [TYPE type]" {
        arity: -2,
        flags: [Readonly, Bulky],
        tips: ["request_policy:special", CLIENT_MERGES],
        run: Data(scan),
    }

    /// Names a key chosen at random.
    "randomkey" "" {
        arity: 1, flags: [Readonly], tips: [ON_ALL_PRIMARIES, CLIENT_MERGES], run: Data(randomkey)
    }
}

fn keys(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (pattern, header, mut count) = (args.bytes()?, reply.open_array(), 0);
    db.scan(0, usize::MAX, |found| {
        if glob::matches(pattern, found.key) {
            reply.bulk(found.key);
            count += 1;
        }
    });
    reply.close(header, count);
    Ok(())
}

fn scan(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let cursor = str::from_utf8(args.bytes()?).ok().and_then(|text| text.parse().ok());
    let cursor = cursor.ok_or(Error::new("ERR invalid cursor"))?;
    let (mut pattern, mut count, mut type_name) = (b"*".as_slice(), 10, None);
    while args.remaining() > 0 {
        if args.option("MATCH", 1) {
            pattern = args.bytes()?;
        } else if args.option("TYPE", 1) {
            type_name = args.next();
        } else if args.flag("NOVALUES") {
            return Err(Error::new("ERR NOVALUES option can only be used in HSCAN"));
        } else if args.option("COUNT", 1)
            && let given @ 1.. = args.integer()?
        {
            count = given as usize;
        } else {
            return Err(Error::SYNTAX);
        }
    }
    let mut keys = Vec::new();
    let next = db.scan(cursor, count, |found| {
        let has_type = type_name.is_none_or(|name| is(name, found.value.type_name()));
        if has_type && glob::matches(pattern, found.key) {
            keys.push(found.key);
        }
    });
    reply.array(2);
    reply.bulk(itoa::Buffer::new().format(next));
    reply.array(keys.len());
    keys.into_iter().for_each(|key| reply.bulk(key));
    Ok(())
}

fn randomkey(db: &mut Db, _: Args, reply: &mut Reply) -> Result {
    match db.random_key() {
        Some(key) => reply.bulk(key),
        None => reply.null(),
    }
    Ok(())
}

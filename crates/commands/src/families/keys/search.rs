//! Finding keys.

use keyspace::Db;
use resp::Reply;
use values::Item;

use crate::args::is;
use crate::command::{CLIENT_MERGES, ON_ALL_PRIMARIES, commands};
use crate::scan::{self, ScanOptions, Scanned};
use crate::{Args, Result, glob};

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
    let cursor = scan::cursor(&mut args)?;
    let (options, mut keys) = (ScanOptions::parse(args, Scanned::Keys)?, Vec::new());
    let next = db.scan(cursor, options.count, |found| {
        let has_type = options.type_name.is_none_or(|name| is(name, found.value.type_name()));
        if has_type && options.matches(Item::Text(found.key)) {
            keys.push(found.key);
        }
    });
    scan::start_reply(reply, next, keys.len());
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

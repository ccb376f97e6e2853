//! MEMORY.

use keyspace::Db;
use resp::Reply;

use crate::command::commands;
use crate::key_spec::key;
use crate::{Args, Error, Result};

/// A record's head, and its share of the index and of the room to spare.
const RECORD_BYTES: usize = 16;

commands! {
    /// Reports on memory.
    "memory" "" { arity: -2, flags: [], run: Container }

    /// Estimates the bytes of a key and its value. Sizes are kept count of, so it needs no samples.
    "memory|usage" "key [SAMPLES count]" {
        arity: -3, flags: [Readonly], keys: [key(2, "RO")], run: Data(usage)
    }
}

fn usage(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let key = args.bytes()?;
    while args.remaining() > 0 {
        if !args.option("SAMPLES", 1) || args.integer()? < 0 {
            return Err(Error::SYNTAX);
        }
    }
    match db.entry(key).value() {
        Some(value) => reply.count(RECORD_BYTES + key.len() + value.bytes()),
        None => reply.null(),
    }
    Ok(())
}

//! Values as bytes that another server can take.

use keyspace::Db;
use rdb::Problem;
use rdb::payload::{self, Payload};
use resp::Reply;

use crate::command::commands;
use crate::key_spec::key;
use crate::{Args, Error, Result};

commands! {
    /// Returns a key's value as a payload for RESTORE, here or in Redis or Valkey.
    "dump" "key" {
        arity: 2, flags: [Readonly, Bulky], keys: [key(1, "RO access")], run: Data(dump)
    }

    /// Creates a key from a payload of DUMP. Keys have no access times, so IDLETIME and FREQ are
    /// only checked.
    "restore" "key ttl payload [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]" {
        arity: -4,
        flags: [Write, DenyOom, Dangerous],
        keys: [key(1, "OW update")],
        run: Data(restore),
    }
}

fn dump(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    match db.read(args.bytes()?).value() {
        Some(value) => reply.bulk(payload::dump(value)),
        None => reply.null(),
    }
    Ok(())
}

#[derive(Default)]
struct Options {
    may_replace: bool,
    is_absolute: bool,
}

impl Options {
    fn parse(mut args: Args) -> Result<Self> {
        let (mut options, mut has_idle_time, mut has_frequency) = (Self::default(), false, false);
        loop {
            if args.flag("REPLACE") {
                options.may_replace = true;
            } else if args.flag("ABSTTL") {
                options.is_absolute = true;
            } else if !has_frequency && args.option("IDLETIME", 1) {
                has_idle_time = true;
                if args.integer()? < 0 {
                    return Err(Error::new("ERR Invalid IDLETIME value, must be >= 0"));
                }
            } else if !has_idle_time && args.option("FREQ", 1) {
                has_frequency = true;
                if u8::try_from(args.integer()?).is_err() {
                    return Err(Error::new("ERR Invalid FREQ value, must be >= 0 and <= 255"));
                }
            } else {
                return args.finish().map(|()| options);
            }
        }
    }
}

fn restore(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, ttl, payload, now) = (args.bytes()?, args.bytes()?, args.bytes()?, db.now());
    let options = Options::parse(args)?;
    let mut entry = db.entry(key).named(keyspace::event!(GENERIC "restore"));
    if entry.exists() && !options.may_replace {
        return Err(Error::new("BUSYKEY Target key name already exists."));
    }
    let deadline = match crate::args::integer(ttl)? {
        ..0 => return Err(Error::new("ERR Invalid TTL value, must be >= 0")),
        0 => None,
        ms => Some(if options.is_absolute { ms } else { ms.saturating_add(now) }),
    };
    let payload = Payload::verify(payload)
        .ok_or(Error::new("ERR DUMP payload version or checksum are wrong"))?;
    let mut buffer = Vec::new();
    let value = payload.decode(key, &mut buffer).map_err(|problem| match problem {
        Problem::Unsupported(_) => format!("ERR Bad data format: {problem}").into(),
        Problem::Damaged(_) | Problem::Io(_) => Error::new("ERR Bad data format"),
    })?;
    if deadline.is_none_or(|deadline| deadline > now) {
        value.store(&mut entry, deadline);
    } else {
        entry.named(keyspace::Event::DEL).delete();
    }
    reply.ok();
    Ok(())
}

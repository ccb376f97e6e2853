//! Setting a stream's counters and its configuration.

use keyspace::{Db, StreamEffect, TokenEffect};
use resp::Reply;
use stream::{Counters, EntryId, TokenWindow};

use super::{existing_stream, ids};
use crate::command::commands;
use crate::key_spec::key;
use crate::{Args, Error, Result};

commands! {
    /// Sets a stream's last ID, and its counters of added and deleted entries.
    "xsetid" "key last-id [ENTRIESADDED entries-added] [MAXDELETEDID max-deleted-id]" {
        arity: -3,
        flags: [Write, DenyOom, Fast],
        keys: [key(1, "RW update")],
        run: Data(xsetid)
    }
    /// Sets for how long, and how many of each producer's, idempotent IDs are remembered.
    "xcfgset" "key [IDMP-DURATION seconds] [IDMP-MAXSIZE count]" {
        arity: -2,
        flags: [Write, Fast],
        keys: [key(1, "RW update")],
        run: Data(xcfgset),
    }
}

const MAX_WINDOW_SECONDS: u32 = 86_400;
const MAX_WINDOW_TOKENS: u32 = 10_000;

fn xsetid(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let smaller_than =
        |what: &str| Err(format!("ERR The ID specified in XSETID is smaller than {what}").into());
    let (key, last_id) = (args.bytes()?, ids::parse(args.bytes()?)?);
    let (mut entries_added, mut max_deleted_id) = (None, EntryId::MIN);
    while args.remaining() > 0 {
        if args.option("ENTRIESADDED", 1) {
            let negative = |_| Error::new("ERR entries_added must be positive");
            entries_added = Some(u64::try_from(args.integer()?).map_err(negative)?);
        } else if args.option("MAXDELETEDID", 1) {
            max_deleted_id = ids::parse(args.bytes()?)?;
            if last_id < max_deleted_id {
                return smaller_than("the provided max_deleted_entry_id");
            }
        } else {
            return Err(Error::SYNTAX);
        }
    }
    let mut entry = db.entry(key);
    let stream = existing_stream(&entry)?;
    let old = *stream.counters();
    if last_id < old.max_deleted_id {
        return smaller_than("current max_deleted_entry_id");
    } else if stream.has_entries_after(last_id) {
        return smaller_than("the target stream top item");
    } else if entries_added.is_some_and(|added| added < stream.log().len() as u64) {
        return Err(Error::new(
            "ERR The entries_added specified in XSETID is smaller than the target stream length",
        ));
    }
    if max_deleted_id == EntryId::MIN {
        max_deleted_id = old.max_deleted_id;
    }
    let entries_added = entries_added.unwrap_or(old.entries_added);
    let counters = Counters { last_id, max_deleted_id, entries_added };
    if counters != old {
        entry.apply_to_stream(StreamEffect::SetCounters(counters));
    }
    reply.ok();
    Ok(())
}

fn xcfgset(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let mut entry = db.entry(args.bytes()?);
    let old = existing_stream(&entry)?.tokens().window();
    if args.remaining() == 0 {
        return Err(Error::new("ERR At least one parameter must be specified"));
    }
    let (mut seconds, mut tokens) = (None, None);
    while take_setting(&mut args, "IDMP-DURATION", MAX_WINDOW_SECONDS, "seconds", &mut seconds)?
        || take_setting(&mut args, "IDMP-MAXSIZE", MAX_WINDOW_TOKENS, "entries", &mut tokens)?
    {}
    args.finish()?;
    let window = TokenWindow {
        seconds: seconds.unwrap_or(old.seconds),
        tokens: tokens.unwrap_or(old.tokens),
    };
    if window != old {
        entry.apply_to_stream(StreamEffect::Tokens(TokenEffect::SetWindow(window)));
    }
    reply.ok();
    Ok(())
}

/// Takes the option `name` if it comes next, with a value from 1 to `max`.
fn take_setting(
    args: &mut Args,
    name: &str,
    max: u32,
    unit: &str,
    setting: &mut Option<u32>,
) -> Result<bool> {
    if !args.option(name, 1) {
        return Ok(false);
    } else if setting.is_some() {
        return Err(format!("ERR {name} specified multiple times").into());
    }
    let value = u32::try_from(args.integer()?).ok().filter(|value| (1..=max).contains(value));
    *setting = Some(value.ok_or_else(|| format!("ERR {name} must be between 1 and {max} {unit}"))?);
    Ok(true)
}

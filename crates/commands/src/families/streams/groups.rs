//! Creating and removing groups and consumers.

use keyspace::{Db, Entry, GroupEffect};
use resp::Reply;
use stream::{Counters, EntryId, Position, Stream, Visit};

use super::{group_of, ids};
use crate::command::commands;
use crate::key_spec::key;
use crate::registry::subcommand_syntax;
use crate::{Args, Error, Result};

commands! {
    /// Manages a stream's consumer groups.
    "xgroup" "" {
        arity: -2,
        flags: [],
        run: Container }
    /// Creates a group that will read the entries after an ID.
    "xgroup|create" "key group <id | $> [MKSTREAM] [ENTRIESREAD entries-read]" {
        arity: -5,
        flags: [Write, DenyOom],
        keys: [key(2, "RW insert")],
        run: Data(create)
    }
    /// Moves a group, so that it will read the entries after an ID.
    "xgroup|setid" "key group <id | $> [ENTRIESREAD entries-read]" {
        arity: -5,
        flags: [Write],
        keys: [key(2, "RW update")],
        run: Data(set_id)
    }
    /// Removes a group, with its consumers and its pending list.
    "xgroup|destroy" "key group" {
        arity: 4,
        flags: [Write],
        keys: [key(2, "RW delete")],
        run: Data(destroy)
    }
    /// Adds a consumer to a group.
    "xgroup|createconsumer" "key group consumer" {
        arity: 5,
        flags: [Write, DenyOom],
        keys: [key(2, "RW insert")],
        run: Data(create_consumer)
    }
    /// Removes a consumer, and returns how many pending entries were discarded with it.
    "xgroup|delconsumer" "key group consumer" {
        arity: 5,
        flags: [Write],
        keys: [key(2, "RW delete")],
        run: Data(delete_consumer),
    }
}

const NO_KEY: Error = Error::new(
    "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use \
     the MKSTREAM option to create an empty stream automatically.",
);
/// With every option given once.
const MAX_CREATE_WORDS: usize = 8;
const MAX_SETID_WORDS: usize = 7;

fn required_stream<'e>(entry: &'e Entry) -> Result<&'e Stream> {
    entry.stream()?.ok_or(NO_KEY)
}

/// The arguments of CREATE and SETID.
struct Placement<'a> {
    key: &'a [u8],
    group: &'a [u8],
    id: &'a [u8],
    may_create_stream: bool,
    entries_read: Option<u64>,
}

impl<'a> Placement<'a> {
    fn parse(mut args: Args<'a>, is_create: bool) -> Result<Self> {
        let (key, group, id) = (args.bytes()?, args.bytes()?, args.bytes()?);
        let mut placement = Self { key, group, id, may_create_stream: false, entries_read: None };
        while args.remaining() > 0 {
            if is_create && args.flag("MKSTREAM") {
                placement.may_create_stream = true;
            } else if args.option("ENTRIESREAD", 1) {
                placement.entries_read = match args.integer()? {
                    ..-1 => Err(Error::new("ERR value for ENTRIESREAD must be positive or -1"))?,
                    count => count.try_into().ok(),
                };
            } else {
                return Err(subcommand_syntax(args.request()));
            }
        }
        Ok(placement)
    }

    fn position(
        &self,
        counters: Counters,
        parse: fn(&[u8]) -> Result<EntryId>,
    ) -> Result<Position> {
        let last_delivered = if self.id == b"$" { counters.last_id } else { parse(self.id)? };
        let entries_read = self.entries_read.map(|count| count.min(counters.entries_added));
        Ok(Position { last_delivered, entries_read })
    }
}

fn create(db: &mut Db, args: Args, reply: &mut Reply) -> Result {
    let placement = Placement::parse(args, true)?;
    let mut entry = db.entry(placement.key);
    let stream = entry.stream()?;
    if stream.is_none() && !placement.may_create_stream {
        return Err(NO_KEY);
    } else if args.request().len() > MAX_CREATE_WORDS {
        return Err(subcommand_syntax(args.request()));
    }
    let counters = stream.map(Stream::counters).copied().unwrap_or_default();
    let position = placement.position(counters, ids::parse)?;
    if stream.is_some_and(|stream| stream.group(placement.group).is_some()) {
        return Err(Error::new("BUSYGROUP Consumer Group name already exists"));
    }
    entry.apply_to_group(placement.group, GroupEffect::Place(position));
    reply.ok();
    Ok(())
}

fn set_id(db: &mut Db, args: Args, reply: &mut Reply) -> Result {
    let placement = Placement::parse(args, false)?;
    let mut entry = db.entry(placement.key);
    let stream = required_stream(&entry)?;
    let group = group_of(stream, placement.key, placement.group)?;
    if args.request().len() > MAX_SETID_WORDS {
        return Err(subcommand_syntax(args.request()));
    }
    let position = placement.position(*stream.counters(), |id| ids::parse_or_extreme(id, 0))?;
    if position != group.position() {
        entry.apply_to_group(placement.group, GroupEffect::Place(position));
    } else {
        entry.notify(keyspace::event!(STREAM "xgroup-setid"));
    }
    reply.ok();
    Ok(())
}

fn destroy(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (mut entry, name) = (db.entry(args.bytes()?), args.bytes()?);
    let exists = required_stream(&entry)?.group(name).is_some();
    if exists {
        entry.apply_to_group(name, GroupEffect::Destroy);
    }
    reply.count(exists.into());
    Ok(())
}

fn create_consumer(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let visit = Visit { consumer: args.bytes()?, at: db.now() };
    let mut entry = db.entry(key);
    let is_new = group_of(required_stream(&entry)?, key, name)?.consumer(visit.consumer).is_none();
    if is_new {
        entry.apply_to_group(name, GroupEffect::See(visit));
    }
    reply.count(is_new.into());
    Ok(())
}

fn delete_consumer(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, name, consumer) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let mut entry = db.entry(key);
    let group = group_of(required_stream(&entry)?, key, name)?;
    let pending = group.consumer(consumer).map(|found| group.pending().count_owned_by(found.owner));
    if pending.is_some() {
        entry.apply_to_group(name, GroupEffect::RemoveConsumer(consumer));
    }
    reply.count(pending.unwrap_or(0));
    Ok(())
}

//! Describing streams, groups and consumers.

use keyspace::Db;
use resp::Reply;
use stream::{Cursor, EntryId, Group, Owner, Pending, Stream};

use super::range_reply::Range;
use super::{existing_stream, group_of, ids};
use crate::command::commands;
use crate::key_spec::key;
use crate::registry::subcommand_syntax;
use crate::{Args, Result};

commands! {
    /// Describes a stream, its groups or their consumers.
    "xinfo" "" {
        arity: -2,
        flags: [],
        run: Container }
    /// Describes a stream. FULL adds its first entries and all about its groups.
    "xinfo|stream" "key [FULL [COUNT count]]" {
        arity: -3,
        flags: [Readonly],
        keys: [key(2, "RO access")],
        run: Data(stream)
    }
    /// Lists a stream's groups, with how far each has read and how far it lags.
    "xinfo|groups" "key" {
        arity: 3,
        flags: [Readonly],
        keys: [key(2, "RO access")],
        run: Data(groups)
    }
    /// Lists a group's consumers, with their pending counts and idle times.
    "xinfo|consumers" "key group" {
        arity: 4,
        flags: [Readonly],
        keys: [key(2, "RO access")],
        run: Data(consumers),
    }
}

/// How long each list in a FULL reply may be, unless COUNT says otherwise.
const DEFAULT_FULL_ENTRIES: usize = 10;
/// The fields that [`write_overview`] writes.
const OVERVIEW_FIELDS: usize = 13;

/// Writes a field's name, so that its value can follow.
fn field<'r>(reply: &'r mut Reply, name: &str) -> &'r mut Reply {
    reply.bulk(name);
    reply
}

fn stream(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let entry = db.read(args.bytes()?);
    let stream = existing_stream(&entry)?;
    let limit = match args.remaining() {
        0 => None,
        1 if args.flag("FULL") => Some(DEFAULT_FULL_ENTRIES),
        3 if args.flag("FULL") && args.flag("COUNT") => Some(match args.integer()? {
            ..0 => DEFAULT_FULL_ENTRIES,
            0 => usize::MAX,
            count => count as usize,
        }),
        _ => return Err(subcommand_syntax(args.request())),
    };
    match limit {
        None => write_brief(stream, reply),
        Some(limit) => write_full(stream, limit, reply),
    }
    Ok(())
}

fn write_overview(stream: &Stream, reply: &mut Reply) {
    let (log, counters, tokens) = (stream.log(), stream.counters(), stream.tokens());
    field(reply, "length").count(log.len());
    field(reply, "radix-tree-keys").count(log.block_count());
    field(reply, "radix-tree-nodes").count(log.block_count() + 1);
    ids::write(field(reply, "last-generated-id"), counters.last_id);
    ids::write(field(reply, "max-deleted-entry-id"), counters.max_deleted_id);
    field(reply, "entries-added").integer(counters.entries_added as i64);
    ids::write(field(reply, "recorded-first-entry-id"), log.first_id().unwrap_or_default());
    field(reply, "idmp-duration").integer(tokens.window().seconds.into());
    field(reply, "idmp-maxsize").integer(tokens.window().tokens.into());
    field(reply, "pids-tracked").count(tokens.producer_count());
    field(reply, "iids-tracked").count(tokens.remembered());
    field(reply, "iids-added").integer(tokens.added() as i64);
    field(reply, "iids-duplicates").integer(tokens.duplicates() as i64);
}

fn write_brief(stream: &Stream, reply: &mut Reply) {
    let log = stream.log();
    reply.map(OVERVIEW_FIELDS + 3);
    write_overview(stream, reply);
    field(reply, "groups").count(stream.group_count());
    for (name, id) in [("first-entry", log.first_id()), ("last-entry", log.last_id())] {
        reply.bulk(name);
        match id {
            Some(id) => _ = Range::only(id).write(log, &mut Cursor::default(), reply),
            None => reply.null(),
        }
    }
}

fn write_full(stream: &Stream, limit: usize, reply: &mut Reply) {
    reply.map(OVERVIEW_FIELDS + 2);
    write_overview(stream, reply);
    Range { limit, ..Range::ALL }.write_array(stream.log(), field(reply, "entries"));
    field(reply, "groups").array(stream.group_count());
    for (name, group) in stream.groups() {
        let pending = group.pending();
        reply.map(8);
        field(reply, "name").bulk(name);
        write_position(stream, group, reply);
        field(reply, "pel-count").count(pending.len());
        field(reply, "nacked-count").count(pending.count_owned_by(Owner::NOBODY));
        field(reply, "pending").array(pending.len().min(limit));
        for pending in pending.iter_from(EntryId::MIN).take(limit) {
            write_pending(pending, Some(group.name_of(pending.owner)), reply);
        }
        write_full_consumers(group, limit, field(reply, "consumers"));
    }
}

fn write_full_consumers(group: &Group, limit: usize, reply: &mut Reply) {
    let counts = group.pending().counts();
    reply.array(group.consumer_count());
    for (name, consumer) in group.consumers() {
        let count = counts.get(&consumer.owner).copied().unwrap_or(0);
        reply.map(5);
        field(reply, "name").bulk(name);
        field(reply, "seen-time").integer(consumer.seen_at);
        field(reply, "active-time").integer(consumer.active_at.unwrap_or(-1));
        field(reply, "pel-count").count(count);
        field(reply, "pending").array(count.min(limit));
        let owned = group.pending().owned_by(consumer.owner, EntryId::MIN);
        owned.take(count.min(limit)).for_each(|pending| write_pending(pending, None, reply));
    }
}

fn write_pending(pending: Pending, owner: Option<&[u8]>, reply: &mut Reply) {
    reply.array(3 + usize::from(owner.is_some()));
    ids::write(reply, pending.id);
    owner.into_iter().for_each(|name| reply.bulk(name));
    reply.integer(pending.delivered_at);
    reply.integer(pending.deliveries as i64);
}

/// Writes three fields.
fn write_position(stream: &Stream, group: &Group, reply: &mut Reply) {
    let position = group.position();
    ids::write(field(reply, "last-delivered-id"), position.last_delivered);
    reply.bulk("entries-read");
    match position.entries_read {
        Some(count) => reply.integer(count as i64),
        None => reply.null(),
    }
    field(reply, "lag").count(stream.log().count_after(position.last_delivered));
}

fn groups(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let entry = db.read(args.bytes()?);
    let stream = existing_stream(&entry)?;
    reply.array(stream.group_count());
    for (name, group) in stream.groups() {
        reply.map(6);
        field(reply, "name").bulk(name);
        field(reply, "consumers").count(group.consumer_count());
        field(reply, "pending").count(group.pending().len());
        write_position(stream, group, reply);
    }
    Ok(())
}

fn consumers(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, name, now) = (args.bytes()?, args.bytes()?, db.now());
    let entry = db.read(key);
    let group = group_of(existing_stream(&entry)?, key, name)?;
    let (counts, since) = (group.pending().counts(), |time: i64| (now - time).max(0));
    reply.array(group.consumer_count());
    for (name, consumer) in group.consumers() {
        reply.map(4);
        field(reply, "name").bulk(name);
        field(reply, "pending").count(counts.get(&consumer.owner).copied().unwrap_or(0));
        field(reply, "idle").integer(since(consumer.seen_at));
        field(reply, "inactive").integer(consumer.active_at.map_or(-1, since));
    }
    Ok(())
}

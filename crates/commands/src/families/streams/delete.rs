//! Removing entries.

use keyspace::{Db, Entry, GroupEffect, StreamEffect};
use resp::{Reply, Words};
use stream::{EntryId, References};

use super::trim_options::{TrimOptions, take_references};
use super::{existing_stream, find_group, ids};
use crate::command::commands;
use crate::key_spec::key;
use crate::{Args, Error, Result};

commands! {
    /// Removes a stream's oldest entries, down to a length or up to an ID.
    "xtrim" "key <MAXLEN | MINID> [= | ~] threshold [LIMIT count] [KEEPREF | DELREF | ACKED]" {
        arity: -4,
        flags: [Write],
        keys: [key(1, "RW delete")],
        run: Data(xtrim)
    }
    /// Deletes entries, and returns how many existed.
    "xdel" "key id..." {
        arity: -3,
        flags: [Write, Fast],
        keys: [key(1, "RW delete")],
        run: Data(xdel)
    }
    /// Deletes entries, with a choice of what to do about groups that still need them.
    "xdelex" "key [KEEPREF | DELREF | ACKED] IDS numids id..." {
        arity: -5,
        flags: [Write, Fast],
        keys: [key(1, "RW delete")],
        run: Data(xdelex)
    }
    /// Acknowledges entries for a group and deletes them.
    "xackdel" "key group [KEEPREF | DELREF | ACKED] IDS numids id..." {
        arity: -6,
        flags: [Write, Fast],
        keys: [key(1, "RW update delete")],
        run: Data(xackdel),
    }
}

/// What XDELEX and XACKDEL report for each ID.
#[derive(Clone, Copy)]
enum Outcome {
    NotFound = -1,
    Deleted = 1,
    StillReferenced = 2,
}

fn xtrim(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, mut options) = (args.bytes()?, TrimOptions::default());
    while options.take(&mut args)? {}
    args.finish()?;
    let trim = options.finish(true)?.expect("a threshold is required");
    let mut entry = db.entry(key);
    let has_excess = entry.stream()?.is_some_and(|stream| stream.excess(&trim) > 0);
    reply.count(if has_excess { entry.apply_to_stream(StreamEffect::Trim(trim)) } else { 0 });
    Ok(())
}

fn xdel(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let mut entry = db.entry(args.bytes()?);
    let mut deleted = 0;
    if let Some(stream) = entry.stream()? {
        let ids = ids::parse_all(args.rest())?;
        if let Some(first) = ids.iter().position(|&id| stream.log().contains(id)) {
            deleted = entry.apply_to_stream(StreamEffect::Delete(&ids[first..]));
        }
    }
    reply.count(deleted);
    Ok(())
}

fn xdelex(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let mut entry = db.entry(args.bytes()?);
    let exists = entry.stream()?.is_some();
    for_each_id(args, exists, reply, |id, references| delete(&mut entry, id, references))
}

fn xackdel(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (mut entry, name) = (db.entry(args.bytes()?), args.bytes()?);
    let exists = find_group(&entry, name)?.is_some();
    for_each_id(args, exists, reply, |id, references| {
        if find_group(&entry, name)?.and_then(|(_, group)| group.pending().get(id)).is_none() {
            return Ok(Outcome::NotFound);
        }
        entry.apply_to_group(name, GroupEffect::Acknowledge(&[id]));
        Ok(match delete(&mut entry, id, references)? {
            Outcome::NotFound => Outcome::Deleted,
            outcome => outcome,
        })
    })
}

/// Replies with each ID's outcome. Without a target, none is found and none is even parsed.
fn for_each_id(
    args: Args,
    has_target: bool,
    reply: &mut Reply,
    mut act: impl FnMut(EntryId, References) -> Result<Outcome>,
) -> Result {
    let (references, words) = parse_options(args)?;
    reply.array(words.len());
    if !has_target {
        words.iter().for_each(|_| reply.integer(Outcome::NotFound as i64));
        return Ok(());
    }
    for id in ids::parse_all(words)? {
        reply.integer(act(id, references)? as i64);
    }
    Ok(())
}

fn parse_options(mut args: Args<'_>) -> Result<(References, Words<'_>)> {
    let (mut references, mut words) = (None, None);
    while args.remaining() > 0 {
        if args.option("IDS", 1) {
            words = Some(ids::take_counted(
                &mut args,
                i64::MAX,
                "ERR Number of IDs must be a positive integer",
                "ERR The `numids` parameter must match the number of arguments",
            )?);
        } else if !take_references(&mut args, &mut references) {
            return Err(Error::SYNTAX);
        }
    }
    Ok((references.unwrap_or_default(), words.ok_or(Error::SYNTAX)?))
}

fn delete(entry: &mut Entry, id: EntryId, references: References) -> Result<Outcome> {
    let stream = existing_stream(entry)?;
    if references == References::Respect && stream.is_referenced(id) {
        return Ok(Outcome::StillReferenced);
    }
    let exists = stream.log().contains(id);
    if references == References::Delete && stream.is_pending(id) {
        entry.apply_to_stream(StreamEffect::DropReferences(id));
    }
    if !exists {
        return Ok(Outcome::NotFound);
    }
    entry.apply_to_stream(StreamEffect::Delete(&[id]));
    Ok(Outcome::Deleted)
}

//! Listing the fields of a hash: all, some at random, or a few at a time.

use keyspace::Db;
use resp::Reply;
use values::{Collection, Field, Hash, View};

use super::{Live, open_to_read};
use crate::command::commands;
use crate::key_spec::key;
use crate::scan::{self, ScanOptions, Scanned};
use crate::selection::{Selection, random_count, random_element};
use crate::{Args, KeySpec, Result};

const READ: KeySpec = key(1, "RO access");
/// The expired fields that HRANDFIELD removes from its own clone at a time.
const PURGE_STEP_FIELDS: usize = 1024;

commands! {
    /// Returns all fields with their values.
    "hgetall" "key" {
        arity: 2,
        flags: [Readonly],
        keys: [READ],
        run: Data(|db, args, reply| list(db, args, reply, Reply::map, write_both)),
    }

    /// Returns the names of all fields.
    "hkeys" "key" {
        arity: 2,
        flags: [Readonly],
        keys: [READ],
        run: Data(|db, args, reply| list(db, args, reply, Reply::array, |f, out| f.name.reply(out))),
    }

    /// Returns the values of all fields.
    "hvals" "key" {
        arity: 2,
        flags: [Readonly],
        keys: [READ],
        run: Data(|db, args, reply| list(db, args, reply, Reply::array, |f, out| f.value.reply(out))),
    }

    /// Returns fields chosen at random. A negative count allows repetitions.
    "hrandfield" "key [count [WITHVALUES]]" {
        arity: -2, flags: [Readonly], keys: [READ], run: Data(hrandfield)
    }

    /// Lists fields a few at a time. Start at cursor 0, and go on until 0 comes back.
    "hscan" "key cursor [MATCH pattern] [COUNT count] [NOVALUES]" {
        arity: -3, flags: [Readonly, Bulky], keys: [READ], run: Data(hscan)
    }
}

#[inline]
fn write_both(field: Field, reply: &mut Reply) {
    field.name.reply(reply);
    field.value.reply(reply);
}

fn list(
    db: &mut Db,
    mut args: Args,
    reply: &mut Reply,
    header: fn(&mut Reply, usize),
    write: impl Fn(Field, &mut Reply) + Send + 'static,
) -> Result {
    let reader = open_to_read(db, args.bytes()?);
    let hash @ Live { view, now } = reader.hash()?;
    let all = Selection::first(hash.len());
    header(reply, all.left());
    all.reply_filtered::<Hash>(view, reply, move |field| !field.has_expired(now), write);
    Ok(())
}

fn hrandfield(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, mut rng, may_delete) = (args.bytes()?, db.rng(), !db.is_read_only());
    let count = args.peek().map(|_| random_count(&mut args, Some("WITHVALUES"))).transpose()?;
    // A fair choice needs all the expired fields out of the way.
    let mut reader = open_to_read(db, key);
    while may_delete && reader.entry.expire_some_fields(reader.now) > 0 {}
    let hash = reader.hash()?;
    let purged = hash.view.has_expired_fields(hash.now).then(|| purge(hash));
    let view = purged.as_ref().map_or(hash.view, Hash::view);
    let Some((count, has_values)) = count else {
        match view.len() {
            0 => reply.null(),
            _ => random_element::<Hash>(view, &mut rng).name.reply(reply),
        }
        return Ok(());
    };
    let selection = Selection::random::<Hash>(view, count, rng);
    reply.array(selection.left() * if has_values && !reply.is_resp3() { 2 } else { 1 });
    selection.reply::<Hash>(view, reply, move |field, out| {
        if has_values && out.is_resp3() {
            out.array(2);
        }
        if has_values { write_both(field, out) } else { field.name.reply(out) }
    });
    Ok(())
}

/// A clone without the expired fields, for when there is no room to record their deletion.
fn purge(Live { view, now }: Live) -> Hash {
    let mut hash = Hash::from_view(view);
    while hash.view().has_expired_fields(now) {
        let names = hash.view().expired(now, PURGE_STEP_FIELDS).into_iter();
        let names: Vec<_> = names.map(|name| name.to_vec()).collect();
        names.iter().for_each(|name| _ = hash.remove(name));
    }
    hash
}

fn hscan(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, cursor) = (args.bytes()?, scan::cursor(&mut args)?);
    let reader = open_to_read(db, key);
    let Live { view, now } = reader.hash()?;
    if view.is_empty() {
        scan::start_reply(reply, 0, 0);
        return Ok(());
    }
    let (options, mut found) = (ScanOptions::parse(args, Scanned::Fields)?, Vec::new());
    let next = view.scan(cursor, options.count, |field| {
        if !field.has_expired(now) && options.matches(field.name) {
            found.push(field.name);
            found.extend(options.has_values.then_some(field.value));
        }
    });
    scan::start_reply(reply, next, found.len());
    found.into_iter().for_each(|item| item.reply(reply));
    Ok(())
}

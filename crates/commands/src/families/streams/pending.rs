//! Acknowledging, releasing and listing pending entries.

use keyspace::{Db, GroupEffect, Millis};
use resp::{Reply, Words};
use stream::{Claim, EntryId, Group, Owner, Pending};

use super::{existing_group, find_group, ids};
use crate::args::integer;
use crate::command::commands;
use crate::key_spec::key;
use crate::{Args, Error, Result};

commands! {
    /// Takes entries off a group's pending list, and returns how many were on it.
    "xack" "key group id..." {
        arity: -4,
        flags: [Write, Fast],
        keys: [key(1, "RW update")],
        run: Data(xack)
    }
    /// Gives pending entries back to their group, to be claimed before all others.
    "xnack" "key group <SILENT | FAIL | FATAL> IDS numids id... [RETRYCOUNT count] [FORCE]" {
        arity: -7,
        flags: [Write, Fast],
        keys: [key(1, "RW update")],
        run: Data(xnack)
    }
    /// Sums up a group's pending entries, or lists those between two IDs.
    "xpending" "key group [[IDLE min-idle-time] start end count [consumer]]" {
        arity: -3,
        flags: [Readonly],
        keys: [key(1, "RO access")],
        run: Data(xpending),
    }
}

/// The most arguments that XPENDING takes after the group.
const MAX_LISTING_WORDS: usize = 6;

fn xack(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (mut entry, name) = (db.read(args.bytes()?), args.bytes()?);
    let mut acknowledged = 0;
    if let Some((_, group)) = find_group(&entry, name)? {
        let ids = ids::parse_all(args.rest())?;
        if let Some(first) = ids.iter().position(|&id| group.pending().get(id).is_some()) {
            acknowledged = entry.apply_to_group(name, GroupEffect::Acknowledge(&ids[first..]));
        }
    }
    reply.count(acknowledged);
    Ok(())
}

/// What XNACK makes of an entry's count of deliveries.
#[derive(Clone, Copy)]
enum Recount {
    TakeBackOne,
    Keep,
    Set(u64),
}

struct Release<'a> {
    ids: Words<'a>,
    recount: Recount,
    is_forced: bool,
}

impl<'a> Release<'a> {
    fn parse(mut args: Args<'a>) -> Result<Self> {
        let modes = [
            ("SILENT", Recount::TakeBackOne),
            ("FAIL", Recount::Keep),
            ("FATAL", Recount::Set(i64::MAX as u64)),
        ];
        let mode = args.choice(&modes);
        let mut recount = mode.ok_or(Error::new("ERR mode must be SILENT, FAIL, or FATAL"))?;
        let (mut ids, mut is_forced) = (None, false);
        while let Some(word) = args.peek() {
            if args.option("IDS", 1) {
                ids = Some(ids::take_counted(
                    &mut args,
                    i32::MAX.into(),
                    "ERR numids must be a positive integer",
                    "ERR number of IDs doesn't match numids",
                )?);
            } else if args.option("RETRYCOUNT", 1) {
                let negative = |_| Error::new("ERR Invalid RETRYCOUNT value, must be >= 0");
                recount = Recount::Set(args.integer()?.try_into().map_err(negative)?);
            } else if args.flag("FORCE") {
                is_forced = true;
            } else {
                return Err(Error::quoting("ERR Unrecognized XNACK option '{}'", &[word]));
            }
        }
        let ids = ids.ok_or(Error::new("ERR syntax error, expected IDS keyword"))?;
        Ok(Self { ids, recount, is_forced })
    }
}

fn xnack(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let mut entry = db.entry(key);
    existing_group(&entry, key, name)?;
    let release = Release::parse(args)?;
    let mut released = 0;
    for id in ids::parse_all(release.ids)? {
        let (stream, group) = existing_group(&entry, key, name)?;
        let deliveries = match group.pending().get(id) {
            Some(pending) => pending.deliveries,
            None if release.is_forced && stream.log().contains(id) => 0,
            None => continue,
        };
        let deliveries = match release.recount {
            Recount::TakeBackOne => deliveries.saturating_sub(1),
            Recount::Keep => deliveries,
            Recount::Set(count) => count,
        };
        entry.apply_to_group(name, GroupEffect::Release(Claim { id, deliveries }));
        released += 1;
    }
    reply.count(released);
    Ok(())
}

/// Whether an entry has waited long enough to be claimed. A released one always has.
pub fn is_idle(pending: &Pending, now: Millis, min_idle_ms: i64) -> bool {
    pending.is_released() || min_idle_ms <= 0 || now - pending.delivered_at >= min_idle_ms
}

struct Listing<'a> {
    min_idle_ms: i64,
    first: EntryId,
    last: EntryId,
    limit: usize,
    consumer: Option<&'a [u8]>,
}

impl<'a> Listing<'a> {
    fn parse(mut args: Args<'a>) -> Result<Self> {
        if !(3..=MAX_LISTING_WORDS).contains(&args.remaining()) {
            return Err(Error::SYNTAX);
        }
        let min_idle_ms = if args.flag("IDLE") { args.integer()? } else { 0 };
        let (start, end) = (args.bytes()?, args.bytes()?);
        let limit = integer(args.bytes()?)?.max(0) as usize;
        let (first, last) = (ids::parse_start(start)?, ids::parse_end(end)?);
        Ok(Self { min_idle_ms, first, last, limit, consumer: args.next() })
    }

    fn write(
        &self,
        group: &Group,
        entries: impl Iterator<Item = Pending>,
        now: Millis,
        reply: &mut Reply,
    ) {
        let (header, mut count) = (reply.open_array(), 0);
        let entries = entries.take_while(|pending| pending.id <= self.last);
        for pending in entries.filter(|p| is_idle(p, now, self.min_idle_ms)).take(self.limit) {
            reply.array(4);
            ids::write(reply, pending.id);
            reply.bulk(group.name_of(pending.owner));
            reply.integer(if pending.is_released() {
                -1
            } else {
                (now - pending.delivered_at).max(0)
            });
            reply.integer(pending.deliveries as i64);
            count += 1;
        }
        reply.close(header, count);
    }
}

fn xpending(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, name, now) = (args.bytes()?, args.bytes()?, db.now());
    let listing = (args.remaining() > 0).then(|| Listing::parse(args)).transpose()?;
    let entry = db.read(key);
    let (_, group) = existing_group(&entry, key, name)?;
    let Some(listing) = listing else {
        write_summary(group, reply);
        return Ok(());
    };
    match listing.consumer.map(|name| group.consumer(name)) {
        None => listing.write(group, group.pending().iter_from(listing.first), now, reply),
        Some(None) => reply.array(0),
        Some(Some(consumer)) => {
            let entries = group.pending().owned_by(consumer.owner, listing.first);
            listing.write(group, entries, now, reply);
        }
    }
    Ok(())
}

fn write_summary(group: &Group, reply: &mut Reply) {
    let pending = group.pending();
    reply.array(4);
    reply.count(pending.len());
    let Some((first, last)) = pending.first_id().zip(pending.last_id()) else {
        reply.null();
        reply.null();
        return reply.null_array();
    };
    ids::write(reply, first);
    ids::write(reply, last);
    let owners = pending.counts().into_iter().filter(|(owner, _)| *owner != Owner::NOBODY);
    let mut counts: Vec<_> = owners.map(|(owner, count)| (group.name_of(owner), count)).collect();
    counts.sort_unstable();
    reply.array(counts.len());
    for (name, count) in counts {
        reply.array(2);
        reply.bulk(name);
        reply.bulk(itoa::Buffer::new().format(count));
    }
}

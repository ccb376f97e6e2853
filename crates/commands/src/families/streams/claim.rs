//! Moving pending entries to another consumer.

use keyspace::{Db, GroupEffect, Millis};
use resp::Reply;
use stream::{Claim, Cursor, EntryId, Log, Position, Visit};

use super::group_read::see;
use super::ids::{self, Ids};
use super::pending::is_idle;
use super::range_reply::Range;
use super::{delivered_again, existing_group};
use crate::command::commands;
use crate::key_spec::key;
use crate::{Args, Error, Result};

commands! {
    /// Gives the named pending entries to a consumer, if they have been idle for long enough.
    "xclaim" "key group consumer min-idle-time id... [IDLE ms] [TIME unix-time-milliseconds] \
              [RETRYCOUNT count] [FORCE] [JUSTID] [LASTID lastid]" {
        arity: -6,
        flags: [Write, Fast],
        keys: [key(1, "RW update")],
        run: Data(xclaim)
    }
    /// Scans a pending list from an ID on, and gives the idle entries to a consumer.
    "xautoclaim" "key group consumer min-idle-time start [COUNT count] [JUSTID]" {
        arity: -6,
        flags: [Write, Fast],
        keys: [key(1, "RW delete")],
        run: Data(xautoclaim),
    }
}

const DEFAULT_SCAN_ENTRIES: usize = 100;
/// Redis's bound on XAUTOCLAIM's COUNT.
const MAX_SCAN_ENTRIES: i64 = i64::MAX / 16;
/// How many pending entries XAUTOCLAIM looks at for each that it may return.
const LOOKS_PER_ENTRY: usize = 10;

#[derive(Default)]
struct ClaimOptions {
    min_idle_ms: i64,
    ids: Ids,
    delivered_at: Millis,
    deliveries: Option<u64>,
    is_forced: bool,
    ids_only: bool,
    last_delivered: EntryId,
}

impl ClaimOptions {
    fn parse(mut args: Args, now: Millis) -> Result<Self> {
        let min_idle_ms = args.integer_or("ERR Invalid min-idle-time argument for XCLAIM")?;
        let ids: Ids = args.rest().iter().map_while(|word| ids::parse(word).ok()).collect();
        args.words(ids.len());
        let mut options = Self { min_idle_ms, ids, delivered_at: now, ..Self::default() };
        while let Some(word) = args.peek() {
            if args.flag("FORCE") {
                options.is_forced = true;
            } else if args.flag("JUSTID") {
                options.ids_only = true;
            } else if args.option("IDLE", 1) {
                let idle_ms = args.integer_or("ERR Invalid IDLE option argument for XCLAIM")?;
                options.delivered_at = now.saturating_sub(idle_ms);
            } else if args.option("TIME", 1) {
                options.delivered_at =
                    args.integer_or("ERR Invalid TIME option argument for XCLAIM")?;
            } else if args.option("RETRYCOUNT", 1) {
                let count = args.integer_or("ERR Invalid RETRYCOUNT option argument for XCLAIM")?;
                options.deliveries = count.try_into().ok();
            } else if args.option("LASTID", 1) {
                options.last_delivered = ids::parse(args.bytes()?)?;
            } else {
                return Err(Error::quoting("ERR Unrecognized XCLAIM option '{}'", &[word]));
            }
        }
        // The client's clock may differ from ours, so an impossible time is no error.
        if !(0..=now).contains(&options.delivered_at) {
            options.delivered_at = now;
        }
        Ok(options)
    }
}

fn xclaim(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, name, now) = (args.bytes()?, args.bytes()?, db.now());
    let visit = Visit { consumer: args.bytes()?, at: now };
    let mut entry = db.read(key);
    let position = existing_group(&entry, key, name)?.1.position();
    let options = ClaimOptions::parse(args, now)?;
    let ClaimOptions { delivered_at, last_delivered, ids_only, .. } = options;
    if last_delivered > position.last_delivered {
        entry.apply_to_group(name, GroupEffect::Place(Position { last_delivered, ..position }));
    }
    let (header, mut count, mut cursor) = (reply.open_array(), 0, Cursor::default());
    // One at a time, since an ID that is named twice meets the result of its first claim.
    for &id in &options.ids {
        let (stream, group) = existing_group(&entry, key, name)?;
        let deliveries = match (group.pending().get(id), stream.log().contains(id)) {
            (Some(pending), true) if is_idle(&pending, now, options.min_idle_ms) => {
                pending.deliveries
            }
            (None, true) if options.is_forced => 1,
            (Some(_), false) => {
                entry.apply_to_group(name, GroupEffect::Acknowledge(&[id]));
                continue;
            }
            _ => continue,
        };
        write_claimed(stream.log(), id, ids_only, &mut cursor, reply);
        let deliveries = options.deliveries.unwrap_or(after_claim(deliveries, ids_only));
        let claims = &[Claim { id, deliveries }];
        entry.apply_to_group(
            name,
            GroupEffect::Assign { visit, claims, delivered_at, is_active: true },
        );
        count += 1;
    }
    reply.close(header, count);
    see(&mut entry, name, visit)
}

/// A claim counts as a delivery only if it returns the entry.
fn after_claim(deliveries: u64, ids_only: bool) -> u64 {
    if ids_only { deliveries } else { delivered_again(deliveries) }
}

fn write_claimed(log: &Log, id: EntryId, ids_only: bool, cursor: &mut Cursor, reply: &mut Reply) {
    if ids_only {
        ids::write(reply, id);
    } else {
        Range::only(id).write(log, cursor, reply);
    }
}

struct Scan {
    min_idle_ms: i64,
    start: EntryId,
    limit: usize,
    ids_only: bool,
}

impl Scan {
    fn parse(mut args: Args) -> Result<Self> {
        const BAD_COUNT: &str = "ERR COUNT must be > 0";
        let min_idle_ms = args.integer_or("ERR Invalid min-idle-time argument for XAUTOCLAIM")?;
        let start = ids::parse_start(args.bytes()?)?;
        let mut scan = Self { min_idle_ms, start, limit: DEFAULT_SCAN_ENTRIES, ids_only: false };
        loop {
            if args.option("COUNT", 1) {
                scan.limit = match args.integer_or(BAD_COUNT)? {
                    count @ 1..=MAX_SCAN_ENTRIES => count as usize,
                    _ => return Err(Error::new(BAD_COUNT)),
                };
            } else if args.flag("JUSTID") {
                scan.ids_only = true;
            } else {
                return args.finish().map(|()| scan);
            }
        }
    }
}

fn xautoclaim(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, name, now) = (args.bytes()?, args.bytes()?, db.now());
    let visit = Visit { consumer: args.bytes()?, at: now };
    let Scan { min_idle_ms, start, limit, ids_only } = Scan::parse(args)?;
    let mut entry = db.read(key);
    let (stream, group) = existing_group(&entry, key, name)?;

    let (mut claims, mut deleted, mut resume_at) = (Vec::new(), Vec::new(), EntryId::MIN);
    for (looks, pending) in group.pending().iter_from(start).enumerate() {
        if looks == limit * LOOKS_PER_ENTRY || claims.len() + deleted.len() == limit {
            resume_at = pending.id;
            break;
        } else if !stream.log().contains(pending.id) {
            deleted.push(pending.id);
        } else if is_idle(&pending, now, min_idle_ms) {
            claims.push(Claim {
                id: pending.id,
                deliveries: after_claim(pending.deliveries, ids_only),
            });
        }
    }

    reply.array(3);
    ids::write(reply, resume_at);
    reply.array(claims.len());
    let mut cursor = Cursor::default();
    for claim in &claims {
        write_claimed(stream.log(), claim.id, ids_only, &mut cursor, reply);
    }
    reply.array(deleted.len());
    deleted.iter().for_each(|&id| ids::write(reply, id));

    if !deleted.is_empty() {
        entry.apply_to_group(name, GroupEffect::Acknowledge(&deleted));
    }
    if !claims.is_empty() {
        let effect =
            GroupEffect::Assign { visit, claims: &claims, delivered_at: now, is_active: true };
        entry.apply_to_group(name, effect);
    }
    see(&mut entry, name, visit)
}

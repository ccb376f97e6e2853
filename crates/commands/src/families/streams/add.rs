//! Adding entries, once only if the producer asks for that.

use keyspace::{Db, Millis, StreamEffect, TokenEffect};
use resp::{Reply, Words};
use stream::{EntryId, Token, Trim};
use xxhash_rust::xxh3::xxh3_128;

use super::existing_stream;
use super::ids::{self, NewId};
use super::trim_options::TrimOptions;
use crate::command::commands;
use crate::key_spec::key;
use crate::{Args, Error, Result};

commands! {
    /// Adds an entry to the end of a stream, optionally trims it, and returns the entry's ID.
    "xadd" "key [NOMKSTREAM] [KEEPREF | DELREF | ACKED] [IDMPAUTO pid | IDMP pid iid] \
            [<MAXLEN | MINID> [= | ~] threshold [LIMIT count]] <* | id> <field value>..." {
        arity: -5,
        flags: [Write, DenyOom, Fast],
        keys: [key(1, "RW update")],
        run: Data(xadd)
    }
    /// Records a producer's idempotent ID for an entry that already exists.
    "xidmprecord" "key pid iid stream-id" {
        arity: 5,
        flags: [Write, DenyOom, Fast],
        keys: [key(1, "RW update")],
        run: Data(xidmprecord),
    }
}

/// A producer, and its key for the entry unless that follows from the content.
type Idempotence<'a> = (&'a [u8], Option<&'a [u8]>);

struct Addition<'a> {
    id: NewId,
    fields: Words<'a>,
    may_create: bool,
    idempotence: Option<Idempotence<'a>>,
    trim: Option<Trim>,
}

impl<'a> Addition<'a> {
    #[inline(always)]
    fn parse(mut args: Args<'a>) -> Result<Self> {
        let (mut trim, mut may_create, mut idempotence) = (TrimOptions::default(), true, None);
        let id = loop {
            if args.flag("*") || args.remaining() == 0 {
                break NewId::Auto;
            } else if args.peek().and_then(<[u8]>::first).is_some_and(u8::is_ascii_digit) {
                break ids::parse_new(args.bytes()?)?;
            } else if args.flag("NOMKSTREAM") {
                may_create = false;
            } else if !trim.take(&mut args)? && !take_idempotence(&mut args, &mut idempotence)? {
                break ids::parse_new(args.bytes()?)?;
            }
        };
        if idempotence.is_some() && id != NewId::Auto {
            return Err(Error::new(
                "ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs",
            ));
        }
        let (trim, fields) = (trim.finish(false)?, args.rest());
        if fields.is_empty() || !fields.len().is_multiple_of(2) {
            return Err(Error::wrong_arity("xadd"));
        }
        if id == NewId::Exactly(EntryId::MIN) {
            return Err(Error::new("ERR The ID specified in XADD must be greater than 0-0"));
        }
        Ok(Self { id, fields, may_create, idempotence, trim })
    }
}

fn take_idempotence<'a>(args: &mut Args<'a>, taken: &mut Option<Idempotence<'a>>) -> Result<bool> {
    let idempotence = if args.option("IDMPAUTO", 1) {
        (args.bytes()?, None)
    } else if args.option("IDMP", 2) {
        (args.bytes()?, args.next())
    } else {
        return Ok(false);
    };
    Err(Error::new(match idempotence {
        _ if taken.is_some() => "ERR syntax error, IDMP/IDMPAUTO specified multiple times",
        (b"", None) => "ERR syntax error, IDMPAUTO requires a non-empty producer ID",
        (b"", Some(_)) => "ERR syntax error, IDMP requires a non-empty producer ID",
        (_, Some(b"")) => "ERR syntax error, IDMP requires a non-empty idempotent ID",
        _ => {
            *taken = Some(idempotence);
            return Ok(true);
        }
    }))
}

fn xadd(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, now) = (args.bytes()?, db.now());
    let Addition { id, fields, may_create, idempotence, trim } = Addition::parse(args)?;
    let mut entry = db.entry(key);
    let stream = entry.stream()?;
    if stream.is_none() && !may_create {
        reply.null();
        return Ok(());
    }
    let digest;
    let token = match idempotence {
        None => None,
        Some((producer, Some(key))) => Some(Token { producer, key }),
        Some((producer, None)) => {
            digest = content_digest(fields);
            Some(Token { producer, key: &digest })
        }
    };
    if let Some(earlier) = token.and_then(|token| stream?.tokens().get(token)) {
        entry.apply_to_stream(StreamEffect::Tokens(TokenEffect::CountDuplicate));
        ids::write(reply, earlier);
        return Ok(());
    }
    let id = resolve(id, stream.map_or(EntryId::MIN, |stream| stream.counters().last_id), now)?;
    entry.apply_to_stream(StreamEffect::Append { id, fields, token, trim });
    ids::write(reply, id);
    Ok(())
}

#[inline]
fn resolve(id: NewId, last: EntryId, now: Millis) -> Result<EntryId> {
    let least = last.next().ok_or(Error::new(
        "ERR The stream has exhausted the last possible ID, unable to add more items",
    ))?;
    match id {
        NewId::Auto => Ok(least.max(EntryId::new(now as u64, 0))),
        NewId::Within(ms) if ms >= least.ms => Ok(least.max(EntryId::new(ms, 0))),
        NewId::Exactly(id) if id >= least => Ok(id),
        _ => Err(Error::new(
            "ERR The ID specified in XADD is equal or smaller than the target stream top item",
        )),
    }
}

/// Sums a hash of each field with its value, so that their order makes no difference.
pub fn content_digest(fields: Words) -> [u8; 16] {
    let pair_hash = |at: usize| {
        let halves = [at, at + 1].map(|at| xxh3_128(fields.at(at)).to_le_bytes());
        xxh3_128(halves.as_flattened())
    };
    (0..fields.len()).step_by(2).map(pair_hash).fold(0, u128::wrapping_add).to_le_bytes()
}

fn xidmprecord(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let key = args.bytes()?;
    let token = Token { producer: args.bytes()?, key: args.bytes()? };
    let id = ids::parse(args.bytes()?)?;
    if token.producer.is_empty() {
        return Err(Error::new("ERR producer ID must be non-empty"));
    } else if token.key.is_empty() {
        return Err(Error::new("ERR idempotent ID must be non-empty"));
    }
    let mut entry = db.entry(key);
    let stream = existing_stream(&entry)?;
    if !stream.log().contains(id) {
        return Err(Error::new("ERR No such message in stream"));
    }
    match stream.tokens().get(token) {
        None => _ = entry.apply_to_stream(StreamEffect::Tokens(TokenEffect::Record(token, id))),
        Some(recorded) if recorded == id => {}
        Some(_) => {
            return Err(Error::new(
                "ERR IID already exists for this producer with a different stream ID",
            ));
        }
    }
    reply.ok();
    Ok(())
}

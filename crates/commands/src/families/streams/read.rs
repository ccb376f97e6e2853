//! Reading without a group, and the options that XREAD shares with XREADGROUP.

use std::time::Duration;

use keyspace::{Db, Millis};
use resp::{Reply, Words};
use stream::{EntryId, Stream};

use super::range_reply::Range;
use super::{existing_stream, ids};
use crate::command::commands;
use crate::key_spec::key;
use crate::{Args, Error, Find, KeySpec, Probe, Result, Resume, Wait, Watch};

commands! {
    /// Returns the number of entries in a stream.
    "xlen" "key" {
        arity: 2,
        flags: [Readonly, Fast],
        keys: [key(1, "RO")],
        run: Data(xlen) }
    /// Returns the entries between two IDs, oldest first.
    "xrange" "key start end [COUNT count]" {
        arity: -4,
        flags: [Readonly],
        keys: [key(1, "RO access")],
        run: Data(xrange)
    }
    /// Returns the entries between two IDs, newest first.
    "xrevrange" "key end start [COUNT count]" {
        arity: -4,
        flags: [Readonly],
        keys: [key(1, "RO access")],
        run: Data(xrevrange)
    }
    /// Returns the entries after an ID in each of several streams, and can wait for some.
    "xread" "[COUNT count] [BLOCK milliseconds] STREAMS key... id..." {
        arity: -4,
        flags: [Readonly, Blocking],
        keys: [KeySpec { find: Find::Streams { earliest: 1 }, access: "RO access" }],
        split: Pairs,
        run: Blocking(xread),
    }
}

fn xlen(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    reply.count(db.read(args.bytes()?).stream()?.map_or(0, |stream| stream.log().len()));
    Ok(())
}

fn xrange(db: &mut Db, args: Args, reply: &mut Reply) -> Result {
    read_range(db, args, reply, false)
}

fn xrevrange(db: &mut Db, args: Args, reply: &mut Reply) -> Result {
    read_range(db, args, reply, true)
}

fn read_range(db: &mut Db, mut args: Args, reply: &mut Reply, is_reversed: bool) -> Result {
    let (key, from, to) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let (start, end) = if is_reversed { (to, from) } else { (from, to) };
    let (first, last) = (ids::parse_start(start)?, ids::parse_end(end)?);
    let mut range = Range { first, last, is_reversed, ..Range::ALL };
    while args.option("COUNT", 1) {
        range.limit = args.integer()?.max(0) as usize;
    }
    args.finish()?;
    match db.read(key).stream()? {
        None => reply.array(0),
        Some(_) if range.limit == 0 => reply.null_array(),
        Some(stream) => range.write_array(stream.log(), reply),
    }
    Ok(())
}

#[derive(Default)]
pub struct ReadOptions<'a> {
    /// The group and the consumer.
    pub reader: Option<(&'a [u8], &'a [u8])>,
    /// The most entries from each stream.
    pub limit: usize,
    pub min_idle_ms: Option<i64>,
    pub skips_ack: bool,
    /// 0 waits for ever.
    block_ms: Option<u64>,
    pub keys: Words<'a>,
    ids: Words<'a>,
}

impl<'a> ReadOptions<'a> {
    /// Steps over the words as [`Find::Streams`] does.
    #[inline(always)]
    pub fn parse(mut args: Args<'a>, now: Millis, is_group_read: bool) -> Result<Self> {
        let mut options = Self { limit: usize::MAX, ..Self::default() };
        let needs_group = |option| if is_group_read { Ok(()) } else { Err(group_only(option)) };
        while !args.option("STREAMS", 1) {
            if args.option("GROUP", 2) {
                needs_group("GROUP")?;
                options.reader = Some((args.bytes()?, args.bytes()?));
            } else if args.option("COUNT", 1) {
                let count = args.integer()?;
                options.limit = if count > 0 { count as usize } else { usize::MAX };
            } else if args.option("BLOCK", 1) {
                options.block_ms = Some(timeout_ms(&mut args, now)?);
            } else if args.option("CLAIM", 1) {
                needs_group("CLAIM")?;
                options.min_idle_ms = Some(min_idle_ms(&mut args)?);
            } else if args.flag("NOACK") {
                needs_group("NOACK")?;
                options.skips_ack = true;
            } else {
                return Err(Error::SYNTAX);
            }
        }
        if !args.remaining().is_multiple_of(2) {
            return Err(unbalanced(is_group_read));
        }
        let (rest, count) = (args.rest(), args.remaining() / 2);
        Ok(Self { keys: rest.slice(0..count), ids: rest.skip(count), ..options })
    }

    /// Each key with the word that says where to start.
    #[inline]
    pub fn streams(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        self.keys.iter().zip(self.ids)
    }

    /// Replies with what `read` writes for each key. If it finds nothing, the reply is null, unless
    /// the command is to wait: then nothing is written, and the result is true.
    #[inline]
    pub fn reply_or_wait(
        &self,
        reply: &mut Reply,
        mut read: impl FnMut(&'a [u8], &'a [u8], &mut Reply) -> Result<bool>,
    ) -> Result<bool> {
        let (start, header, mut found) = (reply.mark(), reply.open_pairs(), 0);
        for (key, id) in self.streams() {
            found += usize::from(read(key, id, reply)?);
        }
        if found > 0 {
            reply.close(header, found);
            return Ok(false);
        }
        reply.rewind(start);
        if self.may_block() {
            return Ok(true);
        }
        reply.null_array();
        Ok(false)
    }

    fn may_block(&self) -> bool {
        self.block_ms.is_some()
    }

    pub fn wait_for(&self, watches: impl Iterator<Item = Watch>) -> Wait {
        let timeout = self.block_ms.filter(|&ms| ms > 0).map(Duration::from_millis);
        Wait { timeout, watches: watches.collect() }
    }
}

fn timeout_ms(args: &mut Args, now: Millis) -> Result<u64> {
    match args.integer_or("ERR timeout is not an integer or out of range")? {
        ..0 => Err(Error::new("ERR timeout is negative")),
        ms if now.checked_add(ms).is_none() => Err(Error::new("ERR timeout is out of range")),
        ms => Ok(ms as u64),
    }
}

fn min_idle_ms(args: &mut Args) -> Result<i64> {
    match args.integer_or("ERR min-idle-time is not an integer or out of range")? {
        ..0 => Err(Error::new("ERR min-idle-time must be a positive integer")),
        ms => Ok(ms),
    }
}

#[cold]
fn group_only(option: &str) -> Error {
    format!("ERR The {option} option is only supported by XREADGROUP. You called XREAD instead.")
        .into()
}

#[cold]
fn unbalanced(is_group_read: bool) -> Error {
    let (name, id) =
        if is_group_read { ("xreadgroup", "ID or '>'") } else { ("xread", "ID, '+', or '$'") };
    format!(
        "ERR Unbalanced '{name}' list of streams: for each stream key an {id} must be specified."
    )
    .into()
}

/// Begins one stream's part of a reply. Its array of entries must follow.
#[inline]
pub fn write_key(reply: &mut Reply, key: &[u8]) {
    if !reply.is_resp3() {
        reply.array(2);
    }
    reply.bulk(key);
}

/// Begins a reply that has the part of just one stream.
pub fn write_one_stream_header(reply: &mut Reply) {
    if reply.is_resp3() { reply.map(1) } else { reply.array(1) }
}

fn xread(db: &mut Db, args: Args, reply: &mut Reply) -> Result<Option<Wait>> {
    let options = ReadOptions::parse(args, db.now(), false)?;
    let mut idle = Vec::new();
    let waits = options.reply_or_wait(reply, |key, id, reply| {
        let entry = db.read(key);
        let stream = entry.stream()?;
        let tail = Tail { after: resolve(id, stream)?, limit: options.limit };
        let stream = stream.filter(|stream| stream.has_entries_after(tail.after));
        match stream {
            Some(stream) => tail.write(stream, key, reply),
            None if options.may_block() => idle.push((key, tail)),
            None => {}
        }
        Ok(stream.is_some())
    })?;
    let watches = idle.into_iter().map(|(key, tail)| Watch {
        key: key.into(),
        lane: u128::from(tail.after).to_be_bytes().into(),
        resume: Box::new(tail),
    });
    Ok(waits.then(|| options.wait_for(watches)))
}

/// The ID after which XREAD starts.
fn resolve(word: &[u8], stream: Option<&Stream>) -> Result<EntryId> {
    match word {
        b"$" => Ok(stream.map_or(EntryId::MIN, |stream| stream.counters().last_id)),
        b"+" => Ok(stream.and_then(|s| s.log().last_id()?.previous()).unwrap_or(EntryId::MIN)),
        b">" => Err(Error::new(
            "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> \
             <consumer> option.",
        )),
        _ => ids::parse(word),
    }
}

/// XREAD on one key.
struct Tail {
    after: EntryId,
    limit: usize,
}

impl Tail {
    fn write(&self, stream: &Stream, key: &[u8], reply: &mut Reply) {
        write_key(reply, key);
        Range::after(self.after, self.limit).write_array(stream.log(), reply);
    }
}

impl Resume for Tail {
    fn probe(&self, db: &mut Db, key: &[u8]) -> Probe {
        match db.entry(key).stream() {
            Ok(Some(stream)) if stream.has_entries_after(self.after) => Probe::Ready,
            Ok(_) => Probe::Idle,
            Err(_) => Probe::WrongType,
        }
    }

    fn serve(&self, db: &mut Db, key: &[u8], reply: &mut Reply) -> Result {
        write_one_stream_header(reply);
        self.write(existing_stream(&db.read(key))?, key, reply);
        Ok(())
    }
}

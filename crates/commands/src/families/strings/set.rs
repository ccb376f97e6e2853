//! Setting whole strings.

use keyspace::{Db, Effect, Entry, Event, Millis};
use resp::{Reply, Words};

use super::compare::Comparison;
use super::reply_value;
use crate::command::{ALL_MUST_SUCCEED, commands};
use crate::expiry::TimeUnit;
use crate::key_spec::{every, key};
use crate::{Args, Error, Find, KeySpec, Result};

commands! {
    /// Stores a string, if the conditions hold, and with a deadline if one is given.
    "set" "key value [NX | XX | IFEQ old | IFNE old | IFDEQ digest | IFDNE digest] [GET] \
           [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | KEEPTTL]" {
        arity: -3,
        flags: [Write, DenyOom],
        keys: [key(1, "RW access update variable_flags")],
        run: Data(set),
    }

    /// Stores a string unless the key exists.
    "setnx" "key value" {
        arity: 3, flags: [Write, DenyOom, Fast], keys: [key(1, "OW insert")], run: Data(msetnx)
    }

    /// Stores a string that expires after some seconds.
    "setex" "key seconds value" {
        arity: 4,
        flags: [Write, DenyOom],
        keys: [key(1, "OW update")],
        run: Data(|db, args, reply| set_expiring(db, args, reply, TimeUnit::Seconds, "setex")),
    }

    /// Stores a string that expires after some milliseconds.
    "psetex" "key milliseconds value" {
        arity: 4,
        flags: [Write, DenyOom],
        keys: [key(1, "OW update")],
        run: Data(|db, args, reply| set_expiring(db, args, reply, TimeUnit::Milliseconds, "psetex")),
    }

    /// Stores a string and returns the one that it replaces.
    "getset" "key value" {
        arity: 3,
        flags: [Write, DenyOom, Fast],
        keys: [key(1, "RW access update")],
        run: Data(getset),
    }

    /// Stores several strings in one step.
    "mset" "<key value>..." {
        arity: -3,
        flags: [Write, DenyOom],
        keys: [every(2, "OW update")],
        split: AllOk,
        run: Data(mset),
    }

    /// Stores several strings in one step, unless any of the keys exists.
    "msetnx" "<key value>..." {
        arity: -3, flags: [Write, DenyOom], keys: [every(2, "OW insert")], run: Data(msetnx)
    }

    /// Stores several strings in one step, with one deadline, if the condition holds for all.
    "msetex" "count <key value>... [NX | XX] \
              [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | KEEPTTL]" {
        arity: -4,
        flags: [Write, DenyOom],
        keys: [KeySpec { find: Find::Counted { count_at: 1, step: 2 }, access: "OW update" }],
        tips: ["request_policy:multi_shard", ALL_MUST_SUCCEED],
        run: Data(msetex),
    }
}

#[derive(Default)]
struct Options<'a> {
    must_exist: Option<bool>,
    comparison: Option<(Comparison, &'a [u8])>,
    returns_old: bool,
    keeps_deadline: bool,
    deadline: Option<Millis>,
}

impl<'a> Options<'a> {
    /// An option may repeat, but not contradict an earlier one.
    fn parse(mut args: Args<'a>, now: Millis, command: &str) -> Result<Self> {
        let (mut options, mut expiry, is_single) = (Self::default(), None, command == "set");
        while args.remaining() > 0 {
            let fits = if let Some(exists) = args.choice(&[("NX", false), ("XX", true)]) {
                options.must_exist.replace(exists).is_none_or(|earlier| earlier == exists)
            } else if let Some(unit) = args.choice(TimeUnit::KEYWORDS) {
                let earlier = expiry.replace((unit, args.bytes()?));
                !options.keeps_deadline && earlier.is_none_or(|(earlier, _)| earlier == unit)
            } else if let Some(kind) = args.choice(Comparison::KEYWORDS) {
                let earlier = options.comparison.replace((kind, args.bytes()?));
                is_single && options.must_exist.is_none() && earlier.is_none_or(|e| e.0 == kind)
            } else if args.flag("KEEPTTL") {
                options.keeps_deadline = true;
                expiry.is_none()
            } else {
                options.returns_old = true;
                is_single && args.flag("GET")
            };
            if !fits {
                return Err(Error::SYNTAX);
            }
        }
        let resolve = |(unit, amount): (TimeUnit, _)| unit.positive_deadline(amount, now, command);
        Ok(Self { deadline: expiry.map(resolve).transpose()?, ..options })
    }

    #[inline]
    fn store(&self, entry: &mut Entry, value: &[u8], now: Millis) {
        if self.deadline.is_some_and(|deadline| deadline <= now) {
            entry.delete();
            return;
        }
        let deadline = if self.keeps_deadline { entry.deadline() } else { self.deadline };
        entry.apply(Effect::Set { value, deadline });
        if self.deadline.is_some() {
            entry.notify(Event::EXPIRE);
        }
    }

    /// Stores all the pairs, or none if a key fails the condition.
    fn store_all(&self, db: &mut Db, words: Words) -> bool {
        let (now, mut keys) = (db.now(), words.iter().step_by(2));
        let allowed =
            self.must_exist.is_none_or(|must| keys.all(|key| db.entry(key).exists() == must));
        for index in (0..words.len()).step_by(2).take_while(|_| allowed) {
            self.store(&mut db.entry(words.at(index)), words.at(index + 1), now);
        }
        allowed
    }
}

fn set(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, value, now) = (args.bytes()?, args.bytes()?, db.now());
    if args.remaining() == 0 {
        db.entry(key).apply(Effect::Set { value, deadline: None });
        reply.ok();
        return Ok(());
    }
    set_with_options(db, [key, value], Options::parse(args, now, "set")?, reply)
}

#[inline(never)]
fn set_with_options(
    db: &mut Db,
    [key, value]: [&[u8]; 2],
    options: Options,
    reply: &mut Reply,
) -> Result {
    let now = db.now();
    let mut entry = db.entry(key);
    if options.returns_old {
        reply_value(reply, entry.string()?);
    }
    let mut allowed = options.must_exist.is_none_or(|must| entry.exists() == must);
    if let Some((comparison, operand)) = options.comparison.filter(|_| allowed) {
        allowed = comparison.holds(entry.string()?.as_deref(), operand)?;
    }
    if allowed {
        options.store(&mut entry, value, now);
    }
    match (options.returns_old, allowed) {
        (true, _) => {}
        (false, true) => reply.ok(),
        (false, false) => reply.null(),
    }
    Ok(())
}

fn set_expiring(
    db: &mut Db,
    mut args: Args,
    reply: &mut Reply,
    unit: TimeUnit,
    command: &str,
) -> Result {
    let (key, amount, value) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let deadline = Some(unit.positive_deadline(amount, db.now(), command)?);
    let now = db.now();
    Options { deadline, ..Options::default() }.store(&mut db.entry(key), value, now);
    reply.ok();
    Ok(())
}

fn getset(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (mut entry, value) = (db.read(args.bytes()?), args.bytes()?);
    reply_value(reply, entry.string()?);
    entry.apply(Effect::Set { value, deadline: None });
    Ok(())
}

fn pairs<'a>(args: Args<'a>, command: &str) -> Result<Words<'a>> {
    let is_even = args.remaining().is_multiple_of(2);
    if is_even { Ok(args.rest()) } else { Err(Error::wrong_arity(command)) }
}

fn mset(db: &mut Db, args: Args, reply: &mut Reply) -> Result {
    Options::default().store_all(db, pairs(args, "mset")?);
    reply.ok();
    Ok(())
}

fn msetnx(db: &mut Db, args: Args, reply: &mut Reply) -> Result {
    let options = Options { must_exist: Some(false), ..Options::default() };
    reply.integer(options.store_all(db, pairs(args, "msetnx")?).into());
    Ok(())
}

fn msetex(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let count = args.integer().ok().filter(|count| (1..=i64::from(i32::MAX)).contains(count));
    let count = count.ok_or(Error::new("ERR invalid numkeys value"))? as usize;
    let words = args.words(2 * count).ok_or(Error::new("ERR wrong number of key-value pairs"))?;
    reply.integer(Options::parse(args, db.now(), "msetex")?.store_all(db, words).into());
    Ok(())
}

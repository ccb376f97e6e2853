//! Commands that take from the first of several keys that has anything, and may wait for one.

use std::time::Duration;

use keyspace::{Db, Kind, Millis, Slot};
use resp::{Reply, Words};

use crate::long_double::LongDouble;
use crate::{Args, Error, Probe, Result, Resume, Wait, Watch};

/// What a command takes from a collection.
pub trait Pop: Clone + Send + 'static {
    type Source: Kind;

    /// Writes the whole reply. The key holds a `Source`.
    fn pop(&self, db: &mut Db, key: &[u8], reply: &mut Reply) -> Result;

    /// The slot of the key that gets what is taken.
    fn destination(&self) -> Option<Slot> {
        None
    }
}

/// Returns whether any key had something.
#[inline]
pub fn pop_first<P: Pop>(db: &mut Db, keys: Words, pop: &P, reply: &mut Reply) -> Result<bool> {
    for key in keys {
        if db.entry(key).collection::<P::Source>()?.is_some() {
            return pop.pop(db, key, reply).map(|()| true);
        }
    }
    Ok(false)
}

pub fn pop_or_wait<P: Pop>(
    db: &mut Db,
    keys: Words,
    pop: P,
    timeout: Option<Duration>,
    reply: &mut Reply,
) -> Result<Option<Wait>> {
    let watch = |key: &[u8]| Watch {
        key: key.into(),
        lane: P::Source::NAME.as_bytes().into(),
        resume: Box::new(Popper(pop.clone())),
    };
    let has_popped = pop_first(db, keys, &pop, reply)?;
    Ok((!has_popped).then(|| Wait { timeout, watches: keys.iter().map(watch).collect() }))
}

struct Popper<P>(P);

impl<P: Pop> Resume for Popper<P> {
    fn probe(&self, db: &mut Db, key: &[u8]) -> Probe {
        let is_ready = matches!(db.entry(key).collection::<P::Source>(), Ok(Some(_)));
        if is_ready { Probe::Ready } else { Probe::Idle }
    }

    fn serve(&self, db: &mut Db, key: &[u8], reply: &mut Reply) -> Result {
        self.0.pop(db, key, reply)
    }

    fn destination(&self) -> Option<Slot> {
        self.0.destination()
    }
}

/// Seconds with a fraction. Zero is for ever.
pub fn timeout(word: &[u8], now: Millis) -> Result<Option<Duration>> {
    let out_of_range = Error::new("ERR timeout is out of range");
    let millis = match resp::parse_integer(word) {
        Some(seconds) => seconds.checked_mul(1000).or((seconds < 0).then_some(-1)),
        None => LongDouble::parse(word)
            .ok_or(Error::new("ERR timeout is not a float or out of range"))?
            .thousandths(),
    };
    match millis.filter(|millis| millis.checked_add(now).is_some()).ok_or(out_of_range)? {
        ..0 => Err(Error::new("ERR timeout is negative")),
        0 => Ok(None),
        millis => Ok(Some(Duration::from_millis(millis as u64))),
    }
}

/// Splits `key... timeout`.
pub fn keys_and_timeout<'a>(
    mut args: Args<'a>,
    now: Millis,
) -> Result<(Words<'a>, Option<Duration>)> {
    let keys = args.words(args.remaining() - 1).expect("counted");
    Ok((keys, timeout(args.bytes()?, now)?))
}

/// Reads `numkeys key... side [COUNT count]`.
pub fn keys_side_and_count<'a, S: Copy>(
    mut args: Args<'a>,
    sides: &[(&str, S)],
) -> Result<(Words<'a>, S, usize)> {
    let positive = |args: &mut Args, error| {
        let number = usize::try_from(args.integer_or(error)?).ok();
        number.filter(|&number| number > 0).ok_or(Error::new(error))
    };
    let key_count = positive(&mut args, "ERR numkeys should be greater than 0")?;
    let keys = args.words(key_count).ok_or(Error::SYNTAX)?;
    let (side, mut count) = (args.choice(sides).ok_or(Error::SYNTAX)?, 1);
    if args.option("COUNT", 1) {
        count = positive(&mut args, "ERR count should be greater than 0")?;
    }
    args.finish().map(|()| (keys, side, count))
}

/// The count that may follow a single key.
pub fn pop_count(word: &[u8]) -> Result<usize> {
    let count = resp::parse_integer(word).and_then(|count| usize::try_from(count).ok());
    count.ok_or(Error::new("ERR value is out of range, must be positive"))
}

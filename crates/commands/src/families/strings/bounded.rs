//! INCREX: a counter with bounds and a deadline, as a rate limiter needs.

use keyspace::{Db, Effect, Event, Millis, event};
use resp::{Reply, parse_integer};

use crate::command::commands;
use crate::expiry::TimeUnit;
use crate::key_spec::key;
use crate::long_double::LongDouble;
use crate::{Args, Error, Result};

commands! {
    /// Adds to a number and sets its deadline, with ENX only if it has none. Returns the result and
    /// what was added. A result out of bounds changes nothing, or with SATURATE becomes the bound.
    "increx" "key [BYFLOAT amount | BYINT amount] [SATURATE] [LBOUND lowest] [UBOUND highest] \
              [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | PERSIST] [ENX]" {
        arity: -2,
        flags: [Write, DenyOom, Fast],
        keys: [key(1, "RW access update")],
        run: Data(increx),
    }
}

trait Number: Copy + Default + PartialOrd {
    const NOT_ONE: &str;
    const EVENT: &Event;

    fn parse(text: &[u8]) -> Option<Self>;
    fn limits() -> [Self; 2];
    fn plus(self, other: Self) -> Option<Self>;
    fn minus(self, other: Self) -> Option<Self>;
    fn text(self) -> String;
    fn reply(self, reply: &mut Reply);

    fn named(text: &[u8], name: &str) -> Result<Self> {
        Self::parse(text).ok_or_else(|| format!("ERR {name} is {}", Self::NOT_ONE).into())
    }

    fn finite(self, name: &str) -> Result<Self> {
        let [lowest, highest] = Self::limits();
        (lowest..=highest)
            .contains(&self)
            .then_some(self)
            .ok_or_else(|| format!("ERR {name} cannot be Infinity").into())
    }
}

impl Number for i64 {
    const NOT_ONE: &str = "not an integer or out of range";
    const EVENT: &Event = event!(STRING "incrby");

    fn parse(text: &[u8]) -> Option<Self> {
        parse_integer(text)
    }

    fn limits() -> [Self; 2] {
        [Self::MIN, Self::MAX]
    }

    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn minus(self, other: Self) -> Option<Self> {
        self.checked_sub(other)
    }

    fn text(self) -> String {
        itoa::Buffer::new().format(self).into()
    }

    fn reply(self, reply: &mut Reply) {
        reply.integer(self);
    }
}

impl Number for LongDouble {
    const NOT_ONE: &str = "not a valid float";
    const EVENT: &Event = event!(STRING "incrbyfloat");

    fn parse(text: &[u8]) -> Option<Self> {
        Self::parse(text)
    }

    fn limits() -> [Self; 2] {
        [Self::largest().negated(), Self::largest()]
    }

    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn minus(self, other: Self) -> Option<Self> {
        self.checked_add(other.negated())
    }

    fn text(self) -> String {
        self.to_text()
    }

    fn reply(self, reply: &mut Reply) {
        reply.double_text(self.to_text().as_bytes());
    }
}

#[derive(Default)]
struct Options<'a> {
    bounds: [Option<&'a [u8]>; 2],
    saturates: bool,
    expiry: Option<(TimeUnit, &'a [u8])>,
    persists: bool,
    keeps_deadline: bool,
}

fn increx(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, mut options, mut integer, mut float) =
        (args.bytes()?, Options::default(), None, None);
    while args.remaining() > 0 {
        let lacks_amount = integer.is_none() && float.is_none();
        let lacks_expiry = options.expiry.is_none() && !options.persists;
        if lacks_amount && args.option("BYINT", 1) {
            integer = Some(i64::named(args.bytes()?, "Increment")?);
        } else if lacks_amount && args.option("BYFLOAT", 1) {
            float =
                Some(LongDouble::named(args.bytes()?, "Increment")?.finite("BYFLOAT increment")?);
        } else if let Some(side) = args.choice(&[("LBOUND", 0), ("UBOUND", 1)]) {
            options.bounds[side].replace(args.bytes()?).map_or(Ok(()), |_| Err(Error::SYNTAX))?;
        } else if !options.saturates && args.flag("SATURATE") {
            options.saturates = true;
        } else if !options.keeps_deadline && !options.persists && args.flag("ENX") {
            options.keeps_deadline = true;
        } else if lacks_expiry && !options.keeps_deadline && args.flag("PERSIST") {
            options.persists = true;
        } else {
            let unit =
                args.choice(TimeUnit::KEYWORDS).filter(|_| lacks_expiry).ok_or(Error::SYNTAX)?;
            options.expiry = Some((unit, args.bytes()?));
        }
    }
    match float {
        Some(amount) => options.add(db, key, amount, reply),
        None => options.add(db, key, integer.unwrap_or(1), reply),
    }
}

impl Options<'_> {
    fn deadline(&self, now: Millis) -> Result<Option<Millis>> {
        if self.keeps_deadline && self.expiry.is_none() {
            return Err(Error::new("ERR ENX flag requires an expiration"));
        }
        self.expiry.map(|(unit, amount)| unit.positive_deadline(amount, now, "increx")).transpose()
    }

    fn add<N: Number>(&self, db: &mut Db, key: &[u8], amount: N, reply: &mut Reply) -> Result {
        let bound = |side: usize, name| {
            self.bounds[side].map_or(Ok(N::limits()[side]), |text| N::named(text, name))
        };
        let (lowest, highest, now) = (bound(0, "LBOUND")?, bound(1, "UBOUND")?, db.now());
        if lowest > highest {
            return Err(Error::new("ERR LBOUND can't be greater than UBOUND"));
        }
        let (wanted, mut entry) = (self.deadline(now)?, db.entry(key).named(N::EVENT));
        let old = entry
            .string()?
            .map_or(Ok(N::default()), |text| N::named(&text, "value")?.finite("value"))?;
        let new = match old.plus(amount) {
            Some(sum) if (lowest..=highest).contains(&sum) => Some(sum),
            _ if !self.saturates => None,
            Some(sum) => Some(if sum < lowest { lowest } else { highest }),
            None => Some(if amount < N::default() { lowest } else { highest }),
        };
        let applied = new
            .unwrap_or(old)
            .minus(old)
            .ok_or(Error::new("ERR applied increment would overflow"))?;
        reply.array(2);
        [new.unwrap_or(old), applied].into_iter().for_each(|number| number.reply(reply));
        let (Some(new), had) = (new, entry.deadline()) else { return Ok(()) };
        let wanted = wanted.filter(|_| !self.keeps_deadline || had.is_none());
        if wanted.is_some_and(|deadline| deadline <= now) {
            entry.named(Event::DEL).delete();
            return Ok(());
        }
        let deadline = wanted.or(had).filter(|_| !self.persists);
        entry.apply(Effect::Set { value: new.text().as_bytes(), deadline });
        if wanted.is_some() {
            entry.notify(Event::EXPIRE);
        } else if deadline != had {
            entry.notify(event!(GENERIC "persist"));
        }
        Ok(())
    }
}

//! The arguments of the commands that name their fields after `FIELDS count`.

use keyspace::Millis;
use resp::{Words, parse_integer};
use values::Expiry;

use crate::expiry::TimeUnit;
use crate::{Args, Error, Result};

/// The latest deadline that Redis lets a command give to a field. It is in the year 4199.
const LATEST_GIVEN_DEADLINE: Millis = (1 << 46) - 1;

/// Which fields HSETEX requires to exist.
#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    All,
    None,
}

/// What HEXPIRE requires of the old deadline.
#[derive(Clone, Copy, PartialEq)]
pub enum Condition {
    Missing,
    Present,
    Earlier,
    Later,
}

impl Condition {
    /// No deadline counts as later than any.
    pub fn holds(self, old: Option<Millis>, new: Millis) -> bool {
        match self {
            Self::Missing => old.is_none(),
            Self::Present => old.is_some(),
            Self::Earlier => old.is_some_and(|old| old < new),
            Self::Later => old.is_none_or(|old| old > new),
        }
    }
}

pub fn deadline(args: &mut Args, unit: TimeUnit, now: Millis, command: &str) -> Result<Millis> {
    let amount = args.integer()?;
    if amount < 0 {
        return Err(Error::new("ERR invalid expire time, must be >= 0"));
    }
    let deadline = unit.deadline(amount, now, command)?;
    if deadline > LATEST_GIVEN_DEADLINE {
        Err(crate::expiry::invalid(command))
    } else {
        Ok(deadline)
    }
}

/// `FIELDS count field...`, with nothing before or after it.
pub fn only_fields(mut args: Args<'_>) -> Result<Words<'_>> {
    if !args.flag("FIELDS") {
        let text = "ERR Mandatory argument FIELDS is missing or not at the right position";
        return Err(Error::new(text));
    }
    let count = parse_integer(args.bytes()?).filter(|&count| count > 0);
    let count = count.ok_or(Error::new("ERR Number of fields must be a positive integer"))?;
    if count as usize != args.remaining() {
        return Err(Error::new("ERR The `numfields` parameter must match the number of arguments"));
    }
    Ok(args.rest())
}

/// Reads `FIELDS count` with `width` words for each field, and options on either side of it.
/// `option` takes one, or returns false. `check` may refuse the arguments that follow `FIELDS`.
fn fields_among_options<'a>(
    mut args: Args<'a>,
    width: usize,
    bad_count: &'static str,
    check: impl Fn(&Args) -> Result,
    mut option: impl FnMut(&mut Args<'a>) -> Result<bool>,
) -> Result<Words<'a>> {
    let mut fields = None;
    while let Some(word) = args.peek() {
        if args.flag("FIELDS") {
            if fields.is_some() {
                return Err(Error::new("ERR FIELDS keyword specified multiple times"));
            }
            check(&args)?;
            let count = args.next().and_then(parse_integer);
            let count = count.filter(|count| (1..=i32::MAX.into()).contains(count));
            let words = args.words(width * count.ok_or(Error::new(bad_count))? as usize);
            fields = Some(words.ok_or(Error::new("ERR wrong number of arguments"))?);
        } else if !option(&mut args)? {
            return Err(Error::quoting("ERR unknown argument: {}", &[word]));
        }
    }
    fields.ok_or(Error::new("ERR missing FIELDS argument"))
}

/// What follows the time in HEXPIRE and its relatives.
pub fn condition_and_fields(args: Args<'_>) -> Result<(Option<Condition>, Words<'_>)> {
    const CONDITIONS: &[(&str, Condition)] = &[
        ("NX", Condition::Missing),
        ("XX", Condition::Present),
        ("GT", Condition::Earlier),
        ("LT", Condition::Later),
    ];
    let (mut condition, mut has_several) = (None, false);
    let bad_count = "ERR Parameter `numFields` should be greater than 0";
    let has_a_field = |args: &Args| match args.remaining() {
        ..2 => Err(Error::new("ERR FIELDS requires at least numfields and one field argument")),
        _ => Ok(()),
    };
    let names = fields_among_options(args, 1, bad_count, has_a_field, |args| {
        let Some(new) = args.choice(CONDITIONS) else { return Ok(false) };
        has_several |= condition.replace(new).is_some_and(|old| old != new);
        Ok(true)
    })?;
    if has_several {
        return Err(Error::new("ERR Multiple condition flags specified"));
    }
    Ok((condition, names))
}

pub struct Options<'a> {
    pub words: Words<'a>,
    pub expiry: Option<Expiry>,
    pub presence: Option<Presence>,
}

impl<'a> Options<'a> {
    pub fn of_hsetex(args: Args<'a>, now: Millis) -> Result<Self> {
        let presences = &[("FXX", Presence::All), ("FNX", Presence::None)];
        Self::parse(args, now, "hsetex", 2, ("KEEPTTL", Expiry::Keep), presences)
    }

    pub fn of_hgetex(args: Args<'a>, now: Millis) -> Result<Self> {
        Self::parse(args, now, "hgetex", 1, ("PERSIST", Expiry::Never), &[])
    }

    fn parse(
        args: Args<'a>,
        now: Millis,
        command: &str,
        width: usize,
        (keyword, timeless): (&str, Expiry),
        presences: &[(&str, Presence)],
    ) -> Result<Self> {
        let (mut expiry, mut presence) = (None, None);
        let only_one = |names: &str| {
            Err(Error::from(format!("ERR Only one of {names} arguments can be specified")))
        };
        let option = |args: &mut Args| {
            if let Some(new) = args.choice(presences) {
                return if presence.replace(new).is_some() {
                    only_one("FXX or FNX")
                } else {
                    Ok(true)
                };
            }
            let unit = args.choice(TimeUnit::KEYWORDS);
            if unit.is_none() && !args.flag(keyword) {
                return Ok(false);
            } else if expiry.is_some() {
                return only_one(&format!("EX, PX, EXAT, PXAT or {keyword}"));
            }
            expiry = Some(match unit {
                Some(_) if args.remaining() == 0 => {
                    return Err(Error::new("ERR missing expire time"));
                }
                Some(unit) => Expiry::At(deadline(args, unit, now, command)?),
                None => timeless,
            });
            Ok(true)
        };
        let bad_count = "ERR invalid number of fields";
        let has_a_count =
            |args: &Args| args.peek().map(drop).ok_or_else(|| Error::wrong_arity(command));
        let words = fields_among_options(args, width, bad_count, has_a_count, option)?;
        Ok(Self { words, expiry, presence })
    }
}

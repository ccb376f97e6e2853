//! Entry IDs as clients spell them.

use resp::{Reply, Words, parse_integer};
use smallvec::SmallVec;
use stream::EntryId;

use crate::{Args, Error, Result};

const INVALID: Error = Error::new("ERR Invalid stream ID specified as stream command argument");
const MAX_ID_BYTES: usize = 127;
/// So many digits can't overflow.
const SAFE_DIGITS: usize = 19;

pub type Ids = SmallVec<[EntryId; 4]>;

/// The ID that XADD is asked to give.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NewId {
    Auto,
    /// The next one within this millisecond.
    Within(u64),
    Exactly(EntryId),
}

/// `ms-seq`, or `ms` for the first ID of that millisecond.
#[inline]
pub fn parse(word: &[u8]) -> Result<EntryId> {
    parse_or_complete(word, 0)
}

#[inline(always)]
pub fn parse_all(words: Words) -> Result<Ids> {
    let mut ids = Ids::with_capacity(words.len());
    for word in words {
        ids.push(parse(word)?);
    }
    Ok(ids)
}

/// Takes a count and that many words, with the command's own errors for a bad count and too few.
pub fn take_counted<'a>(
    args: &mut Args<'a>,
    max_count: i64,
    bad_count: &'static str,
    too_few: &'static str,
) -> Result<Words<'a>> {
    match args.integer_or(bad_count)? {
        count if !(1..=max_count).contains(&count) => Err(Error::new(bad_count)),
        count => args.words(count as usize).ok_or(Error::new(too_few)),
    }
}

/// As [`parse`], and also `-` and `+` for the least and the greatest ID.
pub fn parse_or_extreme(word: &[u8], missing_seq: u64) -> Result<EntryId> {
    match word {
        b"-" => Ok(EntryId::MIN),
        b"+" => Ok(EntryId::MAX),
        _ => parse_or_complete(word, missing_seq),
    }
}

/// The first ID of a range. A leading `(` excludes the one given.
pub fn parse_start(word: &[u8]) -> Result<EntryId> {
    let Some(excluded) = word.strip_prefix(b"(") else { return parse_or_extreme(word, 0) };
    parse(excluded)?.next().ok_or(Error::new("ERR invalid start ID for the interval"))
}

/// The last ID of a range. A leading `(` excludes the one given.
pub fn parse_end(word: &[u8]) -> Result<EntryId> {
    let Some(excluded) = word.strip_prefix(b"(") else { return parse_or_extreme(word, u64::MAX) };
    let excluded = parse_or_complete(excluded, u64::MAX)?;
    excluded.previous().ok_or(Error::new("ERR invalid end ID for the interval"))
}

pub fn parse_new(word: &[u8]) -> Result<NewId> {
    match split(word)? {
        (ms, Some(b"*")) => Ok(NewId::Within(ms)),
        (ms, seq) => Ok(NewId::Exactly(EntryId::new(ms, seq.map_or(Ok(0), number)?))),
    }
}

#[inline]
fn parse_or_complete(word: &[u8], missing_seq: u64) -> Result<EntryId> {
    let (ms, seq) = split(word)?;
    Ok(EntryId::new(ms, seq.map_or(Ok(missing_seq), number)?))
}

/// The milliseconds, and whatever follows the dash.
#[inline]
fn split(word: &[u8]) -> Result<(u64, Option<&[u8]>)> {
    if word.len() > MAX_ID_BYTES {
        return Err(INVALID);
    }
    // Today's times have thirteen digits, which two overlapping reads of eight cover.
    if let Some((ms, [b'-', seq @ ..])) = word.split_first_chunk::<13>()
        && let Some(high) = eight_digits(ms.first_chunk())
        && let Some(low) = eight_digits(ms.last_chunk())
    {
        return Ok((high * 100_000 + low % 100_000, Some(seq)));
    }
    let dash = word.iter().position(|&byte| byte == b'-');
    Ok((number(&word[..dash.unwrap_or(word.len())])?, dash.map(|dash| &word[dash + 1..])))
}

/// Joins neighbouring digits, then pairs, then fours, with a multiplication each.
#[inline]
fn eight_digits(text: Option<&[u8; 8]>) -> Option<u64> {
    let each = |byte: u8| u64::from_le_bytes([byte; 8]);
    let digits = u64::from_le_bytes(*text?) ^ each(b'0');
    let are_digits = (digits | digits.wrapping_add(each(6))) & each(0xf0) == 0;
    are_digits.then(|| {
        let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
        (fours * 10_000 + (fours >> 32)) & 0xffff_ffff
    })
}

#[inline]
fn number(text: &[u8]) -> Result<u64> {
    let digit =
        |number, byte: &u8| byte.is_ascii_digit().then(|| number * 10 + u64::from(byte & 15));
    let plain = (1..=SAFE_DIGITS).contains(&text.len()).then(|| text.iter().try_fold(0, digit));
    plain.flatten().or_else(|| unusual_number(text)).ok_or(INVALID)
}

/// Redis refuses a well-formed negative integer, and otherwise takes whatever C's `strtoull` does.
#[cold]
fn unusual_number(text: &[u8]) -> Option<u64> {
    if let Some(integer) = parse_integer(text) {
        return integer.try_into().ok();
    }
    let text =
        str::from_utf8(text).ok()?.trim_start_matches([' ', '\t', '\n', '\x0b', '\x0c', '\r']);
    match text.strip_prefix('-') {
        Some(digits) if !digits.starts_with('+') => digits.parse().ok().map(u64::wrapping_neg),
        _ => text.parse().ok(),
    }
}

#[inline]
pub fn write(reply: &mut Reply, id: EntryId) {
    id.write_resp(reply.buffer());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thirteen_digit_times_parse_like_any_other() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let id = EntryId::new(rng.u64(..10_u64.pow(13)), rng.u64(..1000));
            let mut text = format!("{:013}-{}", id.ms, id.seq).into_bytes();
            assert_eq!(parse(&text), Ok(id));
            let stray = rng.u8(..);
            text[rng.usize(1..13)] = stray;
            assert_eq!(parse(&text).is_ok(), stray.is_ascii_digit(), "{text:?}");
        }
    }
}

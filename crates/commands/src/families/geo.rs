//! Places on the earth, kept in sorted sets whose scores are [cells](grid).

mod grid;
mod query;
mod search;
mod sphere;

use keyspace::{AddRule, Db, Scores, SortedSetEffect};
use resp::Reply;
use smallvec::SmallVec;
use values::SortedSet;

use super::sorted_sets::{double, or_empty};
use crate::command::commands;
use crate::key_spec::key;
use crate::{Args, Command, Error, KeySpec, Result};
use sphere::Point;

pub const ALL: &[&[Command]] = &[COMMANDS, search::COMMANDS];

const ACCESS: KeySpec = key(1, "RO access");
const METERS_PER_UNIT: &[(&str, f64)] =
    &[("M", 1.0), ("KM", 1000.0), ("FT", 0.3048), ("MI", 1609.34)];

commands! {
    /// Adds or moves places, and counts the new ones, or with CH all that changed.
    "geoadd" "key [NX | XX] [CH] <longitude latitude member>..." {
        arity: -5, flags: [Write, DenyOom], keys: [key(1, "RW update")], run: Data(geoadd)
    }

    /// Returns the distance between two places, in meters unless it has a unit.
    "geodist" "key member1 member2 [M | KM | FT | MI]" {
        arity: -4, flags: [Readonly], keys: [ACCESS], run: Data(geodist)
    }

    /// Returns each place's standard geohash of 11 characters.
    "geohash" "key [member...]" { arity: -2, flags: [Readonly], keys: [ACCESS], run: Data(geohash) }

    /// Returns each place's longitude and latitude, to within about half a meter.
    "geopos" "key [member...]" { arity: -2, flags: [Readonly], keys: [ACCESS], run: Data(geopos) }
}

fn point(args: &mut Args) -> Result<Point> {
    let (longitude, latitude) = (double(args.bytes()?)?, double(args.bytes()?)?);
    Some(Point { longitude, latitude }).filter(|&point| grid::covers(point)).ok_or_else(|| {
        format!("ERR invalid longitude,latitude pair {longitude:.6},{latitude:.6}").into()
    })
}

/// How many meters the next argument stands for.
fn unit(args: &mut Args) -> Result<f64> {
    let unknown = Error::new("ERR unsupported unit provided. please use M, KM, FT, MI");
    args.choice(METERS_PER_UNIT).ok_or(unknown)
}

fn reply_point(point: Point, reply: &mut Reply) {
    reply.array(2);
    reply.double(point.longitude);
    reply.double(point.latitude);
}

/// A string with four decimals, in either protocol.
fn reply_distance(distance: f64, reply: &mut Reply) {
    let units = (distance * 10_000.0).round_ties_even() as u64;
    let mut digits = itoa::Buffer::new();
    let whole = digits.format(units / 10_000).as_bytes();
    let [a, b, c, d] = [1000, 100, 10, 1].map(|weight| b'0' + (units / weight % 10) as u8);
    reply.bulk_header(whole.len() + 5);
    reply.raw(whole);
    reply.raw(&[b'.', a, b, c, d, b'\r', b'\n']);
}

fn geoadd(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, mut rule) = (args.bytes()?, AddRule::default());
    while let Some(part) = args.choice(AddRule::UNORDERED_KEYWORDS) {
        rule = rule.and(part);
    }
    let (words, mut scores) = (args.rest(), SmallVec::<[f64; 8]>::new());
    if words.is_empty() || !words.len().is_multiple_of(3) || rule.is_for_new_and_old() {
        return Err(Error::SYNTAX);
    }
    while args.remaining() > 0 {
        scores.push(grid::score_of(point(&mut args)?));
        args.next();
    }
    let scores = Scores { scores: &scores, words, group_len: 3 };
    reply.count(db.entry(key).edit(SortedSetEffect::Add(rule, scores))?);
    Ok(())
}

fn geodist(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (key, from, to) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let unit = if args.remaining() == 1 { unit(&mut args)? } else { 1.0 };
    args.finish()?;
    let entry = db.read(key);
    let set = or_empty(entry.collection::<SortedSet>()?);
    match [from, to].map(|member| set.score(member).map(grid::point_of)) {
        [Some(from), Some(to)] => reply_distance(from.meters_to(to) / unit, reply),
        _ => reply.null(),
    }
    Ok(())
}

fn for_each_place(
    db: &mut Db,
    mut args: Args,
    reply: &mut Reply,
    write: impl Fn(Option<Point>, &mut Reply),
) -> Result {
    let entry = db.read(args.bytes()?);
    let set = or_empty(entry.collection::<SortedSet>()?);
    reply.array(args.remaining());
    args.for_each(|member| write(set.score(member).map(grid::point_of), reply));
    Ok(())
}

fn geohash(db: &mut Db, args: Args, reply: &mut Reply) -> Result {
    for_each_place(db, args, reply, |place, reply| match place {
        Some(point) => reply.bulk(grid::standard_hash(point)),
        None => reply.null(),
    })
}

fn geopos(db: &mut Db, args: Args, reply: &mut Reply) -> Result {
    for_each_place(db, args, reply, |place, reply| match place {
        Some(point) => reply_point(point, reply),
        None => reply.null_array(),
    })
}

//! Finding the places in a circle or a box.

use keyspace::{Db, event};
use resp::Reply;
use values::{Element, Extreme, SortedSet, SortedSetView, View};

use super::query::{Details, Order, Query, Syntax};
use super::{ACCESS, grid, reply_distance, reply_point};
use crate::command::commands;
use crate::families::sorted_sets::{or_empty, store};
use crate::gradual::reply_gradually;
use crate::key_spec::key;
use crate::{Args, Find, KeySpec, Result};

const OVERWRITE: &str = "OW update";

const fn destination(keyword: &'static str, earliest: usize) -> KeySpec {
    let find = Find::AfterKeyword { keyword, earliest, among: &["STORE", "STOREDIST"] };
    KeySpec { find, access: OVERWRITE }
}

commands! {
    /// Returns the places in a circle or a box. COUNT gives the nearest, unless it has ANY.
    "geosearch" "key <FROMMEMBER member | FROMLONLAT longitude latitude> <BYRADIUS radius <M | KM | FT | MI> | BYBOX width height <M | KM | FT | MI>> [ASC | DESC] [COUNT count [ANY]] [WITHCOORD] [WITHDIST] [WITHHASH]" {
        arity: -7,
        flags: [Readonly],
        keys: [ACCESS],
        run: Data(|db, args, reply| search(db, args, reply, Syntax::Search, None)),
    }

    /// Stores what GEOSEARCH finds, with STOREDIST scored by distance, and counts it.
    "geosearchstore" "destination source <FROMMEMBER member | FROMLONLAT longitude latitude> <BYRADIUS radius <M | KM | FT | MI> | BYBOX width height <M | KM | FT | MI>> [ASC | DESC] [COUNT count [ANY]] [STOREDIST]" {
        arity: -8,
        flags: [Write, DenyOom],
        keys: [key(1, OVERWRITE), key(2, "RO access")],
        run: Data(geosearchstore),
    }

    /// GEOSEARCH or GEOSEARCHSTORE, with FROMLONLAT and BYRADIUS.
    "georadius" "key longitude latitude radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC | DESC] [STORE key | STOREDIST key]" {
        arity: -6,
        flags: [Write, DenyOom],
        keys: [ACCESS, destination("STORE", 6), destination("STOREDIST", 6)],
        run: Data(radius::<false, true>),
    }

    /// GEOSEARCH with FROMLONLAT and BYRADIUS.
    "georadius_ro" "key longitude latitude radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC | DESC]" {
        arity: -6, flags: [Readonly], keys: [ACCESS], run: Data(radius::<false, false>)
    }

    /// GEOSEARCH or GEOSEARCHSTORE, with FROMMEMBER and BYRADIUS.
    "georadiusbymember" "key member radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC | DESC] [STORE key | STOREDIST key]" {
        arity: -5,
        flags: [Write, DenyOom],
        keys: [ACCESS, destination("STORE", 5), destination("STOREDIST", 5)],
        run: Data(radius::<true, true>),
    }

    /// GEOSEARCH with FROMMEMBER and BYRADIUS.
    "georadiusbymember_ro" "key member radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC | DESC]" {
        arity: -5, flags: [Readonly], keys: [ACCESS], run: Data(radius::<true, false>)
    }
}

struct Hit<'a> {
    element: Element<'a>,
    rank: usize,
    /// In the query's unit.
    distance: f64,
}

fn find<'a>(set: SortedSetView<'a>, query: &Query) -> Vec<Hit<'a>> {
    let Some(region) = query.region() else { return Vec::new() };
    let candidates = grid::cells_around(region).into_iter().flat_map(|cell| {
        let first = set.count_scores(|score| score < cell.start);
        let elements = set.range(first..set.len(), Extreme::Min);
        elements.take_while(move |element| element.score < cell.end).zip(first..)
    });
    let hits = candidates.filter_map(|(element, rank)| {
        let distance = region.meters_to(grid::point_of(element.score))? / query.unit;
        Some(Hit { element, rank, distance })
    });
    let count = query.count.unwrap_or(usize::MAX);
    let mut hits = Vec::from_iter(hits.take(if query.takes_any { count } else { usize::MAX }));
    let wants_nearest = query.count.is_some() && !query.takes_any;
    if let Some(order) = query.order.or(wants_nearest.then_some(Order::NearestFirst)) {
        let compare = |a: &Hit, b: &Hit| {
            let (near, far) = if order == Order::NearestFirst { (a, b) } else { (b, a) };
            near.distance.total_cmp(&far.distance).then(a.rank.cmp(&b.rank))
        };
        if count < hits.len() {
            hits.select_nth_unstable_by(count, compare);
            hits.truncate(count);
        }
        hits.sort_unstable_by(compare);
    }
    hits
}

fn reply_hit(element: Element, distance: f64, details: Details, reply: &mut Reply) {
    if details != Details::default() {
        let chosen = [details.distance, details.hash, details.coordinates];
        reply.array(1 + chosen.into_iter().map(usize::from).sum::<usize>());
    }
    element.member.reply(reply);
    if details.distance {
        reply_distance(distance, reply);
    }
    if details.hash {
        reply.integer(element.score as i64);
    }
    if details.coordinates {
        reply_point(grid::point_of(element.score), reply);
    }
}

fn reply_hits(set: SortedSetView, hits: Vec<Hit>, details: Details, reply: &mut Reply) {
    reply.array(hits.len());
    let mut hits = hits.into_iter();
    while !reply.is_full()
        && let Some(hit) = hits.next()
    {
        reply_hit(hit.element, hit.distance, details, reply);
    }
    let mut rest: Vec<_> = hits.rev().map(|hit| (hit.rank, hit.distance)).collect();
    reply_gradually::<SortedSet>(reply, set, move |set, reply| {
        while let Some((rank, distance)) = rest.pop() {
            reply_hit(set.at(rank), distance, details, reply);
            if reply.is_full() {
                break;
            }
        }
        !rest.is_empty()
    });
}

fn search<'a>(
    db: &mut Db,
    mut args: Args<'a>,
    reply: &mut Reply,
    syntax: Syntax,
    destination: Option<&'a [u8]>,
) -> Result {
    let entry = db.read(args.bytes()?);
    let set = entry.collection::<SortedSet>()?;
    let (query, set) = (Query::parse(args, syntax, set, destination)?, or_empty(set));
    let hits = find(set, &query);
    let Some(destination) = query.destination else {
        reply_hits(set, hits, query.details, reply);
        return Ok(());
    };
    let scored = |Hit { element, distance, .. }| match query.stores_distances {
        true => Element { score: distance, ..element },
        false => element,
    };
    let found = hits.into_iter().map(scored).collect();
    let event = match syntax {
        Syntax::Search => event!(SORTED_SET "geosearchstore"),
        Syntax::Radius { .. } => event!(SORTED_SET "georadiusstore"),
    };
    store(db, destination, &found, event, reply);
    Ok(())
}

fn geosearchstore(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let destination = args.next();
    search(db, args, reply, Syntax::Search, destination)
}

fn radius<const FROM_MEMBER: bool, const MAY_STORE: bool>(
    db: &mut Db,
    args: Args,
    reply: &mut Reply,
) -> Result {
    search(db, args, reply, Syntax::Radius { from_member: FROM_MEMBER, may_store: MAY_STORE }, None)
}

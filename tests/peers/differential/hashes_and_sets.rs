//! Hashes and sets, in each of their forms.

use std::collections::BTreeSet;

use fastrand::Rng;
use testkit::{Client, Frame, PATIENCE};

use super::keyspace::{self, Request, expand_with, pick, sometimes_spoiled};
use super::{Duel, for_each_setup, show};

const HASH_SHAPES: &[&str] = &[
    "HSET|HSET|HMSET key name item *name+item",
    "HSETNX key name item",
    "HGET|HEXISTS|HSTRLEN key name",
    "HMGET|HDEL key name *name",
    "HLEN|HLEN|TYPE|HGETALL|HKEYS|HVALS key",
    "HINCRBY key name integer",
    "HINCRBYFLOAT key name float",
    "HRANDFIELD key ?count|count+WITHVALUES",
    "HSCAN key 0|0|0|x MATCH nothing *COUNT+integer|NOVALUES|TYPE+hash",
    "HGETDEL key FIELDS+1+name|FIELDS+3+name+name+name|FIELDS+integer+name",
];
const DEADLINE_SHAPES: &[&str] = &[
    "HEXPIRE key seconds ?NX|XX|GT|LT FIELDS+1+name|FIELDS+3+name+name+name",
    "HPEXPIRE key millis FIELDS+2+name+name ?NX|XX|GT|LT",
    "HEXPIREAT key time *NX|XX|GT|LT|FIELDS+1+name|FIELDS+integer+name",
    "HPEXPIREAT key mstime ?NX|XX|GT|LT FIELDS+3+name+name+name",
    "HTTL|HPTTL|HEXPIRETIME|HPEXPIRETIME|HPERSIST key FIELDS+3+name+name+name|FIELDS+integer+name",
    "HGETEX key ?EX+seconds|PX+millis|EXAT+time|PXAT+mstime|PERSIST FIELDS+2+name+name",
    "HGETEX key *EXAT+time|PERSIST|KEEPTTL|EX|FIELDS+1+name|FIELDS+integer+name",
    "HSETEX key ?FNX|FXX ?EX+seconds|EXAT+time|PXAT+mstime|KEEPTTL FIELDS+2+name+item+name+item",
    "HSETEX key *FNX|FXX|PXAT+mstime|KEEPTTL|PERSIST|FIELDS+1+name+item|FIELDS+integer+name+item",
];
const SET_SHAPES: &[&str] = &[
    "SADD|SADD|SREM|SMISMEMBER key name *name",
    "SISMEMBER key name",
    "SCARD|TYPE|SMEMBERS key",
    "SMOVE key key name",
    "SPOP key ?integer",
    "SRANDMEMBER key ?count",
    "SINTER|SUNION|SDIFF key *key",
    "SINTERSTORE|SUNIONSTORE|SDIFFSTORE key key ?key ?key",
    "SINTERCARD 2+key+key|integer+key *LIMIT+integer",
    "SSCAN key 0|0|0|x MATCH nothing *COUNT+integer|NOVALUES",
];
const RARE_SHAPES: &[&str] = &["SET key item", "DEL key *key", "RENAME key key"];

fn fill(rng: &mut Rng, word: &str) -> Vec<u8> {
    match (word, rng.u8(..100)) {
        ("key", _) => rng.char('a'..='e').to_string().into(),
        ("name" | "item", 0) => vec![b'x'; 300 * rng.usize(..20)],
        ("name", 1..5) | ("item", 1..30) => keyspace::fill(rng, "value"),
        ("name", _) => rng.i64(-2..12).to_string().into(),
        ("item", _) => (rng.i64(..) >> rng.u32(..64)).to_string().into(),
        ("count", 0..5) => pick(rng, &["x", "-9223372036854775808", "4611686018427387904"]).into(),
        ("count", _) => (rng.i64(-900..900) >> rng.u32(..9)).to_string().into(),
        _ => keyspace::fill(rng, word),
    }
}

/// Adds enough elements to reach the limits of the packed forms.
fn bulky_request(rng: &mut Rng, command: &str) -> Request {
    let (mut request, prefix) = (expand_with(rng, command, fill), pick(rng, &["", "", "name:"]));
    for _ in 0..rng.choice([100, 130, 500, 1_000, 3_000]).unwrap() {
        request.push(format!("{prefix}{}", rng.i64(-50..5_000)).into());
        request.extend(command.starts_with('H').then(|| rng.u32(..).to_string().into()));
    }
    request
}

/// The reply's elements, or its pairs if it `has_pairs`, in sorted order.
fn elements(reply: &Frame, has_pairs: bool) -> Vec<Vec<Frame>> {
    let mut elements: Vec<_> = match reply {
        Frame::Map(pairs) => pairs.iter().map(|(a, b)| vec![a.clone(), b.clone()]).collect(),
        Frame::Array(items) if matches!(items.first(), Some(Frame::Array(_))) => {
            items.iter().map(|pair| pair.items().to_vec()).collect()
        }
        Frame::Array(items) | Frame::Set(items) => {
            items.chunks(1 + usize::from(has_pairs)).map(<[_]>::to_vec).collect()
        }
        Frame::Bulk(_) => vec![vec![reply.clone()]],
        _ => Vec::new(),
    };
    elements.sort();
    elements
}

fn are_near(ours: &Frame, redis: &Frame, tolerance: u128) -> bool {
    let is_near = |pair: (&Frame, &Frame)| match pair {
        (Frame::Integer(a @ 0..), Frame::Integer(b @ 0..)) => {
            u128::from(a.abs_diff(*b)) <= tolerance
        }
        (a, b) => a == b,
    };
    ours.items().iter().zip(redis.items()).all(is_near)
}

/// Whether our random picks are elements of the key, and distinct where they must be.
fn are_fair_picks(duel: &mut Duel, request: &Request, ours: &Frame, redis: &Frame) -> bool {
    let (command, key) = (request[0].to_ascii_uppercase(), &request[1]);
    let has_pairs = request.len() == 4;
    let (picks, their_picks) = (elements(ours, has_pairs), elements(redis, has_pairs));
    if command == b"SPOP" {
        // Redis gets back what it popped, and loses what we popped.
        let mut change = |command: &str, members: &[Vec<Frame>]| {
            let members = members.iter().map(|member| match &member[0] {
                Frame::Bulk(bytes) => bytes.clone(),
                other => panic!("{other} is no member"),
            });
            let words = Vec::from_iter([command.into(), key.clone()].into_iter().chain(members));
            duel.redis.call_words(&words) == Frame::Integer(picks.len() as i64)
        };
        return change("SADD", &their_picks) && change("SREM", &picks);
    }
    let listing = if command[0] == b'S' {
        "SMEMBERS"
    } else if has_pairs {
        "HGETALL"
    } else {
        "HKEYS"
    };
    let all = elements(&duel.redis.call_words(&[listing.as_bytes(), key]), has_pairs);
    let may_repeat = request.get(2).is_some_and(|count| count.starts_with(b"-"));
    picks.iter().all(|pick| all.binary_search(pick).is_ok())
        && (may_repeat || picks.is_sorted_by(|a, b| a < b))
}

fn compare(duel: &mut Duel, request: &Request) {
    let (ours, redis) = duel.both(request);
    let has_same_shape = std::mem::discriminant(&ours) == std::mem::discriminant(&redis)
        && !matches!(ours, Frame::Error(_))
        && elements(&ours, false).len() == elements(&redis, false).len();
    let are_same_elements = |has_pairs| elements(&ours, has_pairs) == elements(&redis, has_pairs);
    let agree = ours == redis
        || has_same_shape
            && match request[0].to_ascii_uppercase().as_slice() {
                b"HTTL" | b"HEXPIRETIME" => are_near(&ours, &redis, PATIENCE.as_secs().into()),
                b"HPTTL" | b"HPEXPIRETIME" => are_near(&ours, &redis, PATIENCE.as_millis()),
                b"HGETALL" => are_same_elements(true),
                b"HKEYS" | b"HVALS" | b"SMEMBERS" | b"SINTER" | b"SUNION" | b"SDIFF" => {
                    are_same_elements(false)
                }
                b"HRANDFIELD" | b"SRANDMEMBER" | b"SPOP" => {
                    are_fair_picks(duel, request, &ours, &redis)
                }
                // Each server has cursors of its own.
                b"HSCAN" | b"SSCAN" => true,
                _ => false,
            };
    duel.require(agree, || {
        format!("in {}\nours:  {ours:.900}\nredis: {redis:.900}", show(request))
    });
}

fn scan_all(client: &mut Client, request: &Request) -> BTreeSet<Vec<Frame>> {
    let (mut request, mut found) = (request.clone(), BTreeSet::new());
    let is = |word: &Vec<u8>, name: &str| word.eq_ignore_ascii_case(name.as_bytes());
    let has_pairs = is(&request[0], "HSCAN") && !request.iter().any(|word| is(word, "NOVALUES"));
    loop {
        let reply = client.call_words(&request);
        let [next, items] = reply.items() else { return [vec![reply]].into() };
        found.extend(elements(items, has_pairs));
        request[2] = next.as_text().unwrap().into();
        if request[2] == b"0" {
            return found;
        }
    }
}

fn play(shapes: &[&[&str]], add: &str, scan: &str) {
    let shapes = shapes.concat();
    for_each_setup(|duel, rng| {
        for _ in 0..1_200 {
            let shape = match rng.u8(..100) {
                0 => {
                    compare(duel, &bulky_request(rng, add));
                    let scan = expand_with(rng, scan, fill);
                    let (ours, redis) =
                        (scan_all(&mut duel.ours, &scan), scan_all(&mut duel.redis, &scan));
                    duel.require(ours == redis, || format!("{}\n{ours:?}\n{redis:?}", show(&scan)));
                    continue;
                }
                1..4 => pick(rng, RARE_SHAPES),
                _ => pick(rng, &shapes),
            };
            let request = expand_with(rng, shape, fill);
            let request = sometimes_spoiled(rng, request);
            // As a time to live, this would run out during the test.
            let has_short_life = request.windows(2).any(|pair| {
                pair[0].eq_ignore_ascii_case(b"EX") && pair[1].len() < 5 && pair[1] != b"0"
            });
            if !has_short_life {
                compare(duel, &request);
            }
        }
    });
}

#[test]
fn hashes_agree() {
    play(&[HASH_SHAPES], "HSET key", "HSCAN key 0 ?MATCH+*1? ?COUNT+3|COUNT+500 ?NOVALUES");
}

#[test]
fn the_deadlines_of_fields_agree() {
    play(&[HASH_SHAPES, DEADLINE_SHAPES], "HSET key", "HSCAN key 0");
}

#[test]
fn sets_agree() {
    play(&[SET_SHAPES], "SADD key", "SSCAN key 0 ?MATCH+*1? ?COUNT+3|COUNT+500");
}

//! Lists, short and long.

use fastrand::Rng;

use super::for_each_setup;
use super::keyspace::{self, Request, compare, expand_with, pick, sometimes_spoiled};

const SHAPES: &[&str] = &[
    "LPUSH|RPUSH|LPUSHX|RPUSHX key item *item",
    "LPUSH|RPUSH key item *item",
    "LPOP|RPOP key ?index",
    "LLEN|TYPE key",
    "LINDEX key index",
    "LRANGE key index index",
    "LRANGE key 0 -1",
    "LSET key index item",
    "LINSERT key BEFORE|AFTER item item",
    "LREM key integer item",
    "LPOS key item *RANK+integer|COUNT+integer|MAXLEN+index",
    "LMOVE key key LEFT|RIGHT LEFT|RIGHT",
    "RPOPLPUSH key key",
    "LMPOP 2 key key LEFT|RIGHT ?COUNT+integer",
];
const RARE_SHAPES: &[&str] = &[
    "LTRIM key index index",
    "LMPOP integer *key LEFT *COUNT+integer",
    "SET key item",
    "DEL key",
    "RENAME key key",
];
/// Spoiling these could make them wait for ever.
const BLOCKING_SHAPES: &[&str] = &[
    "BLPOP|BRPOP key *key timeout",
    "BLMOVE key key LEFT|RIGHT|UP LEFT|RIGHT timeout",
    "BRPOPLPUSH key key timeout",
    "BLMPOP timeout 2 key key LEFT|RIGHT ?COUNT+integer",
];

fn fill(rng: &mut Rng, word: &str) -> Vec<u8> {
    match (word, rng.u8(..40)) {
        ("key", _) => rng.char('a'..='e').to_string().into(),
        ("item", 0) => vec![b'x'; rng.usize(..20_000)],
        ("item", _) => keyspace::fill(rng, "value"),
        ("index", 0..10) => rng.i64(-700..700).to_string().into(),
        ("index", _) => keyspace::fill(rng, "integer"),
        ("timeout", 0..10) => {
            pick(rng, &["-1", "x", "", "1e30", "9223372036854775", "-inf", "nan"]).into()
        }
        ("timeout", _) => "0.001".into(),
        _ => keyspace::fill(rng, word),
    }
}

fn request(rng: &mut Rng) -> Request {
    let (shapes, may_spoil) = match rng.u8(..100) {
        0..3 => (BLOCKING_SHAPES, false),
        3..7 => (RARE_SHAPES, true),
        7 => {
            let mut request = expand_with(rng, "LPUSH|RPUSH key item", fill);
            request.extend((0..rng.usize(..600)).map(|_| keyspace::fill(rng, "value")));
            return request;
        }
        _ => (SHAPES, true),
    };
    let shape = pick(rng, shapes);
    let request = expand_with(rng, shape, fill);
    let request = if may_spoil { sometimes_spoiled(rng, request) } else { request };
    // Redis cuts a huge index down to 32 bits.
    let is_odd = request.get(2).is_some_and(|word| word.len() > 18);
    if is_odd { self::request(rng) } else { request }
}

#[test]
fn lists_agree() {
    for_each_setup(|duel, rng| {
        for _ in 0..60 {
            compare(duel, &Vec::from_iter((0..rng.usize(1..40)).map(|_| request(rng))));
        }
    });
}

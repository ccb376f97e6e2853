//! Sorted sets, small and large, and the places that they can hold.

use fastrand::Rng;
use testkit::Frame;

use super::keyspace::{self, Request, expand_with, pick, sometimes_spoiled};
use super::{Duel, for_each_setup};

const SCORE_SHAPES: &[&str] = &[
    "ZADD key score member *score+member",
    "ZADD key ?NX|XX ?GT|LT ?CH score member *score+member",
    "ZADD key *NX|XX|GT|LT|CH|INCR score member",
    "ZADD key INCR ?NX|XX|GT|LT score member ?score+member",
    "ZINCRBY key score member",
    "ZREM|ZMSCORE key member *member",
    "ZCARD|TYPE key",
    "ZSCORE key member",
    "ZRANK|ZREVRANK key member ?WITHSCORE",
    "ZCOUNT key bound bound",
    "ZRANGE key 0 -1 WITHSCORES",
    "ZRANGE|ZREVRANGE key index index *REV|WITHSCORES|WITHSCORES|LIMIT+index+integer",
    "ZRANGE key bound bound BYSCORE ?REV ?LIMIT+index+index ?WITHSCORES ?BYSCORE|REV|WITHSCORES",
    "ZRANGEBYSCORE|ZREVRANGEBYSCORE key bound bound ?WITHSCORES ?LIMIT+index+index",
    "ZPOPMIN|ZPOPMAX key ?integer",
    "ZMPOP 2 key key MIN|MAX ?COUNT+integer",
    "ZUNION|ZINTER 2 input input ?WEIGHTS+score+score ?AGGREGATE+aggregate ?WITHSCORES",
    "ZUNION|ZINTER 3 input input input ?AGGREGATE+aggregate WITHSCORES",
    "ZDIFF 3 input input input ?WITHSCORES",
    "ZINTERCARD 2 input input *LIMIT+integer",
];
const RARE_SCORE_SHAPES: &[&str] = &[
    "ZREMRANGEBYRANK key index index",
    "ZREMRANGEBYSCORE key bound bound",
    "ZRANGESTORE key key index index ?REV ?WITHSCORES",
    "ZRANGESTORE key key bound bound BYSCORE ?REV ?LIMIT+index+index",
    "ZUNIONSTORE|ZINTERSTORE key 2 input input ?WEIGHTS+score+score ?AGGREGATE+aggregate",
    "ZDIFFSTORE key 2 input input",
    "ZUNION|ZINTER|ZDIFF|ZINTERCARD integer *input *WEIGHTS+score|AGGREGATE+SUM|LIMIT+1|WITHSCORES",
    "ZUNIONSTORE|ZINTERSTORE|ZDIFFSTORE key 0|1|2 *input ?WEIGHTS+score|LIMIT+1|WITHSCORES",
    "ZMPOP integer *key MIN *COUNT+integer",
    "SADD plain member *member",
    "SET key member",
    "DEL key",
    "RENAME key key",
];
/// Spoiling these could make them wait for ever, or list members without end.
const UNSPOILED_SHAPES: &[&str] = &[
    "BZPOPMIN|BZPOPMAX key *key timeout",
    "BZMPOP timeout 2 key key MIN|MAX|MID ?COUNT+integer",
    "ZRANDMEMBER key 0|99999|x|-9223372036854775808 ?WITHSCORES|WITHSCORES|x",
    "ZRANDMEMBER key -9223372036854775807 WITHSCORES",
    "ZRANDMEMBER missing ?integer",
    "ZSCAN key 0|0|x COUNT 99999 *MATCH+pattern|MATCH+m1*|COUNT+0|NOVALUES|TYPE+zset",
];
const LEX_SHAPES: &[&str] = &[
    "ZLEXCOUNT key edge edge",
    "ZRANGEBYLEX|ZREVRANGEBYLEX key edge edge ?LIMIT+index+index",
    "ZRANGE key edge edge BYLEX ?REV ?LIMIT+index+index",
    "ZRANK key member",
    "ZREM key member",
];
const RARE_LEX_SHAPES: &[&str] = &[
    "ZREMRANGEBYLEX key edge edge",
    "ZRANGESTORE key key edge edge BYLEX ?REV ?LIMIT+index+index",
    "ZRANGEBYLEX key edge edge WITHSCORES|REV|BYLEX",
];
const GEO_SHAPES: &[&str] = &[
    "GEOADD key *NX|XX|CH longitude latitude member *longitude+latitude+member",
    "GEOPOS|GEOHASH key *member",
    "GEODIST key member member ?unit",
    "ZRANGE key 0 -1 WITHSCORES",
    "ZRANGE found 0 -1 WITHSCORES",
    "GEORADIUS|GEORADIUS_RO key longitude latitude length unit *detail ?COUNT+integer",
    "GEORADIUSBYMEMBER|GEORADIUSBYMEMBER_RO key member length unit *detail ?COUNT+integer+ANY",
    "GEORADIUS|GEORADIUS_RO key longitude latitude length unit *STORE+found|STOREDIST+found|detail",
    "GEORADIUSBYMEMBER key member length unit ?COUNT+integer STORE+found|STOREDIST+found",
    "GEOSEARCH key FROMMEMBER+member|FROMLONLAT+longitude+latitude \
     BYRADIUS+length+unit|BYBOX+length+length+unit *detail ?COUNT+integer|COUNT+integer+ANY",
    "GEOSEARCHSTORE found key FROMLONLAT longitude latitude \
     BYRADIUS+length+unit|BYBOX+length+length+unit ?STOREDIST ?COUNT+integer ?detail",
];
const RARE_GEO_SHAPES: &[&str] = &[
    "GEOSEARCH key ASC *FROMMEMBER+member|FROMLONLAT+longitude+latitude|BYRADIUS+length+unit \
     *BYBOX+length+length+unit|ANY|STOREDIST|STORE+found|DESC",
    "GEOADD key 180|180.1|-181|x 85.06|-86|inf member",
    "SET key member",
    "DEL key",
];

/// Half of the places lie close together, and the others anywhere.
fn degrees(rng: &mut Rng, limit: f64) -> String {
    let spread = if rng.bool() { 10f64.powi(rng.i32(-2..1)) } else { limit };
    format!("{:.9}", (rng.f64() * 2.0 - 1.0) * spread)
}

fn fill(rng: &mut Rng, word: &str) -> Vec<u8> {
    let prefixed =
        |rng: &mut Rng, prefixes, word| [pick(rng, prefixes).into(), fill(rng, word)].concat();
    let text = match (word, rng.u8(..40)) {
        ("input", 0..8) | ("plain", _) => "plain".into(),
        ("key" | "input", _) => rng.char('a'..='d').to_string(),
        ("found" | "missing", _) => word.into(),
        ("member", 0) => "m1".repeat(rng.usize(..3) * 5_000),
        ("member", 1..10) => return keyspace::fill(rng, "value"),
        ("member", 10..20) => format!("m{}", rng.u8(..10)),
        ("member", _) => format!("m{}", rng.u16(..900)),
        ("score" | "length", 0) => return keyspace::fill(rng, "float"),
        ("score", 1..4) => pick(rng, &["inf", "-inf", "+inf", "0", "1e18", "9e18"]).into(),
        ("score" | "sound", 0..12) => {
            (f64::from(rng.i16(..)) / 10f64.powi(rng.i32(0..9))).to_string()
        }
        ("score" | "sound", _) => rng.i8(-20..20).to_string(),
        ("bound", _) => return prefixed(rng, &["", "("], "score"),
        ("edge", 0..12) => {
            pick(rng, &["-", "+", "-", "+", "-", "+", "", "+a", "m1", "(", "["]).into()
        }
        ("edge", _) => return prefixed(rng, &["[", "("], "member"),
        ("index", 0..10) => rng.i64(-700..700).to_string(),
        ("index", _) => return keyspace::fill(rng, "integer"),
        ("aggregate", _) => pick(rng, &["SUM", "MIN", "max", "COUNT"]).into(),
        ("timeout", 0..10) => pick(rng, &["-1", "x", "1e30"]).into(),
        ("timeout", _) => "0.001".into(),
        ("longitude", _) => degrees(rng, 180.0),
        ("latitude", _) => degrees(rng, 85.0),
        ("length", _) => format!("{:.3}", 10f64.powf(rng.f64() * 4.5)),
        ("unit", 0) => "yd".into(),
        ("unit", _) => pick(rng, &["m", "KM", "km", "ft", "mi"]).into(),
        ("detail", _) => pick(rng, &["WITHDIST", "WITHHASH", "withcoord", "ASC", "DESC"]).into(),
        _ => return keyspace::fill(rng, word),
    };
    text.into_bytes()
}

/// Redis sometimes spells a double with a digit too many, and keeps -0 in large sets. Shorter text
/// than `min_len` is left to be compared as it is.
fn respell_doubles(frame: &mut Frame, min_len: usize) {
    let respelled = |text: &[u8]| {
        let number = resp::parse_double(text).filter(|_| text.len() >= min_len || text == b"-0")?;
        String::from_utf8(resp::DoubleBuffer::new().format(number + 0.0).to_vec()).ok()
    };
    match frame {
        Frame::Array(items) => items.iter_mut().for_each(|item| respell_doubles(item, min_len)),
        Frame::Bulk(text) if let Some(new) = respelled(text) => *text = new.into(),
        Frame::Double(text) if let Some(new) = respelled(text.as_bytes()) => *text = new,
        _ => {}
    }
}

/// Sorts the elements, whether or not each is wrapped with its score.
fn sort_elements(list: &mut Frame, width: usize) {
    if let Frame::Array(items) = list {
        let is_wrapped = matches!(items.first(), Some(Frame::Array(_)));
        let mut elements = Vec::from_iter(items.chunks(if is_wrapped { 1 } else { width }));
        elements.sort();
        *items = elements.concat();
    }
}

fn check(duel: &mut Duel, request: &Request) {
    duel.check(request, |reply| {
        // Redis's scan of a large set spells scores in another way than all its other replies.
        let name = request[0].to_ascii_uppercase();
        respell_doubles(reply, if name == b"ZSCAN" { 0 } else { 16 });
        match (name.as_slice(), reply) {
            (b"ZRANDMEMBER", list) => sort_elements(list, request.len().max(3) - 2),
            (b"ZSCAN", Frame::Array(parts)) => sort_elements(&mut parts[1], 2),
            _ => {}
        }
    });
}

/// `bulk` is the start of a request that adds many elements, and the shape of each.
fn play(bulk: [&str; 2], usual: &[&str], rare: &[&str], unspoiled: &[&str]) {
    for_each_setup(|duel, rng| {
        for _ in 0..1_200 {
            let (shapes, may_spoil) = match rng.u8(..100) {
                0..2 => {
                    let mut request = expand_with(rng, bulk[0], fill);
                    for _ in 0..rng.usize(1..400) {
                        request.extend(expand_with(rng, bulk[1], fill));
                    }
                    check(duel, &request);
                    continue;
                }
                2..10 => (unspoiled, false),
                10..20 => (rare, true),
                _ => (usual, true),
            };
            let shape = pick(rng, shapes);
            let request = expand_with(rng, shape, fill);
            check(duel, &if may_spoil { sometimes_spoiled(rng, request) } else { request });
        }
    });
}

#[test]
fn scores_agree() {
    play(["ZADD key", "sound member"], SCORE_SHAPES, RARE_SCORE_SHAPES, UNSPOILED_SHAPES);
}

/// Ranges of members have a meaning only while all scores are equal.
#[test]
fn ranges_of_members_agree() {
    play(["ZADD key", "3 member"], LEX_SHAPES, RARE_LEX_SHAPES, &["ZADD key 3 member"]);
}

#[test]
fn places_agree() {
    let adding = ["GEOADD key longitude latitude member"];
    play(["GEOADD key", "longitude latitude member"], GEO_SHAPES, RARE_GEO_SHAPES, &adding);
}

//! Strings, deadlines, keys and the connection's own commands.

use std::collections::BTreeSet;

use fastrand::Rng;
use testkit::{Client, Frame, PATIENCE};

use super::{Duel, for_each_setup, show};

pub type Request = Vec<Vec<u8>>;

/// The shapes of requests. `a|b` is a choice, `?` makes a word optional, `+` joins words that come
/// together, `*` repeats, and a word in lower case is filled in by [`fill`].
const SHAPES: &[&str] = &[
    "SET key value",
    "SET key value ?NX|XX ?GET ?EX+seconds|PX+millis|EXAT+time|PXAT+mstime|KEEPTTL",
    "SET key value *NX|XX|GET|KEEPTTL|PERSIST|EX+seconds|PXAT+mstime|IFEQ+value|IFNE+value",
    "SET key value IFEQ+value|IFNE+value|IFDEQ+digest|IFDNE+digest ?NX|XX|GET|EX+seconds",
    "SETNX|GETSET|APPEND key value",
    "SETEX key seconds value",
    "PSETEX key millis value",
    "MSET|MSETNX *key+value",
    "MSETEX 2 key value key value *NX|XX|GET|KEEPTTL|EX+seconds|PXAT+mstime",
    "MSETEX integer *key+value",
    "GET|GET|GETDEL|STRLEN|TYPE key",
    "GETEX key *PERSIST|EX+seconds|PX+millis|EXAT+time|PXAT+mstime|KEEPTTL|NX",
    "MGET|MGET|EXISTS|TOUCH|DEL|UNLINK *key",
    "GETRANGE|SUBSTR key integer integer",
    "SETRANGE key integer value",
    "INCR|DECR key",
    "INCRBY|DECRBY key integer",
    "INCRBYFLOAT key float",
    "LCS key key *LEN|IDX|WITHMATCHLEN|MINMATCHLEN+integer",
    "EXPIRE key seconds ?NX|XX|GT|LT ?NX|XX|GT|LT",
    "PEXPIRE key millis ?NX|XX|GT|LT",
    "EXPIREAT key time ?NX|XX|GT|LT",
    "PEXPIREAT key mstime ?NX|XX|GT|LT",
    "TTL|PTTL|EXPIRETIME|PEXPIRETIME|PERSIST key",
    "RENAME|RENAMENX key key",
    "XADD key 1-* f value",
    "RPUSH key value",
    "XREAD STREAMS key key 0 0",
    "KEYS pattern",
    "DBSIZE",
    "DIGEST key",
    "DELEX key ?IFEQ+value|IFNE+value|IFDEQ+digest|IFDNE+digest",
    "INCREX key ?BYINT+integer *SATURATE|LBOUND+integer|UBOUND+integer|EX+seconds|PXAT+mstime|PERSIST|ENX",
    "INCREX key BYFLOAT float ?SATURATE ?LBOUND+float ?UBOUND+float ?PX+millis|EXAT+time|PERSIST",
    "COPY key key *REPLACE|DB+0|DB+1|DB+integer",
    "MOVE key 0|1|integer",
    "OBJECT REFCOUNT|FREQ key",
    "GETBIT key integer",
    "SETBIT key integer 0|1|1|integer",
    "BITCOUNT key ?integer+integer ?BIT|BYTE",
    "BITPOS key 0|1|integer ?integer ?integer ?BIT|BYTE",
    "BITOP AND|OR|XOR|NOT|DIFF|DIFF1|ANDOR|ONE key key *key",
    "BITFIELD|BITFIELD|BITFIELD_RO key *GET+field+offset|SET+field+offset+wide|INCRBY+field+offset+wide|OVERFLOW+SAT|OVERFLOW+FAIL",
    "PFADD|PFCOUNT|PFMERGE key *key",
];

const RARE_SHAPES: &[&str] = &[
    "SELECT 0|0|0|1|15|16|integer",
    "FLUSHDB|FLUSHALL ?ASYNC|SYNC",
    "PING|ECHO ?value",
    "HELLO 2|3|integer *SETNAME+value|AUTH+value+value|AUTH+default+value",
    "AUTH default|value ?value",
    "RESET",
    "SWAPDB 0|1|integer 0|1",
    "CLIENT NO-EVICT|NO-TOUCH ON|OFF",
    "CLIENT SETNAME+value|GETNAME|value",
    "CLIENT SETINFO LIB-NAME|LIB-VER|value value",
    "CLIENT UNBLOCK 999999 ?TIMEOUT|ERROR",
    "CLIENT KILL ID+999999|ADDR+value|LADDR+value ?TYPE+value|USER+value|SKIPME+value|MAXAGE+integer",
    "CLIENT LIST TYPE+PUBSUB|TYPE+value|ID+999999",
    "CONFIG GET+DATABASES|GET+value|SET+MAXCLIENTS+x|SET+value+value|value",
    "CLUSTER INFO|MYID|KEYSLOT+key|COUNTKEYSINSLOT+integer|value",
    "NONSENSE|value *value",
];

/// None is a small positive number, which as a deadline would pass during the test.
const JUNK: &[&str] = &[
    "",
    "x",
    "0",
    "-1",
    "1.5",
    "+1",
    " 1",
    "01",
    "NX",
    "9223372036854775807",
    "-9223372036854775808",
    "9223372036854775808",
];

const PAST: &str = "1000";

const FLOATS: &[&str] = &[
    "0.1",
    "-0.1",
    "-0",
    ".5",
    "5.",
    ".",
    "+3",
    "--3",
    "1e3",
    "1E-3",
    "1e",
    "1e+",
    "e5",
    "1 ",
    "1_0",
    "1,5",
    "inf",
    "-Infinity",
    "infinit",
    "nan",
    "0x10",
    "0X1.8p1",
    "0x.8",
    "0x",
    "0x.",
    "0xp1",
    "0x1p",
    "0x1p-16445",
    "0x1p-16446",
    "0x1p16384",
    "0x1p99999999999",
    "0x-1",
    "1e308",
    "1e4932",
    "-1e4932",
    "1.2e4932",
    "1e-17",
    "5e-18",
    "-4e-18",
    "1e-4940",
    "1e-4951",
    "1e-5000",
    "0e99999",
    "1e99999999999999999999",
    "0e-99999999999999999999",
    "18446744073709551615.5",
    "1\0",
];

pub fn pick<'a>(rng: &mut Rng, words: &[&'a str]) -> &'a str {
    words[rng.usize(..words.len())]
}

fn string(rng: &mut Rng, alphabet: &[u8], max_length: usize) -> Vec<u8> {
    (0..rng.usize(..=max_length)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect()
}

pub fn fill(rng: &mut Rng, word: &str) -> Vec<u8> {
    let text = match (word, rng.u8(..10)) {
        ("key", 0) => {
            pick(rng, &["", "{a}b", "k\0\r\n", "a-long-key-of-more-than-thirty-bytes"]).into()
        }
        ("key", _) => rng.char('a'..='h').to_string(),
        ("value", 0) => return string(rng, b"ab\0\xff\r\n '", 12),
        ("value", 1) => return string(rng, b"abc", 300),
        ("value", 2) => return fill(rng, "float"),
        ("value", 3..6) => return fill(rng, "integer"),
        ("value", _) => pick(rng, &["hello", "yellow", "7"]).into(),
        ("digest", _) => {
            pick(rng, &["9555e8555c62dcfd", "9555E8555C62DCFD", "000000000000000g"]).into()
        }
        ("field", _) => {
            format!("{}{}", pick(rng, &["i", "u"]), [1, 5, 8, 63, 64, rng.u8(..66)][rng.usize(..6)])
        }
        ("offset", _) => format!("{}{}", pick(rng, &["", "#"]), rng.i8(-1..70)),
        ("wide", _) => (rng.i64(..) >> rng.u8(..64)).to_string(),
        ("pattern", _) => return string(rng, b"abh**?[]^-\\", 5),
        ("integer" | "float" | "seconds" | "millis" | "time" | "mstime", 0) => {
            pick(rng, JUNK).into()
        }
        ("integer", _) => rng.i64(-12..40).to_string(),
        ("float", 1..5) => pick(rng, FLOATS).into(),
        ("float", _) => format!("{}.{}e{}", rng.i32(..), rng.u64(..), rng.i32(-30..12)),
        // These lie so far apart that the servers' clocks decide no comparison between them.
        ("seconds", _) => rng.i64(1_000_000..1_000_000_000).to_string(),
        ("millis", _) => rng.i64(1_000_000_000..1_000_000_000_000).to_string(),
        ("time" | "mstime", 1) => PAST.into(),
        ("time", _) => rng.i64(9_000_000_000..9_000_000_003).to_string(),
        ("mstime", _) => rng.i64(9_000_000_000_000..9_000_000_003_000).to_string(),
        (_, 0) => word.to_lowercase(),
        _ => word.into(),
    };
    text.into_bytes()
}

fn expand(rng: &mut Rng, shape: &str) -> Request {
    expand_with(rng, shape, fill)
}

/// Makes a request of a shape, with a family's own way to fill in words.
pub fn expand_with(rng: &mut Rng, shape: &str, fill: fn(&mut Rng, &str) -> Vec<u8>) -> Request {
    let mut request = Vec::new();
    for part in shape.split(' ') {
        let (times, choices) = match part.split_at(1) {
            ("?", rest) => (rng.usize(0..2), rest),
            ("*", rest) => (rng.usize(0..5), rest),
            _ => (1, part),
        };
        for _ in 0..times {
            let choice = pick(rng, &Vec::from_iter(choices.split('|')));
            request.extend(choice.split('+').map(|word| fill(rng, word)));
        }
    }
    request
}

fn random_request(rng: &mut Rng) -> Request {
    let shapes = if rng.u8(..8) == 0 { RARE_SHAPES } else { SHAPES };
    let shape = pick(rng, shapes);
    let request = expand(rng, shape);
    let request = sometimes_spoiled(rng, request);
    if is_comparable(&request) { request } else { random_request(rng) }
}

pub fn sometimes_spoiled(rng: &mut Rng, mut request: Request) -> Request {
    let at = rng.usize(1..=request.len());
    match rng.u8(..30) {
        0 => request.truncate(at),
        1 => request.push(pick(rng, JUNK).into()),
        2 if at < request.len() => request[at] = pick(rng, JUNK).into(),
        _ => {}
    }
    request
}

fn has_word(request: &Request, name: &str) -> bool {
    request.iter().any(|word| word.eq_ignore_ascii_case(name.as_bytes()))
}

fn is_comparable(request: &Request) -> bool {
    let has = |name| has_word(request, name);
    let is_bad_digest =
        |pair: &[Vec<u8>]| pair[0].to_ascii_uppercase().starts_with(b"IFD") && pair[1].len() != 16;
    // Redis answers this twice: with the old value, and then with the error.
    let is_answered_twice = has("GET") && request.windows(2).any(is_bad_digest);
    let is_listing = has("LIST") && request.len() == 2;
    // Redis reads these names only up to its first zero byte.
    let has_odd_name = ["SETNAME", "SETINFO", "CONFIG"].into_iter().any(has)
        && request.iter().any(|word| word.contains(&0));
    // Redis stores these keys although their time is up, and counts them for a while.
    let stores_expired = has("MSETEX") && has(PAST);
    !(is_answered_twice || is_listing || has_odd_name || stores_expired)
}

fn agree(request: &Request, ours: &Frame, redis: &Frame) -> bool {
    let near = |tolerance: u128| match (ours, redis) {
        (Frame::Integer(ours @ 0..), Frame::Integer(redis @ 0..)) => {
            u128::from(ours.abs_diff(*redis)) <= tolerance
        }
        _ => false,
    };
    let sorted = |keys: &Frame| {
        let mut keys = keys.items().to_vec();
        keys.sort();
        keys
    };
    ours == redis
        || match request[0].to_ascii_uppercase().as_slice() {
            b"TTL" | b"EXPIRETIME" => near(PATIENCE.as_secs().into()),
            b"PTTL" | b"PEXPIRETIME" => near(PATIENCE.as_millis()),
            b"KEYS" => !ours.items().is_empty() && sorted(ours) == sorted(redis),
            b"HELLO" => {
                ours.field("proto").is_some_and(|proto| Some(proto) == redis.field("proto"))
            }
            _ => false,
        }
}

pub fn compare(duel: &mut Duel, requests: &[Request]) {
    for (request, (ours, redis)) in requests.iter().zip(duel.all(requests)) {
        let explain = || format!("in {}\nours:  {ours}\nredis: {redis}", show(request));
        duel.require(agree(request, &ours, &redis), explain);
    }
}

#[test]
fn single_commands_agree() {
    for_each_setup(|duel, rng| (0..1500).for_each(|_| compare(duel, &[random_request(rng)])));
}

#[test]
fn pipelines_agree() {
    for_each_setup(|duel, rng| {
        for _ in 0..60 {
            let mut requests = Vec::from_iter((0..rng.usize(2..200)).map(|_| random_request(rng)));
            // Redis leaves a failed login unanswered if earlier replies are still to be sent.
            requests.retain(|request| !has_word(request, "AUTH"));
            compare(duel, &requests);
        }
    });
}

#[test]
fn floats_agree_digit_for_digit() {
    for_each_setup(|duel, rng| {
        for _ in 0..200 {
            let shapes = ["SET a float", "INCRBYFLOAT a float", "INCRBYFLOAT a float"];
            compare(duel, &shapes.map(|shape| expand(rng, shape)));
        }
    });
}

#[test]
fn common_subsequences_agree() {
    for_each_setup(|duel, rng| {
        for length in (0..200).step_by(5) {
            let [a, b] = [(); 2].map(|()| string(rng, b"acgt", length));
            let set = vec!["MSET".into(), "a".into(), a, "b".into(), b];
            compare(duel, &[set, expand(rng, "LCS a b ?IDX ?WITHMATCHLEN ?MINMATCHLEN+3")]);
        }
    });
}

#[test]
fn sketches_agree_byte_for_byte() {
    for_each_setup(|duel, rng| {
        for _ in 0..150 {
            let mut add = expand(rng, "PFADD key");
            add.extend((0..[1, 30, 600][rng.usize(..3)]).map(|_| string(rng, b"0123456789", 20)));
            let others = ["PFCOUNT key ?key", "GET key", "PFCOUNT|PFCOUNT|PFMERGE|DEL key ?key"];
            compare(duel, &[&[add][..], &others.map(|shape| expand(rng, shape))].concat());
        }
    });
}

#[test]
fn sorting_agrees() {
    let shapes = [
        "RPUSH a|b *wide",
        "SADD c wide *wide",
        "ZADD d integer 1|2|3|4|5",
        "RPUSH e *1|2|3|4|5|x",
        "SET w1|w2|w3|w4|wx wide",
        "HSET h1|h2|h3 f wide",
        "SORT|SORT_RO key ?LIMIT+integer+integer ?ASC|DESC ?ALPHA *GET+#|GET+w*|GET+h*->f|GET+h*->|GET+x",
        "SORT|SORT_RO a|d|e|f BY w*|h*->f|none ?DESC ?LIMIT+integer+integer ?STORE+g",
        "SORT c BY none STORE g",
        "LRANGE g 0 -1",
    ];
    for_each_setup(|duel, rng| {
        (0..60).for_each(|_| compare(duel, &shapes.map(|shape| expand(rng, shape))))
    });
}

fn scan_all(client: &mut Client, options: &[Vec<u8>]) -> BTreeSet<Frame> {
    let (mut cursor, mut keys) = (String::from("0"), BTreeSet::new());
    loop {
        let reply = client.call_words(&[&["SCAN".into(), cursor.into()], options].concat());
        let [next, found] = reply.items() else { return [reply].into() };
        keys.extend(found.items().iter().cloned());
        cursor = next.as_text().unwrap().into();
        if cursor == "0" {
            return keys;
        }
    }
}

#[test]
fn patterns_and_whole_scans_find_the_same_keys() {
    for_each_setup(|duel, rng| {
        for shape in ["SET", "XADD"].repeat(100) {
            let rest = if shape == "SET" { "value" } else { "1-* f v" };
            let key = vec![shape.into(), string(rng, b"abh]^-\\*", 3)];
            compare(duel, &[[key, expand(rng, rest)].concat()]);
        }
        (0..300).for_each(|_| compare(duel, &[expand(rng, "KEYS pattern")]));
        for _ in 0..10 {
            let options = expand(
                rng,
                "?MATCH+pattern ?COUNT+3|COUNT+500 ?TYPE+STREAM|TYPE+STRING|TYPE+HASH|TYPE+x",
            );
            let (ours, redis) =
                (scan_all(&mut duel.ours, &options), scan_all(&mut duel.redis, &options));
            duel.require(ours == redis, || format!("SCAN {}\n{ours:?}\n{redis:?}", show(&options)));
        }
    });
}

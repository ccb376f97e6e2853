//! Writes, transactions and subscriptions give Redis's replies, messages and keyspace events.

use testkit::{Client, Frame};

use super::keyspace::{Request, expand_with, fill, pick};
use super::{seeds, show};
use crate::{start_redis, support};

/// Each type keeps mostly to keys of its own.
const SHAPES: &[&str] = &[
    "SET s|t|l|h value ?NX|XX ?EX+900000|PXAT+1000|KEEPTTL",
    "SETEX s 900000 value",
    "MSET|MSETNX s 1 t 2",
    "APPEND|GETSET|SETNX s|t value",
    "INCR|DECR|GETDEL|GET|PERSIST|DELEX s|t",
    "INCRBYFLOAT|INCRBY s 1",
    "INCREX s|t ?BYFLOAT+1.5 ?UBOUND+3 ?EX+900000|EXAT+1000|PERSIST",
    "SETRANGE|SETBIT s 1 0|1",
    "BITFIELD t SET u4 1 3 INCRBY i5 9 1",
    "BITOP OR t|l s t",
    "GETEX s PERSIST|EX+900000|EXAT+1000",
    "PFADD p *value",
    "PFMERGE|PFCOUNT p",
    "EXPIRE s|l|h|z 900000|-1",
    "DEL|UNLINK s|l|m|h|e|f|z|y|x|p t",
    "RENAME|RENAMENX|COPY s|l|h s|t|m",
    "COPY s|l t|m REPLACE",
    "MOVE s|l 1",
    "LPUSH|RPUSH|LPUSHX l|m 1|2 ?3",
    "LPOP|RPOP l|m ?2",
    "LMOVE l|m l|m LEFT|RIGHT LEFT|RIGHT",
    "LREM|LTRIM|LSET l 0|1 1|2",
    "LINSERT l BEFORE 1 2",
    "LMPOP 2 l m LEFT COUNT 2",
    "SORT l|e STORE m",
    "HSET|HSETNX|HINCRBY|HINCRBYFLOAT h 1|2|3 1",
    "HDEL h 1|2 3",
    "HEXPIRE h 900000|0 FIELDS 2 1 2",
    "HPERSIST|HGETDEL h FIELDS 1 1|2",
    "HGETEX h PERSIST|EX+900000|EXAT+1000 FIELDS 1 1|2",
    "HSETEX h ?EX+900000|EXAT+1000 FIELDS 1 1|2 1",
    "SADD|SADD|SREM e|f 1|2 3",
    "SMOVE e|f e|f 1|3",
    "SPOP e 9",
    "SINTERSTORE|SUNIONSTORE|SDIFFSTORE e|f|t e f",
    "ZADD z|y ?INCR 1|2 1|2|3",
    "ZINCRBY|ZREM z 1 2",
    "ZPOPMIN|ZPOPMAX z|y",
    "ZREMRANGEBYRANK|ZREMRANGEBYSCORE z 0 1",
    "ZUNIONSTORE|ZINTERSTORE|ZDIFFSTORE y|t 2 z y",
    "ZRANGESTORE y z 0 0",
    "GEOADD g 1|2 1 a",
    "GEOSEARCHSTORE y g FROMLONLAT 1 1 BYRADIUS 9 km",
    "XADD x ?MAXLEN+1 1-* f v",
    "XTRIM x MAXLEN 0",
    "XDEL x 1-0|1-1",
    "XGROUP CREATE|SETID x g 0",
    "XGROUP CREATECONSUMER|DELCONSUMER x g c",
    "XGROUP DESTROY x g",
    "XREADGROUP GROUP g c STREAMS x >",
    "PUBLISH|SPUBLISH news|other value",
    "SUBSCRIBE|UNSUBSCRIBE|SSUBSCRIBE|SUNSUBSCRIBE news|other",
    "PUNSUBSCRIBE none",
    "PUBSUB NUMSUB|SHARDNUMSUB news other",
    "PUBSUB CHANNELS|SHARDCHANNELS n*",
    "PUBSUB NUMPAT",
    "WATCH s|l|h|e|z|x ?t|m|f|y|p",
    "UNWATCH",
];

/// The replies and the messages, each in their order.
fn play(client: &mut Client, requests: &[Request]) -> (Vec<Frame>, Vec<Frame>) {
    requests.iter().for_each(|request| client.send_words(request));
    client.send("ECHO end");
    let frames = std::iter::repeat_with(|| client.read());
    let frames = frames.take_while(|frame| frame.as_text() != Some("end"));
    frames.partition(|frame| !matches!(frame, Frame::Push(_)))
}

#[test]
fn events_agree() {
    for seed in seeds() {
        let (servers, rng) =
            ([support::start(4), start_redis()], &mut fastrand::Rng::with_seed(seed));
        let mut clients = servers.each_ref().map(|server| server.client());
        for client in &mut clients {
            client.pipeline(&[
                "HELLO 3",
                "CONFIG SET notify-keyspace-events KAnoc",
                "PSUBSCRIBE *",
            ]);
        }
        let mut findings = Vec::new();
        for _ in 0..700 {
            let mut shapes = Vec::from_iter((0..rng.usize(1..4)).map(|_| pick(rng, SHAPES)));
            if rng.u8(..4) == 0 {
                shapes = [&["MULTI"], &shapes[..], &["EXEC|EXEC|EXEC|DISCARD"]].concat();
            }
            let requests =
                Vec::from_iter(shapes.iter().map(|shape| {
                    expand_with(rng, shape, |rng, word| {
                        if word == "value" { fill(rng, word) } else { word.into() }
                    })
                }));
            let [ours, redis] = clients.each_mut().map(|client| {
                let (mut replies, messages) = play(client, &requests);
                replies.iter_mut().for_each(sort_sets);
                (
                    Frame::Array(replies).to_string(),
                    Vec::from_iter(messages.iter().map(Frame::to_string)).join(", "),
                )
            });
            let shown = Vec::from_iter(requests.iter().map(|request| show(request))).join("; ");
            assert_eq!(ours.0, redis.0, "seed {seed}: {shown}");
            findings.extend(
                (ours != redis)
                    .then(|| format!("{shown}\n  ours:  {}\n  redis: {}", ours.1, redis.1)),
            );
        }
        assert!(findings.is_empty(), "seed {seed}\n{}", findings.join("\n").replace('"', ""));
    }
}

fn sort_sets(reply: &mut Frame) {
    match reply {
        Frame::Set(members) => members.sort(),
        Frame::Array(items) => items.iter_mut().for_each(sort_sets),
        _ => {}
    }
}

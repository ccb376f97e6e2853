//! What is read back equals what was live, and goes on behaving like it.

use std::sync::Arc;

use fastrand::Rng;
use keyspace::record::{self, Scratch};
use keyspace::{Image, Keyspace, Pressure};
use resp::Frame;

use crate::for_each_seed;
use crate::generator::{Generator, HOUR_MS, KEYS, Step};
use crate::node::{DURABLE, EPOCH, Node, dump_of, without_layout};
use crate::simulated_disk::SimulatedDisk;

/// `K` stands for a key, `V` for a value and `N` for a number.
#[rustfmt::skip]
const OTHER_COMMANDS: &[&str] = &[
    "SET K V", "SET K V PX N", "SET K V KEEPTTL", "SET K V NX GET", "SET K V PXAT N", "SETNX K V",
    "SETEX K N V", "PSETEX K N V", "GETSET K V", "GETDEL K", "GETEX K PX N", "GETEX K PERSIST",
    "GETEX K EXAT N", "MSET K V K V", "MSETNX K V K V", "APPEND K V", "SETRANGE K N V", "INCR K",
    "DECR K", "INCRBY K N", "DECRBY K N", "INCRBYFLOAT K 0.1", "DEL K K", "UNLINK K", "PERSIST K",
    "PEXPIRE K N", "EXPIRE K N GT", "PEXPIREAT K N", "RENAME K K", "RENAMENX K K", "GET K",
    "PEXPIRE alpha 9000000", "XCLAIM alpha g ann 0 9000000000101 FORCE RETRYCOUNT N TIME N",
    "XCLAIM alpha g bob 0 9000000000101 IDLE N", "XREADGROUP GROUP g bob STREAMS alpha 0",
    "XREADGROUP GROUP g ann CLAIM 0 STREAMS alpha >", "XAUTOCLAIM alpha g ann 0 0",
    "LPUSH K V V", "RPUSH K V V V", "RPOP K", "LPOP K N", "LMOVE K K LEFT RIGHT", "LREM K N V",
    "PFADD K V V", "PFMERGE K K", "PFCOUNT K", "SETBIT K 77 1", "BITOP XOR K K K", "COPY K K REPLACE",
    "COPY K K DB 1", "MOVE K 1", "MOVE K 0", "INCREX K UBOUND N PX 300", "SORT K ALPHA STORE K",
    "LSET K N V", "LINSERT K AFTER N V", "LTRIM K 1 N", "LRANGE K 0 -1",
    "ZADD K N V 0.1 V -inf V", "ZADD K GT CH N V N V", "ZADD K XX N V", "ZINCRBY K 0.1 V", "ZREM K V V",
    "ZPOPMIN K", "ZMPOP 2 K K MAX COUNT N", "ZREMRANGEBYSCORE K N N", "ZREMRANGEBYRANK K N N",
    "ZUNIONSTORE K 2 K K WEIGHTS N 0.3", "ZRANGESTORE K K 0 N", "ZRANGE K 0 -1 WITHSCORES",
    "GEOADD K 1 1 V 2.5 N V", "GEORADIUS K 0 0 N km STOREDIST K",
    "HSET K V V N V", "HSETNX K N V", "HDEL K N N", "HINCRBY K N N", "HINCRBYFLOAT K N 0.5", "HLEN K",
    "HSETEX K PX N FIELDS 2 N V V V", "HSETEX K KEEPTTL FIELDS 1 N V", "HGETDEL K FIELDS 1 N",
    "HPEXPIRE K N FIELDS 3 N N N", "HPERSIST K FIELDS 2 N N", "HGETEX K PX N FIELDS 2 N N",
    "SADD K V V N", "SREM K N N", "SMOVE K K N", "SUNIONSTORE K K K", "SDIFFSTORE K K K", "SCARD K",
];
const NUMBERS: &[&str] = &["-5", "0", "1", "300", "2000", "9223372036854775807"];

fn other_command(rng: &mut Rng) -> String {
    let fill = |word: &str, rng: &mut Rng| match word {
        "K" => format!("k{}", rng.u8(..6)),
        "V" if rng.bool() => "v".repeat(rng.usize(1..400)),
        "V" | "N" => rng.choice(NUMBERS).unwrap().to_string(),
        _ => word.to_owned(),
    };
    match rng.u16(..400) {
        0 => rng.choice(["FLUSHDB", "FLUSHALL"]).unwrap().into(),
        1 => "SETRANGE k0 600000 end".into(),
        6 => "SWAPDB 0 1".into(),
        2..6 => format!("SELECT {}", rng.u8(..2)),
        _ => {
            let words = rng.choice(OTHER_COMMANDS).unwrap().split(' ');
            words.map(|word| fill(word, rng)).collect::<Vec<_>>().join(" ")
        }
    }
}

fn next_lines(live: &mut Node, rng: &mut Rng, is_bulky: bool) -> Vec<String> {
    if rng.u8(..4) == 0 {
        return vec![other_command(rng)];
    }
    let key = rng.choice(KEYS).unwrap();
    let info = live.pipeline(&[format!("XINFO STREAM {key}")]).remove(0);
    match Generator::new(rng, key, &info, is_bulky).step() {
        Step::Lines(lines) => lines,
        Step::Approximate { line, .. } => vec![line],
    }
}

#[track_caller]
fn assert_same(found: &[String], expected: &[String]) {
    if let Some((found, expected)) =
        found.iter().zip(expected).find(|(found, expected)| found != expected)
    {
        let same = found.bytes().zip(expected.bytes()).take_while(|(a, b)| a == b).count();
        let [found, expected] = [found, expected].map(|line| &line[same.saturating_sub(200)..]);
        panic!("found {found:.400}\nfor   {expected:.400}");
    }
    assert_eq!(found.len(), expected.len());
}

#[test]
fn a_node_that_restarts_behaves_like_one_that_does_not() {
    for_each_seed(12, |rng| {
        let (disk, mut now) = (SimulatedDisk::default(), EPOCH);
        let (mut live, mut twin) = (Node::in_memory(1), Node::start(&disk, 2, DURABLE).unwrap());
        let (is_bulky, takes_snapshots) = (rng.u8(..3) == 0, rng.u8(..4) > 0);
        for round in 1..=30 {
            let (mut lines, mut expected) = (Vec::new(), Vec::new());
            for _ in 0..50 {
                let next = next_lines(&mut live, rng, is_bulky);
                expected.extend(live.pipeline(&next));
                lines.extend(next);
                // The token may be overdue already, and timers fire only between pipelines.
                if lines[lines.len() - 1].starts_with("XIDMPRECORD") {
                    break;
                }
            }
            let show = |replies: &[Frame]| -> Vec<String> {
                let pairs = lines.iter().zip(replies);
                pairs
                    .map(|(line, reply)| format!("{line:.150}: {}", without_layout(reply)))
                    .collect()
            };
            assert_same(&show(&twin.pipeline(&lines)), &show(&expected));
            if takes_snapshots && rng.u8(..4) == 0 {
                twin.save().unwrap();
            }
            if round % 5 == 0 {
                twin.stop();
                twin = Node::start(&disk, rng.usize(1..=4), DURABLE).unwrap();
                twin.set_time(now);
                assert_same(&twin.dump(), &live.dump());
            }
            now += [0, 1, 1, 700, 700, 3_000, 3_000, HOUR_MS][rng.usize(..8)];
            [&mut live, &mut twin].into_iter().for_each(|node| node.set_time(now));
        }
    });
}

#[test]
fn an_image_holds_its_moment_while_writes_go_on() {
    for_each_seed(2, |rng| {
        let mut node = Node::in_memory(rng.usize(1..=3));
        let tagged = |rng: &mut Rng| format!("{{one}}{}", rng.u16(..8_000));
        let write = |rng: &mut Rng| match rng.u16(..1_000) {
            0..2 => format!("SETRANGE {} {} large", tagged(rng), rng.usize(200_000..1_500_000)),
            2..100 => format!("DEL {}", tagged(rng)),
            100..150 => format!("RENAME {} plain{}", tagged(rng), rng.u8(..)),
            150..250 => format!("XADD long MAXLEN 11000 * field {}", rng.u32(..)),
            _ => format!("APPEND {} {}", tagged(rng), "v".repeat(rng.usize(1..300))),
        };
        node.pipeline(&vec!["XADD long * field value"; 11_000]);
        node.pipeline(&[
            "XGROUP CREATE long g 0",
            "XREADGROUP GROUP g c COUNT 3000 STREAMS long >",
        ]);
        node.pipeline(&Vec::from_iter((0..6_000).map(|_| write(rng))));
        let (expected, pressure) = (node.dump(), Arc::new(Pressure::default()));
        let image = node.with_shards({
            let pressure = pressure.clone();
            move |held| Image::of(held, Some(&pressure))
        });

        let (mut loaded, mut scratch, mut peak) = (Keyspace::new(0, 1, 0), Scratch::default(), 0);
        let saved = image.save(|records| {
            node.pipeline(&Vec::from_iter((0..10).map(|_| write(rng))));
            peak = peak.max(pressure.bytes());
            record::split(records)
                .try_for_each(|record| loaded.replay_alone(&record?, &mut scratch))
        });
        assert_eq!((saved, pressure.bytes()), (Ok(()), 0));
        assert!(peak > 0, "no write met a shared segment");
        assert_same(&dump_of(vec![loaded]), &expected);
    });
}

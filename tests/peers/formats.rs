//! Data on its way from Redis and Valkey to this server, and back.

#[path = "../node/formats/shared.rs"]
mod shared;

use std::process::Command;

use testkit::peers::{REDIS_CLI, REDIS_SERVER, VALKEY_SERVER, locate};
use testkit::{Frame, Server, wait_until};

use crate::support::{assert_contains, run, start};
use shared::{assert_same, import, play, restore, stream_without, tool, wipe};

const PEERS: [&str; 2] = [REDIS_SERVER, VALKEY_SERVER];
const NOT_IN_VALKEY: [&str; 7] = [
    "idmp-duration",
    "idmp-maxsize",
    "pids-tracked",
    "iids-tracked",
    "iids-added",
    "iids-duplicates",
    "nacked-count",
];

fn start_peer(program: &str, more: &[&str]) -> Server {
    let always = ["--save", "", "--sanitize-dump-payload", "yes"];
    Server::start(locate(program), &[&always, more].concat())
}

fn ignored_on(program: &str) -> &'static [&'static str] {
    if program == VALKEY_SERVER { &NOT_IN_VALKEY } else { &[] }
}

/// The fixtures' data, and a stream of many nodes with words at the edges of each encoding.
fn fill(server: &Server) {
    ["first.txt", "second.txt"].into_iter().for_each(|script| play(server, script));
    let mut rng = fastrand::Rng::with_seed(3);
    let mut lines = vec!["XGROUP CREATE big g 0 MKSTREAM".to_owned()];
    let lengths = [63, 64, 125, 126, 4095, 4096, 16_377, 16_378, 16_379, 70_000, 2_097_146];
    lines.extend(
        (1..).zip(lengths).map(|(n, len)| format!("XADD big 0-{n} f {} g 1", "x".repeat(len))),
    );
    for ms in 1..1500 {
        let (number, earlier) = (rng.i64(..) >> rng.u32(..64), rng.u32(1..=ms));
        lines.push(format!("XADD big {ms}-{} f{} {number}", ms % 3, rng.u8(..9) / 8));
        lines.push(match rng.u8(..8) {
            0 => format!("XREADGROUP GROUP g c{} COUNT 5 STREAMS big >", rng.u8(..4)),
            1 => format!("XACK big g {earlier}-{}", earlier % 3),
            2 => format!("XDEL big {ms}-{}", ms % 3),
            _ => format!("SET key:{earlier} {number}"),
        });
    }
    for (len, bits) in [(3, 16), (100, 32), (500, 64), (3_000, 20)] {
        for _ in 0..len {
            let number = rng.i64(..) >> (64 - bits);
            let text = "t".repeat(rng.usize(..if bits == 32 { 400 } else { 9 }));
            lines.push(format!("SADD numbers:{len} {number}"));
            lines.push(format!("SADD texts:{len} {number}{text}"));
            lines.push(format!("HSET pairs:{len} {number} {}", number / 3));
            lines.push(format!("HSET fields:{len} f{number} {text}{number}"));
            let score = [number as f64, number as f64 / 7.0, f64::INFINITY, -1e300][rng.usize(..4)];
            lines.push(format!("ZADD scores:{len} {score:e} {number}{text}"));
        }
    }
    lines.extend(lengths.map(|len| format!("RPUSH queue {len} {}", "y".repeat(len))));
    lines.extend((0..3_000).map(|n| format!("LPUSH numbers {}", rng.i64(..) >> (n % 64))));
    lines.extend(
        "SORT numbers LIMIT 0 9 STORE least;BLMOVE numbers least RIGHT LEFT 0;BLMPOP 0 1 numbers LEFT COUNT 3;\
         LTRIM numbers 5 -5;LSET least 0 x;LINSERT least AFTER x y;COPY least moved;MOVE moved 15;\
         SWAPDB 0 1;SWAPDB 1 0;SETBIT bits 99 1;BITFIELD bits INCRBY u8 0 7;BITOP NOT others bits;\
         PFADD seen a b;PFCOUNT seen;PFMERGE all seen;GEOADD places 13 38 a;\
         GEOSEARCHSTORE near places FROMMEMBER a BYRADIUS 1 km;BZPOPMIN places 0"
            .split(';')
            .map(String::from),
    );
    let mut client = server.client();
    lines.chunks(100).for_each(|lines| drop(client.pipeline(lines)));
}

fn copy_keys(from: &Server, to: &Server) {
    let (mut from, mut to) = (from.client(), to.client());
    for select in ["SELECT 0", "SELECT 15"] {
        assert_eq!(from.call(select), to.call(select));
        for key in from.call("KEYS *").items() {
            let Frame::Bulk(key) = key else { unreachable!() };
            assert_eq!(restore(&mut to, key, &from.call_words(&[b"DUMP", &key[..]])), "OK");
            if let Frame::Integer(ms @ 0..) = from.call_words(&[b"PEXPIRETIME", &key[..]]) {
                to.call_words(&[&b"PEXPIREAT"[..], key, ms.to_string().as_bytes()]);
            }
        }
    }
}

#[test]
fn payloads_travel_both_ways() {
    for program in PEERS {
        let (peer, node, back) = (start_peer(program, &[]), start(2), start_peer(program, &[]));
        fill(&peer);
        // Pending entries may outlive the entries themselves.
        peer.client().check("XDEL log 2-0", "1");
        copy_keys(&peer, &node);
        assert_same([&peer, &node], stream_without(ignored_on(program)));
        copy_keys(&node, &back);
        assert_same([&peer, &back], stream_without(&[]));

        play(&node, "recent.txt");
        let extended = node.client().call("DUMP jobs");
        assert_contains(&restore(&mut back.client(), b"jobs", &extended), "version or checksum");
    }
}

#[test]
fn rdb_files_are_imported() {
    for (program, more) in [
        (REDIS_SERVER, &["--maxmemory-policy", "allkeys-lru"][..]),
        (REDIS_SERVER, &["--rdbchecksum", "no", "--rdbcompression", "no"]),
        (VALKEY_SERVER, &["--maxmemory-policy", "allkeys-lfu"]),
    ] {
        let peer = start_peer(program, more);
        fill(&peer);
        if program == REDIS_SERVER {
            play(&peer, "recent.txt");
        }
        peer.client().check("SAVE", "OK");
        let node = import(&peer.dir().join("dump.rdb"));
        assert_same([&peer, &node], stream_without(ignored_on(program)));
    }
}

#[test]
fn append_only_folders_are_imported_as_their_servers_load_them() {
    for program in PEERS {
        let more =
            ["--appendonly", "yes", "--appendfsync", "always", "--aof-timestamp-enabled", "yes"];
        let mut peer = start_peer(program, &more);
        fill(&peer);
        let payload = peer.client().call("DUMP log");
        restore(&mut peer.client(), b"copy", &payload);
        peer.client().pipeline(&["XTRIM big MINID ~ 300 LIMIT 200", "XAUTOCLAIM big g z 0 0"]);
        if program == REDIS_SERVER {
            play(&peer, "recent.txt");
            peer.client().pipeline(&["XACKDEL log workers IDS 1 3-0", "XTRIM copy MAXLEN 1 ACKED"]);
        }
        let ignored = [ignored_on(program), &["seen-time", "active-time"]].concat();
        for preamble in [None, Some("yes"), Some("no")] {
            if let Some(preamble) = preamble {
                let mut client = peer.client();
                client.call(&format!("CONFIG SET aof-use-rdb-preamble {preamble}"));
                client.call("BGREWRITEAOF");
                wait_until("it is rewritten", || {
                    client.info("aof_rewrite_in_progress").unwrap() == "0"
                });
                client.call("INCR rewrites");
            }
            let node = import(&peer.dir().join("appendonlydir"));
            peer.restart();
            assert_same([&peer, &node], stream_without(&ignored));
        }
    }
}

#[test]
fn both_peers_load_what_export_and_redis_cli_write() {
    for program in PEERS {
        let (node, mut peer) = (start(3), start_peer(program, &[]));
        fill(&node);
        let dump = peer.dir().join("dump.rdb");
        let mut cli = Command::new(locate(REDIS_CLI));
        run(cli.args(["-p", &node.port().to_string(), "--rdb"]).arg(&dump)).unwrap();
        peer.restart();
        assert_same([&node, &peer], stream_without(ignored_on(program)));

        wipe(&mut peer);
        tool("export", &dump, &node.dir()).unwrap();
        peer.restart();
        assert_same([&node, &peer], stream_without(ignored_on(program)));
        let backwards = |server: &Server| server.client().call("XREVRANGE big + -");
        assert!(backwards(&node) == backwards(&peer));

        play(&node, "recent.txt");
        tool("export --lossy", &dump, &node.dir()).unwrap();
        peer.restart();
        let claimed = peer.client().call("XAUTOCLAIM jobs g bob 3600000 0 JUSTID");
        assert_eq!(claimed.items()[1].items().len(), 2);
    }
}

#[test]
fn the_deadlines_of_fields_come_in_by_every_way_and_are_not_lost_unasked() {
    for program in PEERS {
        let mut peer = start_peer(program, &["--appendonly", "yes", "--appendfsync", "always"]);
        let mut lines = Vec::new();
        for (key, n) in (0..5).map(|n| ("small", n)).chain((0..700).map(|n| ("large", n))) {
            lines.push(format!("HSETEX {key} PX {} FIELDS 2 {n} {n} f{n} x", 9_000_000 + n));
            lines.push(match n % 5 {
                0 => format!("HPERSIST {key} FIELDS 1 {n}"),
                1 => format!("HINCRBYFLOAT {key} {n} 0.5"),
                2 => format!("HEXPIRE {key} 5000 LT FIELDS 2 {n} none"),
                3 => format!("HGETEX {key} EX 0 FIELDS 1 f{n}"),
                _ => format!("HGETDEL {key} FIELDS 1 f{n}"),
            });
        }
        let more = ["SADD a 1 2 3 x y", "SPOP a", "SPOP a 2", "SADD a z", "SMOVE a b z"];
        let more =
            more.into_iter().chain(["SUNIONSTORE c a b", "HSETEX h FNX EX 900 FIELDS 1 f v"]);
        lines.extend(more.chain(["HGETEX h PERSIST FIELDS 1 f", "SAVE"]).map(String::from));
        if program == VALKEY_SERVER {
            lines.insert(0, "HSETEX fresh NX EX 900 FIELDS 1 f v".into());
        }
        let replies = peer.client().pipeline(&lines);
        assert!(!replies.iter().any(|reply| matches!(reply, Frame::Error(_))));

        let restored = start(2);
        copy_keys(&peer, &restored);
        let [saved, logged] =
            ["dump.rdb", "appendonlydir"].map(|name| import(&peer.dir().join(name)));
        for node in [&restored, &saved, &logged] {
            assert_same([&peer, node], stream_without(&[]));
        }

        let extended = saved.client().call("DUMP small");
        assert_contains(&restore(&mut peer.client(), b"x", &extended), "version or checksum");
        wipe(&mut peer);
        let dump = peer.dir().join("dump.rdb");
        assert_contains(
            &tool("export", &dump, &saved.dir()).unwrap_err(),
            "deadlines of hash fields",
        );
        tool("export --lossy", &dump, &saved.dir()).unwrap();
        import(&dump).client().check("HTTL small FIELDS 2 f0 f4", "[-1, -2]");
    }
}

#[test]
fn restore_answers_as_redis_does() {
    let servers = [start(2), start_peer(REDIS_SERVER, &[])];
    let mut clients = servers.each_ref().map(Server::client);
    let footer = r"\x0b\x00\x00\x00\x00\x00\x00\x00\x00\x00";
    let payloads = [format!(r"\x00\x01a{footer}"), format!(r"\x15\xff{footer}"), "junk".into()];
    let options = ["REPLACE", "ABSTTL", "IDLETIME 5", "IDLETIME -1", "FREQ 5", "FREQ 256", "FREQ"];
    let mut rng = fastrand::Rng::with_seed(5);
    for _ in 0..1000 {
        let ttl = rng.choice(["0", "-1", "x", "9999999", "99999999999999"]).unwrap();
        let mut line = format!("RESTORE k {ttl} \"{}\"", rng.choice(&payloads).unwrap());
        (0..rng.u8(..4)).for_each(|_| line += &format!(" {}", rng.choice(options).unwrap()));
        let lines = [&line, "PERSIST k", rng.choice(["GET k", "GETDEL k"]).unwrap()];
        let [ours, theirs] = clients.each_mut().map(|client| client.pipeline(&lines));
        assert_eq!(ours, theirs, "{line}");
    }
}

#[test]
fn function_libraries_travel_both_ways() {
    let library = |name: &str, result: u8| {
        let padding = "-".repeat(500);
        format!(
            "#!lua name={name}\nredis.register_function('{name}', function() return {result} end){padding}"
        )
    };
    let check = |server: &Server| {
        let calls = server.client().pipeline(&["FCALL a 0", "FCALL b 0", "FCALL c 0"]);
        assert_eq!(Frame::Array(calls).to_string(), "[2, 1, (error) ERR Function not found]");
    };
    for program in PEERS {
        let peer = start_peer(program, &["--appendonly", "yes", "--appendfsync", "always"]);
        let mut client = peer.client();
        for (name, result) in [("c", 1), ("b", 1), ("a", 1), ("a", 2)] {
            client.call_words(&["FUNCTION", "LOAD", "REPLACE", &library(name, result)]);
        }
        client.pipeline(&["FUNCTION DELETE c", "SAVE"]);
        check(&import(&peer.dir().join("appendonlydir")));
        let node = import(&peer.dir().join("dump.rdb"));
        check(&node);

        let mut back = start_peer(program, &[]);
        wipe(&mut back);
        tool("export", &back.dir().join("dump.rdb"), &node.dir()).unwrap();
        back.restart();
        check(&back);
    }
}

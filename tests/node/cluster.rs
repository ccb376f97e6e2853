//! Nodes in cluster mode.

use testkit::{Client, Port, Server};

use crate::support::{
    ScriptedCluster, TextFile, assert_contains, await_info, free_port, refusal, start, start_with,
    try_start_on,
};

const CROSS_SLOT: &str = "(error) CROSSSLOT Keys in request don't hash to the same slot";

/// The first has `b` (slot 3300) and `c` (7365), the second `d` (11298), the third `a` (15495).
fn three_nodes() -> [Server; 3] {
    let ports = [(); 3].map(|()| free_port());
    let lines = ports.iter().zip(["0-7999 16383", "8000-11999", "12000-16382"]);
    let line = |(port, slots): (&Port, _)| format!("127.0.0.1:{} {slots}\n", port.number());
    let map = TextFile::new(lines.map(line).collect::<String>());
    let arguments = ["--shards", "4", "--cluster-enabled", "yes", "--cluster-slot-map", map.path()];
    ports.map(|port| try_start_on(port, &arguments).unwrap())
}

#[test]
fn keys_of_other_nodes_are_redirected() {
    let nodes = three_nodes();
    for (key, slot, owner) in [("b", 3300, 0), ("x{d}{a}", 11298, 1), ("a", 15495, 2)] {
        let moved = format!("(error) MOVED {slot} 127.0.0.1:{}", nodes[owner].port());
        for (index, node) in nodes.iter().enumerate() {
            for (request, reply) in [
                (format!("XGROUP CREATE {key} g $ MKSTREAM"), "OK"),
                (format!("XREAD BLOCK 1 STREAMS {key} $"), "(nil)"),
                (format!("DEL {key} {key}"), "1"),
            ] {
                node.client().check(&request, if index == owner { reply } else { &moved });
            }
        }
    }
}

#[test]
fn commands_on_several_keys_need_one_slot() {
    let nodes = three_nodes();
    let mut client = nodes[0].client();
    for request in ["MSET b 1 c 2", "MGET b a", "DEL a d", "RENAME b c", "MSETEX 2 b 1 c 2"] {
        client.check(request, CROSS_SLOT);
    }
    client.check("MSET {b}1 x {b}2 y", "OK");
    client.check("RENAME {b}1 b", "OK");
    client.check("MGET b {b}2", r#"["x", "y"]"#);
    client.check("DBSIZE", "2");
    client.check("SELECT 0", "OK");
    client.check("SELECT 1", "(error) ERR SELECT is not allowed in cluster mode");
}

#[test]
fn stream_reads_may_span_the_slots_of_one_node() {
    let nodes = three_nodes();
    let (mut writer, mut reader) = (nodes[0].client(), nodes[0].client());
    writer.pipeline(&["XGROUP CREATE b g $ MKSTREAM", "XGROUP CREATE c g $ MKSTREAM"]);
    for (read, key) in [
        ("XREADGROUP GROUP g w BLOCK 0 STREAMS b c > >", "c"),
        ("XREAD BLOCK 0 STREAMS c b $ $", "b"),
    ] {
        reader.send(read);
        await_info(&mut writer, "blocked_clients", 1);
        writer.check(&format!("XADD {key} 1 f v"), "\"1-0\"");
        reader.check_next(&format!(r#"[["{key}", [["1-0", ["f", "v"]]]]]"#));
    }
    reader.check("XREAD STREAMS c b 0 0", r#"[["c", …], ["b", …]]"#);
    reader.check("XREADGROUP GROUP g w STREAMS b a > >", CROSS_SLOT);
    reader.check("XPENDING b g", "[0, …");
    let moved = format!("(error) MOVED 3300 127.0.0.1:{}", nodes[0].port());
    nodes[1].client().check("XREAD STREAMS b c 0 0", &moved);
}

#[test]
fn every_node_describes_the_same_cluster() {
    let nodes = three_nodes();
    let ports = nodes.each_ref().map(Server::port);
    let id = |node: &Server| node.client().call("CLUSTER MYID").as_text().unwrap().to_owned();
    let ids = nodes.each_ref().map(id);
    assert!(ids[0].len() == 40 && ids[0] != ids[1] && ids[1] != ids[2]);
    let slots = [(0, 7999, 0), (8000, 11999, 1), (12000, 16382, 2), (16383, 16383, 0)].map(
        |(first, last, at)| {
            format!(r#"[{first}, {last}, ["127.0.0.1", {}, "{}", []]]"#, ports[at], ids[at])
        },
    );
    for (index, node) in nodes.iter().enumerate() {
        let mut client = node.client();
        client.check("CLUSTER SLOTS", &format!("[{}]", slots.join(", ")));
        client.check("CLUSTER INFO", "\"cluster_state:ok…known_nodes:3\\r\\ncluster_size:3…");
        client.check("HELLO 3", r#"…"mode": "cluster"…"#);
        assert_eq!(client.info("cluster_enabled").unwrap(), "1");

        let flags = if index == 0 { "myself,master" } else { "master" };
        let (id, port) = (&ids[0], ports[0]);
        let address = format!("127.0.0.1:{port}@{}", port + 10_000);
        let line = format!("{id} {address} {flags} - 0 0 0 connected 0-7999 16383");
        client.check("CLUSTER NODES", &format!("\"{line}\\n… 8000-11999\\n… 12000-16382\\n\""));
        let shard = format!(r#""nodes": [{{"id": "{id}", "port": {port}, "ip": "127.0.0.1""#);
        client
            .check("CLUSTER SHARDS", &format!(r#"[{{"slots": [0, 7999, 16383, 16383], {shard}…"#));
    }
}

#[test]
fn a_lone_node_owns_every_slot_and_finds_keys_by_slot() {
    let node = start_with(&["--cluster-enabled", "yes", "--shards", "4"]);
    let mut client = node.client();
    client.check("CLUSTER SLOTS", &format!(r#"[[0, 16383, ["127.0.0.1", {}, …"#, node.port()));
    client.pipeline(&Vec::from_iter((0..1000).map(|number| format!("SET {{a}}{number} 1"))));
    client.check("SET b 1", "OK");
    client.check("CLUSTER KEYSLOT 123456789", "12739");
    client.check("CLUSTER COUNTKEYSINSLOT 15495", "1000");
    client.check("CLUSTER COUNTKEYSINSLOT 0", "0");
    client.check("CLUSTER GETKEYSINSLOT 3300 10", r#"["b"]"#);
    for (asked, expected) in [(0, 0), (1, 1), (700, 700), (5000, 1000)] {
        let mut keys =
            client.call(&format!("CLUSTER GETKEYSINSLOT 15495 {asked}")).items().to_vec();
        keys.sort();
        keys.dedup();
        assert_eq!(keys.len(), expected);
    }
    client.check("CLUSTER COUNTKEYSINSLOT 16384", "(error) ERR Invalid slot");
    client.check("CLUSTER GETKEYSINSLOT 0 -1", "(error) ERR Invalid slot or number of keys");
    client.check("READONLY", "OK");
}

#[test]
fn a_standalone_node_refuses_cluster_commands() {
    let node = start(1);
    for request in ["CLUSTER INFO", "CLUSTER SLOTS", "CLUSTER KEYSLOT a", "READONLY"] {
        node.client().check(request, "(error) ERR This instance has cluster support disabled");
    }
}

#[test]
fn a_bad_slot_map_is_explained() {
    for (text, reason) in [
        ("ME 0-16382", ": no node has slot 16383"),
        ("ME 0-16384", ", line 1: \"0-16384\" is not a slot"),
        ("ME 9-1", ", line 1: \"9-1\" is not a slot"),
        ("ME 0-9\n127.0.0.1:1 9-16383", ", line 2: slot 9 already belongs to 127.0.0.1:"),
        ("ME 0-9\nME 10-16383", ", line 2: 127.0.0.1:"),
        ("somewhere 0-16383", ", line 1: \"somewhere\" is not an IP:PORT"),
        ("127.0.0.1:1 0-16383", ": 0 lines match this node's bind and port"),
        ("ME 0-9\n127.0.0.1:0 10-16383", ", line 2: clients can't connect to 127.0.0.1:0"),
        ("ME 0-9\n0.0.0.0:1 10-16383", ", line 2: clients can't connect to 0.0.0.0:1"),
    ] {
        let port = free_port();
        let map = TextFile::new(text.replace("ME", &format!("127.0.0.1:{}", port.number())));
        let printed =
            refusal(port, &["--cluster-enabled", "yes", "--cluster-slot-map", map.path()]);
        assert_contains(&printed, &format!("{}{reason}", map.path()));
    }
    let printed = refusal(free_port(), &["--cluster-slot-map", "slots.conf"]);
    assert_contains(&printed, "needs `cluster-enabled yes`");
}

#[test]
fn the_script_starts_shows_and_stops_a_cluster() {
    let cluster = ScriptedCluster::start();
    let ports = Vec::from_iter(cluster.ports.iter().map(Port::number));
    Client::connect(ports[0])
        .check("GET a", &format!("(error) MOVED 15495 127.0.0.1:{}", ports[2]));
    assert_eq!(cluster.script(&["status"]).unwrap().matches(" ok\n").count(), 3);
    let again = cluster.script(&["start", "--base-port", &cluster.base_port()]);
    assert_contains(&again.unwrap_err(), "already running");

    Client::connect(ports[1]).send("SHUTDOWN");
    let shows_it = || cluster.script(&["status"]).is_err_and(|shown| shown.contains("stopped"));
    testkit::wait_until("the status shows a stopped node", shows_it);
    cluster.script(&["stop"]).unwrap();
    assert!(ports.iter().all(|&port| Client::try_connect(port).is_err()));
    assert_contains(&cluster.script(&["status"]).unwrap_err(), "no cluster is running");
}

#[test]
fn scripts_stay_with_the_slots_that_they_hold() {
    let nodes = three_nodes();
    let mut client = nodes[0].client();
    let mut check = |script: &str, keys: &str, reply: &str| {
        client.check(&format!("EVAL \"{script}\" {keys}"), reply);
    };
    check("return redis.call('MSET', 'b', 1, '{b}2', 2)", "1 b", "OK");
    check("return 1", "2 b c", CROSS_SLOT);
    check("return 1", "1 a", "(error) MOVED 15495 …");
    check("return redis.call('GET', 'a')", "1 b", "(error) ERR Script attempted to access a non…");
    check("return redis.call('MGET', 'b', 'c')", "0", "(error) ERR Command 'mget' in script …");
    let two_slots = "return {redis.call('GET', 'b'), redis.call('GET', 'c')}";
    let refusal = "(error) ERR Script attempted to access keys that do not hash to the same slot…";
    check(two_slots, "0", r#"["1", (nil)]"#);
    check(two_slots, "1 b", refusal);
    check(&format!("#!lua\\n{two_slots}"), "0", refusal);
    check(&format!("#!lua flags=allow-cross-slot-keys\\n{two_slots}"), "0", r#"["1", (nil)]"#);
    check("#!lua flags=no-cluster\\nreturn 1", "0", "(error) ERR Can not run script on cluster…");
    check("return redis.call('DBSIZE')", "0", "2");
    check("return redis.call('FLUSHALL')", "1 b", "(error) ERR …");

    // Each shard's interpreter has every script and function.
    let library = "#!lua name=l\nredis.register_function('f', function(keys) return keys[1] end)";
    client.call_words(&["FUNCTION", "LOAD", library]);
    let sha = client.call("SCRIPT LOAD \"return KEYS[1]\"");
    for key in ["b", "c"] {
        client.check(&format!("FCALL f 1 {key}"), &format!("\"{key}\""));
        client.check(&format!("EVALSHA {sha} 1 {key}"), &format!("\"{key}\""));
    }
    client.check("SCRIPT FLUSH", "OK");
    client.check(&format!("EVALSHA {sha} 1 c"), "(error) NOSCRIPT …");
}

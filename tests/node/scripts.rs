//! Scripts and functions on a real node: their limits, their isolation, and what outlives them.

use testkit::{Client, Frame, Server, wait_until};

use crate::support::{assert_contains, start, start_with};

const LIBRARY: &str = "#!lua name=tools
    redis.register_function('bump', function(keys) return redis.call('INCR', keys[1]) end)
    redis.register_function('spin', function() while true do end end)";

fn eval(client: &mut Client, script: &str) -> String {
    client.call_words(&["EVAL", script, "0"]).to_string()
}

fn impatient(shards: usize) -> Server {
    start_with(&["--shards", &shards.to_string(), "--busy-reply-threshold", "20"])
}

/// A request that comes before the threshold waits, and is then refused.
fn await_busy(client: &mut Client, remedy: &str) {
    let busy = format!(
        "(error) BUSY Redis is busy running a script. You can only call {remedy} or SHUTDOWN NOSAVE."
    );
    wait_until("the node is busy", || client.call("PING").to_string() == busy);
    client.check("GET a", &busy);
    client.check("WATCH a", &busy);
    client.check("PUBLISH news late", &busy);
}

#[test]
fn a_script_cannot_reach_the_system_or_the_next_script() {
    let node = start(2);
    let mut client = node.client();
    for (script, reason) in [
        ("io.open('x')", "nonexistent global variable 'io'"),
        ("os.exit()", "a nil value"),
        ("assert(loadstring(string.dump(function() end)))", "bytecode"),
        ("left = 1", "readonly table"),
        ("rawset(redis, 'call', 1)", "readonly table"),
        ("getmetatable('').__index.len = nil", "readonly table"),
        // The stack that scripts run on must hold the deepest recursion that is allowed.
        ("local function f() string.gsub('a', 'a', f) end f()", "stack overflow"),
        (
            "local function f() xpcall(string.format, f, '%d') table.sort({1, 2}, f) end
             local t = {} t[1] = t cjson.encode_max_depth(1e6) cjson.encode(t)",
            "excessive nesting",
        ),
        ("return ('x'):rep(2^31 - 1)", "not enough memory: scripts may use 1073741824 bytes"),
        (
            "local s = ('x'):rep(2^26) return s..s..s..s..s..s..s..s..s..s..s..s..s..s..s..s..s",
            "not enough memory",
        ),
    ] {
        assert_contains(&eval(&mut client, script), reason);
        assert_eq!(eval(&mut client, "return redis.call('ECHO', ('ab'):len())"), "\"2\"");
    }
    let heap: usize = client.info("used_memory_lua").unwrap().parse().unwrap();
    assert!((1..4 << 20).contains(&heap), "{heap} bytes are still held");
}

/// A script can take a command's reply only if there is one, at once.
#[test]
fn every_command_answers_a_script() {
    let node = start(4);
    let mut client = node.client();
    for name in client.call("COMMAND LIST").items() {
        for tail in ["", "k", "0 0", "k 0", "k 1 1", "1 k 0", "k l 0", "k 0 1 1"] {
            let call = "redis.setresp(ARGV[1]) return type(redis.pcall(unpack(ARGV, 2)))";
            for protocol in [2, 3] {
                let words = name.as_text().unwrap().replace('|', " ");
                let reply = client.call(&format!("EVAL \"{call}\" 0 {protocol} {words} {tail}"));
                assert!(matches!(reply, Frame::Bulk(_)), "{words} {tail} gave {reply}");
            }
        }
    }
}

#[test]
fn a_runaway_script_makes_the_node_busy_until_it_is_killed() {
    for node in [1, 4].map(impatient) {
        let (mut runner, mut other) = (node.client(), node.client());
        for script in [
            "while true do pcall(function() while true do end end) end",
            "while true do redis.call('GET', 'a') end",
            "string.find(('a'):rep(60), ('a?'):rep(60) .. ('a'):rep(60) .. 'b')",
        ] {
            runner.send_words(&["EVAL", script, "0"]);
            runner.send("ECHO next");
            await_busy(&mut other, "SCRIPT KILL");
            other.check("FUNCTION KILL", "(error) BUSY …");
            node.client().check("SCRIPT KILL", "OK");
            runner.check_next("(error) ERR Script killed by user with SCRIPT KILL... script: …");
            runner.check_next("\"next\"");
            other.check("GET a", "(nil)");
            other.check("SCRIPT KILL", "(error) NOTBUSY …");
        }

        other.call_words(&["FUNCTION", "LOAD", LIBRARY]);
        runner.send("FCALL spin 0 x");
        await_busy(&mut other, "FUNCTION KILL");
        let running =
            r#"["name", "spin", "command", ["FCALL", "spin", "0", "x"], "duration_ms", …]"#;
        other.check("FUNCTION STATS", &format!(r#"["running_script", {running}, "engines", …"#));
        other.check("SCRIPT KILL", "(error) BUSY …");
        other.check("FUNCTION KILL", "OK");
        runner.check_next("(error) ERR Script killed by user …");
    }
}

#[test]
fn a_script_that_has_written_ends_only_with_the_node_and_leaves_nothing() {
    for mut node in [1, 4].map(impatient) {
        let (mut runner, mut other) = (node.client(), node.client());
        runner.check("SET a before", "OK");
        runner.send_words(&["EVAL", "redis.call('MSET', 'a', 1, 'b', 2) while true do end", "0"]);
        await_busy(&mut other, "SCRIPT KILL");
        other.check("SCRIPT KILL", "(error) UNKILLABLE …");
        other.send("SHUTDOWN NOSAVE");
        node.wait_for_exit();
        node.restart();
        node.client().check("MGET a b", r#"["before", (nil)]"#);
    }
}

#[test]
fn no_one_sees_a_script_half_done() {
    // The loop gives the engine its chance to suspend the script between the two writes.
    const TRANSFER: &str = "redis.call('DECR', ARGV[1]) for i = 1, ARGV[3] do end
        return redis.call('INCR', ARGV[2])";
    const KEYS: [&str; 5] = ["a", "b", "c", "d", "e"];
    let mut node = start(4);
    let total = |client: &mut Client| -> i64 {
        let balance = |value: &Frame| value.as_text().map_or(0, |text| text.parse().unwrap());
        client.call("MGET a b c d e").items().iter().map(balance).sum()
    };
    std::thread::scope(|scope| {
        let writers = [1, 2, 3].map(|seed| {
            let (mut client, mut rng) = (node.client(), fastrand::Rng::with_seed(seed));
            scope.spawn(move || {
                for round in 0..200 {
                    let [from, to] = [(); 2].map(|()| KEYS[rng.usize(..KEYS.len())]);
                    let pause = if round % 50 == 0 { "2000000" } else { "0" };
                    let reply = client.call_words(&["EVAL", TRANSFER, "0", from, to, pause]);
                    assert!(matches!(reply, Frame::Integer(_)), "{reply}");
                }
            })
        });
        let mut reader = node.client();
        while !writers.iter().all(|writer| writer.is_finished()) {
            assert_eq!(total(&mut reader), 0);
        }
    });
    let balances = node.client().call("MGET a b c d e");
    node.restart();
    assert_eq!(node.client().call("MGET a b c d e"), balances);
}

#[test]
fn functions_survive_a_restart_with_other_shards() {
    let mut node = start(4);
    node.client().call_words(&["FUNCTION", "LOAD", LIBRARY]);
    for (count, shards) in (1..).zip(["1", "3", "2"]) {
        if shards == "3" {
            node.client().check("SAVE", "OK");
        }
        node.restart_with(&["--shards", shards]);
        let mut client = node.client();
        client.check("FUNCTION STATS", r#"…["libraries_count", 1, "functions_count", 2]]]"#);
        client.check("FCALL bump 1 n", &count.to_string());
    }
    node.client().check("FUNCTION DELETE tools", "OK");
    node.restart();
    node.client().check("FUNCTION LIST", "[]");
}

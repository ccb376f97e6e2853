//! Redis's own programs, and the examples that use them, against this server.

use std::fs::File;
use std::process::Command;

use testkit::peers::{REDIS_BENCHMARK, REDIS_CLI, locate};

use crate::support::{ScriptedCluster, TextFile, assert_contains, repository, run, start};

fn tool(program: &str, port: u16, arguments: &str) -> Command {
    let mut command = Command::new(locate(program));
    command.args(["-p", &port.to_string()]).args(arguments.split(' '));
    command
}

#[test]
fn the_examples_run_on_a_cluster() {
    let cluster = ScriptedCluster::start();
    for (script, last_check) in
        [("task-queue.sh", "ok: no task is pending"), ("sensor-log.sh", "ok: it is 21.1")]
    {
        let mut example = Command::new(repository("scripts").join(script));
        example.args(["--port", &cluster.base_port()]).env("REDIS_CLI", locate(REDIS_CLI));
        assert_contains(&run(&mut example).unwrap(), last_check);
    }
}

#[test]
fn redis_cli_and_redis_benchmark_accept_the_cluster() {
    let cluster = ScriptedCluster::start();
    let port = cluster.ports[0].number();
    run(&mut tool(REDIS_BENCHMARK, port, "--cluster -q -c 6 -n 3000 -r 100 -t set,get")).unwrap();
    let check =
        run(&mut tool(REDIS_CLI, port, &format!("--cluster check 127.0.0.1:{port}"))).unwrap();
    assert_contains(&check, "All nodes agree about slots configuration");
    assert_contains(&check, "All 16384 slots covered");
    assert!(!check.contains("[OK] 0 keys"), "{check}");
}

#[test]
fn redis_cli_loads_and_surveys_keys() {
    let server = start(4);
    let cli = |arguments| tool(REDIS_CLI, server.port(), arguments);
    let sets: String = (0..20_000).map(|number| format!("SET key:{number} v\r\n")).collect();
    let input = TextFile::new(sets + "XADD events * f v\r\n");
    let loaded = run(cli("--pipe").stdin(File::open(input.path()).unwrap())).unwrap();
    assert_contains(&loaded, "errors: 0, replies: 20001");
    assert_eq!(run(&mut cli("--scan --pattern key:*7")).unwrap().lines().count(), 2000);
    assert_contains(&run(&mut cli("--bigkeys")).unwrap(), "1 streams with 1 entries");
    assert_eq!(run(&mut cli("-3 GET key:7")).unwrap(), "v\n");
}

#[test]
fn the_default_run_of_redis_benchmark_completes_without_a_warning() {
    const DEFAULT_TESTS: usize = 21;
    // With `-r`, keys are spread over the shards and collections grow.
    for options in ["-P 1", "-P 16 -3 -r 1000"] {
        let server = start(4);
        let arguments = format!("-q -c 10 -n 320 {options}");
        let printed = run(&mut tool(REDIS_BENCHMARK, server.port(), &arguments)).unwrap();
        assert_eq!(printed.matches("requests per second").count(), DEFAULT_TESTS, "{printed}");
        assert!(!printed.contains("WARN") && !printed.contains("Error"), "{printed}");
        let mut client = server.client();
        client.check("XLEN mystream", "320");
        // Two pushes and two pops cancel out, and one more push feeds the LRANGE tests.
        client.check("LLEN mylist", "320");
    }
}

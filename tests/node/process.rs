//! Starting and stopping.

use std::net::TcpListener;
use std::process::Command;

use testkit::Signal;

use crate::support::{PROGRAM, assert_contains, await_info, free_port, refusal, run, start};

#[test]
fn help_names_every_setting() {
    let help = run(Command::new(PROGRAM).arg("--help")).unwrap();
    assert_contains(&help, "slotstream [CONFIG-FILE] [--setting value ...]");
    // Second names and the settings without effect come last.
    let settings = start(1).client().call("CONFIG GET *");
    for pair in
        settings.items().chunks(2).take_while(|pair| pair[0].as_text() != Some("lua-time-limit"))
    {
        assert_contains(&help, &format!("--{} <", pair[0].as_text().unwrap()));
    }
    let version = run(Command::new(PROGRAM).arg("--version")).unwrap();
    assert_contains(&version, env!("CARGO_PKG_VERSION"));
}

#[test]
fn a_taken_port_is_named() {
    let port = free_port();
    let taken = TcpListener::bind(("127.0.0.1", port.number())).unwrap();
    let mut node = Command::new(PROGRAM);
    let dir = tempfile::tempdir().unwrap();
    node.args(["--port", &port.number().to_string(), "--dir"]).arg(dir.path());
    let expected = format!("can't listen on {}", taken.local_addr().unwrap());
    assert_contains(&run(&mut node).unwrap_err(), &expected);
}

#[test]
fn a_log_file_that_cannot_be_opened_is_named() {
    let printed = refusal(free_port(), &["--logfile", "/nonexistent/node.log"]);
    assert_contains(&printed, "can't open logfile /nonexistent/node.log");
}

#[test]
fn signals_and_shutdown_stop_the_node_cleanly() {
    let mut server = start(4);
    for (signal, cause) in
        [(Some(Signal::TERM), "SIGTERM"), (Some(Signal::INT), "SIGINT"), (None, "SHUTDOWN")]
    {
        let (mut client, mut blocked) = (server.client(), server.client());
        assert_eq!(client.info("process_id"), Some(server.pid().to_string()));
        blocked.send("XREAD BLOCK 0 STREAMS a b $ $");
        await_info(&mut client, "blocked_clients", 1);
        match signal {
            Some(signal) => server.signal(signal),
            None => {
                client.send_raw(b"MSET x 1 y 2\nSHUTDOWN\n");
                client.check_next("OK");
            }
        }
        assert_eq!(server.wait_for_exit().code(), Some(0));
        assert!(client.is_closed() && blocked.is_closed());
        assert_contains(&server.log(), &format!("stopping on {cause}"));
        server.restart();
    }
}

/// A thread that spins would use all of the period, however loaded the machine, or a good part.
#[cfg(target_os = "linux")]
#[test]
fn an_idle_node_sleeps() {
    let (server, period) = (start(4), std::time::Duration::from_secs(1));
    let [mut client, mut blocked, mut stalled] = [(); 3].map(|()| server.client());
    client.pipeline(&["SET x 1 EX 1000", "SETRANGE y 1000000 x", "XREAD BLOCK 1 STREAMS a $"]);
    stalled.send_raw("GET y\n".repeat(100).as_bytes());
    stalled.socket().shutdown(std::net::Shutdown::Write).unwrap();
    blocked.send("XREAD BLOCK 100000 STREAMS a b $ $");
    await_info(&mut client, "blocked_clients", 1);
    testkit::wait_until("the node is idle", || {
        let before = server.cpu_time();
        std::thread::sleep(period);
        server.cpu_time() - before < period / 100
    });
}

//! The kit against real processes.

use std::time::Duration;

use slotstream_testkit::{Server, Signal, peers};

#[test]
fn a_program_that_exits_is_reported() {
    let error = Server::try_start("/usr/bin/false", &["--save", ""]).err().unwrap();
    assert!(error.to_string().contains("ended at start"), "{error}");
}

#[test]
#[ignore = "needs the peers"]
fn a_server_keeps_its_folder_across_a_restart() {
    let mut server = Server::start(peers::locate(peers::REDIS_SERVER), &["--save", "60 1"]);
    let mut client = server.client();
    assert_eq!(client.call("SET key \"a b\"").to_string(), "OK");
    assert_eq!(client.info("process_id"), Some(server.pid().to_string()));
    assert!(client.is_silent_for(Duration::from_millis(10)));
    #[cfg(target_os = "linux")]
    assert!(server.cpu_time() > Duration::ZERO && server.resident_bytes() > 1 << 20);

    server.signal(Signal::TERM);
    assert!(server.wait_for_exit().success());
    assert!(client.is_closed());

    server.restart();
    let replies = server.client().pipeline(&["GET key", "DBSIZE"]);
    assert_eq!(format!("{} {}", replies[0], replies[1]), "\"a b\" 1");
    assert_eq!(server.log().matches("Ready to accept").count(), 2);
}

//! The kit against real processes.

use slotstream_testkit::Server;

#[test]
fn a_program_that_exits_is_reported() {
    let error = Server::try_start("/usr/bin/false", &["--save", ""]).err().unwrap();
    assert!(error.to_string().contains("ended at start"), "{error}");
}

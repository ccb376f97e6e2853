//! Keys go when their time is up, whether or not anybody looks.

use crate::support::{await_info, start};

#[test]
fn keys_that_nobody_touches_are_removed() {
    const KEYS: usize = 20_000;
    let server = start(4);
    let mut client = server.client();
    for db in [0, 9] {
        client.check(&format!("SELECT {db}"), "OK");
        let set = |number| format!("SET key:{number} v PX {}", 50 + number % 100);
        client.pipeline(&Vec::from_iter((0..KEYS).map(set)));
    }
    client.pipeline(&["XADD stream * f v", "PEXPIRE stream 50", "SET lasting v EX 1000"]);
    await_info(&mut client, "expired_keys", 2 * KEYS + 1);
    assert_eq!(client.info("db0"), None);
    assert!(client.info("db9").unwrap().starts_with("keys=1,expires=1,"));
}

#[test]
fn only_a_keys_latest_deadline_counts() {
    let server = start(4);
    let mut client = server.client();
    let replies = client.pipeline(&[
        "MSETEX 5 a 1 b 1 c 1 d 1 e 1 PX 1000",
        "PERSIST a",
        "EXPIRE b 1000",
        "SET c 2",
        "RENAME d moved",
        "SET d 2",
        "SET shortened 1 EX 1000",
        "PEXPIRE shortened 1",
    ]);
    assert_eq!(replies[4].to_string(), "OK");
    await_info(&mut client, "expired_keys", 3);
    client.check("DBSIZE", "4");
    client.check("EXISTS a b c d", "4");
}

//! Clients that ask for a great deal, or read too little.

use std::io::Read;

use testkit::{Client, Frame, Server, wait_until};

use crate::support::{await_info, start, start_with};

const MEBIBYTE: usize = 1 << 20;

/// Fills the stream `s` with entries numbered from 1, whose 100-byte values compress poorly.
fn fill_stream(client: &mut Client, entries: usize) {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut value = || String::from_iter((0..100).map(|_| rng.alphanumeric()));
    client.pipeline(&Vec::from_iter((1..=entries).map(|id| format!("XADD s {id} f {}", value()))));
}

/// Requires that the node grows by little while `act` runs and its results live. Only Linux tells.
#[track_caller]
fn check_growth<T>(server: &Server, max_bytes: usize, act: impl FnOnce() -> T) -> T {
    let resident = || if cfg!(target_os = "linux") { server.resident_bytes() as usize } else { 0 };
    let (before, result) = (resident(), act());
    let mut other = server.client();
    // These are served meanwhile, and give every thread many turns.
    (0..200).for_each(|_| other.check("EXISTS w x y z", "0"));
    let growth = resident().saturating_sub(before);
    assert!(growth <= max_bytes, "the node grew by {growth} bytes");
    result
}

#[test]
fn the_largest_value_is_stored_and_cannot_grow() {
    let server = start(2);
    let (mut client, piece) = (server.client(), Vec::from_iter((0..MEBIBYTE).map(|at| at as u8)));
    client.send_raw(b"*3\r\n$3\r\nSET\r\n$1\r\na\r\n$536870912\r\n");
    (0..512).for_each(|_| client.send_raw(&piece));
    client.send_raw(b"\r\n");
    client.check_next("OK");
    client.check("APPEND a x", "(error) ERR string exceeds maximum allowed size…");

    client.send("GET a");
    let (mut header, mut received) = ([0; 12], vec![0; MEBIBYTE]);
    client.socket().read_exact(&mut header).unwrap();
    assert_eq!(&header, b"$536870912\r\n");
    for _ in 0..512 {
        client.socket().read_exact(&mut received).unwrap();
        assert!(received == piece);
    }
}

#[test]
fn announced_lengths_allocate_nothing() {
    let server = start(2);
    check_growth(&server, 16 * MEBIBYTE, || {
        let mut clients = Vec::from_iter((0..50).map(|_| server.client()));
        clients.iter_mut().for_each(|client| client.send_raw(b"*2000000000\r\n$536870912\r\nabc"));
        clients
    });
}

#[test]
fn a_client_may_write_a_million_commands_before_it_reads() {
    let server = start(4);
    let mut client = server.client();
    client.send_raw("INCR a\nINCR b\nINCR c\nINCR d\n".repeat(250_000).as_bytes());
    for index in 0..1_000_000 {
        assert_eq!(client.read(), Frame::Integer(index / 4 + 1));
    }
}

/// Each pipeline asks for a gigabyte or more.
#[test]
fn replies_that_nobody_reads_take_little_memory() {
    for shards in [1, 4] {
        let server = start(shards);
        let mut client = server.client();
        fill_stream(&mut client, 20_000);
        client.check("SETRANGE a 4000000 x", "4000001");
        client.check("SETRANGE b 10000 x", "10001");
        for (request, count) in [
            ("GET a\n", 1000),
            ("GET b\n", 100_000),
            ("MGET a b a\n", 1000),
            ("GETRANGE a 1 -2\n", 1000),
            (&format!("MGET a{}\n", " b".repeat(100)), 1000),
            ("XRANGE s - +\n", 1000),
            ("XRANGE s - + COUNT 100\n", 100_000),
            ("XREAD STREAMS s other 0 0\n", 1000),
        ] {
            println!("{shards} shards: {request}");
            // Connections go to the threads in turn, so some are far from the data.
            check_growth(&server, 128 * MEBIBYTE, || {
                let mut clients = [server.client(), server.client()];
                clients.iter_mut().for_each(|slow| slow.send_raw(request.repeat(count).as_bytes()));
                clients
            });
            await_info(&mut client, "connected_clients", 1);
        }
    }
}

#[test]
fn a_reply_that_is_read_slowly_shows_the_data_as_it_was() {
    const ENTRIES: usize = 150_000;
    let server = start(4);
    let mut writer = server.client();
    fill_stream(&mut writer, ENTRIES);
    writer.check("SETRANGE a 20000000 x", "20000001");
    let mut readers = ["XRANGE s - +", "XREVRANGE s + -", "GET a"].map(|request| {
        let mut reader = server.client();
        let expected = reader.call(request);
        reader.send(request);
        reader.socket().peek(&mut [0]).unwrap();
        (reader, expected)
    });
    let changes = [
        &format!("XDEL s 1 {} {ENTRIES}", ENTRIES - 1000),
        "XADD s * f v",
        "XTRIM s MAXLEN 10",
        "SETRANGE a 19999999 changed",
        "FLUSHALL",
    ];
    assert!(!writer.pipeline(&changes).iter().any(|reply| matches!(reply, Frame::Error(_))));
    assert_eq!(readers[0].1.items().len(), ENTRIES);
    readers.iter_mut().for_each(|(reader, expected)| assert!(reader.read() == *expected));
}

#[test]
fn clients_past_maxclients_are_refused_until_there_is_room() {
    let server = start_with(&["--shards", "2", "--maxclients", "3"]);
    let mut first = server.client();
    await_info(&mut first, "connected_clients", 1);
    let admit = || {
        let mut client = server.client();
        (client.try_call("PING").ok()? == Frame::Status("PONG".into())).then_some(client)
    };
    let mut others = Vec::new();
    let mut fill_up_to = |count| {
        wait_until("there is room", || {
            others.extend(admit());
            others.len() + 1 == count
        });
        let mut refused = server.client();
        refused.check_next("(error) ERR max number of clients reached");
        assert!(refused.is_closed());
    };
    fill_up_to(3);
    first.check("CONFIG SET maxclients 4", "OK");
    fill_up_to(4);
    assert_ne!(first.info("rejected_connections").unwrap(), "0");
    drop(first);
    fill_up_to(5);
}

#[test]
fn a_node_over_maxmemory_refuses_only_what_needs_more() {
    const OOM: &str = "(error) OOM command not allowed when used memory > 'maxmemory'.";
    let server = crate::support::start_with(&["--appendonly", "no", "--save", ""]);
    let (mut client, mut queueing) = (server.client(), server.client());
    queueing.pipeline(&["MULTI", "SET a 1"]);
    let used: usize = client.info("used_memory").unwrap().parse().unwrap();
    client.check(&format!("CONFIG SET maxmemory {}", used + (32 << 20)), "OK");
    let value = "x".repeat(256 << 10);
    let stored = (0..1_000)
        .take_while(|_| client.call_words(&["RPUSH", "a", &value]).as_integer().is_some());
    assert!((64..512).contains(&stored.count()));
    client.check("DEL b", "0");
    client.check("CONFIG SET maxmemory 1", "OK");
    client.check("SET b 1", OOM);
    client.check("EVAL \"return redis.pcall('SET', 'b', 1)\" 0", "(error) OOM …");
    client.check("EVAL \"#!lua flags=allow-oom\\nreturn redis.call('LPUSH', 'b', 1)\" 0", "1");
    queueing.check("EXEC", "(error) EXECABORT Transaction discarded because of: OOM …");
    client.check("DEL a b", "2");
    client.check(&format!("CONFIG SET maxmemory {}", used + (32 << 20)), "OK");
    testkit::wait_until("freed memory is given back", || {
        client.call("SET b 1").to_string() == "OK"
    });
}

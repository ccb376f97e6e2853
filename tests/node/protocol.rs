//! Requests and replies on the wire.

use std::net::Shutdown;

use testkit::Frame;

use crate::support::start;

#[test]
fn inline_commands_are_split_like_a_shell_line() {
    let server = start(4);
    let mut client = server.client();
    client.send_raw(b"\r\n\n  SET a \"x \\x41\\n\"\r\n*0\r\nset\tb 'it\\'s'\nMGET a b\r\n");
    client.check_replies(&["OK", "OK", r#"["x A\n", "it\'s"]"#]);
}

#[test]
fn requests_may_arrive_a_byte_at_a_time() {
    let server = start(4);
    let (mut client, mut other) = (server.client(), server.client());
    for byte in b"*3\r\n$3\r\nSET\r\n$1\r\na\r\n$4\r\n\r\n\r\n\r\nMGET b a\r\n" {
        client.send_raw(&[*byte]);
        // A round trip gives the node time to read the byte alone.
        other.check("PING", "PONG");
    }
    client.check_replies(&["OK", r#"[(nil), "\r\n\r\n"]"#]);
}

#[test]
fn keys_and_values_of_any_bytes_and_size_come_back() {
    let server = start(4);
    let (mut client, mut rng) = (server.client(), fastrand::Rng::with_seed(1));
    for length in (0..22).flat_map(|power| [(1 << power) - 1, 1 << power]) {
        let mut bytes = vec![0; length];
        rng.fill(&mut bytes);
        client.call_words(&[b"MSET".as_slice(), &bytes, &bytes, b"other", b"1"]);
        let value = Frame::Bulk(bytes.clone());
        assert!(client.call_words(&[b"GET".as_slice(), &bytes]) == value, "{length}");
        client.call_words(&[b"XADD".as_slice(), b"s", b"*", &bytes, &bytes]);
        let last = client.call("XREVRANGE s + - COUNT 1");
        assert!(last.items()[0].items()[1].items() == [value.clone(), value], "{length}");
    }
}

#[test]
fn a_protocol_error_follows_earlier_replies_and_closes_only_its_connection() {
    let server = start(4);
    let mut bystander = server.client();
    for (input, error) in [
        ("*x\r\n", "invalid multibulk length"),
        ("*1\r\n$536870913\r\n", "invalid bulk length"),
        ("*1\r\n+PING\r\n", "expected '$', got '+'"),
        ("GET \"a\r\n", "unbalanced quotes in request"),
    ] {
        let mut client = server.client();
        client.send_raw(format!("MSET a 1 b 2\nRENAME a c\n{input}SET late 1\n").as_bytes());
        let error = format!("(error) ERR Protocol error: {error}");
        client.check_replies(&["OK", "OK", &error]);
        assert!(client.is_closed());
        bystander.check("MGET c late", r#"["1", (nil)]"#);
    }
}

#[test]
fn an_http_request_is_dropped_before_its_body() {
    let server = start(4);
    for head in ["POST / HTTP/1.1\r\n", "PUT / HTTP/1.1\r\nhost: localhost\r\n"] {
        let mut client = server.client();
        client.send_raw(format!("{head}\r\nSET a 1\r\n").as_bytes());
        if head.starts_with("PUT") {
            client.check_next("(error) ERR unknown command 'PUT'…");
        }
        assert!(client.is_closed());
    }
    server.client().check("DBSIZE", "0");
}

#[test]
fn a_client_that_has_finished_writing_is_still_answered() {
    let server = start(4);
    let mut client = server.client();
    client.send_raw(("MSET a 1 b 2\nINCR c\n".repeat(5000) + "*2\r\n$3\r\nGET").as_bytes());
    client.socket().shutdown(Shutdown::Write).unwrap();
    for count in 1..=5000 {
        client.check_replies(&["OK", &count.to_string()]);
    }
    assert!(client.is_closed());
}

#[test]
fn quit_follows_earlier_replies_and_drops_later_commands() {
    let server = start(4);
    let mut client = server.client();
    client.send_raw(b"MSET a 1 b 2\nQUIT\nDEL a b\n");
    client.check_replies(&["OK", "OK"]);
    assert!(client.is_closed());
    server.client().check("DBSIZE", "2");
}

#[test]
fn replies_can_be_turned_off_or_skipped() {
    let server = start(4);
    let mut client = server.client();
    let unanswered = "MSET a 1 b 2\nRENAME a c\nNONSENSE\nXREAD BLOCK 1 STREAMS x y $ $\nINCR b";
    client.send_raw(format!("CLIENT REPLY OFF\n{unanswered}\nCLIENT REPLY ON\n").as_bytes());
    client.check_next("OK");
    client.send_raw(b"CLIENT REPLY SKIP\nMGET b c\nMGET c b\nCLIENT REPLY OFF\nRESET\n");
    client.check_replies(&[r#"["1", "3"]"#, "RESET"]);
}

#[test]
fn the_protocol_and_database_change_in_the_middle_of_a_pipeline() {
    let server = start(4);
    let lines = ["SET a 1", "GET b", "HELLO 3", "GET b", "SELECT 1", "GET a", "RESET", "MGET a b"];
    let replies = server.client().pipeline(&lines);
    assert_eq!(
        [&replies[1], &replies[3], &replies[5]],
        [&Frame::NullBulk, &Frame::Null, &Frame::Null]
    );
    assert_eq!(replies[7].items(), [Frame::Bulk("1".into()), Frame::NullBulk]);
}

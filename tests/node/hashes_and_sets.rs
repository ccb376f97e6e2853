//! Hashes and sets that are too large for one reply buffer, or for one step of expiry.

use std::collections::BTreeSet;

use testkit::{Client, Frame, wait_until};

use crate::support::start;

const COUNT: usize = 60_000;

/// Runs `command` for all numbers, a thousand at a time.
fn fill(client: &mut Client, command: &str, words: impl Fn(usize) -> String) {
    for start in (0..COUNT).step_by(1_000) {
        let words: Vec<_> = (start..start + 1_000).map(&words).collect();
        let reply = client.call(&format!("{command} {}", words.join(" ")));
        assert!(!matches!(reply, Frame::Error(_)), "{reply}");
    }
}

fn distinct(reply: &Frame) -> usize {
    BTreeSet::from_iter(reply.items()).len()
}

#[test]
fn long_replies_show_the_value_as_it_was() {
    let server = start(2);
    let mut client = server.client();
    fill(&mut client, "HSET h", |n| format!("field:{n} {n}"));
    fill(&mut client, "SADD s", |n| format!("member:{n}"));
    let long = "0123456789".repeat(100_000);
    client.call(&format!("HSET h long {long}"));
    let replies = client.pipeline(&[
        "HGETALL h",
        "HMGET h long none long field:7",
        "HRANDFIELD h 50000",
        "SRANDMEMBER s -200000",
        "SUNION s none",
        "SPOP s 30000",
        "SPOP s 30000",
        "DEL h s",
    ]);
    assert_eq!(distinct(&replies[0]), 2 * COUNT + 2);
    let values = Vec::from_iter(replies[1].items().iter().map(Frame::as_text));
    assert!(values == [Some(&*long), None, Some(&long), Some("7")]);
    assert_eq!([distinct(&replies[2]), replies[3].items().len()], [50_000, 200_000]);
    let popped = Frame::Array([replies[5].items(), replies[6].items()].concat());
    assert_eq!([distinct(&replies[4]), distinct(&popped)], [COUNT; 2]);
    assert_eq!(replies[7], Frame::Integer(1));
}

#[test]
fn an_endless_reply_holds_no_shard() {
    let server = start(1);
    let (mut greedy, mut other) = (server.client(), server.client());
    other.check("SADD s a b c", "3");
    greedy.send_raw(b"SRANDMEMBER s -9000000000000000000\r\n");
    greedy.socket().peek(&mut [0]).unwrap();
    other.check("DEL s", "1");
}

#[test]
fn fields_that_expire_together_vanish_at_once_and_for_good() {
    let mut server = start(2);
    let mut client = server.client();
    fill(&mut client, "HSETEX all EX 9000 FIELDS 1000", |n| format!("{n} v"));
    let Frame::Bulk(payload) = client.call("DUMP all") else { panic!("no payload") };
    client.call_words(&[&b"RESTORE"[..], b"some", b"0", &payload]);
    client.check("HSET some kept 1", "1");
    let names = Vec::from_iter((0..COUNT).map(|n| n.to_string())).join(" ");
    for key in ["all", "some"] {
        client.call(&format!("HPEXPIRE {key} 30 FIELDS {COUNT} {names}"));
    }
    wait_until("the fields have expired", || {
        let Frame::Integer(len) = client.call("HLEN some") else { panic!("no length") };
        assert!([1, COUNT as i64 + 1].contains(&len), "{len}");
        len == 1
    });
    client.check("HKEYS some", "[\"kept\"]");
    client.check("HINCRBY some 7 2", "2");
    wait_until("the emptied hash is gone", || client.call("DBSIZE") == Frame::Integer(1));
    server.restart();
    server.client().check("HLEN some", "2");
    server.client().check("HTTL some FIELDS 1 7", "[-1]");
}

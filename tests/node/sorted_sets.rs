//! Sorted sets that are too large for one reply buffer, and clients that wait for them.

use std::collections::BTreeSet;

use testkit::{Client, Frame, wait_until};

use crate::support::start;

const COUNT: usize = 40_000;

fn name(number: usize) -> String {
    format!("member:{number:08}")
}

/// Each member's score is its number, which as a cell lies near the grid's corner.
fn fill(client: &mut Client) {
    for start in (0..COUNT).step_by(1_000) {
        let pairs = Vec::from_iter((start..start + 1_000).map(|n| format!("{n} {}", name(n))));
        client.check(&format!("ZADD z {}", pairs.join(" ")), "1000");
    }
}

#[track_caller]
fn assert_lists(reply: &Frame, numbers: impl Iterator<Item = usize>) {
    assert!(reply.items().iter().map(|item| item.as_text().unwrap()).eq(numbers.map(name)));
}

#[test]
fn long_replies_show_the_set_as_it_was() {
    let mut server = start(2);
    let mut client = server.client();
    fill(&mut client);
    let replies = client.pipeline(&[
        "ZRANGE z 0 -1",
        "ZREVRANGEBYSCORE z inf (9",
        "ZUNION 2 z none",
        "GEOSEARCH z FROMLONLAT -179 -85 BYRADIUS 100 km",
        "ZRANGESTORE copy z 0 -1",
        "ZREMRANGEBYRANK copy 5 -6",
        "ZPOPMAX z 25000",
    ]);
    assert_lists(&replies[0], 0..COUNT);
    assert_lists(&replies[1], (10..COUNT).rev());
    assert_lists(&replies[2], 0..COUNT);
    assert_lists(&replies[3], 0..COUNT);
    let popped = replies[6].items().iter().step_by(2).cloned().collect();
    assert_lists(&Frame::Array(popped), (COUNT - 25_000..COUNT).rev());
    for snapshot in ["PING", "SAVE"] {
        server.client().call(snapshot);
        server.restart();
        assert_lists(&server.client().call("ZRANGE z 0 -1"), 0..COUNT - 25_000);
        assert_lists(&server.client().call("ZRANGE copy 0 -1"), (0..5).chain(COUNT - 5..COUNT));
    }
}

#[test]
fn scans_and_random_picks_reach_the_whole_set() {
    let server = start(1);
    let (mut client, mut seen, mut cursor) = (server.client(), BTreeSet::new(), "0".to_owned());
    fill(&mut client);
    for step in 0.. {
        let reply = client.call(&format!("ZSCAN z {cursor} COUNT 500 MATCH member:*"));
        assert!(reply.items()[1].items().len() < 2 * 1_000);
        seen.extend(reply.items()[1].items().iter().step_by(2).cloned());
        cursor = reply.items()[0].as_text().unwrap().to_owned();
        if cursor == "0" {
            break;
        }
        client.call(&format!("ZADD z -{step} {} 1 new:{step}", name(COUNT - 1 - step)));
    }
    assert_eq!(seen.len(), COUNT);
    for count in [1, 100, 30_000] {
        let picks = client.call(&format!("ZRANDMEMBER z {count}"));
        assert_eq!(BTreeSet::from_iter(picks.items()).len(), count);
    }
    assert_eq!(client.call("ZRANDMEMBER z -90000 WITHSCORES").items().len(), 180_000);
}

#[test]
fn waiters_are_served_in_turn_and_only_by_sorted_sets() {
    let server = start(3);
    let (mut writer, mut waiters) = (server.client(), Vec::new());
    for request in ["BZPOPMIN other jobs 0", "BZMPOP 0 1 jobs MAX COUNT 2", "BZPOPMAX jobs 0"] {
        waiters.push(server.client());
        waiters.last_mut().unwrap().send(request);
        let count = Some(waiters.len().to_string());
        wait_until("it has blocked", || writer.info("blocked_clients") == count);
    }
    writer.pipeline(&[
        "RPUSH jobs x",
        "DEL jobs",
        "ZADD new 1 a 2 b 3 c 4 d",
        "ZUNIONSTORE jobs 1 new",
    ]);
    waiters[0].check_next(r#"["jobs", "a", "1"]"#);
    waiters[1].check_next(r#"["jobs", [["d", "4"], ["c", "3"]]]"#);
    waiters[2].check_next(r#"["jobs", "b", "2"]"#);
    writer.check("EXISTS jobs", "0");
}

#[test]
fn old_payloads_are_read_and_damaged_ones_refused() {
    let server = start(1);
    let mut client = server.client();
    let mut restore = |value: &str| {
        let footer = r"\x09\x00\x00\x00\x00\x00\x00\x00\x00\x00";
        client.pipeline(&[&format!("RESTORE z 0 \"{value}{footer}\""), "ZPOPMIN z 9"])
    };
    let text_scores = r"\x03\x03\x01a\xfe\x01b\x031.5\xc0\x07\xff";
    assert_eq!(restore(text_scores)[1].to_string(), r#"["7", "-inf", "b", "1.5", "a", "inf"]"#);
    let ziplist =
        r"\x0c\x16\x16\x00\x00\x00\x10\x00\x00\x00\x04\x00\x00\xf8\x02\xf2\x02\x00\x02\x031.5\xff";
    assert_eq!(restore(ziplist)[1].to_string(), r#"["7", "1", "", "1.5"]"#);
    for damaged in [
        r"\x03\x00",
        r"\x03\x01\x01a\xfd",
        r"\x03\x01\x01a\x01x",
        r"\x03\x02\x01a\xfe\x01a\xff",
        r"\x05\x01\x01a\x00\x00\x00\x00\x00\x00\xf8\x7f",
        r"\x05\x81\x7f\xff\xff\xff\xff\xff\xff\xff\x01a",
        r"\x11\x09\x09\x00\x00\x00\x01\x00\x07\x01\xff",
        r"\x11\x0e\x0e\x00\x00\x00\x02\x00\x07\x01\x83nan\x04\xff",
    ] {
        assert_eq!(restore(damaged)[0].to_string(), "(error) ERR Bad data format", "{damaged}");
    }
}

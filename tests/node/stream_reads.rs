//! Stream reads that a transcript can't show: those that wait, and those too large to buffer.

use testkit::{Client, Frame, Server, wait_until};

use crate::support::start;

/// A server with the empty stream `jobs` and its group `g`.
fn start_queue() -> (Server, Client) {
    let server = start(2);
    let mut client = server.client();
    client.call("XGROUP CREATE jobs g $ MKSTREAM");
    (server, client)
}

fn block(server: &Server, line: &str) -> Client {
    let (mut reader, mut observer) = (server.client(), server.client());
    let before = observer.info("blocked_clients");
    reader.send(line);
    wait_until("the reader blocks", || observer.info("blocked_clients") != before);
    reader
}

/// The entries in a RESP2 reply about one stream.
fn entries(reply: &Frame) -> &[Frame] {
    reply.items()[0].items()[1].items()
}

fn id(entry: &Frame) -> &str {
    entry.items()[0].as_text().expect("an ID")
}

#[test]
fn claim_wakes_when_the_oldest_existing_entry_turns_idle() {
    let (_server, mut client) = start_queue();
    client.pipeline(&[
        "XADD jobs 1 n 1",
        "XADD jobs 2 n 2",
        "XREADGROUP GROUP g ann STREAMS jobs >",
    ]);
    client.call("XDEL jobs 1");
    let reply = client.call("XREADGROUP GROUP g bob BLOCK 0 CLAIM 100 STREAMS jobs >");
    let [claimed] = entries(&reply) else { panic!("{reply}") };
    assert_eq!(id(claimed), "2-0");
    assert!(claimed.items()[2].as_integer() >= Some(100), "{claimed}");
}

#[test]
fn a_release_wakes_a_claiming_reader_past_an_older_plain_one() {
    let (server, mut client) = start_queue();
    client.pipeline(&["XADD jobs 1 n 1", "XREADGROUP GROUP g ann STREAMS jobs >"]);
    let mut plain = block(&server, "XREADGROUP GROUP g bob BLOCK 0 STREAMS jobs >");
    let mut claiming = block(&server, "XREADGROUP GROUP g cy BLOCK 0 CLAIM 3600000 STREAMS jobs >");
    client.call("XNACK jobs g FAIL IDS 1 1");
    assert_eq!(id(&entries(&claiming.read())[0]), "1-0");
    client.call("XADD jobs 2 n 2");
    assert_eq!(plain.read().to_string(), r#"[["jobs", [["2-0", ["n", "2"]]]]]"#);
}

#[test]
fn a_waiting_consumer_learns_that_its_group_is_gone() {
    let changes = [
        ("XGROUP DESTROY jobs g", "NOGROUP No such key 'jobs' or consumer group 'g' in XREADGROUP"),
        ("DEL jobs", "NOGROUP No such key 'jobs' or consumer group 'g' in XREADGROUP"),
        ("SET jobs text", "WRONGTYPE"),
    ];
    for (change, error) in changes {
        let (server, mut client) = start_queue();
        let mut reader = block(&server, "XREADGROUP GROUP g ann BLOCK 0 STREAMS jobs >");
        client.call(change);
        let reply = reader.read();
        assert!(reply.as_text().is_some_and(|text| text.starts_with(error)), "{change}: {reply}");
    }
}

#[test]
fn a_large_reply_shows_the_stream_as_it_was() {
    const ENTRIES: usize = 3_000;
    let fields = |number: usize| match number {
        1_000 => vec!["big".to_owned(), "0123456789".repeat(100_000)],
        2_000 => (0..200_000).map(|word| word.to_string()).collect(),
        _ => vec!["padding".to_owned(), format!("{number:x>5000}")],
    };
    let (server, mut client) = start_queue();
    for number in 1..=ENTRIES {
        let head = ["XADD", "jobs", &number.to_string()].map(str::to_owned);
        client.call_words(&[&head[..], &fields(number)].concat());
    }
    let mut reader = server.client();
    reader.send("XREADGROUP GROUP g ann COUNT 2999 CLAIM 0 STREAMS jobs >");
    let mut reverse_reader = server.client();
    reverse_reader.send("XREVRANGE jobs + (1");
    for reader in [&reader, &reverse_reader] {
        reader.socket().peek(&mut [0]).expect("the start of a reply");
    }
    assert!(client.call("XPENDING jobs g").to_string().starts_with(r#"[2999, "1-0", "2999-0""#));
    client.call("XTRIM jobs MAXLEN 0");

    let check = |entries: &[Frame], numbers: Vec<usize>| {
        assert_eq!(entries.len(), numbers.len());
        for (entry, number) in entries.iter().zip(numbers) {
            assert_eq!(id(entry), format!("{number}-0"));
            assert!(entry.items()[1].items().iter().filter_map(Frame::as_text).eq(fields(number)));
        }
    };
    check(entries(&reader.read()), (1..ENTRIES).collect());
    check(reverse_reader.read().items(), (2..=ENTRIES).rev().collect());
    assert_eq!(reader.call("PING").as_text(), Some("PONG"));
}

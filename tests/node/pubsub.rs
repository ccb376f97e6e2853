//! Channels, patterns and keyspace events. The peer tests run these on Redis too.

use testkit::Frame;

use crate::subjects;
use crate::support::await_info;

#[test]
fn a_message_reaches_each_matching_subscription_once() {
    for server in subjects() {
        let (mut main, mut listener) = (server.client(), server.client());
        listener.send("SUBSCRIBE news news sport");
        listener.check_replies(&[
            r#"["subscribe", "news", 1]"#,
            r#"["subscribe", "news", 1]"#,
            r#"["subscribe", "sport", 2]"#,
        ]);
        listener.check("PSUBSCRIBE n*", r#"["psubscribe", "n*", 3]"#);
        listener.check("SSUBSCRIBE news", r#"["ssubscribe", "news", 1]"#);
        main.check("PUBLISH news a", "2");
        main.check("SPUBLISH news b", "1");
        main.check("PUBLISH weather c", "0");
        listener.check_replies(&[
            r#"["message", "news", "a"]"#,
            r#"["pmessage", "n*", "news", "a"]"#,
            r#"["smessage", "news", "b"]"#,
        ]);
        main.check("PUBSUB CHANNELS s*", r#"["sport"]"#);
        main.check("PUBSUB SHARDCHANNELS", r#"["news"]"#);
        main.check("PUBSUB NUMSUB news x", r#"["news", 1, "x", 0]"#);
        main.check("PUBSUB SHARDNUMSUB news", r#"["news", 1]"#);
        main.check("PUBSUB NUMPAT", "1");
        listener.check("PUNSUBSCRIBE", r#"["punsubscribe", "n*", 2]"#);
        listener.check("PUNSUBSCRIBE", r#"["punsubscribe", (nil), 2]"#);
        listener.check("SUNSUBSCRIBE", r#"["sunsubscribe", "news", 0]"#);
        listener.check("UNSUBSCRIBE sport", r#"["unsubscribe", "sport", 1]"#);
        drop(listener);
        await_info(&mut main, "pubsub_channels", 0);
    }
}

#[test]
fn a_subscriber_is_restricted_only_in_resp2() {
    for server in subjects() {
        let mut client = server.client();
        client.call("SUBSCRIBE news");
        client.check("GET a", "(error) ERR Can't execute 'get': only (P|S)SUBSCRIBE / …");
        client.check("PING", r#"["pong", ""]"#);
        client.check("RESET", "RESET");
        client.pipeline(&["HELLO 3", "SUBSCRIBE news"]);
        client.check("GET a", "(nil)");
        let replies = client.pipeline(&["MULTI", "PUBLISH news own", "SET a 1", "EXEC"]);
        assert_eq!(replies[3].to_string(), "[1, OK]");
        assert!(matches!(client.read(), Frame::Push(words) if words[2].as_text() == Some("own")));
    }
}

#[test]
fn subscribers_hear_racing_publishers_in_one_order() {
    for server in subjects() {
        let mut listeners = [(); 3].map(|()| server.client());
        listeners.iter_mut().for_each(|listener| drop(listener.call("PSUBSCRIBE *")));
        std::thread::scope(|scope| {
            for channel in 0..4 {
                let mut publisher = server.client();
                let size = move |n| if n == 7 { 200_000 } else { n };
                let lines = Vec::from_iter(
                    (1..=500).map(|n| format!("PUBLISH {channel} {}", "x".repeat(size(n)))),
                );
                scope.spawn(move || publisher.pipeline(&lines));
            }
        });
        let [first, others @ ..] =
            listeners.map(|mut listener| Vec::from_iter((0..2_000).map(|_| listener.read())));
        assert!(others.iter().all(|other| *other == first));
    }
}

#[test]
fn no_message_follows_the_end_of_a_subscription() {
    for server in subjects() {
        let (mut listener, mut publisher) = (server.client(), server.client());
        std::thread::scope(|scope| {
            let listening = scope.spawn(move || {
                for ending in ["RESET", "UNSUBSCRIBE"].repeat(1_500) {
                    listener.call("SUBSCRIBE news");
                    listener.send(ending);
                    while listener.read().items().first().and_then(Frame::as_text)
                        == Some("message")
                    {}
                    listener.check("ECHO quiet", r#""quiet""#);
                }
            });
            while !listening.is_finished() {
                publisher.pipeline(&["PUBLISH news x"; 50]);
            }
        });
    }
}

#[test]
fn a_subscriber_that_does_not_read_is_dropped() {
    for server in subjects() {
        let (mut main, mut listener) = (server.client(), server.client());
        listener.call("SUBSCRIBE news");
        let text = "x".repeat(1 << 20);
        (0..100).for_each(|_| drop(main.call_words(&["PUBLISH", "news", &text])));
        await_info(&mut main, "pubsub_channels", 0);
    }
}

#[test]
fn expiry_is_announced_although_nobody_looks() {
    for server in subjects() {
        let (mut main, mut listener) = (server.client(), server.client());
        main.check("CONFIG SET notify-keyspace-events xKh", "OK");
        main.check("CONFIG GET notify-keyspace-events", r#"["notify-keyspace-events", "hxK"]"#);
        listener.call("SUBSCRIBE __keyspace@3__:a");
        main.pipeline(&["SELECT 3", "SET a 1 PX 5"]);
        listener.check_next(r#"["message", "__keyspace@3__:a", "expired"]"#);
        main.call("HSETEX a PX 5 FIELDS 1 f v");
        listener.check_replies(&[r#"[…"hset"]"#, r#"[…"hexpire"]"#, r#"[…"hexpired"]"#]);
    }
}

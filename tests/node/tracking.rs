//! Client-side caching. The peer tests run these on Redis too.

use std::collections::BTreeMap;

use testkit::{Client, Frame, Server};

use crate::subjects;
use crate::support::await_info;

fn tracker(server: &Server, options: &str) -> Client {
    let mut client = server.client();
    client.call("HELLO 3");
    client.check(&format!("CLIENT TRACKING ON {options}"), "OK");
    client
}

/// The invalidations that come before the answer to a PING.
fn heard(client: &mut Client) -> String {
    client.send("PING");
    let frames = std::iter::repeat_with(|| client.read())
        .take_while(|frame| matches!(frame, Frame::Push(_)));
    frames.map(|push| push.items()[1].to_string()).collect()
}

#[test]
fn a_read_key_is_invalidated_once() {
    for server in subjects() {
        let (mut main, mut reader) = (server.client(), tracker(&server, "NOLOOP"));
        reader.pipeline(&[
            "MGET a b",
            "MULTI",
            "HGET c f",
            "EXEC",
            "EVAL \"return redis.call('GET', 'd')\" 0",
            "SET b own",
        ]);
        ["SET a 1", "SET a 2", "SET b 1", "HSET c f v", "SET d 1", "SET e 1"]
            .iter()
            .for_each(|line| drop(main.call(line)));
        assert_eq!(heard(&mut reader), r#"["a"]["c"]["d"]"#);
        main.call("FLUSHALL");
        assert_eq!(heard(&mut reader), "(nil)");
    }
}

#[test]
fn a_read_after_an_own_write_is_tracked_wherever_it_is_nested() {
    let script = "EVAL \"redis.call('SET', 'a', 1) return redis.call('GET', 'a')\" 0";
    let opted = ["CLIENT CACHING YES", "MULTI", "CLIENT TRACKING ON OPTIN", "GET a", "EXEC"];
    for server in subjects() {
        for (options, lines) in [
            ("NOLOOP", &["MULTI", "SET a 1", "GET a", "EXEC"][..]),
            ("NOLOOP", &[script]),
            ("OPTIN", &opted),
        ] {
            let mut reader = tracker(&server, options);
            reader.pipeline(lines);
            server.client().call("SET a 2");
            assert_eq!(heard(&mut reader), r#"["a"]"#, "{lines:?}");
        }
    }
}

#[test]
fn keys_are_forgotten_although_their_reader_has_gone() {
    for server in subjects() {
        let mut main = server.client();
        tracker(&server, "").call("MGET a b");
        await_info(&mut main, "tracking_clients", 0);
        main.call("FLUSHALL");
        await_info(&mut main, "tracking_total_keys", 0);
    }
}

#[test]
fn the_modes_choose_the_keys() {
    for server in subjects() {
        let mut main = server.client();
        let mut clients =
            ["OPTIN", "OPTOUT", "BCAST PREFIX b PREFIX c"].map(|options| tracker(&server, options));
        for (client, exception) in clients.iter_mut().zip(["YES", "NO"]) {
            let caching = format!("CLIENT CACHING {exception}");
            client.pipeline(&[&caching, "GET a", &caching, "PING", "GET b"]);
        }
        main.call("SET a 1");
        main.call("SET b 1");
        assert_eq!(clients.each_mut().map(heard), [r#"["a"]"#, r#"["b"]"#, r#"["b"]"#]);
        clients[2].pipeline(&["MULTI", "INCR b1", "INCR c1", "INCR b2", "EXEC"]);
        let batches = [(); 2].map(|()| clients[2].read().items()[1].to_string());
        assert_eq!(batches, [r#"["b1", "b2"]"#, r#"["c1"]"#]);
        clients[2].check(
            "CLIENT TRACKINGINFO",
            r#"{"flags": ["on", "bcast"], "redirect": 0, "prefixes": ["b", "c"]}"#,
        );
        clients[2].check(
            "CLIENT TRACKING ON BCAST PREFIX bb",
            "(error) ERR Prefix 'bb' overlaps with an existing prefix 'b'. …",
        );
        clients[0]
            .check("CLIENT TRACKING ON OPTOUT", "(error) ERR You can't switch OPTIN/OPTOUT mode …");
    }
}

#[test]
fn a_resp2_client_hears_through_another_connection() {
    for server in subjects() {
        let (mut reader, mut listener) = (server.client(), server.client());
        let id = listener.call("CLIENT ID");
        listener.call("SUBSCRIBE __redis__:invalidate");
        reader.check("CLIENT GETREDIR", "-1");
        reader.pipeline(&[&format!("CLIENT TRACKING ON REDIRECT {id}"), "SET a 1 PX 100", "GET a"]);
        assert_eq!(reader.call("CLIENT GETREDIR"), id);
        listener.check_next(r#"["message", "__redis__:invalidate", ["a"]]"#);
    }
}

#[test]
fn a_cache_is_never_left_with_an_old_value() {
    const KEYS: [&str; 4] = ["a", "b", "c", "d"];
    for server in subjects() {
        let (mut reader, mut writer, mut cache) =
            (tracker(&server, ""), server.client(), BTreeMap::new());
        let mut ask = |line: &str, cache: &mut BTreeMap<String, Frame>| {
            reader.send(line);
            loop {
                match reader.read() {
                    Frame::Push(words) => _ = cache.remove(words[1].items()[0].as_text().unwrap()),
                    reply => return reply,
                }
            }
        };
        for _ in 0..100 {
            KEYS.iter().for_each(|key| writer.send(&format!("INCR {key}")));
            for key in KEYS {
                let value = ask(&format!("GET {key}"), &mut cache);
                cache.insert(key.into(), value);
            }
            let latest = KEYS.map(|_| writer.read().to_string());
            ask("PING", &mut cache);
            for (key, latest) in KEYS.iter().zip(latest) {
                assert!(cache.get(*key).is_none_or(|cached| cached.as_text() == Some(&latest)));
            }
        }
    }
}

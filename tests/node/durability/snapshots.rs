//! Snapshots on request, on a schedule and at a stop.

use std::thread::sleep;
use std::time::Duration;

use testkit::{Frame, wait_until};

use super::{await_snapshots, files, number};
use crate::support::{TextFile, await_info, repository, start_with};

#[test]
fn each_way_of_asking_stores_the_data_with_or_without_a_journal() {
    for appendonly in ["yes", "no"] {
        let mut server = start_with(&["--appendonly", appendonly, "--save", ""]);
        for (command, reply, counter) in [
            ("SAVE", "OK", "rdb_saves"),
            ("BGSAVE", "Background saving started", "rdb_saves"),
            ("BGREWRITEAOF", "Background append only file rewriting started", "aof_rewrites"),
        ] {
            let mut client = server.client();
            client.pipeline(&["SET a 1", &format!("SET b {command}")]);
            assert_eq!(number(&mut client, "rdb_changes_since_last_save"), 2);
            client.check(command, reply);
            await_snapshots(&mut client);
            assert_eq!(number(&mut client, counter), 1);
            assert_eq!(number(&mut client, "rdb_changes_since_last_save"), 0);
            assert_eq!(client.info("rdb_last_bgsave_status").unwrap(), "ok");
            let [snapshot] = &files(&server, ".snapshot")[..] else { panic!("one snapshot") };
            assert_eq!(number(&mut client, "aof_base_size"), snapshot.metadata().unwrap().len());

            client.check("SET a 2", "OK");
            server.restart();
            let (mut client, a) = (server.client(), if appendonly == "yes" { 2 } else { 1 });
            client.check("MGET a b", &format!(r#"["{a}", "{command}"]"#));
            assert_eq!(number(&mut client, "rdb_last_load_keys_loaded"), 2);
            assert_eq!(number(&mut client, "aof_enabled"), a - 1);
        }
    }
}

#[test]
fn lastsave_moves_with_a_snapshot_only() {
    let server = start_with(&[]);
    let mut client = server.client();
    let started = client.call("LASTSAVE").as_integer().unwrap();
    sleep(Duration::from_millis(1_010));
    client.check("SET a 1", "OK");
    client.check("LASTSAVE", &started.to_string());
    client.check("SAVE", "OK");
    let saved = number(&mut client, "rdb_last_save_time") as i64;
    assert!(saved > started && client.call("LASTSAVE") == Frame::Integer(saved));
}

#[test]
fn any_line_of_a_schedule_starts_a_snapshot() {
    let file = TextFile::new("appendonly no\nsave 9000 1\nsave 1 3\nsave 8000 2\n");
    let mut server = start_with(&[file.path()]);
    let mut client = server.client();
    client.check("CONFIG GET save", r#"["save", "9000 1 1 3 8000 2"]"#);
    client.pipeline(&["INCR n", "INCR n"]);
    sleep(Duration::from_millis(1_300));
    assert_eq!(number(&mut client, "rdb_saves"), 0);
    client.check("INCR n", "3");
    await_info(&mut client, "rdb_saves", 1);

    client.pipeline(&["INCR n", "CONFIG SET save \"1 1\""]);
    await_info(&mut client, "rdb_saves", 2);
    server.restart();
    server.client().check("GET n", "\"4\"");
}

#[test]
fn a_stop_keeps_what_the_settings_and_its_options_say() {
    let (scheduled, unscheduled) = (["--appendonly", "no"], ["--appendonly", "no", "--save", ""]);
    // Whether SIGTERM, SHUTDOWN, SHUTDOWN SAVE and SHUTDOWN NOSAVE keep the data.
    for (settings, keeps) in [
        (&[][..], [true; 4]),
        (&scheduled, [true, true, true, false]),
        (&unscheduled, [false, false, true, false]),
    ] {
        let mut server = start_with(settings);
        for (way, keeps) in
            ["SIGTERM", "SHUTDOWN", "SHUTDOWN SAVE", "SHUTDOWN NOSAVE"].iter().zip(keeps)
        {
            let mut client = server.client();
            client.check(&format!("SET '{way}' 1"), "OK");
            if *way == "SIGTERM" {
                server.stop();
            } else {
                client.send(way);
                assert!(client.is_closed() && server.wait_for_exit().success());
            }
            server.restart();
            let kept = server.client().call(&format!("EXISTS '{way}'"));
            assert_eq!(kept, Frame::Integer(keeps.into()), "{way} with {settings:?}");
        }
    }
}

#[test]
fn a_stop_under_load_keeps_every_acknowledged_write_without_a_journal_too() {
    let mut server = start_with(&["--appendonly", "no", "--shards", "3"]);
    let (mut writer, mut watcher) = (server.client(), server.client());
    let writing = std::thread::spawn(move || {
        std::iter::from_fn(|| writer.try_call("INCR n").ok()?.as_integer()).last()
    });
    wait_until("the writer is at work", || !watcher.call("GET n").is_null());
    server.stop();
    let acknowledged = writing.join().unwrap().unwrap_or(0);
    server.restart();
    assert!(server.client().call("INCR n").as_integer() > Some(acknowledged));
}

#[test]
fn the_cache_profile_writes_nothing() {
    let profile = repository("config/cache.conf");
    let mut server = start_with(&[profile.to_str().unwrap()]);
    server.client().check("SET a 1", "OK");
    server.stop();
    assert!(files(&server, "").is_empty());

    let unmade = server.dir().join("unmade");
    server.restart_with(&[profile.to_str().unwrap(), "--dir", unmade.to_str().unwrap()]);
    server.client().check("INCR a", "1");
    assert!(!unmade.exists());
    server.client().check("SAVE", "OK");
    server.restart();
    server.client().check("GET a", "\"1\"");
}

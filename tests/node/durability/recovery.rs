//! Starting on a folder that is slow, torn, damaged or taken.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use testkit::{Client, Server, wait_until};

use super::{await_log, files, fill, number};
use crate::support::{PROGRAM, assert_contains, free_port, refusal, run, start};

fn offset_of(marker: &str, bytes: &[u8]) -> usize {
    bytes.windows(marker.len()).position(|window| window == marker.as_bytes()).expect(marker)
}

#[test]
fn clients_get_loading_and_the_log_shows_progress() {
    let mut server = start(2);
    server.client().pipeline(&["SET a 1", "SAVE"]);
    server.stop();
    // Opening a named pipe waits for a writer, so this start loads for as long as the test likes.
    let (snapshot, aside) = (files(&server, ".snapshot").remove(0), server.dir().join("aside"));
    fs::rename(&snapshot, &aside).unwrap();
    run(Command::new("mkfifo").arg(&snapshot)).unwrap();
    server.respawn().unwrap();
    await_log(&server, "loading: 0%");

    let mut client = server.client();
    for request in ["GET a", "SET a 2", "PING", "DBSIZE", "SAVE", "XREAD BLOCK 0 STREAMS s $"] {
        client.check(request, "(error) LOADING …");
    }
    assert_eq!(number(&mut client, "loading"), 1);
    assert_eq!(client.info("loading_loaded_perc").unwrap(), "0.00");
    server.stop();

    fs::rename(&aside, &snapshot).unwrap();
    server.restart();
    server.client().check("GET a", "\"1\"");
    assert_eq!(number(&mut server.client(), "loading"), 0);
}

#[test]
fn a_torn_tail_is_dropped_with_a_log_line() {
    let mut server = start(2);
    server.client().check("SET a whole", "OK");
    server.client().check("MSET a torn-off b torn-off", "OK");
    server.stop();
    let journal = files(&server, ".journal").remove(0);
    let bytes = fs::read(&journal).unwrap();
    fs::write(&journal, &bytes[..offset_of("torn-off", &bytes) + 4]).unwrap();

    server.restart();
    assert_contains(&server.log(), "dropping a torn tail of ");
    assert_contains(&server.log(), journal.to_str().unwrap());
    server.client().check("MGET a b", r#"["whole", (nil)]"#);
    server.client().check("SET b later", "OK");
    server.restart();
    server.client().check("MGET a b", r#"["whole", "later"]"#);
    assert_eq!(server.log().matches("torn tail").count(), 1);
}

/// Requires a refusal that names the file and the way out and changes nothing. Returns the offset.
#[track_caller]
fn damage_offset(server: &mut Server, file: &Path) -> usize {
    let contents =
        |server: &Server| Vec::from_iter(files(server, "").iter().map(|f| fs::read(f).unwrap()));
    let before = contents(server);
    let printed = server.try_restart().unwrap_err().to_string();
    assert!(contents(server) == before, "a refused start changed the files");
    assert_contains(&printed, "ended at start (exit status: 1)");
    let line = printed.lines().last().unwrap();
    assert_contains(line, &format!("slotstream check {}", server.dir().display()));
    let (_, rest) =
        line.split_once(&format!("{} is damaged at offset ", file.display())).expect(line);
    rest.split(':').next().unwrap().parse().unwrap()
}

#[test]
fn damage_refuses_the_start() {
    let mut server = start(2);
    let mut client = server.client();
    fill(&mut client, 100, 100);
    client.check("SAVE", "OK");
    for value in ["first-value", "middle-value", "last-value"] {
        client.check(&format!("SET a {value}"), "OK");
    }
    server.kill();

    let [journal, snapshot, manifest] =
        [".journal", ".snapshot", "manifest"].map(|end| files(&server, end).remove(0));
    let at = |value| offset_of(value, &fs::read(&journal).unwrap());
    // The reported offset lies between the end of what is sound and the flipped bit.
    for (file, sound, flipped) in [
        (&journal, at("first-value"), at("middle-value")),
        (&journal, at("middle-value"), at("last-value")),
        (&snapshot, 0, 1_000),
        (&manifest, 0, 20),
    ] {
        let whole = fs::read(file).unwrap();
        let mut bytes = whole.clone();
        bytes[flipped] ^= 1;
        fs::write(file, bytes).unwrap();
        assert!((sound..=flipped).contains(&damage_offset(&mut server, file)));
        fs::remove_file(file).unwrap();
        assert_eq!(damage_offset(&mut server, file), 0);
        fs::write(file, whole).unwrap();
    }
    server.restart();
    server.client().check("GET a", "\"last-value\"");
}

#[test]
fn a_second_process_on_the_folder_is_refused() {
    let mut server = start(1);
    server.client().check("INCR n", "1");
    let dir = server.dir().display().to_string();
    for appendonly in ["yes", "no"] {
        let printed =
            refusal(free_port(), &["--dir", &dir, "--appendonly", appendonly, "--save", ""]);
        assert_contains(&printed, &format!("{dir} is in use by another process"));
    }
    server.client().check("INCR n", "2");
    server.restart();
    server.client().check("INCR n", "3");
}

#[test]
fn a_folder_that_cannot_be_made_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let dir = file.path().join("data").display().to_string();
    assert_contains(&refusal(free_port(), &["--dir", &dir]), &dir);
}

#[test]
fn the_default_folder_is_in_the_working_directory() {
    let (home, port) = (tempfile::tempdir().unwrap(), free_port());
    for expected in ["1", "2"] {
        let mut command = Command::new(PROGRAM);
        command.args(["--port", &port.number().to_string()]).current_dir(&home);
        let mut node = command.stdout(Stdio::null()).spawn().unwrap();
        let outcome = std::panic::catch_unwind(|| {
            let ping = || Client::try_connect(port.number())?.try_call("PING");
            wait_until("the node serves", || {
                ping().is_ok_and(|reply| reply.as_text() == Some("PONG"))
            });
            Client::connect(port.number()).check("INCR n", expected);
        });
        node.kill().and_then(|()| node.wait()).unwrap();
        outcome.unwrap();
    }
    assert!(home.path().join("slotstream-data/manifest").is_file());
}

//! Configuration files, flags and CONFIG.

use std::fs;

use crate::support::{
    TextFile, assert_contains, free_port, refusal, repository, start, start_with, try_start_on,
};

#[test]
fn a_file_may_be_written_in_any_editor() {
    let dir = tempfile::tempdir().unwrap();
    let log = dir.path().join("a log é");
    let file = TextFile::new(format!(
        "\u{feff}MaxClients\t77\r\n\r\n  # it's a comment\r\nshards 1\n# old\r  shards   '3'  \r\n\
         save \"\"\r\nlogfile \"{}\"\r\nLOGLEVEL Verbose",
        log.display()
    ));
    let server = start_with(&[file.path()]);
    let expected = r#"["shards", "3", "maxclients", "77", "loglevel", "verbose"]"#;
    server.client().check("CONFIG GET shards maxclients loglevel", expected);
    assert_contains(&fs::read_to_string(log).unwrap(), "ready to accept connections");
}

#[test]
fn flags_override_the_file_and_earlier_flags() {
    let file = TextFile::new("shards 1\nmaxclients 77\n");
    let server = start_with(&[file.path(), "--shards", "2", "--shards", "3"]);
    server.client().check("CONFIG GET shards maxclients", r#"["shards", "3", "maxclients", "77"]"#);
}

#[test]
fn a_bad_line_is_named_with_its_file() {
    for (line, reason) in [
        ("prot 7000", "unknown setting \"prot\""),
        ("port", "port needs a value"),
        ("port 70000", "port: argument must be between 1 and 65535"),
        ("port 7000 # mine", "port has too many values"),
        ("shards many", "shards: argument couldn't be parsed into an integer"),
        ("bind 127.0.0", "bind: \"127.0.0\" is not an IP address"),
        ("cluster-enabled true", "cluster-enabled: argument must be 'yes' or 'no'"),
        ("logfile \"open", "unbalanced quotes"),
    ] {
        let file = TextFile::new(format!("# A comment.\n\n{line}\n"));
        let expected = format!("{}, line 3: {reason}", file.path());
        assert_contains(&refusal(free_port(), &[file.path()]), &expected);
    }
}

#[test]
fn a_bad_flag_is_named() {
    for (arguments, reason) in [
        (["--shards", "0"].as_slice(), "--shards \"0\": argument must be between 1 and"),
        (&["--shards", "-1"], "--shards \"-1\": argument must be between 1 and"),
        (&["--shard", "1"], "a similar argument exists: '--shards'"),
        (&["--maxclients"], "a value is required for '--maxclients"),
        (&["/nonexistent.conf"], "can't read /nonexistent.conf"),
    ] {
        assert_contains(&refusal(free_port(), arguments), reason);
    }
}

#[test]
fn an_optional_address_may_be_given_as_a_flag() {
    let server = start_with(&["--bind", "127.0.0.1", "-::1", "--shards", "1"]);
    let expected = r#"["bind", "127.0.0.1 -::1", "shards", "1"]"#;
    server.client().check("CONFIG GET bind shards", expected);
}

#[test]
fn config_set_changes_all_its_settings_or_none() {
    let server = start(1);
    let mut client = server.client();
    client.check("CONFIG SET MAXCLIENTS 50 loglevel verbose", "OK");
    for (change, error) in [
        ("loglevel loud", "…'loglevel') - argument(s) must be one of…"),
        ("port 1", "…'port') - can't set immutable config"),
        ("maxclients 70", "…'maxclients') - duplicate parameter"),
        ("nonsense 1", "Unknown option or number of arguments for CONFIG SET - 'nonsense'"),
        ("loglevel", "syntax error"),
    ] {
        client
            .check(&format!("CONFIG SET maxclients 60 {change}"), &format!("(error) ERR {error}"));
    }
    client
        .check("CONFIG GET MAXCL* LogLevel none", r#"["maxclients", "50", "LogLevel", "verbose"]"#);
    server.client().check("PING", "PONG");
    assert_contains(&server.log(), "accepted 127.0.0.1:");
}

#[test]
fn the_example_file_shows_every_setting_at_its_default() {
    let path = repository("config/slotstream.conf");
    let text = fs::read_to_string(&path).unwrap();
    let settings = |arguments: &[&str]| start_with(arguments).client().call("CONFIG GET *");
    let (defaults, from_file) = (settings(&[]), settings(&[path.to_str().unwrap()]));
    let names = defaults.items().iter().step_by(2).map(|name| name.as_text().unwrap());
    // Those without effect come last.
    for name in names.take_while(|name| !name.starts_with("hash-max-")) {
        // The default number of shards depends on the machine, so its line is a comment.
        assert_contains(&text.replace("\n# shards ", "\nshards "), &format!("\n{name} "));
        if !["port", "dir"].contains(&name) {
            assert_eq!(from_file.field(name), defaults.field(name), "{name}");
        }
    }
}

#[test]
fn a_setting_without_effect_is_kept_and_named_in_the_log() {
    let file = TextFile::new("Hash-Max-Ziplist-Entries 7\n");
    let server =
        start_with(&[file.path(), "--set-max-intset-entries", "9", "--lua-time-limit", "1"]);
    server.client().check("CONFIG SET list-compress-depth 1", "OK");
    server
        .client()
        .check("CONFIG GET hash-max-listpack-entries", r#"["hash-max-listpack-entries", "7"]"#);
    assert_contains(
        &server.log(),
        "no effect here: hash-max-listpack-entries, set-max-intset-entries",
    );
    assert_contains(&server.log(), "no effect here: list-compress-depth");
}

#[test]
fn the_cluster_examples_start_a_node() {
    let (port, example) = (free_port(), repository("config/cluster-node.conf"));
    assert_contains(&fs::read_to_string(&example).unwrap(), "\ncluster-slot-map config/slots.conf");
    let map = fs::read_to_string(repository("config/slots.conf")).unwrap();
    let map = TextFile::new(map.replace(":7000", &format!(":{}", port.number())));
    let arguments = [example.to_str().unwrap(), "--cluster-slot-map", map.path()];
    let server = try_start_on(port, &arguments).unwrap();
    server.client().check("SET b 1", "OK");
    server.client().check("SET a 1", "(error) MOVED 15495 127.0.0.1:7002");
}

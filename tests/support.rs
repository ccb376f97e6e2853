//! What the test suites share. Every node that a test starts is started here.

#![allow(dead_code, reason = "each suite uses a part")]

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::{NamedTempFile, TempDir};
use testkit::{Client, Port, Server, wait_until};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_slotstream");

/// A path in the checkout.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

#[track_caller]
pub fn start(shards: usize) -> Server {
    start_with(&["--shards", &shards.to_string()])
}

#[track_caller]
pub fn start_with(arguments: &[&str]) -> Server {
    Server::start(PROGRAM, arguments)
}

/// If the node exits instead of serving, the error quotes what it printed.
pub fn try_start_on(port: Port, arguments: &[&str]) -> io::Result<Server> {
    Server::try_start_on(port, PROGRAM, arguments)
}

/// What a node prints as it refuses to start.
#[track_caller]
pub fn refusal(port: Port, arguments: &[&str]) -> String {
    let error = try_start_on(port, arguments).err().expect("the node should not start").to_string();
    assert_contains(&error, "ended at start (exit status: ");
    error
}

pub fn free_port() -> Port {
    Port::reserve().unwrap()
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is missing from:\n{text}");
}

#[track_caller]
pub fn await_info(client: &mut Client, name: &str, value: usize) {
    wait_until(&format!("{name} is {value}"), || client.info(name) == Some(value.to_string()));
}

/// A file that lasts as long as this value.
pub struct TextFile(NamedTempFile);

impl TextFile {
    pub fn new(text: impl AsRef<[u8]>) -> Self {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        Self(file)
    }

    pub fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }
}

/// Runs a program to its end. Both variants hold all that it printed.
pub fn run(command: &mut Command) -> Result<String, String> {
    let output = command.output().expect("running a program");
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() { Ok(printed) } else { Err(printed) }
}

/// Three nodes under `scripts/cluster.sh`, which are stopped when this is dropped.
pub struct ScriptedCluster {
    pub ports: Vec<Port>,
    dir: TempDir,
}

impl ScriptedCluster {
    pub fn start() -> Self {
        let cluster = Self { ports: Port::reserve_run(3).unwrap(), dir: TempDir::new().unwrap() };
        cluster.script(&["start", "--base-port", &cluster.base_port()]).unwrap();
        cluster
    }

    pub fn base_port(&self) -> String {
        self.ports[0].number().to_string()
    }

    pub fn script(&self, arguments: &[&str]) -> Result<String, String> {
        let mut script = Command::new(repository("scripts/cluster.sh"));
        script.args(arguments).arg("--dir").arg(self.dir.path());
        run(script.env("SLOTSTREAM_BIN", PROGRAM).stdin(Stdio::null()))
    }
}

impl Drop for ScriptedCluster {
    fn drop(&mut self) {
        if let Err(printed) = self.script(&["stop"]) {
            eprintln!("{printed}");
        }
    }
}

//! A server process, ours or a peer's, with a port and a folder of its own.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::{Client, Frame, Port, poll};

/// A program that knows nothing of [`Port`] can still take the port before the server binds it.
const MAX_START_ATTEMPTS: usize = 3;

/// A running server. Dropping it kills the process and removes its files.
pub struct Server {
    child: Child,
    launch: Launch,
}

/// All that outlasts a restart.
struct Launch {
    program: PathBuf,
    arguments: Vec<OsString>,
    port: Port,
    home: TempDir,
}

impl Server {
    /// Runs `program [CONFIG-FILE] --port N --bind 127.0.0.1 --dir D [--setting value ...]` and
    /// waits until it serves.
    #[track_caller]
    pub fn start(program: impl AsRef<Path>, arguments: &[&str]) -> Self {
        Self::try_start(program, arguments).unwrap_or_else(|error| panic!("{error}"))
    }

    /// If the server exits instead of serving, the error quotes its log.
    pub fn try_start(
        program: impl AsRef<Path>,
        arguments: &[impl AsRef<OsStr>],
    ) -> io::Result<Self> {
        let mut attempts = 1;
        loop {
            match Self::try_start_on(Port::reserve()?, &program, arguments) {
                Err(error) if attempts < MAX_START_ATTEMPTS && lost_port(&error) => attempts += 1,
                outcome => return outcome,
            }
        }
    }

    /// For a server whose port must be known before it starts.
    pub fn try_start_on(
        port: Port,
        program: impl AsRef<Path>,
        arguments: &[impl AsRef<OsStr>],
    ) -> io::Result<Self> {
        let launch = Launch {
            program: std::path::absolute(&program)?,
            arguments: arguments.iter().map(OsString::from).collect(),
            port,
            home: TempDir::with_prefix("slotstream-")?,
        };
        let mut server = Self { child: launch.spawn()?, launch };
        server.wait_until_serving().map(|()| server)
    }

    #[track_caller]
    pub fn client(&self) -> Client {
        Client::connect(self.port())
    }

    pub fn port(&self) -> u16 {
        self.launch.port.number()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The server's `--dir`.
    pub fn dir(&self) -> PathBuf {
        self.launch.dir()
    }

    /// Its standard output and error so far, earlier runs included.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.launch.log()).unwrap_or_default()).into_owned()
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        // Once the child is reaped, its pid may be another process's.
        assert!(self.is_running(), "the server has already exited");
        kill_process(Pid::from_child(&self.child), signal).expect("signalling the server");
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        poll(|| self.child.try_wait().ok()?).expect("the server should exit")
    }

    /// Starts the server again on the same folder and port, after a `kill -9` if it still runs.
    #[track_caller]
    pub fn restart(&mut self) {
        self.try_restart().unwrap_or_else(|error| panic!("{error}"));
    }

    pub fn try_restart(&mut self) -> io::Result<()> {
        self.respawn()?;
        self.wait_until_serving()
    }

    /// As [`restart`](Self::restart), with these arguments in place of the earlier ones.
    #[track_caller]
    pub fn restart_with(&mut self, arguments: &[&str]) {
        self.launch.arguments = arguments.iter().map(OsString::from).collect();
        self.restart();
    }

    /// As [`try_restart`](Self::try_restart), without waiting until the server serves.
    pub fn respawn(&mut self) -> io::Result<()> {
        self.kill();
        self.child = self.launch.spawn()?;
        Ok(())
    }

    /// Sends SIGTERM, and requires a clean exit.
    #[track_caller]
    pub fn stop(&mut self) {
        self.signal(Signal::TERM);
        assert_eq!(self.wait_for_exit().code(), Some(0));
    }

    /// Sends `kill -9` and waits for the process to end.
    pub fn kill(&mut self) {
        // Either fails only if the process is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    fn wait_until_serving(&mut self) -> io::Result<()> {
        let outcome = poll(|| match self.child.try_wait() {
            Ok(Some(status)) => Some(Err(format!("ended at start ({status})"))),
            _ => answers_ping(self.port()).then_some(Ok(())),
        });
        outcome.unwrap_or_else(|| Err("never answered PING".to_owned())).map_err(|problem| {
            let program = self.launch.program.display();
            io::Error::other(format!("{program} {problem}. Its log:\n{}", self.log()))
        })
    }
}

fn lost_port(error: &io::Error) -> bool {
    error.to_string().contains("already in use")
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("Log of the server on port {}:\n{}", self.port(), self.log());
        }
    }
}

impl Launch {
    fn dir(&self) -> PathBuf {
        self.home.path().join("data")
    }

    fn log(&self) -> PathBuf {
        self.home.path().join("log")
    }

    fn spawn(&self) -> io::Result<Child> {
        fs::create_dir_all(self.dir())?;
        let log = File::options().create(true).append(true).open(self.log())?;
        let has_config_file =
            self.arguments.first().is_some_and(|first| !first.as_encoded_bytes().starts_with(b"-"));
        let (config_file, settings) = self.arguments.split_at(has_config_file.into());
        let mut command = Command::new(&self.program);
        command.args(config_file);
        command.args(["--port", &self.port.number().to_string(), "--bind", "127.0.0.1", "--dir"]);
        command.arg(self.dir()).args(settings);
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        command.spawn().map_err(|error| {
            io::Error::new(error.kind(), format!("cannot run {}: {error}", self.program.display()))
        })
    }
}

fn answers_ping(port: u16) -> bool {
    match Client::try_connect(port).and_then(|mut client| client.try_call("PING")) {
        Ok(Frame::Status(status)) => status == "PONG",
        Ok(Frame::Error(error)) => error.starts_with("NOAUTH"),
        _ => false,
    }
}

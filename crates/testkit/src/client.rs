//! A blocking client that hides nothing: error replies are frames like any other.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use resp::{Frame, encode_request, split_line};

use crate::PATIENCE;
use crate::transcript::fits;

/// One connection. Reads and writes give up after [`PATIENCE`], so a test never hangs.
pub struct Client {
    input: BufReader<TcpStream>,
}

impl Client {
    /// Connects to a port on loopback.
    #[track_caller]
    pub fn connect(port: u16) -> Self {
        Self::try_connect(port).expect("connecting to the server")
    }

    pub fn try_connect(port: u16) -> io::Result<Self> {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        Ok(Self { input: BufReader::new(socket) })
    }

    /// The socket itself, for a half-close or another timeout.
    pub fn socket(&self) -> &TcpStream {
        self.input.get_ref()
    }

    /// Sends a line, quoted as in `redis-cli`, and reads its reply.
    #[track_caller]
    pub fn call(&mut self, line: &str) -> Frame {
        self.send(line);
        self.read()
    }

    #[track_caller]
    pub fn call_words(&mut self, words: &[impl AsRef<[u8]>]) -> Frame {
        self.send_words(words);
        self.read()
    }

    pub fn try_call(&mut self, line: &str) -> io::Result<Frame> {
        self.try_send_raw(&encode_lines(&[line]))?;
        self.try_read()
    }

    /// Requires a reply that fits `expected`, which is spelled as in a transcript.
    #[track_caller]
    pub fn check(&mut self, line: &str, expected: &str) {
        let reply = self.call(line).to_string();
        assert!(fits(expected, &reply), "{line}\n  expected {expected}\n  received {reply}");
    }

    /// As [`check`](Self::check), for a request that was sent earlier.
    #[track_caller]
    pub fn check_next(&mut self, expected: &str) {
        let reply = self.read().to_string();
        assert!(fits(expected, &reply), "\n  expected {expected}\n  received {reply}");
    }

    #[track_caller]
    pub fn check_replies(&mut self, expected: &[&str]) {
        for reply in expected {
            self.check_next(reply);
        }
    }

    /// Sends all the lines in one write, then reads a reply for each.
    #[track_caller]
    pub fn pipeline(&mut self, lines: &[impl AsRef<str>]) -> Vec<Frame> {
        self.send_raw(&encode_lines(lines));
        lines.iter().map(|_| self.read()).collect()
    }

    /// Sends a line, quoted as in `redis-cli`, without waiting for its reply.
    #[track_caller]
    pub fn send(&mut self, line: &str) {
        self.send_raw(&encode_lines(&[line]));
    }

    #[track_caller]
    pub fn send_words(&mut self, words: &[impl AsRef<[u8]>]) {
        let mut request = Vec::new();
        encode_request(&mut request, words);
        self.send_raw(&request);
    }

    #[track_caller]
    pub fn send_raw(&mut self, bytes: &[u8]) {
        self.try_send_raw(bytes).expect("sending a request");
    }

    pub fn try_send_raw(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.socket().write_all(bytes)
    }

    #[track_caller]
    pub fn read(&mut self) -> Frame {
        self.try_read().expect("reading a reply")
    }

    pub fn try_read(&mut self) -> io::Result<Frame> {
        Frame::read(&mut self.input).map_err(|error| {
            if timed_out(&error) { io::Error::new(ErrorKind::TimedOut, "no reply") } else { error }
        })
    }

    /// One value of `INFO`, such as `blocked_clients`.
    #[track_caller]
    pub fn info(&mut self, name: &str) -> Option<String> {
        let info = self.call("INFO");
        let mut lines = info.as_text()?.lines();
        lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::to_owned)
    }

    /// Waits for the server to close the connection. False if it sends something instead.
    pub fn is_closed(&mut self) -> bool {
        match self.input.fill_buf() {
            Ok(bytes) => bytes.is_empty(),
            Err(error) => !timed_out(&error),
        }
    }

    /// Whether the connection stays open and quiet for `period`. Consumes nothing.
    #[track_caller]
    pub fn is_silent_for(&mut self, period: Duration) -> bool {
        let usual = self.socket().read_timeout().expect("reading the timeout");
        self.socket().set_read_timeout(Some(period)).expect("setting the timeout");
        let silent = self.input.fill_buf().is_err_and(|error| timed_out(&error));
        self.socket().set_read_timeout(usual).expect("restoring the timeout");
        silent
    }
}

fn timed_out(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
}

#[track_caller]
fn encode_lines(lines: &[impl AsRef<str>]) -> Vec<u8> {
    let mut requests = Vec::new();
    for line in lines {
        let words = split_line(line.as_ref().as_bytes()).expect("splitting a command line");
        encode_request(&mut requests, &words.words().iter().collect::<Vec<_>>());
    }
    requests
}

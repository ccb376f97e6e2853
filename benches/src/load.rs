//! The load generator: one thread, one write and usually one read for each round trip.

use std::io::{ErrorKind, Read, Write};
use std::iter::StepBy;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};
use testkit::Client;

use crate::exchange::Exchange;

/// The connections of a load, unless it says otherwise.
pub const CONNECTIONS: u64 = 50;
const BULK_PIPELINE: usize = 500;
const READ_BUFFER_BYTES: usize = 256 << 10;
const MAX_SILENCE: Duration = Duration::from_secs(60);

type Step<'a> = dyn Fn(&mut Exchange, u64) + 'a;

/// Numbered operations, dealt to the connections in turn: operation `n` goes to connection
/// `n % connections`. Each connection waits for one pipeline's replies before it sends the next.
pub struct Load<'a> {
    pub operations: u64,
    connections: u64,
    pipeline: usize,
    step: Box<Step<'a>>,
}

impl<'a> Load<'a> {
    /// `step` writes the requests and expected replies of the operation with the given number.
    pub fn new(operations: u64, step: impl Fn(&mut Exchange, u64) + 'a) -> Self {
        Self { operations, connections: CONNECTIONS, pipeline: 1, step: Box::new(step) }
    }

    pub fn connections(self, connections: u64) -> Self {
        Self { connections, ..self }
    }

    pub fn pipeline(self, pipeline: usize) -> Self {
        Self { pipeline, ..self }
    }

    /// In order and as fast as possible, for filling a server or checking its state.
    pub fn in_bulk(self) -> Self {
        self.connections(1).pipeline(BULK_PIPELINE)
    }
}

/// Loads that are connected and ready to run side by side.
pub struct Generator<'a> {
    poll: Poll,
    connections: Vec<Connection<'a>>,
}

impl<'a> Generator<'a> {
    pub fn connect(port: u16, loads: &'a [Load<'a>]) -> Result<Self> {
        let poll = Poll::new()?;
        let mut connections = Vec::new();
        for load in loads {
            for first in 0..load.connections.min(load.operations) {
                let mut socket = accepted_socket(port)?;
                let interest = Interest::READABLE | Interest::WRITABLE;
                poll.registry().register(&mut socket, Token(connections.len()), interest)?;
                connections.push(Connection {
                    socket,
                    load,
                    numbers: (first..load.operations).step_by(load.connections as usize),
                    exchange: Exchange::default(),
                    started: 0,
                    sent_bytes: 0,
                    sent_at: Instant::now(),
                    unchecked: Vec::new(),
                });
            }
        }
        Ok(Self { poll, connections })
    }

    /// Returns once every reply has been checked. The connections stay open until dropped.
    pub fn run(&mut self) -> Result<()> {
        self.run_until(|| false).map(drop)
    }

    pub fn started_operations(&self) -> u64 {
        self.connections.iter().map(|connection| connection.started).sum()
    }

    /// Starts no round trip once `is_over`. Returns how long the longest one took.
    pub fn run_until(&mut self, is_over: impl Fn() -> bool) -> Result<Duration> {
        let mut longest = Duration::ZERO;
        let mut events = Events::with_capacity(self.connections.len().max(1));
        let mut buffer = vec![0; READ_BUFFER_BYTES];
        let mut busy = self.connections.len();
        for connection in &mut self.connections {
            connection.start_round_trip()?;
        }
        while busy > 0 {
            match self.poll.poll(&mut events, Some(MAX_SILENCE)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                outcome => outcome?,
            }
            if events.is_empty() {
                bail!("no reply for {MAX_SILENCE:?}");
            }
            for event in &events {
                let connection = &mut self.connections[event.token().0];
                connection.flush()?;
                if event.is_readable() && connection.receive(&mut buffer)? {
                    longest = longest.max(connection.sent_at.elapsed());
                    busy -= usize::from(is_over() || !connection.start_round_trip()?);
                }
            }
        }
        Ok(longest)
    }
}

/// A socket that the server has already accepted, so that its setup is not measured.
fn accepted_socket(port: u16) -> Result<TcpStream> {
    let mut client = Client::try_connect(port).context("connecting")?;
    client.try_call("PING")?;
    let socket = client.socket().try_clone()?;
    socket.set_nonblocking(true)?;
    Ok(TcpStream::from_std(socket))
}

struct Connection<'a> {
    socket: TcpStream,
    load: &'a Load<'a>,
    numbers: StepBy<Range<u64>>,
    exchange: Exchange,
    started: u64,
    sent_bytes: usize,
    sent_at: Instant,
    /// The start of a value that the last read cut short.
    unchecked: Vec<u8>,
}

impl Connection<'_> {
    /// Returns false if there is nothing left to send.
    fn start_round_trip(&mut self) -> Result<bool> {
        self.exchange.clear();
        self.sent_bytes = 0;
        for number in self.numbers.by_ref().take(self.load.pipeline) {
            (self.load.step)(&mut self.exchange, number);
            self.started += 1;
        }
        self.sent_at = Instant::now();
        self.flush()?;
        Ok(!self.exchange.is_complete())
    }

    fn flush(&mut self) -> Result<()> {
        let requests = self.exchange.requests.buffer();
        while self.sent_bytes < requests.len() {
            match self.socket.write(&requests[self.sent_bytes..]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                written => self.sent_bytes += written.context("sending")?,
            }
        }
        Ok(())
    }

    /// Returns whether this completed the round trip.
    fn receive(&mut self, buffer: &mut [u8]) -> Result<bool> {
        loop {
            let carried = self.unchecked.len();
            buffer[..carried].copy_from_slice(&self.unchecked);
            let end = match self.socket.read(&mut buffer[carried..]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Ok(0) => bail!("the server closed a connection"),
                read => carried + read.context("receiving")?,
            };
            let checked = self.exchange.check(&buffer[..end]).context("wrong reply")?;
            self.unchecked.clear();
            self.unchecked.extend_from_slice(&buffer[checked..end]);
            let complete = self.exchange.is_complete();
            // A short read has emptied the socket, so more data will raise a new event.
            if complete || end < buffer.len() {
                return Ok(complete);
            }
        }
    }
}

//! The state of one connection.

use commands::Session;
use resp::{Output, RequestParser};

use super::Interest;
use super::blocked::Blocked;

/// Unprocessed input at which a connection is closed. It fits a request with the largest value.
const MAX_INPUT_BYTES: usize = 1 << 30;
/// Unprocessed input at which reading pauses, if the node is what the connection waits for.
const READ_AHEAD_BYTES: usize = 256 << 10;
/// Buffer space that a connection keeps once its input is used up.
const RETAINED_INPUT_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Ready,
    /// Some of its commands are with the shards. The next ones wait for them.
    InFlight,
    /// Waiting for keys.
    Blocked,
    /// Closed while in flight.
    Abandoned,
}

/// Bytes that have arrived and not yet run.
#[derive(Default)]
pub(super) struct Input {
    bytes: Vec<u8>,
    start: usize,
}

impl Input {
    #[inline]
    pub(super) fn unread(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    #[inline]
    pub(super) fn append(&mut self, bytes: &[u8]) {
        // Moving the rest only when it is the smaller part keeps the cost linear.
        if self.start > self.unread().len() {
            self.bytes.drain(..self.start);
            self.start = 0;
        }
        self.bytes.extend_from_slice(bytes);
    }

    #[inline]
    pub(super) fn consume(&mut self, count: usize) {
        self.start += count;
        let is_mostly_spare =
            self.bytes.capacity() > RETAINED_INPUT_BYTES.max(16 * self.unread().len());
        if is_mostly_spare {
            *self = Self { bytes: self.unread().to_vec(), start: 0 };
        }
    }

    pub(super) fn is_over_limit(&self) -> bool {
        self.unread().len() > MAX_INPUT_BYTES
    }
}

pub(super) struct Connection {
    pub(super) session: Session,
    pub(super) parser: RequestParser,
    pub(super) input: Input,
    pub(super) output: Output,
    pub(super) state: State,
    /// Present from the routing of a command that may block until its reply.
    pub(super) blocked: Option<Blocked>,
    /// How many commands it has sent.
    pub(super) commands: u64,
    pub(super) input_ended: bool,
    /// Its commands wait until the client has read more of its replies.
    pub(super) is_stalled: bool,
    /// Its next command is a write that the ledger has not admitted.
    pub(super) is_parked: bool,
    pub(super) is_runnable: bool,
    pub(super) is_changed: bool,
}

impl Connection {
    pub(super) fn new(session: Session) -> Self {
        Self {
            session,
            parser: RequestParser::default(),
            input: Input::default(),
            output: Output::default(),
            state: State::Ready,
            blocked: None,
            commands: 0,
            input_ended: false,
            is_stalled: false,
            is_parked: false,
            is_runnable: false,
            is_changed: false,
        }
    }

    pub(super) fn has_input(&self) -> bool {
        !self.input.unread().is_empty()
    }

    pub(super) fn interest(&self) -> Interest {
        let is_working = self.state == State::InFlight || self.is_runnable || self.is_parked;
        if self.session.closing || self.input_ended {
            let is_done = !is_working && self.state == State::Ready && self.output.is_empty();
            return if is_done { Interest::Close } else { Interest::Wait };
        }
        // A stalled or blocked client is read on: it may write all it has before it reads, and
        // only reading shows that it has hung up.
        if is_working && self.input.unread().len() >= READ_AHEAD_BYTES {
            Interest::Wait
        } else {
            Interest::Read
        }
    }
}

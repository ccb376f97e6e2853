//! One thread's connections, from request bytes to reply bytes.

mod blocked;
mod commit;
mod connection;
mod dispatch;
mod merge;
mod round;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use commands::{Client, Endpoints, Session};
use resp::Output;
use slab::Slab;

use crate::engine::Mail;
use crate::station::Shard;
use crate::{Engine, long_run};
use commit::Waits;
use connection::{Connection, State};
use round::Rounds;

/// How often one turn goes on with work that it has itself completed, before sockets get a look.
const MAX_PASSES_PER_TURN: usize = 4;

/// Small, and reused after [`FrontEnd::close`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConnectionId(pub usize);

/// What a connection wants from its socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    Read,
    /// It has enough input to go on with.
    Wait,
    Close,
}

pub struct FrontEnd {
    engine: Arc<Engine>,
    thread: usize,
    connections: Slab<Connection>,
    /// A place for each shard, which is filled while a connection runs commands on it in place.
    seats: Box<[Option<Box<Shard>>]>,
    rounds: Rounds,
    waits: Waits,
    /// Connections that can go on with input they already have.
    runnable: VecDeque<ConnectionId>,
    /// Connections whose output or interest may have changed.
    changed: VecDeque<ConnectionId>,
    /// The blocked connections that have a timeout, by uptime.
    timeouts: BTreeSet<(Duration, ConnectionId)>,
}

impl FrontEnd {
    /// The front end of the thread that owns shard `thread`.
    pub fn new(engine: Arc<Engine>, thread: usize) -> Self {
        Self {
            rounds: Rounds::new(thread, engine.node.shard_count()),
            seats: (0..engine.node.shard_count()).map(|_| None).collect(),
            waits: Waits::default(),
            engine,
            thread,
            connections: Slab::new(),
            runnable: VecDeque::new(),
            changed: VecDeque::new(),
            timeouts: BTreeSet::new(),
        }
    }

    pub fn open(&mut self, endpoints: Endpoints) -> ConnectionId {
        let id = ConnectionId(self.connections.vacant_key());
        let (node, post, thread) = (&self.engine.node, self.engine.post.clone(), self.thread);
        let call = move || post.send(thread, Mail::Attend(id));
        let client = Client::new(node.next_client_id(), endpoints, thread, self.engine.now(), call);
        let client = Arc::new(client);
        node.clients.insert(client.id, client.clone());
        node.traffic[thread].connections.add(1);
        self.connections.insert(Connection::new(Session::new(client)));
        id
    }

    /// Takes bytes from a socket, and runs or routes the requests that they complete.
    pub fn receive(&mut self, id: ConnectionId, bytes: &[u8]) {
        self.engine.node.traffic[self.thread].input_bytes.add(bytes.len());
        self.note_input();
        self.advance(id, bytes);
    }

    /// The client will send no more. It is still answered, unless it would have to wait for keys.
    pub fn end_input(&mut self, id: ConnectionId) {
        self.connections[id.0].input_ended = true;
        self.advance(id, &[]);
    }

    /// The socket has gone.
    pub fn close(&mut self, id: ConnectionId) {
        self.stop_waiting(id);
        let connection = &mut self.connections[id.0];
        self.engine.node.clients.remove(&connection.session.client.id);
        if connection.state == State::InFlight {
            // Its round still names it.
            connection.state = State::Abandoned;
        } else {
            self.connections.remove(id.0).session.withdraw(&self.engine.node);
        }
    }

    /// Publishes what was routed, tends the thread's shard, and collects what has come back.
    /// Call it after each sweep of the sockets, and whenever woken.
    pub fn turn(&mut self) {
        long_run::resume_next();
        self.fire_timeouts();
        if self.engine.take_due_timer(self.thread) {
            self.rounds.open_round().batch(self.thread);
        }
        for _ in 0..MAX_PASSES_PER_TURN {
            self.engine.post.answer_calls(self.thread);
            self.follow_journal();
            for _ in 0..self.runnable.len() {
                let id = self.runnable.pop_front().expect("counted");
                if let Some(connection) = self.connections.get_mut(id.0)
                    && std::mem::take(&mut connection.is_runnable)
                {
                    self.advance(id, &[]);
                }
            }
            self.rounds.publish(&self.engine);
            self.engine.tend(self.thread);
            while let Some(mail) = self.engine.post.receive(self.thread) {
                match mail {
                    Mail::Done(batch) => self.collect(batch),
                    Mail::Attend(id) => self.attend(id),
                }
            }
            if !self.has_work() && !self.engine.post.is_called(self.thread) {
                break;
            }
        }
        self.report_to_journal();
    }

    /// The next connection that needs [`flush`](Self::flush).
    pub fn next_changed(&mut self) -> Option<ConnectionId> {
        while let Some(id) = self.changed.pop_front() {
            if let Some(connection) = self.connections.get_mut(id.0)
                && std::mem::take(&mut connection.is_changed)
                && connection.state != State::Abandoned
            {
                return Some(id);
            }
        }
        None
    }

    /// Lets `write` send what it can of a connection's output; it returns how many bytes it sent.
    pub fn flush(
        &mut self,
        id: ConnectionId,
        write: impl FnOnce(&mut Output) -> usize,
    ) -> Interest {
        let connection = &mut self.connections[id.0];
        if connection.session.client.is_killed() {
            return Interest::Close;
        }
        if connection.output.is_sendable() {
            let sent = write(&mut connection.output);
            self.engine.node.traffic[self.thread].output_bytes.add(sent);
            if connection.is_stalled && !connection.output.is_backed_up() {
                self.resume(id);
            }
            self.take_messages(id);
        }
        self.connections[id.0].interest()
    }

    /// Whether the thread may sleep until a socket is ready, [`next_deadline`] passes, or
    /// [`Environment::wake`](crate::Environment::wake) is called.
    ///
    /// [`next_deadline`]: Self::next_deadline
    pub fn try_sleep(&self) -> bool {
        !self.has_work()
            && self.changed.is_empty()
            && !long_run::has_paused()
            && self.engine.post.try_sleep(self.thread)
    }

    /// Tells the other threads that this one needs no waking.
    pub fn wake_up(&self) {
        self.engine.post.answer_calls(self.thread);
    }

    /// The uptime at which a turn is due, whatever else happens.
    pub fn next_deadline(&self) -> Option<Duration> {
        let timer = self.engine.next_timer(self.thread).map(|due| {
            let wait = Duration::from_millis(due.saturating_sub(self.engine.now()).max(0) as u64);
            self.engine.post.environment.uptime() + wait
        });
        timer.into_iter().chain(self.timeouts.first().map(|&(deadline, _)| deadline)).min()
    }

    fn has_work(&self) -> bool {
        !self.runnable.is_empty() || self.rounds.has_unpublished()
    }

    /// Moves a connection's messages to its output. They wait while replies are on their way, since
    /// an invalidation must follow the value that it is about, and while the client isn't reading.
    #[inline]
    fn take_messages(&mut self, id: ConnectionId) {
        let Connection { session, output, state, .. } = &mut self.connections[id.0];
        if session.client.inbox.is_filled()
            && matches!(state, State::Ready | State::Blocked)
            && !output.is_backed_up()
        {
            let start = output.reply.mark();
            let rests_on = session.client.inbox.take(&mut output.reply);
            self.hold(id, start, rests_on);
            self.mark_changed(id);
        }
    }

    /// A connection has nothing outstanding any more, and may go on with its input.
    fn resume(&mut self, id: ConnectionId) {
        let connection = &mut self.connections[id.0];
        connection.is_stalled = false;
        if connection.has_input() && !std::mem::replace(&mut connection.is_runnable, true) {
            self.runnable.push_back(id);
        }
    }

    /// Has [`next_changed`](Self::next_changed) name a connection.
    pub fn mark_changed(&mut self, id: ConnectionId) {
        if !std::mem::replace(&mut self.connections[id.0].is_changed, true) {
            self.changed.push_back(id);
        }
    }
}

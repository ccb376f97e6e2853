//! The front end's side of a blocked command: its timeout, its answer and its clean-up.

use std::sync::Arc;
use std::time::Duration;

use commands::Ticket;
use smallvec::SmallVec;

use super::connection::State;
use super::{ConnectionId, FrontEnd};
use crate::executor::Waiting;
use crate::waiters::Registration;

pub(super) struct Blocked {
    ticket: Arc<Ticket>,
    muted: bool,
    timeout: Option<Duration>,
    /// The uptime at which the timeout ends, once it runs.
    deadline: Option<Duration>,
    registrations: SmallVec<[Registration; 1]>,
}

impl Blocked {
    pub(super) fn new(ticket: Arc<Ticket>, muted: bool) -> Self {
        Self { ticket, muted, timeout: None, deadline: None, registrations: SmallVec::new() }
    }

    pub(super) fn add(&mut self, waiting: Waiting) {
        self.timeout = waiting.timeout;
        self.registrations.extend(waiting.registrations);
    }
}

impl FrontEnd {
    /// Every part of the command has registered its watches.
    pub(super) fn start_waiting(&mut self, id: ConnectionId) {
        let connection = &mut self.connections[id.0];
        let blocked = connection.blocked.as_mut().expect("it may block");
        connection.state = State::Blocked;
        connection.session.client.details().ticket = Some(blocked.ticket.clone());
        let environment = &self.engine.post.environment;
        blocked.deadline = blocked.timeout.map(|wait| environment.uptime().saturating_add(wait));
        self.timeouts.extend(blocked.deadline.map(|deadline| (deadline, id)));
    }

    /// Withdraws the connection's wait, if it has one, from the shards that still hold it.
    pub(super) fn stop_waiting(&mut self, id: ConnectionId) {
        let connection = &mut self.connections[id.0];
        let Some(blocked) = &connection.blocked else { return };
        blocked.ticket.claim();
        if connection.state == State::InFlight {
            // Its registrations are still on their way.
            return;
        }
        let blocked = connection.blocked.take().expect("just seen");
        if connection.state == State::Blocked {
            connection.state = State::Ready;
            connection.session.client.details().ticket = None;
        }
        if let Some(deadline) = blocked.deadline {
            self.timeouts.remove(&(deadline, id));
        }
        if blocked.ticket.is_watched() {
            for registration in blocked.registrations {
                self.rounds.open_round().add_cancellation(registration);
            }
        }
    }

    /// Looks for an answer, messages, a kill or a hang-up. The id may by now name another connection.
    pub(super) fn attend(&mut self, id: ConnectionId) {
        let Some(connection) = self.connections.get_mut(id.0) else { return };
        if let (State::Blocked, Some(blocked)) = (connection.state, &connection.blocked) {
            if let Some(answer) = blocked.ticket.take_answer() {
                let (start, rests_on) = (connection.output.reply.mark(), blocked.ticket.rests_on());
                if !blocked.muted {
                    connection.output.reply.append(answer);
                }
                self.hold(id, start, rests_on);
                self.stop_waiting(id);
                self.resume(id);
            } else if connection.input_ended && blocked.ticket.claim() {
                connection.session.closing = true;
                self.stop_waiting(id);
            }
        }
        self.take_messages(id);
        self.mark_changed(id);
    }

    pub(super) fn fire_timeouts(&mut self) {
        if self.timeouts.is_empty() {
            return;
        }
        let now = self.engine.post.environment.uptime();
        while let Some(&(deadline, id)) = self.timeouts.first()
            && deadline <= now
        {
            self.timeouts.pop_first();
            self.connections[id.0].blocked.as_ref().expect("it has a timeout").ticket.time_out();
        }
    }
}

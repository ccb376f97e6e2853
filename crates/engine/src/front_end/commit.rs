//! The front end's side of the journal: replies that wait for a commit, and writes that wait for
//! room.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Duration;

use keyspace::Group;
use resp::Mark;

use super::{ConnectionId, FrontEnd};

/// While requests keep arriving, a commit is put off for up to this long, so that more of them
/// share its cost. A thread with nothing else to do asks for it at once.
const MAX_LINGER: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Waits {
    /// Whether this turn has had input, and the uptime of the first since the last commit.
    has_input: bool,
    first_input_at: Option<Duration>,
    /// Connections with held replies, by the group that each waits for.
    held: BinaryHeap<Reverse<(Group, ConnectionId)>>,
    /// Connections whose next write wasn't admitted, oldest first.
    parked: VecDeque<ConnectionId>,
    seen_reliefs: u64,
    /// How many bytes of writes this thread may still admit by itself.
    pub(super) credit: u64,
}

impl Waits {
    /// New writes then queue up behind them, or a busy client could starve them.
    pub(super) fn has_parked(&self) -> bool {
        !self.parked.is_empty()
    }
}

impl FrontEnd {
    pub(super) fn note_input(&mut self) {
        self.waits.has_input = true;
        self.waits.first_input_at.get_or_insert_with(|| self.engine.post.environment.uptime());
    }

    /// Holds back a connection's output from `start` on, until a group is committed.
    #[inline]
    pub(super) fn hold(&mut self, id: ConnectionId, start: Mark, group: Group) {
        if group > 0
            && group > self.engine.ledger.committed()
            && self.connections[id.0].output.hold(start, group)
        {
            self.waits.held.push(Reverse((group, id)));
        }
    }

    pub(super) fn park(&mut self, id: ConnectionId) {
        self.connections[id.0].is_parked = true;
        self.waits.parked.push_back(id);
    }

    /// Goes on with whatever the journal has let go of. An id may by now name another connection,
    /// for which this does no harm.
    pub(super) fn follow_journal(&mut self) {
        let (committed, reliefs) = (self.engine.ledger.committed(), self.engine.ledger.reliefs());
        while let Some(&Reverse((group, id))) = self.waits.held.peek()
            && group <= committed
        {
            self.waits.held.pop();
            if let Some(connection) = self.connections.get_mut(id.0) {
                connection.output.release(committed);
                self.mark_changed(id);
            }
        }
        if std::mem::replace(&mut self.waits.seen_reliefs, reliefs) != reliefs {
            while let Some(id) = self.waits.parked.pop_front() {
                if self.connections.get_mut(id.0).is_some_and(|c| std::mem::take(&mut c.is_parked))
                {
                    self.resume(id);
                }
            }
        }
    }

    /// Ends a turn: lets finished groups settle, and asks to be called for what it waits for.
    pub(super) fn report_to_journal(&mut self) {
        let (ledger, environment) = (&self.engine.ledger, &self.engine.post.environment);
        let Waits { held, parked, seen_reliefs, has_input, first_input_at, .. } = &mut self.waits;
        let mut must_wake = ledger.repin(self.thread, self.rounds.oldest_group());
        let (has_work, has_input) = (ledger.has_unasked_work(), std::mem::take(has_input));
        let is_recent = |at| environment.uptime() < at + MAX_LINGER;
        if has_work && has_input && first_input_at.is_some_and(is_recent) {
            // One more look at the sockets.
            self.engine.post.call(self.thread);
        } else {
            *first_input_at = None;
            if has_work {
                ledger.ask();
                must_wake = true;
            }
        }
        if must_wake {
            environment.wake_journal();
        }
        ledger.set_waiting(self.thread, !held.is_empty() || !parked.is_empty());
        // What happened before the flag was set was announced to nobody.
        let is_committed = held.peek().is_some_and(|first| first.0.0 <= ledger.committed());
        if is_committed || !parked.is_empty() && ledger.reliefs() != *seen_reliefs {
            self.engine.post.call(self.thread);
        }
    }
}

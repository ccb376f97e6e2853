//! The front end's side of the journal: replies that wait for a commit, and writes that wait for
//! room.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use keyspace::Group;
use resp::Mark;

use super::{ConnectionId, FrontEnd};

#[derive(Default)]
pub(super) struct Waits {
    /// Connections with held replies, by the group that each waits for.
    held: BinaryHeap<Reverse<(Group, ConnectionId)>>,
    /// Connections whose next write wasn't admitted, oldest first.
    parked: VecDeque<ConnectionId>,
    seen_reliefs: u64,
    /// How many bytes of writes this thread may still admit by itself.
    pub(super) credit: u64,
}

impl FrontEnd {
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
        let (ledger, Waits { held, parked, seen_reliefs, .. }) = (&self.engine.ledger, &self.waits);
        if ledger.repin(self.thread, self.rounds.oldest_group()) {
            self.engine.post.environment.wake_journal();
        }
        ledger.set_waiting(self.thread, !held.is_empty() || !parked.is_empty());
        // What happened before the flag was set was announced to nobody.
        let is_committed = held.peek().is_some_and(|first| first.0.0 <= ledger.committed());
        if is_committed || !parked.is_empty() && ledger.reliefs() != *seen_reliefs {
            self.engine.post.call(self.thread);
        }
    }
}

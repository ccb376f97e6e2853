//! The commands that one turn of a front end has for one shard, and their replies.

use std::ops::Range;
use std::sync::Arc;

use commands::{Caller, KeyRange, Registered, Session, Ticket};
use resp::{MAX_REQUESTS, Mark, Protocol, Reply, Words, WordsBuf};

use crate::checkpoint::Tag;
use crate::executor::{Executor, Ran};
use crate::route::{RoutedKey, ShardSet};
use crate::waiters::Registration;

/// A batch that has grown past this is freed instead of reused.
const RETAINED_BYTES: usize = 1 << 20;

/// What the ledger has said to a command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    /// It wasn't asked. The command may record the keys that it finds expired, if there is room.
    Read,
    Write,
    Denied,
}

/// All that a shard needs to run a command, apart from its words.
pub(crate) struct Call {
    pub(crate) command: &'static Registered,
    pub(crate) db: u8,
    pub(crate) protocol: Protocol,
    pub(crate) first_key: Option<RoutedKey>,
    /// Present if the command may block.
    pub(crate) ticket: Option<Arc<Ticket>>,
    pub(crate) access: Access,
    pub(crate) caller: Option<Caller>,
    /// Present for a command that nests others. The connection's own must go back to it.
    pub(crate) session: Option<Box<Session>>,
    pub(crate) has_own_session: bool,
    pub(crate) tag: Tag,
}

impl Call {
    /// The call for one key of a split command.
    pub(crate) fn part(&self, key: RoutedKey) -> Self {
        Self { first_key: Some(key), ticket: self.ticket.clone(), session: None, ..*self }
    }
}

/// What one call came to: a range of the batch's replies, or a wait.
pub(crate) struct Outcome {
    pub(crate) reply: Range<Mark>,
    pub(crate) ran: Ran,
}

/// Where a batch goes back to.
#[derive(Clone, Copy, Default)]
pub(crate) struct Origin {
    pub(crate) thread: usize,
    pub(crate) round: usize,
    pub(crate) part: usize,
}

#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) origin: Origin,
    words: WordsBuf,
    /// Each call, and where its words end.
    calls: Vec<(Call, usize)>,
    /// Watches of clients that wait no longer.
    pub(crate) cancellations: Vec<Registration>,
    pub(crate) replies: Reply,
    /// Whether it has scripts, which may pause.
    pub(crate) may_run_long: bool,
    /// The shards that the origin must lend together, for clients that the batch has woken.
    pub(crate) errand: ShardSet,
    outcomes: std::collections::VecDeque<Outcome>,
}

impl Batch {
    pub(crate) fn len(&self) -> usize {
        self.calls.len()
    }

    pub(crate) fn request_bytes(&self) -> usize {
        self.words.byte_len()
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, call: Call, words: Words) {
        self.words.extend(words);
        self.calls.push((call, self.words.words().len()));
    }

    /// Adds the request that has only the key at `position`, of all those in `range`.
    pub(crate) fn push_part(&mut self, call: Call, words: Words, range: KeyRange, position: usize) {
        self.words.extend(words.slice(0..range.first));
        self.words.push(words.at(position));
        if range.companion > 0 {
            self.words.push(words.at(position + range.companion));
        }
        self.calls.push((call, self.words.words().len()));
    }

    pub(crate) fn run(&mut self, mut executor: Executor) {
        self.cancellations.drain(..).for_each(|registration| executor.cancel(&registration));
        let (words, mut start) = (self.words.words(), 0);
        for calls in self.calls.chunks_mut(MAX_REQUESTS) {
            if let ([keyspace], 2..) = (&*executor.keyspaces, calls.len()) {
                keyspace.warm(
                    calls.iter().filter_map(|(call, _)| Some((call.db.into(), call.first_key?.1))),
                );
            }
            for (call, end) in calls {
                let before = self.replies.mark();
                self.replies.protocol = call.protocol;
                let ran = executor.run(call, words.slice(start..*end), &mut self.replies);
                self.outcomes.push_back(Outcome { reply: before..self.replies.mark(), ran });
                start = *end;
            }
        }
        executor.finish(self.calls.len());
    }

    /// The outcomes, in the order in which the calls were pushed.
    #[inline]
    pub(crate) fn next_outcome(&mut self) -> Outcome {
        self.outcomes.pop_front().expect("an outcome for each call")
    }

    /// The session that went with the call whose outcome was last taken.
    pub(crate) fn take_session(&mut self) -> Box<Session> {
        let index = self.calls.len() - self.outcomes.len() - 1;
        self.calls[index].0.session.take().expect("it went with the call")
    }

    /// Empties the batch. Returns whether it is small enough to keep.
    pub(crate) fn recycle(&mut self) -> bool {
        self.may_run_long = false;
        self.words.clear();
        self.calls.clear();
        self.replies.clear();
        self.words.allocated_bytes() + self.replies.allocated_bytes() <= RETAINED_BYTES
    }
}

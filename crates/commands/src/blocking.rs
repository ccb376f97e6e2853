//! What a blocking command hands back instead of suspending.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use keyspace::{Db, Group, Millis, Slot};
use resp::{Protocol, Reply};

use crate::{Client, Error, Result};

/// Wait for any of these keys. At the timeout the reply is a null array.
pub struct Wait {
    pub timeout: Option<Duration>,
    pub watches: Vec<Watch>,
}

pub struct Watch {
    pub key: Box<[u8]>,
    /// Watches of one key with equal lanes always probe alike. The shard asks only the oldest, so
    /// a thousand idle workers cost no more than one.
    pub lane: Box<[u8]>,
    pub resume: Box<dyn Resume>,
}

/// The part of a blocked command that concerns one key.
pub trait Resume: Send {
    /// Called after each change of the key, and once on blocking. Has no effects of its own.
    fn probe(&self, db: &mut Db, key: &[u8]) -> Probe;

    /// Writes the command's whole reply, right after a probe has said `Ready`.
    fn serve(&self, db: &mut Db, key: &[u8], reply: &mut Reply) -> Result;

    /// Whether the wait ends if the key is deleted.
    fn needs_key(&self) -> bool {
        false
    }

    /// The slot of another key that serving writes to. Its shard is then held too.
    fn destination(&self) -> Option<Slot> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    /// There is something to reply with, if only an error.
    Ready,
    Idle,
    /// Probe again at this later time, even if the key hasn't changed.
    IdleUntil(Millis),
    /// The key holds another type. The client waits on, but while this lasts, a wake-up by any of
    /// its other keys gives WRONGTYPE.
    WrongType,
}

/// The right to answer one blocked command. Its shards, its timeout, CLIENT UNBLOCK and its
/// disconnection all race to claim it, and one wins.
pub struct Ticket {
    claimed: AtomicBool,
    watches: AtomicU32,
    wrong_type_keys: AtomicU32,
    rests_on: AtomicU64,
    answer: Mutex<Option<Reply>>,
    client: Arc<Client>,
    protocol: Protocol,
}

impl Ticket {
    pub fn new(client: Arc<Client>, protocol: Protocol) -> Arc<Self> {
        let (claimed, watches, wrong_type_keys, rests_on, answer) = Default::default();
        Arc::new(Self { claimed, watches, wrong_type_keys, rests_on, answer, client, protocol })
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Whoever gets `true` must see that the client is answered, unless it has gone.
    pub fn claim(&self) -> bool {
        !self.claimed.swap(true, Ordering::AcqRel)
    }

    pub fn is_claimed(&self) -> bool {
        self.claimed.load(Ordering::Acquire)
    }

    /// Records that a shard has taken on, or let go of, one of the watches.
    pub fn note_watch(&self, is_added: bool) {
        step(&self.watches, is_added);
    }

    pub fn is_watched(&self) -> bool {
        self.watches.load(Ordering::Acquire) > 0
    }

    /// Records that one of the keys has taken, or lost, a type that the command can't read.
    pub fn note_wrong_type(&self, is_wrong: bool) {
        step(&self.wrong_type_keys, is_wrong);
    }

    /// Keeps the answer from leaving before this group is committed.
    pub fn rest_on(&self, group: Group) {
        self.rests_on.fetch_max(group, Ordering::AcqRel);
    }

    pub fn rests_on(&self) -> Group {
        self.rests_on.load(Ordering::Acquire)
    }

    /// Fails while any of the keys has the wrong type.
    pub fn check_types(&self) -> Result {
        let all_right = self.wrong_type_keys.load(Ordering::Acquire) == 0;
        if all_right { Ok(()) } else { Err(Error::WRONG_TYPE) }
    }

    /// Leaves the winner's reply for the client's front end, and calls for it.
    pub fn answer(&self, write: impl FnOnce(&mut Reply) -> Result) {
        let mut reply = Reply::new(self.protocol);
        crate::respond(&mut reply, write);
        *self.answer.lock().expect("no panic") = Some(reply);
        self.client.call_front_end();
    }

    /// Ends the wait with nothing. Returns false if somebody else got there first.
    pub fn time_out(&self) -> bool {
        self.interrupt(|reply| {
            reply.null_array();
            Ok(())
        })
    }

    /// Claims and answers in one go. Returns false if somebody else got there first.
    pub fn interrupt(&self, write: impl FnOnce(&mut Reply) -> Result) -> bool {
        self.claim().then(|| self.answer(write)).is_some()
    }

    pub fn take_answer(&self) -> Option<Reply> {
        self.answer.lock().expect("no panic").take()
    }
}

fn step(counter: &AtomicU32, up: bool) {
    counter.fetch_add(if up { 1 } else { u32::MAX }, Ordering::AcqRel);
}

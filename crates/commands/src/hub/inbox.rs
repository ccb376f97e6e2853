//! The messages that wait for a client's own thread to take them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use keyspace::Group;
use resp::{Deferred, Reply};

use crate::Client;

/// A client that lets this much pile up is disconnected.
const MAX_WAITING_BYTES: usize = 32 << 20;
/// A message of this size is shared by its receivers, and copied a piece at a time as they read.
const PIECE_BYTES: usize = 64 << 10;

/// The elements of a push, already encoded. Only its header depends on the protocol.
pub(crate) struct Message {
    elements: usize,
    body: Body,
    rests_on: Group,
}

enum Body {
    Short(Vec<u8>),
    Long(Arc<Vec<u8>>),
}

impl Message {
    pub(crate) fn of(words: &[&[u8]], rests_on: Group) -> Self {
        let mut body = Reply::default();
        body.buffer().reserve(words.iter().map(|word| word.len() + 16).sum());
        words.iter().for_each(|word| body.bulk(word));
        Self::encoded(words.len(), body, rests_on)
    }

    pub(crate) fn encoded(elements: usize, mut body: Reply, rests_on: Group) -> Self {
        let bytes = std::mem::take(body.buffer());
        let body =
            if bytes.len() < PIECE_BYTES { Body::Short(bytes) } else { Body::Long(bytes.into()) };
        Self { elements, body, rests_on }
    }

    /// Returns its size.
    pub(crate) fn write(&self, reply: &mut Reply) -> usize {
        reply.push(self.elements);
        match &self.body {
            Body::Short(bytes) => {
                reply.raw(bytes);
                bytes.len()
            }
            Body::Long(bytes) => {
                reply.defer(Unsent { bytes: bytes.clone(), from: 0 });
                bytes.len()
            }
        }
    }
}

struct Unsent {
    bytes: Arc<Vec<u8>>,
    from: usize,
}

impl Deferred for Unsent {
    fn write_more(&mut self, out: &mut Reply) -> bool {
        let end = self.bytes.len().min(self.from + PIECE_BYTES);
        out.raw(&self.bytes[std::mem::replace(&mut self.from, end)..end]);
        end < self.bytes.len()
    }
}

#[derive(Default)]
struct Waiting {
    messages: Reply,
    bytes: usize,
    rests_on: Group,
}

#[derive(Default)]
pub struct Inbox {
    is_filled: AtomicBool,
    waiting: Mutex<Waiting>,
}

impl Inbox {
    #[inline]
    pub fn is_filled(&self) -> bool {
        self.is_filled.load(Ordering::Acquire)
    }

    /// Moves the messages to the end of `reply`, and returns the group that they rest on.
    pub fn take(&self, reply: &mut Reply) -> Group {
        let mut waiting = self.waiting.lock().expect("no panic");
        self.is_filled.store(false, Ordering::Release);
        let Waiting { messages, rests_on, .. } = std::mem::take(&mut *waiting);
        drop(waiting);
        reply.append(messages);
        rests_on
    }
}

impl Client {
    /// Returns whether the caller must [call the front end](Self::call_front_end).
    pub(crate) fn post(&self, message: &Message) -> bool {
        let mut waiting = self.inbox.waiting.lock().expect("no panic");
        if waiting.bytes > MAX_WAITING_BYTES {
            if !self.is_killed() {
                tracing::warn!(
                    "closing client {}, which doesn't keep up with its messages",
                    self.id
                );
                self.kill();
            }
            return false;
        }
        let is_first = waiting.bytes == 0;
        waiting.messages.protocol = self.protocol();
        waiting.bytes += message.write(&mut waiting.messages);
        waiting.rests_on = waiting.rests_on.max(message.rests_on);
        self.inbox.is_filled.store(true, Ordering::Release);
        is_first
    }
}

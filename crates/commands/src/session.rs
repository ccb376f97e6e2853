//! The state that a connection's own commands change.

use std::collections::BTreeSet;
use std::sync::Arc;

use keyspace::{Group, Millis};
use resp::Protocol;

use crate::hub::{Caller, Reads, Topic};
use crate::{Client, Node, Ticket, Transaction, Watches};

pub struct Session {
    pub client: Arc<Client>,
    /// The time at which the current command runs.
    pub now: Millis,
    pub db: usize,
    pub replies: Replies,
    /// Set to close the connection once its replies are sent.
    pub closing: bool,
    /// Set by a command whose reply comes later, from another thread.
    pub awaited: Option<Arc<Ticket>>,
    /// Its earlier commands rest on this group, and so does whatever it publishes.
    pub rests_on: Group,
    /// Whether its commands run inside a transaction or a script.
    pub is_nested: bool,
    /// Present from MULTI until EXEC.
    pub transaction: Option<Box<Transaction>>,
    pub watches: Option<Box<Watches>>,
    /// By [`Topic`].
    pub(crate) subscriptions: [BTreeSet<Arc<[u8]>>; 3],
    pub(crate) reads: Reads,
    /// Set by CLIENT CACHING, for the next command or transaction.
    pub(crate) makes_exception: bool,
}

/// What CLIENT REPLY has asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replies {
    On,
    Off,
    /// Drops this many more replies.
    Skip(u8),
}

impl Session {
    pub fn new(client: Arc<Client>) -> Self {
        Self {
            now: client.connected_at,
            client,
            db: 0,
            replies: Replies::On,
            closing: false,
            awaited: None,
            rests_on: 0,
            is_nested: false,
            transaction: None,
            watches: None,
            subscriptions: Default::default(),
            reads: Reads::Untracked,
            makes_exception: false,
        }
    }

    /// A session of the same client and database, for work that runs elsewhere.
    pub fn stand_in(&self) -> Self {
        Self { db: self.db, ..Self::new(self.client.clone()) }
    }

    /// Makes the connection wait for the returned ticket's answer. It is already claimed, so
    /// neither a timeout nor CLIENT UNBLOCK ends the wait.
    pub fn await_answer(&mut self, protocol: Protocol) -> Arc<Ticket> {
        let ticket = Ticket::new(self.client.clone(), protocol);
        ticket.claim();
        self.awaited.insert(ticket).clone()
    }

    /// Whether its commands need neither [`take_muted`](Self::take_muted) nor a caller.
    #[inline]
    pub fn is_simple(&self) -> bool {
        self.replies == Replies::On && self.reads == Reads::Untracked
    }

    /// Whether to drop the reply to the command at hand. Ask once for each command.
    #[inline]
    pub fn take_muted(&mut self) -> bool {
        let muted = self.replies != Replies::On;
        if let Replies::Skip(count) = self.replies {
            self.replies = if count > 1 { Replies::Skip(count - 1) } else { Replies::On };
        }
        muted
    }

    /// Who sends the command at hand, as far as tracking cares. Ask once for each command.
    #[inline]
    pub fn take_caller(&mut self) -> Option<Caller> {
        let caller = self.caller()?;
        self.makes_exception = false;
        Some(caller)
    }

    #[inline]
    pub(crate) fn caller(&self) -> Option<Caller> {
        let caches = match self.reads {
            Reads::Untracked => return None,
            Reads::Broadcast => false,
            Reads::OptIn => self.makes_exception,
            Reads::All | Reads::OptOut => !self.makes_exception,
        };
        Some(Caller::new(self.client.id, caches))
    }

    /// In RESP2 a subscriber can't tell replies from messages, so it may send few commands.
    #[inline]
    pub fn only_listens(&self, protocol: Protocol) -> bool {
        protocol == Protocol::Resp2 && self.subscriptions.iter().any(|topics| !topics.is_empty())
    }

    /// Brings what other connections see of this one up to date.
    pub fn show(&self) {
        let mut details = self.client.details();
        details.db = self.db;
        details.queued = self.transaction.as_ref().map(|transaction| transaction.len());
        details.watched = self.watches.as_ref().map_or(0, |watches| watches.keys().len());
    }

    /// Lets go of all that the node keeps for the connection.
    pub fn withdraw(&mut self, node: &Node) {
        (self.transaction, self.watches) = (None, None);
        for topic in Topic::ALL {
            for name in std::mem::take(&mut self.subscriptions[topic as usize]) {
                node.hub.unsubscribe(topic, &name, &self.client, || {});
            }
        }
        if self.reads != Reads::Untracked {
            node.hub.stop_tracking(self);
        }
    }
}

//! What is known about a connection: by itself, and by the rest of the node.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use keyspace::Millis;
use resp::Protocol;

use crate::Ticket;

/// The two ends of a connection.
#[derive(Clone, Copy)]
pub struct Endpoints {
    pub peer: SocketAddr,
    pub local: SocketAddr,
}

/// A connection as other threads see it.
pub struct Client {
    pub id: u64,
    pub endpoints: Endpoints,
    /// The thread that serves it.
    pub thread: usize,
    pub connected_at: Millis,
    active_at: AtomicI64,
    killed: AtomicBool,
    details: Mutex<Details>,
    call_front_end: Box<dyn Fn() + Send + Sync>,
}

#[derive(Default)]
pub struct Details {
    pub name: String,
    pub library_name: String,
    pub library_version: String,
    pub db: usize,
    pub protocol: Protocol,
    pub last_command: Option<&'static str>,
    pub commands: u64,
    pub input_bytes: usize,
    pub output_bytes: usize,
    /// Set while the client waits for keys.
    pub ticket: Option<Arc<Ticket>>,
}

impl Details {
    pub fn is_blocked(&self) -> bool {
        self.ticket.as_ref().is_some_and(|ticket| !ticket.is_claimed())
    }
}

impl Client {
    pub fn new(
        id: u64,
        endpoints: Endpoints,
        thread: usize,
        now: Millis,
        call_front_end: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        Self {
            id,
            endpoints,
            thread,
            connected_at: now,
            active_at: AtomicI64::new(now),
            killed: AtomicBool::new(false),
            details: Mutex::default(),
            call_front_end: Box::new(call_front_end),
        }
    }

    pub fn details(&self) -> MutexGuard<'_, Details> {
        self.details.lock().expect("no panic")
    }

    pub fn active_at(&self) -> Millis {
        self.active_at.load(Ordering::Relaxed)
    }

    pub fn mark_active(&self, now: Millis) {
        self.active_at.store(now, Ordering::Relaxed);
    }

    /// Has the connection's own thread look at it again.
    pub fn call_front_end(&self) {
        (self.call_front_end)();
    }

    /// Ends the connection. From now on it is handed nothing that it waits for.
    pub fn kill(&self) {
        self.killed.store(true, Ordering::Release);
        if let Some(ticket) = &self.details().ticket {
            ticket.claim();
        }
        self.call_front_end();
    }

    pub fn is_killed(&self) -> bool {
        self.killed.load(Ordering::Acquire)
    }
}

/// The state that a connection's own commands change.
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
        let now = client.connected_at;
        Self { client, now, db: 0, replies: Replies::On, closing: false, awaited: None }
    }

    /// Makes the connection wait for the returned ticket's answer. It is already claimed, so
    /// neither a timeout nor CLIENT UNBLOCK ends the wait.
    pub fn await_answer(&mut self, protocol: Protocol) -> Arc<Ticket> {
        let ticket = Ticket::new(self.client.clone(), protocol);
        ticket.claim();
        self.awaited.insert(ticket).clone()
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
}

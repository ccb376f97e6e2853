//! What the rest of the node knows about a connection.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use keyspace::Millis;
use resp::Protocol;

use crate::Ticket;
use crate::hub::{Inbox, Tracking};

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
    pub inbox: Inbox,
    speaks_resp3: AtomicBool,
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
    /// The commands since MULTI, the watched keys, and the subscriptions by topic.
    pub queued: Option<usize>,
    pub watched: usize,
    pub subscriptions: [usize; 3],
    pub tracking: Option<Tracking>,
    pub is_spared: bool,
    pub leaves_no_trace: bool,
    pub last_command: Option<&'static str>,
    pub commands: u64,
    pub input_bytes: usize,
    pub output_bytes: usize,
    /// Set while the client waits for keys.
    pub ticket: Option<Arc<Ticket>>,
}

impl Details {
    pub fn is_subscriber(&self) -> bool {
        self.subscriptions != [0; 3]
    }

    /// Who gets its invalidations: another client, 0 for itself, or -1 for nobody.
    pub fn redirect(&self) -> i64 {
        self.tracking.as_ref().map_or(-1, |tracking| tracking.redirect.unwrap_or(0) as i64)
    }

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
            inbox: Inbox::default(),
            speaks_resp3: AtomicBool::new(false),
            killed: AtomicBool::new(false),
            details: Mutex::default(),
            call_front_end: Box::new(call_front_end),
        }
    }

    pub fn details(&self) -> MutexGuard<'_, Details> {
        self.details.lock().expect("no panic")
    }

    pub fn protocol(&self) -> Protocol {
        if self.speaks_resp3.load(Ordering::Acquire) { Protocol::Resp3 } else { Protocol::Resp2 }
    }

    pub fn set_protocol(&self, protocol: Protocol) {
        self.speaks_resp3.store(protocol == Protocol::Resp3, Ordering::Release);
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

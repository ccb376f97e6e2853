//! Tells clients when a key that they may have cached has changed.
//!
//! A key is remembered while its shard is held for the read, and invalidated while it is held for
//! the write, so no change slips between the two.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU64;
use std::sync::RwLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use dashmap::DashMap;
use keyspace::{Group, Notice};
use resp::{Protocol, Reply, Words};

use super::{Hub, Message};
use crate::{Flag, Node, Registered, Session};

/// Which of a connection's reads are remembered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reads {
    Untracked,
    All,
    OptIn,
    OptOut,
    /// None: it hears of all keys with its prefixes.
    Broadcast,
}

/// How a client wants to be told.
#[derive(Clone, Default)]
pub struct Tracking {
    pub redirect: Option<u64>,
    pub is_redirect_broken: bool,
    pub skips_own_writes: bool,
    /// Empty unless it hears broadcasts.
    pub prefixes: BTreeSet<Box<[u8]>>,
}

/// The tracking client behind a command, and whether it caches what that reads.
#[derive(Clone, Copy)]
pub struct Caller(NonZeroU64);

impl Caller {
    pub(crate) fn new(client: u64, caches: bool) -> Self {
        Self(NonZeroU64::new(client << 1 | u64::from(caches)).expect("clients count from 1"))
    }

    fn client(self) -> u64 {
        self.0.get() >> 1
    }

    /// A script's reads are those of the commands that it calls.
    pub fn caches_reply_of(self, command: &Registered) -> bool {
        self.0.get() & 1 == 1 && command.command.has(Flag::Readonly) && !command.nests
    }
}

#[derive(Default)]
pub struct Tracker {
    /// The clients that have read each key since it last changed, in any database.
    readers: DashMap<Box<[u8]>, BTreeSet<u64>>,
    key_count: AtomicUsize,
    /// Past this, keys are invalidated to make room. 0 is no limit.
    pub max_keys: AtomicUsize,
    prefixes: RwLock<BTreeMap<Box<[u8]>, BTreeSet<u64>>>,
}

impl Hub {
    /// Starts tracking, or adds to it.
    pub(crate) fn track(&self, session: &mut Session, reads: Reads, mut tracking: Tracking) {
        let mut prefixes = self.tracker.prefixes.write().expect("no panic");
        for prefix in &tracking.prefixes {
            prefixes.entry(prefix.clone()).or_default().insert(session.client.id);
        }
        drop(prefixes);
        let mut details = session.client.details();
        tracking.prefixes.extend(details.tracking.take().into_iter().flat_map(|old| old.prefixes));
        details.tracking = Some(tracking);
        drop(details);
        if std::mem::replace(&mut session.reads, reads) == Reads::Untracked {
            self.change(|state| state.tracking_clients += 1);
        }
    }

    pub(crate) fn stop_tracking(&self, session: &mut Session) {
        let Some(tracking) = session.client.details().tracking.take() else { return };
        (session.reads, session.makes_exception) = (Reads::Untracked, false);
        let mut prefixes = self.tracker.prefixes.write().expect("no panic");
        for prefix in tracking.prefixes {
            if prefixes
                .get_mut(&prefix)
                .is_some_and(|ids| ids.remove(&session.client.id) && ids.is_empty())
            {
                prefixes.remove(&prefix);
            }
        }
        drop(prefixes);
        self.change(|state| {
            state.tracking_clients -= 1;
            // The shards now stop reporting changes, so nothing else would empty the table.
            if state.tracking_clients == 0 {
                self.tracker.forget_all();
            }
        });
    }

    /// Follows a command whose reply is cached, while its shards are still held.
    #[cold]
    pub fn note_reads(&self, node: &Node, caller: Caller, command: &Registered, words: Words) {
        for position in command.key_ranges(words).flat_map(|range| range.positions()) {
            self.tracker.remember(node, words.at(position), caller.client());
        }
    }
}

impl Tracker {
    /// The numbers of keys, of their readers, and of prefixes.
    pub(crate) fn sizes(&self) -> [usize; 3] {
        let readers = self.readers.iter().map(|entry| entry.value().len()).sum();
        [self.readers.len(), readers, self.prefixes.read().expect("no panic").len()]
    }

    fn remember(&self, node: &Node, key: &[u8], client: u64) {
        let mut readers = self.readers.entry(key.into()).or_default();
        self.key_count.fetch_add(readers.is_empty().into(), Ordering::Relaxed);
        readers.insert(client);
        drop(readers);
        self.make_room(node);
    }

    /// Invalidates keys until they are within the limit.
    pub fn make_room(&self, node: &Node) {
        let max_keys = self.max_keys.load(Ordering::Relaxed);
        let excess = self.key_count.load(Ordering::Relaxed).saturating_sub(max_keys);
        if max_keys > 0 && excess > 0 {
            // Each search starts at the same place, so it had better take many.
            let keys = self.readers.iter().take(excess + max_keys / 1024);
            let keys: Vec<_> = keys.map(|entry| entry.key().clone()).collect();
            keys.iter().for_each(|key| self.forget(node, key, None, 0));
        }
    }

    fn forget_all(&self) {
        self.readers.retain(|_, _| {
            self.key_count.fetch_sub(1, Ordering::Relaxed);
            false
        });
        self.readers.shrink_to_fit();
    }

    fn forget(&self, node: &Node, key: &[u8], writer: Option<Caller>, rests_on: Group) {
        if let Some((_, readers)) = self.readers.remove(key) {
            self.key_count.fetch_sub(1, Ordering::Relaxed);
            readers.into_iter().for_each(|id| tell(node, id, Stale::Read(key), writer, rests_on));
        }
    }

    pub(super) fn invalidate(
        &self,
        node: &Node,
        changes: &[Notice],
        writer: Option<Caller>,
        rests_on: Group,
    ) {
        for change in changes {
            match &change.key {
                Some(key) => self.forget(node, key, writer, rests_on),
                None => {
                    self.forget_all();
                    node.client_list()
                        .iter()
                        .for_each(|c| tell(node, c.id, Stale::All, None, rests_on));
                }
            }
        }
        for (prefix, clients) in self.prefixes.read().expect("no panic").iter() {
            let keys = changes.iter().filter_map(|change| change.key.as_deref());
            let keys: BTreeSet<_> = keys.filter(|key| key.starts_with(prefix)).collect();
            for &id in clients.iter().filter(|_| !keys.is_empty()) {
                tell(node, id, Stale::Broadcast(&keys), writer, rests_on);
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Stale<'a> {
    Read(&'a [u8]),
    Broadcast(&'a BTreeSet<&'a [u8]>),
    All,
}

fn tell(node: &Node, id: u64, stale: Stale, writer: Option<Caller>, rests_on: Group) {
    let Some(client) = node.client(id) else { return };
    let (redirect, is_wanted) = match &client.details().tracking {
        Some(tracking) => {
            let is_own = tracking.skips_own_writes && writer.is_some_and(|w| w.client() == id);
            // It may have read the key before it turned to broadcasts.
            let is_outdated = matches!(stale, Stale::Read(_)) && !tracking.prefixes.is_empty();
            (tracking.redirect, !is_own && !is_outdated)
        }
        None => return,
    };
    if !is_wanted {
        return;
    }
    let target = redirect.map_or(Some(client.clone()), |other| node.client(other));
    let receiver = target.as_ref().unwrap_or(&client);
    let mut body = Reply::new(receiver.protocol());
    if target.is_none() {
        client
            .details()
            .tracking
            .iter_mut()
            .for_each(|tracking| tracking.is_redirect_broken = true);
    }
    let head: &[&str] = match receiver.protocol() {
        Protocol::Resp3 if target.is_none() => &["tracking-redir-broken"],
        Protocol::Resp3 => &["invalidate"],
        _ if redirect.is_some() && target.is_some() && receiver.details().is_subscriber() => {
            &["message", "__redis__:invalidate"]
        }
        // RESP2 has no way to tell it.
        Protocol::Resp2 => return,
    };
    head.iter().for_each(|word| body.bulk(word));
    match (stale, redirect.filter(|_| target.is_none())) {
        (_, Some(gone)) => body.integer(gone as i64),
        (Stale::All, _) => body.null(),
        (Stale::Read(key), _) => {
            body.array(1);
            body.bulk(key);
        }
        (Stale::Broadcast(keys), _) => {
            body.array(keys.len());
            keys.iter().for_each(|key| body.bulk(key));
        }
    }
    if receiver.post(&Message::encoded(head.len() + 1, body, rests_on)) {
        receiver.call_front_end();
    }
}

//! What reaches clients unasked: published messages, keyspace events and cache invalidations.
//!
//! Messages are put into their subscribers' inboxes under one lock, so all see them in one order.
//! Each carries the journal group that it rests on, and leaves the node once that is committed.

mod events;
mod inbox;
mod tracking;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use keyspace::{Audience, Classes, Db, Group};
use smallvec::SmallVec;

use crate::{Client, Node, glob};
pub use events::EventFlags;
pub use inbox::Inbox;
pub(crate) use inbox::Message;
pub use tracking::{Caller, Reads, Tracking};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    Channel,
    Pattern,
    ShardChannel,
}

impl Topic {
    pub const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::ShardChannel];
}

type Subscribers = HashMap<Arc<[u8]>, BTreeMap<u64, Arc<Client>>, ahash::RandomState>;
/// The clients whose threads must be told of a message, once no lock is held.
type Callees = SmallVec<[Arc<Client>; 4]>;

#[derive(Default)]
struct State {
    /// By [`Topic`].
    topics: [Subscribers; 3],
    flags: EventFlags,
    tracking_clients: usize,
}

#[derive(Default)]
pub struct Hub {
    state: Mutex<State>,
    /// The number of topics with subscribers. Publishing to none takes no lock.
    topic_count: AtomicUsize,
    pub audience: Arc<Audience>,
    pub tracker: tracking::Tracker,
}

impl Hub {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no panic")
    }

    /// Changes the state, and with it what the shards report.
    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state();
        change(&mut state);
        let topic_count = state.topics.iter().map(Subscribers::len).sum();
        self.topic_count.store(topic_count, Ordering::Release);
        let events = if topic_count > 0 { state.flags.classes() } else { Classes::default() };
        let changes =
            if state.tracking_clients > 0 { Classes::CHANGES } else { Classes::default() };
        self.audience.set_classes(Classes(events.0 | changes.0));
    }

    pub fn set_event_flags(&self, flags: EventFlags) {
        self.change(|state| state.flags = flags);
    }

    /// Whether somebody may hear keyspace events, and so see the order of a pipeline's commands.
    #[inline]
    pub fn has_listeners(&self) -> bool {
        self.audience.classes().meets(Classes(!Classes::CHANGES.0))
    }

    /// `confirm` runs before any message can follow.
    pub(crate) fn subscribe(
        &self,
        topic: Topic,
        name: &Arc<[u8]>,
        client: &Arc<Client>,
        confirm: impl FnOnce(),
    ) {
        self.change(|state| {
            let subscribers = state.topics[topic as usize].entry(name.clone()).or_default();
            if subscribers.insert(client.id, client.clone()).is_none() {
                client.details().subscriptions[topic as usize] += 1;
            }
            confirm();
        });
    }

    /// `confirm` runs after the last message.
    pub(crate) fn unsubscribe(
        &self,
        topic: Topic,
        name: &[u8],
        client: &Client,
        confirm: impl FnOnce(),
    ) {
        self.change(|state| {
            let topics = &mut state.topics[topic as usize];
            if let Some(subscribers) = topics.get_mut(name)
                && subscribers.remove(&client.id).is_some()
            {
                client.details().subscriptions[topic as usize] -= 1;
                if subscribers.is_empty() {
                    topics.remove(name);
                }
            }
            confirm();
        });
    }

    pub(crate) fn names(&self, topic: Topic) -> Vec<Arc<[u8]>> {
        self.state().topics[topic as usize].keys().cloned().collect()
    }

    pub(crate) fn count_names(&self, topic: Topic) -> usize {
        self.state().topics[topic as usize].len()
    }

    pub(crate) fn count_subscribers(&self, topic: Topic, name: &[u8]) -> usize {
        self.state().topics[topic as usize].get(name).map_or(0, BTreeMap::len)
    }

    /// Returns how many subscriptions the message has reached.
    pub(crate) fn publish(
        &self,
        topic: Topic,
        channel: &[u8],
        text: &[u8],
        rests_on: Group,
    ) -> usize {
        if self.topic_count.load(Ordering::Acquire) == 0 {
            return 0;
        }
        let mut callees = Callees::new();
        let count = self.state().publish(topic, channel, text, rests_on, &mut callees);
        callees.iter().for_each(|client| client.call_front_end());
        count
    }

    /// Passes on what the held shards have noted. They must still be held, which keeps the order.
    #[cold]
    pub fn deliver(&self, node: &Node, db: &mut Db, caller: Option<Caller>) {
        let mut notices = Vec::new();
        db.keyspaces().for_each(|keyspace| notices.append(&mut keyspace.observers.notices));
        if notices.is_empty() {
            return;
        }
        notices.sort_by_key(|notice| notice.serial);
        let (rests_on, mut callees) = (db.rest_on_present(), Callees::new());
        if notices.iter().any(|notice| notice.event.is_some()) {
            let state = self.state();
            notices.iter().for_each(|notice| state.publish_event(notice, rests_on, &mut callees));
        }
        callees.iter().for_each(|client| client.call_front_end());
        notices.retain(|notice| notice.is_change);
        self.tracker.invalidate(node, &notices, caller, rests_on);
    }
}

impl State {
    fn publish(
        &self,
        topic: Topic,
        channel: &[u8],
        text: &[u8],
        rests_on: Group,
        callees: &mut Callees,
    ) -> usize {
        let mut send = |subscribers: &BTreeMap<u64, Arc<Client>>, words: &[&[u8]]| {
            let message = Message::of(words, rests_on);
            callees.extend(subscribers.values().filter(|client| client.post(&message)).cloned());
            subscribers.len()
        };
        let kind: &[u8] = if topic == Topic::Channel { b"message" } else { b"smessage" };
        let named = self.topics[topic as usize].get(channel);
        let mut count = named.map_or(0, |subscribers| send(subscribers, &[kind, channel, text]));
        for (pattern, subscribers) in &self.topics[Topic::Pattern as usize] {
            if topic == Topic::Channel && glob::matches(pattern, channel) {
                count += send(subscribers, &[b"pmessage", pattern, channel, text]);
            }
        }
        count
    }
}

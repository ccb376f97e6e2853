//! A consumer group: how far it has read, its consumers, and what they have yet to acknowledge.

use std::ops::ControlFlow;

use collections::SortedMap;

use crate::name::Name;
use crate::{Cursor, EntryId, Log, Owner, PendingList};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub last_delivered: EntryId,
    /// How many entries had ever been added up to `last_delivered`, if that is known.
    pub entries_read: Option<u64>,
}

/// Times are Unix milliseconds.
#[derive(Clone, Copy, Debug)]
pub struct Consumer {
    pub owner: Owner,
    pub seen_at: i64,
    /// When it last took on a pending entry.
    pub active_at: Option<i64>,
}

/// A consumer calling at some time. It joins the group if it is new.
#[derive(Clone, Copy, Debug)]
pub struct Visit<'a> {
    pub consumer: &'a [u8],
    pub at: i64,
}

/// The `count` entries that follow a group's position, of which `last` is the last.
#[derive(Debug)]
pub struct Delivery {
    pub count: usize,
    pub last: EntryId,
    /// Whether they stay pending until they are acknowledged.
    pub needs_ack: bool,
    /// Where the reply's walk ended. Only a hint.
    pub cursor: Cursor,
}

/// An entry that changes hands, with its new number of deliveries.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub id: EntryId,
    pub deliveries: u64,
}

#[derive(Clone, Default)]
pub struct Group {
    pub(crate) position: Position,
    pub(crate) pending: PendingList,
    cursor: Cursor,
    consumers: SortedMap<Name, Consumer>,
    names: SortedMap<Owner, Name>,
    last_owner: Owner,
}

impl Group {
    #[inline]
    pub fn position(&self) -> Position {
        self.position
    }

    #[inline]
    pub fn pending(&self) -> &PendingList {
        &self.pending
    }

    /// Speeds up a walk that starts after the last delivered entry.
    #[inline]
    pub fn cursor(&self) -> Cursor {
        self.cursor.clone()
    }

    pub fn consumer(&self, name: &[u8]) -> Option<&Consumer> {
        self.consumers.get(name)
    }

    pub fn consumer_count(&self) -> usize {
        self.consumers.len()
    }

    /// In order of name.
    pub fn consumers(&self) -> impl Iterator<Item = (&[u8], &Consumer)> {
        self.consumers.iter().map(|(name, consumer)| (&**name, consumer))
    }

    pub fn has_owner(&self, owner: Owner) -> bool {
        self.names.contains_key(&owner)
    }

    /// Empty for [`Owner::NOBODY`].
    pub fn name_of(&self, owner: Owner) -> &[u8] {
        self.names.get(&owner).map_or(&[], |name| name)
    }

    /// Roughly how many things freeing the group would take.
    pub fn item_count(&self) -> usize {
        1 + self.pending.len() + self.consumers.len()
    }

    #[inline]
    pub(crate) fn admit(&mut self, visit: Visit, is_active: bool) -> Owner {
        let (seen_at, active_at) = (visit.at, is_active.then_some(visit.at));
        if let Some(consumer) = self.consumers.get_mut(visit.consumer) {
            consumer.seen_at = seen_at;
            consumer.active_at = active_at.or(consumer.active_at);
            return consumer.owner;
        }
        let owner = Owner(self.last_owner.0 + 1);
        self.add_consumer(visit.consumer, Consumer { owner, seen_at, active_at });
        owner
    }

    /// Both its name and its number must be new.
    pub(crate) fn add_consumer(&mut self, name: &[u8], consumer: Consumer) {
        let name = Name::from(name);
        self.last_owner = self.last_owner.max(consumer.owner);
        self.names.insert(consumer.owner, name.clone());
        self.consumers.insert(name, consumer);
    }

    /// Its pending entries go with it.
    pub(crate) fn remove_consumer(&mut self, name: &[u8]) {
        let Some(Consumer { owner, .. }) = self.consumers.remove(name) else { return };
        self.names.remove(&owner);
        for pending in self.pending.clone().owned_by(owner, EntryId::MIN) {
            self.pending.remove(pending.id);
        }
    }

    #[inline]
    pub(crate) fn deliver(&mut self, log: &Log, visit: Visit, delivery: &Delivery) {
        let owner = self.admit(visit, delivery.needs_ack);
        if delivery.needs_ack && delivery.count == 1 {
            self.pending.put(delivery.last, owner, visit.at, 1);
        } else if delivery.needs_ack {
            let first = self.position.last_delivered.next().expect("entries follow it");
            log.walk(first..=delivery.last, &mut self.cursor, |entry| {
                self.pending.put(entry.id(), owner, visit.at, 1);
                ControlFlow::<()>::Continue(())
            });
        }
        self.position.last_delivered = delivery.last;
        self.cursor = delivery.cursor.clone();
    }
}

//! Applies records that were read back. Nothing in them is trusted, and no clock is consulted.

use resp::MAX_BULK_BYTES;
use stream::{EntryId, Group, Owner, Stream};

use crate::entry::Detached;
use crate::record::{BadRecord, Change, Record, Scope, Scratch};
use crate::{
    Address, Effect, Entry, GroupEffect, Keyspace, Millis, Slot, StreamEffect, TokenEffect,
};
use collections::KeyHash;

/// Counts stay far enough below overflow to be counted on.
const MAX_COUNT: u64 = u64::MAX - (1 << 60);

/// A value on its way to the shard of its new key.
pub struct Moving(Detached, Option<Millis>);

impl Keyspace {
    /// Applies a record whose scope is one of this shard's slots, or all slots.
    #[inline]
    pub fn replay(&mut self, record: &Record, scratch: &mut Scratch) -> Result<(), BadRecord> {
        match (record.scope, record.decode(scratch)?) {
            (Scope::Slot(slot), (key, Change::Effect(effect))) => {
                let mut entry = self.open_timeless(record.db(), key, slot);
                effect.fits(&entry).then(|| entry.apply(effect)).ok_or(BadRecord)?;
            }
            (_, (_, Change::Flush)) => self.flush(record.db()),
            (_, (_, Change::Swap(other))) => self.swap(record.db(), other),
            (_, (name, Change::Library(source))) => self.set_library(name, source),
            _ => return Err(BadRecord),
        }
        self.garbage.clear();
        Ok(())
    }

    /// Applies a record of any scope, to a keyspace that has all slots.
    pub fn replay_alone(
        &mut self,
        record: &Record,
        scratch: &mut Scratch,
    ) -> Result<(), BadRecord> {
        if let Scope::Transfer { .. } = record.scope {
            let moving = self.replay_departure(record)?;
            return self.replay_arrival(record, moving);
        }
        self.replay(record, scratch)
    }

    /// The first half of a transfer, on the shard of the old key.
    pub fn replay_departure(&mut self, record: &Record) -> Result<Moving, BadRecord> {
        let mut scratch = Scratch::default();
        let (key, change) = record.decode(&mut scratch)?;
        let mut entry = self.open_timeless(record.db(), key, Slot::of(key));
        let found = if let Change::Rename(_) = change { entry.take() } else { entry.copy() };
        let (value, deadline) = found.ok_or(BadRecord)?;
        Ok(Moving(value, deadline))
    }

    /// The second half of a transfer, on the shard of the new key.
    pub fn replay_arrival(&mut self, record: &Record, moving: Moving) -> Result<(), BadRecord> {
        let mut scratch = Scratch::default();
        let (key, db) = match record.decode(&mut scratch)?.1 {
            Change::Rename(key) => (key, record.db()),
            Change::Copy(key, db) => (key, db),
            _ => return Err(BadRecord),
        };
        self.open_timeless(db, key, Slot::of(key)).put(&moving.0, moving.1);
        self.garbage.clear();
        Ok(())
    }

    #[inline]
    fn open_timeless<'a>(&'a mut self, db: usize, key: &'a [u8], slot: Slot) -> Entry<'a> {
        Entry::open(self, db, key, Address { slot, hash: KeyHash::of(key) })
    }
}

impl Effect<'_> {
    /// Whether a handler could have applied this to the key as it is.
    #[inline]
    fn fits(&self, entry: &Entry) -> bool {
        match self {
            Self::Set { .. } | Self::Delete => true,
            Self::Overwrite { offset, bytes } => {
                entry.string().is_ok() && offset.saturating_add(bytes.len()) <= MAX_BULK_BYTES
            }
            Self::Splice { offset, removed, bytes } => entry.string().is_ok_and(|text| {
                let kept = text.and_then(|text| text.len().checked_sub(*removed));
                kept.is_some_and(|kept| *offset <= kept && kept + bytes.len() <= MAX_BULK_BYTES)
            }),
            Self::Expire(_) => entry.exists(),
            Self::Stream(effect) => match entry.stream() {
                Ok(Some(stream)) => effect.fits(stream),
                Ok(None) => effect.fits(&Stream::default()),
                Err(_) => false,
            },
            Self::List(effect) => entry.admits(*effect),
            Self::Hash(effect) => entry.admits(*effect),
            Self::Members(effect) => entry.admits(*effect),
            Self::SortedSet(effect) => entry.admits(*effect),
        }
    }
}

impl StreamEffect<'_> {
    /// Whether this keeps the stream's invariants. Loaders check it before they apply an effect.
    pub fn fits(&self, stream: &Stream) -> bool {
        let (log, counters) = (stream.log(), stream.counters());
        match self {
            Self::Append { id, fields, token, .. } => {
                *id > counters.last_id
                    && !fields.is_empty()
                    && fields.len().is_multiple_of(2)
                    && token.is_none_or(|token| stream.tokens().get(token).is_none())
            }
            Self::Trim(_) | Self::Delete(_) | Self::DropReferences(_) => true,
            Self::SetCounters(new) => {
                log.last_id() <= Some(new.last_id)
                    && (log.len() as u64..=MAX_COUNT).contains(&new.entries_added)
            }
            Self::LoadBlock(block, deleted) => {
                log.check_block(block, deleted).is_ok_and(|(count, last_id)| {
                    block.first_id() > EntryId::MIN
                        && last_id <= counters.last_id
                        && (log.len() + count) as u64 <= counters.entries_added
                })
            }
            Self::Group(_, GroupEffect::Place(position)) => {
                position.entries_read <= Some(MAX_COUNT)
            }
            Self::Group(name, effect) => stream.group(name).is_some_and(|g| effect.fits(stream, g)),
            Self::Tokens(effect) => match effect {
                TokenEffect::Record(token, _) => stream.tokens().get(*token).is_none(),
                TokenEffect::SetWindow(window) => window.tokens > 0,
                TokenEffect::LoadCounts { added, duplicates } => {
                    (stream.tokens().added()..=MAX_COUNT).contains(added)
                        && *duplicates <= MAX_COUNT
                }
                TokenEffect::CountDuplicate | TokenEffect::Expire(_) => true,
            },
        }
    }
}

impl GroupEffect<'_> {
    fn fits(&self, stream: &Stream, group: &Group) -> bool {
        let is_count = |count: u64| i64::try_from(count).is_ok();
        match self {
            Self::Deliver(_, delivery) => {
                (1..=stream.log().len()).contains(&delivery.count)
                    && group.position().last_delivered < delivery.last
                    && Some(delivery.last) <= stream.log().last_id()
            }
            Self::Assign { claims, .. } => claims.iter().all(|claim| is_count(claim.deliveries)),
            Self::Release(claim) => is_count(claim.deliveries),
            Self::LoadConsumer(name, state) => {
                (1..=MAX_COUNT).contains(&state.owner.0)
                    && !group.has_owner(state.owner)
                    && group.consumer(name).is_none()
            }
            Self::LoadPending(entries) => {
                let mut last: Option<EntryId> = group.pending().last_id();
                entries.iter().all(|entry| {
                    let is_owned = match entry.owner {
                        Owner::NOBODY => entry.delivered_at == 0,
                        owner => group.has_owner(owner) && entry.delivered_at >= 0,
                    };
                    let is_next = last.replace(entry.id) < Some(entry.id);
                    is_owned && is_next && is_count(entry.deliveries) && entry.turn <= MAX_COUNT
                })
            }
            _ => true,
        }
    }
}

//! A stream: its entries, its consumer groups and its producers' tokens.
//!
//! Every change is a function of the stream and its arguments alone, so a replay repeats it. A
//! method that changes a group expects the group to exist.

#[cfg(test)]
mod tests;
mod trim;

use collections::SortedMap;

use crate::log::{Block, Marks};
use crate::name::Name;
use crate::{
    Claim, Consumer, Delivery, EntryId, Group, Log, Owner, Pending, Position, Tokens, Visit,
};
use trim::{Needs, Sweep};
pub use trim::{References, Threshold, Trim};

/// Groups whose sizes [`Stream::item_count`] adds up. More than that are many by themselves.
const COUNTED_GROUPS: usize = 64;

static NO_TOKENS: Tokens = Tokens::NONE;

/// What a stream remembers of entries that may be gone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub last_id: EntryId,
    /// The highest ID that was deleted other than by trimming.
    pub max_deleted_id: EntryId,
    pub entries_added: u64,
}

/// A clone shares all but the log's tail.
#[derive(Clone, Default)]
pub struct Stream {
    log: Log,
    counters: Counters,
    groups: SortedMap<Name, Group, Needs>,
    tokens: Option<Box<Tokens>>,
    sweep: Option<Box<Sweep>>,
}

impl Stream {
    #[inline]
    pub fn log(&self) -> &Log {
        &self.log
    }

    #[inline]
    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    /// Starts to load the end of the log into the cache.
    #[inline]
    pub fn warm(&self) {
        self.log.warm();
    }

    pub fn tokens(&self) -> &Tokens {
        self.tokens.as_deref().unwrap_or(&NO_TOKENS)
    }

    pub fn tokens_mut(&mut self) -> &mut Tokens {
        self.tokens.get_or_insert_with(|| Box::new(Tokens::NONE))
    }

    #[inline]
    pub fn group(&self, name: &[u8]) -> Option<&Group> {
        self.groups.get(name)
    }

    pub fn group_count(&self) -> usize {
        self.groups.len()
    }

    /// In order of name.
    pub fn groups(&self) -> impl Iterator<Item = (&[u8], &Group)> {
        self.groups.iter().map(|(name, group)| (&**name, group))
    }

    /// Roughly how many things freeing the stream would take.
    pub fn item_count(&self) -> u64 {
        if self.groups.len() > COUNTED_GROUPS {
            return u64::MAX;
        }
        let in_groups: usize = self.groups().map(|(_, group)| group.item_count()).sum();
        (self.log.len() + in_groups + self.tokens().remembered()) as u64
    }

    /// The Unix time in milliseconds after which the stream has something to tidy up.
    #[inline]
    pub fn upkeep_due(&self) -> Option<i64> {
        self.tokens.as_ref()?.expiry_due()
    }

    #[inline]
    pub fn has_entries_after(&self, id: EntryId) -> bool {
        self.log.last_id().is_some_and(|last| last > id)
    }

    /// The group's pending entries that still exist and were delivered at `latest` or before, the
    /// longest idle first.
    pub fn claimable(&self, group: &Group, latest: i64) -> impl Iterator<Item = Pending> {
        group.pending.longest_idle(latest).filter(|pending| self.log.contains(pending.id))
    }

    /// Whether [`skip_deleted`](Self::skip_deleted) has work to do.
    pub fn has_deleted_to_skip(&self, group: &Group) -> bool {
        group.pending.next_to_skip().is_some_and(|id| is_gone(&self.log, &self.counters, id))
    }

    /// `id` must be above the last ID.
    #[inline]
    pub fn append<'a>(
        &mut self,
        id: EntryId,
        words: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
    ) {
        self.log.append(id, words);
        self.counters.last_id = id;
        self.counters.entries_added += 1;
    }

    /// Returns whether the entry existed.
    pub fn delete(&mut self, id: EntryId) -> bool {
        let existed = self.log.delete(id);
        if existed {
            self.counters.max_deleted_id = self.counters.max_deleted_id.max(id);
        }
        existed
    }

    /// The last ID must not be below the last entry's.
    pub fn set_counters(&mut self, counters: Counters) {
        if counters.last_id < self.counters.last_id {
            // The IDs of entries that are gone may now be used again.
            self.sweep = None;
            for (name, _) in self.groups.clone().iter() {
                self.change_group(name, |group| group.pending.unskip_from(counters.last_id));
            }
        }
        self.counters = counters;
    }

    /// Creates the group if it is new.
    pub fn place_group(&mut self, name: &[u8], position: Position) {
        self.sweep = None;
        if !self.groups.contains_key(name) {
            self.groups.insert(name.into(), Group::default());
        }
        self.change_group(name, |group| group.position = position);
    }

    pub fn remove_group(&mut self, name: &[u8]) {
        self.sweep = None;
        self.groups.remove(name);
    }

    pub fn see_consumer(&mut self, group: &[u8], visit: Visit) {
        self.change_group(group, |group| group.admit(visit, false));
    }

    pub fn remove_consumer(&mut self, group: &[u8], consumer: &[u8]) {
        self.sweep = None;
        self.change_group(group, |group| group.remove_consumer(consumer));
    }

    #[inline]
    pub fn deliver(&mut self, group: &[u8], visit: Visit, delivery: &Delivery) {
        let Self { log, counters, groups, .. } = self;
        change_group(groups, group, |group| {
            group.position.entries_read = entries_read(log, counters, group.position, delivery);
            group.deliver(log, visit, delivery);
        });
    }

    /// Makes entries pending for a consumer, whether or not they were pending before.
    pub fn assign(
        &mut self,
        group: &[u8],
        visit: Visit,
        claims: &[Claim],
        delivered_at: i64,
        is_active: bool,
    ) {
        self.change_group(group, |group| {
            let owner = group.admit(visit, is_active);
            for claim in claims {
                group.pending.put(claim.id, owner, delivered_at, claim.deliveries);
            }
        });
    }

    /// Makes an entry pending for nobody.
    pub fn release(&mut self, group: &[u8], Claim { id, deliveries }: Claim) {
        self.change_group(group, |group| group.pending.put(id, Owner::NOBODY, 0, deliveries));
    }

    /// Returns how many of the entries were pending.
    #[inline]
    pub fn acknowledge(&mut self, group: &[u8], ids: &[EntryId]) -> usize {
        let Self { groups, sweep, .. } = self;
        change_group(groups, group, |group| {
            let removed = ids.iter().filter(|&&id| group.pending.remove(id));
            removed.inspect(|&&id| sweep.iter_mut().for_each(|sweep| sweep.note_ack(id))).count()
        })
    }

    /// Spares later searches for claimable entries the deleted ones that they would meet first.
    /// Changes no reply.
    pub fn skip_deleted(&mut self, group: &[u8]) {
        let Self { log, counters, groups, .. } = self;
        change_group(groups, group, |group| {
            group.pending.skip_while(|id| is_gone(log, counters, id));
        });
    }

    /// Adds saved entries, which [`Log::check_block`] has accepted. The counters must cover them.
    pub fn load_block(&mut self, block: Block, deleted: Marks) {
        self.log.append_block(block, deleted).expect("a checked block");
    }

    /// Adds a saved consumer, whose name and number are both new.
    pub fn load_consumer(&mut self, group: &[u8], name: &[u8], consumer: Consumer) {
        self.change_group(group, |group| group.add_consumer(name, consumer));
    }

    /// Adds saved pending entries, in order of ID, whose owners exist.
    pub fn load_pending(&mut self, group: &[u8], entries: &[Pending]) {
        self.change_group(group, |group| {
            entries.iter().for_each(|entry| group.pending.load(*entry))
        });
    }

    fn change_group<R>(&mut self, name: &[u8], change: impl FnOnce(&mut Group) -> R) -> R {
        change_group(&mut self.groups, name, change)
    }
}

#[inline]
fn change_group<R>(
    groups: &mut SortedMap<Name, Group, Needs>,
    name: &[u8],
    change: impl FnOnce(&mut Group) -> R,
) -> R {
    groups.update(name, change).expect("the group exists")
}

/// Whether no entry has this ID, and no addition can give it one.
fn is_gone(log: &Log, counters: &Counters, id: EntryId) -> bool {
    id <= counters.last_id && !log.contains(id)
}

/// A group's count of entries read after a delivery. As in Redis, it is known only where it follows
/// from the stream's counters: at either end, or counted on with no deletion in between.
#[inline]
fn entries_read(
    log: &Log,
    counters: &Counters,
    from: Position,
    delivery: &Delivery,
) -> Option<u64> {
    let first_id = log.first_id().expect("something is delivered");
    let has_no_gap = counters.max_deleted_id < from.last_delivered.max(first_id);
    let read_before = if from.last_delivered < first_id {
        Some(counters.entries_added - log.len() as u64)
    } else {
        from.entries_read
    };
    match read_before {
        Some(read) if has_no_gap => Some(read + delivery.count as u64),
        _ => (delivery.last == counters.last_id).then_some(counters.entries_added),
    }
}

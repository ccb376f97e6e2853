//! A group's pending list: entries that were delivered and not yet acknowledged.
//!
//! A healthy queue acknowledges an entry soon after delivering it. So the highest IDs sit in a
//! short plain queue with no index to keep up, and only what lingers moves on to the [`Backlog`].

mod backlog;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};

use backlog::Backlog;

use crate::EntryId;

/// The most entries that are searched without an index.
const RECENT_ENTRIES: usize = 256;
/// The room that an empty list keeps.
const SPARE_ENTRIES: usize = 32;

/// Stands for one consumer of a group. Numbers are never used twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner(pub u64);

impl Owner {
    /// Owns the entries that were released, which are claimed before all others.
    pub const NOBODY: Self = Self(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pending {
    pub id: EntryId,
    pub owner: Owner,
    /// Unix time in milliseconds, never negative. It is 0 for a released entry.
    pub delivered_at: i64,
    pub deliveries: u64,
    /// Orders the entries that share a time: first come, first claimed.
    pub turn: u64,
}

impl Pending {
    pub fn is_released(&self) -> bool {
        self.owner == Owner::NOBODY
    }

    /// Sorts the longest idle first.
    fn seniority(&self) -> [u64; 2] {
        [self.delivered_at as u64 + u64::from(!self.is_released()), self.turn]
    }
}

#[derive(Clone, Default)]
pub struct PendingList {
    /// In order of ID, all above the backlog's.
    recent: VecDeque<Pending>,
    backlog: Option<Box<Backlog>>,
    turns: u64,
}

impl PendingList {
    pub fn len(&self) -> usize {
        self.recent.len() + self.backlog.as_ref().map_or(0, |backlog| backlog.len())
    }

    pub fn is_empty(&self) -> bool {
        self.recent.is_empty() && self.backlog.is_none()
    }

    pub fn first_id(&self) -> Option<EntryId> {
        let backlog = self.backlog.as_ref().and_then(|backlog| backlog.first_id());
        backlog.or_else(|| Some(self.recent.front()?.id))
    }

    pub fn last_id(&self) -> Option<EntryId> {
        self.recent.back().map(|last| last.id).or_else(|| self.backlog.as_ref()?.last_id())
    }

    #[inline]
    pub fn get(&self, id: EntryId) -> Option<Pending> {
        match &self.backlog {
            Some(backlog) if backlog.covers(id) => backlog.get(id),
            _ => self.find_recent(id).ok().map(|index| self.recent[index]),
        }
    }

    /// The entries from `start` on, in order of ID.
    pub fn iter_from(&self, start: EntryId) -> impl Iterator<Item = Pending> {
        let backlog = self.backlog.iter().flat_map(move |backlog| backlog.iter_from(start));
        backlog.chain(self.recent_from(start))
    }

    /// One owner's entries from `start` on, in order of ID.
    pub fn owned_by(&self, owner: Owner, start: EntryId) -> impl Iterator<Item = Pending> {
        let backlog = self.backlog.iter().flat_map(move |backlog| backlog.owned_by(owner, start));
        backlog.chain(self.recent_from(start).filter(move |pending| pending.owner == owner))
    }

    pub fn count_owned_by(&self, owner: Owner) -> usize {
        let recent = self.recent.iter().filter(|pending| pending.owner == owner).count();
        recent + self.backlog.as_ref().map_or(0, |backlog| backlog.count_owned_by(owner))
    }

    /// How many entries each owner has, for those that have any.
    pub fn counts(&self) -> BTreeMap<Owner, usize> {
        let mut counts: BTreeMap<_, _> = self.backlog.iter().flat_map(|b| b.counts()).collect();
        self.recent.iter().for_each(|pending| *counts.entry(pending.owner).or_default() += 1);
        counts
    }

    /// The entries delivered at `latest` or before, the longest idle first. Those that
    /// [`skip_while`](Self::skip_while) has passed are left out.
    pub fn longest_idle(&self, latest: i64) -> impl Iterator<Item = Pending> {
        let is_idle = move |pending: &Pending| pending.delivered_at <= latest;
        let mut recent: Vec<_> = self.recent.iter().copied().filter(is_idle).collect();
        recent.sort_unstable_by_key(Pending::seniority);
        let mut recent = recent.into_iter().peekable();
        let backlog = self.backlog.iter().flat_map(|backlog| backlog.longest_idle());
        let mut backlog = backlog.take_while(is_idle).peekable();
        std::iter::from_fn(move || match backlog.peek().map(Pending::seniority) {
            Some(rival) => recent.next_if(|own| own.seniority() < rival).or_else(|| backlog.next()),
            None => recent.next(),
        })
    }

    /// The entry that [`skip_while`](Self::skip_while) would look at first.
    pub(crate) fn next_to_skip(&self) -> Option<EntryId> {
        self.backlog.as_ref()?.longest_idle().next().map(|pending| pending.id)
    }

    /// Takes the backlog's longest idle entries out of the order of idleness, while they are ones
    /// that can't be claimed. Otherwise every claim would have to step over them again.
    pub(crate) fn skip_while(&mut self, is_unclaimable: impl Fn(EntryId) -> bool) {
        self.backlog.iter_mut().for_each(|backlog| backlog.skip_while(&is_unclaimable));
    }

    /// Undoes [`skip_while`](Self::skip_while) for the entries from `start` on.
    pub(crate) fn unskip_from(&mut self, start: EntryId) {
        self.backlog.iter_mut().for_each(|backlog| backlog.unskip_from(start));
    }

    /// Adds or replaces an entry. It goes behind all others of the same time.
    #[inline]
    pub(crate) fn put(&mut self, id: EntryId, owner: Owner, delivered_at: i64, deliveries: u64) {
        self.turns = self.turns.wrapping_add(1);
        let pending = Pending { id, owner, delivered_at, deliveries, turn: self.turns };
        match &mut self.backlog {
            Some(backlog) if backlog.covers(id) => backlog.replace(pending),
            _ if self.recent.len() < RECENT_ENTRIES
                && self.recent.back().is_none_or(|last| last.id < id) =>
            {
                self.recent.push_back(pending);
            }
            _ => self.put_among_recent(pending),
        }
    }

    /// Adds an entry that was saved, with its turn.
    pub(crate) fn load(&mut self, pending: Pending) {
        let turns = std::mem::replace(&mut self.turns, pending.turn.wrapping_sub(1));
        self.put(pending.id, pending.owner, pending.delivered_at, pending.deliveries);
        self.turns = self.turns.max(turns);
    }

    fn put_among_recent(&mut self, pending: Pending) {
        match self.find_recent(pending.id) {
            Ok(index) => self.recent[index] = pending,
            Err(index) if self.recent.len() < RECENT_ENTRIES => self.recent.insert(index, pending),
            Err(0) => self.backlog.get_or_insert_default().add(pending),
            Err(index) => {
                let lowest = self.recent.pop_front().expect("a full queue");
                self.backlog.get_or_insert_default().add(lowest);
                self.recent.insert(index - 1, pending);
            }
        }
    }

    /// Returns whether the entry was pending.
    #[inline]
    pub(crate) fn remove(&mut self, id: EntryId) -> bool {
        if let Some(backlog) = self.backlog.as_mut().filter(|backlog| backlog.covers(id)) {
            let was_pending = backlog.remove(id);
            self.backlog.take_if(|backlog| backlog.len() == 0);
            return was_pending;
        }
        match self.find_recent(id) {
            Ok(0) => self.recent.pop_front(),
            Ok(index) => self.recent.remove(index),
            Err(_) => return false,
        };
        if self.recent.is_empty() {
            // Starting over at the buffer's front keeps a short queue in one cache line.
            self.recent.clear();
            self.recent.shrink_to(SPARE_ENTRIES);
        }
        true
    }

    #[inline]
    fn find_recent(&self, id: EntryId) -> Result<usize, usize> {
        match (self.recent.front(), self.recent.back()) {
            (Some(first), _) if first.id == id => Ok(0),
            (_, Some(last)) if last.id < id => Err(self.recent.len()),
            _ => self.recent.binary_search_by_key(&id, |pending| pending.id),
        }
    }

    fn recent_from(&self, start: EntryId) -> impl Iterator<Item = Pending> {
        let (Ok(index) | Err(index)) = self.find_recent(start);
        self.recent.range(index..).copied()
    }
}

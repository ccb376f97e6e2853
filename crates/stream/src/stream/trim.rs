//! Removes old entries, with regard to the groups that still refer to them.

use std::iter::successors;
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::ControlFlow;

use collections::Summary;
use smallvec::SmallVec;

use super::Stream;
use crate::name::Name;
use crate::packed_set::{PackedSet, id_row};
use crate::{Cursor, EntryId, Group};

/// Stepping over this many pending entries is cheaper than keeping a [`Sweep`].
const RESCANNED_ENTRIES: usize = 32;

#[derive(Clone, Copy, Debug)]
pub enum Threshold {
    MaxLen(usize),
    MinId(EntryId),
}

/// What removing an entry does about the groups that have yet to read or acknowledge it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum References {
    /// It stays in their pending lists.
    #[default]
    Keep,
    /// It leaves their pending lists.
    Delete,
    /// It isn't removed.
    Respect,
}

#[derive(Clone, Copy, Debug)]
pub struct Trim {
    pub threshold: Threshold,
    /// The most entries to remove.
    pub limit: usize,
    pub references: References,
}

/// How far back a run of groups refers to the log.
#[derive(Clone, Copy)]
pub(super) struct Needs {
    last_delivered: EntryId,
    first_pending: EntryId,
}

impl Summary<Name, Group> for Needs {
    const EMPTY: Self = Self { last_delivered: EntryId::MAX, first_pending: EntryId::MAX };

    fn of(_: &Name, group: &Group) -> Self {
        let first_pending = group.pending.first_id().unwrap_or(EntryId::MAX);
        Self { last_delivered: group.position.last_delivered, first_pending }
    }

    fn then(self, next: Self) -> Self {
        Self {
            last_delivered: self.last_delivered.min(next.last_delivered),
            first_pending: self.first_pending.min(next.first_pending),
        }
    }
}

/// Lets trims that respect references go on where the last one stopped: every entry below
/// `resume_at` is pending or in `acknowledged`. It never changes what a trim removes, so whatever
/// else could free an entry just drops it.
#[derive(Clone, Default)]
pub(super) struct Sweep {
    resume_at: EntryId,
    acknowledged: PackedSet<2>,
}

impl Sweep {
    pub fn note_ack(&mut self, id: EntryId) {
        if id < self.resume_at {
            self.acknowledged.insert(id_row(id));
        }
    }
}

impl Stream {
    /// The most entries that a trim may remove.
    #[inline]
    pub fn excess(&self, trim: &Trim) -> usize {
        let excess = match trim.threshold {
            Threshold::MaxLen(len) => self.log.len().saturating_sub(len),
            Threshold::MinId(id) if self.log.first_id() >= Some(id) => 0,
            Threshold::MinId(id) => self.log.count_before(id),
        };
        excess.min(trim.limit)
    }

    /// How many of the oldest entries a trim removes in one piece, freeing whole blocks.
    pub fn trimmed_at_once(&self, trim: &Trim) -> usize {
        let excess = self.excess(trim);
        match trim.references {
            References::Respect => excess.min(self.count_before_references(self.groups.summary())),
            References::Keep | References::Delete => excess,
        }
    }

    fn count_before_references(&self, needs: Needs) -> usize {
        let last_free =
            needs.last_delivered.min(needs.first_pending.previous().unwrap_or_default());
        self.log.len() - self.log.count_after(last_free)
    }

    /// Whether some group has yet to read or acknowledge this ID.
    pub fn is_referenced(&self, id: EntryId) -> bool {
        id > self.groups.summary().last_delivered || self.is_pending(id)
    }

    /// Whether some group has yet to acknowledge this ID.
    pub fn is_pending(&self, id: EntryId) -> bool {
        self.groups_pending_up_to(id).any(|(_, group)| group.pending.get(id).is_some())
    }

    fn groups_pending_up_to(&self, id: EntryId) -> impl Iterator<Item = (&Name, &Group)> {
        let search = move |start| self.groups.search::<Name>(start, |run| run.first_pending <= id);
        let found = successors(search(Unbounded), move |(name, ..)| search(Excluded(name)));
        found.map(|(name, group, _)| (name, group))
    }

    /// Returns how many entries were removed.
    #[inline]
    pub fn trim(&mut self, trim: &Trim) -> usize {
        let excess = self.excess(trim);
        match trim.references {
            _ if excess == 0 => return 0,
            References::Keep => {}
            References::Delete => self.drop_references_to_oldest(excess),
            References::Respect => return self.trim_unreferenced(trim.threshold, excess),
        }
        self.log.trim_front(excess);
        excess
    }

    /// Takes an ID off every pending list.
    pub fn drop_references(&mut self, id: EntryId) {
        self.drop_pending(id, id, |_, _| true);
    }

    /// References to entries that were deleted earlier stay, as in Redis.
    fn drop_references_to_oldest(&mut self, count: usize) {
        let ends = self.log.first_id().zip(self.log.id_at(count - 1));
        let (first, last) = ends.expect("that many entries");
        self.drop_pending(first, last, |stream, id| stream.log.contains(id));
    }

    fn drop_pending(&mut self, first: EntryId, last: EntryId, pick: fn(&Self, EntryId) -> bool) {
        let mut dropped = SmallVec::<[_; 2]>::new();
        for (name, group) in self.groups_pending_up_to(last) {
            let ids = group.pending.iter_from(first).map(|pending| pending.id);
            let ids = ids.take_while(|&id| id <= last).filter(|&id| pick(self, id));
            let ids: SmallVec<[_; 2]> = ids.collect();
            if !ids.is_empty() {
                dropped.push((name.clone(), ids));
            }
        }
        for (name, ids) in dropped {
            self.acknowledge(&name, &ids);
        }
    }

    /// Removes the oldest `count` entries that no group refers to, wherever they lie.
    fn trim_unreferenced(&mut self, threshold: Threshold, count: usize) -> usize {
        let needs = self.groups.summary();
        let last = match threshold {
            Threshold::MaxLen(_) => needs.last_delivered,
            Threshold::MinId(id) => needs.last_delivered.min(id.previous().unwrap_or_default()),
        };
        let mut removed = count.min(self.count_before_references(needs));
        self.log.trim_front(removed);
        if removed < count && needs.first_pending <= last {
            removed += self.remove_acknowledged(last, count - removed);
        }
        if removed < count && needs.first_pending <= last {
            removed += self.sweep_on(last, count - removed);
        }
        removed
    }

    /// Removes up to `count` of the entries that the sweep has passed, up to `last`.
    fn remove_acknowledged(&mut self, last: EntryId, count: usize) -> usize {
        let mut removed = 0;
        while removed < count
            && let Some(sweep) = &mut self.sweep
            && let Some(row @ [ms, seq]) = sweep.acknowledged.first()
            && let id = EntryId::new(ms, seq)
            && id <= last
        {
            sweep.acknowledged.remove(row);
            removed += usize::from(!self.is_pending(id) && self.log.delete(id));
        }
        removed
    }

    /// Removes up to `count` of the entries that the sweep has yet to pass, up to `last`.
    fn sweep_on(&mut self, last: EntryId, count: usize) -> usize {
        let mut resume_at = self.sweep.as_ref().map_or(EntryId::MIN, |sweep| sweep.resume_at);
        let (mut free, mut passed) = (SmallVec::<[_; 4]>::new(), 0);
        self.log.walk(resume_at..=last, &mut Cursor::default(), |entry| {
            let id = entry.id();
            resume_at = id.next().unwrap_or(id);
            if self.is_pending(id) {
                passed += 1
            } else {
                free.push(id)
            }
            if free.len() == count { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        if passed > RESCANNED_ENTRIES || self.sweep.is_some() {
            self.sweep.get_or_insert_default().resume_at = resume_at;
        }
        free.into_iter().filter(|&id| self.log.delete(id)).count()
    }
}

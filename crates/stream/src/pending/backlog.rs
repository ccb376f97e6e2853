//! The long part of a pending list, packed and indexed three ways.

use collections::SortedMap;

use super::{Owner, Pending};
use crate::EntryId;
use crate::packed_set::{PackedSet, Row, id_row};

#[derive(Clone, Default)]
pub(super) struct Backlog {
    /// ID, owner, delivery time, deliveries, turn. An ID takes two columns.
    by_id: PackedSet<2, 6>,
    /// Owner, ID.
    by_owner: PackedSet<3>,
    /// Seniority, ID.
    by_idleness: PackedSet<2, 4>,
    counts: SortedMap<Owner, usize>,
    len: usize,
    /// The highest ID that was ever added.
    ceiling: EntryId,
}

fn owner_row(owner: Owner, id: EntryId) -> Row<3> {
    [owner.0, id.ms, id.seq]
}

fn idleness_row(pending: &Pending) -> Row<4> {
    let [time, turn] = pending.seniority();
    [time, turn, pending.id.ms, pending.id.seq]
}

fn unpack([ms, seq, owner, delivered_at, deliveries, turn]: Row<6>) -> Pending {
    let (id, owner, delivered_at) = (EntryId::new(ms, seq), Owner(owner), delivered_at as i64);
    Pending { id, owner, delivered_at, deliveries, turn }
}

impl Backlog {
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether an entry with this ID belongs here, rather than among the recent ones.
    #[inline]
    pub fn covers(&self, id: EntryId) -> bool {
        id <= self.ceiling
    }

    pub fn first_id(&self) -> Option<EntryId> {
        self.by_id.first().map(|row| unpack(row).id)
    }

    pub fn last_id(&self) -> Option<EntryId> {
        self.by_id.last().map(|row| unpack(row).id)
    }

    pub fn get(&self, id: EntryId) -> Option<Pending> {
        self.by_id.get(id_row(id)).map(unpack)
    }

    pub fn iter_from(&self, start: EntryId) -> impl Iterator<Item = Pending> {
        self.by_id.iter_from(id_row(start)).map(unpack)
    }

    pub fn owned_by(&self, owner: Owner, start: EntryId) -> impl Iterator<Item = Pending> {
        let rows = self.by_owner.iter_from(owner_row(owner, start));
        rows.take_while(move |row| row[0] == owner.0).map(|[_, ms, seq]| self.indexed(ms, seq))
    }

    pub fn longest_idle(&self) -> impl Iterator<Item = Pending> {
        self.by_idleness.iter_from([0; 2]).map(|[_, _, ms, seq]| self.indexed(ms, seq))
    }

    fn indexed(&self, ms: u64, seq: u64) -> Pending {
        self.get(EntryId::new(ms, seq)).expect("an indexed entry is pending")
    }

    pub fn count_owned_by(&self, owner: Owner) -> usize {
        self.counts.get(&owner).copied().unwrap_or(0)
    }

    pub fn counts(&self) -> impl Iterator<Item = (Owner, usize)> {
        self.counts.iter().map(|(owner, count)| (*owner, *count))
    }

    /// Adds an entry that isn't here.
    pub fn add(&mut self, pending: Pending) {
        let Pending { id, owner, delivered_at, deliveries, turn } = pending;
        self.by_id.insert([id.ms, id.seq, owner.0, delivered_at as u64, deliveries, turn]);
        self.by_owner.insert(owner_row(owner, id));
        self.by_idleness.insert(idleness_row(&pending));
        match self.counts.get_mut(&owner) {
            Some(count) => *count += 1,
            None => drop(self.counts.insert(owner, 1)),
        }
        self.len += 1;
        self.ceiling = self.ceiling.max(id);
    }

    pub fn replace(&mut self, pending: Pending) {
        self.remove(pending.id);
        self.add(pending);
    }

    pub fn remove(&mut self, id: EntryId) -> bool {
        let Some(pending) = self.by_id.remove(id_row(id)).map(unpack) else { return false };
        self.by_owner.remove(owner_row(pending.owner, id));
        self.by_idleness.remove(pending.seniority());
        match self.counts.get_mut(&pending.owner) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.counts.remove(&pending.owner)),
        }
        self.len -= 1;
        true
    }

    pub fn skip_while(&mut self, is_unclaimable: impl Fn(EntryId) -> bool) {
        while let Some([time, turn, ms, seq]) = self.by_idleness.first()
            && is_unclaimable(EntryId::new(ms, seq))
        {
            self.by_idleness.remove([time, turn]);
        }
    }

    pub fn unskip_from(&mut self, start: EntryId) {
        for row in self.by_id.iter_from(id_row(start)) {
            self.by_idleness.insert(idleness_row(&unpack(row)));
        }
    }
}

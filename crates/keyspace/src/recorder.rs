//! What a shard has changed, for the journal, and which uncommitted changes a reply rests on.

use std::cell::Cell;

use crate::record::{self, Change};
use crate::{SLOT_COUNT, Slot};

/// Buffer space that an emptied tape keeps.
const RETAINED_BYTES: usize = 1 << 20;

/// Work is committed a group at a time. Numbers rise along the node's order, from 1.
pub type Group = u64;

/// Puts the records of different shards in one order. Those that share a position commute.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    group: Group,
    /// A record that concerns several shards gets a phase of its own, after all of theirs.
    phase: u64,
}

/// One shard's records, in stretches of one position each.
#[derive(Default)]
pub struct Tape {
    bytes: Vec<u8>,
    starts: Vec<(Position, usize)>,
}

impl Tape {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    fn at(&mut self, position: Position) -> &mut Vec<u8> {
        if self.starts.last().is_none_or(|&(last, _)| last != position) {
            self.starts.push((position, self.bytes.len()));
        }
        &mut self.bytes
    }

    fn stretches(&self) -> impl Iterator<Item = (Position, &[u8])> {
        let ends = self.starts.iter().skip(1).map(|&(_, start)| start).chain([self.bytes.len()]);
        self.starts
            .iter()
            .zip(ends)
            .map(|(&(position, start), end)| (position, &self.bytes[start..end]))
    }

    /// Moves all of `later` to the end.
    pub fn append(&mut self, later: &mut Self) {
        if self.is_empty() {
            return std::mem::swap(self, later);
        }
        later.stretches().for_each(|(position, bytes)| self.at(position).extend_from_slice(bytes));
        later.discard_through(Group::MAX);
    }

    pub fn discard_through(&mut self, group: Group) {
        let count = self.starts.partition_point(|(position, _)| position.group <= group);
        let cut = self.starts.get(count).map_or(self.bytes.len(), |&(_, start)| start);
        self.bytes.drain(..cut);
        self.bytes.shrink_to(RETAINED_BYTES.max(2 * self.bytes.len()));
        self.starts.drain(..count);
        self.starts.iter_mut().for_each(|(_, start)| *start -= cut);
    }

    /// The records of all shards up to a group, in an order in which one thread could replay them.
    pub fn merge(tapes: &[Self], through: Group) -> Vec<&[u8]> {
        let stretches = tapes.iter().flat_map(Self::stretches);
        let mut due: Vec<_> = stretches.filter(|(position, _)| position.group <= through).collect();
        due.sort_by_key(|&(position, _)| position);
        due.into_iter().map(|(_, bytes)| bytes).collect()
    }
}

#[derive(Default)]
pub struct Recorder {
    /// For each slot, the group of its latest change. Empty while the journal is off.
    changed_in: Box<[Group]>,
    /// The groups of the latest change of any slot, and of all slots.
    any_changed_in: Group,
    all_changed_in: Group,
    position: Position,
    rests_on: Cell<Group>,
    pub tape: Tape,
    /// Whether a reply waits for something on the tape.
    pub is_urgent: bool,
    /// How many changes there have ever been.
    pub changes: u64,
}

impl Recorder {
    pub fn set_enabled(&mut self, is_enabled: bool) {
        if is_enabled != self.is_enabled() {
            self.changed_in = vec![0; if is_enabled { SLOT_COUNT } else { 0 }].into();
        }
    }

    #[inline]
    pub fn is_enabled(&self) -> bool {
        !self.changed_in.is_empty()
    }

    #[inline]
    pub fn group(&self) -> Group {
        self.position.group
    }

    /// Changes from now on belong to this group, unless a later one has been reached.
    #[inline]
    pub fn advance_to(&mut self, group: Group) {
        self.position.group = self.position.group.max(group);
    }

    /// The latest group whose changes were made or looked at since the last call.
    #[inline]
    pub fn take_rests_on(&mut self) -> Group {
        self.rests_on.take()
    }

    pub(crate) fn rests_on(&self) -> Group {
        self.rests_on.get()
    }

    #[inline]
    pub(crate) fn look_at(&self, slot: Slot) {
        if let Some(&group) = self.changed_in.get(slot.index()) {
            self.rest_on(group.max(self.all_changed_in));
        }
    }

    /// Looks at what belongs to no slot.
    pub(crate) fn look_at_node(&self) {
        self.rest_on(self.all_changed_in);
    }

    pub(crate) fn rest_on_present(&mut self) -> Group {
        self.is_urgent |= self.is_enabled();
        if self.is_enabled() { self.group() } else { 0 }
    }

    pub(crate) fn look_at_all(&self) {
        self.rest_on(self.any_changed_in);
    }

    #[inline]
    fn rest_on(&self, group: Group) {
        self.rests_on.set(self.rests_on.get().max(group));
    }

    /// Counts a change of one slot, or of all, that replies must wait for.
    #[inline]
    pub(crate) fn mark(&mut self, slot: Option<Slot>) {
        self.changes += 1;
        if self.is_enabled() {
            let group = self.group();
            *slot.map_or(&mut self.all_changed_in, |slot| &mut self.changed_in[slot.index()]) =
                group;
            (self.any_changed_in, self.is_urgent) = (group, true);
            self.rests_on.set(group);
        }
    }

    #[inline(always)]
    pub(crate) fn write(&mut self, db: usize, key: &[u8], slot: Slot, change: &Change) {
        if self.is_enabled() {
            record::write(self.tape.at(self.position), db, key, slot, change);
        }
    }

    pub(crate) fn phase(&self) -> u64 {
        self.position.phase
    }

    pub(crate) fn set_phase(&mut self, phase: u64) {
        self.position.phase = phase;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tapes_give_each_record_once_by_position_and_then_by_shard() {
        let mut rng = fastrand::Rng::with_seed(1);
        let [mut recorded, mut collected] = [(); 2].map(|()| [(); 3].map(|()| Tape::default()));
        let (mut positions, mut model) = ([Position::default(); 3], Vec::new());
        for serial in 0..20_000u16 {
            let shard = rng.usize(..3);
            match rng.u8(..12) {
                0 => positions[shard].group += 1,
                1 => positions[shard].phase += 1,
                2 | 3 => collected[shard].append(&mut recorded[shard]),
                4 => {
                    let through = positions[shard].group.saturating_sub(rng.u64(..2));
                    collected.iter_mut().zip(&mut recorded).for_each(|(all, new)| all.append(new));
                    model.sort();
                    let due = model
                        .extract_if(.., |(at, ..): &mut (Position, _, u16)| at.group <= through);
                    let due: Vec<_> = due.flat_map(|(.., serial)| serial.to_le_bytes()).collect();
                    assert_eq!(Tape::merge(&collected, through).concat(), due);
                    collected.iter_mut().for_each(|tape| tape.discard_through(through));
                    assert_eq!(collected.iter().all(Tape::is_empty), model.is_empty());
                }
                _ => {
                    recorded[shard].at(positions[shard]).extend(serial.to_le_bytes());
                    model.push((positions[shard], shard, serial));
                }
            }
        }
    }
}

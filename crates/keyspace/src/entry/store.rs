//! Puts a key's value into its table or takes it out, and keeps sizes and timers in step.

use collections::{Record, Stored, Table};

use super::Entry;
use crate::timers::{Chore, Timer};
use crate::value::Object;
use crate::{Keyspace, Millis, Value, event};

impl Entry<'_> {
    /// The value and deadline, shared with the key rather than duplicated.
    pub(crate) fn copy(&self) -> Option<(Detached, Option<Millis>)> {
        let record = self.record()?;
        let value = match record.value {
            Stored::Inline(bytes) => Detached::Inline(0, bytes.into()),
            Stored::Tagged(tag, bytes) => Detached::Inline(tag, bytes.into()),
            Stored::Object(object) => Detached::Object(object.clone()),
        };
        Some((value, record.deadline))
    }

    #[inline(always)]
    fn table_mut(&mut self, added: isize) -> &mut Table<Object> {
        if self.keyspace.sharing.is_some() {
            self.report_displacement();
        }
        self.keyspace.databases[self.db].table_mut(self.slot, added)
    }

    /// Tells a snapshot in progress if the coming write leaves it a segment to itself.
    #[cold]
    fn report_displacement(&mut self) {
        let replaced = self.string().ok().flatten().map_or(0, |text| text.len());
        let Keyspace { sharing, databases, .. } = &mut *self.keyspace;
        sharing.take_if(|sharing| sharing.has_ended());
        if let Some(sharing) = sharing
            && let Some(bytes) = databases[self.db].table_mut(self.slot, 0).shared_bytes(self.hash)
        {
            sharing.report(self.db, self.slot, self.hash, bytes + replaced);
        }
    }

    /// The deadline, and roughly how large the key and its value are.
    #[inline]
    fn footprint(&self) -> (Option<Millis>, usize) {
        let measure =
            |record: Record<Object>| (record.deadline, record.key.len() + size(record.value));
        self.record().map_or((None, 0), measure)
    }

    #[inline(always)]
    pub(super) fn resize(&mut self, from: usize, to: usize) {
        let Keyspace { databases, data_bytes, .. } = &mut *self.keyspace;
        for bytes in [&mut databases[self.db].bytes, data_bytes] {
            *bytes = *bytes + to - from;
        }
    }

    #[inline(always)]
    pub(super) fn object_mut(&mut self) -> Option<&mut Object> {
        let place = self.place?;
        self.table_mut(0).object_mut(place)
    }

    #[inline(always)]
    pub(super) fn store(&mut self, value: Stored<Object>, deadline: Option<Millis>) {
        // A value of the same shape changes no size and no timer.
        if let (Stored::Inline(bytes) | Stored::Tagged(_, bytes), Some(place)) =
            (&value, self.place)
            && let Some(room) = self.table_mut(0).inline_mut(place, &value, deadline)
        {
            return room.copy_from_slice(bytes);
        }
        self.store_anew(value, deadline);
    }

    #[inline(never)]
    fn store_anew(&mut self, value: Stored<Object>, deadline: Option<Millis>) {
        let upkeep = if let Stored::Object(object) = &value { object.upkeep_due() } else { None };
        let bytes = size(value.as_ref());
        let (key, hash, (old_deadline, old_bytes)) = (self.key, self.hash, self.footprint());
        self.resize(old_bytes, key.len() + bytes);
        let displaced = match self.place {
            Some(mut place) => {
                let displaced = self.table_mut(0).replace(&mut place, key, value, deadline);
                self.place = Some(place);
                displaced
            }
            None => {
                self.place = Some(self.table_mut(1).insert(key, hash, value, deadline));
                self.notify(event!(NEW "new"));
                None
            }
        };
        self.release(displaced);
        self.move_timer(Chore::Expire, old_deadline, deadline);
        self.move_timer(Chore::Upkeep, None, upkeep);
    }

    pub(super) fn remove(&mut self) {
        let (deadline, bytes) = self.footprint();
        self.resize(bytes, 0);
        self.move_timer(Chore::Expire, deadline, None);
        if let Some(place) = self.place.take() {
            let object = self.table_mut(-1).remove(place);
            self.release(object);
        }
    }

    #[inline]
    fn release(&mut self, object: Option<Object>) {
        let Some(object) = object else { return };
        self.move_timer(Chore::Upkeep, object.upkeep_due(), None);
        if object.is_last_reference() && object.is_costly_to_free() {
            self.keyspace.garbage.push(Box::new(object));
        }
    }

    #[inline]
    pub(super) fn move_timer(&mut self, chore: Chore, from: Option<Millis>, to: Option<Millis>) {
        if from == to {
            return;
        }
        let timer = |due| Timer { due, chore, slot: self.slot, hash: self.hash };
        let timers = &mut self.keyspace.databases[self.db].timers;
        if let Some(due) = from {
            timers.remove(timer(due));
        }
        if let Some(due) = to {
            timers.add(timer(due));
            self.keyspace.next_chore = self.keyspace.next_chore.min(due);
        }
    }
}

#[inline]
fn size(value: Stored<&Object>) -> usize {
    match value {
        Stored::Inline(bytes) | Stored::Tagged(_, bytes) => bytes.len(),
        Stored::Object(_) => Value::from(value).bytes(),
    }
}

/// A value on its way from one record to another.
pub(crate) enum Detached {
    /// With its tag, or 0.
    Inline(u8, smallvec::SmallVec<[u8; 64]>),
    Object(Object),
}

impl Detached {
    pub(super) fn stored(&self) -> Stored<'_, Object> {
        match self {
            Self::Inline(0, bytes) => Stored::Inline(bytes),
            Self::Inline(tag, bytes) => Stored::Tagged(*tag, bytes),
            Self::Object(object) => Stored::Object(object.clone()),
        }
    }
}

//! One key, looked up once, to be read and then changed.

use collections::{KeyHash, MAX_INLINE_BYTES, Place, Record, Stored, Table};
use stream::Stream;
use triomphe::Arc;

use crate::timers::{Chore, Timer};
use crate::value::{Object, store_string};
use crate::{Effect, GroupEffect, Keyspace, Millis, Slot, StreamEffect, Text, Value};

/// The key holds another type than the command works on.
#[derive(Debug, PartialEq, Eq)]
pub struct WrongType;

pub struct Entry<'a> {
    keyspace: &'a mut Keyspace,
    db: usize,
    key: &'a [u8],
    slot: Slot,
    hash: KeyHash,
    place: Option<Place>,
}

impl<'a> Entry<'a> {
    /// Looks a key up, and deletes it if its deadline lies before `now`.
    #[inline]
    pub(crate) fn open(
        keyspace: &'a mut Keyspace,
        db: usize,
        key: &'a [u8],
        slot: Slot,
        now: Millis,
    ) -> Self {
        let hash = KeyHash::of(key);
        let database = &keyspace.databases[db];
        let place = database.table(slot).and_then(|table| table.find(key, hash));
        let may_expire = database.timers.expiring_keys > 0;
        let mut entry = Self { keyspace, db, key, slot, hash, place };
        if may_expire && entry.deadline().is_some_and(|deadline| deadline < now) {
            entry.keyspace.counters.expired_keys += 1;
            entry.apply(Effect::Delete);
        }
        entry
    }

    #[inline]
    pub(crate) fn counted(self) -> Self {
        let counters = &mut self.keyspace.counters;
        *if self.place.is_some() { &mut counters.hits } else { &mut counters.misses } += 1;
        self
    }

    #[inline]
    pub fn exists(&self) -> bool {
        self.place.is_some()
    }

    #[inline]
    pub fn value(&self) -> Option<Value<'_>> {
        self.record().map(|record| record.value.into())
    }

    #[inline]
    pub fn string(&self) -> Result<Option<Text<'_>>, WrongType> {
        match self.value() {
            None => Ok(None),
            Some(Value::String(text)) => Ok(Some(text)),
            Some(_) => Err(WrongType),
        }
    }

    #[inline]
    pub fn stream(&self) -> Result<Option<&Stream>, WrongType> {
        match self.value() {
            None => Ok(None),
            Some(Value::Stream(stream)) => Ok(Some(stream)),
            Some(_) => Err(WrongType),
        }
    }

    #[inline]
    pub fn deadline(&self) -> Option<Millis> {
        self.record()?.deadline
    }

    /// The only way to change a key. The caller has checked that the effect suits its type.
    #[inline]
    pub fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Set { value, deadline } => self.store(store_string(value), deadline),
            Effect::Overwrite { offset, bytes } => self.overwrite(offset, bytes),
            Effect::Expire(deadline) => {
                let (value, _) = self.copy().expect("only an existing key gets a deadline");
                self.store(value.stored(), deadline);
            }
            Effect::Delete => self.remove(),
            Effect::Stream(effect) => _ = self.change_stream(effect),
        }
        self.keyspace.watchlist.signal(self.db, self.key, self.hash);
    }

    /// As [`apply`](Self::apply), and returns what the effect counts.
    #[inline]
    pub fn apply_to_stream(&mut self, effect: StreamEffect) -> usize {
        let count = self.change_stream(effect);
        self.keyspace.watchlist.signal(self.db, self.key, self.hash);
        count
    }

    /// As [`apply_to_stream`](Self::apply_to_stream), for one of the stream's groups.
    #[inline]
    pub fn apply_to_group(&mut self, name: &[u8], effect: GroupEffect) -> usize {
        self.apply_to_stream(StreamEffect::Group(name, effect))
    }

    /// The value and deadline, shared with the key rather than duplicated.
    pub(crate) fn copy(&self) -> Option<(Detached, Option<Millis>)> {
        let record = self.record()?;
        let value = match record.value {
            Stored::Inline(bytes) => Detached::Inline(bytes.into()),
            Stored::Object(object) => Detached::Object(object.clone()),
        };
        Some((value, record.deadline))
    }

    pub(crate) fn put(&mut self, value: &Detached, deadline: Option<Millis>) {
        self.store(value.stored(), deadline);
        self.keyspace.watchlist.signal(self.db, self.key, self.hash);
    }

    #[inline]
    fn record(&self) -> Option<Record<'_, Object>> {
        let place = self.place?;
        Some(self.keyspace.databases[self.db].table(self.slot)?.at(place))
    }

    #[inline]
    fn table_mut(&mut self, added: isize) -> &mut Table<Object> {
        self.keyspace.databases[self.db].table_mut(self.slot, added)
    }

    #[inline]
    fn object_mut(&mut self) -> Option<&mut Object> {
        let place = self.place?;
        self.table_mut(0).object_mut(place)
    }

    fn store(&mut self, value: Stored<Object>, deadline: Option<Millis>) {
        let upkeep = match &value {
            Stored::Object(object) => upkeep_due(object),
            Stored::Inline(_) => None,
        };
        let (key, hash, old_deadline) = (self.key, self.hash, self.deadline());
        let displaced = match self.place {
            Some(mut place) => {
                let displaced = self.table_mut(0).replace(&mut place, key, value, deadline);
                self.place = Some(place);
                displaced
            }
            None => {
                self.place = Some(self.table_mut(1).insert(key, hash, value, deadline));
                None
            }
        };
        self.release(displaced);
        self.move_timer(Chore::Expire, old_deadline, deadline);
        self.move_timer(Chore::Upkeep, None, upkeep);
    }

    fn remove(&mut self) {
        self.move_timer(Chore::Expire, self.deadline(), None);
        if let Some(place) = self.place.take() {
            let object = self.table_mut(-1).remove(place);
            self.release(object);
        }
    }

    #[inline]
    fn release(&mut self, object: Option<Object>) {
        let Some(object) = object else { return };
        self.move_timer(Chore::Upkeep, upkeep_due(&object), None);
        if object.is_last_reference() && object.is_costly_to_free() {
            self.keyspace.garbage.push(Box::new(object));
        }
    }

    #[inline]
    fn move_timer(&mut self, chore: Chore, from: Option<Millis>, to: Option<Millis>) {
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

    fn overwrite(&mut self, offset: usize, bytes: &[u8]) {
        let write = |target: &mut Vec<u8>| {
            target.resize(target.len().max(offset), 0);
            let (over, beyond) = bytes.split_at(bytes.len().min(target.len() - offset));
            target[offset..offset + over.len()].copy_from_slice(over);
            target.extend_from_slice(beyond);
        };
        if let Some(Object::String(long)) = self.object_mut() {
            return write(Arc::make_mut(long));
        }
        let mut text = self.string().expect("a string").map_or_else(Vec::new, |text| text.to_vec());
        write(&mut text);
        if text.len() <= MAX_INLINE_BYTES {
            self.store(Stored::Inline(&text), self.deadline());
        } else {
            self.store(Stored::Object(Object::String(Arc::new(text))), self.deadline());
        }
    }

    #[inline]
    fn change_stream(&mut self, effect: StreamEffect) -> usize {
        if self.place.is_none() {
            self.store(Stored::Object(Object::Stream(Arc::default())), None);
        }
        let Some(Object::Stream(shared)) = self.object_mut() else { panic!("not a stream") };
        // An old version keeps alive whatever the effect lets go of, until it is dropped elsewhere.
        let old_version = effect.frees_much(shared).then(|| shared.clone());
        let stream = Arc::make_mut(shared);
        let was_due = stream.upkeep_due();
        let count = effect.apply(stream);
        let due = stream.upkeep_due();
        self.move_timer(Chore::Upkeep, was_due, due);
        if let Some(old_version) = old_version {
            self.keyspace.garbage.push(Box::new(old_version));
        }
        count
    }
}

pub(crate) fn upkeep_due(object: &Object) -> Option<Millis> {
    if let Object::Stream(stream) = object { stream.upkeep_due() } else { None }
}

/// A value on its way from one record to another.
pub(crate) enum Detached {
    Inline(smallvec::SmallVec<[u8; 64]>),
    Object(Object),
}

impl Detached {
    fn stored(&self) -> Stored<'_, Object> {
        match self {
            Self::Inline(bytes) => Stored::Inline(bytes),
            Self::Object(object) => Stored::Object(object.clone()),
        }
    }
}

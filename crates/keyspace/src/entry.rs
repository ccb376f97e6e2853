//! One key, looked up once, to be read and then changed.

use collections::{KeyHash, MAX_INLINE_BYTES, Place, Record, Stored, Table};
use stream::Stream;
use triomphe::Arc;

use crate::record::{Change, for_each_piece};
use crate::timers::{Chore, Timer};
use crate::value::{Object, store_string};
use crate::{Address, Effect, GroupEffect, Keyspace, Millis, Slot, StreamEffect, Text, Value};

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
    /// Looks a key up, whatever its deadline.
    #[inline(always)]
    pub(crate) fn open(
        keyspace: &'a mut Keyspace,
        db: usize,
        key: &'a [u8],
        Address { slot, hash }: Address,
    ) -> Self {
        keyspace.recorder.look_at(slot);
        let place = keyspace.databases[db].find(slot, key, hash);
        Self { keyspace, db, key, slot, hash, place }
    }

    /// Deletes the key if its deadline lies before `now`. Unless it `may_delete`, the key only
    /// seems to be missing, and the entry must not be changed.
    #[inline(always)]
    pub(crate) fn expire(&mut self, now: Millis, may_delete: bool) {
        if self.keyspace.databases[self.db].timers.expiring_keys > 0 {
            self.check_deadline(now, may_delete);
        }
    }

    #[inline(never)]
    fn check_deadline(&mut self, now: Millis, may_delete: bool) {
        if self.deadline().is_none_or(|deadline| deadline >= now) {
            return;
        } else if may_delete {
            self.keyspace.counters.expired_keys += 1;
            self.apply(Effect::Delete);
        }
        self.place = None;
    }

    #[inline(always)]
    pub(crate) fn counted(self) -> Self {
        let counters = &mut self.keyspace.counters;
        *if self.place.is_some() { &mut counters.hits } else { &mut counters.misses } += 1;
        self
    }

    #[inline]
    pub fn exists(&self) -> bool {
        self.place.is_some()
    }

    #[inline(always)]
    pub fn value(&self) -> Option<Value<'_>> {
        Some(self.keyspace.databases[self.db].table(self.slot)?.value(self.place?).into())
    }

    #[inline]
    pub fn string(&self) -> Result<Option<Text<'_>>, WrongType> {
        match self.value() {
            None => Ok(None),
            Some(Value::String(text)) => Ok(Some(text)),
            Some(_) => Err(WrongType),
        }
    }

    #[inline(always)]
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
        self.apply_counting(&effect);
    }

    /// As [`apply`](Self::apply), and returns what the effect counts.
    #[inline(always)]
    pub fn apply_to_stream(&mut self, effect: StreamEffect) -> usize {
        self.apply_counting(&Effect::Stream(effect))
    }

    #[inline(always)]
    fn apply_counting(&mut self, effect: &Effect) -> usize {
        self.keyspace.recorder.write(self.db, self.key, self.slot, &Change::Effect(effect));
        match *effect {
            Effect::Set { value, deadline } => self.store(store_string(value), deadline),
            Effect::Overwrite { offset, bytes } => self.overwrite(offset, bytes),
            Effect::Expire(deadline) => {
                let (value, _) = self.copy().expect("only an existing key gets a deadline");
                self.store(value.stored(), deadline);
            }
            Effect::Delete => self.remove(),
            Effect::Stream(ref effect) => return self.change_stream(effect),
        }
        self.announce(false);
        0
    }

    #[inline]
    fn announce(&mut self, is_minor: bool) {
        if !is_minor {
            self.keyspace.recorder.mark(Some(self.slot));
        }
        self.keyspace.watchlist.signal(self.db, self.key, self.hash);
    }

    /// Replaces whatever the key holds with a whole stream.
    pub fn restore_stream(&mut self, stream: Stream, deadline: Option<Millis>) {
        let recorder = &mut self.keyspace.recorder;
        if recorder.is_enabled() {
            let mut write =
                |e: Effect| recorder.write(self.db, self.key, self.slot, &Change::Effect(&e));
            write(Effect::Delete);
            for_each_piece(Value::Stream(&stream), deadline, write);
        }
        self.store(Stored::Object(Object::Stream(Arc::new(stream))), deadline);
        self.announce(false);
    }

    /// As [`apply_to_stream`](Self::apply_to_stream), for one of the stream's groups.
    #[inline(always)]
    pub fn apply_to_group(&mut self, name: &[u8], effect: GroupEffect) -> usize {
        self.apply_to_stream(StreamEffect::Group(name, effect))
    }

    /// The value and deadline, shared with the key rather than duplicated.
    fn copy(&self) -> Option<(Detached, Option<Millis>)> {
        let record = self.record()?;
        let value = match record.value {
            Stored::Inline(bytes) => Detached::Inline(bytes.into()),
            Stored::Object(object) => Detached::Object(object.clone()),
        };
        Some((value, record.deadline))
    }

    /// The first half of a rename, which its caller records.
    pub(crate) fn take(&mut self) -> Option<(Detached, Option<Millis>)> {
        let taken = self.copy()?;
        self.remove();
        self.announce(true);
        Some(taken)
    }

    /// The second half of a rename.
    pub(crate) fn put(&mut self, value: &Detached, deadline: Option<Millis>) {
        self.store(value.stored(), deadline);
        self.announce(true);
    }

    #[inline(always)]
    fn record(&self) -> Option<Record<'_, Object>> {
        let place = self.place?;
        Some(self.keyspace.databases[self.db].table(self.slot)?.at(place))
    }

    #[inline]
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
        let measure = |record: Record<Object>| {
            (record.deadline, record.key.len() + Value::from(record.value).bytes())
        };
        self.record().map_or((None, 0), measure)
    }

    #[inline]
    fn resize(&mut self, from: usize, to: usize) {
        let Keyspace { databases, data_bytes, .. } = &mut *self.keyspace;
        for bytes in [&mut databases[self.db].bytes, data_bytes] {
            *bytes = *bytes + to - from;
        }
    }

    #[inline]
    fn object_mut(&mut self) -> Option<&mut Object> {
        let place = self.place?;
        self.table_mut(0).object_mut(place)
    }

    fn store(&mut self, value: Stored<Object>, deadline: Option<Millis>) {
        let (upkeep, bytes) = match &value {
            Stored::Object(object) => {
                (upkeep_due(object), Value::from(Stored::Object(object)).bytes())
            }
            Stored::Inline(text) => (None, text.len()),
        };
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
                None
            }
        };
        self.release(displaced);
        self.move_timer(Chore::Expire, old_deadline, deadline);
        self.move_timer(Chore::Upkeep, None, upkeep);
    }

    fn remove(&mut self) {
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
            let old_len = long.len();
            write(Arc::make_mut(long));
            let len = long.len();
            return self.resize(old_len, len);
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
    fn change_stream(&mut self, effect: &StreamEffect) -> usize {
        if self.place.is_none() {
            self.store(Stored::Object(Object::Stream(Arc::default())), None);
        }
        let Some(Object::Stream(shared)) = self.object_mut() else { panic!("not a stream") };
        // An old version keeps alive whatever the effect lets go of, until it is dropped elsewhere.
        let old_version = effect.frees_much(shared).then(|| shared.clone());
        let (is_minor, old_bytes) = (effect.is_minor(shared), Value::Stream(shared).bytes());
        let stream = Arc::make_mut(shared);
        let was_due = stream.upkeep_due();
        let count = effect.apply(stream);
        let (due, bytes) = (stream.upkeep_due(), Value::Stream(stream).bytes());
        self.resize(old_bytes, bytes);
        self.announce(is_minor);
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

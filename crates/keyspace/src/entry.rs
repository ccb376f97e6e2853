//! One key, looked up once, to be read and then changed.

mod announce;
mod collection;
mod fields;
mod store;
mod string;

use std::sync::Arc as Shared;

use collections::{KeyHash, Place, Record, Stored};
use stream::Stream;
use triomphe::Arc;

use crate::record::{Change, for_each_piece};
use crate::timers::Chore;
use crate::value::{Object, store_string};
use crate::{
    Address, Effect, Event, GroupEffect, Guard, Keyspace, Millis, Slot, StreamEffect, Text, Value,
    event,
};
pub(crate) use store::Detached;
use string::{overwrite, splice};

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
    /// The command's own name for its changes, and the event that was last reported.
    event: Option<&'static Event>,
    reported: Option<&'static Event>,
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
        Self { keyspace, db, key, slot, hash, place, event: None, reported: None }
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
            self.event = Some(event!(EXPIRED "expired"));
            self.apply(Effect::Delete);
            self.event = None;
        }
        self.place = None;
    }

    #[inline(always)]
    pub(crate) fn counted(mut self) -> Self {
        if self.place.is_some() {
            self.keyspace.counters.hits += 1;
        } else {
            self.keyspace.counters.misses += 1;
            self.notify(event!(MISS "keymiss"));
        }
        self
    }

    #[inline]
    pub fn exists(&self) -> bool {
        self.place.is_some()
    }

    #[inline(always)]
    fn stored(&self) -> Option<Stored<'_, &Object>> {
        Some(self.keyspace.databases[self.db].table(self.slot)?.value(self.place?))
    }

    #[inline(always)]
    pub fn value(&self) -> Option<Value<'_>> {
        self.stored().map(Value::from)
    }

    #[inline]
    pub fn string(&self) -> Result<Option<Text<'_>>, WrongType> {
        match self.stored() {
            None => Ok(None),
            Some(Stored::Inline(bytes)) => Ok(Some(Text::Short(bytes))),
            Some(Stored::Object(Object::String(bytes))) => Ok(Some(Text::Long(bytes))),
            Some(_) => Err(WrongType),
        }
    }

    #[inline(always)]
    pub fn stream(&self) -> Result<Option<&Stream>, WrongType> {
        match self.stored() {
            None => Ok(None),
            Some(Stored::Object(Object::Stream(stream))) => Ok(Some(stream)),
            Some(_) => Err(WrongType),
        }
    }

    #[inline]
    pub fn deadline(&self) -> Option<Millis> {
        let has_any = self.keyspace.databases[self.db].timers.expiring_keys > 0;
        if has_any { self.record()?.deadline } else { None }
    }

    /// Has the key's next change break `guard`.
    pub fn guard(&mut self, guard: &Shared<Guard>) {
        self.keyspace.observers.guard(self.db, self.key, self.hash, guard);
    }

    /// The way to change a key. The caller has checked that the effect suits its type.
    #[inline]
    pub fn apply(&mut self, effect: Effect) {
        let event = match effect {
            Effect::Set { value, deadline } => {
                self.note_replacement("string");
                self.store(store_string(value), deadline);
                event!(STRING "set")
            }
            Effect::Overwrite { offset, bytes } => {
                self.change_string(|text| overwrite(text, offset, bytes));
                event!(STRING "setrange")
            }
            Effect::Splice { offset, removed, bytes } => {
                self.change_string(|text| splice(text, offset..offset + removed, bytes));
                Event::SILENT
            }
            Effect::Expire(deadline) => {
                let (value, _) = self.copy().expect("only an existing key gets a deadline");
                self.store(value.stored(), deadline);
                if deadline.is_some() { Event::EXPIRE } else { event!(GENERIC "persist") }
            }
            Effect::Delete => {
                self.remove();
                Event::DEL
            }
            _ => return self.apply_to_structure(effect),
        };
        self.write(&effect);
        self.announce(|| event);
    }

    #[inline(never)]
    fn apply_to_structure(&mut self, effect: Effect) {
        let counted = match effect {
            Effect::Stream(effect) => Ok(self.apply_to_stream(effect)),
            Effect::List(effect) => self.edit(effect),
            Effect::Hash(effect) => self.edit(effect),
            Effect::Members(effect) => self.edit(effect),
            Effect::SortedSet(effect) => self.edit(effect),
            _ => unreachable!("`apply` has done it"),
        };
        counted.expect("the effect suits the key");
    }

    /// Returns whether there was anything to delete.
    #[inline]
    pub fn delete(&mut self) -> bool {
        self.exists().then(|| self.apply(Effect::Delete)).is_some()
    }

    /// As [`apply`](Self::apply), and returns what the effect counts.
    #[inline(always)]
    pub fn apply_to_stream(&mut self, effect: StreamEffect) -> usize {
        let effect = Effect::Stream(effect);
        self.write(&effect);
        let Effect::Stream(effect) = &effect else { unreachable!() };
        self.change_stream(effect)
    }

    /// As [`apply_to_stream`](Self::apply_to_stream), for one of the stream's groups.
    #[inline(always)]
    pub fn apply_to_group(&mut self, name: &[u8], effect: GroupEffect) -> usize {
        self.apply_to_stream(StreamEffect::Group(name, effect))
    }

    /// Replaces whatever the key holds with a whole stream.
    pub fn restore_stream(&mut self, stream: Stream, deadline: Option<Millis>) {
        self.restore_stored(Stored::Object(Object::Stream(Arc::new(stream))), deadline);
    }

    fn restore_stored(&mut self, value: Stored<Object>, deadline: Option<Millis>) {
        let view = Value::from(value.as_ref());
        if self.keyspace.recorder.is_enabled() {
            self.write(&Effect::Delete);
            for_each_piece(view, deadline, |effect| self.write(&effect));
        }
        self.note_overwrite(view.type_name());
        self.store(value, deadline);
        self.announce(|| event!(GENERIC "restore"));
    }

    #[inline(always)]
    fn write(&mut self, effect: &Effect) {
        self.keyspace.recorder.write(self.db, self.key, self.slot, &Change::Effect(effect));
    }

    /// Ends a rename, which its caller records.
    pub(crate) fn take(&mut self) -> Option<(Detached, Option<Millis>)> {
        let taken = self.copy()?;
        self.remove();
        self.announce(|| event!(GENERIC "rename_from"));
        Some(taken)
    }

    /// Takes in a renamed or copied value, which counts as a new key. Its caller records that, and
    /// names it with [`report_arrival`](Self::report_arrival).
    pub(crate) fn put(
        &mut self,
        value: &Detached,
        deadline: Option<Millis>,
    ) -> Option<&'static str> {
        let replaced = self.value().map(Value::type_name);
        self.store(value.stored(), deadline);
        self.announce(|| if replaced.is_some() { event!(NEW "new") } else { Event::SILENT });
        replaced
    }

    #[inline(always)]
    fn record(&self) -> Option<Record<'_, Object>> {
        let place = self.place?;
        Some(self.keyspace.databases[self.db].table(self.slot)?.at(place))
    }

    #[inline]
    fn change_stream(&mut self, effect: &StreamEffect) -> usize {
        let is_new = self.place.is_none();
        if is_new {
            self.store(Stored::Object(Object::Stream(Arc::default())), None);
        }
        let is_observed = self.keyspace.observers.are_present();
        let Some(Object::Stream(shared)) = self.object_mut() else { panic!("not a stream") };
        // An old version keeps alive whatever the effect lets go of, until it is dropped elsewhere.
        let old_version = effect.frees_much(shared).then(|| shared.clone());
        let (is_minor, old_bytes) = (effect.is_minor(shared), Value::Stream(shared).bytes());
        let event = is_observed.then(|| effect.event(shared));
        let stream = Arc::make_mut(shared);
        let was_due = stream.upkeep_due();
        let count = effect.apply(stream);
        let (due, bytes) = (stream.upkeep_due(), Value::Stream(stream).bytes());
        self.resize(old_bytes, bytes);
        self.mark(is_minor);
        if let Some(event) = event {
            self.tell_of_stream(effect, event, count, is_new);
        }
        self.move_timer(Chore::Upkeep, was_due, due);
        if let Some(old_version) = old_version {
            self.keyspace.garbage.push(Box::new(old_version));
        }
        count
    }
}

//! A key that holds a collection. A small one lives in the key's record, and an empty one nowhere.

use collections::{MAX_INLINE_BYTES, Stored};
use triomphe::Arc;
use values::{Collection, View};

use super::{Entry, WrongType};
use crate::timers::Chore;
use crate::{Edit, Event, Kind, Millis, Value};

/// Room for a collection from a record to grow in, so that editing it allocates nothing.
const SCRATCH_BYTES: usize = 1 << 10;

impl Entry<'_> {
    #[inline]
    pub fn collection<T: Kind>(&self) -> Result<Option<T::View<'_>>, WrongType> {
        match self.stored() {
            None => Ok(None),
            Some(Stored::Tagged(tag, bytes)) if tag == T::TAG => Ok(Some(T::view_packed(bytes))),
            Some(stored) => T::within(Value::from(stored)).map(Some).ok_or(WrongType),
        }
    }

    /// As [`apply`](Self::apply), but it checks the type, and returns what the effect counts. An
    /// effect that changes nothing counts 0, and leaves no trace.
    #[inline]
    pub fn edit<'e, E: Edit<'e>>(&mut self, edit: E) -> Result<usize, WrongType> {
        let outcome = match self.object_mut().map(E::Target::shared_by) {
            Some(Some(shared)) => {
                // An old version keeps alive whatever the effect lets go of, until it is dropped elsewhere.
                let old_version = edit.frees_much().then(|| shared.clone());
                let target = Arc::make_mut(shared);
                let (old_bytes, was_due) = (target.view().bytes(), target.upkeep_due());
                let count = edit.apply(target);
                let (view, due) = (target.view(), target.upkeep_due());
                let (bytes, is_empty) = (view.bytes(), view.is_empty());
                self.resize(old_bytes, bytes);
                self.move_timer(Chore::Upkeep, was_due, due);
                if let Some(old_version) = old_version {
                    self.keyspace.garbage.push(Box::new(old_version));
                }
                count.map(|count| (count, is_empty))
            }
            Some(None) => return Err(WrongType),
            None => self.edit_in_scratch(edit)?,
        };
        let Some((count, is_empty)) = outcome else { return Ok(0) };
        self.write(&edit.into());
        self.announce(|| edit.event());
        if is_empty && self.exists() {
            self.remove();
            self.notify(Event::DEL);
        }
        Ok(count)
    }

    /// Returns the count and whether the collection is now empty, if it has changed.
    #[inline(never)]
    fn edit_in_scratch<'e, E: Edit<'e>>(
        &mut self,
        edit: E,
    ) -> Result<Option<(usize, bool)>, WrongType> {
        let mut scratch = std::mem::take(&mut self.keyspace.scratch);
        scratch.clear();
        scratch.reserve(SCRATCH_BYTES);
        let record = self.record();
        let deadline = record.as_ref().and_then(|record| record.deadline);
        match record.map(|record| record.value) {
            Some(Stored::Tagged(tag, bytes)) if tag == E::Target::TAG => {
                scratch.extend_from_slice(bytes)
            }
            Some(_) => return Err(WrongType),
            None => {}
        }
        let mut target = E::Target::from_packed(scratch);
        let outcome = edit.apply(&mut target).map(|count| (count, target.view().is_empty()));
        if let Some((_, false)) = outcome {
            self.store(stored(&target), deadline);
        }
        self.keyspace.scratch = target.into_packed().unwrap_or_default();
        Ok(outcome)
    }

    /// Replaces whatever the key holds with a whole collection. An empty one deletes the key.
    pub fn restore<T: Kind>(&mut self, collection: &T, deadline: Option<Millis>) {
        if !collection.view().is_empty() {
            self.restore_stored(stored(collection), deadline);
        } else {
            self.rename_event(Event::DEL);
            self.delete();
        }
    }

    /// Whether a handler could have applied an effect to the key as it is.
    pub(crate) fn admits<'e, E: Edit<'e>>(&self, edit: E) -> bool {
        match self.collection::<E::Target>() {
            Ok(Some(view)) => edit.fits(view),
            Ok(None) => edit.fits(E::Target::default().view()),
            Err(WrongType) => false,
        }
    }
}

#[inline]
fn stored<T: Kind>(collection: &T) -> Stored<'_, crate::value::Object> {
    match collection.packed() {
        Some(bytes) if bytes.len() <= MAX_INLINE_BYTES => Stored::Tagged(T::TAG, bytes),
        _ => Stored::Object(T::from_view(collection.view()).into_object()),
    }
}

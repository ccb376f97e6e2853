//! Tells of a key's change: the replies that must wait for it, blocked clients, and observers.

use super::Entry;
use crate::{Event, StreamEffect, Value, event};

impl Entry<'_> {
    /// Reports the changes that follow as `event`. An entry reports no event twice in a row.
    #[inline]
    pub fn named(mut self, event: &'static Event) -> Self {
        self.rename_event(event);
        self
    }

    /// As [`named`](Self::named), for an entry that has already been used.
    #[inline]
    pub fn rename_event(&mut self, event: &'static Event) {
        self.event = Some(event);
    }

    /// Reports one more event, which stands for no change of its own.
    #[inline]
    pub fn notify(&mut self, event: &'static Event) {
        if self.keyspace.observers.are_present() {
            self.tell(event, false);
        }
    }

    #[inline]
    pub(super) fn announce(&mut self, usual: impl FnOnce() -> &'static Event) {
        self.mark(false);
        if self.keyspace.observers.are_present() {
            self.tell(self.event.unwrap_or_else(usual), true);
        }
    }

    #[inline]
    pub(super) fn mark(&mut self, is_minor: bool) {
        if !is_minor {
            self.keyspace.recorder.mark(Some(self.slot));
        }
        self.keyspace.watchlist.signal(self.db, self.key, self.hash);
    }

    #[cold]
    fn tell(&mut self, event: &'static Event, is_change: bool) {
        let is_repeated = self.reported.replace(event) == Some(event);
        let event = if is_repeated { Event::SILENT } else { event };
        self.keyspace.observers.tell(self.db, self.key, self.hash, event, is_change);
    }

    /// A string under a name of the command's own, such as a counter, is changed, not replaced.
    #[inline]
    pub(super) fn note_replacement(&mut self, type_name: &str) {
        if self.keyspace.observers.are_present() && self.event.is_none() {
            self.note_overwrite(type_name);
        }
    }

    /// Reports that the whole value is about to give way to one of this type.
    #[cold]
    pub(super) fn note_overwrite(&mut self, type_name: &str) {
        self.tell_of_types(self.value().map(Value::type_name), type_name);
    }

    /// `replaced` is the type that the key had before [`put`](Self::put).
    pub(crate) fn report_arrival(&mut self, event: &'static Event, replaced: Option<&str>) {
        self.notify(event);
        self.tell_of_types(replaced, self.value().map_or("", Value::type_name));
    }

    fn tell_of_types(&mut self, old_name: Option<&str>, new_name: &str) {
        if let Some(old_name) = old_name {
            self.notify(event!(OVERWRITTEN "overwritten"));
            if old_name != new_name {
                self.notify(event!(TYPE_CHANGED "type_changed"));
            }
        }
    }

    /// Only a change of the entries counts for WATCH and for caches, not one of the groups.
    #[cold]
    pub(super) fn tell_of_stream(
        &mut self,
        effect: &StreamEffect,
        event: &'static Event,
        count: usize,
        is_new: bool,
    ) {
        let is_append = matches!(effect, StreamEffect::Append { .. });
        match effect {
            StreamEffect::Trim(_) | StreamEffect::Delete(_) if count == 0 => {}
            StreamEffect::Trim(_) | StreamEffect::Delete(_) => self.tell(event, true),
            _ if is_append || is_new || event != Event::SILENT => {
                self.tell(event, is_append || is_new)
            }
            _ => {}
        }
        if is_append && count > 0 {
            self.tell(event!(STREAM "xtrim"), false);
        }
    }
}

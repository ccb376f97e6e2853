//! Changes a part of the string that a key holds.

use std::ops::Range;

use collections::{MAX_INLINE_BYTES, Stored};
use triomphe::Arc;

use super::Entry;
use crate::value::{Object, store_string};
use crate::{Effect, event};

impl Entry<'_> {
    /// As [`Effect::Set`] without a deadline, and spares a long string its copy.
    pub fn set_owned(&mut self, value: Vec<u8>) {
        if value.len() <= MAX_INLINE_BYTES {
            return self.apply(Effect::Set { value: &value, deadline: None });
        }
        self.write(&Effect::Set { value: &value, deadline: None });
        self.note_replacement("string");
        self.store(Stored::Object(Object::String(Arc::new(value))), None);
        self.announce(|| event!(STRING "set"));
    }

    /// A missing key counts as an empty string.
    pub(super) fn change_string(&mut self, change: impl FnOnce(&mut Vec<u8>)) {
        if let Some(Object::String(long)) = self.object_mut() {
            let old_len = long.len();
            change(Arc::make_mut(long));
            let len = long.len();
            return self.resize(old_len, len);
        }
        let mut text = std::mem::take(&mut self.keyspace.scratch);
        text.clear();
        text.extend_from_slice(self.string().expect("a string").as_deref().unwrap_or_default());
        change(&mut text);
        if text.len() <= MAX_INLINE_BYTES {
            self.store(store_string(&text), self.deadline());
            self.keyspace.scratch = text;
        } else {
            text.shrink_to_fit();
            self.store(Stored::Object(Object::String(Arc::new(text))), self.deadline());
        }
    }
}

pub(super) fn overwrite(text: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    values::reserve_snugly(text, (offset + bytes.len()).saturating_sub(text.len()));
    text.resize(text.len().max(offset), 0);
    let (over, beyond) = bytes.split_at(bytes.len().min(text.len() - offset));
    text[offset..offset + over.len()].copy_from_slice(over);
    text.extend_from_slice(beyond);
}

pub(super) fn splice(text: &mut Vec<u8>, range: Range<usize>, bytes: &[u8]) {
    values::reserve_snugly(text, bytes.len().saturating_sub(range.len()));
    text.splice(range, bytes.iter().copied());
}

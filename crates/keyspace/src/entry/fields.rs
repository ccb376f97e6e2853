//! Deletes the expired fields of a hash. Until then, readers pass over them.

use collections::Stored;
use resp::WordsBuf;
use values::{Collection, HashView, Item};

use super::Entry;
use crate::value::Object;
use crate::{HashEffect, Millis, event};

/// The most fields that one step deletes, besides those that a command names.
const STEP_FIELDS: usize = 128;
/// A step's record ends once it has this size.
const STEP_BYTES: usize = 32 << 10;

impl Entry<'_> {
    /// If the key holds a hash with expired fields, deletes some, and then any among `names`.
    #[inline(always)]
    pub fn expire_fields<'n>(&mut self, now: Millis, names: impl Iterator<Item = &'n [u8]>) {
        if !self.keyspace.databases[self.db].timers.is_empty() && self.expire_some_fields(now) > 0 {
            self.expire_named_fields(now, names);
        }
    }

    /// Takes one step, and returns how many fields it has deleted.
    pub fn expire_some_fields(&mut self, now: Millis) -> usize {
        let Some(hash) = self.hash_with_expired_fields(now) else { return 0 };
        let mut names = WordsBuf::default();
        for name in hash.expired(now, STEP_FIELDS) {
            names.push(Item::text(name, &mut itoa::Buffer::new()));
            if names.byte_len() >= STEP_BYTES {
                break;
            }
        }
        self.delete_expired(&names)
    }

    #[cold]
    fn expire_named_fields<'n>(&mut self, now: Millis, names: impl Iterator<Item = &'n [u8]>) {
        if let Some(hash) = self.hash_with_expired_fields(now) {
            let names = names.filter(|name| hash.get(name).is_some_and(|f| f.has_expired(now)));
            self.delete_expired(&names.collect());
        }
    }

    fn hash_with_expired_fields(&self, now: Millis) -> Option<HashView<'_>> {
        let Stored::Object(Object::Hash(hash)) = self.stored()? else { return None };
        Some(hash.view()).filter(|hash| hash.has_expired_fields(now))
    }

    fn delete_expired(&mut self, names: &WordsBuf) -> usize {
        let own_event = self.event.replace(event!(HASH "hexpired"));
        let count = self.edit(HashEffect::Delete(names.words())).expect("a hash");
        self.event = own_event;
        count
    }
}

//! Hashes. A command deletes a few expired fields and those that it names, and passes over the rest.

mod deadlines;
mod listing;
mod options;
mod read;
mod write;

use keyspace::{Db, Entry, Millis};
use values::{Field, Hash, HashView, View};

use crate::{Command, Result};

pub const ALL: &[&[Command]] =
    &[write::COMMANDS, read::COMMANDS, listing::COMMANDS, deadlines::COMMANDS];

/// Opens a key to be changed. None of the named fields has then expired.
#[inline(always)]
fn open<'e, 'n>(
    db: &'e mut Db,
    key: &'e [u8],
    names: impl IntoIterator<Item = &'n [u8]>,
) -> Entry<'e> {
    let now = db.now();
    let mut entry = db.entry(key);
    entry.expire_fields(now, names.into_iter());
    entry
}

/// Opens a key to be read.
#[inline(always)]
fn open_to_read<'e>(db: &'e mut Db, key: &'e [u8]) -> Reader<'e> {
    let (now, may_delete) = (db.now(), !db.is_read_only());
    let mut entry = db.read(key);
    if may_delete {
        entry.expire_fields(now, std::iter::empty());
    }
    Reader { entry, now }
}

struct Reader<'e> {
    entry: Entry<'e>,
    now: Millis,
}

impl Reader<'_> {
    #[inline(always)]
    fn hash(&self) -> Result<Live<'_>> {
        live(&self.entry, self.now)
    }
}

/// A missing key counts as an empty hash.
#[inline(always)]
fn live<'a>(entry: &'a Entry, now: Millis) -> Result<Live<'a>> {
    Ok(Live { view: entry.collection::<Hash>()?.unwrap_or_default(), now })
}

/// A hash without the fields that have expired.
#[derive(Clone, Copy)]
struct Live<'a> {
    view: HashView<'a>,
    now: Millis,
}

impl<'a> Live<'a> {
    #[inline]
    fn get(self, name: &[u8]) -> Option<Field<'a>> {
        self.view.get(name).filter(|field| !field.has_expired(self.now))
    }

    #[inline]
    fn len(self) -> usize {
        self.view.len() - self.view.expired_len(self.now)
    }
}

//! What a connection gathers for EXEC.

use std::collections::BTreeSet;
use std::sync::Arc;

use keyspace::Guard;
use resp::{Words, WordsBuf};

use crate::{Error, Flag, Registered, Result, Run};

/// With the largest request on top, the queue still fits 32-bit offsets.
const MAX_QUEUED_BYTES: usize = 1 << 30;

#[derive(Default)]
pub struct Transaction {
    words: WordsBuf,
    /// Each command, and where its words end.
    commands: Vec<(&'static Registered, usize)>,
    /// A command was refused instead of queued, so none will run.
    pub is_doomed: bool,
}

impl Transaction {
    pub fn queue(&mut self, command: &'static Registered, words: Words) -> Result {
        if command.command.has(Flag::NoMulti) {
            return Err(Error::new("ERR Command not allowed inside a transaction"));
        } else if self.bytes() > MAX_QUEUED_BYTES {
            return Err(Error::new("ERR The transaction has grown past 1 GB"));
        } else if !self.is_doomed {
            self.words.extend(words);
            self.commands.push((command, self.words.words().len()));
        }
        Ok(())
    }

    pub(crate) fn len(&self) -> usize {
        self.commands.len()
    }

    pub fn bytes(&self) -> usize {
        self.words.byte_len()
    }

    pub fn requests(&self) -> impl Iterator<Item = (&'static Registered, Words<'_>)> {
        let mut start = 0;
        self.commands.iter().map(move |&(command, end)| {
            (command, self.words.words().slice(std::mem::replace(&mut start, end)..end))
        })
    }

    /// Whether a command may read or change the connection's state, so that a stand-in won't do.
    pub fn needs_session(&self) -> bool {
        self.commands.iter().any(|(Registered { command, .. }, _)| {
            matches!(command.run, Run::Session(_))
                && (command.has(Flag::NoScript) || command.name == "select")
        })
    }
}

/// The keys that WATCH has named, with their databases.
#[derive(Default)]
pub struct Watches {
    pub guard: Arc<Guard>,
    keys: BTreeSet<(usize, Box<[u8]>)>,
}

impl Watches {
    pub fn add(&mut self, db: usize, keys: Words) {
        self.keys.extend(keys.iter().map(|key| (db, key.into())));
    }

    /// For the command that places the guard. Dropping it breaks nothing.
    pub fn guard_only(&self) -> Self {
        Self { guard: self.guard.clone(), keys: BTreeSet::new() }
    }

    pub fn keys(&self) -> impl ExactSizeIterator<Item = (usize, &[u8])> {
        self.keys.iter().map(|(db, key)| (*db, &**key))
    }
}

impl Drop for Watches {
    fn drop(&mut self) {
        if !self.keys.is_empty() {
            self.guard.shatter();
        }
    }
}

//! Reading named fields.

use keyspace::Db;
use resp::{Reply, Words, WordsBuf};
use values::{Collection, Hash};

use super::{Live, open_to_read};
use crate::command::commands;
use crate::gradual::defer;
use crate::key_spec::key;
use crate::{Args, Result};

/// A long value is written this much at a time.
const CHUNK_BYTES: usize = 64 << 10;

commands! {
    /// Returns a field's value.
    "hget" "key field" {
        arity: 3, flags: [Readonly, Fast], keys: [key(1, "RO access")], run: Data(hget)
    }

    /// Returns the values of several fields.
    "hmget" "key field..." {
        arity: -3, flags: [Readonly, Fast], keys: [key(1, "RO access")], run: Data(hmget)
    }

    /// Says whether a hash has a field.
    "hexists" "key field" {
        arity: 3, flags: [Readonly, Fast], keys: [key(1, "RO")], run: Data(hexists)
    }

    /// Measures a field's value in bytes.
    "hstrlen" "key field" {
        arity: 3, flags: [Readonly, Fast], keys: [key(1, "RO")], run: Data(hstrlen)
    }

    /// Counts the fields of a hash.
    "hlen" "key" { arity: 2, flags: [Readonly, Fast], keys: [key(1, "RO")], run: Data(hlen) }
}

fn hget(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    reply_with_values(open_to_read(db, args.bytes()?).hash()?, args.rest(), reply);
    Ok(())
}

fn hmget(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    reply.array(args.remaining() - 1);
    reply_with_values(open_to_read(db, args.bytes()?).hash()?, args.rest(), reply);
    Ok(())
}

fn hexists(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    reply.count(open_to_read(db, args.bytes()?).hash()?.get(args.bytes()?).is_some().into());
    Ok(())
}

fn hstrlen(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let reader = open_to_read(db, args.bytes()?);
    let field = reader.hash()?.get(args.bytes()?);
    reply.count(field.map_or(0, |field| field.value.text(&mut itoa::Buffer::new()).len()));
    Ok(())
}

fn hlen(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    reply.count(open_to_read(db, args.bytes()?).hash()?.len());
    Ok(())
}

/// Writes a value or a null for each name, and defers what doesn't fit.
#[inline]
pub fn reply_with_values(hash: Live, names: Words, reply: &mut Reply) {
    let mut progress = Progress::default();
    if progress.write(hash, names, reply) {
        let (clone, now) = (Hash::from_view(hash.view), hash.now);
        let names = WordsBuf::from_iter(names.skip(std::mem::take(&mut progress.names)));
        defer(reply, move |out| {
            progress.write(Live { view: clone.view(), now }, names.words(), out)
        });
    }
}

#[derive(Default)]
struct Progress {
    names: usize,
    /// Of the next name's value.
    bytes: usize,
}

impl Progress {
    /// Writes something, and returns whether more follows.
    #[inline]
    fn write(&mut self, hash: Live, names: Words, out: &mut Reply) -> bool {
        loop {
            match hash.get(names.at(self.names)) {
                Some(field) => self.write_chunk(field.value.text(&mut itoa::Buffer::new()), out),
                None => out.null(),
            }
            self.names += usize::from(self.bytes == 0);
            if self.names == names.len() || out.is_full() {
                return self.names < names.len();
            }
        }
    }

    #[inline]
    fn write_chunk(&mut self, value: &[u8], out: &mut Reply) {
        if self.bytes == 0 {
            out.bulk_header(value.len());
        }
        let end = value.len().min(self.bytes + CHUNK_BYTES);
        out.raw(&value[self.bytes..end]);
        self.bytes = end;
        if end == value.len() {
            out.raw(b"\r\n");
            self.bytes = 0;
        }
    }
}

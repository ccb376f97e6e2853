//! Conditions on the string that a key holds, for optimistic locks.

use keyspace::Db;
use resp::Reply;

use crate::command::commands;
use crate::key_spec::key;
use crate::{Args, Error, Result};

commands! {
    /// Deletes a key, if its string or that string's digest meets the condition.
    "delex" "key [IFEQ value | IFNE value | IFDEQ digest | IFDNE digest]" {
        arity: -2,
        flags: [Write, Fast],
        keys: [key(1, "RW delete variable_flags")],
        run: Data(delex),
    }

    /// Deletes a key if it holds this string. Valkey's clients release locks with it.
    "delifeq" "key value" {
        arity: 3, flags: [Write, Fast], keys: [key(1, "RM delete")], run: Data(delifeq)
    }

    /// Returns a string's XXH3 hash, as 16 hexadecimal digits.
    "digest" "key" {
        arity: 2, flags: [Readonly, Fast], keys: [key(1, "RO access")], run: Data(digest)
    }
}

fn digest_of(text: &[u8]) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(text))
}

/// A condition on the string that a key holds now.
#[derive(Clone, Copy, PartialEq)]
pub enum Comparison {
    Equal,
    NotEqual,
    DigestEqual,
    DigestNotEqual,
}

impl Comparison {
    pub const KEYWORDS: &[(&str, Self)] = &[
        ("IFEQ", Self::Equal),
        ("IFNE", Self::NotEqual),
        ("IFDEQ", Self::DigestEqual),
        ("IFDNE", Self::DigestNotEqual),
    ];

    pub fn holds(self, current: Option<&[u8]>, operand: &[u8]) -> Result<bool> {
        let is_equal = match (self, current) {
            (_, None) => false,
            (Self::Equal | Self::NotEqual, Some(current)) => current == operand,
            _ if operand.len() != 16 => {
                return Err(Error::new("ERR must be exactly 16 hexadecimal characters"));
            }
            (_, Some(current)) => operand.eq_ignore_ascii_case(digest_of(current).as_bytes()),
        };
        Ok(is_equal == matches!(self, Self::Equal | Self::DigestEqual))
    }
}

fn delex(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    if !matches!(args.remaining(), 1 | 3) {
        return Err(Error::wrong_arity("delex"));
    }
    let (mut entry, mut holds) = (db.entry(args.bytes()?), true);
    if args.remaining() > 0 && entry.exists() {
        let not_string = Error::new("ERR Key should be of string type if conditions are specified");
        let text = entry.string().map_err(|_| not_string)?;
        let unknown = Error::new("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE");
        holds = args
            .choice(Comparison::KEYWORDS)
            .ok_or(unknown)?
            .holds(text.as_deref(), args.bytes()?)?;
    }
    reply.count((holds && entry.delete()).into());
    Ok(())
}

fn delifeq(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let mut entry = db.entry(args.bytes()?);
    let is_equal = entry.string()?.as_deref() == args.next();
    reply.count((is_equal && entry.delete()).into());
    Ok(())
}

fn digest(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    match db.read(args.bytes()?).string()? {
        Some(text) => reply.bulk(digest_of(&text)),
        None => reply.null(),
    }
    Ok(())
}

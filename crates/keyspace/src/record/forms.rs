//! Each change's number on disk, its fields in order, and the command that it is shown as.
//!
//! A number and its fields are fixed once released. A new kind of change takes a new number.

use std::fmt::{self, Formatter};

use values::Expiry;

use super::field::{Field, Input};
use crate::{Effect, GroupEffect as G, StreamEffect as S, TokenEffect as T};

/// What a record does to its key.
pub(crate) enum Change<'a, E = &'a Effect<'a>> {
    /// Borrowed to be written, and owned when read.
    Effect(E),
    /// Moves the value and deadline to this key.
    Rename(&'a [u8]),
    /// Empties the database. The key is empty.
    Flush,
    /// Gives a key of this database the same value and deadline.
    Copy(&'a [u8], usize),
    /// Exchanges the database's keys with those of another. The key is empty.
    Swap(usize),
    /// Stores or deletes the library of functions that the key names.
    Library(Option<&'a [u8]>),
}

pub(crate) type ReadChange<'a> = Change<'a, Effect<'a>>;

/// A shape serves as both the pattern that takes a change apart and the expression that builds it.
macro_rules! forms {
    ($($number:literal $command:literal [$($field:ident $keyword:literal),*] $shape:tt)*) => {
        /// Each form's number and command.
        pub const FORMS: &[(u8, &str)] = &[$(($number, $command)),*];

        impl Change<'_> {
            #[inline(always)]
            pub(super) fn put(&self, out: &mut Vec<u8>) {
                match self {
                    $(shape!$shape => {
                        out.push($number);
                        $($field.put(out);)*
                    })*
                }
            }
        }

        impl<'a> ReadChange<'a> {
            #[inline]
            pub(super) fn take(input: &mut Input<'a>) -> Option<Self> {
                match u8::take(input)? {
                    $($number => {
                        $(let $field = Field::take(input)?;)*
                        Some(shape!$shape)
                    })*
                    _ => None,
                }
            }

            pub(super) fn show(&self, key: &[u8], f: &mut Formatter) -> fmt::Result {
                match self {
                    $(shape!$shape => {
                        f.write_str($command)?;
                        if !matches!(self, Self::Flush | Self::Swap(_)) {
                            key.show(f)?;
                        }
                        $($field.show_as($keyword, f)?;)*
                    })*
                }
                Ok(())
            }
        }
    };
}

macro_rules! shape {
    (key $($effect:tt)*) => { Change::Effect($($effect)*) };
    (stream $($effect:tt)*) => { shape!(key Effect::Stream($($effect)*)) };
    (group $name:ident $($effect:tt)*) => { shape!(stream S::Group($name, $($effect)*)) };
    (tokens $($effect:tt)*) => { shape!(stream S::Tokens($($effect)*)) };
    (list $($effect:tt)*) => { shape!(key Effect::List(crate::ListEffect::$($effect)*)) };
    (hash $($effect:tt)*) => { shape!(key Effect::Hash(crate::HashEffect::$($effect)*)) };
    (set $($effect:tt)*) => { shape!(key Effect::Members(crate::SetEffect::$($effect)*)) };
    (sorted $($effect:tt)*) => { shape!(key Effect::SortedSet(crate::SortedSetEffect::$($effect)*)) };
    ($($change:tt)*) => { $($change)* };
}

forms! {
    1 "FLUSHDB" [] (Change::Flush)
    2 "RENAME" [to ""] (Change::Rename(to))
    3 "DEL" [] (key Effect::Delete)
    4 "PERSIST" [] (key Effect::Expire(None))
    5 "PEXPIREAT" [at ""] (key Effect::Expire(Some(at)))
    6 "SET" [value "", deadline "PXAT"] (key Effect::Set { value, deadline })
    7 "SETRANGE" [offset "", bytes ""] (key Effect::Overwrite { offset, bytes })
    8 "COPY" [to "", db "DB"] (Change::Copy(to, db))
    9 "SWAPDB" [other ""] (Change::Swap(other))
    10 "FUNCTION" [source "LOAD"] (Change::Library(source))
    11 "SPLICE" [offset "", removed "REMOVE", bytes ""] (key Effect::Splice { offset, removed, bytes })

    16 "XADD" [token "IDMP", trim "", id "", fields ""] (stream S::Append { id, fields, token, trim })
    17 "XTRIM" [trim ""] (stream S::Trim(trim))
    18 "XDEL" [ids ""] (stream S::Delete(ids))
    19 "XDELREF" [id ""] (stream S::DropReferences(id))
    20 "XSETID" [counters ""] (stream S::SetCounters(counters))
    21 "XLOAD BLOCK" [block "", deleted ""] (stream S::LoadBlock(block, deleted))

    32 "XGROUP SETID" [name "", position ""] (group name G::Place(position))
    33 "XGROUP DESTROY" [name ""] (group name G::Destroy)
    34 "XGROUP SEECONSUMER" [name "", visit ""] (group name G::See(visit))
    35 "XGROUP DELCONSUMER" [name "", consumer ""] (group name G::RemoveConsumer(consumer))
    36 "XREADGROUP" [name "", visit "", delivery ""] (group name G::Deliver(visit, delivery))
    37 "XCLAIM" [name "", visit "", claims "", delivered_at "DELIVERED", is_active "ACTIVE"]
        (group name G::Assign { visit, claims, delivered_at, is_active })
    38 "XNACK" [name "", claim ""] (group name G::Release(claim))
    39 "XACK" [name "", ids ""] (group name G::Acknowledge(ids))
    40 "XGROUP SKIPDELETED" [name ""] (group name G::SkipDeleted)
    41 "XLOAD CONSUMER" [name "", consumer "", state ""] (group name G::LoadConsumer(consumer, state))
    42 "XLOAD PENDING" [name "", entries ""] (group name G::LoadPending(entries))

    48 "XIDMPRECORD" [token "", id ""] (tokens T::Record(token, id))
    49 "XIDMPDUPLICATE" [] (tokens T::CountDuplicate)
    50 "XCFGSET" [window ""] (tokens T::SetWindow(window))
    51 "XIDMPEXPIRE" [now "TIME"] (tokens T::Expire(now))
    52 "XLOAD IDMP" [added "ADDED", duplicates "DUPLICATES"] (tokens T::LoadCounts { added, duplicates })

    64 "PUSH" [end "", items ""] (list Push(end, items))
    65 "POP" [end "", count ""] (list Pop(end, count))
    66 "LTRIM" [front "LEFT", back "RIGHT"] (list Trim(front, back))
    67 "LSET" [index "", item ""] (list Set(index, item))
    68 "LINSERT" [index "", item ""] (list Insert(index, item))
    69 "LREM" [end "", limit "", item ""] (list Remove { item, end, limit })

    80 "HSET" [pairs ""] (hash Set(Expiry::Never, pairs))
    81 "HSETEX KEEPTTL" [pairs ""] (hash Set(Expiry::Keep, pairs))
    82 "HSETEX" [at "PXAT", pairs ""] (hash Set(Expiry::At(at), pairs))
    83 "HUPDATE" [name "", value ""] (hash Update(name, value))
    84 "HDEL" [names ""] (hash Delete(names))
    85 "HPEXPIREAT" [at "", names ""] (hash Expire(Some(at), names))
    86 "HPERSIST" [names ""] (hash Expire(None, names))
    87 "HLOAD" [triples ""] (hash Load(triples))

    96 "SADD" [members ""] (set Add(members))
    97 "SREM" [members ""] (set Remove(members))

    112 "ZADD" [rule "", scores ""] (sorted Add(rule, scores))
    113 "ZREM" [members ""] (sorted Remove(members))
    114 "ZREMRANGEBYRANK" [first "", count "COUNT"] (sorted RemoveRanks { first, count })
}

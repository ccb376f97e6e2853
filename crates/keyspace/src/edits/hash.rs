//! The changes that a command can make to a hash. None of them depends on what has expired.

use resp::{Words, parse_integer};
use values::{Collection, Expiry, Hash, HashView, Item, LATEST_DEADLINE};

use super::{Edit, for_each_batch};
use crate::{Effect, Event, Millis, event};

#[derive(Clone, Copy, Debug)]
pub enum HashEffect<'a> {
    /// Names and values, in turn. Counts the new fields.
    Set(Expiry, Words<'a>),
    /// Sets one field, which keeps its deadline.
    Update(&'a [u8], &'a [u8]),
    /// Counts the fields that were there.
    Delete(Words<'a>),
    /// Sets or clears the deadlines of those fields that exist.
    Expire(Option<Millis>, Words<'a>),
    /// Names, values and deadlines, in turn. A deadline is in decimal, and 0 means none.
    Load(Words<'a>),
}

#[inline]
fn groups<const N: usize>(words: Words<'_>) -> impl Iterator<Item = [&[u8]; N]> {
    (0..words.len() / N).map(move |group| std::array::from_fn(|index| words.at(group * N + index)))
}

fn is_deadline(deadline: Millis) -> bool {
    (1..=LATEST_DEADLINE).contains(&deadline)
}

fn parse_expiry(word: &[u8]) -> Option<Expiry> {
    match parse_integer(word)? {
        0 => Some(Expiry::Never),
        deadline => is_deadline(deadline).then_some(Expiry::At(deadline)),
    }
}

impl<'a> Edit<'a> for HashEffect<'a> {
    type Target = Hash;

    #[inline]
    fn apply(self, hash: &mut Hash) -> Option<usize> {
        let changed = match self {
            Self::Set(expiry, pairs) => {
                let is_new = |[name, value]: [&[u8]; 2]| usize::from(hash.set(name, value, expiry));
                return Some(groups(pairs).map(is_new).sum());
            }
            Self::Update(name, value) => return Some(hash.set(name, value, Expiry::Keep).into()),
            Self::Delete(names) => names.iter().filter(|name| hash.remove(name)).count(),
            Self::Expire(deadline, names) => {
                let changes = |name: &&[u8]| {
                    (deadline.is_some()
                        || hash.view().get(name).is_some_and(|f| f.deadline.is_some()))
                        && hash.set_deadline(name, deadline)
                };
                names.iter().filter(changes).count()
            }
            Self::Load(triples) => {
                for [name, value, deadline] in groups(triples) {
                    hash.set(name, value, parse_expiry(deadline).expect("it fits"));
                }
                triples.len() / 3
            }
        };
        (changed > 0).then_some(changed)
    }

    fn fits(self, _: HashView) -> bool {
        match self {
            Self::Set(Expiry::At(deadline), _) | Self::Expire(Some(deadline), _)
                if !is_deadline(deadline) =>
            {
                false
            }
            Self::Set(_, pairs) => !pairs.is_empty() && pairs.len().is_multiple_of(2),
            Self::Load(triples) => {
                triples.len().is_multiple_of(3)
                    && groups(triples).all(|[_, _, deadline]| parse_expiry(deadline).is_some())
            }
            Self::Update(..) | Self::Delete(_) | Self::Expire(..) => true,
        }
    }

    fn event(self) -> &'static Event {
        match self {
            Self::Set(..) | Self::Update(..) | Self::Load(_) => event!(HASH "hset"),
            Self::Delete(_) => event!(HASH "hdel"),
            Self::Expire(Some(_), _) => event!(HASH "hexpire"),
            Self::Expire(None, _) => event!(HASH "hpersist"),
        }
    }

    fn pieces(hash: HashView, emit: &mut dyn FnMut(Effect)) {
        if hash.earliest_deadline().is_none() {
            let pairs = hash.fields().map(|field| [field.name, field.value]);
            for_each_batch(pairs, |pairs| emit(HashEffect::Set(Expiry::Never, pairs).into()));
        } else {
            let triples = hash.fields();
            let triples =
                triples.map(|f| [f.name, f.value, Item::Integer(f.deadline.unwrap_or(0))]);
            for_each_batch(triples, |triples| emit(HashEffect::Load(triples).into()));
        }
    }
}

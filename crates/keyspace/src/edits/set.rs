//! The changes that a command can make to a set.

use resp::Words;
use values::{Set, SetView};

use super::{Edit, for_each_batch};
use crate::{Effect, Event, event};

/// Each counts the members that it adds or removes.
#[derive(Clone, Copy, Debug)]
pub enum SetEffect<'a> {
    Add(Words<'a>),
    Remove(Words<'a>),
}

impl<'a> Edit<'a> for SetEffect<'a> {
    type Target = Set;

    #[inline]
    fn apply(self, set: &mut Set) -> Option<usize> {
        let changed = match self {
            Self::Add(members) => members.iter().filter(|member| set.insert(member)).count(),
            Self::Remove(members) => members.iter().filter(|member| set.remove(member)).count(),
        };
        (changed > 0).then_some(changed)
    }

    fn fits(self, _: SetView) -> bool {
        true
    }

    fn event(self) -> &'static Event {
        match self {
            Self::Add(_) => event!(SET "sadd"),
            Self::Remove(_) => event!(SET "srem"),
        }
    }

    fn pieces(set: SetView, emit: &mut dyn FnMut(Effect)) {
        let members = set.iter().map(|member| [member]);
        for_each_batch(members, |members| emit(SetEffect::Add(members).into()));
    }
}

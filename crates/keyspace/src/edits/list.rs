//! The changes that a command can make to a list.

use resp::Words;
use values::{End, Item, List, ListView, View};

use super::{Edit, for_each_batch};
use crate::value::COSTLY_ITEMS;
use crate::{Effect, Event, event};

#[derive(Clone, Copy, Debug)]
pub enum ListEffect<'a> {
    /// Adds the items one by one. Counts the list's length.
    Push(End, Words<'a>),
    Pop(End, usize),
    /// Removes this many items from the front and from the back.
    Trim(usize, usize),
    Set(usize, &'a [u8]),
    /// Adds an item that then has this index. Counts the list's length.
    Insert(usize, &'a [u8]),
    /// Removes up to `limit` equal items, from one end on, and counts them.
    Remove {
        item: &'a [u8],
        end: End,
        limit: usize,
    },
}

impl<'a> Edit<'a> for ListEffect<'a> {
    type Target = List;

    #[inline]
    fn apply(self, list: &mut List) -> Option<usize> {
        match self {
            Self::Push(end, items) => items.iter().for_each(|item| list.push(end, Item::of(item))),
            Self::Pop(end, count) => list.discard(end, count),
            Self::Trim(front, back) => {
                list.discard(End::Front, front);
                list.discard(End::Back, back);
            }
            Self::Set(index, item) => list.splice(index..index + 1, Item::of(item)),
            Self::Insert(index, item) => list.splice(index..index, Item::of(item)),
            Self::Remove { item, end, limit } => {
                return Some(list.remove_equal(Item::of(item), end, limit))
                    .filter(|&count| count > 0);
            }
        }
        Some(values::Collection::view(list).len())
    }

    fn fits(self, list: ListView) -> bool {
        match self {
            Self::Push(..) | Self::Remove { .. } => true,
            Self::Pop(_, count) | Self::Insert(count, _) => count <= list.len(),
            Self::Trim(front, back) => front.saturating_add(back) <= list.len(),
            Self::Set(index, _) => index < list.len(),
        }
    }

    fn event(self) -> &'static Event {
        match self {
            Self::Push(End::Front, _) => event!(LIST "lpush"),
            Self::Push(End::Back, _) => event!(LIST "rpush"),
            Self::Pop(End::Front, _) => event!(LIST "lpop"),
            Self::Pop(End::Back, _) => event!(LIST "rpop"),
            Self::Trim(..) => event!(LIST "ltrim"),
            Self::Set(..) => event!(LIST "lset"),
            Self::Insert(..) => event!(LIST "linsert"),
            Self::Remove { .. } => event!(LIST "lrem"),
        }
    }

    #[inline]
    fn frees_much(self) -> bool {
        match self {
            Self::Pop(_, count) => count >= COSTLY_ITEMS,
            Self::Trim(front, back) => front + back >= COSTLY_ITEMS,
            _ => false,
        }
    }

    fn pieces(list: ListView, emit: &mut dyn FnMut(Effect)) {
        let items = list.iter_from(0).map(|item| [item]);
        for_each_batch(items, |items| emit(ListEffect::Push(End::Back, items).into()));
    }
}

//! The effects on collections.

mod hash;
mod list;
mod set;
mod sorted_set;

use resp::{Words, WordsBuf};
use values::{Collection, Item};

pub use hash::HashEffect;
pub use list::ListEffect;
pub use set::SetEffect;
pub use sorted_set::{AddRule, Scores, SortedSetEffect};

use crate::{Effect, Event, Kind};

/// A saved collection is cut into records of about this size.
const PIECE_BYTES: usize = 32 << 10;

/// An effect on one kind of collection. A missing key counts as an empty one, and the reverse.
pub trait Edit<'a>: Copy + Into<Effect<'a>> {
    type Target: Kind;

    /// Returns what the effect counts, or `None` if it has changed nothing.
    fn apply(self, target: &mut Self::Target) -> Option<usize>;

    /// Whether a handler could have applied this. If so, [`apply`](Self::apply) doesn't panic.
    fn fits(self, target: <Self::Target as Collection>::View<'_>) -> bool;

    /// What clients hear of, unless the command has a name of its own for it.
    fn event(self) -> &'static Event;

    /// Whether this may free so much that it should happen on another thread.
    #[inline]
    fn frees_much(self) -> bool {
        false
    }

    /// Effects of bounded size that build this collection from nothing.
    fn pieces(view: <Self::Target as Collection>::View<'_>, emit: &mut dyn FnMut(Effect));
}

/// Gathers words into pieces, each of whole groups such as a field and its value.
fn for_each_batch<'a, G: IntoIterator<Item = Item<'a>>>(
    groups: impl Iterator<Item = G>,
    mut emit: impl FnMut(Words),
) {
    let (mut batch, mut groups) = (WordsBuf::default(), groups.peekable());
    while let Some(group) = groups.next() {
        group.into_iter().for_each(|item| batch.push(item.text(&mut itoa::Buffer::new())));
        if batch.byte_len() + batch.words().len() >= PIECE_BYTES || groups.peek().is_none() {
            emit(batch.words());
            batch.clear();
        }
    }
}

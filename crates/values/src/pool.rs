//! Collections whose elements can be listed in pieces and drawn at random.

use crate::Collection;

/// The indexes are below the length, and hold until the collection is changed.
pub trait Pool: Collection {
    type Element<'a>: Copy;

    /// Whether [`pick`](Self::pick) takes much less time than a walk.
    fn is_quick_to_pick(view: Self::View<'_>) -> bool;

    /// Each index gives another element, though not in the order of a walk.
    fn pick<'a>(view: Self::View<'a>, index: usize) -> Self::Element<'a>;

    /// All elements but the first `from`, which are passed in bounded time.
    fn walk<'a>(view: Self::View<'a>, from: usize) -> impl Iterator<Item = Self::Element<'a>>;
}

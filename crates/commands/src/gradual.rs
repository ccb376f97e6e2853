//! Replies that list a collection's elements, however many there are.

use std::ops::Range;

use resp::{Deferred, Reply};
use values::Collection;

/// Calls `write` until it returns false. Each call writes at least one element, and stops soon
/// after the reply [is full](Reply::is_full). Calls after the first are put off until the client
/// has read that much, and then see a clone. The reply's header must already be written.
#[inline]
pub fn reply_gradually<T: Collection>(
    reply: &mut Reply,
    view: T::View<'_>,
    mut write: impl FnMut(T::View<'_>, &mut Reply) -> bool + Send + 'static,
) {
    if write(view, reply) {
        let clone = T::from_view(view);
        defer(reply, move |out| write(clone.view(), out));
    }
}

/// Leaves the rest of a reply to a closure that acts as [`Deferred::write_more`].
pub fn defer(reply: &mut Reply, write_more: impl FnMut(&mut Reply) -> bool + Send + 'static) {
    reply.defer(Rest(write_more));
}

struct Rest<F>(F);

impl<F: FnMut(&mut Reply) -> bool + Send> Deferred for Rest<F> {
    fn write_more(&mut self, out: &mut Reply) -> bool {
        self.0(out)
    }
}

/// The elements from `first` through `last` that exist. Negative indexes count from the end.
pub fn index_range(first: i64, last: i64, len: usize) -> Range<usize> {
    let len = len as i64;
    let from_start = |index: i64| if index < 0 { index + len } else { index };
    let (start, end) = (from_start(first).max(0), from_start(last).saturating_add(1).min(len));
    if start < end { start as usize..end as usize } else { 0..0 }
}

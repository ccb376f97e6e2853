//! Replies that list a collection's elements, all of them or some at random. What doesn't fit in
//! the buffer is written from a clone as the client reads it.

use ahash::AHashSet;
use fastrand::Rng;
use resp::Reply;
use values::{Pool, View};

use crate::gradual::reply_gradually;
use crate::{Args, Error, Result};

/// A walk passes about this many elements in the time of one pick.
const STEPS_PER_PICK: usize = 16;

/// Reads `count [keyword]`, as in `-5 WITHVALUES`, and says whether the keyword was there.
pub fn random_count(args: &mut Args, keyword: Option<&str>) -> Result<(i64, bool)> {
    let count = args.negatable_integer()?;
    let has_keyword = keyword.is_some_and(|keyword| args.flag(keyword));
    args.finish()?;
    if has_keyword && count.abs() > i64::MAX / 2 {
        return Err(Error::new("ERR value is out of range"));
    }
    Ok((count, has_keyword))
}

/// One element of a collection that isn't empty.
#[inline]
pub fn random_element<'a, C: Pool>(view: C::View<'a>, rng: &mut Rng) -> C::Element<'a> {
    C::pick(view, rng.usize(..view.len()))
}

/// The elements that are yet to be listed.
pub struct Selection {
    left: usize,
    method: Method,
}

enum Method {
    /// Goes through the elements in order, taking all or a random share.
    Walk { next: usize, rng: Option<Rng> },
    /// Picks at random, and never the same element twice if it has a list of those taken.
    Pick { rng: Rng, taken: Option<AHashSet<usize>> },
}

impl Selection {
    /// The first `count` elements that the visitor takes.
    pub fn first(count: usize) -> Self {
        Self { left: count, method: Method::Walk { next: 0, rng: None } }
    }

    /// Up to `count` distinct elements, or, if it is negative, that many with repetitions.
    pub fn random<C: Pool>(view: C::View<'_>, count: i64, rng: Rng) -> Self {
        let (len, left) = (view.len(), count.unsigned_abs() as usize);
        let method = match count {
            ..0 if len > 0 => Method::Pick { rng, taken: None },
            _ if left >= len => return Self::first(len),
            _ if left <= len / STEPS_PER_PICK && C::is_quick_to_pick(view) => {
                Method::Pick { rng, taken: Some(AHashSet::new()) }
            }
            _ => Method::Walk { next: 0, rng: Some(rng) },
        };
        Self { left, method }
    }

    /// How many elements are left, which at the start is the length for a reply's header.
    pub fn left(&self) -> usize {
        self.left
    }

    /// Visits elements that pass the `filter` until `visit` returns false. Only a selection of the
    /// [`first`](Self::first) ones may filter any out.
    pub fn visit<'a, C: Pool>(
        &mut self,
        view: C::View<'a>,
        filter: impl Fn(C::Element<'a>) -> bool,
        mut visit: impl FnMut(C::Element<'a>) -> bool,
    ) {
        let (len, left) = (view.len(), &mut self.left);
        if *left == 0 {
            return;
        }
        match &mut self.method {
            Method::Walk { next, rng } => {
                for element in C::walk(view, *next) {
                    let is_drawn = rng.as_mut().is_none_or(|rng| rng.usize(..len - *next) < *left);
                    *next += 1;
                    if is_drawn && filter(element) {
                        *left -= 1;
                        if !visit(element) || *left == 0 {
                            return;
                        }
                    }
                }
            }
            Method::Pick { rng, taken } => {
                let is_worth_listing = *left > 2 && !C::is_quick_to_pick(view);
                let listed = is_worth_listing.then(|| Vec::from_iter(C::walk(view, 0)));
                while *left > 0 {
                    let index = rng.usize(..len);
                    if taken.as_mut().is_none_or(|taken| taken.insert(index)) {
                        *left -= 1;
                        if !visit(
                            listed.as_ref().map_or_else(|| C::pick(view, index), |l| l[index]),
                        ) {
                            return;
                        }
                    }
                }
            }
        }
    }

    /// Writes each element, after a header that the caller has written.
    pub fn reply<C: Pool>(
        self,
        view: C::View<'_>,
        reply: &mut Reply,
        write: impl Fn(C::Element<'_>, &mut Reply) + Send + 'static,
    ) {
        self.reply_filtered::<C>(view, reply, |_| true, write);
    }

    pub fn reply_filtered<C: Pool>(
        mut self,
        view: C::View<'_>,
        reply: &mut Reply,
        filter: impl Fn(C::Element<'_>) -> bool + Send + 'static,
        write: impl Fn(C::Element<'_>, &mut Reply) + Send + 'static,
    ) {
        reply_gradually::<C>(reply, view, move |view, out| {
            self.visit::<C>(view, &filter, |element| {
                write(element, out);
                !out.is_full()
            });
            self.left > 0
        });
    }
}

#[cfg(test)]
mod tests {
    use values::{Collection, Set};

    use super::*;

    #[test]
    fn every_member_is_equally_likely_however_often_the_listing_pauses() {
        const PICKS_PER_MEMBER: usize = 100;
        let mut rng = Rng::with_seed(1);
        for (len, prefix) in [(40, ""), (40, "m"), (1_500, "member:")] {
            let mut set = Set::default();
            (0..len).for_each(|number| _ = set.insert(format!("{prefix}{number}").as_bytes()));
            for count in [-20i64, 2, 25] {
                let mut tally = vec![0; len];
                for _ in 0..PICKS_PER_MEMBER * len / count.unsigned_abs() as usize {
                    let mut selection = Selection::random::<Set>(set.view(), count, rng.fork());
                    let mut drawn = Vec::new();
                    while selection.left() > 0 {
                        selection.visit::<Set>(
                            set.view(),
                            |_| true,
                            |member| {
                                let name = String::from_utf8(member.name.to_vec()).unwrap();
                                drawn.push(name[prefix.len()..].parse::<usize>().unwrap());
                                rng.u8(..8) > 0
                            },
                        );
                    }
                    assert_eq!(drawn.len() as i64, count.abs());
                    assert!(count < 0 || AHashSet::<_>::from_iter(&drawn).len() == drawn.len());
                    drawn.into_iter().for_each(|number| tally[number] += 1);
                }
                assert!(tally.iter().all(|picks| (50..160).contains(picks)), "{len} {count}");
            }
        }
    }
}

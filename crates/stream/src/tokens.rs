//! What a stream remembers of recent additions, so that a producer's retry adds nothing.

use std::ops::Bound::Unbounded;

use collections::{SortedMap, Summary};

use crate::EntryId;
use crate::name::Name;

/// The most tokens that one step of upkeep forgets.
const EXPIRY_STEP_TOKENS: usize = 64;
const SECOND_MS: u64 = 1_000;

/// A producer's own name for one of its entries.
#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub producer: &'a [u8],
    pub key: &'a [u8],
}

/// How long, and how many of each producer's, tokens are remembered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TokenWindow {
    /// Counted from the time in the entry's ID.
    pub seconds: u32,
    pub tokens: u32,
}

#[derive(Clone, Default)]
struct Producer {
    ids: SortedMap<Name, EntryId>,
    /// The keys in order of arrival, each with the time in its entry's ID.
    queue: SortedMap<u64, (Name, u64)>,
}

impl Producer {
    fn oldest_ms(&self) -> u64 {
        self.queue.first().map_or(u64::MAX, |(_, (_, ms))| *ms)
    }

    fn forget_oldest(&mut self) {
        let (_, (key, _)) = self.queue.pop_first().expect("a producer has tokens");
        self.ids.remove(&key);
    }
}

#[derive(Clone, Copy)]
struct OldestMs(u64);

impl Summary<Name, Producer> for OldestMs {
    const EMPTY: Self = Self(u64::MAX);

    fn of(_: &Name, producer: &Producer) -> Self {
        Self(producer.oldest_ms())
    }

    fn then(self, next: Self) -> Self {
        Self(self.0.min(next.0))
    }
}

#[derive(Clone)]
pub struct Tokens {
    window: TokenWindow,
    producers: SortedMap<Name, Producer, OldestMs>,
    /// The summary of `producers`, kept at hand.
    oldest_ms: u64,
    len: usize,
    added: u64,
    duplicates: u64,
}

impl Tokens {
    pub const DEFAULT_WINDOW: TokenWindow = TokenWindow { seconds: 100, tokens: 100 };

    pub(crate) const NONE: Self = Self {
        window: Self::DEFAULT_WINDOW,
        producers: SortedMap::new(),
        oldest_ms: u64::MAX,
        len: 0,
        added: 0,
        duplicates: 0,
    };

    pub fn window(&self) -> TokenWindow {
        self.window
    }

    pub fn producer_count(&self) -> usize {
        self.producers.len()
    }

    pub fn remembered(&self) -> usize {
        self.len
    }

    /// How many tokens were ever recorded.
    pub fn added(&self) -> u64 {
        self.added
    }

    /// How many retries were ever recognised.
    pub fn duplicates(&self) -> u64 {
        self.duplicates
    }

    pub fn get(&self, token: Token) -> Option<EntryId> {
        self.producers.get(token.producer)?.ids.get(token.key).copied()
    }

    /// Each producer's tokens, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (Token<'_>, EntryId)> {
        self.producers.iter().flat_map(|(name, producer)| {
            producer.queue.iter().map(|(_, (key, _))| {
                (Token { producer: name, key }, *producer.ids.get(key).expect("a queued key"))
            })
        })
    }

    /// Rounded up to a second, so that a busy stream seldom moves its timer.
    pub(crate) fn expiry_due(&self) -> Option<i64> {
        let due = self.oldest_ms.checked_add(self.window_ms())?;
        due.checked_next_multiple_of(SECOND_MS)?.try_into().ok()
    }

    fn window_ms(&self) -> u64 {
        u64::from(self.window.seconds) * SECOND_MS
    }

    /// The token must be new.
    pub fn record(&mut self, token: Token, id: EntryId) {
        let (arrival, max_tokens) = (self.added, self.window.tokens as usize);
        let add = |producer: &mut Producer| {
            let is_full = producer.ids.len() >= max_tokens;
            if is_full {
                producer.forget_oldest();
            }
            let key = Name::from(token.key);
            producer.ids.insert(key.clone(), id);
            producer.queue.insert(arrival, (key, id.ms));
            usize::from(!is_full)
        };
        self.len += self.producers.update(token.producer, add).unwrap_or_else(|| {
            let mut producer = Producer::default();
            let grown = add(&mut producer);
            self.producers.insert(token.producer.into(), producer);
            grown
        });
        self.added += 1;
        self.oldest_ms = self.producers.summary().0;
    }

    pub fn count_duplicate(&mut self) {
        self.duplicates += 1;
    }

    /// Restores the counts, once the saved tokens are recorded. `added` must not go down.
    pub fn load_counts(&mut self, added: u64, duplicates: u64) {
        (self.added, self.duplicates) = (added, duplicates);
    }

    /// Forgets all tokens.
    pub fn set_window(&mut self, window: TokenWindow) {
        *self = Self { window, added: self.added, duplicates: self.duplicates, ..Self::NONE };
    }

    /// Forgets some of the tokens whose time is up.
    pub fn expire(&mut self, now: i64) {
        let Some(latest) = (now.max(0) as u64).checked_sub(self.window_ms()) else { return };
        for _ in 0..EXPIRY_STEP_TOKENS {
            let found = self.producers.search::<Name>(Unbounded, |oldest| oldest.0 <= latest);
            let Some((name, producer, _)) = found else { break };
            let name = name.clone();
            if producer.ids.len() == 1 {
                self.producers.remove(&name);
            } else {
                self.producers.update(&name, Producer::forget_oldest);
            }
            self.len -= 1;
        }
        self.oldest_ms = self.producers.summary().0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_leave_by_count_and_then_by_age_in_bounded_steps() {
        let mut tokens = Tokens::NONE;
        tokens.set_window(TokenWindow { seconds: 2, tokens: 3 });
        for (ms, key) in (1_500..).step_by(1_000).zip([b"a", b"b", b"c", b"d"]) {
            for producer in 0..100 {
                tokens.record(Token { producer: &[producer], key }, EntryId::new(ms, 0));
            }
        }
        let knows = |tokens: &Tokens, key| tokens.get(Token { producer: &[99], key }).is_some();
        assert!(!knows(&tokens, b"a") && knows(&tokens, b"b"));
        assert_eq!((tokens.remembered(), tokens.expiry_due()), (300, Some(5_000)));

        tokens.expire(5_001);
        assert_eq!((tokens.remembered(), tokens.expiry_due()), (236, Some(5_000)));
        tokens.expire(5_001);
        assert_eq!((tokens.remembered(), tokens.expiry_due()), (200, Some(6_000)));
        assert!(!knows(&tokens, b"b") && knows(&tokens, b"c"));

        while tokens.expiry_due().is_some() {
            tokens.expire(i64::MAX);
        }
        assert_eq!((tokens.remembered(), tokens.producer_count(), tokens.added()), (0, 0, 400));
    }

    #[test]
    fn a_token_from_the_end_of_time_never_falls_due() {
        let mut tokens = Tokens::NONE;
        tokens.record(Token { producer: b"p", key: b"k" }, EntryId::MAX);
        assert_eq!(tokens.expiry_due(), None);
    }
}

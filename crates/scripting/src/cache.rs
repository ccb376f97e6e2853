//! The node's scripts. Each interpreter compiles one when it first needs it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard};

use dashmap::DashMap;

use crate::{Error, Flags, shebang};

/// Scripts that only EVAL brought. Those from SCRIPT LOAD stay until they are flushed.
const MAX_EVICTABLE_SCRIPTS: usize = 500;

/// A SHA-1 digest in lower-case hexadecimal.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Sha([u8; 40]);

impl Sha {
    pub fn of(source: &[u8]) -> Self {
        let digest = sha1_smol::Sha1::from(source).digest().bytes();
        let nibble = |at: usize| digest[at / 2] >> (4 - at % 2 * 4) & 15;
        Self(std::array::from_fn(|at| b"0123456789abcdef"[usize::from(nibble(at))]))
    }

    /// Takes any text of the right length, in either case.
    #[inline]
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut digits: [u8; 40] = text.try_into().ok()?;
        digits.make_ascii_lowercase();
        Some(Self(digits))
    }
}

impl AsRef<[u8]> for Sha {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub struct Script {
    pub(crate) sha: Sha,
    pub(crate) source: Box<[u8]>,
    pub(crate) flags: Option<Flags>,
    /// Tells interpreters that the cache has let it go, so they needn't look there on each call.
    pub(crate) is_dropped: AtomicBool,
    last_used: AtomicU64,
}

impl Script {
    pub(crate) fn new(sha: Sha, source: &[u8]) -> Result<Self, Error> {
        let (flags, source) = (shebang::script_flags(source)?, source.into());
        Ok(Self { sha, source, flags, is_dropped: false.into(), last_used: 0.into() })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CacheStats {
    pub scripts: usize,
    pub source_bytes: usize,
    pub evicted: u64,
}

#[derive(Default)]
pub struct ScriptCache {
    scripts: DashMap<Sha, Arc<Script>, ahash::RandomState>,
    /// Held for every change.
    ledger: Mutex<Ledger>,
    /// Ticks when a script other than the latest is used, so one hot script writes nothing shared.
    clock: AtomicU64,
    dropped: AtomicU64,
}

#[derive(Default)]
struct Ledger {
    evictable: Vec<Arc<Script>>,
    stats: CacheStats,
}

impl ScriptCache {
    pub fn contains(&self, sha: &Sha) -> bool {
        self.scripts.contains_key(sha)
    }

    pub fn stats(&self) -> CacheStats {
        self.ledger().stats
    }

    pub fn reset_stats(&self) {
        self.ledger().stats.evicted = 0;
    }

    pub fn flush(&self) {
        let mut ledger = self.ledger();
        ledger.evictable.clear();
        self.scripts.retain(|_, script| {
            self.forget(script, &mut ledger.stats);
            false
        });
    }

    /// Spares a script from eviction.
    pub fn pin(&self, sha: &Sha) {
        self.ledger().evictable.retain(|script| script.sha != *sha);
    }

    pub(crate) fn get(&self, sha: &Sha) -> Option<Arc<Script>> {
        self.scripts.get(sha).map(|script| Arc::clone(&script))
    }

    /// Returns the copy that is kept, which is another if some other thread was quicker.
    pub(crate) fn insert(&self, script: Script, is_pinned: bool) -> Arc<Script> {
        let mut ledger = self.ledger();
        if let Some(earlier) = self.get(&script.sha) {
            return earlier;
        }
        let Ledger { evictable, stats } = &mut *ledger;
        let script = Arc::new(script);
        script.last_used.store(self.clock.fetch_add(1, Relaxed) + 1, Relaxed);
        if !is_pinned {
            evictable.push(Arc::clone(&script));
        }
        if evictable.len() > MAX_EVICTABLE_SCRIPTS {
            let last_used = |&index: &usize| evictable[index].last_used.load(Relaxed);
            let oldest = (0..evictable.len()).min_by_key(last_used).unwrap_or(0);
            let oldest = evictable.swap_remove(oldest);
            self.scripts.remove(&oldest.sha);
            self.forget(&oldest, stats);
            stats.evicted += 1;
        }
        stats.scripts += 1;
        stats.source_bytes += script.source.len();
        self.scripts.insert(script.sha, Arc::clone(&script));
        script
    }

    #[inline]
    pub(crate) fn touch(&self, script: &Script) {
        if script.last_used.load(Relaxed) != self.clock.load(Relaxed) {
            script.last_used.store(self.clock.fetch_add(1, Relaxed) + 1, Relaxed);
        }
    }

    /// How many scripts have ever been evicted or flushed.
    #[inline]
    pub(crate) fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    fn forget(&self, script: &Script, stats: &mut CacheStats) {
        script.is_dropped.store(true, Relaxed);
        self.dropped.fetch_add(1, Relaxed);
        stats.scripts -= 1;
        stats.source_bytes -= script.source.len();
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().expect("a panic ends the process")
    }
}

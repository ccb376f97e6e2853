//! Whether some script has held its shards for long.

use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use crate::{Error, Runaway};

#[derive(Default)]
pub struct Stalls {
    /// Scripts that have paused at least once, and those of them that are past the threshold.
    slow: AtomicU32,
    busy: AtomicU32,
    latest: AtomicU8,
    threshold_ms: AtomicU64,
}

impl Stalls {
    /// New commands then wait in their connections, where they can still be refused.
    #[inline]
    pub fn has_slow(&self) -> bool {
        self.slow.load(Ordering::SeqCst) > 0
    }

    /// What other clients are told instead of being served.
    pub fn refusal(&self) -> Option<Error> {
        (self.busy.load(Ordering::SeqCst) > 0).then(|| {
            let is_script = self.latest.load(Ordering::SeqCst) == Runaway::Script as u8;
            if is_script { Runaway::Script } else { Runaway::Function }.busy()
        })
    }

    /// `None` is never.
    pub fn threshold(&self) -> Option<Duration> {
        Some(Duration::from_millis(self.threshold_ms.load(Ordering::Relaxed)))
            .filter(|wait| !wait.is_zero())
    }

    pub fn set_threshold_ms(&self, ms: u64) {
        self.threshold_ms.store(ms, Ordering::Relaxed);
    }

    pub fn add_slow(&self) {
        self.slow.fetch_add(1, Ordering::SeqCst);
    }

    pub fn add_busy(&self, runaway: Runaway) {
        self.latest.store(runaway as u8, Ordering::SeqCst);
        self.busy.fetch_add(1, Ordering::SeqCst);
    }

    pub fn remove(&self, was_busy: bool) {
        self.busy.fetch_sub(was_busy.into(), Ordering::SeqCst);
        self.slow.fetch_sub(1, Ordering::SeqCst);
    }
}

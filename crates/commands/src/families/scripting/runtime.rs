//! The node's scripts, and an interpreter for each shard that has run one.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use crossbeam_utils::CachePadded;
use crossbeam_utils::atomic::AtomicCell;
use keyspace::{Db, Libraries};
use scripting::{Interpreter, MAX_MEMORY_BYTES, ScriptCache};

use super::running::Running;
use crate::families::server::Lines;

/// An interpreter, and the libraries that it has installed.
pub struct Runtime {
    pub(super) interpreter: Interpreter,
    libraries: Libraries,
}

impl Runtime {
    /// `seed` starts `math.random`.
    pub fn new(seed: u64) -> Self {
        let interpreter = Interpreter::new(MAX_MEMORY_BYTES, seed);
        Self { interpreter, libraries: Libraries::default() }
    }

    /// Catches up with the stored libraries. Holding their map makes any change a new one.
    #[inline]
    pub(super) fn follow(&mut self, libraries: &Libraries) {
        if !Arc::ptr_eq(&self.libraries, libraries) {
            self.libraries = libraries.clone();
            if let Err(error) = self.interpreter.install_libraries(libraries.values()) {
                tracing::warn!("a stored library failed to load: {}", error.0.escape_ascii());
            }
        }
    }
}

#[derive(Default)]
struct Seat {
    /// Taken out by whoever holds the shard, for as long as it is used.
    runtime: AtomicCell<Option<Box<Runtime>>>,
    used_bytes: AtomicUsize,
}

pub struct Scripts {
    pub(crate) cache: ScriptCache,
    seats: Box<[CachePadded<Seat>]>,
    /// The scripts that have run for long enough to keep other clients waiting.
    pub(super) running: Mutex<Vec<Arc<Running>>>,
    // Kept for commands that must answer while a script has the shards.
    library_count: AtomicUsize,
    function_count: AtomicUsize,
    library_bytes: AtomicUsize,
}

impl Scripts {
    pub fn new(shards: usize) -> Self {
        Self {
            cache: ScriptCache::default(),
            seats: (0..shards).map(|_| CachePadded::default()).collect(),
            running: Mutex::default(),
            library_count: 0.into(),
            function_count: 0.into(),
            library_bytes: 0.into(),
        }
    }

    /// Takes note of the libraries that recovery found.
    pub fn adopt(&self, libraries: &Libraries) {
        if !libraries.is_empty() {
            let mut runtime = Runtime::new(0);
            runtime.follow(libraries);
            self.count_libraries(&runtime);
        }
    }

    pub(super) fn with_runtime<T>(
        &self,
        db: &mut Db,
        work: impl FnOnce(&mut Runtime, &mut Db) -> T,
    ) -> T {
        let mut runtime = self.take_runtime(db);
        let result = work(&mut runtime, db);
        self.return_runtime(db, runtime);
        result
    }

    /// The runtime of the first held shard.
    #[inline]
    pub(super) fn take_runtime(&self, db: &mut Db) -> Box<Runtime> {
        let runtime = self.seats[db.first_shard()].runtime.take();
        runtime.unwrap_or_else(|| Box::new(Runtime::new(db.rng().u64(..))))
    }

    #[inline]
    pub(super) fn return_runtime(&self, db: &Db, runtime: Box<Runtime>) {
        let seat = &self.seats[db.first_shard()];
        seat.used_bytes.store(runtime.interpreter.used_bytes(), Relaxed);
        seat.runtime.store(Some(runtime));
    }

    pub(super) fn count_libraries(&self, runtime: &Runtime) {
        let functions = runtime.interpreter.libraries().map(|(library, _)| library.functions.len());
        self.function_count.store(functions.sum(), Relaxed);
        self.library_count.store(runtime.libraries.len(), Relaxed);
        self.library_bytes.store(runtime.libraries.values().map(|code| code.len()).sum(), Relaxed);
    }

    /// How many libraries there are, and how many functions.
    pub(super) fn counts(&self) -> [usize; 2] {
        [self.library_count.load(Relaxed), self.function_count.load(Relaxed)]
    }

    /// Adds to INFO's section on memory. Scripts and functions share their interpreters.
    pub(crate) fn report_memory(&self, lines: &mut Lines) {
        let heaps: usize = self.seats.iter().map(|seat| seat.used_bytes.load(Relaxed)).sum();
        let (cache, library_bytes) = (self.cache.stats(), self.library_bytes.load(Relaxed));
        let [libraries, functions] = self.counts();
        for (name, value) in [
            ("used_memory_lua", heaps),
            ("used_memory_vm_eval", heaps),
            ("used_memory_scripts_eval", cache.source_bytes),
            ("number_of_cached_scripts", cache.scripts),
            ("number_of_functions", functions),
            ("number_of_libraries", libraries),
            ("used_memory_vm_total", heaps),
            ("used_memory_functions", library_bytes),
            ("used_memory_scripts", cache.source_bytes + library_bytes),
        ] {
            lines.add(name, value);
        }
    }
}

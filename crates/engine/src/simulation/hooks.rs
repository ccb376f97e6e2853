//! The simulation's side of the engine's checkpoints.

use std::cell::{Cell, RefCell};
use std::sync::{Mutex, MutexGuard};

use commands::Ticket;
use corosensei::Yielder;
use keyspace::{Group, Keyspace, Millis};

/// A client's id, and how many commands it had sent before this one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Tag(pub(super) u64, pub(super) u64);

impl Tag {
    pub(crate) fn new(client: u64, command: u64) -> Self {
        Self(client, command)
    }
}

/// What the shards did, in the order in which they did it.
#[derive(Default)]
pub(super) struct Trace {
    /// A command, or a part of one, with a shard that it held and its stamp.
    pub(super) runs: Vec<(Tag, usize, Millis, Group)>,
    /// A blocked command, and the key that woke it.
    pub(super) wakes: Vec<(Tag, Vec<u8>)>,
}

thread_local! {
    pub(super) static TRACE: RefCell<Trace> = RefCell::default();
    /// How the running simulated thread gives way. Unset outside of one.
    static YIELDER: Cell<Option<*const Yielder<(), ()>>> = const { Cell::new(None) };
}

/// Runs the body of a simulated thread.
pub(super) fn run_thread(yielder: &Yielder<(), ()>, body: impl FnOnce()) {
    struct Unset;
    impl Drop for Unset {
        fn drop(&mut self) {
            YIELDER.set(None);
        }
    }
    let _unset = Unset;
    YIELDER.set(Some(yielder));
    body();
}

#[allow(unsafe_code)]
pub(crate) fn pause() {
    if let Some(yielder) = YIELDER.take() {
        // SAFETY: the pointer is set only while its own coroutine runs inside `run_thread`.
        unsafe { &*yielder }.suspend(());
        YIELDER.set(Some(yielder));
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    loop {
        pause();
        if let Ok(guard) = mutex.try_lock() {
            return guard;
        }
    }
}

pub(crate) fn note_run(tag: Tag, held: &[Box<Keyspace>], now: Millis) {
    pause();
    TRACE.with_borrow_mut(|trace| {
        trace.runs.extend(held.iter().map(|k| (tag, k.shard(), now, k.recorder.group())))
    });
}

/// A client's blocked command is the latest of its commands that ran.
pub(crate) fn note_wake(ticket: &Ticket, key: &[u8]) {
    TRACE.with_borrow_mut(|trace| {
        let of_client =
            trace.runs.iter().map(|&(tag, ..)| tag).filter(|tag| tag.0 == ticket.client().id);
        trace.wakes.push((of_client.max().expect("it has blocked"), key.to_vec()));
    });
}

//! Runs a loan that has scripts on a stack of its own, so that it can be put aside.
//!
//! A script that runs for long keeps its shards, but its thread goes back to the sockets every
//! millisecond. So the node can answer BUSY and hear SCRIPT KILL even if it has only one thread.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::time::Duration;

use commands::Runaway;
use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, Yielder};

use crate::Engine;

/// Address space, of which only what a script touches becomes memory.
const STACK_BYTES: usize = 8 << 20;
const SLICE: Duration = Duration::from_millis(1);

type Run = Coroutine<(), (), (), DefaultStack>;

thread_local! {
    static SPARE_STACK: Cell<Option<DefaultStack>> = const { Cell::new(None) };
    /// A run that is left when its thread ends is never unwound: the process is stopping.
    static PAUSED: RefCell<VecDeque<ManuallyDrop<Run>>> = const { RefCell::new(VecDeque::new()) };
}

/// Lets a script pause, and tells the node when it is slow.
pub(crate) struct Breath<'a> {
    yielder: &'a Yielder<(), ()>,
    /// The uptimes of the command's first breath, and of the slice's.
    started_at: Cell<Option<Duration>>,
    resumed_at: Cell<Option<Duration>>,
    is_slow: Cell<bool>,
    is_busy: Cell<bool>,
}

impl Breath<'_> {
    pub(crate) fn breathe(&self, engine: &Engine, runaway: Runaway) {
        let (now, stalls) = (engine.post.environment.uptime(), &engine.node.stalls);
        let since = |mark: &Cell<Option<Duration>>| {
            mark.set(mark.get().or(Some(now)));
            mark.get().map_or(Duration::ZERO, |then| now - then)
        };
        let (lasted, slice) = (since(&self.started_at), since(&self.resumed_at));
        if slice < SLICE {
            return;
        }
        if !self.is_slow.replace(true) {
            stalls.add_slow();
        }
        if stalls.threshold().is_some_and(|threshold| lasted >= threshold)
            && !self.is_busy.replace(true)
        {
            stalls.add_busy(runaway);
            engine.announce();
        }
        self.yielder.suspend(());
        self.resumed_at.set(None);
    }

    /// Follows each command, and comes before its reply.
    pub(crate) fn finish_command(&self, engine: &Engine) {
        self.started_at.set(None);
        if self.is_slow.take() {
            engine.node.stalls.remove(self.is_busy.take());
            engine.announce();
        }
    }
}

/// Runs `work` until it ends or pauses.
pub(crate) fn start(work: impl FnOnce(&Breath) + 'static) {
    let stack = SPARE_STACK
        .take()
        .unwrap_or_else(|| DefaultStack::new(STACK_BYTES).expect("address space"));
    resume(Run::with_stack(stack, |yielder, ()| {
        let (started_at, resumed_at, is_slow, is_busy) = Default::default();
        work(&Breath { yielder, started_at, resumed_at, is_slow, is_busy });
    }));
}

fn resume(mut run: Run) {
    run.resume(());
    if run.done() {
        SPARE_STACK.set(Some(run.into_stack()));
    } else {
        PAUSED.with_borrow_mut(|paused| paused.push_back(ManuallyDrop::new(run)));
    }
}

/// Gives one of this thread's paused runs another slice.
#[inline]
pub(crate) fn resume_next() {
    if let Some(run) = PAUSED.with_borrow_mut(VecDeque::pop_front) {
        resume(ManuallyDrop::into_inner(run));
    }
}

#[inline]
pub(crate) fn has_paused() -> bool {
    PAUSED.with_borrow(|paused| !paused.is_empty())
}

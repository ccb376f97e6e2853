//! Where the simulation may switch threads and note what ran. A real build compiles it away.

#[cfg(test)]
pub(crate) use crate::simulation::hooks::{Tag, lock, note_run, note_wake, pause};
#[cfg(not(test))]
pub(crate) use real::*;

#[cfg(not(test))]
mod real {
    use std::sync::{Mutex, MutexGuard};

    use commands::Ticket;
    use keyspace::{Keyspace, Millis};

    /// Names a command in the simulation's trace.
    #[derive(Clone, Copy)]
    pub(crate) struct Tag;

    impl Tag {
        #[inline]
        pub(crate) fn new(_client: u64, _command: u64) -> Self {
            Self
        }
    }

    #[inline]
    pub(crate) fn pause() {}

    #[inline]
    pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
        mutex.lock().expect("no panic")
    }

    #[inline]
    pub(crate) fn note_run(_: Tag, _: &[Box<Keyspace>], _: Millis) {}

    #[inline]
    pub(crate) fn note_wake(_: &Ticket, _key: &[u8]) {}
}

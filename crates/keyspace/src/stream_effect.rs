//! The changes that a command can make to a stream.

use stream::Stream;

use crate::Millis;

#[derive(Debug)]
pub enum StreamEffect<'a> {
    Append { fields: resp::Words<'a> },
}

impl StreamEffect<'_> {
    /// What a stream needs done once its `upkeep_due` has passed. It must move that time on.
    pub(crate) fn upkeep(_stream: &Stream, _now: Millis) -> Self {
        Self::Append { fields: resp::Words::default() }
    }

    /// Whether this may free so much that it should happen on another thread.
    pub(crate) fn frees_much(&self, _stream: &Stream) -> bool {
        false
    }

    pub(crate) fn apply(self, _stream: &mut Stream) {}
}

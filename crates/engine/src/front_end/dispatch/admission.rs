//! Decides whether a request may run now, must wait, or is refused.

use commands::{Command, Error, Flag, Registered, Result};
use resp::Words;

use super::{Dispatcher, Flow};
use crate::batch::Access;
use crate::ledger::Admission;

const LOADING: Error = Error::new("LOADING Redis is loading the dataset in memory");

impl Dispatcher<'_> {
    pub(super) fn would_queue(&self, command: &Command) -> bool {
        self.session.transaction.is_some() && !command.has(Flag::Unqueued)
    }

    /// Refuses what the state of the node or of the connection rules out.
    #[cold]
    pub(super) fn allow(&self, registered: &'static Registered) -> Result<&'static Registered> {
        let (node, command) = (&self.engine.node, registered.command);
        if self.session.only_listens(self.output.reply.protocol) && !command.has(Flag::ForListeners)
        {
            let allowed = "(P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET";
            let name = command.name;
            Err(format!("ERR Can't execute '{name}': only {allowed} are allowed in this context")
                .into())
        } else if node.is_loading() && !command.has(Flag::Loading) {
            Err(LOADING)
        } else if node.is_out_of_memory()
            && (command.has(Flag::DenyOom) || self.would_queue(command))
        {
            Err(Error::OUT_OF_MEMORY)
        } else if node.stalls.has_slow() && !command.has(Flag::AllowBusy) {
            node.stalls.refusal().map_or(Ok(registered), Err)
        } else {
            Ok(registered)
        }
    }

    /// A command that would be allowed while the node is busy still can't have a shard.
    pub(super) fn wait_for_script(&mut self, words: Words) -> Flow {
        if let Some(busy) = self.engine.node.stalls.refusal() {
            return self.refuse(busy, words);
        }
        self.is_parked = true;
        Flow::Later
    }

    /// Asks the ledger for room if the command `may_write`. `None` means that it must wait.
    #[inline(always)]
    pub(super) fn admit_perhaps(&mut self, may_write: bool, bytes: usize) -> Option<Access> {
        let access = if may_write { self.admit(bytes) } else { Some(Access::Read) };
        self.is_parked = access.is_none();
        access
    }

    #[inline(always)]
    pub(super) fn admit(&mut self, bytes: usize) -> Option<Access> {
        let mut admit = || self.engine.ledger.admit(self.credit, bytes as u64);
        match if self.must_queue { Admission::Later } else { admit() } {
            Admission::Granted => Some(Access::Write),
            Admission::Refused => Some(Access::Denied),
            Admission::Later => None,
        }
    }
}

//! Replies that the front end gives by itself.

use commands::{Error, Flag, Registered, Result, Run, Session, respond};
use resp::{Reply, Words};

use super::{Blocked, Dispatcher, Flow, Step, Travel};

impl Dispatcher<'_> {
    /// Runs a command on the connection's own state, in its turn.
    pub(super) fn run_here(&mut self, command: &'static Registered, words: Words) -> Flow {
        let Run::Session(handler) = command.command.run else { unreachable!("routed here") };
        if self.travel != Travel::InPlace && !command.command.has(Flag::Prompt) {
            return Flow::Later;
        }
        if !command.command.name.starts_with("client|") && !command.command.has(Flag::Prompt) {
            // This is the next command that CLIENT CACHING spoke of.
            self.session.take_caller();
        }
        self.take_messages();
        self.session.now = self.stamp.time;
        self.session.rests_on = self.rests_on.max(self.output.awaited_commit());
        if command.command.has(Flag::NoScript) {
            // It may describe the connection.
            self.session.client.details().last_command = Some(command.command.name);
            self.session.show();
        }
        let node = &self.engine.node;
        self.answer_here(Some(command), |session, reply| {
            handler(node, session, command.args(words), reply)
        })
    }

    pub(super) fn fail(&mut self, error: Error) -> Flow {
        self.answer_here(None, |_, _| Err(error))
    }

    /// Writes a reply that needs no shard, behind those that are on their way.
    pub(super) fn answer_here(
        &mut self,
        command: Option<&'static Registered>,
        answer: impl FnOnce(&mut Session, &mut Reply) -> Result,
    ) -> Flow {
        let (session, reply) = (&mut *self.session, &mut self.output.reply);
        let start = reply.mark();
        *self.commands += 1;
        self.last_command = command.map(|found| found.command.name).or(self.last_command);
        respond(reply, |reply| answer(session, reply));
        self.rests_on = self.rests_on.max(session.rests_on);
        let muted = session.take_muted();
        if self.travel != Travel::InPlace {
            let step =
                Step { connection: self.id, muted, may_block: false, returns_session: false };
            self.rounds.open_round().add_prompt(step, reply.between(&(start..reply.mark())));
            reply.rewind(start);
            return Flow::Continue;
        } else if muted {
            reply.rewind(start);
        }
        self.take_messages();
        let session = &mut *self.session;
        *self.blocked = session.awaited.take().map(|ticket| Blocked::new(ticket, muted));
        if session.closing || self.blocked.is_some() { Flow::Last } else { Flow::Continue }
    }

    fn take_messages(&mut self) {
        let inbox = &self.session.client.inbox;
        if self.travel == Travel::InPlace && inbox.is_filled() {
            self.rests_on = self.rests_on.max(inbox.take(&mut self.output.reply));
        }
    }

    /// Ends the connection after its earlier replies, and an error if one is given.
    #[cold]
    pub(super) fn hang_up(&mut self, error: Option<String>) -> Flow {
        if self.travel == Travel::InPlace {
            if let Some(error) = error {
                self.output.reply.error(error.as_bytes());
            }
            self.session.closing = true;
        }
        Flow::Later
    }
}

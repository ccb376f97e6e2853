//! Runs commands inside a transaction or a script, through their ordinary handlers.

use keyspace::Db;
use resp::{Reply, Words};

use crate::{Caller, Error, Flag, Node, Registered, Run, Session, respond};

/// What the BUSY error tells other clients to kill.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Runaway {
    Script = 1,
    Function = 2,
}

impl Runaway {
    pub(crate) fn busy(self) -> Error {
        let kind = if self == Self::Script { "SCRIPT" } else { "FUNCTION" };
        let advice = format!("You can only call {kind} KILL or SHUTDOWN NOSAVE.");
        format!("BUSY Redis is busy running a script. {advice}").into()
    }
}

pub struct Context<'a> {
    pub node: &'a Node,
    /// The connection's own if a transaction needs that, and otherwise a stand-in.
    pub session: &'a mut Session,
    /// All the shards that the nested commands can need.
    pub db: Db<'a>,
    pub caller: Option<Caller>,
    pub pause: &'a dyn Fn(Runaway),
}

impl Context<'_> {
    /// A script calls this every few dozen microseconds. If it has run for long, the thread serves
    /// its sockets before this returns. The shards stay held.
    pub fn breathe(&self, runaway: Runaway) {
        (self.pause)(runaway);
    }

    /// Writes one reply. The request fits the command's arity, and its keys are held.
    pub fn call(&mut self, command: &Registered, words: Words, reply: &mut Reply) {
        let (node, args, index) = (self.node, command.args(words), self.session.db);
        let mut db = self.db.select(index);
        respond(reply, |reply| match command.command.run {
            _ if command.is_write && db.is_read_only() => Err(Error::DISK_FULL),
            Run::Data(handler) => handler(&mut db, args, reply),
            Run::Node(handler) => handler(node, &mut db, args, reply),
            Run::Blocking(handler) => {
                match handler(&mut db, args, reply)? {
                    Some(wait) if wait.watches[0].resume.destination().is_some() => reply.null(),
                    Some(_) => reply.null_array(),
                    None => {}
                }
                Ok(())
            }
            Run::Session(handler) => {
                if command.command.has(Flag::PubSub) {
                    node.hub.deliver(node, &mut db, self.caller);
                    self.session.rests_on = db.rest_on_present();
                }
                let outcome = handler(node, self.session, args, reply);
                match (command.command.name, self.caller.and(self.session.caller())) {
                    ("client|tracking", None) | ("client|caching", _) => {
                        self.caller = self.session.take_caller()
                    }
                    _ => {}
                }
                outcome
            }
            Run::Nesting(handler) => {
                let (session, db) = (&mut *self.session, db.select(index));
                let mut inner =
                    Context { node, session, db, caller: self.caller, pause: self.pause };
                let outcome = handler(&mut inner, args, reply);
                // A script's SELECT ends with the script.
                self.session.db = index;
                outcome
            }
            Run::Container => unreachable!("its arity asks for a subcommand"),
        });
        if let Some(caller) = self.caller.filter(|caller| caller.caches_reply_of(command)) {
            // An earlier write must not use up what this read is remembered for.
            node.hub.deliver(node, &mut self.db, self.caller);
            node.hub.note_reads(node, caller, command, words);
        }
    }
}

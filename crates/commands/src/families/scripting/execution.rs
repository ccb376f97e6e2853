//! One run of a script or function: which commands it may call, and when it must stop.

use std::ops::ControlFlow;
use std::sync::Arc;

use keyspace::Slot;
use resp::{Reply, Words};
use scripting::{Flags, Host, Invocation, LogLevel};

use super::running::Running;
use super::runtime::Runtime;
use crate::{Context, Error, Flag, Registered, Registry, Result, Run, Runaway, Topology};

/// Commands that aren't writes, but whose effects go beyond their caller.
const HAVE_EFFECTS: [&str; 3] = ["pfcount", "publish", "spublish"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Read,
    Write,
}

pub(super) struct Request<'a> {
    pub(super) kind: Runaway,
    /// The script's digest or the function's name.
    pub(super) name: &'a [u8],
    pub(super) words: Words<'a>,
    /// The keys and the arguments.
    pub(super) inputs: [Words<'a>; 2],
    pub(super) access: Access,
}

impl Request<'_> {
    pub(super) fn run(
        mut self,
        runtime: &mut Runtime,
        invocation: Invocation,
        context: &mut Context,
        reply: &mut Reply,
    ) -> Result {
        let is_cluster = context.node.topology.is_some();
        if let Some(flags) = invocation.flags {
            if is_cluster && flags.has(Flags::NO_CLUSTER) {
                return Err(Error::new(
                    "ERR Can not run script on cluster, 'no-cluster' flag is set.",
                ));
            } else if flags.has(Flags::NO_WRITES) {
                self.access = Access::Read;
            } else if self.access == Access::Read {
                return Err(Error::new(
                    "ERR Can not execute a script with write flag using *_ro command.",
                ));
            } else if !flags.has(Flags::ALLOW_OOM) && context.node.is_out_of_memory() {
                return Err(Error::OUT_OF_MEMORY);
            }
        }
        // A script that declares its flags has just been checked, and may go on to its end.
        let lacks_memory = invocation.flags.is_none() && context.node.is_out_of_memory();
        let reach = match self.inputs[0].get(0).filter(|_| is_cluster) {
            Some(key) => Reach::Declared(Slot::of(key)),
            None if invocation.flags.is_none_or(|f| f.has(Flags::ALLOW_CROSS_SLOT_KEYS)) => {
                Reach::Node
            }
            None => Reach::FirstUsed(None),
        };
        context.db.is_scripted = true;
        let mut execution = Execution {
            context,
            request: &self,
            reach,
            lacks_memory,
            has_written: false,
            running: None,
        };
        runtime.interpreter.run(invocation, self.name, self.inputs, &mut execution, reply);
        if let Some(running) = execution.running {
            running.withdraw(context.node);
        }
        Ok(())
    }
}

/// The slots that a script may use in a cluster.
enum Reach {
    /// Only this slot's shard is held. The other slots on it are refused too, so that nothing
    /// depends on the number of shards.
    Declared(Slot),
    FirstUsed(Option<Slot>),
    Node,
}

struct Execution<'a, 'c> {
    context: &'a mut Context<'c>,
    request: &'a Request<'a>,
    reach: Reach,
    lacks_memory: bool,
    has_written: bool,
    /// Set once it keeps others waiting, so that quick scripts share nothing.
    running: Option<Arc<Running>>,
}

impl Execution<'_, '_> {
    fn admit(&mut self, words: Words) -> Result<&'static Registered> {
        let Ok(registered) = Registry::get().named_by(words) else {
            return Err(Error::new("ERR Unknown Redis command called from script"));
        };
        let command = registered.command;
        if !command.accepts(words.len()) {
            return Err(Error::new("ERR Wrong number of args calling Redis command from script"));
        } else if command.has(Flag::NoScript) {
            return Err(Error::new("ERR This Redis command is not allowed from script"));
        } else if self.request.access == Access::Read
            && (registered.is_write || HAVE_EFFECTS.contains(&command.name))
        {
            return Err(Error::new("ERR Write commands are not allowed from read-only scripts."));
        } else if self.lacks_memory && !self.has_written && command.has(Flag::DenyOom) {
            return Err(Error::OUT_OF_MEMORY);
        }
        if let Some(topology) = &self.context.node.topology {
            self.admit_slots(topology, registered, words)?;
        }
        if registered.is_write && !self.has_written {
            if self.running.as_ref().is_some_and(|running| !running.start_writing()) {
                return Err(Error::new("ERR Script killed by user with SCRIPT KILL..."));
            }
            self.has_written = true;
        }
        Ok(registered)
    }

    fn admit_slots(&mut self, topology: &Topology, command: &Registered, words: Words) -> Result {
        let name = command.command.name;
        let positions = command.key_ranges(words).flat_map(|range| range.positions());
        let mut slots = positions.map(|position| Slot::of(words.at(position)));
        let Some(slot) = slots.next() else {
            let needs_every_shard =
                command.command.keys.is_empty() && !matches!(command.command.run, Run::Session(_));
            if needs_every_shard && matches!(self.reach, Reach::Declared(_)) {
                let reason = "in a cluster only a script that declares no keys may call it";
                return Err(format!("ERR Command '{name}' spans all slots: {reason}").into());
            }
            return Ok(());
        };
        if slots.any(|other| other != slot) {
            let reason = "attempted to access keys that don't hash to the same slot";
            return Err(format!("ERR Command '{name}' in script {reason}").into());
        } else if !topology.owns(slot) {
            return Err(Error::new(match topology.owner(slot) {
                Some(_) => "ERR Script attempted to access a non local key in a cluster node",
                None => "ERR Script attempted to access a slot not served",
            }));
        }
        let allowed = match &mut self.reach {
            Reach::Declared(declared) => *declared,
            Reach::FirstUsed(first) => *first.get_or_insert(slot),
            Reach::Node => slot,
        };
        let refusal = "ERR Script attempted to access keys that do not hash to the same slot";
        if slot == allowed { Ok(()) } else { Err(Error::new(refusal)) }
    }
}

impl Host for Execution<'_, '_> {
    fn call(&mut self, words: Words, reply: &mut Reply) {
        match self.admit(words) {
            Ok(command) => self.context.call(command, words, reply),
            Err(error) => reply.error(error.text()),
        }
    }

    fn breathe(&mut self) -> ControlFlow<()> {
        self.context.breathe(self.request.kind);
        let Context { node, db, .. } = &*self.context;
        if self.running.is_none() && node.stalls.has_slow() {
            self.running = Some(Running::announce(node, self.request, db.now(), self.has_written));
        }
        match self.running.as_ref().is_some_and(|running| running.is_killed()) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    }

    /// The only user may run everything.
    fn permits(&mut self, words: Words) -> std::result::Result<bool, &'static str> {
        match Registry::get().named_by(words) {
            Ok(registered) if registered.command.accepts(words.len()) => Ok(true),
            Ok(_) => Err("ERR Wrong number of args for redis.acl_check_cmd()"),
            Err(_) => Err("ERR Invalid command passed to redis.acl_check_cmd()"),
        }
    }

    fn log(&mut self, level: LogLevel, text: &[u8]) {
        super::log(level, text);
    }
}

//! Turns a connection's input into commands, and runs or routes each one.

use commands::{Registered, Registry, Result, Run, Session, Ticket, respond};
use keyspace::Millis;
use resp::{Output, Words};

use super::blocked::Blocked;
use super::connection::{Connection, State};
use super::round::{Rounds, Step};
use super::{ConnectionId, FrontEnd};
use crate::Engine;
use crate::batch::Call;
use crate::checkpoint::Tag;
use crate::route::{Route, ShardSet, Target, route};
use crate::station::Shard;

/// Commands that a connection runs, or has in flight, before the others get their turn.
const MAX_RUN_COMMANDS: usize = 1024;
/// What a command with a reply of any size counts for, toward that limit.
const BULKY_WEIGHT: usize = 128;

/// How a connection's commands are travelling. It only ever moves down this list, which keeps them
/// in order: a round's batches run before its loan.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Travel {
    InPlace,
    Batches,
    Loan,
}

#[derive(PartialEq, Eq)]
enum Flow {
    Continue,
    /// The request is taken, and those behind it must wait.
    Last,
    /// The request must wait for those before it.
    Later,
}

/// One stretch of a connection's requests.
struct Dispatcher<'a> {
    engine: &'a Engine,
    thread: usize,
    rounds: &'a mut Rounds,
    id: ConnectionId,
    session: &'a mut Session,
    output: &'a mut Output,
    blocked: &'a mut Option<Blocked>,
    commands: &'a mut u64,
    /// Read after the socket and before the shard's queue, as the order of stamps requires.
    now: Millis,
    held: Option<Box<Shard>>,
    travel: Travel,
    weight: usize,
    last_command: Option<&'static str>,
}

impl FrontEnd {
    /// Adds `fresh` to a connection's input, and deals with as many requests as it may.
    pub(super) fn advance(&mut self, id: ConnectionId, fresh: &[u8]) {
        let connection = &mut self.connections[id.0];
        if connection.session.closing || connection.session.client.is_killed() {
            return self.mark_changed(id);
        }
        if connection.state == State::Ready && !connection.is_runnable {
            self.run_requests(id, fresh);
        } else {
            connection.input.append(fresh);
        }
        let connection = &mut self.connections[id.0];
        if connection.input.is_over_limit() {
            connection.session.client.kill();
        } else if connection.state == State::Blocked {
            self.attend(id);
        }
        self.mark_changed(id);
    }

    fn run_requests(&mut self, id: ConnectionId, fresh: &[u8]) {
        let connection = &mut self.connections[id.0];
        let Connection { session, parser, input, output, blocked, commands, .. } = connection;
        // Whole requests run straight from the socket's buffer.
        let is_buffered = !input.unread().is_empty();
        if is_buffered {
            input.append(fresh);
        }
        let bytes = if is_buffered { input.unread() } else { fresh };
        let commands_before = *commands;
        let mut dispatcher = Dispatcher {
            engine: &self.engine,
            thread: self.thread,
            rounds: &mut self.rounds,
            id,
            session,
            output,
            blocked,
            commands,
            now: self.engine.now(),
            held: None,
            travel: Travel::InPlace,
            weight: 0,
            last_command: None,
        };
        let mut consumed = 0;
        while dispatcher.weight < MAX_RUN_COMMANDS && !dispatcher.output.is_backed_up() {
            let (flow, length) = match parser.parse(&bytes[consumed..]) {
                Ok(None) => break,
                Ok(Some(request)) => (dispatcher.dispatch(request.words), request.consumed_bytes),
                Err(error) => (dispatcher.hang_up(Some(format!("ERR Protocol error: {error}"))), 0),
            };
            if flow != Flow::Later {
                consumed += length;
            }
            if flow != Flow::Continue {
                break;
            }
        }
        let Dispatcher { held, travel, weight, now, last_command, .. } = dispatcher;
        if let Some(mut shard) = held {
            shard.executor(&self.engine.node, now).finish(weight);
            self.engine.release(shard);
        }

        if is_buffered {
            input.consume(consumed)
        } else {
            input.append(&fresh[consumed..])
        }
        parser.trim();
        self.engine.node.traffic[self.thread].commands.add((*commands - commands_before) as usize);
        session.client.mark_active(now);
        let mut details = session.client.details();
        details.last_command = last_command.or(details.last_command);
        details.commands = *commands;
        details.input_bytes = input.unread().len();
        details.output_bytes = output.buffered_bytes();
        drop(details);

        if travel != Travel::InPlace {
            connection.state = State::InFlight;
            self.rounds.publish_if_full(&self.engine);
        } else if connection.blocked.is_some() {
            self.start_waiting(id);
        } else if connection.output.is_backed_up() {
            connection.is_stalled = true;
        } else if weight >= MAX_RUN_COMMANDS {
            self.resume(id);
        }
    }
}

impl Dispatcher<'_> {
    #[inline]
    fn dispatch(&mut self, words: Words) -> Flow {
        self.weight += 1;
        if words.is_empty() {
            return Flow::Continue;
        }
        let node = &self.engine.node;
        let resolved = Registry::get().resolve(words);
        match resolved.and_then(|command| Ok((command, route(node, command, words, self.thread)?)))
        {
            Ok((command, Route { target: Target::Session, .. })) => {
                self.run_here(Ok(command), words)
            }
            Ok((command, route)) => self.send(command, route, words),
            Err(_) if is_http(words) => self.hang_up(None),
            Err(error) => self.run_here(Err(error), words),
        }
    }

    #[inline]
    fn send(&mut self, command: &'static Registered, route: Route, words: Words) -> Flow {
        let (client, protocol) = (&self.session.client, self.output.reply.protocol);
        let call = Call {
            command,
            db: self.session.db as u8,
            protocol,
            first_key: route.first_key,
            ticket: route.may_block.then(|| Ticket::new(client.clone(), protocol)),
            tag: Tag::new(client.id, *self.commands),
        };
        let muted = self.session.take_muted();
        *self.commands += 1;
        self.last_command = Some(command.command.name);
        if command.is_bulky {
            self.weight += BULKY_WEIGHT;
        }

        if matches!(route.target, Target::Shard(shard) if shard == self.thread)
            && self.travel == Travel::InPlace
        {
            if self.held.is_none() {
                self.held = self.engine.hold(self.thread);
            }
            if let Some(shard) = &mut self.held {
                let reply = &mut self.output.reply;
                let start = reply.mark();
                let waiting = shard.executor(&self.engine.node, self.now).run(&call, words, reply);
                if muted {
                    reply.rewind(start);
                }
                let (Some(waiting), Some(ticket)) = (waiting, call.ticket) else {
                    return Flow::Continue;
                };
                self.blocked.insert(Blocked::new(ticket, muted)).add(*waiting);
                return Flow::Last;
            }
        }
        self.add_to_round(call, route.target, words, muted)
    }

    fn add_to_round(&mut self, call: Call, target: Target, words: Words, muted: bool) -> Flow {
        let step = Step { connection: self.id, muted, may_block: call.ticket.is_some() };
        *self.blocked = call.ticket.clone().map(|ticket| Blocked::new(ticket, muted));
        let round = self.rounds.open_round();
        match (target, self.travel) {
            (Target::Loan(shards), _) | (Target::Split(_, _, shards), Travel::Loan) => {
                round.add_lent(step, shards, call, words);
                self.travel = Travel::Loan;
            }
            (Target::Shard(shard), Travel::Loan) => {
                round.add_lent(step, ShardSet::only(shard), call, words);
            }
            (Target::Shard(shard), _) => {
                round.add_whole(step, shard, call, words);
                self.travel = Travel::Batches;
            }
            (Target::Split(range, merge, _), _) => {
                round.add_split(step, range, merge, call, words);
                self.weight += range.count;
                self.travel = Travel::Batches;
            }
            (Target::Session, _) => unreachable!("it runs in the front end"),
        }
        if step.may_block { Flow::Last } else { Flow::Continue }
    }

    /// Runs a command on the connection's own state, or reports an error, in its turn.
    fn run_here(&mut self, command: Result<&'static Registered>, words: Words) -> Flow {
        if self.travel != Travel::InPlace {
            return Flow::Later;
        }
        let (node, session, reply) =
            (&self.engine.node, &mut *self.session, &mut self.output.reply);
        let start = reply.mark();
        *self.commands += 1;
        session.now = self.now;
        respond(reply, |reply| {
            let registered = command?;
            let Run::Session(handler) = registered.command.run else { unreachable!("routed here") };
            self.last_command = None;
            session.client.details().last_command = Some(registered.command.name);
            handler(node, session, registered.args(words), reply)
        });
        if session.take_muted() {
            reply.rewind(start);
        }
        if session.closing { Flow::Last } else { Flow::Continue }
    }

    /// Ends the connection after its earlier replies, and an error if one is given.
    #[cold]
    fn hang_up(&mut self, error: Option<String>) -> Flow {
        if self.travel == Travel::InPlace {
            if let Some(error) = error {
                self.output.reply.error(error.as_bytes());
            }
            self.session.closing = true;
        }
        Flow::Later
    }
}

/// A web page can make a browser post commands to a local port. Its request line or headers end
/// the connection before the body is reached.
#[cold]
fn is_http(words: Words) -> bool {
    ["POST", "Host:"].iter().any(|word| words.at(0).eq_ignore_ascii_case(word.as_bytes()))
}

//! Turns a connection's input into commands, and runs or routes each one.

mod admission;
mod here;
mod in_place;
mod nesting;

use commands::{Error, Flag, Registered, Registry, Session, Ticket};
use keyspace::Group;
use resp::{MAX_REQUESTS, Output, RequestParser, Requests, Words};

use super::blocked::Blocked;
use super::connection::{Connection, State};
use super::round::{Rounds, Step};
use super::{ConnectionId, FrontEnd};
use crate::Engine;
use crate::batch::{Access, Call};
use crate::checkpoint::Tag;
use crate::route::{Plain, Route, ShardSet, Target, route};
use crate::station::{Shard, Stamp};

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
    stamp: Stamp,
    must_queue: bool,
    credit: &'a mut u64,
    /// The group that the replies written so far rest on.
    rests_on: Group,
    is_parked: bool,
    /// Whether its commands simply run, as opposed to being queued or restricted.
    is_ordinary: bool,
    /// Whether something has run that may have changed what others see of the session.
    has_left_plain: bool,
    /// The shards that it holds, which lie in `seats` at their numbers.
    held: ShardSet,
    seats: &'a mut [Option<Box<Shard>>],
    may_borrow: bool,
    errand: ShardSet,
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
        if connection.state == State::Ready && !connection.is_runnable && !connection.is_parked {
            self.take_messages(id);
            self.run_requests(id, fresh);
            self.take_messages(id);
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
        let (commands_before, first_reply) = (*commands, output.reply.mark());
        self.engine.ledger.pin(self.thread);
        let mut dispatcher = Dispatcher {
            engine: &self.engine,
            thread: self.thread,
            rounds: &mut self.rounds,
            id,
            is_ordinary: is_ordinary(session, output),
            has_left_plain: false,
            session,
            output,
            blocked,
            commands,
            stamp: self.engine.stamp(),
            must_queue: self.waits.has_parked(),
            credit: &mut self.waits.credit,
            rests_on: 0,
            is_parked: false,
            held: ShardSet::default(),
            seats: &mut self.seats,
            may_borrow: bytes.len() <= in_place::MAX_BORROWING_BYTES,
            errand: ShardSet::default(),
            travel: Travel::InPlace,
            weight: 0,
            last_command: None,
        };
        let consumed = dispatcher.dispatch_all(parser, bytes);
        dispatcher.release_shards();
        let Dispatcher {
            travel,
            weight,
            stamp,
            rests_on,
            is_parked,
            last_command,
            has_left_plain,
            ..
        } = dispatcher;

        if is_buffered {
            input.consume(consumed)
        } else {
            input.append(&fresh[consumed..])
        }
        parser.trim();
        self.engine.node.traffic[self.thread].commands.add((*commands - commands_before) as usize);
        if has_left_plain {
            session.show();
        }
        session.client.mark_active(stamp.time);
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
        } else if is_parked {
            self.park(id);
        } else if weight >= MAX_RUN_COMMANDS {
            self.resume(id);
        }
        self.hold(id, first_reply, rests_on);
    }
}

impl Dispatcher<'_> {
    /// Returns how many bytes of `input` it has dealt with.
    fn dispatch_all(&mut self, parser: &mut RequestParser, input: &[u8]) -> usize {
        let (mut consumed, mut plain) = (0, [None; MAX_REQUESTS]);
        while consumed < input.len() && self.has_room() {
            let mut requests = match parser.parse(&input[consumed..]) {
                Ok(requests) if requests.len() > 0 => requests,
                Ok(_) => break,
                Err(error) => {
                    self.hang_up(Some(format!("ERR Protocol error: {error}")));
                    break;
                }
            };
            let mut plain = self.look_ahead(requests.clone(), &mut plain);
            if self.is_ordinary && self.session.is_simple() {
                let (count, bytes) = self.run_plain(&requests, plain);
                consumed += bytes;
                if count == plain.len() || !self.has_room() {
                    continue;
                }
                plain = &plain[count..];
                requests.by_ref().take(count).for_each(drop);
            }
            for (request, plain) in requests.zip(plain) {
                self.weight += 1;
                let flow = match plain {
                    Some(plain) if self.is_ordinary => {
                        self.send(plain.command, plain.route(), request.words)
                    }
                    _ => self.dispatch(request.words),
                };
                if flow != Flow::Later {
                    consumed += request.bytes;
                }
                if flow != Flow::Continue || !self.has_room() {
                    return consumed;
                }
            }
        }
        consumed
    }

    #[inline]
    fn has_room(&self) -> bool {
        self.weight < MAX_RUN_COMMANDS && !self.output.is_backed_up()
    }

    /// Routes the plain requests.
    #[inline]
    fn look_ahead<'p>(
        &self,
        requests: Requests,
        plain: &'p mut [Option<Plain>],
    ) -> &'p [Option<Plain>] {
        let (node, plain) = (&self.engine.node, &mut plain[..requests.len()]);
        let is_serving = node.is_serving();
        for (plain, request) in plain.iter_mut().zip(requests) {
            *plain = Plain::of(node, request.words).filter(|_| is_serving);
        }
        plain
    }

    #[inline(never)]
    fn dispatch(&mut self, words: Words) -> Flow {
        if words.is_empty() {
            return Flow::Continue;
        }
        let is_usual = self.is_ordinary && self.engine.node.is_serving();
        let allow = |command| if is_usual { Ok(command) } else { self.allow(command) };
        let flow = match Registry::get().resolve(words).and_then(allow) {
            Ok(command) if self.would_queue(command.command) => self.queue(command, words),
            Ok(command) => match route(&self.engine.node, command, words, self.thread) {
                Ok(Route { target: Target::Session, .. }) if !command.command.has(Flag::PubSub) => {
                    self.run_here(command, words)
                }
                Ok(_) if self.engine.node.stalls.has_slow() => self.wait_for_script(words),
                Ok(Route { target: Target::Session, .. }) => self.run_here(command, words),
                Ok(route) if command.nests => self.nest(command, route, words),
                Ok(route) => return self.send(command, route, words),
                Err(error) => self.refuse(error, words),
            },
            Err(_) if is_http(words) => self.hang_up(None),
            Err(error) => self.refuse(error, words),
        };
        (self.is_ordinary, self.has_left_plain) = (is_ordinary(self.session, self.output), true);
        flow
    }

    #[inline(always)]
    fn send(&mut self, command: &'static Registered, route: Route, words: Words) -> Flow {
        match self.admit_perhaps(command.is_write | command.may_write, words.framed_len()) {
            None => Flow::Later,
            Some(Access::Denied) if command.is_write => self.fail(Error::DISK_FULL),
            Some(access) => {
                let (call, muted) = self.call(command, route, access);
                self.run_or_route(call, route.target, words, muted)
            }
        }
    }

    /// Takes the request on. Also returns whether its reply is muted.
    #[inline(always)]
    fn call(&mut self, command: &'static Registered, route: Route, access: Access) -> (Call, bool) {
        let (caller, muted) = (self.session.take_caller(), self.session.take_muted());
        let (client, protocol) = (&self.session.client, self.output.reply.protocol);
        let call = Call {
            command,
            db: self.session.db as u8,
            protocol,
            first_key: route.first_key,
            ticket: route.may_block.then(|| Ticket::new(client.clone(), protocol)),
            access,
            caller,
            session: None,
            has_own_session: false,
            tag: Tag::new(client.id, *self.commands),
        };
        *self.commands += 1;
        self.last_command = Some(command.command.name);
        if command.is_bulky {
            self.weight += BULKY_WEIGHT;
        }
        (call, muted)
    }

    #[inline(always)]
    fn run_or_route(&mut self, mut call: Call, target: Target, words: Words, muted: bool) -> Flow {
        if let Target::Shard(index) = target
            && self.holds(index)
            && let Some(shard) = &mut self.seats[index]
        {
            let reply = &mut self.output.reply;
            let start = reply.mark();
            let ran = shard
                .executor(self.engine, self.stamp, &mut self.errand)
                .run(&mut call, words, reply);
            self.rests_on = self.rests_on.max(ran.rests_on);
            if muted {
                reply.rewind(start);
            }
            let Some(waiting) = ran.waiting else { return Flow::Continue };
            let ticket = call.ticket.expect("routing saw that it may block");
            self.blocked.insert(Blocked::new(ticket, muted)).add(*waiting);
            return Flow::Last;
        }
        self.add_to_round(call, target, words, muted)
    }

    #[inline(always)]
    fn add_to_round(&mut self, call: Call, target: Target, words: Words, muted: bool) -> Flow {
        let step = Step {
            connection: self.id,
            muted,
            may_block: call.ticket.is_some(),
            returns_session: call.has_own_session,
        };
        // Shards run their batches side by side, which the order of keyspace events would show. And a
        // client that the connection has woken is served first, by the loan.
        if self.engine.node.hub.has_listeners() || !self.errand.is_empty() {
            self.travel = Travel::Loan;
        }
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
}

#[inline]
fn is_ordinary(session: &Session, output: &Output) -> bool {
    session.transaction.is_none() && !session.only_listens(output.reply.protocol)
}

/// A web page can make a browser post commands to a local port. Its request line or headers end
/// the connection before the body is reached.
#[cold]
fn is_http(words: Words) -> bool {
    ["POST", "Host:"].iter().any(|word| words.at(0).eq_ignore_ascii_case(word.as_bytes()))
}

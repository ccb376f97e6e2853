//! Turns a connection's input into commands, and runs or routes each one.

use commands::{Error, Flag, Registered, Registry, Result, Run, Session, Ticket, respond};
use keyspace::Group;
use resp::{MAX_REQUESTS, Output, RequestParser, Requests, Words};

use super::blocked::Blocked;
use super::connection::{Connection, State};
use super::round::{Rounds, Step};
use super::{ConnectionId, FrontEnd};
use crate::Engine;
use crate::batch::Call;
use crate::checkpoint::Tag;
use crate::ledger::Admission;
use crate::route::{Plain, Route, ShardSet, Target, route};
use crate::station::{Shard, Stamp};

/// Commands that a connection runs, or has in flight, before the others get their turn.
const MAX_RUN_COMMANDS: usize = 1024;
/// What a command with a reply of any size counts for, toward that limit.
const BULKY_WEIGHT: usize = 128;
/// Fewer keys than this have too few cache misses to overlap.
const MIN_WARMED_KEYS: usize = 4;

const LOADING: Error = Error::new("LOADING Redis is loading the dataset in memory");
const DISK_FULL: Error = Error::new(
    "MISCONF The disk has no room for the journal. Writes are refused until there is space.",
);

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
    held: Option<Box<Shard>>,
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
        let (commands_before, first_reply) = (*commands, output.reply.mark());
        self.engine.ledger.pin(self.thread);
        let mut dispatcher = Dispatcher {
            engine: &self.engine,
            thread: self.thread,
            rounds: &mut self.rounds,
            id,
            session,
            output,
            blocked,
            commands,
            stamp: self.engine.stamp(),
            must_queue: self.waits.has_parked(),
            credit: &mut self.waits.credit,
            rests_on: 0,
            is_parked: false,
            held: None,
            errand: ShardSet::default(),
            travel: Travel::InPlace,
            weight: 0,
            last_command: None,
        };
        let consumed = dispatcher.dispatch_all(parser, bytes);
        let Dispatcher {
            held,
            mut errand,
            travel,
            weight,
            stamp,
            rests_on,
            is_parked,
            last_command,
            ..
        } = dispatcher;
        if let Some(mut shard) = held {
            shard.executor(&self.engine, stamp, &mut errand).finish(weight);
            self.engine.release(shard);
            self.rounds.add_errand(errand);
        }

        if is_buffered {
            input.consume(consumed)
        } else {
            input.append(&fresh[consumed..])
        }
        parser.trim();
        self.engine.node.traffic[self.thread].commands.add((*commands - commands_before) as usize);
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
            let requests = match parser.parse(&input[consumed..]) {
                Ok(requests) if requests.len() > 0 => requests,
                Ok(_) => break,
                Err(error) => {
                    self.hang_up(Some(format!("ERR Protocol error: {error}")));
                    break;
                }
            };
            self.look_ahead(requests.clone(), &mut plain);
            for (request, plain) in requests.zip(&plain) {
                self.weight += 1;
                let flow = match plain {
                    Some(plain) => self.send(plain.command, plain.route(), request.words),
                    None => self.dispatch(request.words),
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

    /// Routes the plain requests, and warms the keys of those that are about to run in place.
    #[inline]
    fn look_ahead(&mut self, requests: Requests, plain: &mut [Option<Plain>]) {
        let (node, plain) = (&self.engine.node, &mut plain[..requests.len()]);
        let is_serving = !node.is_loading();
        for (plain, request) in plain.iter_mut().zip(requests) {
            *plain = Plain::of(node, request.words).filter(|_| is_serving);
        }
        let (thread, db) = (self.thread, self.session.db);
        let local = plain.iter().flatten().take_while(|plain| plain.shard == thread);
        if local.clone().nth(MIN_WARMED_KEYS - 1).is_some()
            && let Some(shard) = self.own_shard()
        {
            shard.keyspace.warm(local.map(|plain| (db, plain.key.1)));
        }
    }

    /// The thread's shard, if commands may run on it in place.
    #[inline]
    fn own_shard(&mut self) -> Option<&mut Shard> {
        if self.held.is_none() && self.travel == Travel::InPlace {
            self.held = self.engine.hold(self.thread);
        }
        self.held.as_deref_mut().filter(|_| self.travel == Travel::InPlace)
    }

    #[inline(never)]
    fn dispatch(&mut self, words: Words) -> Flow {
        if words.is_empty() {
            return Flow::Continue;
        }
        let node = &self.engine.node;
        let resolved = Registry::get().resolve(words).and_then(|command| {
            let must_wait = node.is_loading() && !command.command.has(Flag::Loading);
            if must_wait { Err(LOADING) } else { Ok(command) }
        });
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

    #[inline(always)]
    fn send(&mut self, command: &'static Registered, route: Route, words: Words) -> Flow {
        if command.is_write {
            let mut admit = || self.engine.ledger.admit(self.credit, words.framed_len() as u64);
            match if self.must_queue { Admission::Later } else { admit() } {
                Admission::Granted => {}
                Admission::Refused => return self.run_here(Err(DISK_FULL), words),
                Admission::Later => {
                    self.is_parked = true;
                    return Flow::Later;
                }
            }
        }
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
            && self.own_shard().is_some()
            && let Some(shard) = &mut self.held
        {
            let reply = &mut self.output.reply;
            let start = reply.mark();
            let ran =
                shard.executor(self.engine, self.stamp, &mut self.errand).run(&call, words, reply);
            self.rests_on = self.rests_on.max(ran.rests_on);
            if muted {
                reply.rewind(start);
            }
            let Some(waiting) = ran.waiting else { return Flow::Continue };
            let ticket = call.ticket.expect("routing saw that it may block");
            self.blocked.insert(Blocked::new(ticket, muted)).add(*waiting);
            return Flow::Last;
        }
        self.add_to_round(call, route.target, words, muted)
    }

    #[inline(always)]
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
        session.now = self.stamp.time;
        respond(reply, |reply| {
            let registered = command?;
            let Run::Session(handler) = registered.command.run else { unreachable!("routed here") };
            self.last_command = None;
            session.client.details().last_command = Some(registered.command.name);
            handler(node, session, registered.args(words), reply)
        });
        let muted = session.take_muted();
        if muted {
            reply.rewind(start);
        }
        *self.blocked = session.awaited.take().map(|ticket| Blocked::new(ticket, muted));
        if session.closing || self.blocked.is_some() { Flow::Last } else { Flow::Continue }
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

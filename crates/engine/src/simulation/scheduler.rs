//! Plays one seed: clients, threads and the clock take turns at random.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use corosensei::Coroutine;
use fastrand::Rng;
use keyspace::Group;
use resp::Frame;

use super::hooks::{self, TRACE, Tag, Trace, pause};
use super::journal::{self, Commit};
use super::workload;
use super::world::{ENDPOINTS, World, encode, take_replies};
use crate::{ConnectionId, Engine, Environment, FrontEnd, Interest};

/// More steps than any seed needs, unless the threads spin.
const MAX_STEPS: u64 = 1_000_000;

/// One command as its client saw it. Times are scheduler steps.
pub(super) struct Command {
    pub(super) line: String,
    pub(super) sent_at: u64,
    pub(super) reply: Option<(Frame, u64)>,
    /// The latest committed group when the reply left.
    pub(super) committed: Group,
}

pub(super) struct History {
    pub(super) commands: BTreeMap<Tag, Command>,
    pub(super) trace: Trace,
    /// The clients that left without waiting for their replies.
    pub(super) hung_up: Vec<u64>,
    /// `None` if the journal was off.
    pub(super) commits: Option<Vec<Commit>>,
}

struct Client {
    thread: usize,
    connection: ConnectionId,
    id: u64,
    /// Sent, and not yet read by the node.
    wire: Vec<u8>,
    /// Each with the latest committed group when it left.
    replies: Vec<(Frame, Group)>,
    sent: u64,
    answered: u64,
    pipelines_left: usize,
    has_hung_up: bool,
    is_closed: bool,
}

/// What the scheduler and the simulated threads share.
struct Stage {
    rng: Rng,
    clients: Vec<Client>,
    /// For each sleeping thread, its deadline.
    sleepers: BTreeMap<usize, Option<Duration>>,
}

pub(super) fn run(seed: u64) -> History {
    let mut rng = Rng::with_seed(seed);
    let shards = rng.usize(2..=4);
    let (world, engine) = World::start(shards);
    let has_journal = seed % 2 == 1;
    for shard in 0..shards {
        let mut held = engine.hold(shard).expect("nobody else runs yet");
        held.keyspace.recorder.set_enabled(has_journal);
        engine.release(held);
    }
    let mut front_ends: Vec<_> = (0..shards).map(|t| FrontEnd::new(engine.clone(), t)).collect();
    let clients = (1..=rng.u64(2..=8)).map(|id| {
        let thread = rng.usize(..shards);
        let (wire, replies, sent, answered, has_hung_up, is_closed) = Default::default();
        let (connection, pipelines_left) = (front_ends[thread].open(ENDPOINTS), rng.usize(4..14));
        Client {
            thread,
            connection,
            id,
            wire,
            replies,
            sent,
            answered,
            pipelines_left,
            has_hung_up,
            is_closed,
        }
    });
    let clients = clients.collect();
    let stage =
        Rc::new(RefCell::new(Stage { rng: rng.fork(), clients, sleepers: BTreeMap::new() }));
    let spawn = |(thread, front_end)| {
        let (stage, world, engine) = (stage.clone(), world.clone(), engine.clone());
        Coroutine::new(move |yielder, ()| {
            hooks::run_thread(yielder, || serve(thread, front_end, &stage, &world, &engine));
        })
    };
    let mut threads: Vec<Coroutine<(), (), ()>> =
        front_ends.into_iter().enumerate().map(spawn).collect();
    let commits = Rc::new(RefCell::new(Vec::new()));
    if has_journal {
        let (engine, world, rng, commits) =
            (engine.clone(), world.clone(), rng.fork(), commits.clone());
        threads.push(Coroutine::new(move |yielder, ()| {
            hooks::run_thread(yielder, || journal::serve(&engine, &world, rng, &commits));
        }));
    }

    TRACE.take();
    let mut commands = BTreeMap::new();
    // A thread that is passed over for long is where races show.
    let (mut starved, longest_burst) = (0, [1, 4, 30][rng.usize(..3)]);
    for step in 0..MAX_STEPS {
        let mut shared = stage.borrow_mut();
        shared.clients.iter_mut().for_each(|client| client.note_replies(&mut commands, step));
        let mut ready = shared.runnable_threads(&world);
        if has_journal
            && (!world.is_journal_parked.load(Relaxed) || world.is_journal_woken.load(Relaxed))
        {
            ready.push(shards);
        }
        let idle: Vec<_> =
            (0..shared.clients.len()).filter(|&c| shared.clients[c].may_send()).collect();
        if ready.is_empty() && idle.is_empty() && shared.sleepers.values().all(Option::is_none) {
            let hung_up = shared.clients.iter().filter(|c| c.has_hung_up).map(|c| c.id).collect();
            let commits = has_journal.then(|| commits.take());
            return History { commands, trace: TRACE.take(), hung_up, commits };
        }
        if rng.u8(..60) == 0 {
            starved = rng.usize(..=threads.len());
        }
        if ready.len() > 1 || !idle.is_empty() {
            ready.retain(|&thread| thread != starved);
        }
        if rng.u8(..50) == 0 || ready.is_empty() && idle.is_empty() {
            world.clock.fetch_add(1, Relaxed);
        } else if rng.u16(..3000) == 0 {
            rng.choice(&mut shared.clients).expect("some clients").has_hung_up = true;
        } else if let Some(client) =
            rng.choice(idle).filter(|_| ready.is_empty() || rng.u8(..4) == 0)
        {
            shared.clients[client].send(&mut rng, &mut commands, step);
        } else {
            let thread = rng.choice(ready).expect("somebody can move");
            drop(shared);
            for _ in 0..rng.usize(1..=longest_burst) {
                threads[thread].resume(());
                if stage.borrow().sleepers.contains_key(&thread) {
                    break;
                }
            }
        }
    }
    panic!("anomaly in seed {seed}: the node never comes to rest");
}

/// The event loop of one thread, with the clients' wires for sockets.
fn serve(
    thread: usize,
    mut front_end: FrontEnd,
    stage: &RefCell<Stage>,
    world: &World,
    engine: &Engine,
) {
    let own: Vec<_> = stage
        .borrow()
        .clients
        .iter()
        .enumerate()
        .filter(|(_, c)| c.thread == thread)
        .map(|(i, c)| (i, c.connection))
        .collect();
    loop {
        stage.borrow_mut().sleepers.remove(&thread);
        front_end.wake_up();
        for &(client, connection) in &own {
            let arrived = stage.borrow_mut().read_wire(client);
            match arrived {
                Some(bytes) if bytes.is_empty() => {}
                Some(bytes) => front_end.receive(connection, &bytes),
                None => front_end.close(connection),
            }
        }
        front_end.turn();
        pause();
        while let Some(id) = front_end.next_changed() {
            let (client, _) = own.iter().find(|(_, other)| *other == id).expect("its own");
            let (mut replies, committed) = (Vec::new(), engine.ledger.committed());
            assert_eq!(
                front_end.flush(id, |output| take_replies(output, &mut replies)),
                Interest::Read
            );
            let client = &mut stage.borrow_mut().clients[*client];
            client.replies.extend(replies.into_iter().map(|reply| (reply, committed)));
        }
        world.woken[thread].store(false, Relaxed);
        if front_end.try_sleep() {
            stage.borrow_mut().sleepers.insert(thread, front_end.next_deadline());
        }
        pause();
    }
}

impl Stage {
    /// A sleeper runs only for a reason that would wake a real thread, so lost wake-ups show.
    fn runnable_threads(&self, world: &Arc<World>) -> Vec<usize> {
        let has_event = |c: &Client| !c.is_closed && (c.has_hung_up || !c.wire.is_empty());
        let is_runnable = |thread: &usize| {
            self.sleepers.get(thread).is_none_or(|deadline| {
                world.woken[*thread].load(Relaxed)
                    || deadline.is_some_and(|deadline| deadline <= world.uptime())
                    || self.clients.iter().any(|c| c.thread == *thread && has_event(c))
            })
        };
        (0..world.woken.len()).filter(is_runnable).collect()
    }

    /// Some or all of what a client has sent, or `None` once, when it has hung up.
    fn read_wire(&mut self, client: usize) -> Option<Vec<u8>> {
        let client = &mut self.clients[client];
        if client.has_hung_up {
            return std::mem::replace(&mut client.is_closed, true).then(Vec::new);
        }
        let all = client.wire.len();
        let count = if self.rng.u8(..4) == 0 { self.rng.usize(..=all) } else { all };
        Some(client.wire.drain(..count).collect())
    }
}

impl Client {
    fn may_send(&self) -> bool {
        self.pipelines_left > 0 && !self.has_hung_up && self.answered + 1 >= self.sent
    }

    fn send(&mut self, rng: &mut Rng, commands: &mut BTreeMap<Tag, Command>, step: u64) {
        self.pipelines_left -= 1;
        for _ in 0..[1, 1, 2, 3, 6][rng.usize(..5)] {
            let line = workload::command(rng, commands.len());
            self.wire.extend(encode(&line));
            commands.insert(
                Tag(self.id, self.sent),
                Command { line, sent_at: step, reply: None, committed: 0 },
            );
            self.sent += 1;
        }
    }

    fn note_replies(&mut self, commands: &mut BTreeMap<Tag, Command>, step: u64) {
        for (reply, committed) in self.replies.drain(..) {
            let command = commands.get_mut(&Tag(self.id, self.answered));
            let command = command.expect("anomaly: a reply without a command");
            (command.reply, command.committed) = (Some((reply, step)), committed);
            self.answered += 1;
        }
    }
}

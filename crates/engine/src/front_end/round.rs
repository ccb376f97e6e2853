//! A round is all that one turn sends to the shards: at most one batch for each, and one loan.

use std::sync::Arc;

use commands::{KeyRange, Merge};
use keyspace::{Address, Group};
use resp::Words;
use slab::Slab;

use super::ConnectionId;
use crate::Engine;
use crate::batch::{Batch, Call, Origin};
use crate::loan::{Loan, Purpose};
use crate::route::ShardSet;
use crate::station::Work;
use crate::waiters::Registration;

/// A round this large is published without waiting for the end of the turn.
const MAX_ROUND_COMMANDS: usize = 2048;
const MAX_ROUND_BYTES: usize = 1 << 20;
/// Running this many commands of another shard costs less than waking its owner and being woken.
const MAX_BORROW_COMMANDS: usize = 512;
/// Finished rounds that are kept for their buffers.
const MAX_SPARE_ROUNDS: usize = 4;

/// One command of one connection.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub(super) connection: ConnectionId,
    pub(super) muted: bool,
    pub(super) may_block: bool,
    pub(super) returns_session: bool,
}

/// Where the reply of a step comes from.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Part(u8),
    /// The next this many bytes of the round's `prompt_replies`.
    Prompt(u32),
    /// The next `count` entries of the round's `split_parts`.
    Split {
        merge: Merge,
        count: u32,
    },
}

pub(super) struct Round {
    /// One batch for each shard, then the loan's. `None` while away, or until first needed.
    pub(super) parts: Vec<Option<Box<Batch>>>,
    pub(super) steps: Vec<(Step, Source)>,
    pub(super) split_parts: Vec<u8>,
    /// What the front end has answered itself, behind commands that are away.
    pub(super) prompt_replies: Vec<u8>,
    batched: ShardSet,
    lent: ShardSet,
    away: usize,
    /// No later than the group that it is stamped with.
    group: Group,
}

impl Round {
    fn new(shard_count: usize) -> Self {
        let (steps, split_parts, prompt_replies, batched, lent, away, group) = Default::default();
        Self {
            parts: (0..=shard_count).map(|_| None).collect(),
            steps,
            split_parts,
            prompt_replies,
            batched,
            lent,
            away,
            group,
        }
    }

    #[inline]
    pub(super) fn add_whole(&mut self, step: Step, shard: usize, call: Call, words: Words) {
        self.batch(shard).push(call, words);
        self.steps.push((step, Source::Part(shard as u8)));
    }

    pub(super) fn add_split(
        &mut self,
        step: Step,
        range: KeyRange,
        merge: Merge,
        call: Call,
        words: Words,
    ) {
        for position in range.positions() {
            let address = Address::of(words.at(position));
            let shard = address.slot.shard(self.loan_part());
            let part = call.part((range.first as u32, address));
            self.batch(shard).push_part(part, words, range, position);
            self.split_parts.push(shard as u8);
        }
        self.steps.push((step, Source::Split { merge, count: range.count as u32 }));
    }

    pub(super) fn add_lent(&mut self, step: Step, shards: ShardSet, call: Call, words: Words) {
        self.lend(shards).push(call, words);
        self.steps.push((step, Source::Part(self.loan_part() as u8)));
    }

    pub(super) fn add_prompt(&mut self, step: Step, reply: &[u8]) {
        self.prompt_replies.extend_from_slice(reply);
        self.steps.push((step, Source::Prompt(reply.len() as u32)));
    }

    pub(super) fn lend(&mut self, shards: ShardSet) -> &mut Batch {
        let part = self.loan_part();
        self.lent.add(shards);
        self.parts[part].get_or_insert_default()
    }

    pub(super) fn add_cancellation(&mut self, registration: Registration) {
        self.batch(registration.shard).cancellations.push(registration);
    }

    #[inline]
    pub(super) fn batch(&mut self, shard: usize) -> &mut Batch {
        self.batched.add(ShardSet::only(shard));
        self.parts[shard].get_or_insert_default()
    }

    /// Also the number of shards.
    fn loan_part(&self) -> usize {
        self.parts.len() - 1
    }

    fn is_full(&self) -> bool {
        let bytes =
            || self.parts.iter().flatten().map(|batch| batch.request_bytes()).sum::<usize>();
        self.steps.len() + self.split_parts.len() >= MAX_ROUND_COMMANDS
            || bytes() >= MAX_ROUND_BYTES
    }

    fn publish(&mut self, engine: &Engine, thread: usize, round: usize) {
        engine.ledger.pin(thread);
        self.group = engine.ledger.open_group();
        let (batched, lent) = (std::mem::take(&mut self.batched), std::mem::take(&mut self.lent));
        let (loan_part, mut handed_over) = (self.loan_part(), ShardSet::default());
        let mut send_off = |part: usize| {
            let mut batch = self.parts[part].take().expect("a filled batch");
            batch.origin = Origin { thread, round, part };
            self.away += 1;
            // A loan is quickest if one thread gathers all its shards.
            if part != thread && batch.len() > MAX_BORROW_COMMANDS && lent.is_empty() {
                handed_over.add(ShardSet::only(part));
            }
            batch
        };
        let loan = (!lent.is_empty())
            .then(|| Arc::new(Loan::new(Purpose::Commands(send_off(loan_part)), lent.len())));
        let mut batches = batched.iter().map(|shard| (shard, Work::Run(send_off(shard))));
        if batched.len() == 1 && loan.is_none() {
            let (shard, work) = batches.next().expect("counted");
            engine.publish_one(shard, work);
            drop(batches);
        } else {
            let marks = lent.iter().filter_map(|shard| Some((shard, Work::Lend(loan.clone()?))));
            engine.publish_together(batches.chain(marks));
        }

        handed_over.iter().for_each(|shard| engine.hand_over(shard));
        let mut involved = batched;
        involved.add(lent);
        // Its own shard comes first. What the owners haven't begun by then isn't worth waiting for.
        let others = involved.without(ShardSet::only(thread));
        involved.without(others).iter().chain(others.iter()).for_each(|shard| engine.borrow(shard));
    }
}

/// The round that is being filled, and those that are away.
pub(super) struct Rounds {
    thread: usize,
    shard_count: usize,
    open: Option<Round>,
    away: Slab<Round>,
    spare: Vec<Round>,
}

impl Rounds {
    pub(super) fn new(thread: usize, shard_count: usize) -> Self {
        Self { thread, shard_count, open: None, away: Slab::new(), spare: Vec::new() }
    }

    /// The caller must add something to it.
    #[inline]
    pub(super) fn open_round(&mut self) -> &mut Round {
        self.open
            .get_or_insert_with(|| self.spare.pop().unwrap_or_else(|| Round::new(self.shard_count)))
    }

    /// Has these shards lent together, if only to serve their waiters.
    #[inline]
    pub(super) fn add_errand(&mut self, shards: ShardSet) {
        if !shards.is_empty() {
            self.open_round().lend(shards);
        }
    }

    pub(super) fn has_unpublished(&self) -> bool {
        self.open.is_some()
    }

    pub(super) fn oldest_group(&self) -> Option<Group> {
        self.away.iter().map(|(_, round)| round.group).min()
    }

    pub(super) fn publish_if_full(&mut self, engine: &Engine) {
        if self.open.as_ref().is_some_and(Round::is_full) {
            self.publish(engine);
        }
    }

    pub(super) fn publish(&mut self, engine: &Engine) {
        if let Some(round) = self.open.take() {
            let number = self.away.insert(round);
            self.away[number].publish(engine, self.thread, number);
        }
    }

    /// Takes a batch back, and returns its round if that is now whole.
    pub(super) fn collect(&mut self, batch: Box<Batch>) -> Option<Round> {
        let Origin { round: number, part, .. } = batch.origin;
        let round = &mut self.away[number];
        round.parts[part] = Some(batch);
        round.away -= 1;
        (round.away == 0).then(|| self.away.remove(number))
    }

    pub(super) fn recycle(&mut self, mut round: Round) {
        if self.spare.len() < MAX_SPARE_ROUNDS {
            round.steps.clear();
            round.split_parts.clear();
            round.prompt_replies.clear();
            round.parts.iter_mut().for_each(|part| drop(part.take_if(|batch| !batch.recycle())));
            self.spare.push(round);
        }
    }
}

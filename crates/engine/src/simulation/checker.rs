//! Finds one order for a history, and replays it on one shard.
//!
//! The trace only suggests the order. The proof is that the order respects what clients can
//! observe, and that a single shard gives the same replies in it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use keyspace::Millis;
use resp::Frame;

use super::hooks::Tag;
use super::journal::{Commit, Recovered};
use super::scheduler::History;
use super::workload;
use super::world::{ENDPOINTS, World, encode, take_replies};
use crate::{ConnectionId, FrontEnd};

pub(super) fn check(history: &History) -> Result<(), String> {
    let mut model = Model::new();
    let mut replayed = Vec::new();
    for (stamp, tag) in order(history)? {
        model.world.clock.fetch_max(stamp, Relaxed);
        replayed.push((tag, model.replay(history, tag)));
    }
    for (tag, connection) in replayed {
        let command = &history.commands[&tag];
        let expected = model.replies.get(&connection).and_then(|replies| replies.first());
        let actual = command.reply.as_ref().map(|(reply, _)| reply);
        let left_early = actual.is_none() && history.hung_up.contains(&tag.0);
        if !are_alike(&command.line, actual, expected) && !left_early {
            let [actual, expected] = [actual, expected].map(|r| r.map(Frame::to_string));
            return Err(format!("{tag:?} `{}` gave {actual:?}, not {expected:?}", command.line));
        }
    }
    check_progress(history)?;
    history.commits.as_ref().map_or(Ok(()), |commits| check_journal(history, commits, &mut model))
}

fn are_alike(line: &str, one: Option<&Frame>, other: Option<&Frame>) -> bool {
    let unordered = |reply: &Frame| reply.items().iter().cloned().collect::<BTreeSet<_>>();
    one == other || line == "KEYS *" && one.map(unordered) == other.map(unordered)
}

fn check_journal(history: &History, commits: &[Commit], model: &mut Model) -> Result<(), String> {
    let stamps: BTreeMap<_, _> =
        history.trace.runs.iter().map(|&(tag, _, time, group)| (tag, (time, group))).collect();
    let (mut recovered, mut committed) = (Recovered::new(), 0);
    for commit in commits.iter().map(Some).chain([None]) {
        for (tag, command) in
            history.commands.iter().filter(|(_, command)| command.committed == committed)
        {
            if let (Some((reply, _)), Some(&(time, group))) = (&command.reply, stamps.get(tag))
                && group > committed
                && !are_alike(
                    &command.line,
                    Some(reply),
                    recovered.read(&command.line, time).as_ref(),
                )
            {
                return Err(format!(
                    "{tag:?} `{}` gave {reply}, which a crash could undo",
                    command.line
                ));
            }
        }
        if let Some(commit) = commit {
            recovered.replay(commit)?;
            committed = commit.through;
        }
    }
    // Late enough for every deadline to have passed.
    let now = model.world.clock.fetch_add(1_000, Relaxed) + 1_000;
    recovered.expire(now);
    workload::inspections().try_for_each(|line| {
        let connection = model.send(&line);
        let is_equal = recovered.read(&line, now).as_ref() == model.replies[&connection].first();
        if is_equal { Ok(()) } else { Err(format!("`{line}` differs after a restart")) }
    })
}

/// Only a command that blocks for ever may leave its client without replies.
fn check_progress(history: &History) -> Result<(), String> {
    let mut excused: BTreeSet<_> = history.hung_up.iter().copied().collect();
    for (tag, command) in history.commands.iter().filter(|(_, command)| command.reply.is_none()) {
        let has_run = history.trace.runs.iter().any(|(other, ..)| other == tag);
        if excused.insert(tag.0) && !(has_run && command.line.contains("BLOCK 0")) {
            return Err(format!("{tag:?} `{}` was never answered", command.line));
        }
    }
    Ok(())
}

/// The commands that ran, each with its stamp, in an order that no client could contradict.
fn order(history: &History) -> Result<Vec<(Millis, Tag)>, String> {
    let mut stamps = BTreeMap::new();
    let mut earlier: BTreeMap<Tag, BTreeSet<Tag>> = BTreeMap::new();
    let mut last_on_shard = BTreeMap::new();
    for &(tag, shard, time, group) in &history.trace.runs {
        if *stamps.entry(tag).or_insert((time, group)) != (time, group) {
            return Err(format!("the parts of {tag:?} have different stamps"));
        }
        earlier
            .entry(tag)
            .or_default()
            .extend(last_on_shard.insert(shard, tag).filter(|&t| t != tag));
    }
    for (tag, command) in &history.commands {
        // Commands that the front end answers by itself leave no trace.
        if command.reply.is_some() || earlier.contains_key(tag) {
            let before = history.commands.iter().filter(|(other, its)| {
                let was_answered = its.reply.as_ref().is_some_and(|(_, at)| *at <= command.sent_at);
                let counts = its.reply.is_some() || stamps.contains_key(other);
                was_answered || other.0 == tag.0 && other.1 < tag.1 && counts
            });
            earlier.entry(*tag).or_default().extend(before.map(|(other, _)| other));
        }
    }

    let group = |tag| stamps.get(tag).map(|stamp| stamp.1);
    for (tag, before) in earlier.iter().filter(|(tag, _)| group(tag).is_some()) {
        if let Some(other) = before.iter().find(|other| group(other) > group(tag)) {
            return Err(format!("a crash could keep {tag:?} without {other:?}"));
        }
    }

    let mut ordered = Vec::new();
    while !earlier.is_empty() {
        let free = earlier.iter().filter(|(_, before)| before.is_empty());
        let next = free.map(|(tag, _)| (stamps.get(tag).map_or(0, |stamp| stamp.0), *tag)).min();
        let (stamp, tag) =
            next.ok_or("no one order fits the shards, the connections and real time")?;
        earlier.remove(&tag);
        earlier.values_mut().for_each(|before| _ = before.remove(&tag));
        ordered.push((stamp, tag));
    }
    Ok(ordered)
}

/// A node with one shard, on which each command gets a connection of its own.
struct Model {
    world: Arc<World>,
    front_end: FrontEnd,
    replies: BTreeMap<ConnectionId, Vec<Frame>>,
}

impl Model {
    fn new() -> Self {
        let (world, engine) = World::start(1);
        Self { world, front_end: FrontEnd::new(engine, 0), replies: BTreeMap::new() }
    }

    /// When a wait times out, and which of several racing keys ends it, is up to the node. The
    /// model checks that it had to wait, and then waits for the key that won, without a timeout.
    fn replay(&mut self, history: &History, tag: Tag) -> ConnectionId {
        let command = &history.commands[&tag];
        let Some((options, rest)) = command.line.split_once(" BLOCK ") else {
            return self.send(&command.line);
        };
        let streams = rest.split_once(' ').expect("a timeout").1;
        let woken_by = history.trace.wakes.iter().find(|(woken, _)| *woken == tag);
        if woken_by.is_none() && command.reply.is_none() && !history.hung_up.contains(&tag.0) {
            return self.send(&format!("{options} BLOCK 0 {streams}"));
        }
        let attempt = self.send(&format!("{options} {streams}"));
        match woken_by {
            Some((_, key)) if self.replies[&attempt] == [Frame::NullArray] => {
                let id = streams.rsplit(' ').next().expect("an ID");
                self.send(&format!("{options} BLOCK 0 STREAMS {} {id}", key.escape_ascii()))
            }
            _ => attempt,
        }
    }

    fn send(&mut self, line: &str) -> ConnectionId {
        let connection = self.front_end.open(ENDPOINTS);
        self.front_end.receive(connection, &encode(line));
        self.front_end.turn();
        while let Some(id) = self.front_end.next_changed() {
            let replies = self.replies.entry(id).or_default();
            self.front_end.flush(id, |output| take_replies(output, replies));
        }
        connection
    }
}

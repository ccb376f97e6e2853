//! Hands a finished round's replies to their connections, merging those of split commands.

use commands::Merge;
use keyspace::Group;
use resp::{Reply, parse_integer};

use super::FrontEnd;
use super::blocked::Blocked;
use super::connection::State;
use super::round::Source;
use crate::batch::Batch;

/// The length of `*1\r\n`, with which each part of a list starts.
const PART_HEADER_BYTES: usize = 4;

type Parts = [Option<Box<Batch>>];

impl FrontEnd {
    pub(super) fn collect(&mut self, batch: Box<Batch>) {
        self.rounds.add_errand(batch.errand);
        let Some(mut round) = self.rounds.collect(batch) else { return };
        let (mut split_parts, mut prompt_replies) =
            (&round.split_parts[..], &round.prompt_replies[..]);
        // A connection's steps lie together, since it joins a round once.
        for steps in round.steps.chunk_by(|(a, _), (b, _)| a.connection == b.connection) {
            let id = steps[0].0.connection;
            let connection = &mut self.connections[id.0];
            let (reply, mut is_waiting) = (&mut connection.output.reply, false);
            let (first, mut rests_on) = (reply.mark(), 0);
            for &(step, source) in steps {
                let (start, blocked) = (reply.mark(), connection.blocked.as_mut());
                let group = match source {
                    Source::Part(part) => {
                        take_whole(part_mut(&mut round.parts, part), blocked, reply)
                    }
                    Source::Prompt(bytes) => {
                        reply.raw(prompt_replies.split_off(..bytes as usize).expect("recorded"));
                        0
                    }
                    Source::Split { merge, count } => {
                        let parts = split_parts.split_off(..count as usize).expect("recorded");
                        take_split(&mut round.parts, parts, merge, blocked, reply)
                    }
                };
                rests_on = group.max(rests_on);
                is_waiting = step.may_block && reply.mark() == start;
                if step.muted {
                    reply.rewind(start);
                }
                if let (true, Source::Part(part)) = (step.returns_session, source) {
                    connection.session = *part_mut(&mut round.parts, part).take_session();
                    connection.session.is_nested = false;
                    connection.session.show();
                    reply.protocol = connection.session.client.protocol();
                }
            }

            let is_abandoned = connection.state == State::Abandoned;
            connection.state = State::Ready;
            if is_abandoned {
                self.close(id);
                continue;
            }
            self.hold(id, first, rests_on);
            if is_waiting {
                self.start_waiting(id);
                self.attend(id);
            } else {
                self.stop_waiting(id);
                self.take_messages(id);
                self.resume(id);
            }
            self.mark_changed(id);
        }
        self.rounds.recycle(round);
    }
}

#[inline]
fn part_mut(parts: &mut Parts, part: u8) -> &mut Batch {
    parts[usize::from(part)].as_mut().expect("the round is whole")
}

/// Returns the group that the reply rests on.
#[inline]
fn take_whole(batch: &mut Batch, blocked: Option<&mut Blocked>, reply: &mut Reply) -> Group {
    let outcome = batch.next_outcome();
    reply.take_from(&mut batch.replies, &outcome.reply, 0);
    if let Some(waiting) = outcome.ran.waiting {
        blocked.expect("it may block").add(*waiting);
    }
    outcome.ran.rests_on
}

/// Writes nothing if every part is waiting. If only some are, the others' replies stand.
fn take_split(
    batches: &mut Parts,
    parts: &[u8],
    merge: Merge,
    mut blocked: Option<&mut Blocked>,
    reply: &mut Reply,
) -> Group {
    let start = reply.mark();
    let header = match merge {
        Merge::Concat => Some(reply.open_array()),
        Merge::Pairs => Some(reply.open_pairs()),
        Merge::Sum | Merge::AllOk => None,
    };
    let (mut total, mut waiting_parts, mut error, mut rests_on) = (0, 0, None, 0);
    for &part in parts {
        let batch = part_mut(batches, part);
        let outcome = batch.next_outcome();
        rests_on = outcome.ran.rests_on.max(rests_on);
        if let Some(waiting) = outcome.ran.waiting {
            blocked.as_mut().expect("it may block").add(*waiting);
            waiting_parts += 1;
            continue;
        }
        match (merge, batch.replies.between(&outcome.reply)) {
            (_, text @ [b'-', ..]) => _ = error.get_or_insert_with(|| text.to_vec()),
            (Merge::Sum, [b':', digits @ .., _, _]) => {
                total += parse_integer(digits).expect("a count")
            }
            (Merge::Concat | Merge::Pairs, [_, b'1', ..]) => {
                reply.take_from(&mut batch.replies, &outcome.reply, PART_HEADER_BYTES);
                total += 1;
            }
            _ => {}
        }
    }
    match (error, header) {
        (None, Some(header)) if total > 0 => reply.close(header, total as usize),
        (error, _) => {
            reply.rewind(start);
            match (error, merge) {
                (Some(error), _) => reply.raw(&error),
                (None, Merge::Sum) => reply.integer(total),
                (None, Merge::AllOk) => reply.ok(),
                (None, _) if waiting_parts == 0 => reply.null_array(),
                (None, _) => {}
            }
        }
    }
    rests_on
}

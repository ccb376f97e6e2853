//! Builds a stream from any layout, through the same checks as a snapshot's.

use keyspace::{GroupEffect, StreamEffect, TokenEffect};
use stream::{
    Consumer, Counters, EntryId, Owner, Pending, Position, Stream, Token, TokenWindow, Tokens,
};

use super::{Layout, nodes};
use crate::error::{Problem, Result, require};
use crate::input::Input;

/// Stands for the owner of a pending entry until the consumers have been read.
const UNKNOWN_OWNER: Owner = Owner(u64::MAX);

struct Builder<'a, 'b> {
    input: &'a mut Input<'b>,
    layout: Layout,
    stream: Stream,
}

pub(crate) fn read(input: &mut Input, layout: Layout, buffer: &mut Vec<u8>) -> Result<Stream> {
    let mut builder = Builder { input, layout, stream: Stream::default() };
    nodes::read(builder.input, &mut builder.stream, buffer)?;
    builder.counters()?;
    for _ in 0..builder.input.number()? {
        let name = builder.input.string(buffer)?;
        builder.group(name)?;
    }
    if layout >= Layout::Tokens {
        builder.tokens()?;
    }
    Ok(builder.stream)
}

impl Builder<'_, '_> {
    fn apply(&mut self, effect: StreamEffect) -> Result {
        require(effect.fits(&self.stream), "a stream contradicts itself")?;
        effect.apply(&mut self.stream);
        Ok(())
    }

    fn id(&mut self) -> Result<EntryId> {
        Ok(EntryId::new(self.input.number()?, self.input.number()?))
    }

    fn raw_id(&mut self) -> Result<EntryId> {
        Ok(u128::from_be_bytes(self.input.array()?).into())
    }

    fn counters(&mut self) -> Result {
        let len = self.stream.log().len() as u64;
        require(self.input.number()? == len, "a stream miscounts its entries")?;
        let mut counters =
            Counters { last_id: self.id()?, entries_added: len, ..Counters::default() };
        if self.layout >= Layout::Counters {
            let _first_id = self.id()?;
            counters.max_deleted_id = self.id()?;
            counters.entries_added = self.input.number()?.max(len);
        }
        self.apply(StreamEffect::SetCounters(counters))
    }

    fn group(&mut self, name: &[u8]) -> Result {
        require(self.stream.group(name).is_none(), "a consumer group comes twice")?;
        let last_delivered = self.id()?;
        let entries_read = if self.layout >= Layout::Counters {
            Some(self.input.number()?).filter(|&count| i64::try_from(count).is_ok())
        } else {
            infer_entries_read(&self.stream, last_delivered)
        };
        let position = Position { last_delivered, entries_read };
        self.apply(StreamEffect::Group(name, GroupEffect::Place(position)))?;

        let mut pending = Vec::new();
        for turn in 0..self.input.number()? {
            let (id, delivered_at) = (self.raw_id()?, self.input.time()?.max(0));
            let deliveries = self.input.number()?.min(i64::MAX as u64);
            pending.push(Pending { id, owner: UNKNOWN_OWNER, delivered_at, deliveries, turn });
        }
        let mut consumer_name = Vec::new();
        for number in 1..=self.input.number()? {
            let consumer_name = self.input.string(&mut consumer_name)?;
            let (owner, seen_at) = (Owner(number), self.input.time()?.max(0));
            let has_active_time = self.layout >= Layout::ActiveTimes;
            let active_at = if has_active_time { self.input.time()? } else { seen_at };
            let state =
                Consumer { owner, seen_at, active_at: (active_at >= 0).then_some(active_at) };
            self.apply(StreamEffect::Group(name, GroupEffect::LoadConsumer(consumer_name, state)))?;
            self.assign(&mut pending, owner)?;
        }
        if self.layout >= Layout::Releases {
            self.assign(&mut pending, Owner::NOBODY)?;
        }
        self.apply(StreamEffect::Group(name, GroupEffect::LoadPending(&pending)))
    }

    /// Reads a list of IDs, and gives those entries to `owner`.
    fn assign(&mut self, pending: &mut [Pending], owner: Owner) -> Result {
        for turn in 0..self.input.number()? {
            let id = self.raw_id()?;
            let found = pending.binary_search_by_key(&id, |entry| entry.id).ok();
            let Some(index) = found.filter(|&index| pending[index].owner == UNKNOWN_OWNER) else {
                return Err(Problem::Damaged("a group and its consumers disagree"));
            };
            let entry = &mut pending[index];
            entry.owner = owner;
            if entry.is_released() {
                (entry.delivered_at, entry.turn) = (0, turn);
            }
        }
        Ok(())
    }

    fn tokens(&mut self) -> Result {
        let mut setting = || {
            let number = u32::try_from(self.input.number()?);
            number.map_err(|_| Problem::Damaged("a stream's setting is out of range"))
        };
        let window = TokenWindow { seconds: setting()?, tokens: setting()? };
        if window != Tokens::DEFAULT_WINDOW {
            self.apply(StreamEffect::Tokens(TokenEffect::SetWindow(window)))?;
        }
        let (mut producer, mut key) = (Vec::new(), Vec::new());
        for _ in 0..self.input.number()? {
            let producer = self.input.string(&mut producer)?;
            for _ in 0..self.input.number()? {
                let (token, id) =
                    (Token { producer, key: self.input.string(&mut key)? }, self.id()?);
                self.apply(StreamEffect::Tokens(TokenEffect::Record(token, id)))?;
            }
        }
        let added = self.input.number()?.max(self.stream.tokens().added());
        let duplicates = self.input.number()?;
        if added > 0 || duplicates > 0 {
            self.apply(StreamEffect::Tokens(TokenEffect::LoadCounts { added, duplicates }))?;
        }
        Ok(())
    }
}

/// Without saved counters, the entries that exist count as all that were ever added. A group's
/// share of them is then known at either end.
fn infer_entries_read(stream: &Stream, last_delivered: EntryId) -> Option<u64> {
    let Some(first_id) = stream.log().first_id() else { return Some(0) };
    if last_delivered == stream.counters().last_id {
        return Some(stream.counters().entries_added);
    }
    (last_delivered <= first_id).then_some(u64::from(last_delivered == first_id))
}

//! Reading as a member of a group: new entries, idle ones, or the consumer's own history.

use keyspace::{Db, Entry, GroupEffect, Millis};
use resp::Reply;
use stream::{Claim, Cursor, Delivery, EntryId, Group, Stream, Visit};

use super::range_reply::{ClaimDetails, Range};
use super::read::{ReadOptions, write_key, write_one_stream_header};
use super::{delivered_again, find_group, ids};
use crate::command::commands;
use crate::{Args, Error, Find, KeySpec, Probe, Result, Resume, Wait, Watch};

commands! {
    /// Delivers a group's new or idle entries to one consumer, and can wait for some. Given an ID,
    /// rereads that consumer's pending entries.
    "xreadgroup" "GROUP group consumer [COUNT count] [BLOCK milliseconds] [CLAIM min-idle-time] \
                  [NOACK] STREAMS key... id..." {
        arity: -7,
        flags: [Write, Blocking],
        keys: [KeySpec { find: Find::Streams { earliest: 4 }, access: "RO access" }],
        run: Blocking(xreadgroup),
    }
}

/// Stands for `>`, as it does in Redis.
const NEW_ENTRIES: EntryId = EntryId::MAX;

/// One consumer's request. It borrows its names while it runs, and owns them while it waits.
struct GroupRead<Name> {
    group: Name,
    consumer: Name,
    limit: usize,
    min_idle_ms: Option<i64>,
    needs_ack: bool,
}

fn xreadgroup(db: &mut Db, args: Args, reply: &mut Reply) -> Result<Option<Wait>> {
    let now = db.now();
    let options = ReadOptions::parse(args, now, true)?;
    let ReadOptions { reader, limit, min_idle_ms, skips_ack, .. } = options;
    let (group, consumer) = reader.ok_or(Error::new("ERR Missing GROUP option for XREADGROUP"))?;
    let mut read = GroupRead { group, consumer, limit, min_idle_ms, needs_ack: !skips_ack };
    if options.keys.len() > 1 {
        for (key, id) in options.streams() {
            read.open(&db.entry(key), key)?;
            parse_start(id)?;
        }
    }
    let waits = options.reply_or_wait(reply, |key, id, reply| {
        // As in Redis, reading one key's history turns CLAIM off for the keys after it too.
        read.min_idle_ms.take_if(|_| parse_start(id) != Ok(NEW_ENTRIES));
        read.run(&mut db.read(key), key, id, now, reply)
    })?;
    Ok(waits.then(|| options.wait_for(options.keys.iter().map(|key| read.watch(key)))))
}

#[inline]
fn parse_start(word: &[u8]) -> Result<EntryId> {
    match word {
        b">" => Ok(NEW_ENTRIES),
        b"$" | b"+" => Err(Error::quoting(
            "ERR The {} ID is meaningless in the context of XREADGROUP: you want to read the \
             history of this consumer by specifying a proper ID, or use the > ID to get new \
             messages. The {} ID would just return an empty result set.",
            &[word, word],
        )),
        _ => ids::parse(word),
    }
}

impl<Name: AsRef<[u8]>> GroupRead<Name> {
    #[inline]
    fn open<'e>(&self, entry: &'e Entry, key: &[u8]) -> Result<(&'e Stream, &'e Group)> {
        let template =
            "NOGROUP No such key '{}' or consumer group '{}' in XREADGROUP with GROUP option";
        let name = self.group.as_ref();
        find_group(entry, name)?.ok_or_else(|| Error::quoting(template, &[key, name]))
    }

    /// Writes the key's part of the reply, and returns whether it has one.
    #[inline]
    fn run(
        &self,
        entry: &mut Entry,
        key: &[u8],
        start: &[u8],
        now: Millis,
        reply: &mut Reply,
    ) -> Result<bool> {
        let (name, visit) =
            (self.group.as_ref(), Visit { consumer: self.consumer.as_ref(), at: now });
        let (mut stream, mut group) = self.open(entry, key)?;
        let start = parse_start(start)?;
        if self.min_idle_ms.is_some() && stream.has_deleted_to_skip(group) {
            entry.apply_to_group(name, GroupEffect::SkipDeleted);
            (stream, group) = self.open(entry, key)?;
        }

        let before = reply.mark();
        write_key(reply, key);
        let header = reply.open_array();
        let (mut claims, mut delivery) = (Vec::new(), None);
        let is_history = start != NEW_ENTRIES;
        let count = if is_history {
            self.write_history(stream, group, start, &mut claims, reply)
        } else {
            if let Some(min_idle_ms) = self.min_idle_ms {
                claims = self.write_idle(stream, group, now, min_idle_ms, reply);
            }
            delivery = self.write_new(stream, group, self.limit - claims.len(), reply);
            claims.len() + delivery.as_ref().map_or(0, |delivery| delivery.count)
        };

        if !claims.is_empty() {
            let (claims, delivered_at, is_active) = (&claims, now, !is_history);
            entry.apply_to_group(
                name,
                GroupEffect::Assign { visit, claims, delivered_at, is_active },
            );
        } else if delivery.is_none() {
            see(entry, name, visit)?;
        }
        if let Some(delivery) = delivery {
            entry.apply_to_group(name, GroupEffect::Deliver(visit, delivery));
        }
        let has_part = is_history || count > 0;
        if has_part {
            reply.close(header, count)
        } else {
            reply.rewind(before)
        }
        Ok(has_part)
    }

    #[inline]
    fn write_new(
        &self,
        stream: &Stream,
        group: &Group,
        limit: usize,
        reply: &mut Reply,
    ) -> Option<Delivery> {
        let after = group.position().last_delivered;
        if limit == 0 || !stream.has_entries_after(after) {
            return None;
        }
        let details = self.min_idle_ms.map(|_| ClaimDetails::default());
        let (range, mut cursor) = (Range { details, ..Range::after(after, limit) }, group.cursor());
        let written = range.write(stream.log(), &mut cursor, reply);
        Some(Delivery {
            count: written.count,
            last: written.last,
            needs_ack: self.needs_ack,
            cursor,
        })
    }

    fn write_idle(
        &self,
        stream: &Stream,
        group: &Group,
        now: Millis,
        min_idle_ms: i64,
        reply: &mut Reply,
    ) -> Vec<Claim> {
        let mut cursor = Cursor::default();
        let idle = stream.claimable(group, now - min_idle_ms).take(self.limit);
        idle.map(|pending| {
            let (idle_ms, deliveries) = (now - pending.delivered_at, pending.deliveries);
            let details = Some(ClaimDetails { idle_ms, deliveries });
            Range { details, ..Range::only(pending.id) }.write(stream.log(), &mut cursor, reply);
            Claim { id: pending.id, deliveries: delivered_again(deliveries) }
        })
        .collect()
    }

    /// Returns the number of entries written. A deleted one has null for its fields.
    fn write_history(
        &self,
        stream: &Stream,
        group: &Group,
        after: EntryId,
        reread: &mut Vec<Claim>,
        reply: &mut Reply,
    ) -> usize {
        let Some(consumer) = group.consumer(self.consumer.as_ref()) else { return 0 };
        let start = after.next().expect("the greatest ID asks for new entries");
        let (mut cursor, mut count) = (Cursor::default(), 0);
        for pending in group.pending().owned_by(consumer.owner, start).take(self.limit) {
            if Range::only(pending.id).write(stream.log(), &mut cursor, reply).count > 0 {
                reread.push(Claim {
                    id: pending.id,
                    deliveries: delivered_again(pending.deliveries),
                });
            } else {
                reply.array(2);
                ids::write(reply, pending.id);
                reply.null_array();
            }
            count += 1;
        }
        count
    }

    fn watch(&self, key: &[u8]) -> Watch {
        let Self { limit, min_idle_ms, needs_ack, .. } = *self;
        let [group, consumer] = [&self.group, &self.consumer].map(|name| Box::from(name.as_ref()));
        // The tag keeps these apart from XREAD's lanes, which are 16 bytes long.
        let lane = [b"xreadgroup", &min_idle_ms.unwrap_or(-1).to_be_bytes()[..], &group].concat();
        let resume = Box::new(GroupRead { group, consumer, limit, min_idle_ms, needs_ack });
        Watch { key: key.into(), lane: lane.into(), resume }
    }
}

/// Notes that a consumer has called, unless that is known for this millisecond.
pub fn see(entry: &mut Entry, group: &[u8], visit: Visit) -> Result {
    let consumer = find_group(entry, group)?.and_then(|(_, group)| group.consumer(visit.consumer));
    if consumer.is_none_or(|consumer| consumer.seen_at != visit.at) {
        entry.apply_to_group(group, GroupEffect::See(visit));
    }
    Ok(())
}

impl Resume for GroupRead<Box<[u8]>> {
    fn needs_key(&self) -> bool {
        true
    }

    fn probe(&self, db: &mut Db, key: &[u8]) -> Probe {
        let (now, entry) = (db.now(), db.entry(key));
        let Ok(Some((stream, group))) = find_group(&entry, &self.group) else {
            return Probe::Ready;
        };
        if stream.has_entries_after(group.position().last_delivered) {
            return Probe::Ready;
        }
        let claimable_at = self.min_idle_ms.and_then(|min_idle_ms| {
            stream.claimable(group, Millis::MAX).next()?.delivered_at.checked_add(min_idle_ms)
        });
        match claimable_at {
            None => Probe::Idle,
            Some(time) if time > now => Probe::IdleUntil(time),
            Some(_) => Probe::Ready,
        }
    }

    fn serve(&self, db: &mut Db, key: &[u8], reply: &mut Reply) -> Result {
        let now = db.now();
        write_one_stream_header(reply);
        let has_part = self.run(&mut db.read(key), key, b">", now, reply)?;
        assert!(has_part, "the probe found something to deliver");
        Ok(())
    }
}

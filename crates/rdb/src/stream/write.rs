//! Writes a stream in RDB 11's layout.

use stream::{Consumer, EntryId, Group, Owner, Stream};

use super::{nodes, raw_id};
use crate::output::Output;

/// In RDB 11 every pending entry has a consumer, so released ones get this one. They count as
/// delivered at time 0, which lets any claim take them.
const HOLDER_OF_RELEASED: &[u8] = b"released";
const HOLDER_STATE: Consumer = Consumer { owner: Owner::NOBODY, seen_at: 0, active_at: None };

pub(crate) fn write(output: &mut Output, stream: &Stream) {
    let (log, counters) = (stream.log(), stream.counters());
    nodes::write(output, log);
    output.count(log.len());
    for id in [counters.last_id, log.first_id().unwrap_or_default(), counters.max_deleted_id] {
        write_id(output, id);
    }
    output.number(counters.entries_added);
    output.count(stream.group_count());
    for (name, group) in stream.groups() {
        output.string(name);
        write_group(output, group);
    }
}

fn write_id(output: &mut Output, id: EntryId) {
    output.number(id.ms);
    output.number(id.seq);
}

fn write_group(output: &mut Output, group: &Group) {
    let (position, pending) = (group.position(), group.pending());
    write_id(output, position.last_delivered);
    output.number(position.entries_read.unwrap_or(u64::MAX));
    output.count(pending.len());
    for entry in pending.iter_from(EntryId::MIN) {
        output.raw(&raw_id(entry.id));
        output.time(entry.delivered_at);
        output.number(entry.deliveries);
    }
    let holder = (pending.count_owned_by(Owner::NOBODY) > 0).then(|| unused_name(group));
    output.count(group.consumer_count() + usize::from(holder.is_some()));
    for (name, consumer) in group.consumers().chain(holder.as_deref().zip(Some(&HOLDER_STATE))) {
        output.string(name);
        output.time(consumer.seen_at);
        output.time(consumer.active_at.unwrap_or(-1));
        output.count(pending.count_owned_by(consumer.owner));
        let owned = pending.owned_by(consumer.owner, EntryId::MIN);
        owned.for_each(|entry| output.raw(&raw_id(entry.id)));
    }
}

fn unused_name(group: &Group) -> Vec<u8> {
    let mut name = HOLDER_OF_RELEASED.to_vec();
    while group.consumer(&name).is_some() {
        name.push(b'_');
    }
    name
}

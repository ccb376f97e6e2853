//! Commands, setups and checks that several suites share.

use anyhow::{Result, ensure};

use crate::data::{EntryId, Payload};
use crate::exchange::Part::{self, Array, Fields, Id, Integer, Key, Name, Number, Value};
use crate::exchange::{Exchange, Hole, OK, entry};
use crate::load::Load;
use crate::parts;
use crate::trial::Trial;

pub const GROUP: &str = "workers";

pub fn stream(number: u64) -> Part<'static> {
    Name("stream:", number)
}

pub fn worker(number: u64) -> Part<'static> {
    Name("worker-", number)
}

/// The ID of the entry at a position of a stream that [`fill`] wrote.
pub fn id_at(position: u64) -> Part<'static> {
    Id(EntryId::nth(position))
}

/// The entry at a position of a lone stream that [`fill`] wrote.
pub fn entry_at(payload: Payload, position: u64) -> [Part<'static>; 4] {
    entry(id_at(position), payload, position)
}

/// The start of an XREAD or XREADGROUP reply with entries of one stream.
pub fn read_reply(key: Part, entries: u64) -> [Part; 4] {
    [Array(1), Array(2), key, Array(entries)]
}

/// XADD with an ID of the server's choice.
pub fn add(exchange: &mut Exchange, key: Part, payload: Payload, number: u64) {
    exchange.send(parts!["XADD", key, "*", Fields(payload, number)]).expect(parts![Hole::Id]);
}

/// Deals numbered entries to the streams in turn, with known IDs.
pub fn fill(trial: &Trial, payload: Payload, streams: u64, entries: u64) -> Result<()> {
    let step = |exchange: &mut Exchange, number| {
        let id = id_at(number / streams);
        exchange.send(parts!["XADD", stream(number % streams), id, Fields(payload, number)]);
        exchange.expect(&[id]);
    };
    trial.run(Load::new(entries, step).in_bulk())
}

pub fn fill_keys(trial: &Trial, keys: u64) -> Result<()> {
    trial.run(Load::new(keys, set).in_bulk())
}

pub fn set(exchange: &mut Exchange, key: u64) {
    exchange.send(parts!["SET", Key(key), Value(key)]).expect(&[OK]);
}

pub fn create_groups(trial: &Trial, streams: u64) -> Result<()> {
    let step = |exchange: &mut Exchange, number| {
        exchange.send(parts!["XGROUP", "CREATE", stream(number), GROUP, "0", "MKSTREAM"]);
        exchange.expect(&[OK]);
    };
    trial.run(Load::new(streams, step).in_bulk())
}

/// XREADGROUP of up to `count` new entries, with further options.
pub fn read_group<'a>(
    exchange: &mut Exchange,
    consumer: Part<'a>,
    key: Part<'a>,
    count: u64,
    options: &[Part<'a>],
) {
    let head = parts!["XREADGROUP", "GROUP", GROUP, consumer, "COUNT", Number(count)];
    exchange.send_list(head, options.iter().chain(parts!["STREAMS", key, ">"]).copied());
}

/// Expects an ID and the fields of a payload, where the entry may be anyone's.
pub fn expect_any_entry(exchange: &mut Exchange, payload: Payload) {
    let names = payload.field_names();
    exchange.expect(parts![Hole::Id, Array(2 * names.len() as u64)]);
    for &name in names {
        exchange.expect(parts![name, Hole::String]);
    }
}

/// Takes the next entry of a shared stream, whichever it is.
pub fn take_any(exchange: &mut Exchange, consumer: u64, key: Part, options: &[Part]) {
    read_group(exchange, worker(consumer), key, 1, options);
    exchange.expect(&read_reply(key, 1)).expect(&[Array(2)]);
    expect_any_entry(exchange, Payload::Sensor);
}

/// Acknowledges the oldest task that an earlier round trip left in hand, if any.
pub fn acknowledge(exchange: &mut Exchange) {
    if let Some((number, id)) = exchange.held.pop_front() {
        exchange.send(parts!["XACK", stream(number), GROUP, Id(id)]).expect(&[Integer(1)]);
    }
}

pub fn check_lengths(trial: &Trial, streams: u64, length: impl Fn(u64) -> u64) -> Result<()> {
    let step = |exchange: &mut Exchange, number| {
        exchange.send(parts!["XLEN", stream(number)]).expect(&[Integer(length(number))]);
    };
    trial.run(Load::new(streams, step).in_bulk())
}

/// Checks the number of pending entries of all the streams together.
pub fn check_pending(trial: &Trial, streams: u64, expected: u64) -> Result<()> {
    let mut client = trial.server.client();
    let mut pending = 0;
    for number in 0..streams {
        let summary = client.try_call(&format!("XPENDING stream:{number} {GROUP}"))?;
        pending += summary.items().first().and_then(|count| count.as_integer()).unwrap_or(0);
    }
    ensure!(pending.cast_unsigned() == expected, "{pending} entries pending, not {expected}");
    Ok(())
}

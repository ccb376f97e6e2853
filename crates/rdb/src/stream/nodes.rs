//! A stream's entries, in nodes: each a raw ID and a listpack.
//!
//! ```text
//! live entries | deleted entries | number of names | names... | 0
//! entries, each:  flags | ID less the node's, in two parts | values...            | elements
//!            or:  flags | ID less the node's, in two parts | pairs | name, value... | elements
//! ```

use std::ops::ControlFlow;

use resp::WordsBuf;
use stream::{Cursor, Entry, EntryId, Log, Stream};

use super::raw_id;
use crate::error::{Problem, Result, require};
use crate::input::Input;
use crate::listpack::{self, Element, Reader, Writer};
use crate::output::Output;

const IS_DELETED: i64 = 1;
const HAS_NODE_NAMES: i64 = 2;
/// As in Redis by default.
const NODE_ENTRIES: usize = 100;
/// How many times its own size a node may come to, once each entry has its names spelled out.
const MAX_NODE_EXPANSION: usize = 256;

pub(super) fn read(input: &mut Input, stream: &mut Stream, buffer: &mut Vec<u8>) -> Result {
    for _ in 0..input.number()? {
        let base = input.string(buffer)?.try_into().map(u128::from_be_bytes);
        let base = base.map_err(|_| Problem::Damaged("a stream's node has no ID"))?;
        read_node(base.into(), input.string_up_to(listpack::MAX_BYTES, buffer)?, stream)?;
    }
    Ok(())
}

fn read_node(base: EntryId, bytes: &[u8], stream: &mut Stream) -> Result {
    let (mut node, mut words) = (Reader::new(bytes)?, WordsBuf::default());
    let (mut live, _deleted) = (node.integer()?, node.integer()?);
    let names = (0..node.integer()?).map(|_| node.element()).collect::<Result<Vec<_>>>()?;
    node.integer()?;
    let mut room_bytes = bytes.len() * MAX_NODE_EXPANSION;
    while !node.is_empty() {
        let flags = node.integer()?;
        let ms = base.ms.wrapping_add_signed(node.integer()?);
        let id = EntryId::new(ms, base.seq.wrapping_add_signed(node.integer()?));
        words.clear();
        if flags & HAS_NODE_NAMES != 0 {
            for &name in &names {
                push(&mut words, name)?;
                push(&mut words, node.element()?)?;
            }
        } else {
            for _ in 0..node.integer()?.saturating_mul(2) {
                push(&mut words, node.element()?)?;
            }
        }
        node.integer()?;
        require(words.byte_len() <= room_bytes, "a stream's node expands too far")?;
        room_bytes -= words.byte_len();
        if flags & IS_DELETED == 0 {
            require(id > stream.counters().last_id, "a stream's IDs are out of order")?;
            require(!words.words().is_empty(), "a stream's entry has no fields")?;
            stream.append(id, words.words().iter());
            live = live.wrapping_sub(1);
        }
    }
    require(live == 0, "a stream's node miscounts its entries")
}

#[inline]
fn push(words: &mut WordsBuf, element: Element) -> Result {
    match element {
        Element::Text(text) => words.push(text),
        Element::Integer(value) => words.push(itoa::Buffer::new().format(value).as_bytes()),
    }
    require(words.byte_len() <= listpack::MAX_BYTES, "a stream's entry is too long")
}

/// The nodes' sizes come before their entries, so one walk over the IDs settles them first.
pub(super) fn write(output: &mut Output, log: &Log) {
    let (mut sizes, mut room) = (Vec::new(), 0);
    walk(log, |entry| {
        // A large entry gets a node of its own, which keeps every node within Redis's limit.
        if room == 0 || entry.is_large() {
            sizes.push(0);
            room = if entry.is_large() { 1 } else { NODE_ENTRIES };
        }
        *sizes.last_mut().expect("just pushed") += 1;
        room -= 1;
    });
    output.count(sizes.len());
    let (mut sizes, mut node, mut missing) = (sizes.into_iter(), Node::default(), 0u8);
    walk(log, |entry| {
        if missing == 0 {
            missing = sizes.next().expect("the same entries");
            node.start(entry, missing);
        }
        node.add(entry);
        missing -= 1;
        if missing == 0 {
            output.string(&raw_id(node.base));
            output.string(node.elements.finish());
        }
    });
}

fn walk(log: &Log, mut visit: impl FnMut(&Entry)) {
    log.walk(EntryId::MIN..=EntryId::MAX, &mut Cursor::default(), |entry| {
        visit(entry);
        ControlFlow::<()>::Continue(())
    });
}

#[derive(Default)]
struct Node {
    base: EntryId,
    names: WordsBuf,
    elements: Writer,
}

impl Node {
    fn start(&mut self, first: &Entry, entries: u8) {
        let Self { base, names, elements } = self;
        *base = first.id();
        names.clear();
        first.words().step_by(2).for_each(|name| names.push(&name));
        elements.restart();
        [entries.into(), 0, names.words().len() as i64]
            .into_iter()
            .for_each(|n| elements.integer(n));
        names.words().iter().for_each(|name| elements.word(name));
        elements.integer(0);
    }

    fn add(&mut self, entry: &Entry) {
        let Self { base, names, elements } = self;
        let (id, words, names) = (entry.id(), entry.words(), names.words());
        let pairs = words.len() as i64 / 2;
        let has_node_names = words.len() == 2 * names.len()
            && words.clone().step_by(2).zip(names.iter()).all(|(own, name)| *own == *name);
        elements.integer(if has_node_names { HAS_NODE_NAMES } else { 0 });
        elements.integer(id.ms.wrapping_sub(base.ms) as i64);
        elements.integer(id.seq.wrapping_sub(base.seq) as i64);
        if has_node_names {
            words.skip(1).step_by(2).for_each(|value| elements.word(&value));
            elements.integer(pairs + 3);
        } else {
            elements.integer(pairs);
            words.for_each(|word| elements.word(&word));
            elements.integer(2 * pairs + 4);
        }
    }
}

//! Sorted sets: members that are each followed by a score, plainly or packed.

use resp::parse_double_leniently;
use values::{Extreme, Item, SortedSet, SortedSetView, View};

use crate::error::{Problem, Result, require};
use crate::input::Input;
use crate::listpack;
use crate::output::Output;
use crate::ziplist::Packing;

const TEXT_SCORES: u8 = 3;
pub(crate) const PLAIN: u8 = 5;
const ZIPLIST: u8 = 12;
const LISTPACK: u8 = 17;
pub(crate) const KINDS: [u8; 4] = [TEXT_SCORES, PLAIN, ZIPLIST, LISTPACK];

/// Lengths of a score's text that stand for a score instead.
const NOT_A_NUMBER: u8 = 253;
const INFINITY: u8 = 254;
const NEGATIVE_INFINITY: u8 = 255;

pub(crate) fn read(input: &mut Input, kind: u8, buffer: &mut Vec<u8>) -> Result<SortedSet> {
    let mut set = SortedSet::default();
    let mut add = |member: &[u8], score: Option<f64>| {
        let score = score.filter(|score| !score.is_nan());
        let score = score.ok_or(Problem::Damaged("a score is not a number"))?;
        require(set.insert(member, score).is_none(), "a sorted set has a member twice")
    };
    if let TEXT_SCORES | PLAIN = kind {
        for _ in 0..input.number()? {
            let member = input.string(buffer)?;
            match kind {
                PLAIN => add(member, Some(f64::from_le_bytes(input.array()?)))?,
                _ => add(member, text_score(input)?)?,
            }
        }
        return Ok(set);
    }
    let packing = if kind == ZIPLIST { Packing::Ziplist } else { Packing::Listpack };
    let mut waiting: Option<Item> = None;
    packing.for_each(input.string_up_to(listpack::MAX_BYTES, buffer)?, |item| {
        let Some(member) = waiting.take() else {
            waiting = Some(item);
            return Ok(());
        };
        let score = match item {
            Item::Integer(score) => Some(score as f64),
            Item::Text(text) => parse_double_leniently(text),
        };
        add(member.text(&mut itoa::Buffer::new()), score)
    })?;
    require(waiting.is_none(), "a member has no score").map(|()| set)
}

fn text_score(input: &mut Input) -> Result<Option<f64>> {
    Ok(match input.byte()? {
        NOT_A_NUMBER => None,
        INFINITY => Some(f64::INFINITY),
        NEGATIVE_INFINITY => Some(f64::NEG_INFINITY),
        len => parse_double_leniently(input.take(len.into())?),
    })
}

/// In the [`PLAIN`] form. The highest goes first, which is the quickest order for Redis to load.
pub(crate) fn write(output: &mut Output, set: SortedSetView) {
    output.count(set.len());
    for element in set.range(0..set.len(), Extreme::Max) {
        output.item(element.member);
        output.raw(&element.score.to_le_bytes());
    }
}

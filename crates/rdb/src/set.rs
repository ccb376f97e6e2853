//! Sets: as plain strings, as a listpack, or as an intset.
//!
//! ```text
//! intset:  width u32 | count u32 | ascending integers of 2, 4 or 8 bytes     (little-endian)
//! ```

use values::{Item, Set, SetView, View};

use crate::error::{Problem, Result, require};
use crate::input::Input;
use crate::listpack::{MAX_BYTES, sign_extend};
use crate::output::Output;
use crate::ziplist::Packing;

pub(crate) const PLAIN: u8 = 2;
pub(crate) const INTSET: u8 = 11;
pub(crate) const LISTPACK: u8 = 20;

pub(crate) fn read(input: &mut Input, kind: u8, buffer: &mut Vec<u8>) -> Result<Set> {
    let mut set = Set::default();
    let mut add = |member: Item| {
        require(set.insert(member.text(&mut itoa::Buffer::new())), "a set has a member twice")
    };
    match kind {
        PLAIN => (0..input.number()?).try_for_each(|_| add(Item::Text(input.string(buffer)?)))?,
        LISTPACK => Packing::Listpack.for_each(input.string_up_to(MAX_BYTES, buffer)?, add)?,
        _ => {
            let numbers = intset(input.string_up_to(MAX_BYTES, buffer)?);
            let mut numbers = numbers.ok_or(Problem::Damaged("an intset is malformed"))?;
            numbers.try_for_each(|number| add(Item::Integer(number)))?;
        }
    }
    Ok(set)
}

fn intset(mut bytes: &[u8]) -> Option<impl Iterator<Item = i64>> {
    let mut number = || Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?) as usize);
    let (width, count) = (number()?, number()?);
    let read = move |cell: &[u8]| {
        sign_extend(cell.iter().rfold(0, |high, &byte| high << 8 | i64::from(byte)), 8 * width)
    };
    let is_whole = matches!(width, 2 | 4 | 8) && bytes.len() == width * count;
    is_whole.then(|| bytes.chunks_exact(width).map(read))
}

/// In the [`PLAIN`] form.
pub(crate) fn write(output: &mut Output, set: SetView) {
    output.count(set.len());
    set.iter().for_each(|member| output.item(member));
}

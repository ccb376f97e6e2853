//! Lists: as plain strings, as one ziplist, or as nodes that are each packed or a single item.

use values::{End, Item, List, ListView, View};

use crate::error::{Problem, Result};
use crate::input::Input;
use crate::listpack;
use crate::output::Output;
use crate::ziplist::Packing;

pub(crate) const PLAIN: u8 = 1;
pub(crate) const ZIPLIST: u8 = 10;
pub(crate) const ZIPLIST_NODES: u8 = 14;
pub(crate) const NODES: u8 = 18;

const SINGLE_NODE: u64 = 1;
const PACKED_NODE: u64 = 2;

pub(crate) fn read(input: &mut Input, kind: u8, buffer: &mut Vec<u8>) -> Result<List> {
    let mut list = List::default();
    for _ in 0..if kind == ZIPLIST { 1 } else { input.number()? } {
        let packing = match kind {
            PLAIN => None,
            ZIPLIST | ZIPLIST_NODES => Some(Packing::Ziplist),
            _ => match input.number()? {
                SINGLE_NODE => None,
                PACKED_NODE => Some(Packing::Listpack),
                _ => return Err(Problem::Damaged("a list has an unknown kind of node")),
            },
        };
        match packing {
            None => list.push(End::Back, Item::of(input.string(buffer)?)),
            Some(packing) => {
                packing.for_each(input.string_up_to(listpack::MAX_BYTES, buffer)?, |item| {
                    list.push(End::Back, item);
                    Ok(())
                })?
            }
        }
    }
    Ok(list)
}

/// In the [`PLAIN`] form.
pub(crate) fn write(output: &mut Output, list: ListView) {
    output.count(list.len());
    list.iter_from(0).for_each(|item| output.item(item));
}

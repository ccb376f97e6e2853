//! Sets.

mod algebra;
mod members;

use keyspace::Entry;
use values::{Set, SetView};

use crate::{Command, Result};

pub const ALL: &[&[Command]] = &[members::COMMANDS, algebra::COMMANDS];

/// A missing key counts as an empty set.
#[inline(always)]
fn set_in<'a>(entry: &'a Entry) -> Result<SetView<'a>> {
    Ok(entry.collection::<Set>()?.unwrap_or_default())
}

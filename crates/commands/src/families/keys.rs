//! Commands on keys.

use crate::Command;

pub const ALL: &[&[Command]] = &[];

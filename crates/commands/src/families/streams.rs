//! Commands on streams.

use crate::Command;

pub const ALL: &[&[Command]] = &[];

//! Commands on strings.

use crate::Command;

pub const ALL: &[&[Command]] = &[];

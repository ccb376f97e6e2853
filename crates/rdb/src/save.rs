//! Writes all keys and function libraries as an RDB file.

use std::io::{self, Write};

use keyspace::{DATABASE_COUNT, Image, Libraries};

use crate::error::quote;
use crate::output::Output;
use crate::{Losses, WRITTEN_VERSION, opcode, value};

/// How many of the keys with losses are named.
const NAMED_KEYS: usize = 5;

/// What a file of an image will hold, and what it can't.
#[derive(Default)]
pub struct Survey {
    /// For each database, the keys and how many of them expire.
    sizes: [[usize; 2]; DATABASE_COUNT],
    losses: Losses,
    lossy_keys: usize,
    names: Vec<String>,
}

impl Survey {
    pub fn of(image: &Image) -> Self {
        let mut survey = Self::default();
        image.for_each(|db, found, deadline| {
            survey.sizes[db][0] += 1;
            survey.sizes[db][1] += usize::from(deadline.is_some());
            let losses = value::losses(found.value);
            if !losses.is_empty() {
                survey.losses += losses;
                survey.lossy_keys += 1;
                if survey.names.len() < NAMED_KEYS {
                    survey.names.push(quote(found.key));
                }
            }
        });
        survey
    }

    /// What RDB 11 can't hold, in words.
    pub fn losses(&self) -> Option<String> {
        let more = match self.lossy_keys - self.names.len() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        (self.lossy_keys > 0)
            .then(|| format!("{}; in {}{more}", self.losses, self.names.join(", ")))
    }
}

/// Drops what the survey lists as losses. `step` is called after each key.
pub fn save(
    image: &Image,
    survey: &Survey,
    sink: &mut dyn Write,
    mut step: impl FnMut(),
) -> io::Result<()> {
    let (mut output, mut selected) = (Output::new(sink), None);
    output.raw(format!("REDIS{WRITTEN_VERSION:04}").as_bytes());
    write_libraries(&mut output, &image.libraries);
    image.for_each(|db, found, deadline| {
        if output.has_failed() {
            return;
        }
        if selected.replace(db) != Some(db) {
            output.raw(&[opcode::DATABASE, db as u8, opcode::DATABASE_SIZES]);
            survey.sizes[db].into_iter().for_each(|size| output.count(size));
        }
        if let Some(deadline) = deadline {
            output.raw(&[opcode::DEADLINE_MS]);
            output.time(deadline);
        }
        output.raw(&[value::kind(found.value)]);
        output.string(found.key);
        value::write(&mut output, found.value);
        step();
    });
    output.raw(&[opcode::END]);
    output.finish()
}

pub(crate) fn write_libraries(output: &mut Output, libraries: &Libraries) {
    for source in libraries.values() {
        output.raw(&[opcode::FUNCTION]);
        output.string(source);
    }
}

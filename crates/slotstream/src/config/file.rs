//! Reads a configuration file: a setting and its value on each line, quoted as in Redis.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};

use super::{Hints, Setting, Settings};
use crate::text_file::for_each_line;

pub fn read_file(path: &Path, settings: &mut Settings) -> Result<()> {
    let mut schedule = Vec::new();
    for_each_line(path, |line| {
        let words = resp::split_line(line.as_bytes())?;
        let words = words.words().iter().map(str::from_utf8).collect::<Result<Vec<_>, _>>()?;
        let (name, values) = words.split_first().context("no setting is named")?;
        if let Some(hint) = Hints::named(name) {
            settings.hints.set(hint, &values.join(" "));
            return Ok(());
        }
        let Some(setting) = Setting::named(name) else {
            bail!("unknown setting {name:?}; `slotstream --help` lists the settings");
        };
        if values.is_empty() {
            bail!("{name} needs a value");
        } else if values.len() > setting.max_words {
            bail!(
                "{name} has too many values; quote one with spaces, and give a comment its own line"
            );
        }
        let mut value = values.join(" ");
        if setting.name == "save" {
            // As in Redis, these lines add up. One without numbers starts over.
            if value.contains(|c: char| c.is_ascii_digit()) {
                schedule.push(value);
                value = schedule.join(" ");
            } else {
                schedule.clear();
            }
        }
        (setting.set)(settings, &value).map_err(|reason| anyhow!("{name}: {reason}"))
    })
}

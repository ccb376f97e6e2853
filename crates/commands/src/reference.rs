//! The command reference, as Markdown.

use std::fmt::Write;

use crate::families::FAMILIES;
use crate::{Command, Run};

/// A table for each family, made from the declarations.
pub fn reference() -> String {
    let mut page = String::new();
    for family in FAMILIES {
        _ = write!(page, "\n## {}\n\n| Command | What it does |\n|---|---|\n", family.title);
        let commands = family.commands.iter().copied().flatten();
        for Command { name, syntax, summary, .. } in
            commands.filter(|c| !matches!(c.run, Run::Container))
        {
            let usage = format!("{} {syntax}", name.to_uppercase().replace('|', " "));
            _ = writeln!(page, "| `{}` | {summary} |", usage.trim_end().replace('|', "\\|"));
        }
    }
    page
}

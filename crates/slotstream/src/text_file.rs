//! The line-by-line files that people write by hand.

use std::path::Path;

use anyhow::{Context, Result};

/// Calls `take` for each line that is neither blank nor a comment. Errors name the file and line.
pub fn for_each_line(path: &Path, mut take: impl FnMut(&str) -> Result<()>) -> Result<()> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("can't read {}", path.display()))?;
    // A lone CR ends a line too, or a leading comment would swallow the whole file.
    let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
    let lines = lines.map(str::trim).zip(1..);
    lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).try_for_each(
        |(line, number)| take(line).with_context(|| format!("{}, line {number}", path.display())),
    )
}

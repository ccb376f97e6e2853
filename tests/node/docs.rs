//! The command reference is made from the declarations. `UPDATE_DOCS=1` rewrites it.

use std::fs;

use crate::support::repository;

const INTRODUCTION: &str = "# Commands

Every command that Slotstream has; any other gets an unknown-command error. They behave as in Redis
8.8, apart from the [differences](differences.md). `[a]` is optional, `<a | b>` is a choice, and
`a...` may repeat. Each command with subcommands also has `HELP`.

This page is made from the declarations, by `UPDATE_DOCS=1 cargo test docs`.
";

#[test]
fn the_command_reference_is_current() {
    let (path, page) =
        (repository("docs/commands.md"), INTRODUCTION.to_owned() + &commands::reference());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page, "run `UPDATE_DOCS=1 cargo test docs`");
}

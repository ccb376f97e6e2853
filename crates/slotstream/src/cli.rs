//! The command line: an optional configuration file, then settings that override it; or a subcommand.

use std::ffi::OsString;
use std::iter;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::{Arg, Command, FromArgMatches, Subcommand, value_parser};

use crate::config::{Hints, OLDER_NAMES, SETTINGS, Setting, Settings, read_file};
use crate::tools::Tool;

const EXAMPLES: &str = "\
Examples:
  slotstream                                 Serve on 127.0.0.1:6379, with a shard per core
  slotstream --port 7000 --shards 4
  slotstream config/slotstream.conf --loglevel debug
  slotstream check slotstream-data";

pub enum Invocation {
    Serve(Box<Settings>),
    Tool(Tool),
}

fn command() -> Command {
    let defaults = Settings::default();
    let flags = SETTINGS.iter().map(|setting| {
        let help = format!("{} [default: {:?}]", setting.help, (setting.get)(&defaults));
        let flag = Arg::new(setting.name).long(setting.name).help(help).help_heading("Settings");
        let older = OLDER_NAMES.iter().filter(|names| names.1 == setting.name);
        flag.value_name(setting.placeholder).aliases(older.map(|names| names.0))
    });
    let hints = defaults.hints.all().map(|(name, _)| Arg::new(&name).long(name).hide(true));
    let file = Arg::new("file")
        .value_name("CONFIG-FILE")
        .value_parser(value_parser!(PathBuf))
        .help("A file of `setting value` lines. Flags override it.");
    Tool::augment_subcommands(Command::new("slotstream"))
        .args_conflicts_with_subcommands(true)
        .version(clap::crate_version!())
        .about(clap::crate_description!())
        .override_usage(
            "slotstream [CONFIG-FILE] [--setting value ...]\n       slotstream <COMMAND> ...",
        )
        .after_help(EXAMPLES)
        .args_override_self(true)
        .allow_negative_numbers(true)
        .arg(file)
        .args(flags)
        .args(hints)
}

/// Turns `--bind a -b` into `--bind=a -b`, since clap would take `-b` for a flag.
fn join_lists(arguments: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let is_value = |word: &OsString| !word.as_encoded_bytes().starts_with(b"--");
    let (mut arguments, mut joined) = (arguments.peekable(), Vec::new());
    while let Some(mut argument) = arguments.next() {
        let setting = argument.to_str().and_then(|flag| Setting::named(flag.strip_prefix("--")?));
        if setting.is_some_and(|setting| setting.max_words > 1) {
            for (index, word) in iter::from_fn(|| arguments.next_if(is_value)).enumerate() {
                argument.push(if index == 0 { "=" } else { " " });
                argument.push(word);
            }
        }
        joined.push(argument);
    }
    joined
}

pub fn parse() -> Result<Invocation> {
    let matches = command().get_matches_from(join_lists(std::env::args_os()));
    if matches.subcommand().is_some() {
        return Ok(Invocation::Tool(Tool::from_arg_matches(&matches)?));
    }
    let mut settings = Settings::default();
    if let Some(path) = matches.get_one::<PathBuf>("file") {
        read_file(path, &mut settings)?;
    }
    for setting in SETTINGS {
        if let Some(value) = matches.get_one::<String>(setting.name) {
            (setting.set)(&mut settings, value)
                .map_err(|reason| anyhow!("--{} {value:?}: {reason}", setting.name))?;
        }
    }
    for (name, _) in Hints::default().all() {
        if let (Some(hint), Some(value)) = (Hints::named(&name), matches.get_one::<String>(&name)) {
            settings.hints.set(hint, value);
        }
    }
    Ok(Invocation::Serve(settings.into()))
}

//! The command line: an optional configuration file, then settings that override it.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::{Arg, Command, value_parser};

use crate::config::{SETTINGS, Settings, read_file};

const EXAMPLES: &str = "\
Examples:
  slotstream                                 Serve on 127.0.0.1:6379, with a shard per core
  slotstream --port 7000 --shards 4
  slotstream config/slotstream.conf --loglevel debug";

fn command() -> Command {
    let defaults = Settings::default();
    let flags = SETTINGS.iter().map(|setting| {
        let help = format!("{} [default: {:?}]", setting.help, (setting.get)(&defaults));
        let flag = Arg::new(setting.name).long(setting.name).help(help).help_heading("Settings");
        flag.value_name(setting.placeholder).num_args(1..=setting.max_words)
    });
    let file = Arg::new("file")
        .value_name("CONFIG-FILE")
        .value_parser(value_parser!(PathBuf))
        .help("A file of `setting value` lines. Flags override it.");
    Command::new("slotstream")
        .version(clap::crate_version!())
        .about(clap::crate_description!())
        .override_usage("slotstream [CONFIG-FILE] [--setting value ...]")
        .after_help(EXAMPLES)
        .args_override_self(true)
        .allow_negative_numbers(true)
        .arg(file)
        .args(flags)
}

pub fn parse() -> Result<Settings> {
    let matches = command().get_matches();
    let mut settings = Settings::default();
    if let Some(path) = matches.get_one::<PathBuf>("file") {
        read_file(path, &mut settings)?;
    }
    for setting in SETTINGS {
        if let Some(words) = matches.get_many::<String>(setting.name) {
            let value = words.map(String::as_str).collect::<Vec<_>>().join(" ");
            (setting.set)(&mut settings, &value)
                .map_err(|reason| anyhow!("--{} {value:?}: {reason}", setting.name))?;
        }
    }
    Ok(settings)
}

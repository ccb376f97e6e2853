//! Commands on the node as a whole.

mod info;
mod introspection;
mod memory;
mod saving;
mod sync;
mod syntax;

use keyspace::{Counters, Db};
use resp::Reply;

use crate::command::{ALL_MUST_SUCCEED, ON_ALL_NODES, commands};
use crate::{Args, Command, Node, Result, Session, glob};

pub use info::Lines;

pub const ALL: &[&[Command]] =
    &[info::COMMANDS, COMMANDS, memory::COMMANDS, saving::COMMANDS, sync::COMMANDS];
pub const INTROSPECTION: &[&[Command]] = &[introspection::COMMANDS];

commands! {
    /// Reads and changes settings.
    "config" "" { arity: -2, flags: [], run: Container }

    /// Returns the settings whose names match any of the patterns.
    "config|get" "pattern..." {
        arity: -3, flags: [Admin, NoScript, Loading, Stale], run: Session(config_get)
    }

    /// Changes settings, all of them or none.
    "config|set" "<setting value>..." {
        arity: -4,
        flags: [Admin, NoScript, Loading, Stale],
        tips: [ON_ALL_NODES, ALL_MUST_SUCCEED],
        run: Session(config_set),
    }

    /// Sets INFO's counters back to zero.
    "config|resetstat" "" {
        arity: 2,
        flags: [Admin, NoScript, Loading, Stale],
        tips: [ON_ALL_NODES, ALL_MUST_SUCCEED],
        run: Node(reset_counters),
    }

    /// Draws the shards, and names the release.
    "lolwut" "[VERSION version]" { arity: -1, flags: [Readonly, Fast], run: Session(lolwut) }

    /// Returns the node's clock, as Unix seconds and microseconds.
    "time" "" { arity: 1, flags: [Loading, Stale, Fast], run: Session(time) }
}

fn config_get(node: &Node, _: &mut Session, args: Args, reply: &mut Reply) -> Result {
    let patterns: Vec<_> = args.map(|word| (word, word.to_ascii_lowercase())).collect();
    let all = node.host.settings();
    let settings = all.iter().filter_map(|(name, value)| {
        let name = name.as_bytes();
        let (word, pattern) = patterns.iter().find(|(_, pattern)| glob::matches(pattern, name))?;
        // A whole name comes back as the client spelled it, so that it can look it up.
        Some((if pattern == name { *word } else { name }, value))
    });
    let settings: Vec<_> = settings.collect();
    reply.map(settings.len());
    for (name, value) in settings {
        reply.bulk(name);
        reply.bulk(value);
    }
    Ok(())
}

fn config_set(node: &Node, _: &mut Session, mut args: Args, reply: &mut Reply) -> Result {
    let (text, mut changes) = (|word| String::from_utf8_lossy(word).into_owned(), Vec::new());
    while let Some(name) = args.next() {
        changes.push((text(name), text(args.bytes()?)));
    }
    node.host.configure(&changes)?;
    reply.ok();
    Ok(())
}

fn reset_counters(node: &Node, db: &mut Db, _: Args, reply: &mut Reply) -> Result {
    node.scripts.cache.reset_stats();
    db.keyspaces().for_each(|keyspace| keyspace.counters = Counters::default());
    for traffic in &node.traffic {
        info::TRAFFIC.iter().for_each(|(_, counter)| counter(traffic).reset());
    }
    reply.ok();
    Ok(())
}

fn lolwut(node: &Node, _: &mut Session, _: Args, reply: &mut Reply) -> Result {
    let lane = |shard: usize| format!("{}>\n", "~-"[shard % 2..][..1].repeat(24 + shard * 7 % 16));
    let lanes: String = (0..node.shard_count()).map(lane).collect();
    reply.verbatim(&format!("{lanes}Slotstream ver. {}\n", env!("CARGO_PKG_VERSION")));
    Ok(())
}

fn time(_: &Node, session: &mut Session, _: Args, reply: &mut Reply) -> Result {
    reply.array(2);
    reply.bulk((session.now / 1000).to_string());
    reply.bulk((session.now % 1000 * 1000).to_string());
    Ok(())
}

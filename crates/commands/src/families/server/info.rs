//! INFO.

use std::fmt::{Display, Write};

use keyspace::{DATABASE_COUNT, Db};
use resp::Reply;

use crate::args::is;
use crate::command::{CLIENT_MERGES, ON_ALL_PRIMARIES, commands};
use crate::hub::Topic;
use crate::{Args, Counter, Details, Node, REDIS_VERSION, Result, Traffic};

commands! {
    /// Reports on the node, as `name:value` lines in sections.
    "info" "[section...]" {
        arity: -1,
        flags: [Loading, Stale, Dangerous],
        tips: [ON_ALL_PRIMARIES, CLIENT_MERGES],
        run: Node(info),
    }
}

type Section = fn(&Node, &mut Db, &mut Lines);
type TrafficCounter = fn(&Traffic) -> &Counter;

const SECTIONS: &[(&str, Section)] = &[
    ("Server", server),
    ("Clients", clients),
    ("Memory", memory),
    ("Persistence", persistence),
    ("Stats", stats),
    ("Replication", replication),
    ("CPU", |_, _, _| {}),
    ("Cluster", |node, _, lines| lines.add("cluster_enabled", u8::from(node.topology.is_some()))),
    ("Keyspace", keyspace),
];

pub const TRAFFIC: &[(&str, TrafficCounter)] = &[
    ("total_connections_received", |traffic| &traffic.connections),
    ("total_commands_processed", |traffic| &traffic.commands),
    ("total_net_input_bytes", |traffic| &traffic.input_bytes),
    ("total_net_output_bytes", |traffic| &traffic.output_bytes),
    ("rejected_connections", |traffic| &traffic.rejected_connections),
];

/// Text in the form of INFO and CLUSTER INFO.
#[derive(Default)]
pub struct Lines(pub String);

impl Lines {
    pub fn add(&mut self, name: impl Display, value: impl Display) {
        _ = write!(self.0, "{name}:{value}\r\n");
    }
}

fn info(node: &Node, db: &mut Db, args: Args, reply: &mut Reply) -> Result {
    let names = |name: &str| args.rest().iter().any(|word| is(word, name));
    let wants_all =
        args.remaining() == 0 || ["default", "all", "everything"].into_iter().any(names);
    let mut lines = Lines::default();
    for (title, section) in SECTIONS.iter().filter(|(title, _)| wants_all || names(title)) {
        let gap = if lines.0.is_empty() { "" } else { "\r\n" };
        _ = write!(lines.0, "{gap}# {title}\r\n");
        section(node, db, &mut lines);
        node.host.report(title).into_iter().for_each(|(name, value)| lines.add(name, value));
    }
    reply.verbatim(&lines.0);
    Ok(())
}

fn server(node: &Node, db: &mut Db, lines: &mut Lines) {
    let uptime = (db.now() - node.started_at).max(0) / 1000;
    lines.add("redis_version", REDIS_VERSION);
    lines.add("slotstream_version", env!("CARGO_PKG_VERSION"));
    lines.add("redis_mode", node.mode());
    lines.add("arch_bits", usize::BITS);
    lines.add("shards", node.shard_count());
    lines.add("server_time_usec", db.now() * 1000);
    lines.add("uptime_in_seconds", uptime);
    lines.add("uptime_in_days", uptime / 86_400);
}

fn clients(node: &Node, db: &mut Db, lines: &mut Lines) {
    lines.add("connected_clients", node.clients.len());
    let clients = node.client_list();
    let count = |test: fn(&Details) -> bool| {
        clients.iter().filter(|client| test(&client.details())).count()
    };
    lines.add("blocked_clients", count(Details::is_blocked));
    for (index, name) in ["total_blocking_keys", "total_blocking_keys_on_nokey"].iter().enumerate()
    {
        lines.add(name, db.keyspaces().map(|shard| shard.awaited_keys()[index]).sum::<usize>());
    }
    lines.add("tracking_clients", count(|details| details.tracking.is_some()));
    lines.add("pubsub_clients", count(Details::is_subscriber));
    lines.add("watching_clients", count(|details| details.watched > 0));
}

fn memory(node: &Node, _: &mut Db, lines: &mut Lines) {
    node.scripts.report_memory(lines);
    lines.add("maxmemory_policy", "noeviction");
}

fn persistence(node: &Node, _: &mut Db, lines: &mut Lines) {
    lines.add("loading", u8::from(node.is_loading()));
}

fn stats(node: &Node, db: &mut Db, lines: &mut Lines) {
    for (name, counter) in TRAFFIC {
        lines.add(name, node.traffic.iter().map(|traffic| counter(traffic).get()).sum::<u64>());
    }
    let counters: Vec<_> = db.keyspaces().map(|keyspace| keyspace.counters).collect();
    lines.add("expired_keys", counters.iter().map(|c| c.expired_keys).sum::<u64>());
    lines.add("evicted_scripts", node.scripts.cache.stats().evicted);
    lines.add("keyspace_hits", counters.iter().map(|c| c.hits).sum::<u64>());
    lines.add("keyspace_misses", counters.iter().map(|c| c.misses).sum::<u64>());
    for (name, topic) in
        ["pubsub_channels", "pubsub_patterns", "pubsubshard_channels"].iter().zip(Topic::ALL)
    {
        lines.add(name, node.hub.count_names(topic));
    }
    for (name, size) in ["keys", "items", "prefixes"].iter().zip(node.hub.tracker.sizes()) {
        lines.add(format_args!("tracking_total_{name}"), size);
    }
}

fn replication(_: &Node, _: &mut Db, lines: &mut Lines) {
    lines.add("role", "master");
    lines.add("connected_slaves", 0);
}

fn keyspace(_: &Node, db: &mut Db, lines: &mut Lines) {
    for (index, census) in (0..DATABASE_COUNT).map(|index| (index, db.census(index))) {
        let (keys, expiring) = (census.keys, census.expiring_keys);
        let mean_deadline = census.deadline_sum.checked_div(expiring as i128);
        let mean_ttl = mean_deadline.map_or(0, |deadline| (deadline - i128::from(db.now())).max(0));
        if keys > 0 {
            lines.add(
                format!("db{index}"),
                format!("keys={keys},expires={expiring},avg_ttl={mean_ttl}"),
            );
        }
    }
}

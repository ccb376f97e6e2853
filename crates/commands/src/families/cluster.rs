//! What a cluster node tells clients about the cluster.

use std::fmt::Write;
use std::net::IpAddr;

use keyspace::{Db, SLOT_COUNT, Slot};
use resp::Reply;

use super::server::Lines;
use crate::command::commands;
use crate::{Args, Command, Error, Member, Node, Result, Session, Topology};

pub const ALL: &[&[Command]] = &[COMMANDS];

commands! {
    /// Describes the cluster.
    "cluster" "" { arity: -2, flags: [], run: Container }

    /// Reports the cluster's state, as `name:value` lines.
    "cluster|info" "" { arity: 2, flags: [Loading, Stale], run: Session(info) }

    /// Describes each node and its slots, one on each line.
    "cluster|nodes" "" { arity: 2, flags: [Loading, Stale], run: Session(nodes) }

    /// Lists each range of slots with the node that serves it.
    "cluster|slots" "" { arity: 2, flags: [Loading, Stale], run: Session(slots) }

    /// Lists each node with its ranges of slots.
    "cluster|shards" "" { arity: 2, flags: [Loading, Stale], run: Session(shards) }

    /// Returns this node's ID.
    "cluster|myid" "" { arity: 2, flags: [Loading, Stale], run: Session(myid) }

    /// Returns the slot that a key belongs to.
    "cluster|keyslot" "name" { arity: 3, flags: [Loading, Stale], run: Session(keyslot) }

    /// Counts this node's keys in a slot.
    "cluster|countkeysinslot" "slot" { arity: 3, flags: [Stale], run: Node(count_keys) }

    /// Names some of this node's keys in a slot.
    "cluster|getkeysinslot" "slot count" { arity: 4, flags: [Stale, Bulky], run: Node(get_keys) }
}

pub fn topology(node: &Node) -> Result<&Topology> {
    node.topology.as_ref().ok_or(Error::new("ERR This instance has cluster support disabled"))
}

/// The address at which this client can reach a member.
fn ip(member: &Member, session: &Session) -> IpAddr {
    let listed = member.address.ip();
    if listed.is_unspecified() { session.client.endpoints.local.ip() } else { listed }
}

fn info(node: &Node, _: &mut Session, _: Args, reply: &mut Reply) -> Result {
    let (topology, mut lines) = (topology(node)?, Lines::default());
    let assigned: usize = topology.ranges().map(|(slots, _)| slots.count()).sum();
    let members = 0..topology.members().len();
    lines.add("cluster_state", if assigned == SLOT_COUNT { "ok" } else { "fail" });
    lines.add("cluster_slots_assigned", assigned);
    lines.add("cluster_slots_ok", assigned);
    lines.add("cluster_slots_pfail", 0);
    lines.add("cluster_slots_fail", 0);
    lines.add("cluster_known_nodes", members.len());
    lines.add("cluster_size", members.filter(|&m| topology.ranges_of(m).next().is_some()).count());
    lines.add("cluster_current_epoch", 0);
    lines.add("cluster_my_epoch", 0);
    reply.verbatim(&lines.0);
    Ok(())
}

fn nodes(node: &Node, session: &mut Session, _: Args, reply: &mut Reply) -> Result {
    let (topology, mut text) = (topology(node)?, String::new());
    for (index, member) in topology.members().iter().enumerate() {
        let flags = if index == topology.myself() { "myself,master" } else { "master" };
        let (id, ip, port) = (&member.id, ip(member, session), u32::from(member.address.port()));
        _ = write!(text, "{id} {ip}:{port}@{} {flags} - 0 0 0 connected", port + 10_000);
        for (first, last) in topology.ranges_of(index).map(|slots| slots.into_inner()) {
            _ = if first == last {
                write!(text, " {first}")
            } else {
                write!(text, " {first}-{last}")
            };
        }
        text.push('\n');
    }
    reply.verbatim(&text);
    Ok(())
}

fn slots(node: &Node, session: &mut Session, _: Args, reply: &mut Reply) -> Result {
    let topology = topology(node)?;
    reply.array(topology.ranges().count());
    for (slots, owner) in topology.ranges() {
        let member = &topology.members()[owner];
        reply.array(3);
        reply.count(*slots.start());
        reply.count(*slots.end());
        reply.array(4);
        reply.bulk(ip(member, session).to_string());
        reply.integer(member.address.port().into());
        reply.bulk(&member.id);
        reply.map(0);
    }
    Ok(())
}

fn shards(node: &Node, session: &mut Session, _: Args, reply: &mut Reply) -> Result {
    let topology = topology(node)?;
    reply.array(topology.members().len());
    for (index, member) in topology.members().iter().enumerate() {
        let bounds: Vec<_> =
            topology.ranges_of(index).flat_map(|r| [*r.start(), *r.end()]).collect();
        let ip = ip(member, session).to_string();
        reply.map(2);
        reply.bulk("slots");
        reply.array(bounds.len());
        bounds.into_iter().for_each(|bound| reply.count(bound));
        reply.bulk("nodes");
        reply.array(1);
        reply.map(7);
        ["id", &member.id, "port"].iter().for_each(|word| reply.bulk(word));
        reply.integer(member.address.port().into());
        let words = ["ip", &ip, "endpoint", &ip, "role", "master", "replication-offset"];
        words.iter().for_each(|word| reply.bulk(word));
        reply.integer(0);
        ["health", "online"].iter().for_each(|word| reply.bulk(word));
    }
    Ok(())
}

fn myid(node: &Node, _: &mut Session, _: Args, reply: &mut Reply) -> Result {
    topology(node).map(|topology| reply.bulk(&topology.members()[topology.myself()].id))
}

fn keyslot(node: &Node, _: &mut Session, mut args: Args, reply: &mut Reply) -> Result {
    topology(node)?;
    args.bytes().map(|key| reply.count(Slot::of(key).index()))
}

fn count_keys(node: &Node, db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    topology(node)?;
    reply
        .count(db.count_in_slot(Slot::new(args.integer()?).ok_or(Error::new("ERR Invalid slot"))?));
    Ok(())
}

fn get_keys(node: &Node, db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    topology(node)?;
    let (Some(slot), Ok(count)) = (Slot::new(args.integer()?), usize::try_from(args.integer()?))
    else {
        return Err(Error::new("ERR Invalid slot or number of keys"));
    };
    let mut keys = Vec::new();
    db.scan_slot(slot, 0, &mut { count }, &mut |found| keys.push(found.key));
    keys.truncate(count);
    reply.array(keys.len());
    keys.into_iter().for_each(|key| reply.bulk(key));
    Ok(())
}

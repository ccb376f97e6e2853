//! The cluster's layout, from a file with one line for each node: `127.0.0.1:7000 0-5460 9000`.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use anyhow::{Context, Result, bail};
use commands::{Member, Topology};
use engine::Engine;
use keyspace::{DATABASE_COUNT, Db, SLOT_COUNT, Slot};
use tracing::warn;

use crate::config::Settings;
use crate::text_file::for_each_line;

/// `None` outside cluster mode.
pub fn topology(settings: &Settings) -> Result<Option<Topology>> {
    match (settings.cluster_enabled, &settings.cluster_slot_map) {
        (false, None) => Ok(None),
        (false, Some(_)) => bail!("cluster-slot-map needs `cluster-enabled yes`"),
        (true, Some(path)) => read(path, settings).map(Some),
        (true, None) => {
            let address = (Ipv4Addr::UNSPECIFIED, settings.port.0 as u16).into();
            let mut topology = Topology::new(vec![member(address)], 0);
            Slot::default().onwards().for_each(|slot| topology.assign(slot, 0));
            Ok(Some(topology))
        }
    }
}

/// Stored keys outlast a change of the layout. They are kept, but no command gets to them.
pub fn warn_of_stranded_keys(engine: &Engine) {
    let Some(topology) = &engine.node.topology else { return };
    let mut foreign: Vec<_> =
        Slot::default().onwards().filter(|&slot| !topology.owns(slot)).collect();
    let now = engine.now();
    let (first, in_slots, in_databases) = engine.with_all_shards(move |held, _| {
        let db = Db::new(held, 0, now);
        foreign.retain(|&slot| db.count_in_slot(slot) > 0);
        let in_slots: usize = foreign.iter().map(|&slot| db.count_in_slot(slot)).sum();
        let in_databases: usize = (1..DATABASE_COUNT).map(|index| db.census(index).keys).sum();
        (foreign.first().copied(), in_slots, in_databases)
    });
    if let Some(slot) = first {
        warn!(
            "clients can't reach this node's keys in slots that the slot map gives to other \
             nodes: {in_slots}, the first in slot {slot}. The earlier map brings them back"
        );
    }
    if in_databases > 0 {
        warn!(
            "in cluster mode, clients can't reach this node's keys in databases other than 0: \
             {in_databases}. `cluster-enabled no` brings them back"
        );
    }
}

fn read(path: &Path, settings: &Settings) -> Result<Topology> {
    let (mut addresses, mut owners) = (Vec::<SocketAddr>::new(), vec![None; SLOT_COUNT]);
    for_each_line(path, |line| {
        let mut words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
        let first = words.next().unwrap_or_default();
        let address: SocketAddr =
            first.parse().with_context(|| format!("{first:?} is not an IP:PORT"))?;
        if address.ip().is_unspecified() || address.port() == 0 {
            bail!("clients can't connect to {address}; give the address that they should use");
        } else if addresses.contains(&address) {
            bail!("{address} is listed twice");
        }
        addresses.push(address);
        for word in words {
            for slot in parse_range(word)? {
                if let Some(other) = owners[slot].replace(addresses.len() - 1) {
                    bail!("slot {slot} already belongs to {}", addresses[other]);
                }
            }
        }
        Ok(())
    })?;

    let is_mine = |address: &SocketAddr| {
        let mut bound = settings.bind.list.iter().map(|&(ip, _)| ip);
        usize::from(address.port()) == settings.port.0
            && bound.any(|ip| ip == address.ip() || ip.is_unspecified())
    };
    let mine: Vec<_> = (0..addresses.len()).filter(|&node| is_mine(&addresses[node])).collect();
    let [myself] = mine[..] else {
        bail!(
            "{}: {} lines match this node's bind and port, and one must",
            path.display(),
            mine.len()
        );
    };
    let mut topology = Topology::new(addresses.into_iter().map(member).collect(), myself);
    for (slot, owner) in Slot::default().onwards().zip(owners) {
        let owner =
            owner.with_context(|| format!("{}: no node has slot {slot}", path.display()))?;
        topology.assign(slot, owner);
    }
    Ok(topology)
}

fn parse_range(word: &str) -> Result<std::ops::RangeInclusive<usize>> {
    let slot = |text: &str| text.parse().ok().filter(|&slot| slot < SLOT_COUNT);
    let (first, last) = word.split_once('-').unwrap_or((word, word));
    match (slot(first), slot(last)) {
        (Some(first), Some(last)) if first <= last => Ok(first..=last),
        _ => bail!("{word:?} is not a slot or a range of slots within 0-{}", SLOT_COUNT - 1),
    }
}

/// The ID follows from the address, so that all nodes agree on it without talking.
fn member(address: SocketAddr) -> Member {
    let part = |seed| xxhash_rust::xxh3::xxh3_128_with_seed(address.to_string().as_bytes(), seed);
    Member { id: format!("{:032x}{:08x}", part(0), part(1) as u32), address }
}

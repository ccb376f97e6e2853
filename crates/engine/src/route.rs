//! Decides where a request runs.

use commands::{
    Error, Find, Flag, KeyRange, Merge, Node, Registered, Registry, Result, Run, Topology,
    Transaction,
};
use keyspace::{Address, Slot};
use resp::Words;

pub const MAX_SHARDS: usize = u128::BITS as usize;

/// Each part of a split repeats the words before the keys. Past these limits a loan is cheaper.
const MAX_SPLIT_KEYS: usize = 4096;
const MAX_SPLIT_PREFIX_BYTES: usize = 96;

const CROSS_SLOT: Error = Error::new("CROSSSLOT Keys in request don't hash to the same slot");

#[derive(Clone, Copy, Default)]
pub(crate) struct ShardSet(u128);

impl ShardSet {
    fn all(shard_count: usize) -> Self {
        Self(u128::MAX >> (MAX_SHARDS - shard_count))
    }

    #[inline]
    pub(crate) fn only(shard: usize) -> Self {
        Self(1 << shard)
    }

    #[inline]
    pub(crate) fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }

    pub(crate) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub(crate) fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = usize> {
        let mut left = self.0;
        std::iter::from_fn(move || {
            let shard = (left != 0).then(|| left.trailing_zeros() as usize);
            left &= left.wrapping_sub(1);
            shard
        })
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Target {
    /// The connection's own front end.
    Session,
    Shard(usize),
    /// One part per key, each on its key's shard.
    Split(KeyRange, Merge, ShardSet),
    /// All these shards at once.
    Loan(ShardSet),
}

impl Target {
    /// `home` takes the work that needs no shard in particular.
    pub(crate) fn of(shards: ShardSet, home: usize) -> Self {
        if shards.len() <= 1 {
            Self::Shard(shards.iter().next().unwrap_or(home))
        } else {
            Self::Loan(shards)
        }
    }

    pub(crate) fn shards(self) -> ShardSet {
        match self {
            Self::Session => ShardSet::default(),
            Self::Shard(shard) => ShardSet::only(shard),
            Self::Split(_, _, shards) | Self::Loan(shards) => shards,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Route {
    pub(crate) target: Target,
    pub(crate) first_key: Option<RoutedKey>,
    pub(crate) may_block: bool,
}

/// A key's position among the words and its address, which the handler needn't work out again.
pub(crate) type RoutedKey = (u32, Address);

/// The commonest request: a command that always has one key, which this node owns.
#[derive(Clone, Copy)]
pub(crate) struct Plain {
    pub(crate) command: &'static Registered,
    pub(crate) key: RoutedKey,
    pub(crate) shard: usize,
}

impl Plain {
    #[inline]
    pub(crate) fn of(node: &Node, words: Words) -> Option<Self> {
        let mut command = Registry::get().find(words.get(0)?)?;
        if !command.subcommands.is_empty() {
            command = command.subcommand(words.get(1)?)?;
        }
        let position = command.only_key.filter(|_| command.command.accepts(words.len()))?;
        let address = Address::of(words.at(position));
        let is_owned = node.topology.as_ref().is_none_or(|topology| topology.owns(address.slot));
        let shard = address.slot.shard(node.shard_count());
        is_owned.then_some(Self { command, key: (position as u32, address), shard })
    }

    #[inline]
    pub(crate) fn route(self) -> Route {
        Route { target: Target::Shard(self.shard), first_key: Some(self.key), may_block: false }
    }
}

/// `home` is the caller's shard, which takes the requests that any shard could.
pub(crate) fn route(
    node: &Node,
    registered: &Registered,
    words: Words,
    home: usize,
) -> Result<Route> {
    let command = registered.command;
    let mut route =
        Route { target: Target::Session, first_key: None, may_block: registered.always_waits };
    let is_for_session = matches!(command.run, Run::Session(_));
    if is_for_session && node.topology.is_none() {
        return Ok(route);
    }
    let (mut shards, mut last_range) = (ShardSet::default(), None);
    for range in registered.key_ranges(words) {
        for position in range.positions() {
            let address @ Address { slot, .. } = Address::of(words.at(position));
            let (_, first) = *route.first_key.get_or_insert((position as u32, address));
            if let Some(topology) = &node.topology {
                check_together(topology, registered, first.slot, slot)?;
            }
            shards.add(ShardSet::only(slot.shard(node.shard_count())));
        }
        route.may_block |= range.may_block;
        last_range = Some(range);
    }
    if let (Some(topology), Some((_, first))) = (&node.topology, route.first_key) {
        topology.admit(first.slot)?;
    }
    let is_confined = node.topology.is_some() && route.first_key.is_some();
    if command.keys.is_empty() || !is_confined && command.has(Flag::AnyKey) {
        shards = ShardSet::all(node.shard_count());
    }
    route.target = match (command.split, last_range) {
        _ if is_for_session => Target::Session,
        (Some(merge), Some(range)) if shards.len() > 1 && splits_cheaply(range, words) => {
            Target::Split(range, merge, shards)
        }
        _ => Target::of(shards, home),
    };
    Ok(route)
}

/// The shards of all the queued commands and watched keys.
pub(crate) fn route_transaction<'a>(
    node: &Node,
    transaction: &Transaction,
    watched: impl Iterator<Item = &'a [u8]>,
    home: usize,
) -> Result<ShardSet> {
    let (mut shards, mut first_slot) = (ShardSet::default(), None);
    for (command, words) in transaction.requests() {
        let route = route(node, command, words, home)?;
        if let (Some(_), Some((_, Address { slot, .. }))) = (&node.topology, route.first_key)
            && *first_slot.get_or_insert(slot) != slot
        {
            return Err(CROSS_SLOT);
        }
        shards.add(route.target.shards());
    }
    watched.for_each(|key| shards.add(ShardSet::only(Slot::of(key).shard(node.shard_count()))));
    Ok(shards)
}

/// Stream reads may span the slots of one node. Everything else stays within a slot.
fn check_together(topology: &Topology, command: &Registered, first: Slot, other: Slot) -> Result {
    let reads_streams = || matches!(command.command.keys[0].find, Find::Streams { .. });
    let together =
        first == other || reads_streams() && topology.owner(first) == topology.owner(other);
    if together { Ok(()) } else { Err(CROSS_SLOT) }
}

fn splits_cheaply(range: KeyRange, words: Words) -> bool {
    let prefix_bytes: usize = words.slice(0..range.first).iter().map(|word| word.len() + 1).sum();
    range.count <= MAX_SPLIT_KEYS && prefix_bytes <= MAX_SPLIT_PREFIX_BYTES
}

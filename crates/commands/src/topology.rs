//! The cluster's members, and which slots each of them owns.

use std::net::SocketAddr;
use std::ops::RangeInclusive;

use keyspace::{SLOT_COUNT, Slot};

use crate::{Error, Result};

pub struct Member {
    /// Forty hexadecimal digits.
    pub id: String,
    /// Where clients reach it. An unspecified IP stands for the one that the client connected to.
    pub address: SocketAddr,
}

pub struct Topology {
    members: Vec<Member>,
    myself: usize,
    owners: Box<[Option<u16>]>,
}

impl Topology {
    /// A cluster in which no slot has an owner yet. `myself` is a position in `members`.
    pub fn new(members: Vec<Member>, myself: usize) -> Self {
        Self { members, myself, owners: vec![None; SLOT_COUNT].into() }
    }

    pub fn assign(&mut self, slot: Slot, member: usize) {
        self.owners[slot.index()] = Some(member as u16);
    }

    pub fn members(&self) -> &[Member] {
        &self.members
    }

    pub fn myself(&self) -> usize {
        self.myself
    }

    #[inline]
    pub fn owner(&self, slot: Slot) -> Option<usize> {
        self.owners[slot.index()].map(usize::from)
    }

    #[inline]
    pub fn owns(&self, slot: Slot) -> bool {
        self.owner(slot) == Some(self.myself)
    }

    /// Sends the client to the slot's owner, unless that is this node.
    #[inline]
    pub fn admit(&self, slot: Slot) -> Result {
        match self.owner(slot) {
            Some(owner) if owner == self.myself => Ok(()),
            Some(owner) => {
                let address = self.members[owner].address;
                Err(format!("MOVED {slot} {}:{}", address.ip(), address.port()).into())
            }
            None => Err(Error::new("CLUSTERDOWN Hash slot not served")),
        }
    }

    pub fn ranges_of(&self, member: usize) -> impl Iterator<Item = RangeInclusive<usize>> {
        self.ranges().filter(move |&(_, owner)| owner == member).map(|(slots, _)| slots)
    }

    /// Each run of slots with one owner, in order.
    pub fn ranges(&self) -> impl Iterator<Item = (RangeInclusive<usize>, usize)> {
        let mut next = 0;
        self.owners.chunk_by(|a, b| a == b).filter_map(move |run| {
            next += run.len();
            Some((next - run.len()..=next - 1, usize::from(run[0]?)))
        })
    }
}

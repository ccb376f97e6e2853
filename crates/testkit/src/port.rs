//! Loopback ports that parallel tests can't take from one another.

use std::io;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;

/// These ports and their cluster bus ports lie below the range that outgoing connections draw
/// from, so none is lost while its server restarts.
const CANDIDATES: Range<u16> = 11_000..21_000;
const CLUSTER_BUS_OFFSET: u16 = 10_000;
const MAX_ATTEMPTS: usize = 100;

/// A free TCP port, reserved against every other `Port` on the machine until dropped.
pub struct Port {
    number: u16,
    /// Holding the UDP port of the same number is the lock: the kernel frees it even on a crash.
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> io::Result<Self> {
        Self::reserve_run(1).map(|mut run| run.remove(0))
    }

    /// Ports with consecutive numbers.
    pub fn reserve_run(count: u16) -> io::Result<Vec<Self>> {
        let run = |first: u16| (first..first + count).map(Self::try_reserve).collect();
        let mut attempts = (0..MAX_ATTEMPTS).map(|_| run(fastrand::u16(CANDIDATES)));
        attempts.find_map(Result::ok).ok_or_else(|| io::Error::other("found no free port"))
    }

    fn try_reserve(number: u16) -> io::Result<Self> {
        let lock = UdpSocket::bind((Ipv4Addr::LOCALHOST, number))?;
        TcpListener::bind((Ipv4Addr::LOCALHOST, number))?;
        TcpListener::bind((Ipv4Addr::LOCALHOST, number + CLUSTER_BUS_OFFSET))?;
        Ok(Self { number, _lock: lock })
    }

    pub fn number(&self) -> u16 {
        self.number
    }
}

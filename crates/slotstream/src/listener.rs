//! Accepts connections, and gives each to the thread that has the fewest.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use engine::Engine;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use tokio::net::TcpListener;

use crate::config::Settings;
use crate::host::Process;
use crate::reactor::Doorbell;

/// Descriptors kept for listeners, files and each thread's poller.
const RESERVED_FILES: usize = 64 + 4 * engine::MAX_SHARDS;
/// The pause after a failed accept, which would otherwise fail again at once.
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

pub fn bind_all(settings: &Settings) -> Result<Vec<TcpListener>> {
    let mut listeners = Vec::new();
    for &(ip, is_optional) in &settings.bind.list {
        let address = SocketAddr::new(ip, settings.port.0 as u16);
        match bind(address, settings.tcp_backlog.0 as i32) {
            Err(error) if is_optional && error.kind() != io::ErrorKind::AddrInUse => {
                tracing::debug!("not listening on {address}: {error}");
            }
            result => listeners.push(result.with_context(|| format!("can't listen on {address}"))?),
        }
    }
    if listeners.is_empty() {
        bail!("none of the bind addresses is available");
    }
    Ok(listeners)
}

fn bind(address: SocketAddr, backlog: i32) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.bind(&address.into())?;
    socket.listen(backlog)?;
    socket.set_nonblocking(true)?;
    TcpListener::from_std(socket.into())
}

/// Raises the limit on open files as far as needed and allowed. Returns how many clients fit.
pub fn make_room_for(clients: usize) -> usize {
    let limit = getrlimit(Resource::Nofile);
    let wanted = ((clients + RESERVED_FILES) as u64).min(limit.maximum.unwrap_or(u64::MAX));
    let mut allowed = limit.current.unwrap_or(u64::MAX);
    if wanted > allowed
        && setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit }).is_ok()
    {
        allowed = wanted;
    }
    (allowed as usize).saturating_sub(RESERVED_FILES).clamp(1, clients)
}

pub struct Acceptor {
    pub process: Arc<Process>,
    pub engine: Arc<Engine>,
    pub doorbells: Vec<Arc<Doorbell>>,
}

impl Acceptor {
    pub async fn run(self: Arc<Self>, listener: TcpListener) {
        loop {
            match listener.accept().await {
                Ok((socket, peer)) => {
                    if let Err(error) = socket.into_std().and_then(|socket| self.admit(socket)) {
                        tracing::debug!("dropped the new connection from {peer}: {error}");
                    }
                }
                Err(error) => {
                    tracing::warn!("can't accept a connection: {error}");
                    tokio::time::sleep(ACCEPT_RETRY).await;
                }
            }
        }
    }

    fn admit(&self, mut socket: TcpStream) -> io::Result<()> {
        let settings = self.process.current();
        if self.doorbells.iter().map(|bell| bell.load()).sum::<usize>() >= settings.maxclients.0 {
            self.engine.node.traffic[0].rejected_connections.add(1);
            return socket.write_all(b"-ERR max number of clients reached\r\n");
        }
        socket.set_nodelay(true)?;
        if settings.tcp_keepalive.0 > 0 {
            let silence = Duration::from_secs(settings.tcp_keepalive.0 as u64);
            SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(silence))?;
        }
        let least_loaded = self.doorbells.iter().min_by_key(|bell| bell.load());
        least_loaded.expect("at least one shard").deliver(socket);
        Ok(())
    }
}

//! Starts the node's threads, and stops them again.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use commands::Node;
use engine::{Engine, FrontEnd};
use tokio::signal::unix::{SignalKind, signal};
use tracing::{info, warn};

use crate::config::Settings;
use crate::host::{Process, World, unix_millis};
use crate::listener::{self, Acceptor};
use crate::logging::Logging;
use crate::reactor::{Doorbell, Reactor};
use crate::slot_map;

/// Runs until SIGTERM, SIGINT or SHUTDOWN. The calling thread accepts connections.
pub fn run(settings: Settings) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(serve(settings))
}

async fn serve(mut settings: Settings) -> Result<()> {
    let logging = Logging::start(&settings)?;
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let topology = slot_map::topology(&settings)?;
    let listeners = listener::bind_all(&settings)?;
    let room = listener::make_room_for(settings.maxclients.0);
    if room < settings.maxclients.0 {
        warn!("the limit on open files lowers maxclients to {room}; `ulimit -n` raises it");
        settings.maxclients.0 = room;
    }

    let (shards, started) = (settings.shards.0, Instant::now());
    let process = Arc::new(Process::new(settings, logging));
    let doorbells: Vec<_> = (0..shards).map(|_| Arc::<Doorbell>::default()).collect();
    let node = Node::new(process.clone(), topology, shards, unix_millis());
    info!("Slotstream {} starts in {} mode, shards: {shards}", clap::crate_version!(), node.mode());
    let engine = Engine::new(node, World::new(started, doorbells.clone())?, fastrand::u64(..));
    let mut threads = Vec::new();
    for (shard, doorbell) in doorbells.iter().enumerate() {
        let reactor = Reactor::new(FrontEnd::new(engine.clone(), shard), doorbell.clone(), started);
        let thread = std::thread::Builder::new().name(format!("shard-{shard}"));
        threads.push(thread.spawn(|| reactor.run()).context("can't start a shard thread")?);
    }
    warn!("data is kept in memory only: a stop or a crash loses all of it");

    let acceptor = Arc::new(Acceptor { process: process.clone(), engine, doorbells });
    for listener in listeners {
        let address = listener.local_addr()?;
        info!("ready to accept connections on {address}");
        if !address.ip().is_loopback() {
            warn!("there is no authentication: whoever can reach {address} can read and write");
        }
        tokio::spawn(acceptor.clone().run(listener));
    }

    let cause = tokio::select! {
        _ = terminate.recv() => "SIGTERM",
        _ = interrupt.recv() => "SIGINT",
        () = process.shutdown.notified() => "SHUTDOWN",
    };
    info!("stopping on {cause}");
    acceptor.doorbells.iter().for_each(|doorbell| doorbell.stop());
    for thread in threads {
        thread.join().map_err(|_| anyhow!("a shard thread panicked"))??;
    }
    // Freeing every key would only delay the exit.
    std::mem::forget(acceptor);
    info!("stopped");
    Ok(())
}

//! Starts the node's threads, and stops them again.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use commands::{Host, Node};
use engine::{Engine, FrontEnd};
use persistence::{JournalBell, Persistence};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio::time::{interval_at, sleep};
use tracing::{info, warn};

use crate::config::Settings;
use crate::data_folder::DataFolder;
use crate::host::{Process, World, unix_millis};
use crate::listener::{self, Acceptor};
use crate::logging::Logging;
use crate::reactor::{Doorbell, Reactor};
use crate::{memory_watch, slot_map};

/// If loading is over by then, no client ever sees LOADING.
const ACCEPT_DELAY: Duration = Duration::from_millis(100);
const PROGRESS_PERIOD: Duration = Duration::from_secs(1);

/// Runs until SIGTERM, SIGINT or SHUTDOWN. The calling thread accepts connections.
pub fn run(settings: Settings) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(serve(settings))
}

async fn serve(mut settings: Settings) -> Result<()> {
    let logging = Logging::start(&settings)?;
    settings.hints.warn_of_changes(&Default::default());
    let topology = slot_map::topology(&settings)?;
    let listeners = listener::bind_all(&settings)?;
    let room = listener::make_room_for(settings.maxclients.0);
    if room < settings.maxclients.0 {
        warn!("the limit on open files lowers maxclients to {room}; `ulimit -n` raises it");
        settings.maxclients.0 = room;
    }

    let (shards, policy, folder) = (settings.shards.0, settings.policy(), settings.dir.clone());
    let process = Arc::new(Process::new(settings, logging));
    stop_on_signals(&process)?;
    let node = Node::new(process.clone(), topology, shards, unix_millis());
    process.current().apply_to(&node);
    info!("Slotstream {} starts in {} mode, shards: {shards}", clap::crate_version!(), node.mode());
    info!("data folder {}: {}", folder.display(), policy.risk());

    let doorbells: Vec<_> = (0..shards).map(|_| Arc::<Doorbell>::default()).collect();
    let (started, bell) = (Instant::now(), Arc::<JournalBell>::default());
    let world = World::new(started, doorbells.clone(), bell.clone())?;
    let engine = Engine::new(node, world, fastrand::u64(..));
    let threads = spawn_shards(&engine, &doorbells, started)?;
    let (loaded, has_loaded) = oneshot::channel();
    let loaded = Box::new(|outcome| drop(loaded.send(outcome)));
    process.attach(Persistence::start(engine.clone(), bell, DataFolder(folder), policy, loaded)?);

    _ = process.memory_watch.set(memory_watch::start(process.clone(), engine.clone())?);

    let acceptor = Arc::new(Acceptor { process: process.clone(), engine, doorbells });
    tokio::select! {
        outcome = start_serving(&acceptor, listeners, has_loaded) => {
            outcome?;
            process.stopped.notified().await;
        }
        () = process.stopped.notified() => {}
    }
    acceptor.doorbells.iter().for_each(|doorbell| doorbell.stop());
    for thread in threads {
        thread.join().map_err(|_| anyhow!("a shard thread panicked"))??;
    }
    // Freeing every key would only delay the exit.
    std::mem::forget(acceptor);
    info!("stopped");
    Ok(())
}

fn stop_on_signals(process: &Arc<Process>) -> Result<()> {
    // With a handler, a limit on file size gives an error like a full disk, not a kill.
    drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
    for (kind, name) in [(SignalKind::terminate(), "SIGTERM"), (SignalKind::interrupt(), "SIGINT")]
    {
        let (mut signals, process) = (signal(kind)?, process.clone());
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                info!("stopping on {name}");
                process.shut_down(None, false, Box::new(drop));
            }
        });
    }
    Ok(())
}

fn spawn_shards(
    engine: &Arc<Engine>,
    doorbells: &[Arc<Doorbell>],
    started: Instant,
) -> Result<Vec<JoinHandle<std::io::Result<()>>>> {
    let spawn = |(shard, doorbell): (usize, &Arc<Doorbell>)| {
        let reactor = Reactor::new(FrontEnd::new(engine.clone(), shard), doorbell.clone(), started);
        let thread = std::thread::Builder::new().name(format!("shard-{shard}"));
        thread.spawn(|| reactor.run()).context("can't start a shard thread")
    };
    doorbells.iter().enumerate().map(spawn).collect()
}

/// Returns once the data is loaded. If that takes long, clients are let in meanwhile.
async fn start_serving(
    acceptor: &Arc<Acceptor>,
    mut listeners: Vec<TcpListener>,
    mut has_loaded: oneshot::Receiver<Result<(), String>>,
) -> Result<()> {
    let addresses = listeners.iter().map(TcpListener::local_addr).collect::<Result<Vec<_>, _>>()?;
    let mut accept =
        || listeners.drain(..).for_each(|l| drop(tokio::spawn(acceptor.clone().run(l))));
    let mut delay = std::pin::pin!(sleep(ACCEPT_DELAY));
    let mut reports = interval_at(tokio::time::Instant::now() + PROGRESS_PERIOD, PROGRESS_PERIOD);
    let mut is_accepting = false;
    loop {
        tokio::select! {
            outcome = &mut has_loaded => break outcome?.map_err(anyhow::Error::msg)?,
            () = &mut delay, if !is_accepting => {
                is_accepting = true;
                accept();
            }
            _ = reports.tick() => {
                info!("loading: {:.0}%", acceptor.process.persistence().progress().percent());
            }
        }
    }
    accept();
    slot_map::warn_of_stranded_keys(&acceptor.engine);
    for address in addresses {
        info!("ready to accept connections on {address}");
        if !address.ip().is_loopback() {
            warn!("there is no authentication: whoever can reach {address} can read and write");
        }
    }
    Ok(())
}

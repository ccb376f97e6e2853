//! The process, as commands and the engine see it.

use std::sync::{Arc, RwLock, RwLockReadGuard};
use std::time::{Duration, Instant, SystemTime};

use commands::Host;
use engine::Environment;
use keyspace::{Garbage, Millis};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeVal;
use tokio::sync::Notify;

use crate::config::{SETTINGS, Setting, Settings};
use crate::logging::Logging;
use crate::reactor::Doorbell;

/// Large values that may wait to be freed. Past this, the shard that drops one frees it.
const MAX_QUEUED_GARBAGE: usize = 1024;

pub struct Process {
    settings: RwLock<Settings>,
    logging: Logging,
    run_id: String,
    pub shutdown: Notify,
}

impl Process {
    pub fn new(settings: Settings, logging: Logging) -> Self {
        let run_id = (0..40).map(|_| fastrand::digit(16)).collect();
        Self { settings: settings.into(), logging, run_id, shutdown: Notify::new() }
    }

    pub fn current(&self) -> RwLockReadGuard<'_, Settings> {
        self.settings.read().expect("no panic")
    }
}

impl Host for Process {
    fn settings(&self) -> Vec<(&'static str, String)> {
        let settings = self.current();
        SETTINGS.iter().map(|setting| (setting.name, (setting.get)(&settings))).collect()
    }

    fn configure(&self, changes: &[(String, String)]) -> Result<(), String> {
        let failed = |name: &str, reason: &str| {
            format!("ERR CONFIG SET failed (possibly related to argument '{name}') - {reason}")
        };
        let mut chosen: Vec<&Setting> = Vec::new();
        for (name, _) in changes {
            let setting = Setting::named(name).ok_or_else(|| {
                format!("ERR Unknown option or number of arguments for CONFIG SET - '{name}'")
            })?;
            if !setting.is_live {
                return Err(failed(name, "can't set immutable config"));
            } else if chosen.iter().any(|other| other.name == setting.name) {
                return Err(failed(name, "duplicate parameter"));
            }
            chosen.push(setting);
        }
        let mut current = self.settings.write().expect("no panic");
        let mut changed = current.clone();
        for (setting, (_, value)) in chosen.into_iter().zip(changes) {
            (setting.set)(&mut changed, value).map_err(|reason| failed(setting.name, &reason))?;
        }
        if changed.maxclients.0 > current.maxclients.0 {
            let room = crate::listener::make_room_for(changed.maxclients.0);
            if room < changed.maxclients.0 {
                return Err(failed(
                    "maxclients",
                    &format!("the limit on open files allows {room}"),
                ));
            }
        }
        self.logging.set_level(changed.loglevel);
        *current = changed;
        Ok(())
    }

    fn report(&self, section: &str) -> Vec<(&'static str, String)> {
        match section {
            "Server" => vec![
                ("os", format!("{} {}", std::env::consts::OS, std::env::consts::ARCH)),
                ("process_id", std::process::id().to_string()),
                ("run_id", self.run_id.clone()),
                ("tcp_port", self.current().port.0.to_string()),
            ],
            "Clients" => vec![("maxclients", self.current().maxclients.0.to_string())],
            "Memory" => {
                let resident = memory_stats::memory_stats().map_or(0, |stats| stats.physical_mem);
                vec![
                    ("used_memory", resident.to_string()),
                    ("used_memory_human", format!("{:.2}M", resident as f64 / f64::from(1 << 20))),
                    ("used_memory_rss", resident.to_string()),
                    ("mem_allocator", "mimalloc".into()),
                ]
            }
            "CPU" => {
                let usage = getrusage(UsageWho::RUSAGE_SELF).expect("a valid target");
                let seconds = |time: TimeVal| format!("{}.{:06}", time.tv_sec(), time.tv_usec());
                vec![
                    ("used_cpu_sys", seconds(usage.system_time())),
                    ("used_cpu_user", seconds(usage.user_time())),
                ]
            }
            _ => Vec::new(),
        }
    }

    fn shut_down(&self) {
        self.shutdown.notify_one();
    }
}

/// The real clocks and threads.
pub struct World {
    started: Instant,
    doorbells: Vec<Arc<Doorbell>>,
    garbage: crossbeam_channel::Sender<Garbage>,
}

impl World {
    pub fn new(started: Instant, doorbells: Vec<Arc<Doorbell>>) -> std::io::Result<Self> {
        let (garbage, bin) = crossbeam_channel::bounded(MAX_QUEUED_GARBAGE);
        std::thread::Builder::new()
            .name("reclaim".into())
            .spawn(move || bin.iter().for_each(drop))?;
        Ok(Self { started, doorbells, garbage })
    }
}

pub fn unix_millis() -> Millis {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as Millis
}

impl Environment for World {
    fn now(&self) -> Millis {
        unix_millis()
    }

    fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    fn wake(&self, thread: usize) {
        self.doorbells[thread].ring();
    }

    fn dispose(&self, garbage: Garbage) {
        drop(self.garbage.try_send(garbage));
    }
}

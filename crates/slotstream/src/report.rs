//! What the process adds to INFO.

use std::sync::atomic::Ordering;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeVal;
use persistence::Persistence;

use crate::config::Settings;

pub type Fields = Vec<(&'static str, String)>;

pub fn server(settings: &Settings, run_id: &str) -> Fields {
    vec![
        ("os", format!("{} {}", std::env::consts::OS, std::env::consts::ARCH)),
        ("process_id", std::process::id().to_string()),
        ("run_id", run_id.into()),
        ("tcp_port", settings.port.0.to_string()),
    ]
}

pub fn memory(settings: &Settings) -> Fields {
    let resident = crate::memory_watch::resident_bytes();
    vec![
        ("used_memory", resident.to_string()),
        ("used_memory_human", format!("{:.2}M", resident as f64 / f64::from(1 << 20))),
        ("used_memory_rss", resident.to_string()),
        ("maxmemory", settings.maxmemory.0.to_string()),
        ("mem_allocator", "mimalloc".into()),
    ]
}

pub fn cpu() -> Fields {
    let usage = getrusage(UsageWho::RUSAGE_SELF).expect("a valid target");
    let seconds = |time: TimeVal| format!("{}.{:06}", time.tv_sec(), time.tv_usec());
    vec![
        ("used_cpu_sys", seconds(usage.system_time())),
        ("used_cpu_user", seconds(usage.user_time())),
    ]
}

/// Under Redis's names: `rdb` fields are about snapshots, `aof` fields about the journal.
pub fn persistence(persistence: &Persistence, settings: &Settings) -> Fields {
    let status = persistence.status();
    let flag = |is_set: bool| u8::from(is_set).to_string();
    let outcome = |has_failed: bool| if has_failed { "err" } else { "ok" }.to_owned();
    let took = status.last_snapshot_took.map_or(-1, |took| took.as_secs() as i64);
    let mut fields = vec![
        ("rdb_changes_since_last_save", status.changes_since_save.to_string()),
        ("rdb_bgsave_in_progress", flag(status.is_saving)),
        ("rdb_last_save_time", (status.saved_at / 1000).to_string()),
        ("rdb_last_bgsave_status", outcome(status.last_snapshot_failed)),
        ("rdb_last_bgsave_time_sec", took.to_string()),
        ("rdb_saves", status.saves.to_string()),
        ("rdb_last_load_keys_loaded", status.loaded_keys.to_string()),
        ("aof_enabled", flag(settings.appendonly)),
        ("aof_rewrite_in_progress", flag(status.is_compacting)),
        ("aof_rewrite_scheduled", flag(false)),
        ("aof_last_rewrite_time_sec", took.to_string()),
        ("aof_last_bgrewrite_status", outcome(status.last_snapshot_failed)),
        ("aof_rewrites", status.compactions.to_string()),
        ("aof_last_write_status", outcome(status.is_disk_full)),
        ("aof_current_size", (status.snapshot_bytes + status.journal_bytes).to_string()),
        ("aof_base_size", status.snapshot_bytes.to_string()),
        ("aof_commits", status.commits.to_string()),
    ];
    if persistence.is_loading() {
        let progress = persistence.progress();
        fields.extend([
            ("loading_total_bytes", progress.total_bytes.load(Ordering::Relaxed).to_string()),
            ("loading_loaded_bytes", progress.done_bytes.load(Ordering::Relaxed).to_string()),
            ("loading_loaded_perc", format!("{:.2}", progress.percent())),
        ]);
    }
    fields
}

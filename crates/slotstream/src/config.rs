//! Every setting, declared once. The file, the flags, CONFIG and the reference derive from it.

mod file;
mod hints;
mod values;

use std::path::PathBuf;
use std::sync::atomic::Ordering;

use commands::{EventFlags, Node};
use persistence::{Fsync, Policy};

pub use file::read_file;
pub use hints::Hints;
pub use values::{Addresses, LogLevel};
use values::{Between, Bytes, Schedule, Value};

pub struct Setting {
    pub name: &'static str,
    pub help: &'static str,
    pub placeholder: &'static str,
    pub max_words: usize,
    /// Whether CONFIG SET may change it.
    pub is_live: bool,
    pub get: fn(&Settings) -> String,
    pub set: fn(&mut Settings, &str) -> Result<(), String>,
}

impl Setting {
    pub fn named(name: &str) -> Option<&'static Self> {
        let older = OLDER_NAMES.iter().find(|(older, _)| older.eq_ignore_ascii_case(name));
        let name = older.map_or(name, |(_, name)| name);
        SETTINGS.iter().find(|setting| setting.name.eq_ignore_ascii_case(name))
    }
}

/// Redis knows these settings under two names.
pub const OLDER_NAMES: &[(&str, &str)] = &[("lua-time-limit", "busy-reply-threshold")];

const LIVE: bool = true;
const AT_START: bool = false;

macro_rules! settings {
    ($(
        $(#[doc = $help:literal])+
        $name:literal $when:ident $field:ident: $type:ty = $default:expr;
    )*) => {
        #[derive(Clone)]
        pub struct Settings {
            $($(#[doc = $help])+ pub $field: $type,)*
            pub hints: Hints,
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($field: Value::parse(&$default).expect("a valid default"),)* hints: Hints::default() }
            }
        }

        pub const SETTINGS: &[Setting] = &[$(Setting {
            name: $name,
            help: concat!($($help),+).trim_ascii(),
            placeholder: <$type>::PLACEHOLDER,
            max_words: <$type>::MAX_WORDS,
            is_live: $when,
            get: |settings| settings.resolved().$field.show(),
            set: |settings, text| Value::parse(text).map(|value| settings.$field = value),
        },)*];
    };
}

const MAX_SHARDS: i64 = engine::MAX_SHARDS as i64;
const DATABASES: i64 = keyspace::DATABASE_COUNT as i64;
const MAX_INT: i64 = i32::MAX as i64;

settings! {
    /// The TCP port for clients.
    "port" AT_START port: Between<1, 65535> = "6379";
    /// The addresses to listen on. `*` and `::*` mean all; a leading `-` makes one optional.
    "bind" AT_START bind: Addresses = "127.0.0.1 -::1";
    /// The number of shards, each with a thread of its own. By default, one for each usable core.
    "shards" AT_START shards: Between<1, MAX_SHARDS> = usable_cores().to_string();
    /// The folder for the node's data.
    "dir" AT_START dir: PathBuf = "./slotstream-data";
    /// Whether to keep a journal of every write, so that a crash loses nothing.
    "appendonly" LIVE appendonly: bool = "yes";
    /// When the journal is synced: `always` before a reply, `everysec`, or `no` (left to the kernel).
    "appendfsync" LIVE appendfsync: Fsync = "always";
    /// Compact the journal once it is this many percent of the snapshot's size; 0 for never.
    "auto-aof-rewrite-percentage" LIVE compaction_percent: Between<0, MAX_INT> = "100";
    /// Don't compact a journal smaller than this.
    "auto-aof-rewrite-min-size" LIVE compaction_min_bytes: Bytes = "64mb";
    /// Pairs of seconds and changes after which to take a snapshot; `""` for never. The default,
    /// `auto`, is never while the journal is on, and `3600 1 300 100 60 10000` while it is off.
    "save" LIVE save: Schedule = Schedule::AUTOMATIC;
    /// Whether to serve as a cluster node, which redirects keys that it doesn't own.
    "cluster-enabled" AT_START cluster_enabled: bool = "no";
    /// A file with each cluster node's address and slots. Without one, the node owns every slot.
    "cluster-slot-map" AT_START cluster_slot_map: Option<PathBuf> = "";
    /// The number of databases that SELECT can choose from. It is fixed.
    "databases" AT_START databases: Between<DATABASES, DATABASES> = "16";
    /// The most clients at one time. Further ones get an error.
    "maxclients" LIVE maxclients: Between<1, { u32::MAX as i64 }> = "10000";
    /// How many new connections the kernel may hold before they are accepted.
    "tcp-backlog" AT_START tcp_backlog: Between<1, MAX_INT> = "4096";
    /// Seconds of silence after which the kernel checks that a client is still there; 0 for never.
    "tcp-keepalive" LIVE tcp_keepalive: Between<0, 32767> = "300";
    /// The resident memory above which commands that need more are refused; 0 for no limit.
    "maxmemory" LIVE maxmemory: Bytes = "0";
    /// Which keyspace events to publish, as letters; `""` for none.
    "notify-keyspace-events" LIVE notify_keyspace_events: EventFlags = "";
    /// The most keys that are remembered for clients with CLIENT TRACKING; 0 for no limit.
    "tracking-table-max-keys" LIVE tracking_table_max_keys: Between<0, { i64::MAX }> = "1000000";
    /// Milliseconds after which a script makes other clients get BUSY, and can be killed; 0 for never.
    "busy-reply-threshold" LIVE busy_reply_threshold: Between<0, { i64::MAX }> = "5000";
    /// How much to log: `debug`, `verbose`, `notice`, `warning` or `nothing`.
    "loglevel" LIVE loglevel: LogLevel = "notice";
    /// The file to append the log to. By default it goes to standard output.
    "logfile" AT_START logfile: Option<PathBuf> = "";
}

impl Settings {
    /// With the values that depend on other settings filled in.
    fn resolved(&self) -> Self {
        Self { save: self.save.resolved(self.appendonly), ..self.clone() }
    }

    /// Passes on those that commands use.
    pub fn apply_to(&self, node: &Node) {
        node.hub.set_event_flags(self.notify_keyspace_events);
        node.hub.tracker.max_keys.store(self.tracking_table_max_keys.0, Ordering::Relaxed);
        node.hub.tracker.make_room(node);
        crate::memory_watch::check(node, self.maxmemory.0);
        node.stalls.set_threshold_ms(self.busy_reply_threshold.0 as u64);
    }

    pub fn policy(&self) -> Policy {
        Policy {
            has_journal: self.appendonly,
            fsync: self.appendfsync,
            schedule: self.resolved().save.0.unwrap_or_default(),
            compaction_percent: self.compaction_percent.0 as u64,
            compaction_min_bytes: self.compaction_min_bytes.0,
        }
    }
}

fn usable_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(engine::MAX_SHARDS)
}

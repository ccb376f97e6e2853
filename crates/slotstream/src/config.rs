//! Every setting, declared once. The file, the flags, CONFIG and the reference derive from it.

mod file;
mod values;

use std::path::PathBuf;

pub use file::read_file;
pub use values::{Addresses, LogLevel};
use values::{Between, Value};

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
        SETTINGS.iter().find(|setting| setting.name.eq_ignore_ascii_case(name))
    }
}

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
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($field: Value::parse(&$default).expect("a valid default"),)* }
            }
        }

        pub const SETTINGS: &[Setting] = &[$(Setting {
            name: $name,
            help: concat!($($help),+).trim_ascii(),
            placeholder: <$type>::PLACEHOLDER,
            max_words: <$type>::MAX_WORDS,
            is_live: $when,
            get: |settings| settings.$field.show(),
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
    /// Whether to keep a journal. This release has none, so only `no` is accepted.
    "appendonly" LIVE appendonly: values::NoJournal = "no";
    /// When to take snapshots. This release takes none, so only `""` is accepted.
    "save" LIVE save: values::NoSnapshots = "";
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
    /// How much to log: `debug`, `verbose`, `notice`, `warning` or `nothing`.
    "loglevel" LIVE loglevel: LogLevel = "notice";
    /// The file to append the log to. By default it goes to standard output.
    "logfile" AT_START logfile: Option<PathBuf> = "";
}

fn usable_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(engine::MAX_SHARDS)
}

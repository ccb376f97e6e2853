//! Redis's RDB files and DUMP payloads.
//!
//! It reads what Redis 5 to 8.8 and Valkey 7 to 9.1 write, and trusts none of it. It writes RDB 11,
//! the last version that both share. A new type of value needs an arm in each `match` of `value`.

mod error;
mod hash;
mod input;
mod inserter;
mod list;
mod listpack;
mod load;
mod losses;
mod lzf;
mod output;
pub mod payload;
mod save;
mod set;
mod sorted_set;
mod stream;
mod value;
mod ziplist;

pub use error::{Error, Problem};
pub use load::{HEADER_BYTES, is_rdb, load};
pub use losses::Losses;
pub use save::{Survey, save};
pub use value::Decoded;

use crc_fast::{CrcAlgorithm, Digest};

const WRITTEN_VERSION: u16 = 11;

/// The two have given their own meanings to the type numbers and opcodes that came after RDB 11.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    Redis,
    Valkey,
}

impl Dialect {
    fn of(version: u16) -> Option<Self> {
        match version {
            ..=14 => Some(Self::Redis),
            80 => Some(Self::Valkey),
            _ => None,
        }
    }
}

/// What can stand in a file where the type of a key's value does.
mod opcode {
    /// Valkey has a slot migration here.
    pub const KEY_METADATA: u8 = 243;
    pub const SLOT_SIZES: u8 = 244;
    pub const FUNCTION: u8 = 245;
    pub const EARLY_FUNCTION: u8 = 246;
    pub const MODULE_DATA: u8 = 247;
    pub const IDLE_TIME: u8 = 248;
    pub const FREQUENCY: u8 = 249;
    pub const PROPERTY: u8 = 250;
    pub const DATABASE_SIZES: u8 = 251;
    pub const DEADLINE_MS: u8 = 252;
    pub const DEADLINE_SECONDS: u8 = 253;
    pub const DATABASE: u8 = 254;
    pub const END: u8 = 255;
}

fn new_digest() -> Digest {
    Digest::new(CrcAlgorithm::Crc64Redis)
}

/// A writer that has checksums turned off leaves 0.
fn checksum_agrees(stored: u64, computed: u64) -> bool {
    stored == 0 || stored == computed
}

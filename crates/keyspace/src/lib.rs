//! A shard's keys, and the effects that change them.
//!
//! A handler opens a key through [`Db`], reads the [`Entry`], and changes it only by applying an
//! [`Effect`]. Applying also records it for the journal, keeps timers current, readies blocked
//! clients and tells observers, so no handler can forget to.

mod database;
mod db;
mod edits;
mod effect;
mod entry;
mod event;
mod image;
mod observers;
pub mod record;
mod recorder;
mod replay;
mod shard;
mod slot;
mod stream_effect;
mod timers;
mod value;
mod watchlist;

pub use db::{Db, Found};
pub use edits::*;
pub use effect::Effect;
pub use entry::{Entry, WrongType};
pub use event::{Classes, Event};
pub use image::{Image, Pressure};
pub use observers::{Audience, Guard, Notice, Observers};
pub use recorder::{Group, Recorder, Tape};
pub use replay::Moving;
pub use shard::{Census, Counters, Garbage, Keyspace, Libraries};
pub use slot::{Address, SLOT_COUNT, Slot};
pub use stream_effect::{GroupEffect, StreamEffect, TokenEffect};
pub use value::{Kind, SharedBytes, Text, Value};
pub use watchlist::WatchId;

/// Unix time in milliseconds.
pub type Millis = i64;

pub const DATABASE_COUNT: usize = 16;

//! What clients can hear about a key: the names of keyspace events, and their classes.

/// A set of the classes that `notify-keyspace-events` chooses from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Classes(pub u32);

impl Classes {
    pub const GENERIC: Self = Self(1);
    pub const STRING: Self = Self(1 << 1);
    pub const LIST: Self = Self(1 << 2);
    pub const SET: Self = Self(1 << 3);
    pub const HASH: Self = Self(1 << 4);
    pub const SORTED_SET: Self = Self(1 << 5);
    pub const EXPIRED: Self = Self(1 << 6);
    pub const STREAM: Self = Self(1 << 7);
    pub const MISS: Self = Self(1 << 8);
    pub const NEW: Self = Self(1 << 9);
    pub const OVERWRITTEN: Self = Self(1 << 10);
    pub const TYPE_CHANGED: Self = Self(1 << 11);
    /// Every change of a value, whatever its event. Clients that cache values want these.
    pub const CHANGES: Self = Self(1 << 12);

    pub const fn event(self, name: &'static str) -> Event {
        Event { class: self, name }
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Event {
    pub class: Classes,
    pub name: &'static str,
}

/// `event!(LIST "lpush")` is a `&'static Event`.
#[macro_export]
macro_rules! event {
    ($class:ident $name:literal) => {
        &const { $crate::Classes::$class.event($name) }
    };
}

impl Event {
    /// For a change that nobody is told of by name.
    pub const SILENT: &Self = &Classes(0).event("");
    pub const DEL: &Self = event!(GENERIC "del");
    pub const EXPIRE: &Self = event!(GENERIC "expire");
}

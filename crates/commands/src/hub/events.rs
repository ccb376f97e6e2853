//! Keyspace events as messages, and the setting that chooses them.

use std::fmt::{self, Write};
use std::str::FromStr;

use keyspace::{Classes, Group, Notice};

use super::{Callees, State, Topic};

const BY_KEY: u32 = 1 << 16;
const BY_EVENT: u32 = 1 << 17;
/// Classes that exist in Redis and have no events here: evictions, modules and arrays.
const EVICTED: u32 = 1 << 18;
const MODULE: u32 = 1 << 19;
const ARRAY: u32 = 1 << 20;

/// Those that `A` stands for come first.
const LETTERS: [(char, u32); 17] = [
    ('g', Classes::GENERIC.0),
    ('$', Classes::STRING.0),
    ('l', Classes::LIST.0),
    ('s', Classes::SET.0),
    ('h', Classes::HASH.0),
    ('z', Classes::SORTED_SET.0),
    ('x', Classes::EXPIRED.0),
    ('e', EVICTED),
    ('t', Classes::STREAM.0),
    ('d', MODULE),
    ('a', ARRAY),
    ('n', Classes::NEW.0),
    ('o', Classes::OVERWRITTEN.0),
    ('c', Classes::TYPE_CHANGED.0),
    ('K', BY_KEY),
    ('E', BY_EVENT),
    ('m', Classes::MISS.0),
];

fn usual_classes() -> u32 {
    LETTERS.iter().take_while(|(letter, _)| *letter != 'n').map(|(_, bit)| bit).sum()
}

/// The value of `notify-keyspace-events`.
#[derive(Clone, Copy, Default)]
pub struct EventFlags(u32);

impl EventFlags {
    pub(super) fn classes(self) -> Classes {
        Classes(if self.0 & (BY_KEY | BY_EVENT) == 0 { 0 } else { self.0 % BY_KEY })
    }
}

impl FromStr for EventFlags {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.chars().try_fold(Self(0), |flags, letter| match letter {
            'A' => Ok(Self(flags.0 | usual_classes())),
            'S' | 'T' | 'I' | 'V' => {
                Err("events for single fields (S, T, I and V) are not supported")
            }
            _ => (LETTERS
                .iter()
                .find(|(known, _)| *known == letter)
                .map(|(_, bit)| Self(flags.0 | bit)))
            .ok_or("Invalid event class character. Use 'Ag$lshzxeKEtmdnoca'."),
        })
    }
}

impl fmt::Display for EventFlags {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut left = self.0;
        if left & usual_classes() == usual_classes() {
            f.write_char('A')?;
            left ^= usual_classes();
        }
        LETTERS
            .iter()
            .filter(|(_, bit)| left & bit != 0)
            .try_for_each(|&(letter, _)| f.write_char(letter))
    }
}

impl State {
    pub(super) fn publish_event(&self, notice: &Notice, rests_on: Group, callees: &mut Callees) {
        let (Some(event), Some(key)) = (notice.event, notice.key.as_deref()) else { return };
        let (name, mut digits) = (event.name.as_bytes(), itoa::Buffer::new());
        let db = digits.format(notice.db).as_bytes();
        let kinds = [(BY_KEY, b"__keyspace@", key, name), (BY_EVENT, b"__keyevent@", name, key)];
        for (_, prefix, subject, text) in
            kinds.into_iter().filter(|kind| self.flags.0 & kind.0 != 0)
        {
            let channel = [prefix, db, b"__:", subject].concat();
            self.publish(Topic::Channel, &channel, text, rests_on, callees);
        }
    }
}

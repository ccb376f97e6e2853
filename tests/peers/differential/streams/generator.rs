//! Random stream commands, valid and invalid, whose replies don't depend on the clock.
//!
//! IDs lie far in the future, so `*` just counts on from the last one and no token expires. Idle
//! times are either nothing or hours.

use fastrand::Rng;
use testkit::Frame;

pub const KEYS: [&str; 3] = ["alpha", "beta", "gamma"];
pub const GROUPS: [&str; 3] = ["g", "streams", "a-group-whose-name-is-rather-long"];
pub const HOUR_MS: i64 = 3_600_000;

const CONSUMERS: &[&str] = &["ann", "bob", "''", "a-consumer-whose-name-is-rather-long"];
const FUTURE_MS: u64 = 9_000_000_000_000;
const REFERENCES: &[&str] = &["", "KEEPREF", "DELREF", "ACKED", "acked"];
const MIN_IDLE: &[&str] = &["0", "0", "3600000", "9223372036854775807"];
const VALUES: &[&str] = &["1", "-0.50", "007", "''", "text", "\"\\x00\\r\\n\"", "21.5"];
/// Words that corrupt a command. None makes it wait, use the clock or ask for a small idle time.
const STRAY_WORDS: &[&str] = &[
    "x",
    "''",
    "0",
    "-1",
    "-",
    "+",
    "$",
    ">",
    "=",
    "(0",
    "(+",
    "0-x",
    "1-2-3",
    "COUNT",
    "IDS",
    "IDLE",
    "STREAMS",
    "GROUP",
    "NOACK",
    "FORCE",
    "JUSTID",
    "LIMIT",
    "MAXLEN",
    "MINID",
    "ACKED",
    "FULL",
    "MKSTREAM",
    "NOMKSTREAM",
    "ENTRIESREAD",
    "RETRYCOUNT",
    "18446744073709551616",
    "(18446744073709551615-18446744073709551615",
    "-9223372036854775808",
];

pub enum Step {
    Lines(Vec<String>),
    /// A command that trims with `~`, and the exact trim to the same threshold.
    Approximate {
        line: String,
        exact: String,
    },
}

/// Makes one step for one key.
pub struct Generator<'a> {
    rng: &'a mut Rng,
    key: &'a str,
    group: &'a str,
    consumer: &'a str,
    /// Whether streams and pending lists grow to thousands of entries.
    is_bulky: bool,
    length: u64,
    first_ms: u64,
    last_ms: u64,
    allows_auto_id: bool,
}

impl<'a> Generator<'a> {
    /// `info` is Redis's reply to XINFO STREAM.
    pub fn new(rng: &'a mut Rng, key: &'a str, info: &Frame, is_bulky: bool) -> Self {
        let ms = |field| -> Option<u64> {
            let ms = info.field(field)?.as_text()?.split_once('-')?.0.parse().ok()?;
            (FUTURE_MS..2 * FUTURE_MS).contains(&ms).then_some(ms)
        };
        let last_ms = ms("last-generated-id");
        Self {
            key,
            group: GROUPS[rng.usize(..GROUPS.len()).min(rng.usize(..GROUPS.len()))],
            consumer: CONSUMERS[rng.usize(..CONSUMERS.len())],
            is_bulky,
            length: info.field("length").and_then(Frame::as_integer).unwrap_or(0) as u64,
            first_ms: ms("recorded-first-entry-id").or(last_ms).unwrap_or(FUTURE_MS + 100),
            last_ms: last_ms.unwrap_or(FUTURE_MS + 100),
            allows_auto_id: last_ms.is_some(),
            rng,
        }
    }

    pub fn step(mut self) -> Step {
        let line = match self.rng.u16(..1_000) {
            0..10 if self.is_bulky && self.length < 1_500 => return self.many_additions(),
            10..20 => return self.approximate_trim(),
            20..23 => return Step::Lines(vec![self.upheaval()]),
            0..260 => self.add(),
            260..420 => self.group_read(),
            420..560 => self.settle(),
            560..640 => self.claim(),
            640..710 => self.remove(),
            710..780 => self.manage_group(),
            780..820 => self.configure(),
            820..900 => self.read(),
            _ => self.inspect(),
        };
        Step::Lines(vec![if self.rng.u8(..6) == 0 { self.corrupt(&line) } else { line }])
    }

    fn pick(&mut self, words: &[&'static str]) -> &'static str {
        words[self.rng.usize(..words.len())]
    }

    /// `text` one time in `odds`, and otherwise nothing.
    fn maybe(&mut self, odds: u8, text: impl FnOnce(&mut Self) -> String) -> String {
        if self.rng.u8(..odds) == 0 { text(self) } else { String::new() }
    }

    fn maybe_word(&mut self, odds: u8, word: &str) -> String {
        self.maybe(odds, |_| word.into())
    }

    fn maybe_number(&mut self, odds: u8, keyword: &str) -> String {
        self.maybe(odds, |this| format!("{keyword} {}", this.count()))
    }

    fn maybe_id(&mut self, odds: u8, keyword: &str) -> String {
        self.maybe(odds, |this| format!("{keyword} {}", this.id()))
    }

    fn count(&mut self) -> u64 {
        let most = if self.is_bulky && self.rng.bool() { 700 } else { 4 };
        self.rng.u64(..=most)
    }

    /// An ID that exists, or once did, or nearly does.
    fn id(&mut self) -> String {
        let ms = match self.rng.u8(..3) {
            0 => self.first_ms + self.rng.u64(..7) - 3,
            1 => self.last_ms + 1 - self.rng.u64(..6),
            _ => self.rng.u64(self.first_ms..=self.last_ms),
        };
        format!("{ms}{}", self.pick(&["", "-0", "-0", "-0", "-1", "-2"]))
    }

    fn id_or(&mut self, others: &[&'static str]) -> String {
        if self.rng.bool() { self.id() } else { self.pick(others).into() }
    }

    fn bound(&mut self, extreme: &'static str) -> String {
        if self.rng.u8(..5) == 0 { format!("({}", self.id()) } else { self.id_or(&[extreme]) }
    }

    fn ids(&mut self) -> Vec<String> {
        (0..=self.count() / 2).map(|_| self.id()).collect()
    }

    fn counted_ids(&mut self) -> String {
        let ids = self.ids();
        format!("IDS {} {}", ids.len(), ids.join(" "))
    }

    fn fields(&mut self) -> String {
        let pairs = (0..self.rng.u8(1..4)).map(|_| [self.pick(&["a", "b"]), self.pick(VALUES)]);
        pairs.flatten().collect::<Vec<_>>().join(" ")
    }

    /// The strategy and its threshold.
    fn threshold(&mut self) -> (&'static str, String) {
        if self.rng.bool() {
            ("MAXLEN", (self.length + 1).saturating_sub(self.count()).to_string())
        } else {
            ("MINID", (self.first_ms + self.count()).to_string())
        }
    }

    fn exact_trim(&mut self) -> String {
        let (strategy, threshold) = self.threshold();
        format!("{} {strategy} {} {threshold}", self.pick(REFERENCES), self.maybe_word(4, "="))
    }

    fn approximate_trim(&mut self) -> Step {
        let (key, references, limit) =
            (self.key, self.pick(REFERENCES), self.maybe_number(2, "LIMIT"));
        let (strategy, threshold) = self.threshold();
        let options = format!("{key} {references} {strategy} ~ {threshold} {limit}");
        let line = if self.rng.bool() {
            format!("XTRIM {options}")
        } else {
            format!("XADD {options} {} a 1", self.last_ms + 1)
        };
        Step::Approximate {
            line,
            exact: format!("XTRIM {key} {references} {strategy} {threshold}"),
        }
    }

    fn add(&mut self) -> String {
        let (key, ms) = (self.key, self.last_ms + self.rng.u64(..3));
        let id = match self.rng.u8(..8) {
            0 if self.allows_auto_id => "*".into(),
            1 if self.allows_auto_id => {
                format!("IDMP {} {} *", self.pick(&["p", "q"]), self.rng.u8(..6))
            }
            2 if self.allows_auto_id => format!("IDMPAUTO {} *", self.pick(&["p", "q"])),
            3 => format!("{ms}-*"),
            4 => self.id(),
            _ => (self.last_ms + 1).to_string(),
        };
        let (trim, create) = (self.maybe(8, Self::exact_trim), self.maybe_word(8, "NOMKSTREAM"));
        format!("XADD {key} {create} {trim} {id} {}", self.fields())
    }

    /// Enough to seal blocks, and at times to fill a reply so that its rest is deferred.
    fn many_additions(&mut self) -> Step {
        let (key, count) = (self.key, self.rng.u64(300..1_500));
        let lines = (self.last_ms + 1..self.last_ms + count).map(|ms| {
            let bytes = if self.rng.u16(..3_000) == 0 { 300_000 } else { self.rng.usize(1..400) };
            let padding = self.maybe(2, |_| format!("padding {}", "z".repeat(bytes)));
            format!("XADD {key} {ms} {} {padding}", self.fields())
        });
        Step::Lines(lines.collect())
    }

    fn upheaval(&mut self) -> String {
        let Self { key, .. } = *self;
        match self.rng.u8(..6) {
            0 => format!("XTRIM {key} MAXLEN 0 {}", self.pick(REFERENCES)),
            1 => format!("RENAME {key} {}", self.pick(&KEYS)),
            2 => format!("SET {} text", KEYS[2]),
            3 => format!("DEL {key}"),
            _ => format!("DEL {}", KEYS[2]),
        }
    }

    /// `STREAMS` with this key, and at times with another.
    fn streams(&mut self, starts: &[&'static str]) -> String {
        let start = if self.rng.u8(..6) == 0 { self.id() } else { self.pick(starts).into() };
        let key = self.key;
        match self.rng.u8(..4) {
            0 => format!("STREAMS {key} {} {start} {}", self.pick(&KEYS), self.pick(starts)),
            _ => format!("STREAMS {key} {start}"),
        }
    }

    fn group_read(&mut self) -> String {
        let Self { group, consumer, .. } = *self;
        let count = format!("COUNT {}", self.count());
        let claim = self.maybe(3, |this| format!("CLAIM {}", this.pick(MIN_IDLE)));
        let (noack, streams) = (self.maybe_word(8, "NOACK"), self.streams(&[">", ">", ">", "0"]));
        format!("XREADGROUP GROUP {group} {consumer} {count} {claim} {noack} {streams}")
    }

    fn settle(&mut self) -> String {
        let Self { key, group, .. } = *self;
        match self.rng.u8(..4) {
            0 => format!("XACKDEL {key} {group} {} {}", self.pick(REFERENCES), self.counted_ids()),
            1 => {
                let (mode, ids) = (self.pick(&["SILENT", "FAIL", "FATAL"]), self.counted_ids());
                let (count, force) =
                    (self.maybe_number(4, "RETRYCOUNT"), self.maybe_word(3, "FORCE"));
                format!("XNACK {key} {group} {mode} {ids} {count} {force}")
            }
            _ => format!("XACK {key} {group} {}", self.ids().join(" ")),
        }
    }

    fn claim(&mut self) -> String {
        let Self { key, group, consumer, .. } = *self;
        let (min_idle, ids_only) = (self.pick(MIN_IDLE), self.maybe_word(3, "JUSTID"));
        let head = format!("{key} {group} {consumer} {min_idle}");
        if self.rng.bool() {
            let (start, count) = (self.bound("-"), self.maybe_number(2, "COUNT"));
            return format!("XAUTOCLAIM {head} {start} {count} {ids_only}");
        }
        let time = self.pick(&["", "", "IDLE 7200000", "TIME 0", "TIME 7", "TIME 9000000000000"]);
        let (count, force) = (self.maybe_number(4, "RETRYCOUNT"), self.maybe_word(3, "FORCE"));
        let (ids, last_id) = (self.ids().join(" "), self.maybe_id(8, "LASTID"));
        format!("XCLAIM {head} {ids} {time} {count} {force} {ids_only} {last_id}")
    }

    fn remove(&mut self) -> String {
        let key = self.key;
        match self.rng.u8(..4) {
            0 => format!("XDEL {key} {}", self.ids().join(" ")),
            1 => format!("XDELEX {key} {} {}", self.pick(REFERENCES), self.counted_ids()),
            _ => format!("XTRIM {key} {}", self.exact_trim()),
        }
    }

    fn manage_group(&mut self) -> String {
        let Self { key, group, consumer, .. } = *self;
        let (id, read) = (self.id_or(&["0", "$"]), self.maybe_number(3, "ENTRIESREAD"));
        match self.rng.u8(..16) {
            0 => format!("XGROUP DESTROY {key} {group}"),
            1..3 => format!("XGROUP DELCONSUMER {key} {group} {consumer}"),
            3..5 => format!("XGROUP CREATECONSUMER {key} {group} {consumer}"),
            5..8 => format!("XGROUP SETID {key} {group} {id} {read}"),
            _ => format!(
                "XGROUP CREATE {key} {group} {id} {} {read}",
                self.maybe_word(2, "MKSTREAM")
            ),
        }
    }

    fn configure(&mut self) -> String {
        let key = self.key;
        match self.rng.u8(..4) {
            0 => {
                let duration = self.maybe_number(3, "IDMP-DURATION");
                format!("XCFGSET {key} {duration} {}", self.maybe_number(2, "IDMP-MAXSIZE"))
            }
            1 => format!("XIDMPRECORD {key} p {} {}", self.rng.u8(..6), self.id()),
            _ => {
                let added = (self.length + self.count()).saturating_sub(1);
                let added = self.maybe(3, |_| format!("ENTRIESADDED {added}"));
                format!("XSETID {key} {} {added} {}", self.id(), self.maybe_id(3, "MAXDELETEDID"))
            }
        }
    }

    fn read(&mut self) -> String {
        let (key, count) = (self.key, self.maybe_number(2, "COUNT"));
        let (start, end) = (self.bound("-"), self.bound("+"));
        match self.rng.u8(..3) {
            0 => format!("XRANGE {key} {start} {end} {count}"),
            1 => format!("XREVRANGE {key} {end} {start} {count}"),
            _ => format!("XREAD {count} {}", self.streams(&["0", "$", "+"])),
        }
    }

    fn inspect(&mut self) -> String {
        let Self { key, group, consumer, .. } = *self;
        match self.rng.u8(..10) {
            0 => format!("XLEN {key}"),
            1 => format!("XINFO STREAM {key}"),
            2 => format!("XINFO STREAM {key} FULL {}", self.maybe_number(2, "COUNT")),
            3..5 => format!("XINFO GROUPS {key}"),
            5 => format!("XINFO CONSUMERS {key} {group}"),
            6 => format!("XPENDING {key} {group}"),
            _ => {
                let idle = self.maybe(3, |this| format!("IDLE {}", this.pick(MIN_IDLE)));
                let (start, end, count) = (self.bound("-"), self.bound("+"), self.count());
                let consumer = self.maybe_word(2, consumer);
                format!("XPENDING {key} {group} {idle} {start} {end} {count} {consumer}")
            }
        }
    }

    /// Replaces, adds, repeats or drops one argument.
    fn corrupt(&mut self, line: &str) -> String {
        let mut words: Vec<_> = line.split_whitespace().collect();
        let (at, stray) = (self.rng.usize(1..words.len()), self.pick(STRAY_WORDS));
        // With another key, `*` would read the clock.
        if at == 1 && words.contains(&"*") {
            return line.into();
        }
        match self.rng.u8(..6) {
            0 | 1 => words[at] = stray,
            2 => words.insert(at + 1, stray),
            3 => words.insert(at, words[at]),
            4 => words.truncate(at),
            _ => _ = words.remove(at),
        }
        words.join(" ")
    }
}

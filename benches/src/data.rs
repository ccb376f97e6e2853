//! Realistic values. Each is a pure function of its number, so every server gets the same data and
//! a reply can be checked without remembering what was sent.

use fastrand::Rng;
use resp::Reply;

pub const TASK_BYTES: usize = 185;
const FIRST_TIMESTAMP_MS: u64 = 1_700_000_000_000;
const SAMPLING_PERIOD_MS: u64 = 1_000;
const SAMPLING_JITTER_MS: u64 = 20;
const TASK_KINDS: [&str; 8] = [
    "send_email",
    "resize_image",
    "charge_card",
    "export_report",
    "sync_contacts",
    "call_webhook",
    "index_document",
    "refund_order",
];
const PRIORITIES: [&str; 4] = ["low", "normal", "normal", "high"];

/// Keeps the random choices made for one number independent of each other.
#[derive(Clone, Copy)]
enum Purpose {
    Pick = 1,
    Jitter,
    Content,
}

fn random(purpose: Purpose, number: u64) -> Rng {
    Rng::with_seed(number ^ (purpose as u64) << 56).fork()
}

/// The `number`th random choice from `0..limit`.
pub fn pick(number: u64, limit: u64) -> u64 {
    random(Purpose::Pick, number).u64(..limit)
}

/// Like [`pick`], but numbers below `limit` never give the same choice twice.
pub fn pick_once(number: u64, limit: u64) -> u64 {
    // A prime above every limit shares no factor with it.
    const PRIME: u64 = 2_654_435_761;
    number * PRIME % limit
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EntryId {
    pub ms: u64,
    pub sequence: u64,
}

impl EntryId {
    /// The ID of a sensor's `number`th reading: one a second, never quite on time.
    pub fn nth(number: u64) -> Self {
        let jitter = random(Purpose::Jitter, number).u64(..SAMPLING_JITTER_MS);
        Self { ms: FIRST_TIMESTAMP_MS + number * SAMPLING_PERIOD_MS + jitter, sequence: 0 }
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        let dash = memchr::memchr(b'-', text)?;
        let number = |digits| u64::try_from(resp::parse_integer(digits)?).ok();
        Some(Self { ms: number(&text[..dash])?, sequence: number(&text[dash + 1..])? })
    }

    pub fn write(self, out: &mut Reply) {
        Text::new().number(self.ms).push("-").number(self.sequence).write(out);
    }
}

/// What an entry holds.
#[derive(Clone, Copy)]
pub enum Payload {
    /// Two short numbers, each drawn afresh: a real sensor drifts, and compresses better.
    Sensor,
    /// One JSON document of [`TASK_BYTES`].
    Task,
}

impl Payload {
    pub fn field_names(self) -> &'static [&'static str] {
        match self {
            Self::Sensor => &["temp", "hum"],
            Self::Task => &["task"],
        }
    }

    /// Writes the names and values of the `number`th entry.
    pub fn write(self, number: u64, out: &mut Reply) {
        let mut rng = random(Purpose::Content, number);
        let names = self.field_names();
        out.bulk(names[0]);
        match self {
            Self::Sensor => {
                Text::new().number(rng.u64(15..35)).push(".").padded(rng.u64(..100), 2).write(out);
                out.bulk(names[1]);
                Text::new().number(rng.u64(20..90)).write(out);
            }
            Self::Task => task(number, &mut rng).write(out),
        }
    }
}

fn task(number: u64, rng: &mut Rng) -> Text {
    let mut json = Text::new();
    json.push(r#"{"id":""#).hex(rng, 8).push("-").hex(rng, 4).push("-4").hex(rng, 3).push("-");
    json.push(["8", "9", "a", "b"][rng.usize(..4)]).hex(rng, 3).push("-").hex(rng, 12);
    json.push(r#"","type":""#).push(TASK_KINDS[rng.usize(..TASK_KINDS.len())]);
    json.push(r#"","user":"#).number(rng.u64(1_000_000..10_000_000));
    json.push(r#","order":"#).number(rng.u64(10_000_000..100_000_000));
    json.push(r#","priority":""#).push(PRIORITIES[rng.usize(..PRIORITIES.len())]);
    json.push(r#"","attempt":"#).number((rng.u8(..10) == 0).into());
    let ms = number * 20 + rng.u64(..20);
    json.push(r#","created":"2026-09-"#).padded(1 + ms / 86_400_000 % 30, 2);
    json.push("T").padded(ms / 3_600_000 % 24, 2).push(":").padded(ms / 60_000 % 60, 2);
    json.push(":").padded(ms / 1_000 % 60, 2).push(".").padded(ms % 1_000, 3);
    json.push(r#"Z","token":""#);
    let token_digits = TASK_BYTES - json.length - 2;
    json.hex(rng, token_digits).push(r#""}"#);
    json
}

/// Writes the `number`th key, which is 12 bytes long.
pub fn write_key(number: u64, out: &mut Reply) {
    Text::new().push("key:").padded(number, 8).write(out);
}

/// Writes the `number`th string value: 8 bytes, and never a number, which servers store specially.
pub fn write_value(number: u64, out: &mut Reply) {
    Text::new().push("v").hex(&mut random(Purpose::Content, number), 7).write(out);
}

/// A short string on the stack: `format!` would cost the generator more than the server spends.
pub struct Text {
    bytes: [u8; TASK_BYTES],
    length: usize,
}

impl Text {
    pub fn new() -> Self {
        Self { bytes: [0; TASK_BYTES], length: 0 }
    }

    fn extend(&mut self, length: usize) -> &mut [u8] {
        self.length += length;
        &mut self.bytes[self.length - length..self.length]
    }

    pub fn push(&mut self, text: &str) -> &mut Self {
        self.extend(text.len()).copy_from_slice(text.as_bytes());
        self
    }

    pub fn number(&mut self, number: u64) -> &mut Self {
        self.push(itoa::Buffer::new().format(number))
    }

    fn padded(&mut self, mut number: u64, digits: usize) -> &mut Self {
        for digit in self.extend(digits).iter_mut().rev() {
            *digit = b'0' + (number % 10) as u8;
            number /= 10;
        }
        self
    }

    fn hex(&mut self, rng: &mut Rng, digits: usize) -> &mut Self {
        self.extend(digits).fill_with(|| b"0123456789abcdef"[rng.usize(..) % 16]);
        self
    }

    pub fn write(&self, out: &mut Reply) {
        out.bulk(&self.bytes[..self.length]);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn tasks_have_the_stated_size_and_differ() {
        let tasks = (0..5_000).map(|number| task(number, &mut random(Purpose::Content, number)));
        let ids: HashSet<_> = tasks
            .inspect(|task| assert_eq!(task.length, TASK_BYTES))
            .map(|task| task.bytes[..43].to_vec())
            .collect();
        assert_eq!(ids.len(), 5_000);
    }

    #[test]
    fn picks_cover_their_range() {
        let distinct = |choose: fn(u64, u64) -> u64, count| {
            (0..count).map(|number| choose(number, 1_000)).collect::<HashSet<_>>().len()
        };
        assert_eq!(distinct(pick_once, 1_000), 1_000);
        assert_eq!(distinct(pick, 20_000), 1_000);
    }
}

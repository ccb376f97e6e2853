//! The types that settings have, and how each is spelled.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::PathBuf;

use persistence::{Fsync, SavePoint};
use tracing::level_filters::LevelFilter;

pub trait Value: Sized {
    /// Stands for the value in `--help`.
    const PLACEHOLDER: &str;
    const MAX_WORDS: usize = 1;

    /// Several words arrive joined by spaces. The error says what is wrong with them.
    fn parse(text: &str) -> Result<Self, String>;

    fn show(&self) -> String;
}

impl Value for bool {
    const PLACEHOLDER: &str = "yes|no";

    fn parse(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "yes" => Ok(true),
            "no" => Ok(false),
            _ => Err("argument must be 'yes' or 'no'".into()),
        }
    }

    fn show(&self) -> String {
        if *self { "yes" } else { "no" }.into()
    }
}

#[derive(Clone, Copy)]
pub struct Between<const MIN: i64, const MAX: i64>(pub usize);

impl<const MIN: i64, const MAX: i64> Value for Between<MIN, MAX> {
    const PLACEHOLDER: &str = "N";

    fn parse(text: &str) -> Result<Self, String> {
        match resp::parse_integer(text.as_bytes()) {
            Some(number) if (MIN..=MAX).contains(&number) => Ok(Self(number as usize)),
            Some(_) => Err(format!("argument must be between {MIN} and {MAX} inclusive")),
            None => Err("argument couldn't be parsed into an integer".into()),
        }
    }

    fn show(&self) -> String {
        self.0.to_string()
    }
}

impl Value for commands::EventFlags {
    const PLACEHOLDER: &str = "LETTERS";

    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.parse()?)
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

impl Value for PathBuf {
    const PLACEHOLDER: &str = "PATH";

    fn parse(text: &str) -> Result<Self, String> {
        if text.is_empty() { Err("the path is empty".into()) } else { Ok(text.into()) }
    }

    fn show(&self) -> String {
        self.display().to_string()
    }
}

/// The empty string stands for none.
impl<T: Value> Value for Option<T> {
    const PLACEHOLDER: &str = T::PLACEHOLDER;

    fn parse(text: &str) -> Result<Self, String> {
        (!text.is_empty()).then(|| T::parse(text)).transpose()
    }

    fn show(&self) -> String {
        self.as_ref().map(T::show).unwrap_or_default()
    }
}

#[derive(Clone)]
pub struct Addresses {
    text: String,
    /// Each address, and whether the node may start without it.
    pub list: Vec<(IpAddr, bool)>,
}

impl Value for Addresses {
    const PLACEHOLDER: &str = "ADDRESS";
    const MAX_WORDS: usize = 16;

    fn parse(text: &str) -> Result<Self, String> {
        let parse_one = |word: &str| {
            let address = match word.trim_start_matches('-') {
                "*" => Ipv4Addr::UNSPECIFIED.into(),
                "::*" => Ipv6Addr::UNSPECIFIED.into(),
                "localhost" => Ipv4Addr::LOCALHOST.into(),
                other => other.parse().map_err(|_| format!("{other:?} is not an IP address"))?,
            };
            Ok((address, word.starts_with('-')))
        };
        let list = text.split_whitespace().map(parse_one).collect::<Result<Vec<_>, String>>()?;
        if list.is_empty() {
            return Err("at least one address is needed".into());
        }
        Ok(Self { text: text.into(), list })
    }

    fn show(&self) -> String {
        self.text.clone()
    }
}

#[derive(Clone, Copy)]
pub struct LogLevel(&'static str, pub LevelFilter);

impl Value for LogLevel {
    const PLACEHOLDER: &str = "LEVEL";

    fn parse(text: &str) -> Result<Self, String> {
        let levels = [
            ("debug", LevelFilter::TRACE),
            ("verbose", LevelFilter::DEBUG),
            ("notice", LevelFilter::INFO),
            ("warning", LevelFilter::WARN),
            ("nothing", LevelFilter::OFF),
        ];
        choose(text, &levels).map(|(name, level)| Self(name, level))
    }

    fn show(&self) -> String {
        self.0.into()
    }
}

const FSYNC_NAMES: [(&str, Fsync); 3] =
    [("everysec", Fsync::EverySecond), ("always", Fsync::Always), ("no", Fsync::Never)];

impl Value for Fsync {
    const PLACEHOLDER: &str = "WHEN";

    fn parse(text: &str) -> Result<Self, String> {
        choose(text, &FSYNC_NAMES).map(|(_, fsync)| fsync)
    }

    fn show(&self) -> String {
        FSYNC_NAMES.iter().find(|(_, fsync)| fsync == self).expect("all are named").0.into()
    }
}

fn choose<T: Copy>(text: &str, choices: &[(&'static str, T)]) -> Result<(&'static str, T), String> {
    choices.iter().copied().find(|(name, _)| name.eq_ignore_ascii_case(text)).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
        format!("argument(s) must be one of the following: {}", names.join(", "))
    })
}

/// A size, with Redis's units: `1k` is 1000 and `1kb` is 1024.
#[derive(Clone, Copy)]
pub struct Bytes(pub u64);

impl Value for Bytes {
    const PLACEHOLDER: &str = "SIZE";

    fn parse(text: &str) -> Result<Self, String> {
        let (digits, unit) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let decimal =
            [("", 1), ("b", 1), ("k", 1000), ("m", 1000_u64.pow(2)), ("g", 1000_u64.pow(3))];
        let units = [&decimal[..], &[("kb", 1 << 10), ("mb", 1 << 20), ("gb", 1 << 30)]].concat();
        let size = choose(unit, &units)
            .ok()
            .and_then(|(_, scale)| scale.checked_mul(digits.parse().ok()?));
        size.map(Self).ok_or("argument must be a memory value".into())
    }

    fn show(&self) -> String {
        self.0.to_string()
    }
}

/// `None` leaves it to whether the journal is on.
#[derive(Clone)]
pub struct Schedule(pub Option<Vec<SavePoint>>);

impl Schedule {
    pub const AUTOMATIC: &str = "auto";
    const WITHOUT_JOURNAL: &str = "3600 1 300 100 60 10000";

    pub fn resolved(&self, has_journal: bool) -> Self {
        let usual = if has_journal { "" } else { Self::WITHOUT_JOURNAL };
        if self.0.is_some() { self.clone() } else { Self::parse(usual).expect("a valid schedule") }
    }
}

impl Value for Schedule {
    const PLACEHOLDER: &str = "SECONDS CHANGES ...";
    const MAX_WORDS: usize = 32;

    fn parse(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case(Self::AUTOMATIC) {
            return Ok(Self(None));
        }
        let point = |pair: &[&str]| {
            let (seconds, changes) = (pair[0].parse().ok()?, pair.get(1)?.parse().ok()?);
            (seconds > 0).then_some(SavePoint { seconds, changes })
        };
        let points =
            text.split_whitespace().collect::<Vec<_>>().chunks(2).map(point).collect::<Option<_>>();
        points.map(|points| Self(Some(points))).ok_or("Invalid save parameters".into())
    }

    fn show(&self) -> String {
        let pairs =
            self.0.iter().flatten().map(|point| format!("{} {}", point.seconds, point.changes));
        pairs.collect::<Vec<_>>().join(" ")
    }
}

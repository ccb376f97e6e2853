//! The types that settings have, and how each is spelled.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::PathBuf;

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
            Self("debug", LevelFilter::TRACE),
            Self("verbose", LevelFilter::DEBUG),
            Self("notice", LevelFilter::INFO),
            Self("warning", LevelFilter::WARN),
            Self("nothing", LevelFilter::OFF),
        ];
        levels.into_iter().find(|level| level.0.eq_ignore_ascii_case(text)).ok_or_else(|| {
            let names = levels.map(|level| level.0).join(", ");
            format!("argument(s) must be one of the following: {names}")
        })
    }

    fn show(&self) -> String {
        self.0.into()
    }
}

#[derive(Clone)]
pub struct NoJournal;

impl Value for NoJournal {
    const PLACEHOLDER: &str = "no";

    fn parse(text: &str) -> Result<Self, String> {
        if bool::parse(text)? { Err("this release has no journal".into()) } else { Ok(Self) }
    }

    fn show(&self) -> String {
        false.show()
    }
}

#[derive(Clone)]
pub struct NoSnapshots;

impl Value for NoSnapshots {
    const PLACEHOLDER: &str = "\"\"";
    const MAX_WORDS: usize = 32;

    fn parse(text: &str) -> Result<Self, String> {
        if text.is_empty() { Ok(Self) } else { Err("this release takes no snapshots".into()) }
    }

    fn show(&self) -> String {
        String::new()
    }
}

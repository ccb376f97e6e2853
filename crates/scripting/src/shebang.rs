//! The first line of a script or library, and the flags that it or `register_function` declares.

use resp::{WordsBuf, split_line};

use crate::Error;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags(u8);

impl Flags {
    pub const NO_WRITES: Self = Self(1);
    pub const ALLOW_OOM: Self = Self(1 << 1);
    pub const ALLOW_STALE: Self = Self(1 << 2);
    pub const NO_CLUSTER: Self = Self(1 << 3);
    pub const ALLOW_CROSS_SLOT_KEYS: Self = Self(1 << 4);

    /// By bit.
    const NAMES: [&str; 5] =
        ["no-writes", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys"];

    pub fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        (0..).zip(Self::NAMES).filter(move |(bit, _)| self.0 >> bit & 1 == 1).map(|(_, name)| name)
    }

    pub(crate) fn with(self, name: &[u8]) -> Option<Self> {
        let bit = Self::NAMES.iter().position(|known| known.as_bytes() == name)?;
        Some(Self(self.0 | 1 << bit))
    }
}

/// The code after any shebang. It keeps that line's end, so that line numbers stay true.
pub(crate) fn body(source: &[u8]) -> &[u8] {
    let line_end = source.starts_with(b"#!").then(|| memchr::memchr(b'\n', source)).flatten();
    &source[line_end.unwrap_or(0)..]
}

fn split(source: &[u8], unfinished: &str, malformed: &str) -> Result<WordsBuf, Error> {
    match source.len() - body(source).len() {
        0 => Err(Error::new(unfinished)),
        length => split_line(&source[..length]).map_err(|_| Error::new(malformed)),
    }
}

/// `None` for a script without a shebang, which gets the lenient rules of old.
pub(crate) fn script_flags(source: &[u8]) -> Result<Option<Flags>, Error> {
    if !source.starts_with(b"#!") {
        return Ok(None);
    }
    let line = split(source, "Invalid script shebang", "Invalid engine in script shebang")?;
    let (engine, options) = (line.words().at(0), line.words().skip(1));
    if engine != b"#!lua" {
        return Err(Error::quoting("Unexpected engine in script shebang: ", engine, ""));
    }
    let mut flags = Flags::default();
    for option in options {
        let Some(names) = option.strip_prefix(b"flags=") else {
            return Err(Error::quoting("Unknown lua shebang option: ", option, ""));
        };
        for name in names.split(|&byte| byte == b',').filter(|_| !names.is_empty()) {
            let unknown = || Error::quoting("Unexpected flag in script shebang: ", name, "");
            flags = flags.with(name).ok_or_else(unknown)?;
        }
    }
    Ok(Some(flags))
}

pub(crate) fn library_name(source: &[u8]) -> Result<String, Error> {
    if !source.starts_with(b"#!") {
        return Err(Error::new("Missing library metadata"));
    }
    let line = split(source, "Invalid library metadata", "Invalid library metadata")?;
    let mut name = None;
    for option in line.words().skip(1) {
        match option.split_at_checked(5) {
            Some((key, value)) if key.eq_ignore_ascii_case(b"name=") => {
                if name.replace(value).is_some() {
                    let text = "Invalid metadata value, name argument was given multiple times";
                    return Err(Error::new(text));
                }
            }
            _ => return Err(Error::quoting("Invalid metadata value given: ", option, "")),
        }
    }
    let name = valid_name(name.ok_or_else(|| Error::new("Library name was not given"))?)?;
    match &line.words().at(0)[2..] {
        engine if engine.eq_ignore_ascii_case(b"lua") => Ok(name),
        engine => Err(Error::quoting("Engine '", engine, "' not found")),
    }
}

/// Checks the name of a library or a function. Redis has one text for both.
pub(crate) fn valid_name(name: &[u8]) -> Result<String, Error> {
    if name.is_empty() || !name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err(Error::new(
            "Library names can only contain letters, numbers, or underscores(_) and must be at \
             least one character long",
        ));
    }
    Ok(String::from_utf8_lossy(name).into_owned())
}

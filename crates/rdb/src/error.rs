//! Why some bytes can't be loaded.

pub(crate) type Result<T = ()> = std::result::Result<T, Problem>;

#[derive(Debug, thiserror::Error)]
#[error("at offset {offset}: {problem}")]
pub struct Error {
    /// How far reading had come.
    pub offset: u64,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error(transparent)]
    Io(#[from] std::io::Error),

    #[error("the data is damaged: {0}")]
    Damaged(&'static str),

    #[error("{0}, which this release does not support")]
    Unsupported(String),
}

/// How much of a key a message repeats.
const QUOTED_BYTES: usize = 128;

pub(crate) fn quote(key: &[u8]) -> String {
    let more = if key.len() > QUOTED_BYTES { "..." } else { "" };
    format!("\"{}{more}\"", key[..key.len().min(QUOTED_BYTES)].escape_ascii())
}

#[inline]
pub(crate) fn require(holds: bool, otherwise: &'static str) -> Result {
    if holds { Ok(()) } else { Err(Problem::Damaged(otherwise)) }
}

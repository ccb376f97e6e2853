//! What SCAN shares with the scans of hashes, sets and sorted sets.

use resp::Reply;
use values::Item;

use crate::{Args, Error, Result, glob};

const DEFAULT_COUNT: usize = 10;

/// What is scanned, which decides the options.
#[derive(Clone, Copy, PartialEq)]
pub enum Scanned {
    Keys,
    Fields,
    Members,
}

pub struct ScanOptions<'a> {
    pattern: Option<&'a [u8]>,
    pub count: usize,
    pub type_name: Option<&'a [u8]>,
    pub has_values: bool,
}

/// A collection's scan reads its cursor, then finds its key, and only then reads its options.
pub fn cursor(args: &mut Args) -> Result<u64> {
    let cursor =
        str::from_utf8(args.bytes()?.trim_ascii_start()).ok().and_then(|text| text.parse().ok());
    cursor.ok_or(Error::new("ERR invalid cursor"))
}

impl<'a> ScanOptions<'a> {
    pub fn parse(mut args: Args<'a>, scanned: Scanned) -> Result<Self> {
        let mut options =
            Self { pattern: None, count: DEFAULT_COUNT, type_name: None, has_values: true };
        while args.remaining() > 0 {
            if args.option("MATCH", 1) {
                options.pattern = args.next().filter(|pattern| *pattern != b"*");
            } else if scanned == Scanned::Keys && args.option("TYPE", 1) {
                options.type_name = args.next();
            } else if args.flag("NOVALUES") {
                if scanned != Scanned::Fields {
                    return Err(Error::new("ERR NOVALUES option can only be used in HSCAN"));
                }
                options.has_values = false;
            } else if args.option("COUNT", 1)
                && let count @ 1.. = args.integer()?
            {
                options.count = count as usize;
            } else {
                return Err(Error::SYNTAX);
            }
        }
        Ok(options)
    }

    #[inline]
    pub fn matches(&self, name: Item) -> bool {
        let matches = |pattern| glob::matches(pattern, name.text(&mut itoa::Buffer::new()));
        self.pattern.is_none_or(matches)
    }
}

/// Writes the next cursor, and the header of the `len` strings that the caller adds.
pub fn start_reply(reply: &mut Reply, cursor: u64, len: usize) {
    reply.array(2);
    reply.bulk(itoa::Buffer::new().format(cursor));
    reply.array(len);
}

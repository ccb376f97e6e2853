//! Counting and finding bits.

use std::ops::Range;

use keyspace::Db;
use multiversion::multiversion;
use resp::Reply;

use crate::command::commands;
use crate::key_spec::key;
use crate::{Args, Error, Result};

commands! {
    /// Counts the bits that are set, from one byte or bit through another.
    "bitcount" "key [start end [BYTE | BIT]]" {
        arity: -2, flags: [Readonly], keys: [key(1, "RO access")], run: Data(bitcount)
    }

    /// Finds the first bit that is 0 or 1, or returns -1. Without an end, zeros follow the string.
    "bitpos" "key bit [start [end [BYTE | BIT]]]" {
        arity: -3, flags: [Readonly], keys: [key(1, "RO access")], run: Data(bitpos)
    }
}

/// Negative ends count from the end of the string.
struct Span {
    first: i64,
    last: Option<i64>,
    unit_bits: i64,
}

impl Span {
    fn unit(mut args: Args) -> Result<i64> {
        let unit_bits = args.choice(&[("BYTE", 8), ("BIT", 1)]).unwrap_or(8);
        args.finish().map(|()| unit_bits)
    }

    fn bits(&self, byte_len: usize) -> Range<usize> {
        let units = byte_len as i64 * 8 / self.unit_bits;
        let place = |index: i64| if index < 0 { (index + units).max(0) } else { index };
        let end = place(self.last.unwrap_or(-1)).saturating_add(1).min(units);
        let [start, end] =
            [place(self.first).min(end), end].map(|index| (index * self.unit_bits) as usize);
        start..end
    }
}

/// The bytes that hold some bits, and the masks of the other bits in the first and in the last.
fn bytes_of<'a>(text: &'a [u8], bits: &Range<usize>) -> (&'a [u8], [u8; 2]) {
    let beyond = [!(0xff >> (bits.start % 8)), 0x7f >> ((bits.end - 1) % 8)];
    (&text[bits.start / 8..bits.end.div_ceil(8)], beyond)
}

fn bitcount(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let key = args.bytes()?;
    let span = match args.remaining() {
        0 => Span { first: 0, last: None, unit_bits: 8 },
        2 | 3 => Span {
            first: args.integer()?,
            last: Some(args.integer()?),
            unit_bits: Span::unit(args)?,
        },
        _ => return Err(Error::SYNTAX),
    };
    let entry = db.read(key);
    let text = entry.string()?;
    let text = text.as_deref().unwrap_or_default();
    let (bits, is_backwards) =
        (span.bits(text.len()), span.first < 0 && span.last < Some(span.first));
    reply.count(if bits.is_empty() || is_backwards {
        0
    } else {
        let (bytes, [before, after]) = bytes_of(text, &bits);
        count_ones(bytes) - count_ones(&[bytes[0] & before, bytes[bytes.len() - 1] & after])
    });
    Ok(())
}

#[multiversion(targets("x86_64+avx2+popcnt"))]
fn count_ones(bytes: &[u8]) -> usize {
    let (words, rest) = bytes.as_chunks();
    let in_words = words.iter().map(|&word| u64::from_ne_bytes(word).count_ones() as usize);
    in_words.sum::<usize>() + rest.iter().map(|byte| byte.count_ones() as usize).sum::<usize>()
}

fn bitpos(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let key = args.bytes()?;
    let skipped = match args.integer()? {
        0 => 0xff,
        1 => 0,
        _ => return Err(Error::new("ERR The bit argument must be 1 or 0.")),
    };
    if args.remaining() > 3 {
        return Err(Error::SYNTAX);
    }
    let first = args.next().map_or(Ok(0), crate::args::integer)?;
    let (last, unit_bits) = (args.next(), Span::unit(args)?);
    let span = Span { first, last: last.map(crate::args::integer).transpose()?, unit_bits };
    let entry = db.read(key);
    let position = match entry.string()? {
        None => (skipped != 0).then_some(0),
        Some(text) => {
            Some(span.bits(text.len())).filter(|bits| !bits.is_empty()).and_then(|bits| {
                first_unlike(&text, &bits, skipped)
                    .or((skipped != 0 && last.is_none()).then_some(bits.end))
            })
        }
    };
    reply.integer(position.map_or(-1, |position| position as i64));
    Ok(())
}

/// The first of `bits` that differs from those of `skipped`, which is all zeros or all ones.
fn first_unlike(text: &[u8], bits: &Range<usize>, skipped: u8) -> Option<usize> {
    const BLOCK_BYTES: usize = 64;
    let (bytes, [before, _]) = bytes_of(text, bits);
    let (index, unlike) = match (bytes[0] ^ skipped) & !before {
        0 => {
            let blocks = bytes[1..].as_chunks::<BLOCK_BYTES>().0;
            let is_blank =
                |block: &&[u8; BLOCK_BYTES]| block.iter().fold(0, |any, b| any | b ^ skipped) == 0;
            let blank_blocks = blocks.iter().take_while(is_blank).count();
            let index =
                (1 + blank_blocks * BLOCK_BYTES..bytes.len()).find(|&at| bytes[at] != skipped)?;
            (index, bytes[index] ^ skipped)
        }
        unlike => (0, unlike),
    };
    Some((bits.start / 8 + index) * 8 + unlike.leading_zeros() as usize)
        .filter(|&found| found < bits.end)
}

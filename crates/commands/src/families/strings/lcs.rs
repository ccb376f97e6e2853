//! The longest common subsequence of two strings.

use keyspace::Db;
use resp::{MAX_BULK_BYTES, Reply};

use crate::command::commands;
use crate::key_spec::key;
use crate::{Args, Error, Result};

commands! {
    /// Finds the longest sequence of bytes that two strings both contain, in order.
    "lcs" "key1 key2 [LEN] [IDX] [MINMATCHLEN length] [WITHMATCHLEN]" {
        arity: -3,
        flags: [Readonly, Bulky],
        keys: [key(1, "RO access"), key(2, "RO access")],
        run: Data(lcs),
    }
}

/// The most pairs of bytes that are compared, as in Redis.
const MAX_CELLS: usize = MAX_BULK_BYTES / size_of::<u32>();

/// Bytes that stand together in both strings.
struct Run {
    starts: [usize; 2],
    length: usize,
}

fn lcs(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let mut read = |key| match db.read(key).string() {
        Ok(text) => Ok(text.map_or_else(Vec::new, |text| text.to_vec())),
        Err(_) => Err(Error::new("ERR The specified keys must contain string values")),
    };
    let (a, b) = (read(args.bytes()?)?, read(args.bytes()?)?);
    let (mut wants_length, mut wants_runs, mut with_lengths, mut shortest) =
        (false, false, false, 0);
    while args.remaining() > 0 {
        if args.flag("LEN") {
            wants_length = true;
        } else if args.flag("IDX") {
            wants_runs = true;
        } else if args.flag("WITHMATCHLEN") {
            with_lengths = true;
        } else if args.option("MINMATCHLEN", 1) {
            shortest = args.integer()?.max(0) as usize;
        } else {
            return Err(Error::SYNTAX);
        }
    }
    if wants_length && wants_runs {
        return Err(Error::new(
            "ERR If you want both the length and indexes, please just use IDX.",
        ));
    } else if (a.len() + 1) * (b.len() + 1) > MAX_CELLS {
        let text = "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len";
        return Err(Error::new(text));
    }

    let mut runs = common_runs(&a, &b);
    let total = runs.iter().map(|run| run.length).sum();
    if wants_length {
        reply.count(total);
    } else if wants_runs {
        runs.retain(|run| run.length >= shortest);
        reply.map(2);
        reply.bulk("matches");
        reply.array(runs.len());
        runs.iter().for_each(|run| reply_run(reply, run, with_lengths));
        reply.bulk("len");
        reply.count(total);
    } else {
        let pieces = runs.iter().rev().map(|run| &a[run.starts[0]..][..run.length]);
        reply.bulk(pieces.collect::<Vec<_>>().concat());
    }
    Ok(())
}

fn reply_run(reply: &mut Reply, run: &Run, with_length: bool) {
    reply.array(2 + usize::from(with_length));
    for start in run.starts {
        reply.array(2);
        reply.count(start);
        reply.count(start + run.length - 1);
    }
    if with_length {
        reply.count(run.length);
    }
}

/// The runs of one longest common subsequence, last first.
///
/// This is the bit-parallel form of the usual table. Bit `j` of row `i` is clear where the first
/// `i` bytes of `a` have more in common with `b[..=j]` than with `b[..j]`.
fn common_runs(a: &[u8], b: &[u8]) -> Vec<Run> {
    if a.is_empty() || b.is_empty() {
        return Vec::new();
    }
    let width = b.len().div_ceil(64);
    let mut places = vec![Vec::new(); 256];
    a.iter().for_each(|&byte| places[usize::from(byte)].resize(width, 0u64));
    for (j, &byte) in b.iter().enumerate() {
        if let Some(word) = places[usize::from(byte)].get_mut(j / 64) {
            *word |= 1 << (j % 64);
        }
    }
    let mut rows = vec![u64::MAX; width];
    for &byte in a {
        let mut carry = false;
        for &place in &places[usize::from(byte)] {
            let above = rows[rows.len() - width];
            let sum;
            (sum, carry) = above.carrying_add(above & place, carry);
            rows.push(sum | above & !place);
        }
    }

    let (mut i, mut j, mut runs) = (a.len(), b.len(), Vec::<Run>::new());
    while i > 0 && j > 0 {
        if a[i - 1] == b[j - 1] {
            let length = runs.pop_if(|run| run.starts == [i, j]).map_or(0, |run| run.length);
            (i, j) = (i - 1, j - 1);
            runs.push(Run { starts: [i, j], length: length + 1 });
        } else if rows[i * width + (j - 1) / 64] >> ((j - 1) % 64) & 1 == 0 {
            i -= 1;
        } else {
            j -= 1;
        }
    }
    runs
}

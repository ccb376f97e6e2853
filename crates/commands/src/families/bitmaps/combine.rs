//! BITOP.

use keyspace::Db;
use multiversion::multiversion;
use resp::Reply;

use crate::command::commands;
use crate::key_spec::key;
use crate::{Args, Error, Find, KeySpec, Result};

commands! {
    /// Combines strings bit by bit, stores the result and returns its length. DIFF keeps the bits of
    /// the first that no other has, DIFF1 the reverse, ANDOR those that another has too, and ONE
    /// those that exactly one string has.
    "bitop" "<AND | OR | XOR | NOT | DIFF | DIFF1 | ANDOR | ONE> destination key..." {
        arity: -4,
        flags: [Write, DenyOom],
        keys: [key(2, "OW update"), KeySpec { find: Find::Rest { first: 3, step: 1 }, access: "RO access" }],
        run: Data(bitop),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    And,
    Or,
    Xor,
    Not,
    Diff,
    Diff1,
    AndOr,
    One,
}

use Operation::*;

const OPERATIONS: &[(&str, Operation)] = &[
    ("AND", And),
    ("OR", Or),
    ("XOR", Xor),
    ("NOT", Not),
    ("DIFF", Diff),
    ("DIFF1", Diff1),
    ("ANDOR", AndOr),
    ("ONE", One),
];

fn bitop(db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let name = args.peek().unwrap_or_default();
    let (operation, destination) = (args.choice(OPERATIONS).ok_or(Error::SYNTAX)?, args.bytes()?);
    let (sources, weighs_first) = (args.rest(), matches!(operation, Diff | Diff1 | AndOr));
    if operation == Not && sources.len() != 1 {
        return Err(Error::new("ERR BITOP NOT must be called with a single source key."));
    } else if weighs_first && sources.len() < 2 {
        let template = "ERR BITOP {} must be called with at least two source keys.";
        return Err(Error::quoting(template, &[&name.to_ascii_uppercase()]));
    }
    let mut length = 0;
    for key in sources {
        length = length.max(db.read(key).string()?.map_or(0, |text| text.len()));
    }
    // The first comes last if it is weighed against the union of the others.
    let first = sources.slice(0..weighs_first.into()).iter().map(|key| (key, operation));
    let others = sources.skip(weighs_first.into()).iter().zip(0..);
    let others = others.map(|(key, n)| {
        (key, if weighs_first || n == 0 && operation != Not { Or } else { operation })
    });
    let (mut result, mut repeated) =
        (vec![0; length], vec![0; if operation == One { length } else { 0 }]);
    for (key, operation) in others.chain(first) {
        let entry = db.entry(key);
        fold(operation, &mut result, &mut repeated, entry.string()?.as_deref().unwrap_or_default());
    }
    let mut entry = db.entry(destination);
    if length > 0 {
        entry.set_owned(result);
    } else {
        entry.delete();
    }
    reply.count(length);
    Ok(())
}

/// Folds one string, padded with zeros, into the result. `repeated` has the bits seen twice.
#[multiversion(targets("x86_64+avx2"))]
fn fold(operation: Operation, result: &mut [u8], repeated: &mut [u8], text: &[u8]) {
    let (over, beyond) = result.split_at_mut(text.len());
    let pairs = over.iter_mut().zip(text);
    match operation {
        And | AndOr => pairs.for_each(|(bits, new)| *bits &= new),
        Or => pairs.for_each(|(bits, new)| *bits |= new),
        Xor => pairs.for_each(|(bits, new)| *bits ^= new),
        Not | Diff => {
            pairs.for_each(|(bits, new)| *bits = if operation == Not { !new } else { new & !*bits })
        }
        Diff1 => pairs.for_each(|(bits, new)| *bits &= !new),
        One => pairs.zip(repeated).for_each(|((bits, new), repeated)| {
            *repeated |= *bits & new;
            *bits = (*bits | new) & !*repeated;
        }),
    }
    if matches!(operation, And | AndOr | Diff) {
        beyond.fill(0);
    }
}

//! Splits an append-only file into commands. Those of a transaction count only once its EXEC does.

use std::io::Read;

use anyhow::{Context, Result, anyhow, bail, ensure};
use resp::{RequestParser, Words, WordsBuf};

const READ_BYTES: u64 = 256 << 10;
/// Room for the longest request that Redis takes by default.
const MAX_COMMAND_BYTES: usize = 1 << 30;
/// How much of a failed command its message repeats.
const QUOTED_WORDS: usize = 3;
const QUOTED_WORD_BYTES: usize = 64;

struct Transaction {
    offset: u64,
    commands: Vec<(u64, WordsBuf)>,
}

/// `source` starts at `offset` of its file. Returns the offset of an unfinished end, which is not
/// run.
pub(crate) fn read(
    mut source: impl Read,
    mut offset: u64,
    mut run: impl FnMut(Words) -> Result<()>,
) -> Result<Option<u64>> {
    let (mut parser, mut buffer, mut open) = (RequestParser::default(), Vec::new(), None);
    while source.by_ref().take(READ_BYTES).read_to_end(&mut buffer)? > 0 {
        let mut rest = &buffer[..];
        loop {
            let mut taken = 0;
            match rest.first() {
                None => {}
                // An annotation, such as a timestamp.
                Some(b'#') => {
                    taken = rest.iter().position(|&b| b == b'\n').map_or(0, |end| end + 1)
                }
                Some(b'*') => {
                    let damaged =
                        |error| anyhow!("at offset {offset}: the data is damaged: {error}");
                    for request in parser.parse(rest).map_err(damaged)? {
                        take(request.words, offset + taken as u64, &mut open, &mut run)?;
                        taken += request.bytes;
                    }
                }
                Some(_) => bail!("at offset {offset}: this is neither RDB data nor a command"),
            }
            if taken == 0 {
                break;
            }
            (rest, offset) = (&rest[taken..], offset + taken as u64);
        }
        ensure!(rest.len() <= MAX_COMMAND_BYTES, "at offset {offset}: the command is too long");
        buffer.drain(..buffer.len() - rest.len());
    }
    Ok(open.map(|open| open.offset).or((!buffer.is_empty()).then_some(offset)))
}

fn take(
    words: Words,
    offset: u64,
    open: &mut Option<Transaction>,
    run: &mut impl FnMut(Words) -> Result<()>,
) -> Result<()> {
    ensure!(!words.is_empty(), "at offset {offset}: the command is empty");
    let is = |name: &[u8]| words.len() == 1 && words.at(0).eq_ignore_ascii_case(name);
    let mut run =
        |words, offset| run(words).with_context(|| format!("at offset {offset}: {}", quote(words)));
    match open {
        None if is(b"MULTI") => *open = Some(Transaction { offset, commands: Vec::new() }),
        None => run(words, offset)?,
        Some(Transaction { commands, .. }) if is(b"EXEC") => {
            commands.iter().try_for_each(|(offset, command)| run(command.words(), *offset))?;
            *open = None;
        }
        Some(Transaction { commands, .. }) => {
            commands.push_mut((offset, WordsBuf::default())).1.extend(words);
        }
    }
    Ok(())
}

fn quote(words: Words) -> String {
    let quote = |word: &[u8]| word[..word.len().min(QUOTED_WORD_BYTES)].escape_ascii().to_string();
    let more = (words.len() > QUOTED_WORDS).then(|| "...".into());
    words.iter().take(QUOTED_WORDS).map(quote).chain(more).collect::<Vec<_>>().join(" ")
}

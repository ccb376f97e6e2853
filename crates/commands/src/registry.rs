//! Finds the declaration for a request.

use std::sync::LazyLock;

use resp::Words;

use crate::args::is;
use crate::families::{FAMILIES, Family, help};
use crate::{Args, Command, Error, Find, Flag, KeyRange, Merge, Result, Run};

const INDEX_SLOTS: usize = 1024;
/// How much of a client's text an error repeats.
const QUOTED_BYTES: usize = 128;

static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::build);

/// A declaration, with what follows from it.
pub struct Registered {
    pub command: &'static Command,
    pub family: &'static Family,
    pub subcommands: Vec<Registered>,
    /// The position of the only key, for the commands that need exactly one and nothing else.
    pub only_key: Option<usize>,
    pub is_bulky: bool,
    pub is_write: bool,
    pub may_write: bool,
    pub nests: bool,
    /// It waits whenever it finds nothing, rather than only if an option says so.
    pub always_waits: bool,
    name_words: usize,
}

impl Registered {
    fn new(command: &'static Command, family: &'static Family) -> Self {
        let (may_write, nests) =
            (command.has(Flag::MayWrite), matches!(command.run, Run::Nesting(_)));
        let is_plain =
            matches!(command.run, Run::Data(_)) && !may_write && !command.has(Flag::AnyKey);
        let only_key = match command.keys {
            [only] if let (Find::At(position), true) = (only.find, is_plain) => Some(position),
            _ => None,
        };
        let name_words = command.name.split('|').count();
        let (is_bulky, is_write) = (command.has(Flag::Bulky), command.has(Flag::Write));
        let reads_streams =
            command.keys.iter().any(|spec| matches!(spec.find, Find::Streams { .. }));
        let always_waits = command.has(Flag::Blocking) && !reads_streams;
        Self {
            command,
            family,
            subcommands: Vec::new(),
            only_key,
            is_bulky,
            is_write,
            may_write,
            nests,
            always_waits,
            name_words,
        }
    }

    #[inline]
    pub fn args<'a>(&self, request: Words<'a>) -> Args<'a> {
        Args::new(request, self.name_words)
    }

    /// The keys of each spec that the request satisfies.
    #[inline]
    pub fn key_ranges(&self, request: Words) -> impl Iterator<Item = KeyRange> {
        self.command.keys.iter().filter_map(move |spec| spec.find.locate(request))
    }

    pub fn subcommand(&self, name: &[u8]) -> Option<&Registered> {
        let prefix = self.command.name.len() + 1;
        self.subcommands.iter().find(|sub| is(name, &sub.command.name[prefix..]))
    }

    /// The ACL category that the command has from its family. Pure containers have none.
    pub fn category(&self) -> Option<&'static str> {
        self.family.category.filter(|_| !matches!(self.command.run, Run::Container))
    }

    /// How a cluster client should spread the command over nodes, and merge their replies.
    pub fn tips(&self) -> &'static [&'static str] {
        match self.command.split {
            Some(Merge::Sum) => &["request_policy:multi_shard", "response_policy:agg_sum"],
            Some(Merge::AllOk) => &["request_policy:multi_shard", "response_policy:all_succeeded"],
            Some(Merge::Concat) => &["request_policy:multi_shard"],
            Some(Merge::Pairs) | None => self.command.tips,
        }
    }

    /// This command and its subcommands.
    pub fn with_subcommands(&self) -> impl Iterator<Item = &Registered> {
        std::iter::once(self).chain(&self.subcommands)
    }
}

pub struct Registry {
    commands: Vec<Registered>,
    /// Open addressing. A position in `commands`, or out of its range where empty.
    index: [u16; INDEX_SLOTS],
    /// The [`fingerprint`] of the name in each slot of the index, if only that name has it.
    fingerprints: [u64; INDEX_SLOTS],
}

impl Registry {
    #[inline]
    pub fn get() -> &'static Self {
        &REGISTRY
    }

    fn build() -> Self {
        let mut commands: Vec<Registered> = Vec::new();
        for family in FAMILIES {
            for command in family.commands.iter().copied().flatten() {
                let container = command.name.split_once('|').map(|(container, _)| {
                    let found = commands.iter().position(|other| other.command.name == container);
                    found.expect("a container is declared before its subcommands")
                });
                let list = match container {
                    Some(position) => &mut commands[position].subcommands,
                    None => &mut commands,
                };
                list.push(Registered::new(command, family));
            }
        }
        let (mut index, mut fingerprints) = ([u16::MAX; INDEX_SLOTS], [0; INDEX_SLOTS]);
        for (position, registered) in commands.iter_mut().enumerate() {
            let name = registered.command.name;
            if !registered.subcommands.is_empty() {
                registered
                    .subcommands
                    .push(Registered::new(help::declare(name), registered.family));
            }
            let mut slots =
                (0..INDEX_SLOTS).map(|step| (home_slot(name.as_bytes()) + step) % INDEX_SLOTS);
            let free = slots.find(|&slot| index[slot] == u16::MAX);
            let free = free.expect("room in the index");
            index[free] = position as u16;
            if (3..8).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_lowercase()) {
                fingerprints[free] = fingerprint(name.as_bytes());
            }
        }
        Self { commands, index, fingerprints }
    }

    /// The top-level commands, in order of declaration.
    pub fn commands(&self) -> &[Registered] {
        &self.commands
    }

    #[inline(always)]
    pub fn find(&self, name: &[u8]) -> Option<&Registered> {
        let (mut slot, print) = (home_slot(name), fingerprint(name));
        loop {
            let candidate = self.commands.get(usize::from(self.index[slot % INDEX_SLOTS]))?;
            let known = self.fingerprints[slot % INDEX_SLOTS];
            if known == print || known == 0 && is(name, candidate.command.name) {
                return Some(candidate);
            }
            slot += 1;
        }
    }

    /// The command or subcommand that a request names, if its arity fits.
    #[inline]
    pub fn resolve(&self, request: Words) -> Result<&Registered> {
        let found = self.named_by(request)?;
        let fits = found.command.accepts(request.len());
        if fits { Ok(found) } else { Err(Error::wrong_arity(found.command.name)) }
    }

    #[inline]
    pub fn named_by(&self, request: Words) -> Result<&Registered> {
        let found = self.find(request.at(0)).ok_or_else(|| unknown_command(request))?;
        if found.subcommands.is_empty() || request.len() == 1 {
            return Ok(found);
        }
        found.subcommand(request.at(1)).ok_or_else(|| {
            let words =
                [quotable(request.at(1), QUOTED_BYTES), &request.at(0).to_ascii_uppercase()];
            Error::quoting("ERR unknown subcommand '{}'. Try {} HELP.", &words)
        })
    }
}

/// A name's length and first seven bytes, with letters in lower case. It is never 0.
#[inline(always)]
fn fingerprint(name: &[u8]) -> u64 {
    let head = &name[..name.len().min(7)];
    let bytes = match (head.first_chunk(), head.last_chunk(), head) {
        (Some(&first), Some(&last), _) => {
            u64::from(u32::from_le_bytes(first))
                | u64::from(u32::from_le_bytes(last)) << (8 * (head.len() - 4))
        }
        (.., &[a, b, c]) => u32::from_le_bytes([a, b, c, 0]).into(),
        _ => 0,
    };
    (name.len().min(u8::MAX.into()) as u64) << 56 | bytes | 0x0020_2020_2020_2020
}

#[inline(always)]
fn home_slot(name: &[u8]) -> usize {
    (fingerprint(name).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - INDEX_SLOTS.ilog2()))
        as usize
}

fn quotable(word: &[u8], max_bytes: usize) -> &[u8] {
    let word = &word[..word.len().min(max_bytes)];
    &word[..memchr::memchr(0, word).unwrap_or(word.len())]
}

#[cold]
fn unknown_command(request: Words) -> Error {
    let name = quotable(request.at(0), QUOTED_BYTES);
    if request.len() == 1 {
        return Error::quoting("ERR unknown command '{}'", &[name]);
    }
    let mut listed = Vec::new();
    for word in request.skip(1) {
        let Some(room @ 1..) = QUOTED_BYTES.checked_sub(listed.len()) else { break };
        listed.extend([b"'", quotable(word, room), b"' "].concat());
    }
    Error::quoting("ERR unknown command '{}', with args beginning with: {}", &[name, &listed])
}

/// The error for options that a subcommand doesn't take.
pub fn subcommand_syntax(request: Words) -> Error {
    let words = [quotable(request.at(1), QUOTED_BYTES), &request.at(0).to_ascii_uppercase()];
    let template = "ERR unknown subcommand or wrong number of arguments for '{}'. Try {} HELP.";
    Error::quoting(template, &words)
}

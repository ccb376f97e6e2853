//! Runs logged commands through the ordinary handlers, with the liberties that Redis takes when it
//! loads its own log.

use anyhow::{Context, Result, anyhow, bail, ensure};
use commands::{Args, Registered, Registry, Run, Runtime, content_digest};
use keyspace::{DATABASE_COUNT, Db, Entry, Keyspace, Millis, StreamEffect, TokenEffect};
use resp::{Reply, Words, WordsBuf, parse_integer};
use stream::{EntryId, Token};

/// A time before every deadline.
const DAWN: Millis = 0;

/// How much of a library's first line a message repeats.
const QUOTED_BYTES: usize = 80;

pub(crate) struct Replayer<'a> {
    shards: &'a mut [Box<Keyspace>],
    db: usize,
    now: Millis,
    reply: Reply,
    /// Made for the first function library.
    runtime: Option<Runtime>,
}

impl<'a> Replayer<'a> {
    pub(crate) fn new(shards: &'a mut [Box<Keyspace>], now: Millis) -> Self {
        Self { shards, db: 0, now, reply: Reply::default(), runtime: None }
    }

    pub(crate) fn run(&mut self, words: Words) -> Result<()> {
        let registry = Registry::get();
        registry.find(words.at(0)).context("this release does not support the command")?;
        let command = registry.resolve(words).map_err(failure)?;
        match command.command.name {
            "select" => {
                let db = parse_integer(words.at(1)).and_then(|db| usize::try_from(db).ok());
                self.db = db.filter(|&db| db < DATABASE_COUNT).context("no such database")?;
                Ok(())
            }
            "xadd" | "xtrim" => self.add_or_trim(command, words),
            // A token may outlive its entry, which the handler wouldn't allow.
            "xidmprecord" => {
                let token = Token { producer: words.at(2), key: words.at(3) };
                self.record(words.at(1), token, words.at(4))
            }
            name if name.starts_with("function|") && command.is_write => {
                let mut db = Db::new(self.shards, self.db, DAWN);
                let runtime = self.runtime.get_or_insert_with(|| Runtime::new(0));
                self.reply.clear();
                runtime
                    .change_libraries(&mut db, command.args(words), &mut self.reply)
                    .map_err(failure)
            }
            _ => self.call(command, words),
        }
    }

    /// Checks and stores a library from an RDB file.
    pub(crate) fn load_library(&mut self, source: &[u8]) -> Result<()> {
        let request = WordsBuf::from_iter([b"FUNCTION", &b"LOAD"[..], source]);
        self.run(request.words()).with_context(|| {
            let first_line = source.iter().take_while(|&&byte| byte != b'\n').take(QUOTED_BYTES);
            let first_line = Vec::from_iter(first_line.copied());
            format!("the function library \"{}\"", first_line.escape_ascii())
        })
    }

    fn call(&mut self, command: &Registered, words: Words) -> Result<()> {
        // Dropping an option may have left too few.
        ensure!(command.command.accepts(words.len()), "the command lacks arguments");
        let (Run::Data(handler), true) =
            (command.command.run, command.is_write || command.may_write)
        else {
            bail!("the command doesn't belong in an append-only file");
        };
        // No key may expire on the way: Redis logs a DEL for each that did. So a command that needs
        // the time gets the latest at which its key was alive.
        let time = match command.only_key.filter(|_| reads_the_clock(command, words)) {
            Some(key) => {
                let deadline = Db::new(self.shards, self.db, DAWN).entry(words.at(key)).deadline();
                self.now.min(deadline.unwrap_or(Millis::MAX))
            }
            None => DAWN,
        };
        self.reply.clear();
        let mut db = Db::new(self.shards, self.db, time);
        handler(&mut db, command.args(words), &mut self.reply).map_err(failure)?;
        db.keyspaces().for_each(|shard| while shard.take_garbage().is_some() {});
        Ok(())
    }

    /// Redis logs forms that no client may send: an exact trim that still has its LIMIT, and a
    /// token beside the ID that its entry was given.
    fn add_or_trim(&mut self, command: &Registered, words: Words) -> Result<()> {
        let (mut args, mut plain, mut idempotence) = (Args::new(words, 2), None, None);
        loop {
            let start = words.len() - args.remaining();
            let is_dropped = if args.option("IDMP", 2) {
                idempotence = args.next().zip(Some(args.next()));
                true
            } else if args.option("IDMPAUTO", 1) {
                idempotence = args.next().zip(Some(None));
                true
            } else if args.option("LIMIT", 1) {
                args.next().is_some()
            } else if args.option("MAXLEN", 1) || args.option("MINID", 1) {
                args.choice(&[("=", ()), ("~", ())]);
                args.next();
                false
            } else if ["NOMKSTREAM", "KEEPREF", "DELREF", "ACKED"].iter().any(|f| args.flag(f)) {
                false
            } else {
                break;
            };
            match &mut plain {
                None if is_dropped => {
                    plain.insert(WordsBuf::default()).extend(words.slice(0..start))
                }
                Some(plain) if !is_dropped => {
                    plain.extend(words.slice(start..words.len() - args.remaining()));
                }
                _ => {}
            }
        }
        let Some(mut plain) = plain else { return self.call(command, words) };
        plain.extend(args.rest());
        let (key, id, fields) = (words.at(1), args.next(), args.rest());
        let Some(((producer, token_key), id)) = idempotence.zip(id) else {
            return self.call(command, plain.words());
        };
        if id == b"*" {
            // Only a retry that added nothing is logged without an ID.
            return self.change_tokens(key, |entry| apply(entry, TokenEffect::CountDuplicate));
        }
        self.call(command, plain.words())?;
        let digest = content_digest(fields);
        self.record(key, Token { producer, key: token_key.unwrap_or(&digest) }, id)
    }

    fn record(&mut self, key: &[u8], token: Token, id: &[u8]) -> Result<()> {
        let id = parse_id(id).context("the entry's ID is malformed")?;
        self.change_tokens(key, |entry| {
            let state = |entry: &Entry| {
                let tokens = entry.stream().ok().flatten().expect("a stream").tokens();
                (tokens.get(token).is_some(), tokens.remembered())
            };
            // A token that comes again had expired in between, which isn't logged.
            while let before @ (true, _) = state(entry) {
                apply(entry, TokenEffect::Expire(id.ms.try_into().unwrap_or(Millis::MAX)));
                if state(entry) == before {
                    return;
                }
            }
            apply(entry, TokenEffect::Record(token, id));
        })
    }

    fn change_tokens(&mut self, key: &[u8], change: impl FnOnce(&mut Entry)) -> Result<()> {
        let mut db = Db::new(self.shards, self.db, DAWN);
        let mut entry = db.entry(key);
        entry.stream().ok().flatten().context("the key holds no stream")?;
        change(&mut entry);
        Ok(())
    }
}

fn apply(entry: &mut Entry, effect: TokenEffect) {
    entry.apply_to_stream(StreamEffect::Tokens(effect));
}

fn parse_id(word: &[u8]) -> Option<EntryId> {
    let (ms, seq) = str::from_utf8(word).ok()?.split_once('-')?;
    Some(EntryId::new(ms.parse().ok()?, seq.parse().ok()?))
}

/// Whether the command notes the time, or counts a deadline from it.
fn reads_the_clock(command: &Registered, words: Words) -> bool {
    let has = |option: &[u8]| words.skip(2).iter().any(|word| word.eq_ignore_ascii_case(option));
    match command.command.name {
        "expire" | "pexpire" | "setex" | "psetex" => true,
        "set" => words.len() > 4 && (has(b"EX") || has(b"PX")) && !has(b"PXAT"),
        "getex" => has(b"EX") || has(b"PX"),
        "restore" => !has(b"ABSTTL"),
        _ => command.family.group == "stream",
    }
}

fn failure(error: commands::Error) -> anyhow::Error {
    anyhow!("{}", String::from_utf8_lossy(error.text()).replace(char::is_control, " "))
}

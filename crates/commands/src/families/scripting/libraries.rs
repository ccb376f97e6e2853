//! FUNCTION: the libraries that FCALL calls into.

use std::collections::{BTreeMap, HashSet};

use keyspace::Db;
use rdb::payload::{Payload, dump_libraries};
use resp::Reply;
use scripting::{Function, Library};

use super::running;
use super::runtime::Runtime;
use super::{ONE_MUST_SUCCEED, flush_mode, log};
use crate::args::is;
use crate::command::{ALL_MUST_SUCCEED, CLIENT_MERGES, ON_ALL_PRIMARIES, commands};
use crate::registry::subcommand_syntax;
use crate::{Args, Error, Node, Result, Runaway, glob};

commands! {
    /// Manages the libraries of Lua functions.
    "function" "" { arity: -2, flags: [], run: Container }

    /// Stores a library, whose code registers functions, and returns its name.
    "function|load" "[REPLACE] code" {
        arity: -3,
        flags: [Write, DenyOom, NoScript],
        tips: [ON_ALL_PRIMARIES, ALL_MUST_SUCCEED],
        run: Node(change),
    }

    /// Removes a library with its functions.
    "function|delete" "library" {
        arity: 3,
        flags: [Write, NoScript],
        tips: [ON_ALL_PRIMARIES, ALL_MUST_SUCCEED],
        run: Node(change),
    }

    /// Removes every library.
    "function|flush" "[ASYNC | SYNC]" {
        arity: -2,
        flags: [Write, NoScript],
        tips: [ON_ALL_PRIMARIES, ALL_MUST_SUCCEED],
        run: Node(change),
    }

    /// Stores the libraries in what FUNCTION DUMP returned: all of them, or none.
    "function|restore" "payload [FLUSH | APPEND | REPLACE]" {
        arity: -3,
        flags: [Write, DenyOom, NoScript],
        tips: [ON_ALL_PRIMARIES, ALL_MUST_SUCCEED],
        run: Node(change),
    }

    /// Returns every library in a form that FUNCTION RESTORE takes, here or in Redis.
    "function|dump" "" { arity: 2, flags: [NoScript, Bulky], run: Data(dump) }

    /// Describes the libraries and their functions.
    "function|list" "[LIBRARYNAME pattern] [WITHCODE]" {
        arity: -2, flags: [NoScript, Bulky], run: Node(list)
    }

    /// Stops the function that keeps the node busy, unless it has written.
    "function|kill" "" {
        arity: 2,
        flags: [NoScript, AllowBusy],
        tips: [ON_ALL_PRIMARIES, ONE_MUST_SUCCEED],
        run: Session(|node, _, _, reply| running::kill(node, Runaway::Function, reply)),
    }

    /// Describes the function that keeps the node busy, and counts libraries and functions.
    "function|stats" "" {
        arity: 2,
        flags: [NoScript, AllowBusy],
        tips: [ON_ALL_PRIMARIES, CLIENT_MERGES],
        run: Session(running::stats),
    }
}

/// What happens to the libraries that are there when others arrive.
#[derive(Clone, Copy, PartialEq)]
enum Policy {
    Append,
    Replace,
    Flush,
}

fn change(node: &Node, db: &mut Db, args: Args, reply: &mut Reply) -> Result {
    node.scripts.with_runtime(db, |runtime, db| {
        runtime.change_libraries(db, args, reply)?;
        runtime.follow(db.libraries());
        node.scripts.count_libraries(runtime);
        Ok(())
    })
}

impl Runtime {
    /// Runs one of FUNCTION's subcommands that write. `db` holds every shard.
    pub fn change_libraries(&mut self, db: &mut Db, args: Args, reply: &mut Reply) -> Result {
        match args.request().at(1) {
            name if is(name, "LOAD") => return self.load(db, args, reply),
            name if is(name, "RESTORE") => self.restore(db, args)?,
            name if is(name, "DELETE") => delete(db, args.rest().at(0))?,
            _ if args.remaining() > 1 => return Err(subcommand_syntax(args.request())),
            _ => {
                flush_mode(args, "ERR FUNCTION FLUSH only supports SYNC|ASYNC option")?;
                flush(db);
            }
        }
        reply.ok();
        Ok(())
    }

    fn load(&mut self, db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
        let mut policy = Policy::Append;
        while args.remaining() > 1 {
            if !args.flag("REPLACE") {
                return Err(Error::quoting("ERR Unknown option given: {}", &[args.bytes()?]));
            }
            policy = Policy::Replace;
        }
        let source = args.bytes()?;
        let name = Library::name_in(source)?;
        if policy == Policy::Append && db.libraries().contains_key(name.as_bytes()) {
            return Err(format!("ERR Library '{name}' already exists").into());
        }
        self.add(db, &[source], policy)?;
        reply.bulk(name);
        Ok(())
    }

    fn restore(&mut self, db: &mut Db, mut args: Args) -> Result {
        if args.remaining() > 2 {
            return Err(subcommand_syntax(args.request()));
        }
        let payload = args.bytes()?;
        let policies =
            [("APPEND", Policy::Append), ("REPLACE", Policy::Replace), ("FLUSH", Policy::Flush)];
        let policy = args.choice(&policies).unwrap_or(Policy::Append);
        if args.remaining() > 0 {
            return Err(Error::new(
                "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.",
            ));
        }
        let payload = Payload::verify(payload)
            .ok_or(Error::new("ERR DUMP payload version or checksum are wrong"))?;
        let sources = payload.libraries().map_err(|reason| format!("ERR {reason}"))?;
        self.add(db, &Vec::from_iter(sources.iter().map(Vec::as_slice)), policy)
    }

    /// Stores all of these libraries, or none.
    fn add(&mut self, db: &mut Db, sources: &[&[u8]], policy: Policy) -> Result {
        self.follow(db.libraries());
        let mut arrivals = BTreeMap::new();
        for &source in sources {
            let library = self.interpreter.inspect_library(source, &mut log)?;
            if let Some((Library { name, .. }, _)) =
                arrivals.insert(library.name.clone(), (library, source))
            {
                return Err(format!("ERR Library '{name}' already exists").into());
            }
        }
        let folded = |function: &Function| function.name.to_ascii_lowercase();
        let mut taken = HashSet::new();
        for (library, _) in self.interpreter.libraries().filter(|_| policy != Policy::Flush) {
            if !arrivals.contains_key(&library.name) {
                taken.extend(library.functions.iter().map(folded));
            } else if policy == Policy::Append {
                return Err(format!("ERR Library {} already exists", library.name).into());
            }
        }
        for (Library { functions, .. }, _) in arrivals.values() {
            if let Some(taken) = functions.iter().find(|f| taken.contains(&folded(f))) {
                return Err(format!("ERR Function {} already exists", taken.name).into());
            }
            taken.extend(functions.iter().map(folded));
        }
        if policy == Policy::Flush {
            flush(db);
        }
        arrivals.iter().for_each(|(name, (_, code))| db.set_library(name.as_bytes(), Some(code)));
        Ok(())
    }
}

fn delete(db: &mut Db, name: &[u8]) -> Result {
    if !db.libraries().contains_key(name) {
        return Err(Error::new("ERR Library not found"));
    }
    db.set_library(name, None);
    Ok(())
}

fn flush(db: &mut Db) {
    db.libraries().clone().keys().for_each(|name| db.set_library(name, None));
}

fn dump(db: &mut Db, _: Args, reply: &mut Reply) -> Result {
    reply.bulk(dump_libraries(db.libraries()));
    Ok(())
}

fn list(node: &Node, db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (mut with_code, mut pattern) = (false, None);
    while let Some(word) = args.next() {
        if !with_code && is(word, "WITHCODE") {
            with_code = true;
        } else if pattern.is_none() && is(word, "LIBRARYNAME") {
            let given = args.next().ok_or(Error::new("ERR library name argument was not given"))?;
            pattern = Some(given.to_ascii_lowercase());
        } else {
            return Err(Error::quoting("ERR Unknown argument {}", &[word]));
        }
    }
    let is_wanted = |library: &Library| {
        let name = library.name.to_ascii_lowercase();
        pattern.as_ref().is_none_or(|pattern| glob::matches(pattern, name.as_bytes()))
    };
    node.scripts.with_runtime(db, |runtime, db| {
        runtime.follow(db.libraries());
        let wanted = Vec::from_iter(runtime.interpreter.libraries().filter(|l| is_wanted(l.0)));
        reply.array(wanted.len());
        for (library, source) in wanted {
            describe(library, with_code.then_some(source), reply);
        }
    });
    Ok(())
}

fn describe(library: &Library, source: Option<&[u8]>, reply: &mut Reply) {
    reply.map(3 + usize::from(source.is_some()));
    let words = ["library_name", &library.name, "engine", "LUA", "functions"];
    words.into_iter().for_each(|word| reply.bulk(word));
    reply.array(library.functions.len());
    for function in &library.functions {
        reply.map(3);
        ["name", &function.name, "description"].into_iter().for_each(|word| reply.bulk(word));
        match &function.description {
            Some(description) => reply.bulk(description),
            None => reply.null(),
        }
        reply.bulk("flags");
        reply.set(function.flags.names().count());
        function.flags.names().for_each(|name| reply.status(name));
    }
    if let Some(source) = source {
        reply.bulk("library_code");
        reply.bulk(source);
    }
}

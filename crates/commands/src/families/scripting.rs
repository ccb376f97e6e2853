//! Lua: EVAL, FCALL, and the scripts and libraries that they run.

mod execution;
mod libraries;
mod running;
mod runtime;

use keyspace::Db;
use resp::{Reply, Words};
use scripting::{LogLevel, Sha};

pub use runtime::{Runtime, Scripts};

use crate::command::{ALL_MUST_SUCCEED, ON_ALL_NODES, ON_ALL_PRIMARIES, commands};
use crate::key_spec::counted;
use crate::{Args, Command, Context, Error, Node, Result, Runaway, Session};
use execution::{Access, Request};

pub const ALL: &[&[Command]] = &[COMMANDS, libraries::COMMANDS];

const ONE_MUST_SUCCEED: &str = "response_policy:one_succeeded";
const NO_SUCH_SCRIPT: Error = Error::new("NOSCRIPT No matching script. Please use EVAL.");

/// How much of a script's message goes to the log.
const LOGGED_BYTES: usize = 1024;

commands! {
    /// Runs a Lua script as one atomic step, and caches it for EVALSHA.
    "eval" "script numkeys [key...] [argument...]" {
        arity: -3,
        flags: [NoScript, Stale, SkipMonitor, NoMandatoryKeys, AnyKey, MayWrite],
        keys: [counted(2, "RW access update")],
        run: Nesting(|context, args, reply| eval(context, args, Access::Write, reply)),
    }

    /// Runs a script that may not write.
    "eval_ro" "script numkeys [key...] [argument...]" {
        arity: -3,
        flags: [Readonly, NoScript, Stale, SkipMonitor, NoMandatoryKeys, AnyKey],
        keys: [counted(2, "RO access")],
        run: Nesting(|context, args, reply| eval(context, args, Access::Read, reply)),
    }

    /// Runs the cached script that has this SHA-1 digest.
    "evalsha" "sha1 numkeys [key...] [argument...]" {
        arity: -3,
        flags: [NoScript, Stale, SkipMonitor, NoMandatoryKeys, AnyKey, MayWrite],
        keys: [counted(2, "RW access update")],
        run: Nesting(|context, args, reply| evalsha(context, args, Access::Write, reply)),
    }

    /// Runs a cached script that may not write.
    "evalsha_ro" "sha1 numkeys [key...] [argument...]" {
        arity: -3,
        flags: [Readonly, NoScript, Stale, SkipMonitor, NoMandatoryKeys, AnyKey],
        keys: [counted(2, "RO access")],
        run: Nesting(|context, args, reply| evalsha(context, args, Access::Read, reply)),
    }

    /// Calls a library's function as one atomic step.
    "fcall" "function numkeys [key...] [argument...]" {
        arity: -3,
        flags: [NoScript, Stale, SkipMonitor, NoMandatoryKeys, AnyKey, MayWrite],
        keys: [counted(2, "RW access update")],
        run: Nesting(|context, args, reply| fcall(context, args, Access::Write, reply)),
    }

    /// Calls a function that has the `no-writes` flag.
    "fcall_ro" "function numkeys [key...] [argument...]" {
        arity: -3,
        flags: [Readonly, NoScript, Stale, SkipMonitor, NoMandatoryKeys, AnyKey],
        keys: [counted(2, "RO access")],
        run: Nesting(|context, args, reply| fcall(context, args, Access::Read, reply)),
    }

    /// Manages the cache of Lua scripts.
    "script" "" { arity: -2, flags: [], run: Container }

    /// Caches a script until the next flush or restart, and returns its SHA-1 digest.
    "script|load" "script" {
        arity: 3, flags: [NoScript, Stale], tips: [ON_ALL_NODES, ALL_MUST_SUCCEED], run: Node(load)
    }

    /// Tells for each digest whether its script is cached.
    "script|exists" "sha1..." {
        arity: -3,
        flags: [NoScript],
        tips: [ON_ALL_PRIMARIES, "response_policy:agg_logical_and"],
        run: Node(exists),
    }

    /// Empties the cache.
    "script|flush" "[ASYNC | SYNC]" {
        arity: -2, flags: [NoScript], tips: [ON_ALL_NODES, ALL_MUST_SUCCEED], run: Node(flush)
    }

    /// Stops the script that keeps the node busy, unless it has written.
    "script|kill" "" {
        arity: 2,
        flags: [NoScript, AllowBusy],
        tips: [ON_ALL_PRIMARIES, ONE_MUST_SUCCEED],
        run: Session(|node, _, _, reply| running::kill(node, Runaway::Script, reply)),
    }

    /// Confirms that scripts run without a debugger, which is the only mode.
    "script|debug" "NO" { arity: 3, flags: [NoScript], run: Session(debug) }
}

impl From<scripting::Error> for Error {
    fn from(error: scripting::Error) -> Self {
        Self::quoting("{}", &[&error.0])
    }
}

/// Divides what follows the count into keys and arguments.
fn split_keys<'a>(mut args: Args<'a>, not_a_count: &'static str) -> Result<[Words<'a>; 2]> {
    let count = usize::try_from(args.integer_or(not_a_count)?)
        .map_err(|_| Error::new("ERR Number of keys can't be negative"))?;
    let too_many = Error::new("ERR Number of keys can't be greater than number of args");
    Ok([args.words(count).ok_or(too_many)?, args.rest()])
}

const NOT_INTEGER: &str = "ERR value is not an integer or out of range";

fn eval(context: &mut Context, mut args: Args, access: Access, reply: &mut Reply) -> Result {
    let source = args.bytes()?;
    let (words, inputs) = (args.request(), split_keys(args, NOT_INTEGER)?);
    with_interpreter(context, |runtime, context| {
        let cache = &context.node.scripts.cache;
        let (sha, invocation) = runtime.interpreter.add_script(cache, source, false)?;
        let request = Request { kind: Runaway::Script, name: sha.as_ref(), words, inputs, access };
        request.run(runtime, invocation, context, reply)
    })
}

fn evalsha(context: &mut Context, mut args: Args, access: Access, reply: &mut Reply) -> Result {
    let sha = Sha::parse(args.bytes()?).ok_or(NO_SUCH_SCRIPT)?;
    let (words, inputs) = (args.request(), split_keys(args, NOT_INTEGER)?);
    with_interpreter(context, |runtime, context| {
        let invocation = runtime.interpreter.script(&context.node.scripts.cache, &sha)?;
        let request = Request { kind: Runaway::Script, name: sha.as_ref(), words, inputs, access };
        request.run(runtime, invocation.ok_or(NO_SUCH_SCRIPT)?, context, reply)
    })
}

fn fcall(context: &mut Context, mut args: Args, access: Access, reply: &mut Reply) -> Result {
    let (words, name) = (args.request(), args.bytes()?);
    with_interpreter(context, |runtime, context| {
        runtime.follow(context.db.libraries());
        let function = runtime.interpreter.function(name);
        let (name, invocation) = function.ok_or(Error::new("ERR Function not found"))?;
        let inputs = split_keys(args, "ERR Bad number of keys provided")?;
        let request = Request { kind: Runaway::Function, name: &name, words, inputs, access };
        request.run(runtime, invocation, context, reply)
    })
}

#[inline]
fn with_interpreter(
    context: &mut Context,
    work: impl FnOnce(&mut Runtime, &mut Context) -> Result,
) -> Result {
    let scripts = &context.node.scripts;
    let mut runtime = scripts.take_runtime(&mut context.db);
    let result = work(&mut runtime, context);
    scripts.return_runtime(&context.db, runtime);
    result
}

fn load(node: &Node, db: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    let (source, scripts) = (args.bytes()?, &node.scripts);
    let add = |runtime: &mut Runtime, _: &mut Db| {
        runtime.interpreter.add_script(&scripts.cache, source, true)
    };
    reply.bulk(scripts.with_runtime(db, add)?.0);
    Ok(())
}

fn exists(node: &Node, _: &mut Db, args: Args, reply: &mut Reply) -> Result {
    reply.array(args.remaining());
    for sha in args.map(Sha::parse) {
        reply.count(sha.is_some_and(|sha| node.scripts.cache.contains(&sha)).into());
    }
    Ok(())
}

fn flush(node: &Node, db: &mut Db, args: Args, reply: &mut Reply) -> Result {
    flush_mode(args, "ERR SCRIPT FLUSH only support SYNC|ASYNC option")?;
    node.scripts.cache.flush();
    // The other interpreters let go of their compiled scripts when they next run one.
    node.scripts.with_runtime(db, |runtime, _| runtime.interpreter.forget_scripts());
    reply.ok();
    Ok(())
}

/// Both modes do the same.
fn flush_mode(mut args: Args, refusal: &'static str) -> Result {
    args.choice(&[("ASYNC", ()), ("SYNC", ())]);
    args.finish().map_err(|_| Error::new(refusal))
}

fn debug(_: &Node, _: &mut Session, mut args: Args, reply: &mut Reply) -> Result {
    match args.choice(&[("NO", false), ("YES", true), ("SYNC", true)]) {
        Some(false) => reply.ok(),
        Some(true) => return Err(Error::new("ERR the Lua debugger is not supported")),
        None => return Err(Error::new("ERR Use SCRIPT DEBUG YES/SYNC/NO")),
    }
    Ok(())
}

fn log(level: LogLevel, text: &[u8]) {
    let text = text[..text.len().min(LOGGED_BYTES)].escape_ascii();
    match level {
        LogLevel::Debug => tracing::trace!("script: {text}"),
        LogLevel::Verbose => tracing::debug!("script: {text}"),
        LogLevel::Notice => tracing::info!("script: {text}"),
        LogLevel::Warning => tracing::warn!("script: {text}"),
    }
}

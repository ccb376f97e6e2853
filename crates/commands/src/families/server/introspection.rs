//! COMMAND: the declarations, in the form that client libraries route by.

use resp::Reply;

use super::syntax;
use crate::args::is;
use crate::command::commands;
use crate::{
    Args, Error, Find, Flag, KeyRange, KeySpec, Node, Registered, Registry, Result, Session, glob,
};

commands! {
    /// Describes all commands, or holds the subcommands that describe some.
    "command" "" { arity: -1, flags: [Loading, Stale], run: Session(info) }

    /// Returns the arity, flags and key positions of the named commands, or of all.
    "command|info" "[command...]" { arity: -2, flags: [Loading, Stale], run: Session(info) }

    /// Returns the summary and arguments of the named commands, or of all.
    "command|docs" "[command...]" { arity: -2, flags: [Loading, Stale], run: Session(docs) }

    /// Counts the commands.
    "command|count" "" { arity: 2, flags: [Loading, Stale], run: Session(count) }

    /// Names the commands and subcommands.
    "command|list" "[FILTERBY <MODULE name | ACLCAT category | PATTERN pattern>]" {
        arity: -2, flags: [Loading, Stale], run: Session(list)
    }

    /// Picks the keys out of a request.
    "command|getkeys" "command [argument...]" {
        arity: -3,
        flags: [Loading, Stale],
        run: Session(|_, _, args, reply| keys(args, reply, false)),
    }

    /// Picks the keys out of a request, with what the command may do to each.
    "command|getkeysandflags" "command [argument...]" {
        arity: -3,
        flags: [Loading, Stale],
        run: Session(|_, _, args, reply| keys(args, reply, true)),
    }
}

const WIRE_FLAGS: &[(Flag, &str)] = &[
    (Flag::Write, "write"),
    (Flag::Readonly, "readonly"),
    (Flag::DenyOom, "denyoom"),
    (Flag::Admin, "admin"),
    (Flag::PubSub, "pubsub"),
    (Flag::NoScript, "noscript"),
    (Flag::Blocking, "blocking"),
    (Flag::Loading, "loading"),
    (Flag::Stale, "stale"),
    (Flag::SkipMonitor, "skip_monitor"),
    (Flag::SkipSlowlog, "skip_slowlog"),
    (Flag::Fast, "fast"),
    (Flag::NoAuth, "no_auth"),
    (Flag::NoMandatoryKeys, "no_mandatory_keys"),
    (Flag::NoAsyncLoading, "no_async_loading"),
    (Flag::NoMulti, "no_multi"),
    (Flag::AllowBusy, "allow_busy"),
];

/// Looks up `name` or `container|name`.
fn named(name: &[u8]) -> Option<&'static Registered> {
    let mut parts = name.splitn(2, |&byte| byte == b'|');
    let found = Registry::get().find(parts.next()?)?;
    parts.next().map_or(Some(found), |subcommand| found.subcommand(subcommand))
}

fn chosen(args: Args) -> Vec<Option<&'static Registered>> {
    match args.remaining() {
        0 => Registry::get().commands().iter().map(Some).collect(),
        _ => args.map(named).collect(),
    }
}

fn categories(registered: &Registered) -> Vec<&'static str> {
    let (has, own) = (|flag| registered.command.has(flag), registered.category());
    let (leading, trailing) = match own {
        Some("@keyspace") => (own, None),
        Some("@connection" | "@transaction" | "@scripting") => (None, own),
        _ => (None, None),
    };
    let in_order = [
        leading,
        (has(Flag::Readonly) && own != Some("@scripting")).then_some("@read"),
        has(Flag::Write).then_some("@write"),
        own.filter(|_| leading.or(trailing).is_none()),
        has(Flag::PubSub).then_some("@pubsub"),
        (has(Flag::Admin) || has(Flag::ForAdmins)).then_some("@admin"),
        Some(if has(Flag::Fast) { "@fast" } else { "@slow" }),
        has(Flag::Blocking).then_some("@blocking"),
        (has(Flag::Admin) || has(Flag::Dangerous)).then_some("@dangerous"),
        trailing,
    ];
    let mut categories: Vec<_> = in_order.into_iter().flatten().collect();
    if has(Flag::ForCollections) {
        categories.splice(1..1, ["@set", "@sortedset", "@list"]);
    }
    categories
}

fn status_set<'a>(reply: &mut Reply, names: impl Iterator<Item = &'a str> + Clone) {
    reply.set(names.clone().count());
    names.for_each(|name| reply.status(name));
}

fn info(_: &Node, _: &mut Session, args: Args, reply: &mut Reply) -> Result {
    let commands = chosen(args);
    reply.array(commands.len());
    for command in commands {
        match command {
            Some(command) => reply_info(reply, command),
            None => reply.null(),
        }
    }
    Ok(())
}

fn reply_info(reply: &mut Reply, registered: &Registered) {
    let command = registered.command;
    let position =
        |spec: &KeySpec| if let Find::At(at) = spec.find { Some(at as i64) } else { None };
    let positions: Option<Vec<_>> = command.keys.iter().map(position).collect();
    let fixed = match (command.keys, positions.as_deref()) {
        (_, Some([])) => Some([0; 3]),
        (_, Some(all @ [first, ..])) => Some([*first, all[all.len() - 1], 1]),
        ([KeySpec { find: Find::Rest { first, step }, .. }], _) => {
            Some([*first as i64, -1, *step as i64])
        }
        (
            [KeySpec { find: Find::At(at), .. }, KeySpec { find: Find::Rest { step: 1, .. }, .. }],
            _,
        ) => Some([*at as i64, -1, 1]),
        ([KeySpec { find: Find::AllButLast, .. }], _) => Some([1, -2, 1]),
        _ => None,
    };
    reply.array(10);
    reply.bulk(command.name);
    reply.integer(command.arity.into());
    let flags = WIRE_FLAGS.iter().filter(|(flag, _)| command.has(*flag)).map(|&(_, name)| name);
    status_set(reply, flags.chain(fixed.is_none().then_some("movablekeys")));
    let leading = command.keys.first().and_then(position).map(|first| [first, first, 1]);
    fixed.or(leading).unwrap_or_default().into_iter().for_each(|number| reply.integer(number));
    status_set(reply, categories(registered).into_iter());
    let tips = registered.tips();
    reply.set(tips.len());
    tips.iter().for_each(|tip| reply.bulk(tip));
    reply.set(command.keys.len());
    command.keys.iter().for_each(|spec| reply_key_spec(reply, spec));
    match registered.subcommands.len() {
        0 => reply.set(0),
        count => reply.array(count),
    }
    registered.subcommands.iter().for_each(|subcommand| reply_info(reply, subcommand));
}

fn reply_key_spec(reply: &mut Reply, spec: &KeySpec) {
    let open = |reply: &mut Reply, name: &str, kind: &str, fields: usize| {
        reply.bulk(name);
        reply.map(2);
        ["type", kind, "spec"].iter().for_each(|word| reply.bulk(word));
        reply.map(fields);
    };
    reply.map(3);
    reply.bulk("flags");
    status_set(reply, spec.access.split(' '));
    let range =
        |last, step, limit| ("range", [("lastkey", last), ("keystep", step), ("limit", limit)]);
    let (begin, (kind, numbers)) = match spec.find {
        Find::At(position) | Find::AfterKeyword { earliest: position, .. } => {
            (position, range(0, 1, 0))
        }
        Find::Rest { first, step } => (first, range(-1, step as i64, 0)),
        Find::SortStore | Find::Unknown => {
            return ["begin_search", "find_keys"]
                .iter()
                .for_each(|name| open(reply, name, "unknown", 0));
        }
        Find::AllButLast => (1, range(-2, 1, 0)),
        Find::Streams { earliest } => (earliest, range(-1, 1, 2)),
        Find::Counted { count_at, step } => {
            (count_at, ("keynum", [("keynumidx", 0), ("firstkey", 1), ("keystep", step as i64)]))
        }
    };
    let keyword = match spec.find {
        Find::Streams { .. } => Some("STREAMS"),
        Find::AfterKeyword { keyword, .. } => Some(keyword),
        _ => None,
    };
    if let Some(keyword) = keyword {
        open(reply, "begin_search", "keyword", 2);
        ["keyword", keyword, "startfrom"].iter().for_each(|word| reply.bulk(word));
    } else {
        open(reply, "begin_search", "index", 1);
        reply.bulk("index");
    }
    reply.count(begin);
    open(reply, "find_keys", kind, numbers.len());
    for (name, number) in numbers {
        reply.bulk(name);
        reply.integer(number);
    }
}

fn docs(_: &Node, _: &mut Session, args: Args, reply: &mut Reply) -> Result {
    reply_docs(reply, &chosen(args).into_iter().flatten().collect::<Vec<_>>());
    Ok(())
}

fn reply_docs(reply: &mut Reply, commands: &[&Registered]) {
    reply.map(commands.len());
    for Registered { command, family, subcommands, .. } in commands {
        let arguments = syntax::parse(command.syntax);
        reply.bulk(command.name);
        reply.map(2 + usize::from(!arguments.is_empty()) + usize::from(!subcommands.is_empty()));
        ["summary", command.summary, "group", family.group]
            .iter()
            .for_each(|word| reply.bulk(word));
        if !arguments.is_empty() {
            let mut specs = 0..command.keys.len();
            reply.bulk("arguments");
            syntax::reply_arguments(reply, &arguments, &mut || specs.next().unwrap_or(0));
        }
        if !subcommands.is_empty() {
            reply.bulk("subcommands");
            reply_docs(reply, &subcommands.iter().collect::<Vec<_>>());
        }
    }
}

fn count(_: &Node, _: &mut Session, _: Args, reply: &mut Reply) -> Result {
    reply.count(Registry::get().commands().len());
    Ok(())
}

fn list(_: &Node, _: &mut Session, mut args: Args, reply: &mut Reply) -> Result {
    let all = Registry::get().commands().iter().flat_map(Registered::with_subcommands);
    let mut commands: Vec<_> = all.collect();
    if args.remaining() == 3 && args.flag("FILTERBY") {
        let (filter, operand) = (args.bytes()?, args.bytes()?.to_ascii_lowercase());
        match filter {
            word if is(word, "MODULE") => commands.clear(),
            word if is(word, "PATTERN") => {
                commands.retain(|found| glob::matches(&operand, found.command.name.as_bytes()));
            }
            word if is(word, "ACLCAT") => {
                commands
                    .retain(|found| categories(found).iter().any(|name| is(&operand, &name[1..])));
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    args.finish()?;
    reply.array(commands.len());
    commands.iter().for_each(|found| reply.bulk(found.command.name));
    Ok(())
}

/// Cluster clients send this before every stream read, so it allocates nothing.
fn keys(args: Args, reply: &mut Reply, with_access: bool) -> Result {
    let request = args.rest();
    let found = Registry::get().named_by(request);
    let command = found.map_err(|_| Error::new("ERR Invalid command specified"))?.command;
    if command.keys.iter().all(|spec| spec.access == crate::key_spec::NOT_KEY) {
        return Err(Error::new("ERR The command has no key arguments"));
    } else if !command.accepts(request.len()) {
        return Err(Error::new("ERR Invalid number of arguments specified for command"));
    }
    let (header, mut count) = (reply.open_array(), 0);
    for spec in command.keys {
        let none = command.has(Flag::NoMandatoryKeys).then(KeyRange::default);
        let range = spec.find.locate(request).or(none);
        let range = range.ok_or(Error::new("ERR Invalid arguments specified for command"))?;
        for position in range.positions() {
            if with_access {
                reply.array(2);
            }
            reply.bulk(request.at(position));
            if with_access {
                status_set(reply, spec.access.split(' ').filter(|&word| word != "variable_flags"));
            }
        }
        count += range.count;
    }
    reply.close(header, count);
    Ok(())
}

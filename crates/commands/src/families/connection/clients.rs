//! CLIENT: describing, finding and ending connections.

use std::sync::Arc;

use keyspace::{Db, Millis};
use resp::Reply;

use crate::args::is;
use crate::command::{ALL_MUST_SUCCEED, ON_ALL_NODES, commands};
use crate::{Args, Client, Error, Node, Replies, Result, Session};

commands! {
    /// Describes and manages connections.
    "client" "" { arity: -2, flags: [], run: Container }

    /// Returns this connection's number.
    "client|id" "" { arity: 2, flags: [NoScript, Loading, Stale], run: Session(id) }

    /// Names this connection.
    "client|setname" "name" {
        arity: 3,
        flags: [NoScript, Loading, Stale],
        tips: [ON_ALL_NODES, ALL_MUST_SUCCEED],
        run: Session(setname),
    }

    /// Returns this connection's name, or null.
    "client|getname" "" { arity: 2, flags: [NoScript, Loading, Stale], run: Session(getname) }

    /// Records which client library this connection uses.
    "client|setinfo" "<LIB-NAME name | LIB-VER version>" {
        arity: 4,
        flags: [NoScript, Loading, Stale],
        tips: [ON_ALL_NODES, ALL_MUST_SUCCEED],
        run: Session(setinfo),
    }

    /// Turns replies off, on again, or off for the next command.
    "client|reply" "<ON | OFF | SKIP>" {
        arity: 3, flags: [NoScript, Loading, Stale], run: Session(set_replies)
    }

    /// Spares this connection from eviction. No connection is ever evicted, so it only shows as a flag.
    "client|no-evict" "<ON | OFF>" {
        arity: 3,
        flags: [Admin, NoScript, Loading, Stale],
        run: Session(|_, session, args, reply| switch(&mut session.client.details().is_spared, args, reply)),
    }

    /// Keeps this connection from changing access times. Keys have none, so it only shows as a flag.
    "client|no-touch" "<ON | OFF>" {
        arity: 3,
        flags: [NoScript, Loading, Stale],
        run: Session(|_, session, args, reply| switch(&mut session.client.details().leaves_no_trace, args, reply)),
    }

    /// Describes this connection.
    "client|info" "" { arity: 2, flags: [NoScript, Loading, Stale], run: Session(info) }

    /// Describes connections, one on each line.
    "client|list" "[TYPE <NORMAL | MASTER | REPLICA | PUBSUB> | ID id...]" {
        arity: -2, flags: [Admin, NoScript, Loading, Stale], run: Session(list)
    }

    /// Closes the connection from an address, or all that pass the filters.
    "client|kill" "<address | <ID id | TYPE type | USER name | ADDR address | LADDR address | \
                   SKIPME <YES | NO> | MAXAGE seconds>...>" {
        arity: -3, flags: [Admin, NoScript, Loading, Stale], run: Session(kill)
    }

    /// Ends another connection's wait, as if it had timed out or with an error.
    "client|unblock" "id [TIMEOUT | ERROR]" {
        arity: -3, flags: [Admin, NoScript, Loading, Stale], run: Node(unblock)
    }
}

fn id(_: &Node, session: &mut Session, _: Args, reply: &mut Reply) -> Result {
    reply.integer(session.client.id as i64);
    Ok(())
}

/// Only what can't break up a line of CLIENT LIST.
fn printable(word: &[u8]) -> Option<String> {
    word.iter().map(|&byte| byte.is_ascii_graphic().then_some(char::from(byte))).collect()
}

pub fn valid_name(word: &[u8]) -> Result<String> {
    let refusal = "ERR Client names cannot contain spaces, newlines or special characters.";
    printable(word).ok_or(Error::new(refusal))
}

fn setname(_: &Node, session: &mut Session, mut args: Args, reply: &mut Reply) -> Result {
    session.client.details().name = valid_name(args.bytes()?)?;
    reply.ok();
    Ok(())
}

fn getname(_: &Node, session: &mut Session, _: Args, reply: &mut Reply) -> Result {
    match session.client.details().name.as_str() {
        "" => reply.null(),
        name => reply.bulk(name),
    }
    Ok(())
}

fn setinfo(_: &Node, session: &mut Session, mut args: Args, reply: &mut Reply) -> Result {
    let (attribute, value, mut details) = (args.bytes()?, args.bytes()?, session.client.details());
    let field = match attribute {
        word if is(word, "LIB-NAME") => &mut details.library_name,
        word if is(word, "LIB-VER") => &mut details.library_version,
        word => return Err(Error::quoting("ERR Unrecognized option '{}'", &[word])),
    };
    let refusal = "ERR {} cannot contain spaces, newlines or special characters.";
    *field = printable(value).ok_or_else(|| Error::quoting(refusal, &[attribute]))?;
    reply.ok();
    Ok(())
}

fn set_replies(_: &Node, session: &mut Session, mut args: Args, reply: &mut Reply) -> Result {
    // Skipping drops this command's own reply as well as the next.
    let skip = if session.replies == Replies::Off { Replies::Off } else { Replies::Skip(2) };
    let modes = [("ON", Replies::On), ("OFF", Replies::Off), ("SKIP", skip)];
    session.replies = args.choice(&modes).ok_or(Error::SYNTAX)?;
    reply.ok();
    Ok(())
}

fn switch(flag: &mut bool, mut args: Args, reply: &mut Reply) -> Result {
    *flag = args.choice(&[("ON", true), ("OFF", false)]).ok_or(Error::SYNTAX)?;
    reply.ok();
    Ok(())
}

fn describe(client: &Client, now: Millis) -> String {
    let (details, seconds_since) = (client.details(), |time: Millis| (now - time).max(0) / 1000);
    let (tracking, [channels, patterns, shard_channels]) =
        (details.tracking.as_ref(), details.subscriptions);
    let flags = [
        (details.is_subscriber(), 'P'),
        (details.queued.is_some(), 'x'),
        (details.is_blocked(), 'b'),
        (tracking.is_some(), 't'),
        (tracking.is_some_and(|tracking| tracking.is_redirect_broken), 'R'),
        (tracking.is_some_and(|tracking| !tracking.prefixes.is_empty()), 'B'),
        (details.is_spared, 'e'),
        (details.leaves_no_trace, 'T'),
    ];
    let flags: String =
        flags.iter().filter(|(is_set, _)| *is_set).map(|(_, letter)| letter).collect();
    format!(
        "id={} addr={} laddr={} name={} age={} idle={} flags={} db={} sub={channels} \
         psub={patterns} ssub={shard_channels} multi={} watch={} qbuf={} omem={} cmd={} \
         user=default redir={} resp={} lib-name={} lib-ver={} io-thread={} tot-cmds={}\n",
        client.id,
        client.endpoints.peer,
        client.endpoints.local,
        details.name,
        seconds_since(client.connected_at),
        seconds_since(client.active_at()),
        if flags.is_empty() { "N" } else { &flags },
        details.db,
        details.queued.map_or(-1, |count| count as i64),
        details.watched,
        details.input_bytes,
        details.output_bytes,
        details.last_command.unwrap_or("NULL"),
        details.redirect(),
        client.protocol() as u8,
        details.library_name,
        details.library_version,
        client.thread,
        details.commands,
    )
}

fn info(_: &Node, session: &mut Session, _: Args, reply: &mut Reply) -> Result {
    reply.verbatim(&describe(&session.client, session.now));
    Ok(())
}

/// Keeps the clients of a TYPE.
fn keep_type(clients: &mut Vec<Arc<Client>>, word: &[u8]) -> Result {
    let known =
        ["normal", "master", "replica", "slave", "pubsub"].into_iter().find(|name| is(word, name));
    let known = known.ok_or_else(|| Error::quoting("ERR Unknown client type '{}'", &[word]))?;
    clients.retain(|client| {
        known == if client.details().is_subscriber() { "pubsub" } else { "normal" }
    });
    Ok(())
}

fn list(node: &Node, session: &mut Session, mut args: Args, reply: &mut Reply) -> Result {
    let mut clients = Vec::new();
    if args.option("ID", 1) {
        while args.remaining() > 0 {
            clients.extend(node.client(args.integer_or("ERR Invalid client ID")? as u64));
        }
    } else {
        clients = node.client_list();
        if args.remaining() == 2 && args.flag("TYPE") {
            keep_type(&mut clients, args.bytes()?)?;
        }
    }
    args.finish()?;
    reply.verbatim(&clients.iter().map(|client| describe(client, session.now)).collect::<String>());
    Ok(())
}

fn kill(node: &Node, session: &mut Session, mut args: Args, reply: &mut Reply) -> Result {
    let (mut doomed, by_address) = (node.client_list(), args.remaining() == 1);
    let mut spares_self = !by_address;
    while args.remaining() > 0 {
        if by_address || args.option("ADDR", 1) {
            let address = args.bytes()?;
            doomed.retain(|client| is(address, &client.endpoints.peer.to_string()));
        } else if args.option("LADDR", 1) {
            let address = args.bytes()?;
            doomed.retain(|client| is(address, &client.endpoints.local.to_string()));
        } else if args.option("ID", 1) {
            let id = args.integer().ok().filter(|&id| id > 0);
            let id = id.ok_or(Error::new("ERR client-id should be greater than 0"))?;
            doomed.retain(|client| client.id == id as u64);
        } else if args.option("MAXAGE", 1) {
            let age @ 1.. = args.integer_or("ERR maxage is not an integer or out of range")? else {
                return Err(Error::new("ERR maxage should be greater than 0"));
            };
            doomed.retain(|client| (session.now - client.connected_at) / 1000 >= age);
        } else if args.option("TYPE", 1) {
            keep_type(&mut doomed, args.bytes()?)?;
        } else if args.option("USER", 1) {
            let user = args.bytes()?;
            super::log_in(user).map_err(|_| Error::quoting("ERR No such user '{}'", &[user]))?;
        } else if args.option("SKIPME", 1) {
            spares_self = args.choice(&[("YES", true), ("NO", false)]).ok_or(Error::SYNTAX)?;
        } else {
            return Err(Error::SYNTAX);
        }
    }
    doomed.retain(|client| !spares_self || client.id != session.client.id);
    for client in &doomed {
        if client.id == session.client.id { session.closing = true } else { client.kill() }
    }
    match (by_address, doomed.len()) {
        (true, 0) => return Err(Error::new("ERR No such client")),
        (true, _) => reply.ok(),
        (false, count) => reply.count(count),
    }
    Ok(())
}

/// Holding every shard orders this after the writes that might have woken the client instead.
fn unblock(node: &Node, _: &mut Db, mut args: Args, reply: &mut Reply) -> Result {
    if args.remaining() > 2 {
        return Err(crate::registry::subcommand_syntax(args.request()));
    }
    let id = args.bytes()?;
    let with_error = args.choice(&[("TIMEOUT", false), ("ERROR", true)]).unwrap_or(false);
    args.finish()
        .map_err(|_| Error::new("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR"))?;
    let ticket =
        node.client(crate::args::integer(id)? as u64).and_then(|c| c.details().ticket.clone());
    let unblocked = ticket.is_some_and(|ticket| match with_error {
        true => {
            ticket.interrupt(|_| Err(Error::new("UNBLOCKED client unblocked via CLIENT UNBLOCK")))
        }
        false => ticket.time_out(),
    });
    reply.integer(unblocked.into());
    Ok(())
}

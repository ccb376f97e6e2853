//! Commands on the connection itself.

mod caching;
mod clients;

use resp::{Protocol, Reply};

use super::keys::databases;
use crate::command::{ALL_MUST_SUCCEED, ON_ALL_PRIMARIES, commands};
use crate::{Args, Command, Error, Node, REDIS_VERSION, Replies, Result, Session};

pub const ALL: &[&[Command]] = &[COMMANDS, clients::COMMANDS, caching::COMMANDS];

commands! {
    /// Answers PONG, or repeats a message.
    "ping" "[message]" {
        arity: -1,
        flags: [Fast, ForListeners],
        tips: [ON_ALL_PRIMARIES, ALL_MUST_SUCCEED],
        run: Session(ping),
    }

    /// Repeats a message.
    "echo" "message" {
        arity: 2,
        flags: [Loading, Stale, Fast],
        run: Session(|_, _, mut args, reply| args.bytes().map(|message| reply.bulk(message))),
    }

    /// Chooses the protocol version, and describes the server.
    "hello" "[protocol [AUTH username password] [SETNAME name]]" {
        arity: -1, flags: [NoScript, Loading, Stale, Fast, NoAuth, AllowBusy], run: Session(hello)
    }

    /// Logs in. The only user is `default`, who has no password.
    "auth" "[username] password" {
        arity: -2, flags: [NoScript, Loading, Stale, Fast, NoAuth, AllowBusy], run: Session(auth)
    }

    /// Switches to one of the 16 databases. A cluster has only database 0.
    "select" "index" { arity: 2, flags: [Loading, Stale, Fast], run: Session(select) }

    /// Allows reads from a replica. Every node is a primary, which serves reads either way.
    "readonly" "" { arity: 1, flags: [Loading, Stale, Fast], run: Session(read_mode) }

    /// Undoes READONLY.
    "readwrite" "" { arity: 1, flags: [Loading, Stale, Fast], run: Session(read_mode) }

    /// Puts the connection back into the state of a new one.
    "reset" "" {
        arity: 1,
        flags: [NoScript, Loading, Stale, Fast, NoAuth, AllowBusy, Unqueued, ForListeners],
        run: Session(reset),
    }

    /// Closes the connection after the reply.
    "quit" "" {
        arity: -1,
        flags: [NoScript, Loading, Stale, Fast, NoAuth, AllowBusy, Unqueued, ForListeners],
        run: Session(quit),
    }
}

fn ping(_: &Node, session: &mut Session, mut args: Args, reply: &mut Reply) -> Result {
    match (args.next(), args.next()) {
        (message, None) if session.only_listens(reply.protocol) => {
            reply.array(2);
            reply.bulk("pong");
            reply.bulk(message.unwrap_or_default());
        }
        (None, _) => reply.raw(b"+PONG\r\n"),
        (Some(message), None) => reply.bulk(message),
        _ => return Err(Error::wrong_arity("ping")),
    }
    Ok(())
}

fn hello(node: &Node, session: &mut Session, mut args: Args, reply: &mut Reply) -> Result {
    let mut protocol = reply.protocol;
    if args.remaining() > 0 {
        protocol =
            match args.integer_or("ERR Protocol version is not an integer or out of range")? {
                2 => Protocol::Resp2,
                3 => Protocol::Resp3,
                _ => return Err(Error::new("NOPROTO unsupported protocol version")),
            };
    }
    let (mut user, mut name) = (None, None);
    while let Some(option) = args.peek() {
        if args.option("AUTH", 2) {
            user = args.words(2).map(|credentials| credentials.at(0));
        } else if args.option("SETNAME", 1) {
            name = Some(clients::valid_name(args.bytes()?)?);
        } else {
            return Err(Error::quoting("ERR Syntax error in HELLO option '{}'", &[option]));
        }
    }
    user.map_or(Ok(()), log_in)?;
    reply.protocol = protocol;
    session.client.set_protocol(protocol);
    if let Some(name) = name {
        session.client.details().name = name;
    }

    reply.map(7);
    ["server", "redis", "version", REDIS_VERSION, "proto"].iter().for_each(|word| reply.bulk(word));
    reply.integer(protocol as i64);
    reply.bulk("id");
    reply.integer(session.client.id as i64);
    ["mode", node.mode(), "role", "master", "modules"].iter().for_each(|word| reply.bulk(word));
    reply.array(0);
    Ok(())
}

fn auth(_: &Node, _: &mut Session, mut args: Args, reply: &mut Reply) -> Result {
    match args.remaining() {
        1 => Err(Error::new(
            "ERR AUTH <password> called without any password configured for the default user. \
             Are you sure your configuration is correct?",
        )),
        2 => log_in(args.bytes()?).map(|()| reply.ok()),
        _ => Err(Error::SYNTAX),
    }
}

fn log_in(user: &[u8]) -> Result {
    let refusal = Error::new("WRONGPASS invalid username-password pair or user is disabled.");
    if user == b"default" { Ok(()) } else { Err(refusal) }
}

fn select(node: &Node, session: &mut Session, mut args: Args, reply: &mut Reply) -> Result {
    let number = databases::number(&mut args)?;
    if number != 0 {
        databases::refuse_in_cluster(node.topology.is_some(), "SELECT")?;
    }
    session.db = databases::index(number)?;
    reply.ok();
    Ok(())
}

fn read_mode(node: &Node, _: &mut Session, _: Args, reply: &mut Reply) -> Result {
    super::cluster::topology(node).map(|_| reply.ok())
}

fn reset(node: &Node, session: &mut Session, _: Args, reply: &mut Reply) -> Result {
    session.withdraw(node);
    // No message may follow the reply.
    session.rests_on = session.rests_on.max(session.client.inbox.take(reply));
    (session.db, session.replies, reply.protocol) = (0, Replies::On, Protocol::Resp2);
    session.client.set_protocol(Protocol::Resp2);
    let mut details = session.client.details();
    (details.name, details.is_spared, details.leaves_no_trace) = Default::default();
    reply.status("RESET");
    Ok(())
}

fn quit(_: &Node, session: &mut Session, _: Args, reply: &mut Reply) -> Result {
    session.closing = true;
    reply.ok();
    Ok(())
}

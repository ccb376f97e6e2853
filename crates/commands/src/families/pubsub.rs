//! Publishing messages, and subscribing to them.

use std::sync::Arc;

use resp::Reply;

use crate::command::commands;
use crate::hub::{Message, Topic};
use crate::key_spec::{NOT_KEY, every, key};
use crate::{Args, Command, Error, Node, Result, Session, glob};

pub const ALL: &[&[Command]] = &[COMMANDS];

commands! {
    /// Receives the messages of these channels from now on.
    "subscribe" "channel..." {
        arity: -2,
        flags: [DenyOom, PubSub, NoScript, Loading, Stale, ForListeners],
        run: Session(|node, session, args, reply| subscribe(node, session, args, reply, Topic::Channel)),
    }

    /// Receives the messages of all channels that match these patterns.
    "psubscribe" "pattern..." {
        arity: -2,
        flags: [DenyOom, PubSub, NoScript, Loading, Stale, ForListeners],
        run: Session(|node, session, args, reply| subscribe(node, session, args, reply, Topic::Pattern)),
    }

    /// Receives the messages of these shard channels, which belong to slots as keys do.
    "ssubscribe" "channel..." {
        arity: -2,
        flags: [DenyOom, PubSub, NoScript, Loading, Stale, ForListeners],
        keys: [every(1, NOT_KEY)],
        run: Session(|node, session, args, reply| subscribe(node, session, args, reply, Topic::ShardChannel)),
    }

    /// Leaves these channels, or all.
    "unsubscribe" "[channel...]" {
        arity: -1,
        flags: [PubSub, NoScript, Loading, Stale, ForListeners],
        run: Session(|node, session, args, reply| unsubscribe(node, session, args, reply, Topic::Channel)),
    }

    /// Leaves these patterns, or all.
    "punsubscribe" "[pattern...]" {
        arity: -1,
        flags: [PubSub, NoScript, Loading, Stale, ForListeners],
        run: Session(|node, session, args, reply| unsubscribe(node, session, args, reply, Topic::Pattern)),
    }

    /// Leaves these shard channels, or all.
    "sunsubscribe" "[channel...]" {
        arity: -1,
        flags: [PubSub, NoScript, Loading, Stale, ForListeners],
        keys: [every(1, NOT_KEY)],
        run: Session(|node, session, args, reply| unsubscribe(node, session, args, reply, Topic::ShardChannel)),
    }

    /// Sends a message, and counts the subscriptions that it reaches. It leaves once the
    /// connection's earlier writes are committed.
    "publish" "channel message" {
        arity: 3,
        flags: [PubSub, Loading, Stale, Fast],
        run: Session(|node, session, args, reply| publish(node, session, args, reply, Topic::Channel)),
    }

    /// As PUBLISH, for a shard channel.
    "spublish" "channel message" {
        arity: 3,
        flags: [PubSub, Loading, Stale, Fast],
        keys: [key(1, NOT_KEY)],
        run: Session(|node, session, args, reply| publish(node, session, args, reply, Topic::ShardChannel)),
    }

    /// Describes the node's subscriptions.
    "pubsub" "" { arity: -2, flags: [], run: Container }

    /// Lists the channels that have subscribers.
    "pubsub|channels" "[pattern]" {
        arity: -2,
        flags: [PubSub, Loading, Stale],
        run: Session(|node, _, args, reply| list(node, args, reply, Topic::Channel)),
    }

    /// Lists the shard channels that have subscribers.
    "pubsub|shardchannels" "[pattern]" {
        arity: -2,
        flags: [PubSub, Loading, Stale],
        run: Session(|node, _, args, reply| list(node, args, reply, Topic::ShardChannel)),
    }

    /// Counts the subscribers of each channel, leaving out patterns.
    "pubsub|numsub" "[channel...]" {
        arity: -2,
        flags: [PubSub, Loading, Stale],
        run: Session(|node, _, args, reply| count_subscribers(node, args, reply, Topic::Channel)),
    }

    /// Counts the subscribers of each shard channel.
    "pubsub|shardnumsub" "[channel...]" {
        arity: -2,
        flags: [PubSub, Loading, Stale],
        run: Session(|node, _, args, reply| count_subscribers(node, args, reply, Topic::ShardChannel)),
    }

    /// Counts the distinct patterns that have subscribers.
    "pubsub|numpat" "" { arity: 2, flags: [PubSub, Loading, Stale], run: Session(count_patterns) }
}

/// A confirmation goes through the inbox, where it keeps its place among the messages. Inside a
/// transaction it is part of the reply.
fn confirm(session: &Session, reply: &mut Reply, topic: Topic, verb: &str, name: Option<&[u8]>) {
    let [channels, patterns, shard_channels] =
        session.subscriptions.each_ref().map(|names| names.len());
    let (prefix, count) = match topic {
        Topic::Channel => ("", channels + patterns),
        Topic::Pattern => ("p", channels + patterns),
        Topic::ShardChannel => ("s", shard_channels),
    };
    let mut body = Reply::new(reply.protocol);
    body.bulk([prefix, verb].concat());
    match name {
        Some(name) => body.bulk(name),
        None => body.null(),
    }
    body.count(count);
    let message = Message::encoded(3, body, 0);
    if session.is_nested {
        message.write(reply);
    } else {
        session.client.post(&message);
    }
}

fn subscribe(
    node: &Node,
    session: &mut Session,
    args: Args,
    reply: &mut Reply,
    topic: Topic,
) -> Result {
    if session.is_nested && topic == Topic::ShardChannel {
        return Err(Error::new("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client"));
    }
    for name in args.map(Arc::<[u8]>::from) {
        session.subscriptions[topic as usize].insert(name.clone());
        let confirm = || confirm(session, reply, topic, "subscribe", Some(&name));
        node.hub.subscribe(topic, &name, &session.client, confirm);
    }
    Ok(())
}

fn unsubscribe(
    node: &Node,
    session: &mut Session,
    args: Args,
    reply: &mut Reply,
    topic: Topic,
) -> Result {
    let names: Vec<Arc<[u8]>> = match args.remaining() {
        0 => session.subscriptions[topic as usize].iter().cloned().collect(),
        _ => args.map(Arc::from).collect(),
    };
    if names.is_empty() {
        confirm(session, reply, topic, "unsubscribe", None);
    }
    for name in names {
        session.subscriptions[topic as usize].remove(&name);
        let confirm = || confirm(session, reply, topic, "unsubscribe", Some(&name));
        node.hub.unsubscribe(topic, &name, &session.client, confirm);
    }
    Ok(())
}

fn publish(
    node: &Node,
    session: &mut Session,
    mut args: Args,
    reply: &mut Reply,
    topic: Topic,
) -> Result {
    reply.count(node.hub.publish(topic, args.bytes()?, args.bytes()?, session.rests_on));
    Ok(())
}

fn list(node: &Node, mut args: Args, reply: &mut Reply, topic: Topic) -> Result {
    let (pattern, mut names) = (args.next(), node.hub.names(topic));
    args.finish().map_err(|_| crate::registry::subcommand_syntax(args.request()))?;
    names.retain(|name| pattern.is_none_or(|pattern| glob::matches(pattern, name)));
    reply.array(names.len());
    names.iter().for_each(|name| reply.bulk(name));
    Ok(())
}

fn count_subscribers(node: &Node, args: Args, reply: &mut Reply, topic: Topic) -> Result {
    reply.array(2 * args.remaining());
    for name in args {
        reply.bulk(name);
        reply.count(node.hub.count_subscribers(topic, name));
    }
    Ok(())
}

fn count_patterns(node: &Node, _: &mut Session, _: Args, reply: &mut Reply) -> Result {
    reply.count(node.hub.count_names(Topic::Pattern));
    Ok(())
}

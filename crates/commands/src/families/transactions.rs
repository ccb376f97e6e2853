//! MULTI, EXEC and WATCH. The front end queues the commands in between, and lends EXEC their shards.

use resp::Reply;

use crate::command::commands;
use crate::key_spec::every;
use crate::{Args, Command, Context, Error, Node, Result, Session};

pub const ALL: &[&[Command]] = &[COMMANDS];

commands! {
    /// Queues the commands that follow, until EXEC or DISCARD.
    "multi" "" {
        arity: 1,
        flags: [NoScript, Loading, Stale, Fast, AllowBusy, Unqueued, Prompt],
        run: Session(multi),
    }

    /// Runs the queued commands as one step, which a crash keeps whole or not at all. Returns their
    /// replies, or null if a watched key has changed.
    "exec" "" {
        arity: 1, flags: [NoScript, Loading, Stale, SkipSlowlog, Unqueued], run: Nesting(exec)
    }

    /// Drops the queued commands, and stops watching keys.
    "discard" "" {
        arity: 1,
        flags: [NoScript, Loading, Stale, Fast, AllowBusy, Unqueued],
        run: Session(discard),
    }

    /// Makes the next EXEC do nothing if any of these keys changes before it.
    "watch" "key..." {
        arity: -2,
        flags: [NoScript, Loading, Stale, Fast, AllowBusy, Unqueued],
        keys: [every(1, "RO")],
        run: Nesting(watch),
    }

    /// Stops watching keys.
    "unwatch" "" {
        arity: 1, flags: [NoScript, Loading, Stale, Fast, AllowBusy], run: Session(unwatch)
    }
}

fn multi(_: &Node, session: &mut Session, _: Args, reply: &mut Reply) -> Result {
    if session.transaction.is_some() {
        return Err(Error::new("ERR MULTI calls can not be nested"));
    }
    session.transaction = Some(Box::default());
    reply.ok();
    Ok(())
}

fn exec(context: &mut Context, _: Args, reply: &mut Reply) -> Result {
    let transaction = context.session.transaction.take().expect("the front end has checked");
    if let Some(watches) = context.session.watches.take() {
        // Opening a key whose time is up deletes it, which breaks the guard.
        let has_expired = watches.keys().any(|(db, key)| context.db.select(db).hides(key));
        if has_expired || watches.guard.is_broken() {
            reply.null_array();
            return Ok(());
        }
    }
    reply.array(transaction.len());
    transaction.requests().for_each(|(command, words)| context.call(command, words, reply));
    Ok(())
}

fn discard(node: &Node, session: &mut Session, args: Args, reply: &mut Reply) -> Result {
    session.transaction.take().ok_or(Error::new("ERR DISCARD without MULTI"))?;
    unwatch(node, session, args, reply)
}

fn watch(context: &mut Context, args: Args, reply: &mut Reply) -> Result {
    let guard = &context.session.watches.as_ref().expect("the front end has made it").guard;
    args.for_each(|key| context.db.entry(key).guard(guard));
    reply.ok();
    Ok(())
}

fn unwatch(_: &Node, session: &mut Session, _: Args, reply: &mut Reply) -> Result {
    session.watches = None;
    reply.ok();
    Ok(())
}

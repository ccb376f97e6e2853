//! Snapshots on request, and stopping the node.

use resp::Reply;

use crate::command::commands;
use crate::{Args, Done, Error, Node, Result, Session, Snapshot};

commands! {
    /// Takes a snapshot, and replies once it is on disk. Other clients are served meanwhile.
    "save" "" { arity: 1, flags: [Admin, NoScript, NoAsyncLoading, NoMulti], run: Session(save) }

    /// Starts a snapshot in the background.
    "bgsave" "[SCHEDULE]" {
        arity: -1, flags: [Admin, NoScript, NoAsyncLoading], run: Session(bgsave)
    }

    /// Starts to compact the journal, which a snapshot does.
    "bgrewriteaof" "" { arity: 1, flags: [Admin, NoScript, NoAsyncLoading], run: Session(compact) }

    /// Returns the Unix time of the latest snapshot, or of the start if there has been none since.
    "lastsave" "" {
        arity: 1, flags: [Loading, Stale, Fast, ForAdmins, Dangerous], run: Session(lastsave)
    }

    /// Puts all data on disk and stops the node. If a snapshot is due and fails, it serves on,
    /// unless FORCE is given.
    "shutdown" "[NOSAVE | SAVE] [NOW] [FORCE] [ABORT]" {
        arity: -1,
        flags: [Admin, NoScript, Loading, Stale, NoMulti, AllowBusy],
        run: Session(shutdown),
    }
}

/// Has the connection wait until the returned function is called, and then `reply` to it.
fn answer_later(
    session: &mut Session,
    reply: &Reply,
    write: fn(std::result::Result<(), String>, &mut Reply) -> Result,
) -> Done {
    let ticket = session.await_answer(reply.protocol);
    Box::new(move |outcome| ticket.answer(|reply| write(outcome, reply)))
}

fn save(node: &Node, session: &mut Session, _: Args, reply: &mut Reply) -> Result {
    node.host.save(answer_later(session, reply, |outcome, reply| {
        outcome.map(|()| reply.ok()).map_err(|cause| format!("ERR {cause}").into())
    }));
    Ok(())
}

fn bgsave(node: &Node, _: &mut Session, mut args: Args, reply: &mut Reply) -> Result {
    args.flag("SCHEDULE");
    args.finish()?;
    let started =
        node.host.start_snapshot(Snapshot::Save).then(|| reply.status("Background saving started"));
    started.ok_or(Error::new("ERR Background save already in progress"))
}

fn compact(node: &Node, _: &mut Session, _: Args, reply: &mut Reply) -> Result {
    if !node.host.start_snapshot(Snapshot::Compaction) {
        return Err(Error::new("ERR Background append only file rewriting already in progress"));
    }
    reply.status("Background append only file rewriting started");
    Ok(())
}

fn lastsave(node: &Node, _: &mut Session, _: Args, reply: &mut Reply) -> Result {
    reply.integer(node.host.saved_at().max(node.started_at) / 1000);
    Ok(())
}

fn shutdown(node: &Node, session: &mut Session, mut args: Args, reply: &mut Reply) -> Result {
    let mut given = [false; 5];
    while args.remaining() > 0 {
        let options = [("SAVE", 0), ("NOSAVE", 1), ("NOW", 2), ("FORCE", 3), ("ABORT", 4)];
        given[args.choice(&options).ok_or(Error::SYNTAX)?] = true;
    }
    match given {
        [false, false, false, false, true] => Err(Error::new("ERR No shutdown in progress.")),
        [true, true, ..] | [.., true] => Err(Error::SYNTAX),
        [_, false, ..] if let Some(busy) = node.stalls.refusal() => Err(busy),
        [saves, skips, _, force, _] => {
            tracing::info!("stopping on SHUTDOWN");
            // Success has no reply: the connection just closes.
            let failed = answer_later(session, reply, |_, _| {
                Err(Error::new("ERR Errors trying to SHUTDOWN. Check logs."))
            });
            node.host.shut_down((saves || skips).then_some(saves), force, failed);
            Ok(())
        }
    }
}

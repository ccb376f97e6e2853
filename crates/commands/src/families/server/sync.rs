//! As much of Redis's replication protocol as `redis-cli --rdb` needs.

use std::io::Read;
use std::sync::Arc;

use resp::{Deferred, Reply};

use crate::command::commands;
use crate::{Args, Client, Error, Export, Node, Result, Session};

commands! {
    /// Sends all data as an RDB file, and then closes the connection.
    "sync" "" { arity: 1, flags: [Admin, NoScript, NoAsyncLoading, NoMulti], run: Session(sync) }

    /// Takes the options that come before SYNC. A Redis replica is turned away.
    "replconf" "[CAPA capability] [RDB-ONLY flag]" {
        arity: -1, flags: [Admin, NoScript, Loading, Stale, AllowBusy], run: Session(replconf)
    }
}

const PIECE_BYTES: u64 = 64 << 10;

fn replconf(_: &Node, session: &mut Session, mut args: Args, reply: &mut Reply) -> Result {
    if !args.remaining().is_multiple_of(2) {
        return Err(Error::SYNTAX);
    }
    while let Some(option) = args.peek() {
        if args.flag("LISTENING-PORT") {
            // A replica ignores an error here, and would go on to fetch all data again and again.
            session.closing = true;
            return Err(Error::new("ERR A Redis or Valkey replica can't follow this node"));
        } else if !args.flag("CAPA") && !args.flag("RDB-ONLY") {
            return Err(Error::quoting("ERR Unrecognized REPLCONF option: {}", &[option]));
        }
        args.next();
    }
    reply.ok();
    Ok(())
}

fn sync(node: &Node, session: &mut Session, _: Args, reply: &mut Reply) -> Result {
    let (ticket, client) = (session.await_answer(reply.protocol), session.client.clone());
    // No writes follow the file, so nobody may be left waiting for them.
    session.closing = true;
    node.host.export(Box::new(move |outcome| {
        ticket.answer(|reply| {
            let export = outcome.map_err(|cause| format!("ERR {cause}"))?;
            ticket.rest_on(export.rests_on);
            // Unlike a bulk string, the file has no line end behind it.
            reply.bulk_header(export.bytes as usize);
            reply.defer(Transfer { export, client });
            Ok(())
        });
    }));
    Ok(())
}

struct Transfer {
    export: Export,
    client: Arc<Client>,
}

impl Deferred for Transfer {
    fn write_more(&mut self, out: &mut Reply) -> bool {
        let Export { file, bytes, .. } = &mut self.export;
        match file.take(PIECE_BYTES).read_to_end(out.buffer()) {
            Ok(count @ 1..) => {
                *bytes -= count as u64;
                *bytes > 0
            }
            outcome => {
                tracing::warn!("SYNC broke off, since its file can't be read: {outcome:?}");
                self.client.kill();
                // A piece must not be empty.
                out.raw(b"\n");
                false
            }
        }
    }
}

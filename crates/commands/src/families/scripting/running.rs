//! Scripts that keep others waiting, as the commands that stop or describe them see them.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard};

use keyspace::Millis;
use resp::{Reply, WordsBuf};

use super::execution::Request;
use crate::{Args, Error, Node, Result, Runaway, Session};

// A script leaves the first state once. Its first write and a kill race for that.
const READING: u8 = 0;
const WRITING: u8 = 1;
const KILLED: u8 = 2;

pub(super) struct Running {
    kind: Runaway,
    name: Vec<u8>,
    /// Empty for a script, which nothing describes.
    words: WordsBuf,
    started_at: Millis,
    state: AtomicU8,
}

fn running(node: &Node) -> MutexGuard<'_, Vec<Arc<Running>>> {
    node.scripts.running.lock().expect("a panic ends the process")
}

impl Running {
    pub(super) fn announce(
        node: &Node,
        request: &Request,
        started_at: Millis,
        has_written: bool,
    ) -> Arc<Self> {
        let (kind, name) = (request.kind, request.name.to_vec());
        let words = request.words.iter().take_while(|_| kind == Runaway::Function).collect();
        let state = AtomicU8::new(if has_written { WRITING } else { READING });
        let announced = Arc::new(Self { kind, name, words, started_at, state });
        running(node).push(announced.clone());
        announced
    }

    pub(super) fn withdraw(self: Arc<Self>, node: &Node) {
        running(node).retain(|other| !Arc::ptr_eq(other, &self));
    }

    pub(super) fn is_killed(&self) -> bool {
        self.state.load(Relaxed) == KILLED
    }

    /// Returns false if a kill came first.
    pub(super) fn start_writing(&self) -> bool {
        self.settle(WRITING)
    }

    fn settle(&self, state: u8) -> bool {
        self.state
            .compare_exchange(READING, state, Relaxed, Relaxed)
            .err()
            .is_none_or(|s| s == state)
    }
}

/// In a cluster each shard may have a script of its own. All of this kind that can stop do.
pub(super) fn kill(node: &Node, kind: Runaway, reply: &mut Reply) -> Result {
    let running = running(node);
    let first = running.first().ok_or(Error::new("NOTBUSY No scripts in execution right now."))?;
    if running.iter().filter(|script| script.kind == kind && script.settle(KILLED)).count() > 0 {
        reply.ok();
        return Ok(());
    }
    Err(match first.state.load(Relaxed) {
        WRITING => Error::new(
            "UNKILLABLE Sorry the script already executed write commands against the dataset. You \
             can either wait the script termination or kill the server in a hard way using the \
             SHUTDOWN NOSAVE command.",
        ),
        _ => first.kind.busy(),
    })
}

pub(super) fn stats(node: &Node, session: &mut Session, _: Args, reply: &mut Reply) -> Result {
    reply.map(2);
    reply.bulk("running_script");
    match running(node).first() {
        None => reply.null(),
        Some(script) if script.kind == Runaway::Script => return Err(script.kind.busy()),
        Some(function) => {
            reply.map(3);
            [b"name", &function.name[..], b"command"].into_iter().for_each(|word| reply.bulk(word));
            reply.array(function.words.words().len());
            function.words.words().iter().for_each(|word| reply.bulk(word));
            reply.bulk("duration_ms");
            reply.integer((session.now - function.started_at).max(0));
        }
    }
    reply.bulk("engines");
    reply.map(1);
    reply.bulk("LUA");
    reply.map(2);
    for (name, count) in
        ["libraries_count", "functions_count"].into_iter().zip(node.scripts.counts())
    {
        reply.bulk(name);
        reply.count(count);
    }
    Ok(())
}

//! Routes the commands that run others or need the connection's state with them: scripts, WATCH,
//! and EXEC with all that was queued for it.

use commands::{Error, Flag, Registered, Result, Transaction};
use resp::Words;

use super::{Dispatcher, Flow, Travel};
use crate::batch::{Access, Call};
use crate::route::{Route, ShardSet, Target, route, route_transaction};

const DOOMED: Error = Error::new("EXECABORT Transaction discarded because of previous errors.");

impl Dispatcher<'_> {
    pub(super) fn queue(&mut self, command: &'static Registered, words: Words) -> Flow {
        let (node, thread) = (&self.engine.node, self.thread);
        // Only a cluster can refuse a request for its keys.
        let routed =
            node.topology.iter().try_for_each(|_| route(node, command, words, thread).map(drop));
        let transaction = self.session.transaction.as_mut().expect("after MULTI");
        if let Err(error) = routed.and_then(|()| transaction.queue(command, words)) {
            return self.refuse(error, words);
        }
        self.answer_here(Some(command), |_, reply| {
            reply.raw(b"+QUEUED\r\n");
            Ok(())
        })
    }

    /// Reports an error instead of running or queueing a request. A transaction can't go on after it.
    #[cold]
    pub(super) fn refuse(&mut self, error: Error, words: Words) -> Flow {
        self.session.transaction.iter_mut().for_each(|transaction| transaction.is_doomed = true);
        if !words.at(0).eq_ignore_ascii_case(b"EXEC") {
            return self.fail(error);
        }
        let cause = error.text().strip_prefix(b"ERR ").unwrap_or(error.text());
        self.abort(Error::quoting("EXECABORT Transaction discarded because of: {}", &[cause]))
    }

    fn abort(&mut self, error: Error) -> Flow {
        (self.session.transaction, self.session.watches) = (None, None);
        self.fail(error)
    }

    pub(super) fn nest(
        &mut self,
        command: &'static Registered,
        route: Route,
        words: Words,
    ) -> Flow {
        match command.command.name {
            "exec" => self.exec(command, words),
            "watch" => self.watch(command, route, words),
            _ => {
                let Some(access) = self.admit_perhaps(command.may_write, words.framed_len()) else {
                    return Flow::Later;
                };
                let (mut call, muted) = self.call(command, route, access);
                call.session = Some(Box::new(self.session.stand_in()));
                self.lend_for_long(call, route.target.shards(), words, muted)
            }
        }
    }

    fn watch(&mut self, command: &'static Registered, route: Route, words: Words) -> Flow {
        if self.session.transaction.is_some() {
            return self.fail(Error::new("ERR WATCH inside MULTI is not allowed"));
        }
        let (mut stand_in, db) = (Box::new(self.session.stand_in()), self.session.db);
        let watches = self.session.watches.get_or_insert_default();
        watches.add(db, words.skip(1));
        stand_in.watches = Some(Box::new(watches.guard_only()));
        let (mut call, muted) = self.call(command, route, Access::Read);
        call.session = Some(stand_in);
        self.run_or_route(call, route.target, words, muted)
    }

    fn exec(&mut self, command: &'static Registered, words: Words) -> Flow {
        let Some(transaction) = &self.session.transaction else {
            return self.fail(Error::new("ERR EXEC without MULTI"));
        };
        let plan = match self.plan(transaction) {
            Ok(plan) => plan,
            Err(error) => return self.abort(error),
        };
        if plan.needs_memory && self.engine.node.is_out_of_memory() {
            return self.refuse(Error::OUT_OF_MEMORY, words);
        }
        let access = match self.admit_perhaps(plan.writes || plan.may_write, transaction.bytes()) {
            None => return Flow::Later,
            Some(Access::Denied) if plan.writes => return self.refuse(Error::DISK_FULL, words),
            Some(access) => access,
        };
        let route = Route {
            target: Target::of(plan.shards, self.thread),
            first_key: None,
            may_block: false,
        };
        let (mut call, muted) = self.call(command, route, access);
        let mut travelling = Box::new(self.session.stand_in());
        if plan.needs_session {
            std::mem::swap(self.session, &mut travelling);
            call.has_own_session = true;
        } else {
            travelling.transaction = self.session.transaction.take();
            travelling.watches = self.session.watches.take();
        }
        call.session = Some(travelling);
        self.weight += plan.weight;
        if !plan.has_scripts && !plan.needs_session {
            return self.run_or_route(call, route.target, words, muted);
        }
        let flow = self.lend_for_long(call, route.target.shards(), words, muted);
        if plan.needs_session { Flow::Last } else { flow }
    }

    fn plan(&self, transaction: &Transaction) -> Result<Plan> {
        if transaction.is_doomed {
            return Err(DOOMED);
        }
        let watched =
            self.session.watches.iter().flat_map(|watches| watches.keys()).map(|(_, key)| key);
        let shards = route_transaction(&self.engine.node, transaction, watched, self.thread)?;
        let mut plan =
            Plan { shards, needs_session: transaction.needs_session(), ..Plan::default() };
        for (command, _) in transaction.requests() {
            plan.writes |= command.is_write;
            plan.needs_memory |= command.command.has(Flag::DenyOom);
            plan.may_write |= command.may_write;
            plan.has_scripts |= command.nests;
            plan.weight += if command.is_bulky { super::BULKY_WEIGHT } else { 0 };
        }
        Ok(plan)
    }

    fn lend_for_long(&mut self, call: Call, shards: ShardSet, words: Words, muted: bool) -> Flow {
        self.travel = Travel::Loan;
        self.rounds.open_round().lend(shards).may_run_long = true;
        self.add_to_round(call, Target::Loan(shards), words, muted)
    }
}

#[derive(Default)]
struct Plan {
    shards: ShardSet,
    writes: bool,
    may_write: bool,
    needs_memory: bool,
    has_scripts: bool,
    needs_session: bool,
    weight: usize,
}

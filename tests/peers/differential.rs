//! Sends the same seeded commands to this server and to Redis, and compares the replies.
//! This server is restarted at random points, which must not show.
//!
//! `DIFFERENTIAL_SEEDS=100..200` chooses other seeds.

mod events;
mod hashes_and_sets;
mod introspection;
mod keyspace;
mod lists;
mod malformed;
mod scripts;
mod sorted_sets;
mod streams;

use std::collections::VecDeque;
use std::ops::Range;

use fastrand::Rng;
use testkit::{Client, Frame, Server};

use crate::{start_redis, support};

const DEFAULT_SEEDS: Range<u64> = 0..4;
/// How many earlier commands a failure shows.
const SHOWN_HISTORY: usize = 30;
/// The mean number of requests before the first restart. Each restart triples it, so that short
/// runs get some and long ones stay quick.
const FIRST_RESTART_REQUESTS: usize = 400;

/// A connection to each server, both with equal data.
pub struct Duel {
    server: Server,
    restarts: Rng,
    restart_period: usize,
    ours: Client,
    redis: Client,
    setup: String,
    history: VecDeque<String>,
}

impl Duel {
    /// Our reply and Redis's, uncompared.
    pub fn both(&mut self, request: &[impl AsRef<[u8]>]) -> (Frame, Frame) {
        self.all(&[request]).remove(0)
    }

    /// As [`both`](Self::both), for requests that are sent in one write.
    pub fn all<W: AsRef<[u8]>>(&mut self, requests: &[impl AsRef<[W]>]) -> Vec<(Frame, Frame)> {
        if self.restarts.usize(..self.restart_period) < requests.len() {
            self.restart_period *= 3;
            self.restart();
        }
        let mut bytes = Vec::new();
        self.history.drain(..self.history.len().saturating_sub(SHOWN_HISTORY));
        for request in requests {
            self.history.push_back(show(request.as_ref()));
            resp::encode_request(&mut bytes, request.as_ref());
        }
        self.ours.send_raw(&bytes);
        self.redis.send_raw(&bytes);
        let mut read_both = || match (self.ours.try_read(), self.redis.try_read()) {
            (Ok(ours), Ok(redis)) => (ours, redis),
            (ours, redis) => self.fail(format!("ours:  {ours:?}\nredis: {redis:?}")),
        };
        requests.iter().map(|_| read_both()).collect()
    }

    /// Requires equal replies once `normalise` has removed what may differ. Returns ours, as sent.
    pub fn check(&mut self, request: &[impl AsRef<[u8]>], normalise: impl Fn(&mut Frame)) -> Frame {
        self.check_all(&[request], normalise).remove(0)
    }

    /// As [`check`](Self::check), for requests that are sent in one write.
    pub fn check_all<W: AsRef<[u8]>>(
        &mut self,
        requests: &[impl AsRef<[W]>],
        normalise: impl Fn(&mut Frame),
    ) -> Vec<Frame> {
        let mut replies = Vec::new();
        for (request, (mut ours, mut redis)) in requests.iter().zip(self.all(requests)) {
            replies.push(ours.clone());
            normalise(&mut ours);
            normalise(&mut redis);
            self.require(ours == redis, || {
                format!("in {}\nours:  {ours}\nredis: {redis}", show(request.as_ref()))
            });
        }
        replies
    }

    /// Fails with the setup and the latest commands.
    pub fn require(&self, holds: bool, explain: impl FnOnce() -> String) {
        if !holds {
            self.fail(explain());
        }
    }

    /// Ends this server in some way, and connects to it again as Redis says that we were.
    fn restart(&mut self) {
        let snapshot = self.restarts.choice([None, None, Some("BGSAVE"), Some("SAVE")]).flatten();
        let (is_clean, shards) = (self.restarts.bool(), self.restarts.usize(1..=5).to_string());
        if let Some(command) = snapshot {
            self.ours.call(command);
        }
        if is_clean {
            self.server.stop();
        }
        let changes_shards = self.restarts.u8(..4) == 0;
        if changes_shards {
            self.server.restart_with(&["--shards", &shards]);
        } else {
            self.server.restart();
        }
        let shards = changes_shards.then_some(shards);
        self.history
            .push_back(format!("(restart: {snapshot:?}, clean {is_clean}, shards {shards:?})"));

        self.ours = self.server.client();
        let connection = self.redis.call("CLIENT INFO");
        let field = |name| {
            let mut fields = connection.as_text().expect("a line of fields").split_whitespace();
            fields.find_map(|field| field.strip_prefix(name)).expect(name)
        };
        self.ours.call_words(&["HELLO", field("resp="), "SETNAME", field("name=")]);
        self.ours.check(&format!("SELECT {}", field("db=")), "OK");
    }

    fn fail(&self, explanation: String) -> ! {
        let history = Vec::from(self.history.clone()).join("\n");
        panic!("{}\n{history}\n{explanation:.4000}", self.setup);
    }
}

/// Runs `play` for each seed, in both protocols, from empty servers. Ours starts with 1 and 4 shards.
pub fn for_each_setup(play: impl Fn(&mut Duel, &mut Rng)) {
    let redis = start_redis();
    for shards in [1, 4] {
        for (seed, protocol) in seeds().flat_map(|seed| [(seed, 2), (seed, 3)]) {
            let setup = format!("seed {seed}, {shards} shards, RESP{protocol}");
            let mut rng = Rng::with_seed(seed << 8 | (shards as u64) << 4 | protocol);
            let (server, restarts) = (support::start(shards), rng.clone().fork());
            let (ours, redis, history) = (server.client(), redis.client(), VecDeque::new());
            let restart_period = FIRST_RESTART_REQUESTS;
            let mut duel = Duel { server, restarts, restart_period, ours, redis, setup, history };
            duel.both(&["HELLO", &protocol.to_string()]);
            duel.check(&["FLUSHALL"], |_| {});
            play(&mut duel, &mut rng);
        }
    }
}

fn show(request: &[impl AsRef<[u8]>]) -> String {
    let quote = |word: &[u8]| format!("\"{:.60}\"", word.escape_ascii().to_string());
    request.iter().take(40).map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

fn seeds() -> Range<u64> {
    testkit::seeds("DIFFERENTIAL_SEEDS", DEFAULT_SEEDS)
}

//! Sends the same seeded commands to this server and to Redis, and compares the replies.
//!
//! `DIFFERENTIAL_SEEDS=100..200` chooses other seeds.

mod introspection;
mod keyspace;
mod malformed;
mod streams;

use std::collections::VecDeque;
use std::ops::Range;

use fastrand::Rng;
use testkit::{Client, Frame};

use crate::{start_redis, support};

const DEFAULT_SEEDS: Range<u64> = 0..4;
/// How many earlier commands a failure shows.
const SHOWN_HISTORY: usize = 30;

/// A connection to each server, both with equal data.
pub struct Duel {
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
        let (sent, mut redis) = self.both(request);
        let mut ours = sent.clone();
        normalise(&mut ours);
        normalise(&mut redis);
        self.require(ours == redis, || format!("ours:  {ours}\nredis: {redis}"));
        sent
    }

    /// Fails with the setup and the latest commands.
    pub fn require(&self, holds: bool, explain: impl FnOnce() -> String) {
        if !holds {
            self.fail(explain());
        }
    }

    fn fail(&self, explanation: String) -> ! {
        let history = Vec::from(self.history.clone()).join("\n");
        panic!("{}\n{history}\n{explanation:.4000}", self.setup);
    }
}

/// Runs `play` for each seed, with 1 and 4 shards, in both protocols, from empty servers.
pub fn for_each_setup(play: impl Fn(&mut Duel, &mut Rng)) {
    let redis = start_redis();
    for shards in [1, 4] {
        let server = support::start(shards);
        for (seed, protocol) in seeds().flat_map(|seed| [(seed, 2), (seed, 3)]) {
            let setup = format!("seed {seed}, {shards} shards, RESP{protocol}");
            let history = VecDeque::new();
            let mut duel = Duel { ours: server.client(), redis: redis.client(), setup, history };
            duel.both(&["HELLO", &protocol.to_string()]);
            duel.check(&["FLUSHALL"], |_| {});
            play(&mut duel, &mut Rng::with_seed(seed << 8 | (shards as u64) << 4 | protocol));
        }
    }
}

fn show(request: &[impl AsRef<[u8]>]) -> String {
    let quote = |word: &[u8]| format!("\"{:.60}\"", word.escape_ascii().to_string());
    request.iter().take(40).map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

fn seeds() -> Range<u64> {
    std::env::var("DIFFERENTIAL_SEEDS").map_or(DEFAULT_SEEDS, |range| {
        let (first, end) = range.split_once("..").expect("FIRST..END");
        first.parse().expect("a number")..end.parse().expect("a number")
    })
}

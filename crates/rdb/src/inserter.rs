//! Puts the keys of a file into their shards.
//!
//! Each new key lands at a random place in memory. Short strings therefore wait for a few more of
//! their shard, so that the cache misses of all of them overlap.

use keyspace::{Address, Db, Keyspace, Millis};
use resp::WordsBuf;

use crate::Decoded;
use crate::error::{Result, require};

const BATCH_KEYS: usize = 16;
/// A longer key and value would cost more to copy than waiting saves.
const MAX_BATCHED_BYTES: usize = 512;

#[derive(Clone, Copy)]
struct Target {
    db: usize,
    address: Address,
    deadline: Option<Millis>,
}

#[derive(Clone, Default)]
struct Batch {
    targets: Vec<Target>,
    /// A key and a value for each target.
    words: WordsBuf,
}

pub(crate) struct Inserter<'a> {
    shards: &'a mut [Box<Keyspace>],
    batches: Vec<Batch>,
}

impl<'a> Inserter<'a> {
    pub(crate) fn new(shards: &'a mut [Box<Keyspace>]) -> Self {
        Self { batches: vec![Batch::default(); shards.len()], shards }
    }

    #[inline]
    pub(crate) fn add(
        &mut self,
        db: usize,
        key: &[u8],
        value: Decoded,
        deadline: Option<Millis>,
    ) -> Result {
        let target = Target { db, address: Address::of(key), deadline };
        let shard = target.address.slot.shard(self.shards.len());
        match value {
            Decoded::String(text) if key.len() + text.len() <= MAX_BATCHED_BYTES => {
                let Batch { targets, words } = &mut self.batches[shard];
                targets.push(target);
                words.push(key);
                words.push(text);
                if targets.len() == BATCH_KEYS { self.flush(shard) } else { Ok(()) }
            }
            value => insert(&mut self.shards[shard..=shard], target, key, value),
        }
    }

    pub(crate) fn finish(mut self) -> Result {
        (0..self.shards.len()).try_for_each(|shard| self.flush(shard))
    }

    fn flush(&mut self, shard: usize) -> Result {
        let (Batch { targets, words }, held) =
            (&mut self.batches[shard], &mut self.shards[shard..=shard]);
        held[0].warm(targets.iter().map(|target| (target.db, target.address)));
        for (index, target) in targets.drain(..).enumerate() {
            let [key, text] = [0, 1].map(|part| words.words().at(2 * index + part));
            insert(held, target, key, Decoded::String(text))?;
        }
        words.clear();
        Ok(())
    }
}

#[inline]
fn insert(held: &mut [Box<Keyspace>], target: Target, key: &[u8], value: Decoded) -> Result {
    let mut db = Db::new(held, target.db, Millis::MIN).knowing(key, target.address);
    let mut entry = db.entry(key);
    require(!entry.exists(), "a key comes twice")?;
    value.store(&mut entry, target.deadline);
    Ok(())
}

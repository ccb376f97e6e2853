//! The clients that are blocked on one shard's keys.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::slice;
use std::sync::Arc;

use commands::{Probe, Resume, Ticket, Watch};
use keyspace::{Db, Keyspace, Millis, Slot, WatchId};
use smallvec::SmallVec;

use crate::checkpoint;
use crate::route::ShardSet;

/// Finds a watch again, to cancel it. It is harmless once the watch has gone.
pub(crate) struct Registration {
    pub(crate) shard: usize,
    key: WatchId,
    lane: Arc<[u8]>,
    arrival: u64,
}

struct Waiter {
    ticket: Arc<Ticket>,
    resume: Box<dyn Resume>,
    _dependence: Option<Arc<()>>,
}

/// Waiters that want the same thing of a key, by arrival.
#[derive(Default)]
struct Lane {
    queue: BTreeMap<u64, Waiter>,
    wrong_type: bool,
}

struct WatchedKey {
    db: usize,
    key: Box<[u8]>,
    lanes: BTreeMap<Arc<[u8]>, Lane>,
    alarm: Option<Millis>,
}

#[derive(Default)]
pub(crate) struct Waiters {
    /// Indexed by `WatchId`.
    keys: Vec<Option<WatchedKey>>,
    alarms: BTreeSet<(Millis, WatchId)>,
    arrivals: u64,
    /// Keys whose oldest waiter is ready, but writes to a shard that wasn't held.
    stuck: Vec<WatchId>,
}

impl Waiters {
    pub(crate) fn register(
        &mut self,
        keyspace: &mut Box<Keyspace>,
        db: usize,
        now: Millis,
        Watch { key, lane, resume }: Watch,
        ticket: Arc<Ticket>,
    ) -> Registration {
        let probe = resume.probe(&mut Db::new(slice::from_mut(keyspace), db, now), &key);
        let id = keyspace.watch(db, &key);
        if self.keys.len() <= id.0 {
            self.keys.resize_with(id.0 + 1, || None);
        }
        let new = || WatchedKey { db, key, lanes: BTreeMap::new(), alarm: None };
        let watched = self.keys[id.0].get_or_insert_with(new);
        let lane = Arc::<[u8]>::from(lane);
        self.arrivals += 1;
        ticket.note_watch(true);
        let joined = watched.lanes.entry(lane.clone()).or_default();
        let _dependence = resume.needs_key().then(|| keyspace.depend_on(id));
        joined.queue.insert(self.arrivals, Waiter { ticket, resume, _dependence });
        if let Probe::IdleUntil(due) = probe {
            let alarm = watched.alarm.map_or(due, |other| other.min(due));
            self.settle(keyspace, id, Some(alarm));
        }
        Registration { shard: keyspace.shard(), key: id, lane, arrival: self.arrivals }
    }

    pub(crate) fn cancel(&mut self, keyspace: &mut Keyspace, registration: &Registration) {
        if let Some(watched) = &mut self.keys[registration.key.0]
            && let Some(lane) = watched.lanes.get_mut(&registration.lane)
            && let Some(waiter) = lane.queue.remove(&registration.arrival)
        {
            waiter.ticket.note_watch(false);
            if lane.queue.is_empty() {
                watched.lanes.remove(&registration.lane);
            }
            let alarm = watched.alarm;
            self.settle(keyspace, registration.key, alarm);
        }
    }

    /// Answers whoever can be answered now that keys of the shard `held[own]` have changed. Returns
    /// the shards that must be lent together for the rest.
    pub(crate) fn serve(
        &mut self,
        held: &mut [Box<Keyspace>],
        own: usize,
        now: Millis,
        shard_count: usize,
    ) -> ShardSet {
        let mut wanted = ShardSet::default();
        while let Some(id) = held[own].next_changed() {
            let watched = self.keys[id.0].as_mut().expect("a watched key has waiters");
            let (alarm, lacking) = watched.serve(&mut Db::new(held, watched.db, now));
            if let Some(slot) = lacking {
                wanted.add(ShardSet::only(slot.shard(shard_count)));
                wanted.add(ShardSet::only(held[own].shard()));
                self.stuck.extend(Some(id).filter(|id| !self.stuck.contains(id)));
            }
            self.settle(&mut held[own], id, alarm);
        }
        // The next command's reply doesn't rest on what the waiters saw.
        held.iter_mut().for_each(|keyspace| _ = keyspace.recorder.take_rests_on());
        wanted
    }

    /// Has the keys that lacked a shard served again.
    pub(crate) fn retry_stuck(&mut self, keyspace: &mut Keyspace) {
        self.stuck
            .drain(..)
            .filter(|id| self.keys[id.0].is_some())
            .for_each(|id| keyspace.signal(id));
    }

    #[inline]
    pub(crate) fn next_alarm(&self) -> Millis {
        self.alarms.first().map_or(Millis::MAX, |&(due, _)| due)
    }

    #[inline]
    pub(crate) fn ring_alarms(&mut self, keyspace: &mut Keyspace, now: Millis, budget: usize) {
        if self.next_alarm() <= now {
            let due = self.alarms.iter().take_while(|&&(due, _)| due <= now);
            due.take(budget).for_each(|&(_, id)| keyspace.signal(id));
        }
    }

    /// Sets a key's alarm, or forgets the key if nobody waits for it any more.
    fn settle(&mut self, keyspace: &mut Keyspace, id: WatchId, alarm: Option<Millis>) {
        let watched = self.keys[id.0].as_mut().expect("a watched key has waiters");
        let alarm = alarm.filter(|_| !watched.lanes.is_empty());
        if alarm != watched.alarm {
            if let Some(old) = std::mem::replace(&mut watched.alarm, alarm) {
                self.alarms.remove(&(old, id));
            }
            self.alarms.extend(alarm.map(|due| (due, id)));
        }
        if watched.lanes.is_empty() {
            self.keys[id.0] = None;
            keyspace.unwatch(id);
        }
    }
}

impl WatchedKey {
    /// Serves waiters oldest first, until each lane is empty or idle. Returns when to look again,
    /// and the slot for want of which a lane has stopped.
    fn serve(&mut self, db: &mut Db) -> (Option<Millis>, Option<Slot>) {
        let mut open: SmallVec<[&mut Lane; 4]> = self.lanes.values_mut().collect();
        open.sort_unstable_by_key(|lane| Reverse(lane.oldest()));
        let (mut alarm, mut lacking, mut emptied) = (None::<Millis>, None, false);
        while let Some(lane) = open.pop() {
            let (_, oldest) = lane.queue.first_key_value().expect("no lane is empty");
            let probe = oldest.resume.probe(db, &self.key);
            let destination = oldest.resume.destination().filter(|_| !oldest.ticket.is_claimed());
            lane.set_wrong_type(probe == Probe::WrongType, db);
            match probe {
                Probe::Idle | Probe::WrongType => {}
                Probe::IdleUntil(due) => alarm = Some(alarm.map_or(due, |other| other.min(due))),
                Probe::Ready if destination.is_some_and(|slot| !db.holds(slot)) => {
                    lacking = destination
                }
                Probe::Ready => {
                    lane.answer_oldest(db, &self.key);
                    match lane.oldest() {
                        None => emptied = true,
                        next => open.insert(open.partition_point(|l| l.oldest() > next), lane),
                    }
                }
            }
        }
        drop(open);
        if emptied {
            self.lanes.retain(|_, lane| !lane.queue.is_empty());
        }
        (alarm, lacking)
    }
}

impl Lane {
    fn oldest(&self) -> Option<u64> {
        self.queue.first_key_value().map(|(&arrival, _)| arrival)
    }

    /// Nothing is handed out unless the claim wins over other shards, the timeout and a hang-up.
    fn answer_oldest(&mut self, db: &mut Db, key: &[u8]) {
        let (_, Waiter { ticket, resume, .. }) = self.queue.pop_first().expect("no lane is empty");
        ticket.note_watch(false);
        checkpoint::pause();
        if ticket.claim() {
            checkpoint::note_wake(&ticket, key);
            ticket.answer(|reply| {
                let served = ticket.check_types().and_then(|()| resume.serve(db, key, reply));
                ticket.rest_on(db.rests_on());
                served
            });
        }
    }

    fn set_wrong_type(&mut self, is_wrong: bool, db: &Db) {
        if std::mem::replace(&mut self.wrong_type, is_wrong) != is_wrong {
            for Waiter { ticket, .. } in self.queue.values() {
                ticket.rest_on(db.rests_on());
                ticket.note_wrong_type(is_wrong);
            }
        }
    }
}

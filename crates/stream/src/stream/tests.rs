use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use super::*;
use crate::Cursor;

const VISIT: Visit = Visit { consumer: b"worker", at: 5 };

fn id(ms: u64) -> EntryId {
    EntryId::new(ms, 0)
}

fn append(stream: &mut Stream, ms: u64) {
    stream.append(id(ms), [&b"field"[..], b"value"].into_iter());
}

fn deliver(stream: &mut Stream, group: &[u8], ids: &[EntryId], needs_ack: bool) {
    let Some(&last) = ids.last() else { return };
    let delivery = Delivery { count: ids.len(), last, needs_ack, cursor: Cursor::default() };
    stream.deliver(group, VISIT, &delivery);
}

/// The entries, and each group's last delivered ID and pending IDs.
#[derive(Debug, Default, PartialEq)]
struct Model {
    entries: BTreeSet<EntryId>,
    groups: BTreeMap<u8, (EntryId, BTreeSet<EntryId>)>,
}

impl Model {
    fn of(stream: &Stream) -> Self {
        let mut model = Self::default();
        stream.log.walk(EntryId::MIN..=EntryId::MAX, &mut Cursor::default(), |entry| {
            model.entries.insert(entry.id());
            ControlFlow::<()>::Continue(())
        });
        for (name, group) in stream.groups() {
            let pending = group.pending.iter_from(EntryId::MIN).map(|pending| pending.id);
            model.groups.insert(name[0], (group.position.last_delivered, pending.collect()));
        }
        model
    }

    fn trim(&mut self, trim: &Trim) -> usize {
        let mut removed = 0;
        for id in self.entries.clone() {
            let is_excess = match trim.threshold {
                Threshold::MaxLen(len) => self.entries.len() > len,
                Threshold::MinId(min) => id < min,
            };
            let mut groups = self.groups.values_mut();
            match trim.references {
                _ if !is_excess || removed == trim.limit => break,
                References::Keep => {}
                References::Delete => groups.for_each(|(_, pending)| _ = pending.remove(&id)),
                References::Respect => {
                    if groups.any(|(last, pending)| id > *last || pending.contains(&id)) {
                        continue;
                    }
                }
            }
            removed += usize::from(self.entries.remove(&id));
        }
        removed
    }
}

#[test]
fn trims_remove_what_a_scan_from_the_start_would() {
    let mut steps_with_sweep = 0;
    for seed in 0..16 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut stream, mut model) = (Stream::default(), Model::default());
        let group_count = if seed == 0 { 40 } else { rng.u8(1..4) };
        for step in 0..3_000 {
            let (name, last_ms) = (rng.u8(..group_count), stream.counters.last_id.ms);
            let any = id(rng.u64(last_ms.saturating_sub(600)..=last_ms));
            let (last_delivered, pending) = model.groups.entry(name).or_insert_with(|| {
                stream.place_group(&[name], Position::default());
                Default::default()
            });
            match rng.u16(..1_000) {
                0..300 => {
                    append(&mut stream, last_ms + 1);
                    model.entries.insert(id(last_ms + 1));
                }
                300..450 => {
                    let unread = model.entries.range(last_delivered.next().unwrap()..);
                    let ids: Vec<_> = unread.take(rng.usize(..200)).copied().collect();
                    let needs_ack = rng.u8(..10) > 0;
                    deliver(&mut stream, &[name], &ids, needs_ack);
                    *last_delivered = ids.last().copied().unwrap_or(*last_delivered);
                    pending.extend(ids.iter().filter(|_| needs_ack));
                }
                450..800 => {
                    let expected = usize::from(pending.remove(&any));
                    assert_eq!(stream.acknowledge(&[name], &[any]), expected);
                }
                800..802 => {
                    let position = Position { last_delivered: any, entries_read: None };
                    stream.place_group(&[name], position);
                    *last_delivered = any;
                }
                802 => {
                    stream.remove_consumer(&[name], VISIT.consumer);
                    pending.clear();
                }
                803 => {
                    stream.remove_group(&[name]);
                    model.groups.remove(&name);
                }
                804..820 => assert_eq!(stream.delete(any), model.entries.remove(&any)),
                kind => {
                    let (references, limit) = match kind {
                        820..825 => (References::Keep, 3),
                        825..830 => (References::Delete, 3),
                        _ => (References::Respect, rng.choice([1, 2, usize::MAX]).unwrap()),
                    };
                    let thresholds = [Threshold::MaxLen(rng.usize(..300)), Threshold::MinId(any)];
                    let trim = Trim { threshold: thresholds[rng.usize(..2)], limit, references };
                    assert_eq!(stream.trim(&trim), model.trim(&trim), "seed {seed}, {trim:?}");
                }
            }
            steps_with_sweep += usize::from(stream.sweep.is_some());
            if step % 100 == 0 {
                assert_eq!(Model::of(&stream), model, "seed {seed}");
            }
        }
    }
    assert!(steps_with_sweep > 10_000);
}

#[test]
fn a_skipped_entry_is_claimable_again_once_its_id_is_reused() {
    let mut stream = Stream::default();
    stream.place_group(b"g", Position::default());
    (1..=1_000).for_each(|ms| append(&mut stream, ms));
    deliver(&mut stream, b"g", &(1..=1_000).map(id).collect::<Vec<_>>(), true);
    let (threshold, references) = (Threshold::MaxLen(0), References::Keep);
    stream.trim(&Trim { threshold, limit: usize::MAX, references });

    assert!(stream.has_deleted_to_skip(stream.group(b"g").unwrap()));
    stream.skip_deleted(b"g");
    assert!(!stream.has_deleted_to_skip(stream.group(b"g").unwrap()));

    stream.set_counters(Counters { last_id: id(10), ..stream.counters });
    stream.skip_deleted(b"g");
    append(&mut stream, 20);
    let claimable = stream.claimable(stream.group(b"g").unwrap(), VISIT.at);
    assert!(claimable.map(|pending| pending.id).eq([id(20)]));
}

use std::collections::{BTreeMap, BTreeSet};

use super::*;

/// Values too long to be inline become objects.
type Model = BTreeMap<Vec<u8>, (Vec<u8>, Option<i64>)>;

fn key(number: usize) -> Vec<u8> {
    let padding = [0, 0, 0, 9, 40, 250, 300][number % 7];
    if number == 0 { Vec::new() } else { format!("{number:0padding$}").into_bytes() }
}

fn set(table: &mut Table<Vec<u8>>, key: &[u8], value: &[u8], deadline: Option<i64>) {
    let inline = value.len() <= MAX_INLINE_BYTES;
    let stored = if inline { Stored::Inline(value) } else { Stored::Object(value.to_vec()) };
    let hash = KeyHash::of(key);
    let place = match table.find(key, hash) {
        Some(mut place) => {
            table.replace(&mut place, key, stored, deadline);
            place
        }
        None => table.insert(key, hash, stored, deadline),
    };
    assert_eq!(contents(table.at(place)), (key.to_vec(), (value.to_vec(), deadline)));
}

fn remove(table: &mut Table<Vec<u8>>, key: &[u8]) -> Option<Option<Vec<u8>>> {
    table.find(key, KeyHash::of(key)).map(|place| table.remove(place))
}

fn contents(record: Record<Vec<u8>>) -> (Vec<u8>, (Vec<u8>, Option<i64>)) {
    let value = match record.value {
        Stored::Inline(bytes) | Stored::Tagged(_, bytes) => bytes.to_vec(),
        Stored::Object(object) => object.clone(),
    };
    (record.key.to_vec(), (value, record.deadline))
}

fn assert_matches(table: &Table<Vec<u8>>, model: &Model) {
    let mut all = Vec::new();
    table.for_each(&mut |record| all.push(contents(record)));
    assert_eq!((table.len(), all.len()), (model.len(), model.len()));
    assert!(table.iter_from(all.len() / 3).map(contents).eq(all[all.len() / 3..].iter().cloned()));
    assert!((0..).map_while(|index| table.nth(index)).map(contents).collect::<Model>() == *model);
    assert!(all.into_iter().collect::<Model>() == *model);
    assert!(model.keys().all(|key| table.find(key, KeyHash::of(key)).is_some()));
}

#[test]
fn matches_a_model_and_leaves_clones_alone() {
    for (seed, keys) in [3, 40, 400, 20_000].into_iter().enumerate() {
        let mut rng = fastrand::Rng::with_seed(seed as u64);
        let (mut table, mut model, mut clones) = (Table::default(), Model::new(), Vec::new());
        for step in 0..120_000 {
            let key = key(rng.usize(..keys));
            let shrinking = step / 30_000 % 2 == 1;
            if rng.u8(..10) < if shrinking { 9 } else { 2 } {
                let object = |(value, _): (Vec<u8>, _)| (value.len() > 255).then_some(value);
                assert_eq!(remove(&mut table, &key), model.remove(&key).map(object));
            } else {
                let value = vec![rng.u8(..); [0, 8, 8, 8, 255, 256][rng.usize(..6)]];
                let deadline = rng.bool().then(|| rng.i64(..));
                set(&mut table, &key, &value, deadline);
                model.insert(key.clone(), (value, deadline));
                let place = table.find(&key, KeyHash::of(&key)).unwrap();
                if let Some(object) = table.object_mut(place) {
                    object.push(1);
                    model.get_mut(&key).unwrap().0.push(1);
                }
            }
            if step % 9_000 == 0 {
                clones.push((table.clone(), model.clone()));
            }
        }
        clones.iter().for_each(|(table, model)| assert_matches(table, model));
        assert_matches(&table, &model);
        model.keys().for_each(|key| assert!(remove(&mut table, key).is_some()));
        assert!(table.is_empty());
    }
}

#[test]
fn the_smallest_records_fill_segments_to_their_limit() {
    let mut table = Table::default();
    (0..=u16::MAX).for_each(|number| set(&mut table, &number.to_le_bytes(), b"", None));
    assert_eq!(table.len(), 1 << 16);
}

#[test]
fn a_scan_visits_lasting_keys_once_through_growth_and_shrinkage() {
    for (lasting, count) in [(10, 1), (3_000, 7), (3_000, 500)] {
        let mut table = Table::default();
        (0..lasting).for_each(|number| set(&mut table, &key(number), b"", None));
        let (mut seen, mut cursor, mut round) = (BTreeSet::new(), Some(0), 0);
        while let Some(from) = cursor {
            let before = seen.len();
            cursor = table.scan(from, &mut { count }, &mut |record| {
                assert!(seen.insert(record.key.to_vec()));
            });
            assert!(seen.len() - before <= count + 1);
            round += 1;
            for passing in (lasting..lasting + 20_000).map(key).take_while(|_| round < 7) {
                match round % 3 {
                    0 => drop(remove(&mut table, &passing)),
                    _ => set(&mut table, &passing, b"value", None),
                }
            }
        }
        assert!((0..lasting).all(|number| seen.contains(&key(number))));
    }
}

#[test]
fn a_clone_gives_up_each_key_once_as_the_segments_that_writes_displace() {
    for keys in [1, 30, 20_000] {
        let mut rng = fastrand::Rng::with_seed(keys as u64);
        let mut live = Table::default();
        (0..keys).for_each(|number| set(&mut live, &key(number), b"old", None));
        assert_eq!(live.shared_bytes(KeyHash::of(&key(0))), None);
        let (mut clone, mut taken) = (live.clone(), Model::new());
        while !clone.is_empty() {
            let written = key(rng.usize(..keys));
            let hash = rng.bool().then(|| KeyHash::of(&written));
            if let Some(hash) = hash {
                assert_eq!(live.shared_bytes(hash).is_some(), !taken.contains_key(&written));
                set(&mut live, &written, b"new", None);
                assert_eq!(live.shared_bytes(hash), None);
            }
            if let Some(segment) = clone.take_segment(hash) {
                segment.for_each(&mut |record| {
                    let (key, value) = contents(record);
                    assert!(value.0 == b"old" && taken.insert(key, value).is_none());
                });
            }
            assert!(hash.is_none() || taken.contains_key(&written));
            assert_eq!((clone.len() + taken.len(), live.len()), (keys, keys));
        }
        assert!(taken.len() == keys && clone.take_segment(None).is_none());
    }
}

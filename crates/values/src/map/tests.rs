use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::{Hash, Set};

type Contents = (Vec<u8>, Option<i64>);
/// Each name's time of arrival, value and deadline.
type Model = BTreeMap<Vec<u8>, (usize, Contents)>;

fn contents<const HAS_VALUES: bool>(field: Field) -> (Vec<u8>, Contents) {
    let value = if HAS_VALUES { field.value.to_vec() } else { Vec::new() };
    (field.name.to_vec(), (value, field.deadline))
}

/// The higher the `variety`, the more forms a word rules out.
fn word(number: i64, variety: u8) -> Vec<u8> {
    let text = match (variety, number % 5) {
        (0, _) => number.to_string(),
        (1, 0) => (i64::MAX - number).to_string(),
        (1, 1) => (i64::MIN + number).to_string(),
        (1, _) => (-number * number * number).to_string(),
        (2, _) => (1_700_000_000_000 + number * 31).to_string(),
        (_, 0) => number.to_string(),
        (4, 1) => format!("{number:0300}"),
        _ => format!("word:{number}"),
    };
    text.into_bytes()
}

fn assert_matches<const HAS_VALUES: bool>(map: &Map<HAS_VALUES>, model: &Model) {
    let view = map.packed().map_or(map.view(), Map::view_packed);
    let expected: Vec<_> =
        model.iter().map(|(name, (_, rest))| (name.clone(), rest.clone())).collect();
    let walked: Vec<_> = view.fields().map(contents::<HAS_VALUES>).collect();
    let picked = (0..view.len()).map(|index| contents::<HAS_VALUES>(Map::pick(view, index)));
    for mut found in [walked.clone(), picked.collect()] {
        found.sort();
        assert!(found == expected);
    }
    let later = view.fields_from(walked.len() / 2).map(contents::<HAS_VALUES>);
    assert!(later.eq(walked[walked.len() / 2..].iter().cloned()));
    assert_eq!(map.upkeep_due(), model.values().filter_map(|(_, (_, deadline))| *deadline).min());
}

fn exercise<const HAS_VALUES: bool>(seed: u64, mut check: impl FnMut(&Map<HAS_VALUES>, &Model)) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (variety, names) = (seed as u8 % 5, [4, 100, 450, 900, 4_000][seed as usize / 5 % 5]);
    let (is_timed, is_ascending) = (HAS_VALUES && rng.u8(..3) == 0, rng.u8(..3) == 0);
    let (mut map, mut model, mut clones) = (Map::<HAS_VALUES>::default(), Model::new(), Vec::new());
    let steps = 200 + 3 * names as usize;
    for step in 0..steps {
        let number = if is_ascending { step as i64 % names } else { rng.i64(..).rem_euclid(names) };
        // Text and deadlines come late, so that each form has a chance to turn into another.
        let is_late = step > steps / 4 || seed.is_multiple_of(2);
        let variety = if is_late || variety < 3 { variety } else { 0 };
        let (name, old_len) = (word(number, variety), model.len());
        let old = model.get(&name).cloned();
        assert_eq!(
            map.view().get(&name).map(|f| contents::<HAS_VALUES>(f).1),
            old.clone().map(|o| o.1)
        );
        if rng.u8(..10) < if step > steps * 2 / 3 { 8 } else { 1 } {
            assert_eq!(map.remove(&name), model.remove(&name).is_some());
        } else {
            let value =
                if HAS_VALUES { word(rng.i64(0..=step as i64), variety) } else { Vec::new() };
            let expiries = [Expiry::Never, Expiry::Keep, Expiry::At(rng.i64(1..50))];
            let expiry = expiries[rng.usize(..2 + usize::from(is_timed && is_late))];
            let (arrival, (_, deadline)) = old.unwrap_or((step, (Vec::new(), None)));
            model.insert(name.clone(), (arrival, (value.clone(), expiry.after(deadline))));
            assert_eq!(map.put(&name, &value, expiry), model.len() > old_len);
        }
        if step % (steps / 6) == 0 {
            clones.push((Map::from_view(map.view()), model.clone()));
        }
    }
    for (map, model) in clones.iter().chain([&(map, model)]) {
        assert_matches(map, model);
        if names < sequence::max_len(HAS_VALUES) as i64 / 2 && variety < 4 {
            check(map, model);
        }
    }
}

#[test]
fn hashes_match_a_model_and_small_ones_keep_the_order_of_arrival() {
    for seed in 0..100 {
        exercise(seed, |hash: &Hash, model| {
            assert!(hash.view().fields().map(|field| model[&field.name.to_vec()].0).is_sorted());
        });
    }
}

#[test]
fn sets_match_a_model_and_small_ones_of_integers_are_sorted() {
    for seed in 0..50 {
        exercise(seed, |set: &Set, _| {
            let number = |item| if let Item::Integer(number) = item { Some(number) } else { None };
            assert!(seed % 5 >= 3 || set.view().iter().map(number).is_sorted());
        });
    }
}

#[test]
fn expired_fields_are_counted_and_found_in_every_form() {
    for (len, variety) in [(5, 0), (300, 3), (700, 0), (3_000, 4)] {
        let (mut hash, mut rng) = (Hash::default(), fastrand::Rng::with_seed(1));
        let mut deadlines = BTreeMap::new();
        (0..len).for_each(|n| _ = hash.set(&word(n, variety), &word(n, variety), Expiry::Never));
        for _ in 0..2 * len {
            let (name, deadline) =
                (word(rng.i64(0..len), variety), rng.bool().then(|| rng.i64(1..40)));
            assert!(hash.set_deadline(&name, deadline));
            deadlines.insert(name, deadline);
        }
        assert!(!hash.set_deadline(b"missing", Some(1)));
        for now in 1..=40 {
            let due = deadlines.extract_if(.., |_, deadline| deadline.is_some_and(|at| at < now));
            let mut due: BTreeSet<_> = due.map(|(name, _)| name).collect();
            assert_eq!(hash.view().expired_len(now), due.len());
            while hash.view().has_expired_fields(now) {
                let names: Vec<_> =
                    hash.view().expired(now, 7).into_iter().map(Item::to_vec).collect();
                assert!(names.len() <= 7);
                names.iter().for_each(|name| assert!(hash.remove(name) && due.remove(name)));
            }
            assert!(due.is_empty());
        }
        assert!(hash.view().fields().all(|field| field.name.to_vec() == field.value.to_vec()));
        assert_eq!(hash.upkeep_due(), None);
    }
}

#[test]
fn a_scan_finds_lasting_members_whatever_form_the_set_takes_meanwhile() {
    for lasting in [50, 1_500, 5_000] {
        let (mut set, mut seen, mut cursor) = (Set::default(), BTreeSet::new(), 0);
        (0..lasting).for_each(|number| _ = set.insert(&word(number, 0)));
        for round in 1.. {
            cursor = set.view().scan(cursor, 10, |field| _ = seen.insert(field.name.to_vec()));
            if cursor == 0 {
                break;
            }
            (0..40).for_each(|number| _ = set.insert(format!("{round}:{number}").as_bytes()));
            (0..20).for_each(|number| _ = set.remove(format!("{round}:{number}").as_bytes()));
        }
        assert!((0..lasting).all(|number| seen.contains(&word(number, 0))));
    }
}

#[test]
fn a_thousand_integer_pairs_take_five_bytes_each_in_any_order() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (first, is_shuffled) in [(0, false), (0, true), (9_876_000, false), (9_876_000, true)] {
        let (mut hash, mut ids) = (Hash::default(), Vec::from_iter(first..first + 1_000));
        if is_shuffled {
            rng.shuffle(&mut ids);
        }
        for id in ids {
            hash.set(&word(id, 0), &word(rng.i64(0..10_000_000), 0), Expiry::Never);
        }
        assert_eq!(hash.into_packed().map(|bytes| bytes.capacity()), Some(5 << 10));
    }
}

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};

use fastrand::Rng;

use super::node::{MAX_NODE_ITEMS, Node};
use super::{SortedMap, Summary};

#[derive(Clone, Copy, Debug, PartialEq)]
struct Stats {
    sum: u64,
    least: u64,
}

impl Summary<u32, u64> for Stats {
    const EMPTY: Self = Self { sum: 0, least: u64::MAX };

    fn of(_: &u32, value: &u64) -> Self {
        Self { sum: *value, least: *value }
    }

    fn then(self, next: Self) -> Self {
        Self { sum: self.sum + next.sum, least: self.least.min(next.least) }
    }
}

type Map = SortedMap<u32, u64, Stats>;
type Model = BTreeMap<u32, u64>;

fn stats<'a>(items: impl Iterator<Item = (&'a u32, &'a u64)>) -> Stats {
    items.fold(Stats::EMPTY, |stats, (key, value)| stats.then(Stats::of(key, value)))
}

fn compare(map: &Map, model: &Model, key: u32, rng: &mut Rng) {
    assert_eq!((map.len(), map.is_empty()), (model.len(), model.is_empty()));
    assert_eq!((map.first(), map.last()), (model.first_key_value(), model.last_key_value()));
    assert_eq!(map.get(&key), model.get(&key));
    assert_eq!(map.floor(&key), model.range(..=key).next_back());
    assert_eq!(map.ceiling(&key), model.range(key..).next());
    assert_eq!(map.summary(), stats(model.iter()));
    assert_eq!(map.summary_before(&key), stats(model.range(..key)));
    for bound in [Included(&key), Excluded(&key), Unbounded] {
        let from = || model.range((bound, Unbounded));
        assert!(map.iter_from(bound).eq(from()));
        assert!(map.iter_back_from(bound).eq(model.range((Unbounded, bound)).rev()));
        let limit = rng.u64(..20);
        let expected = from().find(|(_, value)| **value <= limit).map(|(key, value)| {
            (key, value, stats(from().take_while(|(passed, _)| *passed < key)))
        });
        assert_eq!(map.search(bound, |stats| stats.least <= limit), expected);
    }
}

#[test]
fn behaves_like_a_btree_map_and_leaves_clones_alone() {
    for seed in 0..24 {
        let mut rng = Rng::with_seed(seed);
        let (mut map, mut model, mut clones) = (Map::new(), Model::new(), Vec::new());
        let keys = [6, 100, 3_000, 50_000][seed as usize % 4];
        for step in 0..24_000 {
            let key = match seed % 3 {
                0 => rng.u32(..keys),
                1 => step + rng.u32(..3),
                _ => 30_000 - step,
            };
            let (value, old_key) = (rng.u64(..1_000), rng.u32(..keys));
            let is_growing = step / 6_000 % 2 == 0;
            match rng.u32(..if is_growing { 30 } else { 9 }) {
                0 => assert_eq!(map.pop_first(), model.pop_first()),
                1 => assert_eq!(map.pop_last(), model.pop_last()),
                2..6 => {
                    let key = model.range(old_key..).next().map_or(key, |(key, _)| key + step % 2);
                    assert_eq!(map.remove(&key), model.remove(&key));
                }
                6 => assert_eq!(
                    map.update(&old_key, |old| *old = value),
                    model.get_mut(&old_key).map(|old| *old = value)
                ),
                7 if rng.u32(..400) == 0 => {
                    map.remove_before(&old_key);
                    model = model.split_off(&old_key);
                }
                _ => assert_eq!(map.insert(key, value), model.insert(key, value)),
            }
            if step % 500 == 0 {
                compare(&map, &model, old_key, &mut rng);
                clones.push((map.clone(), model.clone()));
            }
        }
        for (map, model) in &clones {
            compare(map, model, rng.u32(..keys), &mut rng);
        }
    }
}

#[test]
fn lends_values_by_borrowed_key() {
    let mut map = SortedMap::<String, u32>::new();
    (0..200).for_each(|number| assert_eq!(map.insert(format!("{number:03}"), number), None));
    let before = map.clone();
    *map.get_mut("150").unwrap() = 0;
    *map.floor_mut("0999").unwrap().1 = 1;
    assert_eq!((map.get("150"), map.get("099")), (Some(&0), Some(&1)));
    assert_eq!((before.get("150"), before.get("099")), (Some(&150), Some(&99)));
    assert!(map.get_mut("0999").is_none() && map.floor_mut("").is_none());
}

fn allocated_slots(node: &Node<u32, u64, Stats>) -> usize {
    match node {
        Node::Leaf(leaf) => leaf.capacity(),
        Node::Branch(branch) => {
            let children = branch.iter().flat_map(|branch| &branch.children);
            children.map(|child| allocated_slots(&child.node)).sum()
        }
    }
}

#[test]
fn memory_follows_the_number_of_items() {
    assert_eq!(size_of::<Map>(), 16);
    let mut keys: Vec<u32> = (0..20_000).collect();
    for _ in ["ascending", "descending"] {
        let mut map = Map::new();
        for &key in &keys {
            map.insert(key, 1);
            let spare = if map.len() <= 3 { 0 } else { MAX_NODE_ITEMS };
            assert!(allocated_slots(&map.root) <= map.len() + spare);
        }
        let mut doomed = keys.clone();
        Rng::with_seed(1).shuffle(&mut doomed);
        for key in doomed {
            map.remove(&key);
            assert!(allocated_slots(&map.root) <= map.len() * 4);
        }
        keys.reverse();
    }
}

//! Seeded operations on a set and on a sorted vector.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;

use super::*;

type Pair = (f64, Vec<u8>);

#[derive(Clone, Default)]
struct Model {
    order: Vec<Pair>,
    scores: HashMap<Vec<u8>, f64>,
}

impl Model {
    fn rank(&self, score: f64, member: &[u8]) -> usize {
        self.order.partition_point(|other| (other.0, &other.1[..]) < (score, member))
    }

    fn remove(&mut self, member: &[u8]) -> Option<f64> {
        let score = self.scores.remove(member)?;
        Some(self.order.remove(self.rank(score, member)).0)
    }

    fn insert(&mut self, member: &[u8], score: f64) -> Option<f64> {
        let old = self.remove(member);
        self.order.insert(self.rank(score, member), (score, member.to_vec()));
        self.scores.insert(member.to_vec(), score);
        old
    }

    fn check(&self, set: &SortedSet) {
        assert!(pairs(set.view().iter()) == self.order);
        for (rank, (score, member)) in self.order.iter().enumerate() {
            assert_eq!(set.view().rank(member), Some((rank, *score)));
        }
    }
}

fn pairs<'a>(elements: impl Iterator<Item = Element<'a>>) -> Vec<Pair> {
    elements.map(|element| (element.score, element.member.to_vec())).collect()
}

fn member(number: usize, has_long_ones: bool) -> Vec<u8> {
    let padding = match number % 64 {
        0..16 => return ((number as i64 - 99) << (number % 47)).to_string().into_bytes(),
        16 if number == 16 => return Vec::new(),
        17 if has_long_ones && number < 200 => 70_000,
        18..40 if has_long_ones => number % 700,
        _ => number % 30,
    };
    format!("{}{number}", "m".repeat(padding)).into_bytes()
}

fn any_score(random: &mut Rng) -> f64 {
    let integer = (random.i64(..) >> random.u32(..64)) as f64;
    match random.u8(..8) {
        0 => [f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0, 5e-324, f64::MAX][random.usize(..6)],
        1..4 => integer / 10f64.powi(random.i32(1..9)),
        _ => integer,
    }
}

fn check_reads(set: SortedSetView, model: &Model, random: &mut Rng) {
    let (len, start) = (model.order.len(), random.usize(..=model.order.len()));
    assert_eq!(set.len(), len);
    let ranks = start..len.min(start + random.usize(..100));
    let mut expected = model.order[ranks.clone()].to_vec();
    assert!(pairs(set.range(ranks.clone(), Extreme::Min)) == expected);
    expected.reverse();
    assert!(pairs(set.range(ranks, Extreme::Max)) == expected);
    let Some((score, member)) = model.order.get(start) else { return };
    assert_eq!(set.score(member), Some(*score));
    assert_eq!(set.count_scores(|it| it < *score), model.rank(*score, b""));
    let at_most = model.order.partition_point(|it| it.0 <= *score);
    assert_eq!(set.count_scores(|it| it <= *score), at_most);
    if model.order[0].0 == model.order[len - 1].0 {
        assert_eq!(set.count_members(|it| it < &member[..]), start);
        assert_eq!(set.count_members(|it| it <= &member[..]), start + 1);
    }
}

#[test]
fn behaves_as_a_sorted_vector() {
    for seed in 0..30 {
        let mut random = Rng::with_seed(seed);
        let (universe, has_long_ones) = ([20, 300, 8_000][seed as usize % 3], seed % 2 == 1);
        let (mut set, mut model) = (SortedSet::default(), Model::default());
        let mut earlier = (set.clone(), model.clone());
        let steps = 2_000 + 2 * universe;
        for step in 0..steps {
            let member = member(random.usize(..universe), has_long_ones);
            let score = match seed % 5 {
                0 => step as f64,
                1 => -(step as f64) / 4.0,
                2 => 7.0,
                3 => f64::from(random.u8(..4)),
                _ => any_score(&mut random),
            };
            let is_growing = step < steps * 2 / 3;
            match random.u8(..20) + if is_growing { 0 } else { 12 } {
                ..17 => assert_eq!(set.insert(&member, score), model.insert(&member, score)),
                17..30 => assert_eq!(set.remove(&member), model.remove(&member)),
                _ => {
                    let start = random.usize(..=model.order.len());
                    let ranks = start..model.order.len().min(start + random.usize(..30));
                    set.remove_ranks(ranks.clone());
                    model.order.drain(ranks).for_each(|(_, gone)| _ = model.scores.remove(&gone));
                }
            }
            if step % 16 == 0 {
                check_reads(set.view(), &model, &mut random);
            }
            if step % (steps / 8) == 0 {
                earlier.1.check(&earlier.0);
                earlier = (set.clone(), model.clone());
            }
        }
        model.check(&set);
    }
}

fn counting(len: usize) -> SortedSet {
    (0..len).map(|n| Element { member: Item::Integer(n as i64), score: n as f64 }).collect()
}

#[test]
fn any_range_can_be_removed() {
    let whole = counting(5_000);
    for ranks in [0..5_000, 0..4_990, 3..4_000, 100..3_000, 2_000..5_000, 7..7] {
        let mut set = whole.clone();
        set.remove_ranks(ranks.clone());
        let mut model = Model::default();
        for n in (0..5_000).filter(|n| !ranks.contains(n)) {
            model.insert(n.to_string().as_bytes(), n as f64);
        }
        model.check(&set);
        assert_eq!(set.packed().is_some(), model.order.len() <= 10);
    }
}

#[test]
fn members_in_order_are_counted_whatever_their_scores() {
    let mut set = SortedSet::default();
    let name = |n: usize| format!("m{n:04}").into_bytes();
    (0..2_000).for_each(|n| _ = set.insert(&name(n), n as f64));
    assert_eq!(set.view().count_members(|it| it < &name(1_234)[..]), 1_234);
    (0..2_000).for_each(|n| _ = set.insert(&name(n), 1_000.0));
    assert_eq!(set.view().count_members(|it| it < &name(1_234)[..]), 1_234);
}

#[test]
fn a_scan_finds_every_member_that_stays() {
    for (seed, count) in [1, 10, 1_000].into_iter().enumerate() {
        let mut random = Rng::with_seed(seed as u64);
        let (mut set, mut seen, mut cursor) = (counting(3_000), HashSet::new(), Some(0));
        while let Some(from) = cursor {
            cursor = set.view().scan(from, count, |element| {
                assert!(seen.insert(element.member.to_vec()), "a tree repeats no member");
            });
            for _ in 0..count * 10 {
                set.insert(random.usize(..3_000).to_string().as_bytes(), random.f64());
                let passing = member(64 * random.usize(..20_000) + 63, false);
                if from < 1 << 31 {
                    set.insert(&passing, 0.5)
                } else {
                    set.remove(&passing)
                };
            }
        }
        assert!((0..3_000).all(|n| seen.contains(n.to_string().as_bytes())));
    }
}

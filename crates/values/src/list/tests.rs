use std::collections::VecDeque;

use fastrand::Rng;

use super::*;

fn word(rng: &mut Rng, longest: usize) -> Vec<u8> {
    match rng.u8(..4) {
        0 => rng.i64(-3..3).to_string().into(),
        1 => rng.i64(..).to_string().into(),
        2 => b"same".into(),
        _ => vec![rng.u8(..); rng.usize(..longest)],
    }
}

fn assert_same(list: &List, model: &VecDeque<Vec<u8>>, rng: &mut Rng) {
    let (view, from) = (list.view(), rng.usize(..=model.len()));
    assert!(view.iter_from(from).map(Item::to_vec).eq(model.range(from..).cloned()));
    assert!(view.iter_back().map(Item::to_vec).eq(model.iter().rev().cloned()));
    let bytes: usize = model.iter().map(|word| Item::of(word).packed_len()).sum();
    assert!((bytes..=bytes + HEAD_BYTES).contains(&view.bytes()));
}

#[test]
fn a_list_and_its_clones_behave_like_deques() {
    for seed in 0..30 {
        let rng = &mut Rng::with_seed(seed);
        let (longest, burst) = ([8, 300, 30_000][seed as usize % 3], [2, 30, 400][rng.usize(..3)]);
        let (mut list, mut model) = (List::default(), VecDeque::new());
        let mut earlier = (list.clone(), model.clone());
        for step in 0..500 {
            let (end, new, len) =
                ([End::Front, End::Back][rng.usize(..2)], word(rng, longest), model.len());
            match rng.u8(..8) {
                0..3 => (0..rng.usize(1..burst.min(300_000 / longest))).for_each(|_| {
                    let new = word(rng, longest);
                    list.push(end, Item::of(&new));
                    model.insert(if end == End::Front { 0 } else { model.len() }, new);
                }),
                3..5 => {
                    let count =
                        [1, 1, rng.usize(..burst), rng.usize(..=len / 2)][rng.usize(..4)].min(len);
                    list.discard(end, count);
                    model.drain(if end == End::Front { 0..count } else { len - count..len });
                }
                5..7 => {
                    let at = rng.usize(..=len);
                    let range = at..len.min(at + rng.usize(..2));
                    list.splice(range.clone(), Item::of(&new));
                    model.drain(range);
                    model.insert(at, new);
                }
                _ => {
                    let limit = [1, 5, usize::MAX][rng.usize(..3)];
                    let mut equal = Vec::from_iter((0..len).filter(|&at| model[at] == new));
                    let spared = equal.len().saturating_sub(limit);
                    equal.drain(if end == End::Front {
                        equal.len() - spared..equal.len()
                    } else {
                        0..spared
                    });
                    assert_eq!(list.remove_equal(Item::of(&new), end, limit), equal.len());
                    equal.into_iter().rev().for_each(|at| drop(model.remove(at)));
                }
            }
            assert_eq!(list.view().len(), model.len());
            for at in model
                .len()
                .checked_sub(1)
                .into_iter()
                .flat_map(|last| [0, last, rng.usize(..=last)])
            {
                assert_eq!(list.view().at(at).to_vec(), model[at]);
            }
            if step % 50 == 0 {
                assert_same(&earlier.0, &earlier.1, rng);
                earlier = (list.clone(), model.clone());
            }
        }
        assert_same(&list, &model, rng);
    }
}

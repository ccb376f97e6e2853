use super::*;

fn id(number: u64) -> EntryId {
    EntryId::new(number / 3, number % 3)
}

fn check(list: &PendingList, model: &BTreeMap<EntryId, Pending>, rng: &mut fastrand::Rng) {
    assert_eq!((list.len(), list.is_empty()), (model.len(), model.is_empty()));
    assert_eq!(list.first_id().as_ref(), model.keys().next());
    assert_eq!(list.last_id().as_ref(), model.keys().next_back());
    let (start, owner, latest) = (id(rng.u64(..3_000)), Owner(rng.u64(..5)), rng.i64(..60));
    let onwards = || model.range(start..).map(|(_, pending)| *pending);
    assert!(list.iter_from(start).eq(onwards()));
    assert!(list.owned_by(owner, start).eq(onwards().filter(|pending| pending.owner == owner)));

    let mut counts = BTreeMap::new();
    model.values().for_each(|pending| *counts.entry(pending.owner).or_default() += 1);
    assert_eq!(list.counts(), counts);
    assert_eq!(list.count_owned_by(owner), counts.get(&owner).copied().unwrap_or(0));

    let mut idle: Vec<_> = model.values().copied().collect();
    idle.sort_by_key(|pending| (!pending.is_released(), pending.delivered_at, pending.turn));
    for latest in [latest, latest.rem_euclid(60)] {
        let expected = idle.iter().copied().filter(|pending| pending.delivered_at <= latest);
        assert!(list.longest_idle(latest).eq(expected));
    }
}

#[test]
fn agrees_with_a_plain_map_and_leaves_clones_alone() {
    for seed in 0..12 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut list, mut model) = (PendingList::default(), BTreeMap::new());
        let mut earlier = (list.clone(), model.clone());
        let (mut highest, mut turn) = (0, 0);
        for step in 0..16_000 {
            let any = id(rng.u64(..=highest));
            assert_eq!(list.get(any).as_ref(), model.get(&any));
            if rng.u8(..10) < if step / 4_000 % 2 == 0 { 7 } else { 1 } {
                highest += 2;
                turn += 1;
                let id = if rng.u8(..3) == 0 { any } else { id(highest) };
                let owner = Owner(rng.u64(..5));
                let delivered_at = if owner == Owner::NOBODY { 0 } else { rng.i64(0..50) };
                let deliveries = if rng.u8(..50) == 0 { i64::MAX as u64 } else { rng.u64(..3) };
                list.put(id, owner, delivered_at, deliveries);
                model.insert(id, Pending { id, owner, delivered_at, deliveries, turn });
            } else {
                let near = model.range(any..).next().or(model.first_key_value());
                let id = near.filter(|_| rng.u8(..9) > 0).map_or(any, |(id, _)| *id);
                assert_eq!(list.remove(id), model.remove(&id).is_some());
            }
            if step % 400 == 0 {
                check(&earlier.0, &earlier.1, &mut rng);
                earlier = (list.clone(), model.clone());
            }
        }
    }
}

#[test]
fn skipped_entries_stay_pending_and_can_come_back() {
    let mut list = PendingList::default();
    (0..1_000).for_each(|number| list.put(id(number), Owner(1), 5, 1));
    let longest_idle = |list: &PendingList| list.longest_idle(5).next().unwrap().id;
    list.skip_while(|skipped| skipped < id(500));
    assert_eq!((longest_idle(&list), list.len()), (id(500), 1_000));
    assert!(list.remove(id(100)));
    list.unskip_from(id(100));
    assert_eq!(longest_idle(&list), id(101));
}

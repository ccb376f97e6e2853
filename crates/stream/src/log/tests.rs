use std::collections::BTreeMap;
use std::ops::ControlFlow::{Break, Continue};

use fastrand::Rng;

use super::text::INFLATIONS;
use super::{Block, Cursor, Entry, Log, Marks};
use crate::EntryId;

type Fields = Vec<Vec<u8>>;
type Model = BTreeMap<EntryId, Fields>;

const ODD_WORDS: [&str; 12] =
    ["", "007", "1.50", "-0.0", "-0", "1e5", "1.", ".5", "-", "NaN", "99999999999999999", "0.1234"];
const VALUE_KINDS: u32 = 10;

fn random_bytes(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

fn value(rng: &mut Rng, kind: u32) -> Vec<u8> {
    match kind {
        0 => rng.i32(-50..150).to_string(),
        1 => format!("{:.2}", rng.f64() * 2.0 - 1.0),
        2 => (f64::from(rng.i32(-9_000..9_000)) / 100.0).to_string(),
        3 => format!("{:.*}", rng.usize(..5), rng.f64() * 30.0),
        4 => (rng.i64(..) >> rng.u32(7..64)).to_string(),
        5 => ODD_WORDS[rng.usize(..ODD_WORDS.len())].into(),
        6 => {
            format!(r#"{{"task":"send-mail","user":{},"token":"{:x}"}}"#, rng.u16(..), rng.u64(..))
        }
        7 => {
            let len = rng.usize(..40);
            return random_bytes(rng, len);
        }
        8 if rng.u32(..30) > 0 => return value(rng, 2),
        _ => {
            let kind = rng.u32(..8);
            return value(rng, kind);
        }
    }
    .into_bytes()
}

/// Makes entries of one style, with a rare outlier.
struct Source {
    kinds: Vec<u32>,
    distinct_names: u32,
    is_ragged: bool,
    step_bits: u32,
}

impl Source {
    fn new(rng: &mut Rng) -> Self {
        let fields = [1, 2, 2, 3, 5, 40][rng.usize(..6)];
        Self {
            kinds: (0..fields).map(|_| rng.u32(..VALUE_KINDS)).collect(),
            distinct_names: [1, 1, 1, 3, 1_000][rng.usize(..5)],
            is_ragged: rng.u32(..4) == 0,
            step_bits: [0, 1, 10, 52][rng.usize(..4)],
        }
    }

    fn id_after(&self, rng: &mut Rng, last: Option<EntryId>) -> Option<EntryId> {
        let Some(last) = last else {
            let ms = [0, 1 << 40, (1 << 63) - 99, u64::MAX - 999][rng.usize(..4)];
            return Some(EntryId::new(ms, 0));
        };
        let ms = last.ms.saturating_add(rng.u64(..1 << self.step_bits));
        let seq =
            if self.step_bits > 10 { rng.u64(..).saturating_mul(2) ^ rng.u64(..2) } else { 0 };
        last.next().map(|next| next.max(EntryId::new(ms, seq)))
    }

    fn fields(&self, rng: &mut Rng) -> Fields {
        let count = if self.is_ragged { rng.usize(1..=self.kinds.len()) } else { self.kinds.len() };
        let mut fields = Fields::new();
        for (index, &kind) in self.kinds[..count].iter().enumerate() {
            let name = format!("{}{}", "f".repeat(index % 11), rng.u32(..self.distinct_names));
            fields.extend([name.into_bytes(), value(rng, kind)]);
        }
        match rng.u32(..3_000) {
            0 => fields.extend([vec![], vec![b'x'; rng.usize(10_000..90_000)]]),
            1 => fields.extend([random_bytes(rng, 9_000), vec![]]),
            2 => fields.extend(vec![vec![]; rng.usize(..40_000) * 2]),
            _ => {}
        }
        fields
    }
}

fn append(log: &mut Log, id: EntryId, fields: &Fields) {
    log.append(id, fields.iter().map(Vec::as_slice));
}

fn resp(id: EntryId, fields: &Fields) -> Vec<u8> {
    let bulk = |word: &[u8]| [format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat();
    let mut out = [b"*2\r\n", &bulk(id.to_string().as_bytes())[..]].concat();
    out.extend(format!("*{}\r\n", fields.len()).bytes());
    out.extend(fields.iter().flat_map(|word| bulk(word)));
    out
}

fn check_entry(entry: &Entry, expected: Option<(&EntryId, &Fields)>) {
    let (&id, fields) = expected.expect("the model has another entry");
    assert_eq!((entry.id(), entry.words().len()), (id, fields.len()));
    assert_eq!(&entry.words().map(|word| word.to_vec()).collect::<Fields>(), fields);
    let mut out = Vec::new();
    entry.write_resp(&mut out);
    assert_eq!(out, resp(id, fields));
}

/// Reads up to `limit` entries in each direction.
fn check_range(
    log: &Log,
    model: &Model,
    [start, end]: [EntryId; 2],
    limit: usize,
    cursor: &mut Cursor,
) {
    let in_range = || model.range(start..=end.max(start)).filter(|(id, _)| **id <= end);
    let directions: [Vec<_>; 2] =
        [in_range().take(limit).collect(), in_range().rev().take(limit).collect()];
    for (is_back, expected) in [false, true].into_iter().zip(directions) {
        let mut seen = 0;
        let visit = |entry: &Entry| {
            check_entry(entry, expected.get(seen).copied());
            seen += 1;
            if seen == limit { Break(()) } else { Continue(()) }
        };
        let stop = if is_back {
            log.walk_back(start..=end, visit)
        } else {
            log.walk(start..=end, cursor, visit)
        };
        assert_eq!((seen, stop.is_some()), (expected.len(), seen == limit));
    }
}

fn check_all(log: &Log, model: &Model, cursor: &mut Cursor) {
    check_ends(log, model);
    check_range(log, model, [EntryId::MIN, EntryId::MAX], usize::MAX, cursor);
}

fn check_ends(log: &Log, model: &Model) {
    assert_eq!((log.len(), log.is_empty()), (model.len(), model.is_empty()));
    assert_eq!(log.first_id().as_ref(), model.keys().next());
    assert_eq!(log.last_id().as_ref(), model.keys().next_back());
}

fn reloaded(log: &Log) -> Log {
    let mut copy = Log::new();
    for (block, deleted) in log.blocks() {
        copy.append_block(Block::from_bytes(block.as_bytes().into()).unwrap(), deleted).unwrap();
    }
    copy
}

/// An ID that was once appended, or its neighbour.
fn some_id(rng: &mut Rng, history: &[EntryId]) -> EntryId {
    let age = rng.usize(..[3, 300, 3_000][rng.clone().usize(..3)]);
    let id = history[history.len().saturating_sub(age + 1)];
    [id.previous(), id.next(), None, None, None][rng.usize(..5)].unwrap_or(id)
}

fn run_against_model(seed: u64, cursor: &mut Cursor) {
    let rng = &mut Rng::with_seed(seed);
    let (mut log, mut model, mut clones) = (Log::new(), Model::new(), Vec::new());
    let (mut source, mut history, mut delivered) =
        (Source::new(rng), vec![EntryId::MIN], EntryId::MIN);
    let max_len = [5, 150, 700, usize::MAX, usize::MAX][seed as usize % 5];
    for _ in 0..5_000 {
        let id = some_id(rng, &history);
        match rng.u32(..1_000) {
            0 => source = Source::new(rng),
            1 => clones.push((log.clone(), model.clone())),
            2 if seed.is_multiple_of(2) => log = reloaded(&log),
            3 => {
                let count = rng.usize(..model.len() + 3);
                log.trim_front(count);
                model = model.into_iter().skip(count).collect();
            }
            4..7 => {
                let doomed = model.range(id..).map(|(id, _)| *id).take(rng.usize(..400));
                for id in doomed.filter(|_| rng.u32(..20) > 0).collect::<Vec<_>>() {
                    assert_eq!(log.delete(id), model.remove(&id).is_some());
                }
            }
            7..100 => assert_eq!(log.delete(id), model.remove(&id).is_some()),
            100..130 => {
                assert_eq!(log.contains(id), model.contains_key(&id));
                let rank = model.range(..id).count();
                assert_eq!(log.count_before(id), rank);
                assert_eq!(log.count_after(id), model.keys().filter(|other| **other > id).count());
                assert_eq!(log.id_at(rank).as_ref(), model.keys().nth(rank));
            }
            130..160 => {
                check_range(&log, &model, [id, some_id(rng, &history)], rng.usize(1..9), cursor)
            }
            160..260 => {
                let start = delivered.next().unwrap_or(EntryId::MIN);
                check_range(&log, &model, [start, EntryId::MAX], 1, cursor);
                delivered = model.range(start..).next().map_or(id, |(id, _)| *id);
            }
            _ => {
                let Some(id) = source.id_after(rng, log.last_id()) else { continue };
                let fields = source.fields(rng);
                append(&mut log, id, &fields);
                model.insert(id, fields);
                history.push(id);
                if model.len() > max_len {
                    log.trim_front(1);
                    model.pop_first();
                }
            }
        }
        check_ends(&log, &model);
    }
    check_all(&reloaded(&log), &model, cursor);
    for (log, model) in clones.iter().chain([&(log, model)]) {
        check_all(log, model, cursor);
    }
}

#[test]
fn behaves_like_a_btree_map_and_leaves_clones_alone() {
    let mut cursor = Cursor::default();
    (0..40).for_each(|seed| run_against_model(seed, &mut cursor));
}

fn log_of(entries: u64, kinds: &[u32]) -> Log {
    let source = Source { kinds: kinds.into(), distinct_names: 1, is_ragged: false, step_bits: 0 };
    let (mut log, mut rng) = (Log::new(), Rng::with_seed(entries));
    for ms in 0..entries {
        let mut fields = source.fields(&mut rng);
        fields.truncate(kinds.len() * 2);
        append(&mut log, EntryId::new(ms, 0), &fields);
    }
    log
}

#[test]
fn a_cursor_does_not_carry_over_to_a_clone_that_grew_apart() {
    let (mut left, mut cursor) = (log_of(3, &[0]), Cursor::default());
    let mut right = left.clone();
    for ms in 3..9 {
        append(&mut left, EntryId::new(ms, 0), &vec![vec![b'l'; 20]; 2]);
        append(&mut right, EntryId::new(ms, 0), &vec![vec![b'r'; 3]; 2]);
    }
    let id = EntryId::new(6, 0);
    for (log, len) in [(left, 20), (right, 3)] {
        let word =
            log.walk(id..=id, &mut cursor, |entry| Break(entry.words().next().unwrap().len()));
        assert_eq!(word, Some(len));
    }
}

#[test]
fn ids_need_no_inflating_and_cursors_inflate_each_block_once() {
    let mut logs = vec![(Log::new(), Cursor::default()); 40];
    logs.iter_mut().for_each(|(log, _)| *log = log_of(1_000, &[6]));
    let before = INFLATIONS.get();
    for (log, cursor) in &mut logs {
        let id = EntryId::new(500, 0);
        assert!(log.contains(id) && log.delete(id) && log.count_before(id) == 500);
        assert_eq!(log.walk(id..=EntryId::MAX, cursor, |entry| Break(entry.id().ms)), Some(501));
    }
    assert_eq!(INFLATIONS.get(), before);
    for ms in 0..1_000 {
        for (log, cursor) in &mut logs {
            log.walk(EntryId::new(ms, 0)..=EntryId::MAX, cursor, |entry| {
                Break(entry.words().len())
            });
        }
    }
    let sealed_blocks = logs.iter().map(|(log, _)| log.block_count() - 1).sum::<usize>();
    assert_eq!(INFLATIONS.get() - before, sealed_blocks);
}

#[test]
fn deleted_entries_give_their_memory_back() {
    let mut log = log_of(20_000, &[6]);
    let full = log.allocated_bytes();
    (0..20_000).filter(|ms| ms % 50 > 0).for_each(|ms| assert!(log.delete(EntryId::new(ms, 0))));
    assert!(log.allocated_bytes() < full / 4);
    log.trim_front(usize::MAX);
    assert_eq!((log.block_count(), log.allocated_bytes()), (0, 0));

    // A capped stream, and a queue whose oldest task is stuck, never get as far as sealing.
    let (mut capped, mut queue) = (log_of(10, &[0]), log_of(2, &[0]));
    for ms in 10..5_000 {
        for log in [&mut capped, &mut queue] {
            append(log, EntryId::new(ms, 0), &vec![b"0".to_vec(); 2]);
            assert!(log.block_count() == 1 && log.allocated_bytes() <= 256);
        }
        capped.trim_front(1);
        queue.delete(queue.id_at(1).unwrap());
    }
}

#[test]
fn a_huge_entry_is_shared_by_clones() {
    let (mut log, id) = (log_of(3, &[0]), EntryId::MAX);
    let mut fields = vec![b"7".to_vec(); 200_000];
    fields[1] = vec![b'x'; 3 << 20];
    append(&mut log, id, &fields);
    let address = |log: &Log| log.get(id, |entry| entry.words().nth(1).unwrap().as_ptr());
    assert_eq!(address(&log), address(&log.clone()));
    assert_eq!(log.get(id, |entry| entry.is_large()), Some(true));
    log.get(id, |entry| check_entry(entry, Some((&id, &fields))));
}

#[test]
fn damaged_blocks_are_refused_or_readable() {
    let mut rng = Rng::with_seed(1);
    for kinds in [&[1, 5][..], &[3, 6, 8], &[9; 40]] {
        let (block, _) = log_of(20, kinds).blocks().next().unwrap();
        let bytes = block.as_bytes();
        assert!((0..bytes.len()).all(|len| Block::from_bytes(bytes[..len].into()).is_err()));
        for _ in 0..5_000 {
            let mut damaged = Box::<[u8]>::from(bytes);
            (0..rng.u32(1..4)).for_each(|_| damaged[rng.usize(..bytes.len())] = rng.u8(..));
            let Ok(block) = Block::from_bytes(damaged) else { continue };
            let mut log = Log::new();
            log.append_block(block, Marks::NONE).unwrap();
            log.walk_back(EntryId::MIN..=EntryId::MAX, |entry| {
                let fields = entry.words().map(|word| word.to_vec()).collect();
                check_entry(entry, Some((&entry.id(), &fields)));
                Continue::<()>(())
            });
        }
    }
}

#[test]
fn blocks_must_follow_in_order_and_match_their_marks() {
    let (block, _) = log_of(2, &[0]).blocks().next().unwrap();
    let mut log = Log::new();
    for marks in [0b11, 0b100] {
        assert!(log.append_block(block.clone(), Marks([marks, 0, 0, 0])).is_err());
    }
    assert!(log.append_block(block.clone(), Marks::NONE).is_ok());
    assert!(log.append_block(block, Marks::NONE).is_err());
}

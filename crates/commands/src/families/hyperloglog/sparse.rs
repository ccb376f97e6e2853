//! Registers as runs of equal values. Each length is stored less one, and so is each value.
//!
//! ```text
//! 00llllll  up to 64 zeros    01llllll llllllll  up to 16,384 zeros    1vvvvvll  up to 4 of a value
//! ```
//!
//! Functions return `None` if the runs don't cover the registers.

use smallvec::SmallVec;

use super::estimate::Tally;
use super::{HEADER_BYTES, REGISTER_COUNT, Registers};

const MAX_BYTES: usize = 3000 - HEADER_BYTES;
const MAX_VALUE: u8 = 32;
const MAX_VALUE_RUN: usize = 4;
const MAX_SHORT_ZERO_RUN: usize = 64;
/// How many runs after a change are looked at for neighbours to join. Redis's bytes depend on it.
const JOIN_STEPS: usize = 5;

#[derive(Clone, Copy)]
struct Run {
    value: u8,
    len: usize,
}

impl Run {
    #[inline]
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let (value, len) = match *bytes.split_off_first()? {
            first @ ..0x40 => (0, first.into()),
            first @ 0x40..0x80 => {
                (0, u16::from_be_bytes([first & 0x3f, *bytes.split_off_first()?]))
            }
            first => ((first >> 2 & 0x1f) + 1, (first & 3).into()),
        };
        Some(Self { value, len: usize::from(len) + 1 })
    }

    fn put(self, out: &mut impl Extend<u8>) {
        match (self.value, self.len) {
            (_, 0) => {}
            (0, len @ ..=MAX_SHORT_ZERO_RUN) => out.extend([len as u8 - 1]),
            (0, len) => out.extend(((len as u16 - 1) | 0x4000).to_be_bytes()),
            (value, len) => out.extend([0x80 | (value - 1) << 2 | (len as u8 - 1)]),
        }
    }
}

fn for_each_run(mut body: &[u8], mut visit: impl FnMut(usize, Run)) -> Option<()> {
    let mut first = 0;
    while !body.is_empty() {
        let run = Run::take(&mut body).filter(|run| first + run.len <= REGISTER_COUNT)?;
        visit(first, run);
        first += run.len;
    }
    (first == REGISTER_COUNT).then_some(())
}

pub(super) fn merge(body: &[u8], registers: &mut Registers) -> Option<()> {
    for_each_run(body, |first, Run { value, len }| {
        let raised = &mut registers[first..first + if value == 0 { 0 } else { len }];
        raised.iter_mut().for_each(|register| *register = value.max(*register));
    })
}

pub(super) fn tally(body: &[u8]) -> Option<Tally> {
    let mut tally = Tally::default();
    for_each_run(body, |_, run| tally.add(run.value, run.len)).map(|()| tally)
}

/// `None` if the registers need the dense form.
pub(super) fn pack(registers: &Registers) -> Option<Vec<u8>> {
    let mut body = Vec::new();
    for equal in registers.chunk_by(|a, b| a == b) {
        let value =
            Some(equal[0]).filter(|&value| value <= MAX_VALUE && body.len() <= MAX_BYTES)?;
        let runs = equal.chunks(if value == 0 { REGISTER_COUNT } else { MAX_VALUE_RUN });
        runs.for_each(|run| Run { value, len: run.len() }.put(&mut body));
    }
    (body.len() <= MAX_BYTES).then_some(body)
}

pub(super) enum Raised {
    Already,
    /// By putting `bytes` in place of some.
    By {
        at: usize,
        removed: usize,
        bytes: SmallVec<[u8; 24]>,
    },
    /// It needs the dense form.
    Outgrown,
}

pub(super) fn raise(body: &[u8], index: usize, value: u8) -> Option<Raised> {
    if value > MAX_VALUE {
        return Some(Raised::Outgrown);
    }
    let (mut rest, mut end, mut starts) = (body, 0, [body; 2]);
    let hit = loop {
        starts = [starts[1], rest];
        let run = Run::take(&mut rest)?;
        end += run.len;
        if index < end {
            break run;
        }
    };
    if hit.value >= value {
        return Some(Raised::Already);
    }
    let [mut previous, from_hit] = starts;
    let at = body.len() - previous.len();
    let mut runs = SmallVec::<[Run; 12]>::new();
    runs.extend(Run::take(&mut previous).filter(|_| at + from_hit.len() < body.len()));
    let split = [(hit.value, index + hit.len - end), (value, 1), (hit.value, end - 1 - index)];
    let (split, mut bytes) = (split.map(|(value, len)| Run { value, len }), SmallVec::new());
    split.iter().for_each(|run| run.put(&mut bytes));
    let hit_bytes = from_hit.len() - rest.len();
    if bytes.len() > hit_bytes && body.len() + bytes.len() - hit_bytes > MAX_BYTES {
        return Some(Raised::Outgrown);
    }
    runs.extend(split.into_iter().filter(|run| run.len > 0));
    runs.extend(std::iter::from_fn(|| Run::take(&mut rest)).take(JOIN_STEPS));
    join(&mut runs);
    bytes.clear();
    runs.iter().for_each(|run| run.put(&mut bytes));
    Some(Raised::By { at, removed: body.len() - rest.len() - at, bytes })
}

fn join(runs: &mut SmallVec<[Run; 12]>) {
    let mut at = 0;
    for _ in 0..JOIN_STEPS {
        match runs.get(at..at + 2) {
            Some(&[a, b])
                if a.value > 0 && a.value == b.value && a.len + b.len <= MAX_VALUE_RUN =>
            {
                runs[at].len += runs.remove(at + 1).len;
            }
            _ => at += 1,
        }
    }
}

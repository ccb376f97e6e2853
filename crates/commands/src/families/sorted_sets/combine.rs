//! Unions, intersections and differences of sorted sets and plain ones.

use ahash::{AHashMap, AHashSet};
use keyspace::{Db, Value, event};
use resp::Reply;
use values::{Collection, Element, Extreme, Item, Set, SortedSet, View};

use super::{Layout, store};
use crate::command::commands;
use crate::key_spec::{counted, key};
use crate::{Args, Error, KeySpec, Result};

const READ: &str = "RO access";
const DESTINATION: KeySpec = key(1, "OW update");

commands! {
    /// Returns the members of any of the sets, with their weighted scores combined.
    "zunion" "numkeys key... [WEIGHTS weight...] [AGGREGATE <SUM | MIN | MAX | COUNT>] [WITHSCORES]" {
        arity: -3,
        flags: [Readonly],
        keys: [counted(1, READ)],
        run: Data(|db, args, reply| list(db, args, reply, Operation::Union)),
    }

    /// As ZUNION, for the members that all of the sets have.
    "zinter" "numkeys key... [WEIGHTS weight...] [AGGREGATE <SUM | MIN | MAX | COUNT>] [WITHSCORES]" {
        arity: -3,
        flags: [Readonly],
        keys: [counted(1, READ)],
        run: Data(|db, args, reply| list(db, args, reply, Operation::Intersection)),
    }

    /// Returns the members that only the first set has.
    "zdiff" "numkeys key... [WITHSCORES]" {
        arity: -3,
        flags: [Readonly],
        keys: [counted(1, READ)],
        run: Data(|db, args, reply| list(db, args, reply, Operation::Difference)),
    }

    /// Stores what ZUNION finds, and counts it.
    "zunionstore" "destination numkeys key... [WEIGHTS weight...] [AGGREGATE <SUM | MIN | MAX | COUNT>]" {
        arity: -4,
        flags: [Write, DenyOom],
        keys: [DESTINATION, counted(2, READ)],
        run: Data(|db, args, reply| keep(db, args, reply, Operation::Union)),
    }

    /// Stores what ZINTER finds, and counts it.
    "zinterstore" "destination numkeys key... [WEIGHTS weight...] [AGGREGATE <SUM | MIN | MAX | COUNT>]" {
        arity: -4,
        flags: [Write, DenyOom],
        keys: [DESTINATION, counted(2, READ)],
        run: Data(|db, args, reply| keep(db, args, reply, Operation::Intersection)),
    }

    /// Stores what ZDIFF finds, and counts it.
    "zdiffstore" "destination numkeys key..." {
        arity: -4,
        flags: [Write, DenyOom],
        keys: [DESTINATION, counted(2, READ)],
        run: Data(|db, args, reply| keep(db, args, reply, Operation::Difference)),
    }

    /// Counts what ZINTER finds, and stops at the limit unless that is 0.
    "zintercard" "numkeys key... [LIMIT limit]" {
        arity: -3, flags: [Readonly], keys: [counted(1, READ)], run: Data(zintercard)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    Union,
    Intersection,
    Difference,
}

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Listed,
    Stored,
    Counted,
}

#[derive(Clone, Copy, PartialEq)]
enum Aggregate {
    Sum,
    Min,
    Max,
    /// Sums the weights alone.
    Count,
}

impl Aggregate {
    const KEYWORDS: &[(&str, Self)] =
        &[("SUM", Self::Sum), ("MIN", Self::Min), ("MAX", Self::Max), ("COUNT", Self::Count)];

    #[inline]
    fn weigh(self, score: f64, weight: f64) -> f64 {
        if self == Self::Count { weight } else { score * weight }
    }

    #[inline]
    fn combine(self, total: f64, next: f64) -> f64 {
        match self {
            Self::Sum | Self::Count => or_zero(total + next),
            Self::Min if next < total => next,
            Self::Max if next > total => next,
            Self::Min | Self::Max => total,
        }
    }
}

/// Infinities that cancel, or are multiplied by 0, give 0.
#[inline]
fn or_zero(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

/// A clone of a key's value, since only one key is open at a time. A plain set's scores are 1.
enum Source {
    Sorted(SortedSet),
    Plain(Set),
}

impl Source {
    fn read(db: &mut Db, key: &[u8]) -> Result<Self> {
        match db.read(key).value() {
            None => Ok(Self::Sorted(SortedSet::default())),
            Some(Value::SortedSet(set)) => Ok(Self::Sorted(SortedSet::from_view(set))),
            Some(Value::Set(set)) => Ok(Self::Plain(Set::from_view(set))),
            Some(_) => Err(Error::WRONG_TYPE),
        }
    }

    fn len(&self) -> usize {
        match self {
            Self::Sorted(set) => set.view().len(),
            Self::Plain(set) => set.view().len(),
        }
    }

    #[inline]
    fn score(&self, member: Item) -> Option<f64> {
        let mut digits = itoa::Buffer::new();
        match self {
            Self::Sorted(set) => set.view().score(member.text(&mut digits)),
            Self::Plain(set) => set.view().contains(member.text(&mut digits)).then_some(1.0),
        }
    }

    /// Equal members come as equal items.
    fn elements(&self) -> Box<dyn Iterator<Item = Element<'_>> + '_> {
        match self {
            Self::Sorted(set) => Box::new(set.view().iter()),
            Self::Plain(set) => Box::new(set.view().iter().map(|member| Element {
                member: if let Item::Text(text) = member { Item::of(text) } else { member },
                score: 1.0,
            })),
        }
    }
}

struct Combination {
    operation: Operation,
    /// One for each key, however often it is named.
    sources: Vec<Source>,
    /// Each mention's place in `sources`, and its weight.
    inputs: Vec<(usize, f64)>,
    aggregate: Aggregate,
    with_scores: bool,
    limit: usize,
}

impl Combination {
    fn read(db: &mut Db, mut args: Args, operation: Operation, outcome: Outcome) -> Result<Self> {
        let Ok(key_count @ 1..) = usize::try_from(args.integer()?) else {
            let name = args.request().at(0).to_ascii_lowercase();
            return Err(Error::quoting(
                "ERR at least 1 input key is needed for '{}' command",
                &[&name],
            ));
        };
        let (mut sources, mut inputs, mut places) = (Vec::new(), Vec::new(), AHashMap::new());
        for key in args.words(key_count).ok_or(Error::SYNTAX)? {
            let place = *places.entry(key).or_insert(sources.len());
            if place == sources.len() {
                sources.push(Source::read(db, key)?);
            }
            inputs.push((place, 1.0));
        }
        let (mut aggregate, mut with_scores, mut limit) = (Aggregate::Sum, false, 0);
        let has_weights = operation != Operation::Difference && outcome != Outcome::Counted;
        while args.remaining() > 0 {
            if has_weights && args.option("WEIGHTS", key_count) {
                for (_, weight) in &mut inputs {
                    let parsed = resp::parse_double(args.bytes()?);
                    *weight = parsed.ok_or(Error::new("ERR weight value is not a float"))?;
                }
            } else if has_weights && args.option("AGGREGATE", 1) {
                aggregate = args.choice(Aggregate::KEYWORDS).ok_or(Error::SYNTAX)?;
            } else if outcome == Outcome::Listed && args.flag("WITHSCORES") {
                with_scores = true;
            } else if outcome == Outcome::Counted && args.option("LIMIT", 1) {
                const NEGATIVE: &str = "ERR LIMIT can't be negative";
                limit =
                    usize::try_from(args.integer_or(NEGATIVE)?).or(Err(Error::new(NEGATIVE)))?;
            } else {
                return Err(Error::SYNTAX);
            }
        }
        // An intersection walks the smallest. A union adds up in this order so as to round as Redis does.
        if operation != Operation::Difference {
            inputs.sort_by_key(|&(place, _)| sources[place].len());
        }
        let limit = if limit == 0 { usize::MAX } else { limit };
        Ok(Self { operation, sources, inputs, aggregate, with_scores, limit })
    }

    fn inputs(&self) -> impl Iterator<Item = (&Source, f64)> {
        self.inputs.iter().map(|&(place, weight)| (&self.sources[place], weight))
    }

    /// The result, in order.
    fn elements(&self) -> Vec<Element<'_>> {
        let mut elements = match self.operation {
            Operation::Union => self.union(),
            Operation::Intersection => self.intersection().collect(),
            Operation::Difference => self.difference(),
        };
        // The inputs leave long stretches in order, which the stable sort makes use of.
        elements.sort_by(Element::order);
        elements
    }

    fn union(&self) -> Vec<Element<'_>> {
        let least_len = self.sources.iter().map(Source::len).max().unwrap_or(0);
        let mut places = AHashMap::with_capacity(least_len);
        let mut elements = Vec::<Element>::with_capacity(least_len);
        for (source, weight) in self.inputs() {
            for Element { member, score } in source.elements() {
                let score = or_zero(self.aggregate.weigh(score, weight));
                let place = *places.entry(member).or_insert(elements.len());
                match elements.get_mut(place) {
                    Some(total) => total.score = self.aggregate.combine(total.score, score),
                    None => elements.push(Element { member, score }),
                }
            }
        }
        elements
    }

    fn intersection(&self) -> impl Iterator<Item = Element<'_>> {
        let ((smallest, weight), aggregate) =
            (self.inputs().next().expect("a key"), self.aggregate);
        smallest.elements().filter_map(move |Element { member, score }| {
            let first = or_zero(aggregate.weigh(score, weight));
            let score = self.inputs().skip(1).try_fold(first, |total, (source, weight)| {
                Some(aggregate.combine(total, aggregate.weigh(source.score(member)?, weight)))
            })?;
            Some(Element { member, score })
        })
    }

    fn difference(&self) -> Vec<Element<'_>> {
        if self.inputs[1..].iter().any(|&(place, _)| place == 0) {
            return Vec::new();
        }
        // Walking the small sets and probing the large ones takes no longer than reading them all.
        let (first, others) = self.sources.split_first().expect("a key");
        let is_small = |other: &&Source| others.len() > 1 && other.len() < first.len() / 2;
        let (small, large): (Vec<_>, Vec<_>) = others.iter().partition(is_small);
        let walked = small.into_iter().flat_map(Source::elements);
        let excluded: AHashSet<_> = walked.map(|element| element.member).collect();
        let is_kept = |Element { member, .. }: &Element| {
            !excluded.contains(member) && large.iter().all(|other| other.score(*member).is_none())
        };
        first.elements().filter(is_kept).collect()
    }
}

fn list(db: &mut Db, args: Args, reply: &mut Reply, operation: Operation) -> Result {
    let combination = Combination::read(db, args, operation, Outcome::Listed)?;
    let mut elements = combination.elements().into_iter();
    let layout = Layout::usual(combination.with_scores, reply);
    layout.start(elements.len(), reply);
    while !reply.is_full()
        && let Some(element) = elements.next()
    {
        layout.write(element, reply);
    }
    let rest: SortedSet = elements.collect();
    layout.list(rest.view(), 0..rest.view().len(), Extreme::Min, reply);
    Ok(())
}

fn keep(db: &mut Db, mut args: Args, reply: &mut Reply, operation: Operation) -> Result {
    let destination = args.bytes()?;
    let set =
        Combination::read(db, args, operation, Outcome::Stored)?.elements().into_iter().collect();
    let event = match operation {
        Operation::Union => event!(SORTED_SET "zunionstore"),
        Operation::Intersection => event!(SORTED_SET "zinterstore"),
        Operation::Difference => event!(SORTED_SET "zdiffstore"),
    };
    store(db, destination, &set, event, reply);
    Ok(())
}

fn zintercard(db: &mut Db, args: Args, reply: &mut Reply) -> Result {
    let combination = Combination::read(db, args, Operation::Intersection, Outcome::Counted)?;
    reply.count(combination.intersection().take(combination.limit).count());
    Ok(())
}

//! SORT.

use std::cmp::Ordering;

use keyspace::{Db, Slot, Value, event};
use memchr::{memchr, memmem};
use resp::Reply;
use values::{End, Extreme, Hash, Item, List, View};

use crate::command::commands;
use crate::key_spec::key;
use crate::{Args, Error, Find, KeySpec, Result};

const SOURCE: KeySpec = key(1, "RO access");
const PATTERNS: KeySpec = KeySpec { find: Find::Unknown, access: "RO access" };

commands! {
    /// Sorts a list, set or sorted set, as numbers or with ALPHA as bytes. In a pattern, `*` stands
    /// for the element, `->field` picks from a hash, and `#` alone is the element itself.
    "sort" "key [BY pattern] [LIMIT offset count] [GET pattern]... [ASC | DESC] [ALPHA] [STORE destination]" {
        arity: -2,
        flags: [Write, DenyOom, Dangerous, Bulky, AnyKey, ForCollections],
        keys: [SOURCE, PATTERNS, KeySpec { find: Find::SortStore, access: "OW update" }],
        run: Data(|db, args, reply| sort(db, args, reply, true)),
    }

    /// SORT without STORE.
    "sort_ro" "key [BY pattern] [LIMIT offset count] [GET pattern]... [ASC | DESC] [ALPHA]" {
        arity: -2,
        flags: [Readonly, Dangerous, Bulky, AnyKey, ForCollections],
        keys: [SOURCE, PATTERNS],
        run: Data(|db, args, reply| sort(db, args, reply, false)),
    }
}

type Text = smallvec::SmallVec<[u8; 24]>;

fn text_of(item: Item) -> Text {
    Text::from_slice(item.text(&mut itoa::Buffer::new()))
}

#[derive(Clone, Copy)]
enum Pattern<'a> {
    Element,
    /// It has no star, and finds nothing.
    Constant,
    Key {
        prefix: &'a [u8],
        suffix: &'a [u8],
        field: Option<&'a [u8]>,
    },
}

impl<'a> Pattern<'a> {
    /// In a cluster, its keys must lie in the slot of `key`.
    fn parse(db: &Db, option: &str, word: &'a [u8], key: &[u8]) -> Result<Self> {
        let Some(star) = memchr(b'*', word) else {
            return Ok(if word == b"#" { Self::Element } else { Self::Constant });
        };
        let (prefix, rest) = (&word[..star], &word[star + 1..]);
        let tag_len = memchr(b'{', prefix).and_then(|open| memchr(b'}', &prefix[open + 1..]));
        if db.is_clustered() && (tag_len.unwrap_or(0) == 0 || Slot::of(prefix) != Slot::of(key)) {
            return Err(Error::from(format!(
                "ERR {option} option of SORT denied in Cluster mode when keys formed by the pattern may be in different slots."
            )));
        }
        Ok(match memmem::find(rest, b"->").filter(|arrow| arrow + 2 < rest.len()) {
            Some(arrow) => {
                Self::Key { prefix, suffix: &rest[..arrow], field: Some(&rest[arrow + 2..]) }
            }
            None => Self::Key { prefix, suffix: rest, field: None },
        })
    }

    fn look_up(self, db: &mut Db, element: &[u8]) -> Option<Text> {
        let Self::Key { prefix, suffix, field } = self else {
            return matches!(self, Self::Element).then(|| Text::from_slice(element));
        };
        let (key, now) = ([prefix, element, suffix].concat(), db.now());
        let entry = db.read(&key);
        let Some(name) = field else { return Some(Text::from_slice(&entry.string().ok()??)) };
        let field = entry.collection::<Hash>().ok()??.get(name)?;
        (!field.has_expired(now)).then(|| text_of(field.value))
    }
}

#[derive(Default)]
struct Options<'a> {
    by: Option<Pattern<'a>>,
    keeps_order: bool,
    gets: Vec<Pattern<'a>>,
    offset: usize,
    count: Option<usize>,
    is_descending: bool,
    is_alphabetic: bool,
    destination: Option<&'a [u8]>,
}

impl<'a> Options<'a> {
    fn parse(db: &Db, key: &[u8], mut args: Args<'a>, may_store: bool) -> Result<Self> {
        let mut options = Self::default();
        while args.remaining() > 0 {
            if let Some(is_descending) = args.choice(&[("ASC", false), ("DESC", true)]) {
                options.is_descending = is_descending;
            } else if args.flag("ALPHA") {
                options.is_alphabetic = true;
            } else if args.option("LIMIT", 2) {
                options.offset = args.integer()?.max(0) as usize;
                options.count = args.integer()?.try_into().ok();
            } else if may_store && args.option("STORE", 1) {
                options.destination = args.next();
            } else if args.option("BY", 1) {
                options.by = Some(Pattern::parse(db, "BY", args.bytes()?, key)?);
                options.keeps_order |= !matches!(options.by, Some(Pattern::Key { .. }));
            } else if args.option("GET", 1) {
                options.gets.push(Pattern::parse(db, "GET", args.bytes()?, key)?);
            } else {
                return Err(Error::SYNTAX);
            }
        }
        Ok(options)
    }

    fn window<T>(&self, all: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
        all.skip(self.offset).take(self.count.unwrap_or(usize::MAX))
    }

    /// The elements within the limit, in their final order.
    fn elements(&mut self, db: &mut Db, key: &[u8]) -> Result<Vec<Text>> {
        let is_scripted = db.is_scripted;
        let entry = db.read(key);
        let is_reversed = self.keeps_order && self.is_descending;
        let items: Box<dyn Iterator<Item = Item>> = match entry.value() {
            None => return Ok(Vec::new()),
            Some(Value::List(list)) if is_reversed => Box::new(list.iter_back()),
            Some(Value::List(list)) => Box::new(list.iter_from(0)),
            Some(Value::SortedSet(set)) => {
                let from = if is_reversed { Extreme::Max } else { Extreme::Min };
                Box::new(set.range(0..set.len(), from).map(|element| element.member))
            }
            Some(Value::Set(set)) => {
                // A set has no order of its own to store, or to show a script.
                if self.keeps_order && (self.destination.is_some() || is_scripted) {
                    (self.keeps_order, self.is_alphabetic, self.by) = (false, true, None);
                }
                Box::new(set.iter())
            }
            Some(_) => return Err(Error::WRONG_TYPE),
        };
        if self.keeps_order {
            return Ok(self.window(items).map(text_of).collect());
        }
        let elements: Vec<_> = items.map(text_of).collect();
        if self.is_alphabetic {
            let weights = elements.iter().map(|element| self.by?.look_up(db, element)).collect();
            return Ok(self.order(weights, &elements, Ord::cmp));
        }
        let number = |element: &Text| {
            let weight = self.by.map(|by| by.look_up(db, element).unwrap_or_default());
            let number = resp::parse_double_leniently(weight.as_ref().unwrap_or(element));
            // These bits are in the order of the numbers, and quicker to compare.
            let bits = number.map(|number| (number + 0.0).to_bits() as i64);
            bits.map(|bits| bits ^ (bits >> 63 & i64::MAX))
                .ok_or(Error::new("ERR One or more scores can't be converted into double"))
        };
        let weights = elements.iter().map(number).collect::<Result<_>>()?;
        Ok(self.order(weights, &elements, i64::cmp))
    }

    fn order<W>(
        &self,
        weights: Vec<W>,
        elements: &[Text],
        compare: impl Fn(&W, &W) -> Ordering,
    ) -> Vec<Text> {
        let mut pairs: Vec<_> = weights.into_iter().zip(elements).collect();
        let by_element = |a: &(W, &Text), b: &(W, &Text)| a.1[..].cmp(&b.1[..]);
        if let Some(end) =
            self.count.map(|count| self.offset + count).filter(|&end| end < pairs.len())
        {
            pairs.select_nth_unstable_by(end, |a, b| {
                let (a, b) = if self.is_descending { (b, a) } else { (a, b) };
                compare(&a.0, &b.0).then_with(|| by_element(a, b))
            });
            pairs.truncate(end);
        }
        pairs.sort_unstable_by(|a, b| compare(&a.0, &b.0));
        let ties = pairs.chunk_by_mut(|a, b| compare(&a.0, &b.0).is_eq());
        ties.for_each(|tied| tied.sort_unstable_by(by_element));
        if self.is_descending {
            pairs.reverse();
        }
        self.window(pairs.into_iter()).map(|(_, element)| Text::from_slice(element)).collect()
    }
}

fn sort(db: &mut Db, mut args: Args, reply: &mut Reply, may_store: bool) -> Result {
    let key = args.bytes()?;
    let mut options = Options::parse(db, key, args, may_store)?;
    let elements = options.elements(db, key)?;
    let gets = if options.gets.is_empty() { &[Pattern::Element] } else { &options.gets[..] };
    let count = elements.len() * gets.len();
    let wanted = elements.iter().flat_map(|element| gets.iter().map(move |get| (element, get)));
    let found = wanted.map(|(element, get)| get.look_up(db, element));
    let Some(destination) = options.destination else {
        reply.array(count);
        found.for_each(|text| match text {
            Some(text) => reply.bulk(text),
            None => reply.null(),
        });
        return Ok(());
    };
    let mut list = List::default();
    found.for_each(|text| list.push(End::Back, Item::of(&text.unwrap_or_default())));
    db.entry(destination).named(event!(LIST "sortstore")).restore(&list, None);
    reply.count(count);
    Ok(())
}

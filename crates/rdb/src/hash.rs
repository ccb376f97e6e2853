//! Hashes: as plain strings, or packed in one, and with or without the deadlines of their fields.
//!
//! ```text
//! zipmap:  count u8 | (length, name, length, unused u8, value, that many unused bytes)... | 0xFF
//! length:  0 to 253  |  254, u32 (little-endian)
//! ```

use values::{Expiry, Hash, HashView, Item, LATEST_DEADLINE, View};

use crate::Dialect;
use crate::error::{Problem, Result, require};
use crate::input::Input;
use crate::listpack::MAX_BYTES;
use crate::output::Output;
use crate::ziplist::Packing;

pub(crate) const PLAIN: u8 = 4;

const BAD_DEADLINE: &str = "a field's deadline is malformed";

#[derive(Clone, Copy)]
pub(crate) enum Encoding {
    Plain,
    Zipmap,
    Packed(Packing),
    /// Redis's: a number before each field, 0 for no deadline. If the earliest deadline comes
    /// first, the numbers count from just before it.
    DeadlinesFirst {
        has_earliest: bool,
    },
    /// Redis's: a listpack with a deadline or 0 after each value.
    PackedDeadlines {
        has_earliest: bool,
    },
    /// Valkey's: a time after each value, -1 for no deadline.
    DeadlinesLast,
}

impl Encoding {
    pub(crate) fn of(kind: u8, dialect: Dialect) -> Option<Self> {
        Some(match (kind, dialect) {
            (PLAIN, _) => Self::Plain,
            (9, _) => Self::Zipmap,
            (13, _) => Self::Packed(Packing::Ziplist),
            (16, _) => Self::Packed(Packing::Listpack),
            (22, Dialect::Valkey) => Self::DeadlinesLast,
            (22 | 24, Dialect::Redis) => Self::DeadlinesFirst { has_earliest: kind == 24 },
            (23 | 25, Dialect::Redis) => Self::PackedDeadlines { has_earliest: kind == 25 },
            _ => return None,
        })
    }
}

pub(crate) fn read(input: &mut Input, encoding: Encoding, buffer: &mut Vec<u8>) -> Result<Hash> {
    let (mut hash, mut digits) = (Hash::default(), [itoa::Buffer::new(); 2]);
    let mut add = |name: Item, value: Item, deadline: Option<i64>| {
        require(deadline.is_none_or(|deadline| deadline >= 0), BAD_DEADLINE)?;
        let expiry = deadline.map_or(Expiry::Never, |at| Expiry::At(at.clamp(1, LATEST_DEADLINE)));
        let [name_digits, value_digits] = &mut digits;
        let is_new = hash.set(name.text(name_digits), value.text(value_digits), expiry);
        require(is_new, "a hash has a field twice")
    };
    let base = match encoding {
        Encoding::DeadlinesFirst { has_earliest: true }
        | Encoding::PackedDeadlines { has_earliest: true } => input.time()?.saturating_sub(1),
        _ => 0,
    };
    match encoding {
        Encoding::Plain | Encoding::DeadlinesFirst { .. } | Encoding::DeadlinesLast => {
            let mut name = Vec::new();
            for _ in 0..input.number()? {
                let mut deadline = None;
                if let Encoding::DeadlinesFirst { .. } = encoding {
                    let number = Some(input.number()?).filter(|&number| number != 0);
                    deadline = number.map(|number| base.saturating_add_unsigned(number));
                }
                let (name, value) = (input.string(&mut name)?, input.string(buffer)?);
                if let Encoding::DeadlinesLast = encoding {
                    deadline = Some(input.time()?).filter(|&time| time != -1);
                }
                add(Item::Text(name), Item::Text(value), deadline)?;
            }
        }
        Encoding::Zipmap => {
            let bytes = input.string_up_to(MAX_BYTES, buffer)?;
            let malformed = || Problem::Damaged("a zipmap is malformed");
            let mut rest =
                bytes.get(1..).and_then(|b| b.strip_suffix(&[0xff])).ok_or_else(malformed)?;
            while !rest.is_empty() {
                let (name, value) = zipmap_pair(&mut rest).ok_or_else(malformed)?;
                add(Item::Text(name), Item::Text(value), None)?;
            }
        }
        Encoding::Packed(packing) => {
            let bytes = input.string_up_to(MAX_BYTES, buffer)?;
            for_each_group(packing, bytes, |[name, value]| add(name, value, None))?;
        }
        Encoding::PackedDeadlines { .. } => {
            let bytes = input.string_up_to(MAX_BYTES, buffer)?;
            for_each_group(Packing::Listpack, bytes, |[name, value, deadline]| match deadline {
                Item::Integer(at) => add(name, value, Some(at).filter(|&at| at != 0)),
                Item::Text(_) => Err(Problem::Damaged(BAD_DEADLINE)),
            })?;
        }
    }
    Ok(hash)
}

fn for_each_group<'a, const N: usize>(
    packing: Packing,
    bytes: &'a [u8],
    mut visit: impl FnMut([Item<'a>; N]) -> Result,
) -> Result {
    let (mut group, mut filled) = ([Item::Integer(0); N], 0);
    packing.for_each(bytes, |item| {
        group[filled] = item;
        filled = (filled + 1) % N;
        if filled == 0 { visit(group) } else { Ok(()) }
    })?;
    require(filled == 0, "a hash ends inside a field")
}

fn zipmap_pair<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let length = |rest: &mut &[u8]| match *rest.split_off_first()? {
        254 => Some(u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?) as usize),
        255 => None,
        short => Some(short.into()),
    };
    let name_len = length(rest)?;
    let name = rest.split_off(..name_len)?;
    let (value_len, unused) = (length(rest)?, *rest.split_off_first()?);
    Some((name, &rest.split_off(..value_len + usize::from(unused))?[..value_len]))
}

/// In the [`PLAIN`] form, which has no deadlines.
pub(crate) fn write(output: &mut Output, hash: HashView) {
    output.count(hash.len());
    for field in hash.fields() {
        output.item(field.name);
        output.item(field.value);
    }
}

#[cfg(test)]
mod tests {
    use values::Collection;

    use crate::payload::{Payload, dump};
    use crate::{Decoded, Dialect};

    /// What a value holds, or why it is refused.
    fn decode(body: &[u8], dialect: Dialect) -> String {
        let version = if dialect == Dialect::Valkey { 80 } else { 12 };
        decode_payload(&[body, &[version, 0], &[0; 8]].concat())
    }

    fn decode_payload(payload: &[u8]) -> String {
        let text = |item: values::Item| item.to_vec().escape_ascii().to_string();
        let words: Vec<_> = match Payload::verify(payload).unwrap().decode(b"k", &mut Vec::new()) {
            Ok(Decoded::Set(set)) => set.view().iter().map(text).collect(),
            Ok(Decoded::Hash(hash)) => Vec::from_iter(hash.view().fields().map(|field| {
                let deadline = field.deadline.map(|at| format!("@{at}")).unwrap_or_default();
                format!("{}={}{deadline}", text(field.name), text(field.value))
            })),
            Ok(_) => vec!["another type".into()],
            Err(problem) => vec![problem.to_string()],
        };
        words.join(" ")
    }

    /// `elements` is the packed bytes of each, without the size that follows it.
    fn listpack(start: &[u8], elements: &[&[u8]]) -> Vec<u8> {
        let body = elements.iter().flat_map(|bytes| [*bytes, &[bytes.len() as u8]].concat());
        let body: Vec<_> = body.chain([0xff]).collect();
        let size = 6 + body.len() as u8;
        [start, &[size, size, 0, 0, 0, elements.len() as u8, 0], &body].concat()
    }

    fn samples() -> Vec<(Vec<u8>, Dialect, &'static str)> {
        use Dialect::{Redis, Valkey};
        let timed: &[&[u8]] = &[b"\x81a", b"\x01", b"\x64", b"\x81b", b"\x81x", b"\x00"];
        let ziplist = b"\x0d\x10\x10\0\0\0\x0d\0\0\0\x02\0\0\x01a\x03\xf8\xff";
        let valkey = b"\x16\x02\x01a\x011d\0\0\0\0\0\0\0\x01b\x01x\xff\xff\xff\xff\xff\xff\xff\xff";
        vec![
            (b"\x04\x02\x01a\xc0\x01\x00\x00".into(), Redis, "a=1 ="),
            (b"\x09\x0f\x02\x01a\x01\x02x..\x01b\x02\x00yz\xff".into(), Redis, "a=x b=yz"),
            (b"\x09\x0b\x01\xfe\x01\0\0\0a\x01\x00x\xff".into(), Redis, "a=x"),
            (ziplist.into(), Redis, "a=7"),
            (listpack(&[16], &timed[..2]), Redis, "a=1"),
            (b"\x16\x02\x40\x64\x01a\x011\x00\x01b\x01x".into(), Redis, "a=1@100 b=x"),
            (b"\x18d\0\0\0\0\0\0\0\x02\x06\x01a\x011\x00\x01b\x01x".into(), Redis, "a=1@105 b=x"),
            (listpack(&[23], timed), Redis, "a=1@100 b=x"),
            (listpack(b"\x19d\0\0\0\0\0\0\0", timed), Redis, "a=1@100 b=x"),
            (valkey.into(), Valkey, "a=1@100 b=x"),
            (b"\x02\x02\x01a\xc0\x05".into(), Redis, "a 5"),
            (b"\x0b\x0c\x02\0\0\0\x02\0\0\0\xff\xff\x00\x01".into(), Redis, "-1 256"),
            (listpack(&[20], &timed[..2]), Redis, "a 1"),
        ]
    }

    #[test]
    fn every_encoding_of_a_hash_or_set_is_read_and_dumped_again() {
        for (body, dialect, expected) in samples() {
            assert_eq!(decode(&body, dialect), expected);
            let payload = [&body[..], &[12, 0], &[0; 8]].concat();
            let again = match Payload::verify(&payload).unwrap().decode(b"k", &mut Vec::new()) {
                _ if dialect == Dialect::Valkey => continue,
                Ok(Decoded::Hash(hash)) => dump(keyspace::Value::Hash(hash.view())),
                Ok(Decoded::Set(set)) => dump(keyspace::Value::Set(set.view())),
                _ => unreachable!("it was just read"),
            };
            assert_eq!(decode_payload(&again), expected);
        }
    }

    #[test]
    fn malformed_values_are_refused() {
        for (body, reason) in [
            (&b"\x04\x02\x011\x01x\xc0\x01\x01y"[..], "a field twice"),
            (b"\x02\x02\x017\xc0\x07", "a member twice"),
            (b"\x04\x00", "is empty"),
            (b"\x02\x00", "is empty"),
            (b"\x02\x81\xff\xff\xff\xff\xff\xff\xff\xff\x01a", "ends too early"),
            (b"\x0b\x0a\x02\0\0\0\x02\0\0\0\x01\x00", "intset is malformed"),
            (b"\x0b\x08\0\0\0\0\x02\0\0\0", "intset is malformed"),
            (b"\x09\x07\x01\x01a\x01\x09x\xff", "zipmap is malformed"),
            (&listpack(&[16], &[b"\x01"]), "ends inside a field"),
            (&listpack(&[23], &[b"\x01", b"\x01", b"\x81x"]), "deadline is malformed"),
            (&listpack(&[23], &[b"\x01", b"\x01", b"\xdf\xff"]), "deadline is malformed"),
        ] {
            let outcome = decode(body, Dialect::Redis);
            assert!(outcome.contains(reason), "{outcome}");
        }
    }

    #[test]
    fn damage_never_panics_and_a_cut_is_always_noticed() {
        for (body, dialect, _) in samples() {
            for at in 1..body.len() {
                assert!(decode(&body[..at], dialect).contains("damaged"));
                for byte in 0..=u8::MAX {
                    decode(&[&body[..at], &[byte], &body[at + 1..]].concat(), dialect);
                }
            }
        }
    }
}

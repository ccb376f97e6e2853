//! Random commands on few keys, so that nearly every reply depends on the order.

use fastrand::Rng;

const STRINGS: [&str; 4] = ["a", "b", "c", "d"];
const STREAMS: [&str; 4] = ["s1", "s2", "s3", "s4"];

/// Commands that between them show all the data.
pub(super) fn inspections() -> impl Iterator<Item = String> {
    let strings = STRINGS.map(|key| [format!("GET {key}"), format!("PEXPIRETIME {key}")]);
    let streams =
        STREAMS.map(|key| [format!("XRANGE {key} - +"), format!("XPENDING {key} g - + 999")]);
    strings.into_iter().chain(streams).flatten()
}

/// `unique` goes into whatever is written, so that each value names its writer.
pub(super) fn command(rng: &mut Rng, unique: usize) -> String {
    let (mut strings, mut streams) = (STRINGS, STREAMS);
    rng.shuffle(&mut strings);
    rng.shuffle(&mut streams);
    let ([a, b, c, _], [s, t, ..]) = (strings, streams);
    let count = rng.usize(1..4);
    let (some_streams, ids) = (streams[..count].join(" "), |id| vec![id; count].join(" "));
    let block = format!("BLOCK {}", [0, 3, 40, 40][rng.usize(..4)]);
    let group = format!("GROUP g c{} COUNT {}", rng.u8(..2), rng.u8(1..3));
    match rng.u8(..100) {
        0..8 => format!("SET {a} {unique}"),
        8..11 => format!("SET {a} {unique} PX {}", rng.u8(1..8)),
        11..19 => format!("GET {a}"),
        19..24 => format!("APPEND {a} {}", unique % 10),
        24..31 => format!("MSET {a} {unique} {b} {unique} {c} {unique}"),
        31..39 => format!("MGET {a} {b} {c}"),
        39..41 => format!("DEL {a} {b}"),
        41..43 => format!("EXISTS {a} {s} {b} {a}"),
        43..47 => format!("RENAME {a} {b}"),
        47..49 => format!("MSETEX 2 {a} {unique} {b} {unique} PX {}", rng.u8(1..8)),
        49..50 => "KEYS *".into(),
        50..52 => format!("ECHO {unique}"),
        52..70 => format!("XADD {s} * n {unique}"),
        70..76 => format!("XGROUP CREATE {s} g $ MKSTREAM"),
        76..79 => format!("XREAD COUNT 2 STREAMS {some_streams} {}", ids("0")),
        79..85 => format!("XREAD {block} STREAMS {some_streams} {}", ids("$")),
        85..87 => format!("XREADGROUP {group} STREAMS {some_streams} {}", ids(">")),
        87..95 => format!("XREADGROUP {group} {block} STREAMS {some_streams} {}", ids(">")),
        95..97 => format!("XPENDING {s} g"),
        97..98 => format!("RENAME {s} {t}"),
        98..99 => format!("DEL {s} {a}"),
        _ if rng.u8(..3) == 0 => "FLUSHALL".into(),
        _ => format!("XTRIM {s} MAXLEN 0"),
    }
}

//! Hashes and sets in a form that can be compared, whatever order a server keeps them in.

use resp::Frame;

/// A set's members, a sorted set's with their scores, or a hash's fields with their values and
/// deadlines, sorted. `None` for a key of another type. `call` runs a request in RESP2.
pub fn sorted_contents(key: &[u8], mut call: impl FnMut(&[&[u8]]) -> Frame) -> Option<Frame> {
    let mut elements = match call(&[b"TYPE", key]).to_string().as_str() {
        "list" => return Some(call(&[b"LRANGE", key, b"0", b"-1"])),
        "set" => call(&[b"SMEMBERS", key]).items().to_vec(),
        "hash" => {
            let all = call(&[b"HGETALL", key]);
            let count = (all.items().len() / 2).to_string();
            let mut request = vec![&b"HPEXPIRETIME"[..], key, b"FIELDS", count.as_bytes()];
            request.extend(all.items().chunks(2).map(|pair| match &pair[0] {
                Frame::Bulk(name) => name.as_slice(),
                other => panic!("{other} is no name"),
            }));
            let deadlines = call(&request);
            let fields = all.items().chunks(2).zip(deadlines.items().chunks(1));
            fields.map(|(pair, deadline)| Frame::Array([pair, deadline].concat())).collect()
        }
        // Servers may spell one score in different ways.
        "zset" => {
            let all = call(&[b"ZRANGE", key, b"0", b"-1", b"WITHSCORES"]);
            let score = |text: &Frame| text.as_text().unwrap().parse::<f64>().unwrap().to_string();
            let element = |pair: &[Frame]| vec![pair[0].clone(), Frame::Double(score(&pair[1]))];
            return Some(Frame::Array(all.items().chunks(2).flat_map(element).collect()));
        }
        _ => return None,
    };
    elements.sort();
    Some(Frame::Array(elements))
}

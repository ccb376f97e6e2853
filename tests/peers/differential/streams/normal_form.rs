//! Removes from a reply what may differ between the servers.

use std::time::UNIX_EPOCH;

use testkit::Frame;

use super::generator::HOUR_MS;

pub fn normalise(frame: &mut Frame) {
    match frame {
        Frame::Map(pairs) => {
            for (name, value) in pairs {
                normalise_field(name, value);
                normalise(value);
            }
        }
        Frame::Array(items) => {
            // A pending or claimed entry ends with a time and a number of deliveries.
            if let [Frame::Bulk(_), .., Frame::Integer(time), Frame::Integer(_)] = &mut items[..] {
                *time = coarse(*time);
            }
            for [name, value] in items.as_chunks_mut().0 {
                normalise_field(name, value);
            }
            items.iter_mut().for_each(normalise);
        }
        _ => {}
    }
}

fn normalise_field(name: &Frame, value: &mut Frame) {
    match (name.as_text(), value) {
        (Some("radix-tree-keys" | "radix-tree-nodes" | "lag"), value) => *value = Frame::Null,
        (Some("idle" | "inactive" | "seen-time" | "active-time"), Frame::Integer(time)) => {
            *time = coarse(*time);
        }
        _ => {}
    }
}

/// Rounds a duration to hours, and a time to hours ago. Keeps -1, which means never.
fn coarse(ms: i64) -> i64 {
    let now = UNIX_EPOCH.elapsed().expect("a sane clock").as_millis() as i64;
    let hours = |ms| (ms + HOUR_MS / 2) / HOUR_MS;
    match ms {
        ..0 => ms,
        _ if ms < now / 2 => hours(ms),
        _ => i64::MAX - hours(now - ms),
    }
}

//! Replays a file of commands and expected replies.
//!
//! ```text
//! # A comment.
//! > XADD jobs * kind mail
//! "…-0"                      the reply as `Frame` displays it; … stands for any text
//! redis: (nil)               what Redis gives instead, where we differ on purpose
//! sleep 20                   milliseconds
//! ```

use std::path::Path;
use std::time::Duration;

use crate::Server;

#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Slotstream,
    Redis,
}

/// Replays each file in a folder on a new connection to an emptied server.
pub fn replay_folder(folder: &Path, server: &Server, subject: Subject) {
    let files = std::fs::read_dir(folder).expect("a folder of transcripts");
    let failures: Vec<_> =
        files.flat_map(|file| replay(&file.unwrap().path(), server, subject)).collect();
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

fn replay(path: &Path, server: &Server, subject: Subject) -> Vec<String> {
    let text = std::fs::read_to_string(path).expect("a transcript");
    let is_content = |(line, _): &(&str, usize)| !line.is_empty() && !line.starts_with('#');
    let mut lines = text.lines().zip(1..).filter(is_content).peekable();
    let (mut client, mut failures) = (server.client(), Vec::new());
    client.call("FLUSHALL");
    while let Some((line, number)) = lines.next() {
        let place = format!("{}:{number}", path.file_name().unwrap_or_default().display());
        if let Some(millis) = line.strip_prefix("sleep ") {
            std::thread::sleep(Duration::from_millis(millis.parse().expect(&place)));
            continue;
        }
        let command = line.strip_prefix("> ").expect(&place);
        let (mut expected, _) = lines.next().expect(&place);
        if let Some((other, _)) = lines.next_if(|(line, _)| line.starts_with("redis: "))
            && subject == Subject::Redis
        {
            expected = &other["redis: ".len()..];
        }
        let actual = client.call(command).to_string();
        if !fits(expected, actual.trim_end()) {
            failures
                .push(format!("{place}: {command}\n  expected {expected}\n  received {actual}"));
        }
    }
    failures
}

pub(crate) fn fits(expected: &str, actual: &str) -> bool {
    let Some((start, rest)) = expected.split_once('…') else { return expected == actual };
    actual.strip_prefix(start).is_some_and(|actual| {
        (0..=actual.len()).filter_map(|skipped| actual.get(skipped..)).any(|tail| fits(rest, tail))
    })
}

//! What COMMAND tells client libraries, for every command that this server declares.

use testkit::{Client, Frame};

use crate::{start_redis, support};

/// Runs `play` with a client of each server and each command's name, and fails with its findings.
fn for_each_command(play: impl Fn(&mut [Client; 2], &str) -> Vec<String>) {
    let servers = [support::start(4), start_redis()];
    for protocol in ["HELLO 2", "HELLO 3"] {
        let mut clients = servers.each_ref().map(|server| server.client());
        clients.iter_mut().for_each(|client| drop(client.call(protocol)));
        let names = clients[0].call("COMMAND LIST");
        assert!(names.items().len() > 100);
        let names = names.items().iter().map(|name| name.as_text().unwrap());
        // Only Valkey has this one.
        let names = names.filter(|&name| name != "delifeq");
        let findings: Vec<_> = names.flat_map(|name| play(&mut clients, name)).collect();
        assert!(findings.is_empty(), "\n{}", findings.join("\n"));
    }
}

fn difference(what: &str, [ours, redis]: [Frame; 2]) -> Option<String> {
    (ours != redis).then(|| format!("{what}\n  ours:  {ours}\n  redis: {redis}"))
}

/// Leaves out the prose that Redis has in some key specs.
fn without_notes(mut specs: Frame) -> Frame {
    if let Frame::Array(specs) | Frame::Set(specs) = &mut specs {
        for spec in specs.iter_mut().filter(|spec| spec.field("notes").is_some()) {
            match spec {
                Frame::Map(pairs) => drop(pairs.remove(0)),
                Frame::Array(words) => drop(words.drain(..2)),
                _ => unreachable!("it has a field"),
            }
        }
    }
    specs
}

#[test]
fn descriptions_agree() {
    let parts = [
        (1, "arity"),
        (2, "flags"),
        (3, "first key"),
        (4, "last key"),
        (5, "key step"),
        (6, "categories"),
        (8, "key specs"),
    ];
    for_each_command(|clients, name| {
        let replies =
            clients.each_mut().map(|client| client.call_words(&["COMMAND", "INFO", name]));
        let compare = |&(index, part): &(usize, &str)| {
            let of = |reply: &Frame| without_notes(reply.items()[0].items()[index].clone());
            difference(&format!("{name}: {part}"), replies.each_ref().map(of))
        };
        // LCS has a spec for each of its two keys, where Redis has one for both.
        parts
            .iter()
            .filter(|part| (name, part.1) != ("lcs", "key specs"))
            .filter_map(compare)
            .collect()
    });
}

#[test]
fn the_keys_of_requests_agree() {
    let tails = [
        "",
        "a",
        "a b",
        "a b c",
        "a b c d",
        "a b c d e f g",
        "1 a b",
        "2 a b c d NX",
        "9 a b",
        "0 a b",
        "STREAMS a 0",
        "COUNT 1 STREAMS a b 0 0",
        "STREAMS a b 0",
        "STREAMS STREAMS 0",
        "GROUP g c BLOCK 0 NOACK STREAMS a b > >",
        "GROUP STREAMS STREAMS STREAMS a >",
        "GROUP g c CLAIM 5 STREAMS a >",
    ];
    for_each_command(|clients, name| {
        let compare = |tail: &&str| {
            let request = format!("{} {tail}", name.replace('|', " "));
            let ask = |client: &mut Client| client.call(&format!("COMMAND GETKEYS {request}"));
            // Redis guesses at the keys of a malformed request, which it then refuses.
            difference(&request, clients.each_mut().map(ask))
                .filter(|_| !clients[1].call(&request).to_string().starts_with("(error) ERR"))
        };
        tails.iter().filter_map(compare).collect()
    });
}

#[test]
fn too_few_or_too_many_words_get_the_same_error() {
    for_each_command(|clients, name| {
        let info = clients[0].call_words(&["COMMAND", "INFO", name]);
        let arity = info.items()[0].items()[1].as_integer().unwrap();
        let wrong_counts = [arity.abs() - 1, arity + 1].map(|count| count.max(0) as usize);
        let compare = |count: usize| {
            let words = Vec::from_iter(name.split('|').chain(std::iter::repeat("x")).take(count));
            difference(&words.join(" "), clients.each_mut().map(|client| client.call_words(&words)))
        };
        let names_it = |count: &usize| *count >= name.split('|').count();
        wrong_counts.into_iter().filter(names_it).filter_map(compare).collect()
    });
}

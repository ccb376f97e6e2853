//! Turns a declaration's syntax line into the argument tree of COMMAND DOCS, from which
//! `redis-cli` draws its hints.

use std::iter::Peekable;

use resp::Reply;

#[derive(Default)]
pub struct Argument {
    name: String,
    kind: &'static str,
    token: Option<&'static str>,
    is_optional: bool,
    repeats: bool,
    parts: Vec<Argument>,
}

pub fn parse(syntax: &'static str) -> Vec<Argument> {
    sequence(&mut lexemes(syntax).peekable())
}

fn lexemes(mut rest: &'static str) -> impl Iterator<Item = &'static str> {
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        let word_len = rest.find(|c| " []<>|.".contains(c)).unwrap_or(rest.len());
        let len = if rest.starts_with("...") { 3 } else { word_len.max(1) };
        let lexeme = rest.get(..len)?;
        rest = &rest[len..];
        Some(lexeme)
    })
}

/// Reads arguments up to the end of a bracket or an alternative.
fn sequence(lexemes: &mut Peekable<impl Iterator<Item = &'static str>>) -> Vec<Argument> {
    let mut arguments = Vec::<Argument>::new();
    while let Some(lexeme) = lexemes.next_if(|lexeme| !matches!(*lexeme, "]" | ">" | "|")) {
        let mut argument = match lexeme {
            "[" | "<" => {
                let mut choices = vec![group("block", sequence(lexemes))];
                while lexemes.next() == Some("|") {
                    choices.push(group("block", sequence(lexemes)));
                }
                Argument { is_optional: lexeme == "[", ..group("oneof", choices) }
            }
            word => word_argument(word),
        };
        argument.repeats |= lexemes.next_if_eq(&"...").is_some();
        // A token followed by a value introduces that value.
        let takes_token = argument.token.is_none() && !argument.is_optional;
        let is_bare = |last: &mut Argument| last.kind == "pure-token" && !last.is_optional;
        if let Some(introduction) = arguments.pop_if(|last| takes_token && is_bare(last)) {
            argument.token = introduction.token;
        }
        arguments.push(argument);
    }
    arguments
}

fn word_argument(word: &'static str) -> Argument {
    let (kind, token) = match word.trim_end_matches(char::is_numeric) {
        "key" | "newkey" => ("key", None),
        name if name.contains(char::is_lowercase) => ("string", None),
        _ => ("pure-token", Some(word)),
    };
    Argument { name: word.to_lowercase(), kind, token, ..Argument::default() }
}

/// A group of one is that argument itself.
fn group(kind: &'static str, mut parts: Vec<Argument>) -> Argument {
    if parts.len() == 1 {
        return parts.remove(0);
    }
    let name = parts.iter().map(|part| part.name.as_str()).collect::<Vec<_>>().join("-");
    Argument { name, kind, parts, ..Argument::default() }
}

/// `key_specs` yields the index of the spec that each key argument belongs to.
pub fn reply_arguments(
    reply: &mut Reply,
    arguments: &[Argument],
    key_specs: &mut dyn FnMut() -> usize,
) {
    reply.array(arguments.len());
    for argument in arguments {
        let flags = [("optional", argument.is_optional), ("multiple", argument.repeats)];
        let flags: Vec<_> = flags.iter().filter(|(_, is_set)| *is_set).collect();
        let extras = [argument.kind == "key", argument.token.is_some(), !flags.is_empty()];
        reply.map(3 + extras.iter().filter(|&&is_present| is_present).count());
        ["name", &argument.name, "type", argument.kind].iter().for_each(|word| reply.bulk(word));
        if argument.parts.is_empty() {
            ["display_text", &argument.name].iter().for_each(|word| reply.bulk(word));
        }
        if argument.kind == "key" {
            reply.bulk("key_spec_index");
            reply.count(key_specs());
        }
        if let Some(token) = argument.token {
            ["token", token].iter().for_each(|word| reply.bulk(word));
        }
        if !flags.is_empty() {
            reply.bulk("flags");
            reply.set(flags.len());
            flags.iter().for_each(|(name, _)| reply.status(name));
        }
        if !argument.parts.is_empty() {
            reply.bulk("arguments");
            reply_arguments(reply, &argument.parts, key_specs);
        }
    }
}

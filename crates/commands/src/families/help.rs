//! The HELP subcommand that every container gets.

use resp::Reply;

use crate::{Args, Command, Flag, Node, Registry, Result, Run, Session};

/// Called once for each container, as the registry is built.
pub fn declare(container: &str) -> &'static Command {
    Box::leak(Box::new(Command {
        name: format!("{container}|help").leak(),
        syntax: "",
        summary: "Lists the subcommands.",
        arity: 2,
        flags: &[Flag::Loading, Flag::Stale],
        keys: &[],
        split: None,
        tips: &[],
        run: Run::Session(help),
    }))
}

fn help(_: &Node, _: &mut Session, args: Args, reply: &mut Reply) -> Result {
    let container = Registry::get().find(args.request().at(0)).expect("it led here");
    let name = container.command.name.to_uppercase();
    reply.array(1 + 2 * container.subcommands.len());
    reply.status(format!("{name} <subcommand> [<arg> ...] takes these subcommands:"));
    for subcommand in container.subcommands.iter().map(|registered| registered.command) {
        let word = subcommand.name[name.len() + 1..].to_uppercase();
        reply.status(format!("{word} {}", subcommand.syntax).trim_end());
        reply.status(format!("    {}", subcommand.summary));
    }
    Ok(())
}

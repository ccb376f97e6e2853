//! The Slotstream server: settings, sockets and threads around the engine.

mod cli;
mod config;
mod data_folder;
mod exporter;
mod host;
mod listener;
mod logging;
mod memory_watch;
mod reactor;
mod report;
mod server;
mod slot_map;
mod text_file;
mod tools;

use std::process::ExitCode;

use cli::Invocation;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match cli::parse().and_then(run) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("slotstream: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(invocation: Invocation) -> anyhow::Result<()> {
    match invocation {
        Invocation::Serve(settings) => server::run(*settings),
        Invocation::Tool(tool) => tool.run(),
    }
}

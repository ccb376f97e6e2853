//! The Slotstream server: settings, sockets and threads around the engine.

mod cli;
mod config;
mod data_folder;
mod host;
mod listener;
mod logging;
mod reactor;
mod report;
mod server;
mod slot_map;
mod text_file;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match cli::parse().and_then(server::run) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("slotstream: {error:#}");
            ExitCode::FAILURE
        }
    }
}

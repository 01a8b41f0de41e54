//! The `spidercube` command: arguments in, text out.
#![forbid(unsafe_code)]

mod bench;
mod detector;
mod failure;
mod import;
mod simulate;

use std::process::ExitCode;

use clap::Parser;

/// Parallel reconstruction of particle tracks.
#[derive(Parser)]
#[command(name = "spidercube", version)]
enum Command {
    /// Simulate events, with their truth
    Simulate(simulate::Arguments),
    /// Turn other programs' hits into a raw file
    #[command(subcommand)]
    Import(import::Arguments),
    /// Print a built-in detector's file to start from, or check your own
    Detector(detector::Arguments),
    /// Time a part of the program beside its baseline
    Bench(bench::Arguments),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Simulate(arguments) => simulate::run(arguments),
        Command::Import(arguments) => import::run(arguments),
        Command::Detector(arguments) => detector::run(arguments),
        Command::Bench(arguments) => bench::run(arguments),
    };
    outcome.map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}

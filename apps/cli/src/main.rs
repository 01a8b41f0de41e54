//! The `spidercube` command: arguments in, text out.
#![forbid(unsafe_code)]

mod align;
mod bench;
mod check;
mod command_log;
mod completions;
mod detector;
mod doctor;
mod durations;
mod help;
mod import;
mod launch;
mod output;
mod progress;
mod reconstruct;
mod report;
mod run;
mod simulate;
mod status;
mod submission;
mod summary;
mod terminal;
mod topology;
mod trials;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use spidercube::Failure;

use crate::terminal::conclude;

/// The C library's allocator takes a sixth of the time of small events, and faults in the memory of large ones anew.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs many commands in parallel, and reconstructs particle tracks, on a laptop or under MPI.
#[derive(Parser)]
#[command(name = "spidercube", version, after_help = help::PROGRAM)]
enum Command {
    /// Run a command for each item of a list, on every core, and save its output and status
    #[command(after_help = help::RUN)]
    Run(run::Arguments),
    /// Show the status, time, memory and output of the commands that `run` has run
    #[command(after_help = help::LOG)]
    Log(command_log::Arguments),
    /// Start a program on a Slurm job's hosts, and again after a crash, a lost host or the time limit
    #[command(after_help = help::LAUNCH)]
    Launch(launch::Arguments),
    /// Simulate events in a detector, and write their hits and true particles to a raw file
    #[command(after_help = help::SIMULATE)]
    Simulate(simulate::Arguments),
    /// Make a raw file of hits from a CSV table, ACTS or TrackML
    #[command(subcommand, after_help = help::IMPORT)]
    Import(import::Arguments),
    /// Find and fit the tracks and vertices of raw files
    #[command(after_help = help::RECONSTRUCT)]
    Reconstruct(reconstruct::Arguments),
    /// Measure the real positions of a detector's layers and modules from tracks
    #[command(after_help = help::ALIGN)]
    Align(align::Arguments),
    /// Plot a job's physics and its performance on one HTML page
    #[command(after_help = help::REPORT)]
    Report(report::Arguments),
    /// Write found tracks as a submission to the TrackML challenge
    Submission(submission::Arguments),
    /// Show what a running job is doing, or how much of a stopped one is saved
    #[command(after_help = help::STATUS)]
    Status(status::Arguments),
    /// Check that jobs can run here: start it as you would start a job
    #[command(after_help = help::DOCTOR)]
    Doctor {
        /// The folder for the job's output, which every host must be able to use
        #[arg(default_value = ".")]
        folder: std::path::PathBuf,
    },
    /// Print a built-in detector's file to start from, or check your own
    #[command(after_help = help::DETECTOR)]
    Detector(detector::Arguments),
    /// Show each rank's node of the hypercube, and its neighbours
    Topology(topology::Arguments),
    /// Check a layout file, and show which rank gets what
    #[command(after_help = help::CHECK)]
    Check(check::Arguments),
    /// Measure the speed of a part of spidercube, and compare it with a baseline
    Bench(bench::Arguments),
    /// Print a shell's completion script
    Completions(completions::Arguments),
}

fn main() -> ExitCode {
    env_logger::Builder::from_env(env_logger::Env::new().filter_or("SPIDERCUBE_LOG", "info"))
        .format_target(false)
        .init();
    let command = match Command::try_parse() {
        Ok(command) => command,
        Err(complaint) => return complain(&complaint),
    };
    match command {
        Command::Run(arguments) => run::run(&arguments),
        Command::Log(arguments) => conclude(command_log::run(&arguments)),
        Command::Launch(arguments) => launch::run(arguments),
        Command::Simulate(arguments) => conclude(simulate::run(arguments)),
        Command::Import(arguments) => conclude(import::run(arguments)),
        Command::Reconstruct(arguments) => reconstruct::run(&arguments),
        Command::Align(arguments) => align::run(&arguments),
        Command::Submission(arguments) => conclude(submission::run(arguments)),
        Command::Status(arguments) => conclude(status::run(&arguments)),
        Command::Doctor { folder } => spidercube::launch(|world| doctor::run(world, &folder)),
        Command::Detector(arguments) => conclude(detector::run(arguments)),
        Command::Topology(arguments) => conclude(topology::run(arguments)),
        Command::Check(arguments) => conclude(check::run(&arguments)),
        Command::Completions(arguments) => conclude(completions::run(arguments, Command::command())),
        Command::Report(arguments) => conclude(report::run(&arguments)),
        Command::Bench(arguments) => bench::run(arguments),
    }
}

/// Under a launcher, only the first rank prints help or a complaint about the arguments.
fn complain(complaint: &clap::Error) -> ExitCode {
    let name = std::env::args_os().nth(1).unwrap_or_default();
    let may_have_guests = name == "reconstruct" || Command::command().find_subcommand(&name).is_none();
    match spidercube::launcher_rank() {
        // Another program of the job would wait for ever for these ranks to start MPI.
        Some(_) if may_have_guests && complaint.use_stderr() => spidercube::launch(|_| {
            Err(Failure::bad_input(complaint.to_string().trim_start_matches("error: ").trim_end()))
        }),
        // A failure here could make the launcher kill the first rank before it has printed.
        Some(1..) => ExitCode::SUCCESS,
        _ => complaint.exit(),
    }
}

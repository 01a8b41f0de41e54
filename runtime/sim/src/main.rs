//! Runs many seeds, or replays one.

use std::process::ExitCode;

use clap::Parser;
use rayon::prelude::*;
use spidercube_sim::{Network, Scenario, replay, run_seed};

/// Runs the table engine under seeded schedules and checks every promise.
#[derive(Parser)]
struct Arguments {
    /// How many seeds to run
    #[arg(long, default_value_t = 100_000)]
    seeds: u64,
    /// The first of them
    #[arg(long, default_value_t = 0)]
    first: u64,
    /// Print the plan and every call of this seed
    #[arg(long, value_name = "SEED")]
    replay: Option<u64>,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let seeds = match arguments.replay {
        Some(seed) => {
            print_run(seed);
            seed..seed + 1
        }
        None => arguments.first..arguments.first + arguments.seeds,
    };
    match seeds.clone().into_par_iter().find_map_any(|seed| Some((seed, run_seed(seed).err()?))) {
        Some((seed, failure)) => {
            eprintln!("seed {seed} fails: {failure}\nreplay it with --replay {seed}");
            ExitCode::FAILURE
        }
        None => {
            println!("every promise held for {} seeds", seeds.count());
            ExitCode::SUCCESS
        }
    }
}

fn print_run(seed: u64) {
    let scenario = Scenario::random(seed, None);
    println!("{:?}", scenario.plan);
    for (thread, history) in scenario.threads.iter().zip(replay(&scenario, Network::random(seed)).threads) {
        println!(
            "{} on rank {}, until {}",
            scenario.plan.roles[thread.role].name, thread.rank, history.ended
        );
        for call in history.calls {
            println!("  {call:?}");
        }
    }
}

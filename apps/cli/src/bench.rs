//! `spidercube bench`: each benchmark measures a value and its baseline in one run.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use spidercube::{Failure, World};
use spidercube_bench::{self as bench, Keys, Measurement, Tasks};

use crate::terminal::{conclude, print};

const TASKS_A_WORKER: u32 = 200;
const SKEWED_TASKS_A_WORKER: u32 = 1000;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    benchmark: Benchmark,
    /// Print one JSON object
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Benchmark {
    /// The vector fit beside the same fit in one lane
    Fit {
        /// Fit the true hit lists of this raw file [default: 4,000 simulated tracks in acts-generic]
        #[arg(long, value_name = "RAW.h5")]
        input: Option<PathBuf>,
    },
    /// A remote select of 1 KiB beside an MPI request and reply, on 2 ranks
    Select,
    /// A remote lookup in an ordered table beside an MPI request and reply, on 2 ranks
    Lookup {
        /// Instead simulate queries on this many ranks, beside 32
        #[arg(long, value_name = "RANKS")]
        simulate: Option<u32>,
    },
    /// The largest part of an ordered table after a load, beside the mean
    Balance {
        /// How the keys are drawn
        #[arg(long, value_enum, default_value_t = Keys::Ascending)]
        keys: Keys,
        /// How many rows to insert
        #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(1..))]
        rows: u32,
    },
    /// Rows through a table beside rows packed by hand into MPI messages, on 2 ranks
    Stream {
        /// The size of a row
        #[arg(long, default_value_t = 1024)]
        row_bytes: usize,
    },
    /// Rows into a rank that computes beside rows into one that waits, on 2 ranks
    Intake,
    /// A farm of sleeping tasks beside workers that never wait
    Farm {
        /// How long a task sleeps, in microseconds
        #[arg(long, default_value_t = 43_000, value_parser = clap::value_parser!(u32).range(1..))]
        task_us: u32,
        /// Draw lengths from a Pareto law, and insert all tasks locally on one rank
        #[arg(long)]
        skewed: bool,
        /// Tasks for each worker [default: 200, or 1000 if skewed]
        #[arg(long, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
        tasks: Option<u32>,
    },
    /// The reconstruction farm on one core beside a plain loop
    Overhead {
        /// The events to reconstruct
        #[arg(value_name = "RAW.h5")]
        input: PathBuf,
    },
    /// The latency of an event whose sleeping fits are spread over 6 fitters, beside 1, on 7 ranks
    Tracks {
        /// Really fit events of many sizes, on 2 ranks beside 1
        #[arg(long)]
        real: bool,
    },
    /// The merge of one result file with every rank as a writer, beside one writer and the plain disk
    Merge {
        /// Where to make the files; every rank must see it
        #[arg(long, default_value = ".")]
        folder: PathBuf,
        /// The size of the results, in MB
        #[arg(long, default_value_t = 400, value_parser = clap::value_parser!(u32).range(1..))]
        megabytes: u32,
        /// The mean size of a row
        #[arg(long, default_value_t = 128, value_parser = clap::value_parser!(u32).range(48..=1 << 20))]
        row_bytes: u32,
    },
    /// The cores that waiting ranks use, beside waiting in MPI
    Idle,
    /// A worker's messages, peers and memory in a simulated farm, beside those at 512 ranks
    Scale {
        /// The size of the simulated job
        #[arg(long, default_value_t = 4096)]
        ranks: u32,
    },
}

pub fn run(Arguments { benchmark, json }: Arguments) -> ExitCode {
    let show = |measurement: Measurement| match json {
        true => print(&format!("{}\n", serde_json::json!(measurement))),
        false => print(&format!("{measurement}\n")),
    };
    let on_ranks = |measure: &dyn Fn(&World) -> Result<Measurement, Failure>| {
        spidercube::launch(|world| {
            let measurement = measure(world)?;
            if world.rank() == 0 { show(measurement) } else { Ok(()) }
        })
    };
    match benchmark {
        Benchmark::Fit { input } => conclude(bench::fit(input.as_deref()).and_then(show)),
        Benchmark::Scale { ranks } => conclude(bench::scale(ranks).and_then(show)),
        Benchmark::Select => on_ranks(&bench::select),
        Benchmark::Lookup { simulate: None } => on_ranks(&bench::lookup),
        Benchmark::Lookup { simulate: Some(ranks) } => conclude(bench::lookup_scale(ranks).and_then(show)),
        Benchmark::Balance { keys, rows } => on_ranks(&|world| bench::balance(world, keys, rows.into())),
        Benchmark::Tracks { real } => {
            on_ranks(if real { &bench::real_tracks } else { &bench::sleeping_tracks })
        }
        Benchmark::Merge { folder, megabytes, row_bytes } => on_ranks(&|world| {
            bench::merge(world, &folder, 1_000_000 * u64::from(megabytes), row_bytes.into())
        }),
        Benchmark::Intake => on_ranks(&bench::intake),
        Benchmark::Idle => on_ranks(&bench::idle),
        Benchmark::Stream { row_bytes } => on_ranks(&|world| bench::stream(world, row_bytes)),
        Benchmark::Overhead { input } => on_ranks(&|world| bench::overhead(world, &input)),
        Benchmark::Farm { task_us, skewed, tasks } => {
            let per_worker =
                tasks.unwrap_or(if skewed { SKEWED_TASKS_A_WORKER } else { TASKS_A_WORKER }).into();
            on_ranks(&|world| {
                bench::farm(
                    world,
                    Tasks { length: Duration::from_micros(task_us.into()), per_worker, skewed },
                )
            })
        }
    }
}

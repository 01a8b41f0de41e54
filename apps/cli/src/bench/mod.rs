//! `spidercube bench`: each benchmark measures a value and its baseline in one run.

mod fit;

use crate::detector::print;
use crate::failure::Failure;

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
    /// The vector fit beside the same fit in one lane, in tracks a second
    Fit(fit::Arguments),
}

/// What a benchmark measured.
pub struct Measurement {
    /// The unit of both figures.
    pub unit: &'static str,
    /// What was measured, and its figure.
    pub value: (String, f64),
    /// What it is compared with, and its figure.
    pub baseline: (String, f64),
}

pub fn run(arguments: Arguments) -> Result<(), Failure> {
    let Measurement { unit, value: (subject, value), baseline: (peer, baseline) } = match arguments.benchmark
    {
        Benchmark::Fit(arguments) => fit::run(arguments)?,
    };
    let ratio = value / baseline;
    print(&if arguments.json {
        format!(
            "{}\n",
            serde_json::json!({ "value": value, "baseline": baseline, "ratio": ratio, "unit": unit })
        )
    } else {
        format!("{subject}: {value:.0} {unit}\n{peer}: {baseline:.0} {unit}\nratio: {ratio:.2}\n")
    })
}

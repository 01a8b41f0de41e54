//! Reconstructs raw files without MPI:
//! `sequential RAW.h5... RECO.h5 [--true-hits] [--residuals] [--force] [--mass=NAME]`.

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use spidercube_events::reconstruct_sequentially;
use spidercube_tracking::Settings;

fn run() -> Result<(), Box<dyn Error>> {
    let (mut settings, mut force, mut paths) = (Settings::default(), false, Vec::new());
    for argument in std::env::args().skip(1) {
        match argument.as_str() {
            "--true-hits" => settings.true_hits = true,
            "--residuals" => settings.residuals = true,
            "--force" => force = true,
            other => match other.strip_prefix("--mass=") {
                Some(name) => settings.mass = name.parse()?,
                None => paths.push(PathBuf::from(other)),
            },
        }
    }
    let output = paths.pop().ok_or("give the raw files, then the output")?;
    let start = Instant::now();
    let totals = reconstruct_sequentially(&paths, &output, force, settings)?;
    println!("{totals:?} in {:.4} s", start.elapsed().as_secs_f64());
    Ok(())
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
